"""Notes in a second directory of one conversation, which its agent is about to delete."""

from collections.abc import Iterable
from typing import NamedTuple

from jp_review.notes.git_merge import derive_split_id, merge_by_history
from jp_review.notes.history import HistoryLine, NoteHistory
from jp_review.notes.record import Record, is_same_version
from jp_review.notes.resolution import DirectoryNotes


class PendingImport(NamedTuple):
    """What the next save must write to the directory that is kept."""

    lines: list[HistoryLine]
    records: dict[str, Record | None]
    """None for a note that was removed in a duplicate."""


def merge_duplicates(
    kept: DirectoryNotes, duplicates: Iterable[DirectoryNotes]
) -> tuple[DirectoryNotes, PendingImport]:
    """Return `kept` with the changes that only `duplicates` have, and those changes."""
    records, lines = dict(kept.records), dict(kept.lines)
    pending = PendingImport([], {})
    for duplicate in duplicates:
        for note_id in {**duplicate.records, **duplicate.lines}:
            kept_lines, theirs = lines.get(note_id, ()), duplicate.records.get(note_id)
            if note_id in kept.unreadable_ids or any(line.op == "purge" for line in kept_lines):
                continue
            kept_keys = {line.key for line in kept_lines}
            new_lines = [
                line for line in duplicate.lines.get(note_id, ()) if line.key not in kept_keys
            ]
            # A duplicate is never updated, so a version that was imported once must not return.
            if not new_lines and (
                theirs is None
                or any(theirs.version in line.versions for line in kept_lines)
                or kept.contains_id(derive_split_id(theirs))
            ):
                continue
            history = NoteHistory([*kept_lines, *new_lines])
            merged = merge_by_history(history, records.get(note_id), theirs)
            changes: dict[str, Record | None] = {note_id: None} | {r.id: r for r in merged}
            for changed_id, record in changes.items():
                if not is_same_version(record, records.get(changed_id)):
                    pending.records[changed_id] = record
                    records.pop(changed_id, None)
                    records.update({changed_id: record} if record else {})
            if new_lines:
                lines[note_id] = history.lines
                pending.lines.extend(new_lines)
    return DirectoryNotes(records, lines, kept.unreadable_ids, kept.modified_at), pending
