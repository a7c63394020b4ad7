"""The annotation files of one directory. Unreadable parts are reported, and kept on rewrite."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from jp_review.core import exact_json, files
from jp_review.core.errors import InvalidInputError, StorageError
from jp_review.core.text import format_count
from jp_review.notes.field_merge import merge_fields_by_history
from jp_review.notes.git_merge import CONFLICT_MARKERS, is_conflicted, merge_conflict_markers
from jp_review.notes.history import HistoryLine, NoteHistory
from jp_review.notes.record import Record, is_same_version
from jp_review.notes.resolution import DirectoryNotes
from jp_review.store.duplicate_directories import PendingImport, merge_duplicates

ANCHORED_FILENAME = "annotations.json"
GENERAL_FILENAME = "annotations.general.json"
HISTORY_FILENAME = "annotations.history.jsonl"

_ID_MEMBER = re.compile(rb'"id"\s*:\s*("(?:[^"\\]|\\.)*")')
_STRING_OR_BRACE = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[{}]')


class NoteFileReader:
    """Reads and parses annotation files.

    Parse results are memoized, since copies, history and successive loads repeat the same text.
    """

    def __init__(self) -> None:
        self.parse_record = cache(Record.parse_json)
        self.parse_line = cache(partial(HistoryLine.parse_json, parse_record=self.parse_record))
        self._last_joined: tuple[bytes, list[bytes]] = b"", []

    def read_file(self, path: Path) -> files.FileContents:
        """Read `path`; raise `StorageError` if it is a symbolic link."""
        # A cloned repository could link these names to a secret, which a save would then copy.
        if os.path.islink(path):  # noqa: PTH114 - unlike Path's, it leaves errors to the read
            raise StorageError(f"{path} is a symbolic link.", "Replace it with the file itself.")
        return files.read_file(path)

    def split_array(self, data: bytes, path: Path) -> list[bytes]:
        """Return the items of the JSON array `data`, each as compact JSON. `path` is for errors."""
        if data == self._last_joined[0]:
            return self._last_joined[1]
        is_empty = not exact_json.strip_bom(data).strip()
        return (
            []
            if is_empty
            else list(map(exact_json.format_compact, exact_json.split_array(data, path)))
        )

    def join_array(self, texts: list[bytes]) -> bytes:
        """Return `texts` as an indented JSON array, cached for the reload that follows a save."""
        self._last_joined = exact_json.format_indented(b"[" + b",".join(texts) + b"]"), texts
        return self._last_joined[0]


class RecordFile:
    """A JSON array of records. Unreadable items are listed in `problems` and stay in the file."""

    def __init__(
        self, path: Path, contents: files.FileContents, reader: NoteFileReader, history: HistoryFile
    ) -> None:
        self.path, self._reader = path, reader
        self.data, self.signature = contents
        self.is_conflicted = is_conflicted(self.data)
        self.parse_error: str | None = None
        self.problems: list[str] = []
        self.records: dict[str, Record] = {}
        self.unreadable_ids: set[str] = set()
        """IDs of unreadable or contradictory records, which need manual repair."""
        self._texts: list[bytes] = []
        self._ids: dict[int, str | None] = {}
        """The note ID of each item in `_texts`, by index."""
        try:
            data = self.data
            if self.is_conflicted:
                data = merge_conflict_markers(data, path, history.get_note_history)
                self.problems.append(
                    f"{path} has a git conflict. Both sides are shown; the next save writes both. "
                    "`jp-review git-setup` prevents these."
                )
            self._texts = reader.split_array(data, path)
        except InvalidInputError as error:
            self.parse_error = error.message
        self._parse_records()
        for note_id in self.unreadable_ids:
            self.records.pop(note_id, None)

    def _parse_records(self) -> None:
        """Fill `records`, and report invalid or conflicting ones in `problems`."""
        for index, text in enumerate(self._texts):
            try:
                record = self._reader.parse_record(text)
            except InvalidInputError as error:
                self.problems.append(f"{self.path}, record {index + 1} is unreadable: {error}")
                note_id = self._ids[index] = _extract_id(text)
                self.unreadable_ids.update([note_id] if note_id else [])
                continue
            self._ids[index] = record.id
            first = self.records.setdefault(record.id, record)
            if first is not record and not is_same_version(first, record):
                self.problems.append(f"{self.path} has different records with the ID {record.id}")
                self.unreadable_ids.add(record.id)

    @property
    def unreadable_texts(self) -> set[bytes]:
        """The JSON text of each invalid record whose ID no valid record has."""
        return {self._texts[i] for i, note_id in self._ids.items() if note_id not in self.records}

    def build_contents(self, changes: Mapping[str, Record | None]) -> bytes:
        """Return the file's contents with `changes` applied by note ID. None deletes a record."""
        unchanged = b"" if self.parse_error else self.data
        if not changes and not self.is_conflicted:
            return unchanged
        pending, texts = dict(changes), self._texts.copy()
        for index, note_id in self._ids.items():
            if note_id is not None and note_id in changes:
                record = pending.pop(note_id, None)
                texts[index] = record.text if record else b""
        texts = [*filter(None, texts), *(record.text for record in pending.values() if record)]
        if texts == self._texts and not self.is_conflicted:
            return unchanged
        return self._reader.join_array(texts)


