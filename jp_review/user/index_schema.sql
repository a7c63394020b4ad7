-- The files that the index holds anything from.
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY) WITHOUT ROWID;

-- For a project or for `--from` paths: its conversations, and the scan of each of its logs.
CREATE TABLE IF NOT EXISTS listings (key TEXT PRIMARY KEY, value BLOB);

-- The summary, the entries or the notes of one conversation. Their rows have the IDs from `id << 32` on.
CREATE TABLE IF NOT EXISTS parts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT, part TEXT, name TEXT, path BLOB,
    signature TEXT, summary BLOB, checksums BLOB, other_files BLOB, UNIQUE (key, part)
);
CREATE INDEX IF NOT EXISTS parts_by_name ON parts (name);
CREATE INDEX IF NOT EXISTS parts_by_path ON parts (path);

-- An entry is split over three tables, so that a filter reads no text and a scan only text.
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY, kind TEXT, time INTEGER, is_copied INTEGER, is_in_step INTEGER,
    step INTEGER, step_result INTEGER, step_status INTEGER, has_failed INTEGER, correction TEXT,
    model TEXT, tool TEXT, files TEXT, command TEXT
);
CREATE TABLE IF NOT EXISTS folded_texts (id INTEGER PRIMARY KEY, folded TEXT);
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, record BLOB, fields BLOB);

-- Of a conversation's notes, a row for each `NoteEncoding`. Of its summary, the attributes.
CREATE TABLE IF NOT EXISTS blobs (id INTEGER PRIMARY KEY, data BLOB);

CREATE TRIGGER IF NOT EXISTS delete_part AFTER DELETE ON parts BEGIN
    DELETE FROM entries WHERE id BETWEEN old.id << 32 AND (old.id + 1 << 32) - 1;
    DELETE FROM blobs WHERE id BETWEEN old.id << 32 AND (old.id + 1 << 32) - 1;
END;
CREATE TRIGGER IF NOT EXISTS delete_entry AFTER DELETE ON entries BEGIN
    DELETE FROM folded_texts WHERE id = old.id;
    DELETE FROM contents WHERE id = old.id;
END;
