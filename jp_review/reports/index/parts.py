"""Keeps the table `parts` and its rows up to date. Workers build them, and only this writes."""

import os
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from jp_review.project import Project
from jp_review.reports.index.builder import (
    BuildJob,
    BuiltPart,
    PartName,
    build_parts,
    compute_signature,
    iter_built_batches,
)
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.user.index_database import IndexDatabase
lazy from jp_review.reports.index.notes import NoteSummary, hash_schema

_KEY_IS_LISTED = "key IN (SELECT value FROM json_each(?))"
# In every scope, since git may have brought a purge.
_DELETE_OTHER_NOTES = "DELETE FROM parts WHERE name = ? AND part = 'notes' AND signature IS NOT ?"


class _StoredPart(NamedTuple):
    signature: str | None
    summary: bytes
    checksums: bytes
    other_files: bytes


def _select_parts(
    database: IndexDatabase, conversations: Iterable[IndexedConversation]
) -> dict[tuple[str, str], _StoredPart]:
    """Return the stored parts of `conversations`, by key and part name."""
    query = f"SELECT key, part, {', '.join(_StoredPart._fields)} FROM parts WHERE {_KEY_IS_LISTED}"
    keys = [
        msgspec.json.encode([conversation.listed.key for conversation in conversations]).decode()
    ]
    rows = database.run_transaction(lambda db: db.execute(query, keys).fetchall())
    return {row[:2]: _StoredPart(*row[2:]) for row in rows}


def load_summaries(
    database: IndexDatabase,
    conversations: Sequence[IndexedConversation],
    parts: Collection[PartName],
) -> list[tuple[str | None, bytes]]:
    """Give `conversations` the stored summaries of `parts`, unchecked.

    Returns:
        The signature and the `other_files` of each part.
    """
    stored, inputs = _select_parts(database, conversations), []
    for part in sorted(set(parts)):
        for conversation in conversations:
            if row := stored.get((conversation.listed.key, part)):
                conversation.summaries[part] = row.summary
            if conversation.has_part(part):
                inputs.append((row.signature, row.other_files) if row else (None, b""))
    return inputs


def split_paths(data: bytes) -> list[str]:
    """Return the paths in a value of the column `other_files`."""
    return os.fsdecode(data).split("\0") if data else []


def iter_updated(
    database: IndexDatabase,
    project: Project,
    conversations: Sequence[IndexedConversation],
    parts: Collection[PartName],
) -> Generator[IndexedConversation]:
    """Yield `conversations` in order, each once its `parts` are current in `database`."""
    unchecked = [
        c for c in conversations if any(part not in c.summaries for part in (*parts, "notes"))
    ]
    stored, jobs = _select_parts(database, unchecked), dict[IndexedConversation, BuildJob]()
    obsolete_notes = []
    for conversation in unchecked:
        # Outdated notes are deleted even if they are not asked for.
        for part in {*parts, "notes"} - conversation.summaries.keys():
            row = stored.get((conversation.listed.key, part))
            if row and _is_current(conversation, part, row):
                conversation.summaries[part] = row.summary
            elif part in parts and conversation.has_part(part):
                jobs.setdefault(conversation, {})[part] = row.checksums if row else b""
            elif row and part == "notes":
                obsolete_notes.append((conversation.source.key.name, ""))
            if not conversation.has_part(part):
                conversation.summaries[part] = b"{}"
    if obsolete_notes:
        database.run_transaction(
            lambda db: db.executemany(_DELETE_OTHER_NOTES, obsolete_notes), writes=True
        )
    pending = list(jobs)[::-1]
    with closing(
        iter_built_batches(project, [(c.source, job) for c, job in jobs.items()])
    ) as batches:
        for conversation in conversations:
            if pending and conversation is pending[-1]:
                built = {pending.pop(): built_parts for built_parts in next(batches)}
                database.run_transaction(partial(_write_parts, jobs, built), writes=True)
            yield conversation
    if jobs or obsolete_notes:
        database.truncate_log()


def _is_current(conversation: IndexedConversation, part: PartName, row: _StoredPart) -> bool:
    """Return whether `row` was built from the present files, and notes from the present schemas."""
    source, other_files = conversation.source, split_paths(row.other_files)
    if row.signature is None or row.signature != compute_signature(source, part, other_files):
        return False
    digests = msgspec.json.decode(row.summary, type=NoteSummary).schemas if part == "notes" else {}
    return all(
        hash_schema(source.project.get_schema_registry(), name) == digest
        for name, digest in digests.items()
    )


def _write_parts(
    jobs: dict[IndexedConversation, BuildJob],
    built: dict[IndexedConversation, dict[PartName, BuiltPart]],
    database: Connection,
) -> None:
    """Store `built`, the results of `jobs`, and give each conversation its new summaries."""
    for conversation, parts in built.items():
        for name, part in parts.items():
            key, source, base = (
                (conversation.listed.key, name),
                conversation.source,
                jobs[conversation][name],
            )
            query = "SELECT id, checksums FROM parts WHERE (key, part) = (?, ?)"
            part_id, checksums = database.execute(query, key).fetchone() or (None, b"")
            if part_id and base and checksums == base:
                end = part_id << 32 | len(part.checksums) // 4
                database.execute(
                    "DELETE FROM entries WHERE id BETWEEN ? AND ?", (end, end | 0xFFFFFFFF)
                )
            else:
                # Another process has changed the rows that `part` is a difference from.
                part = build_parts(source, {name: b""})[name] if base else part
                database.execute("DELETE FROM parts WHERE id = ?", [part_id])
            if name == "notes":
                database.execute(_DELETE_OTHER_NOTES, (source.key.name, part.signature or ""))
            values = (
                part_id, *key, source.key.name, os.fsencode(part.path), part.signature,
                part.summary, part.checksums, os.fsencode("\0".join(part.other_files)),
            )  # fmt: skip
            part_id = database.execute(
                "REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values
            ).lastrowid
            for table, rows in part.rows.items():
                if rows:
                    statement = (
                        f"REPLACE INTO {table} VALUES (? + (? << 32){', ?' * (len(rows[0]) - 1)})"
                    )
                    database.executemany(statement, [(row[0], part_id, *row[1:]) for row in rows])
            register_files(database, filter(None, [part.path]))
            conversation.summaries[name] = part.summary


def register_files(database: Connection, paths: Iterable[str]) -> None:
    """Record that the index holds something from `paths`, to be deleted with them."""
    database.executemany(
        "INSERT OR IGNORE INTO files VALUES (?)", [[os.fsencode(path)] for path in paths]
    )


def delete_other_parts(database: Connection, scope: str, keys: Iterable[str]) -> None:
    """Delete the parts in `scope` other than those of the conversations with `keys`."""
    statement = f"DELETE FROM parts WHERE key GLOB ? AND NOT {_KEY_IS_LISTED}"
    database.execute(statement, (f"{scope}/*", msgspec.json.encode(list(keys)).decode()))