class HistoryFile:
    """A file with one line per change. Unreadable lines are listed in `problems` and skipped.

    If the file has only been appended to since `previous`, just the new lines are parsed.
    """

    def __init__(
        self,
        path: Path,
        contents: files.FileContents,
        reader: NoteFileReader,
        previous: HistoryFile | None = None,
    ) -> None:
        self.path = path
        self.data, self.signature = contents
        self.problems: list[str] = []
        self.lines: dict[bytes, HistoryLine] = {}
        self.by_id: dict[str, list[HistoryLine]] = {}
        self._reader = reader
        self._is_conflicted = False
        start = 0
        if previous and previous._is_prefix_of(self.data):
            self.lines, self.by_id = previous.lines.copy(), previous.by_id.copy()
            start = len(previous.data)
        self._parse_from(start)
        if self._is_conflicted:
            self.problems.append(f"{path} has a git conflict. The next save keeps every line.")

    def _is_prefix_of(self, data: bytes) -> bool:
        """Return whether `data` only appends lines to this file, and it has no problems."""
        return not self.problems and self.data.endswith(b"\n") and data.startswith(self.data)

    def _parse_from(self, start: int) -> None:
        """Add the lines from byte `start` to `lines` and `by_id`, and errors to `problems`."""
        added: defaultdict[str, list[HistoryLine]] = defaultdict(list)
        for line_number, text in exact_json.iter_json_lines(self.data[start:]):
            if text.startswith(CONFLICT_MARKERS):
                self._is_conflicted = True
            elif text not in self.lines:
                try:
                    line = self.lines[text] = self._reader.parse_line(text)
                    added[line.id].append(line)
                except InvalidInputError as error:
                    location = f"{self.path}, line {self._count_lines_before(start) + line_number}"
                    self.problems.append(f"{location} is unreadable and skipped: {error}")
        # The lists of the previous load are not mutated, since it may still be in use.
        for note_id in added.keys() & self.by_id.keys():
            added[note_id][:0] = self.by_id[note_id]
        self.by_id |= added

    def _count_lines_before(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset)

    def get_note_history(self, note_id: str) -> NoteHistory:
        return NoteHistory(self.by_id.get(note_id, ()))

    def build_contents(self, lines: Iterable[HistoryLine], purged_ids: Collection[str]) -> bytes:
        """Return the contents with `lines` appended, and without the text of `purged_ids`."""
        data = self.data
        if purged_ids or self._is_conflicted:
            old_texts = [text for _, text in exact_json.iter_json_lines(self.data)]
            kept_texts = [
                t
                for t in old_texts
                if not t.startswith(CONFLICT_MARKERS)
                and not self._contains_purged_text(t, purged_ids)
            ]
            if len(kept_texts) < len(old_texts):
                data = b"".join(text + b"\n" for text in dict.fromkeys(kept_texts))
        new_lines = (line for line in lines if not (line.id in purged_ids and line.versions))
        texts = map(HistoryLine.encode_json, new_lines)
        added = b"".join(text + b"\n" for text in dict.fromkeys(texts) if text not in self.lines)
        if added and data and not data.endswith(b"\n"):
            added = b"\n" + added
        return data + added

    def _contains_purged_text(self, text: bytes, purged_ids: Collection[str]) -> bool:
        """Return whether the line `text` may contain a record of a note in `purged_ids`."""
        line = self.lines.get(text)
        return (
            _extract_id(text) in purged_ids
            if line is None
            else line.id in purged_ids and bool(line.versions)
        )


