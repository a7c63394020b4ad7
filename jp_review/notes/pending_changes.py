"""The uncommitted changes of one save."""

from msgspec.structs import replace

from jp_review.core.errors import ConflictError, NotFoundError
from jp_review.notes.history import HistoryLine, NoteHistory
from jp_review.notes.record import Record, is_same_version
from jp_review.notes.resolution import NoteResolver


class PendingChanges:
    """The history lines of one save, and the state of the `known` notes after those lines."""

    def __init__(self, known: NoteResolver) -> None:
        self._known = known
        self._histories: dict[str, NoteHistory] = {}
        self.records = dict(known.records)
        self.journal_lines: list[HistoryLine] = []
        self.copy_lines: list[HistoryLine] = []
        """The subset of `journal_lines` that is also written to the authoritative copy."""
        self.purged_ids: set[str] = set()
        self.withdrawn_ids: set[str] = set()
        self._shared_ids: set[str] = set()

    def get_history(self, note_id: str) -> NoteHistory:
        return self._histories.get(note_id) or self._known.get_history(note_id)

    def log_line(self, line: HistoryLine, *, private: bool) -> HistoryLine:
        """Apply `line`, and return it with `shared` set. If `private`, it skips the checkout."""
        has_checkout = self._known.has_checkout
        line = self.log_in_journal(replace(line, shared=has_checkout and not private))
        if line.shared:
            self._shared_ids.add(line.id)
        if line.shared or not has_checkout:
            self.copy_lines.append(line)
        if line.after is None:
            self.records.pop(line.id, None)
        else:
            self.records[line.id] = line.after
        return line

    def log_in_journal(self, line: HistoryLine) -> HistoryLine:
        """Append `line` to the journal only, leaving `records` unchanged, and return it."""
        self.journal_lines.append(line)
        self._histories[line.id] = NoteHistory([*self.get_history(line.id).lines, line])
        return line

    def is_private(self, note_id: str) -> bool:
        return self._known.is_private(note_id) and note_id not in self._shared_ids

    def is_purged(self, note_id: str) -> bool:
        return note_id in self._known.purged_ids or note_id in self.purged_ids

    def is_deleted(self, note_id: str) -> bool:
        """Return whether `note_id` was removed or purged."""
        removed = note_id not in self.records and self.get_history(note_id).is_removed
        return removed or self.is_purged(note_id)

    def is_duplicate(self, record: Record) -> bool:
        """Return whether `record` already exists. Raise if a different record has its ID."""
        existing = self.records.get(record.id)
        if existing is not None and not is_same_version(existing, record):
            raise ConflictError(
                f"A different note already has the ID {record.id}.", "Edit it, or use another ID."
            )
        return existing is not None

    def require_record(self, note_id: str) -> Record:
        """Return the current record of `note_id`. Raise if it is removed, set aside or unknown."""
        if note_id in self.records:
            return self.records[note_id]
        if self.get_history(note_id).is_removed:
            raise ConflictError(f"The note {note_id} has been removed.")
        if note_id in self._known.set_aside:
            raise ConflictError(f"The note {note_id} is set aside.", "Restore it first.")
        raise NotFoundError(f"There is no note with the ID {note_id}.")