def strip_records(data: bytes, note_ids: Collection[str]) -> bytes:
    """Return the invalid JSON `data` without each object that appears to be in `note_ids`."""
    for member in reversed(list(_ID_MEMBER.finditer(data))):
        if _extract_id(member[0]) in note_ids:
            start, depth = max(0, data.rfind(b"{", 0, member.start())), 1
            for token in _STRING_OR_BRACE.finditer(data, member.end()):
                depth += {b"{": 1, b"}": -1}.get(token[0], 0)
                if depth == 0:
                    break
            data = data[:start] + (b"" if depth else data[token.end() :])
    return data


def _extract_id(text: bytes) -> str | None:
    """Return the value of the first `id` member in `text`, which may be invalid JSON."""
    match = _ID_MEMBER.search(text)
    try:
        return str(exact_json.loads(match[1])) if match else None
    except ValueError:
        return None


class NoteFiles:
    """The three annotation files of one directory, and their combined `notes`."""

    def __init__(self, anchored: RecordFile, general: RecordFile, history: HistoryFile) -> None:
        self.anchored, self.general, self.history = anchored, general, history
        self.problems = general.problems + anchored.problems + history.problems
        records, unreadable_ids = (
            general.records | anchored.records,
            anchored.unreadable_ids | general.unreadable_ids,
        )
        for note_id in sorted(anchored.records.keys() & general.records.keys()):
            # A crash can leave a note in both files, on its way from one to the other.
            versions = {anchored.records[note_id].version, general.records[note_id].version}
            moves = [line for line in history.by_id.get(note_id, ()) if line.versions == versions]
            if moves and moves[-1].after:
                records[note_id] = moves[-1].after
            elif merged := merge_fields_by_history(
                history.get_note_history(note_id).lines, records[note_id], general.records[note_id]
            ):
                # One branch gave the note a target, and another edited it: git merges by file.
                records[note_id] = merged
            elif len(versions) > 1:
                unreadable_ids.add(note_id)
                directory = history.path.parent
                self.problems.append(f"{directory} has different records with the ID {note_id}")
        for note_id in unreadable_ids:
            records.pop(note_id, None)
        modified = max(
            (file.signature.mtime_ns for file in self.record_files if file.signature), default=0
        )
        self.notes = DirectoryNotes(records, history.by_id, unreadable_ids, modified)
        self._pending = PendingImport([], {})

    def import_duplicates(self, duplicates: Sequence[NoteFiles]) -> None:
        """Add the notes of other directories of this conversation, for the next save to write."""
        self.notes, self._pending = merge_duplicates(self.notes, (d.notes for d in duplicates))
        for duplicate in duplicates:
            malformed = (file.parse_error for file in duplicate.record_files)
            self.problems += [*filter(None, malformed), *duplicate.problems]
        if self._pending.records:
            names = ", ".join(duplicate.history.path.parent.name for duplicate in duplicates)
            self.problems.append(
                f"The duplicate directory {names} has changes to "
                f"{format_count(len(self._pending.records), 'note')}, and JP deletes it at its "
                "next "
                f"save. Saving any note here copies them to {self.history.path.parent.name}."
            )

    @property
    def record_files(self) -> tuple[RecordFile, RecordFile]:
        return self.general, self.anchored

    def build_contents(
        self, lines: Sequence[HistoryLine], purged_ids: Collection[str]
    ) -> dict[str, bytes]:
        """Return the contents after applying `lines` and `purged_ids`, by name, in write order."""
        changed = {line.id: line.after for line in lines}
        records = self._pending.records | changed | dict.fromkeys(purged_ids)
        anchored = {i: r if r and r.target else None for i, r in records.items()}
        general = {i: None if r and r.target else r for i, r in records.items()}
        contents = {
            GENERAL_FILENAME: self.general.build_contents(general),
            ANCHORED_FILENAME: self.anchored.build_contents(anchored),
        }
        if any(record and record.id in self.general.records for record in anchored.values()):
            # A note that moves between the files is written to its new file first.
            contents = dict(reversed(contents.items()))
        return {
            HISTORY_FILENAME: self.history.build_contents(
                [*self._pending.lines, *lines], purged_ids
            ),
            **contents,
        }
