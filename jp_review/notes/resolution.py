"""Resolves which notes exist, and in which version, from the checkout, local copy and journal."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from jp_review.notes.field_merge import list_merged_edits
from jp_review.notes.git_merge import derive_split_id
from jp_review.notes.history import HistoryLine, NoteHistory
from jp_review.notes.record import Record, is_same_version

LinesByNoteId = Mapping[str, Sequence[HistoryLine]]


class DirectoryNotes(Struct, frozen=True):
    """The records and history lines of one directory's annotation files, by note ID."""

    records: Mapping[str, Record] = {}
    lines: LinesByNoteId = {}
    unreadable_ids: Collection[str] = ()
    """IDs of damaged or contradictory records, which need manual repair."""
    modified_at: int = 0
    """The latest modification time of the record files, in nanoseconds."""

    def merge_with(self, other: DirectoryNotes) -> DirectoryNotes:
        """Return the notes of both directories. A record in `self` overrides one in `other`."""
        lines = {
            i: [*self.lines.get(i, ()), *other_lines] for i, other_lines in other.lines.items()
        }
        return DirectoryNotes(
            {**other.records, **self.records},
            {**self.lines, **lines},
            {*self.unreadable_ids, *other.unreadable_ids},
            max(self.modified_at, other.modified_at),
        )

    def contains_id(self, note_id: str) -> bool:
        """Return whether any record, readable or not, or any history line has `note_id`."""
        return note_id in self.records or note_id in self.lines or note_id in self.unreadable_ids


class NoteInputs(Struct, frozen=True, gc=False):
    """Everything that the checkout, the user-local copy and the journal store about one note."""

    id: str
    has_checkout: bool
    """Whether the checkout contains the note's conversation."""
    checkout_record: Record | None = None
    checkout_lines: Sequence[HistoryLine] = ()
    local_record: Record | None = None
    local_lines: Sequence[HistoryLine] = ()
    journal_lines: Sequence[HistoryLine] = ()
    is_unreadable: bool = False
    """Whether its record in the authoritative copy is unreadable or contradicts another."""
    was_split_off: bool = False
    """Whether a merge created it from a conflicting edit of a shared note."""


class NoteState(Struct, frozen=True):
    """The resolved state of one note."""

    history: NoteHistory
    record: Record | None = None
    """The visible version; None if the note is removed, purged, unreadable or set aside."""
    set_aside: Record | None = None
    """The latest version of a shared note of this user's that the authoritative copy lacks."""
    is_private: bool = True
    """Whether no checkout is known to have contained the note."""
    is_purged: bool = False
    local_only_lines: Sequence[HistoryLine] = ()
    """Lines for the changes that only the user-local copy has."""
    is_unmarked: bool = False
    """Whether the checkout contains the note although no line marks it as shared."""


_is_shared, _get_op = attrgetter("shared"), attrgetter("op")
_UNKNOWN = NoteState(NoteHistory())
_NO_NOTES = DirectoryNotes()


def resolve_note(inputs: NoteInputs, local_modified_at: int = 0) -> NoteState:
    """Return which version of a note is visible, by the rules in `docs/storage.md`.

    The authoritative copy is the checkout if that has the conversation, else the user-local copy.

    1. A shared note is the record in the authoritative copy.
    2. A private note is the last version in its history.
    3. A shared note that this user wrote or edited, and that has no such record, is set aside.

    Args:
        local_modified_at: The modification time of the user-local copy, in nanoseconds. It dates
            a record there that is in no history line.
    """
    if inputs.has_checkout:
        stored_record, stored_lines = inputs.checkout_record, inputs.checkout_lines
    else:
        stored_record, stored_lines = inputs.local_record, inputs.local_lines
    is_stored = bool(stored_record or stored_lines or inputs.is_unreadable)
    has_local = inputs.local_record or inputs.local_lines
    local_only_lines = list(_iter_local_only_lines(inputs, local_modified_at)) if has_local else ()
    # A purge reaches another checkout only through git, not through the journal.
    ignored_ops = ("seen", "purge") if is_stored else ("seen",)
    journal_changes = [line for line in inputs.journal_lines if line.op not in ignored_ops]
    history = NoteHistory([*stored_lines, *journal_changes, *local_only_lines])

    journal = inputs.journal_lines
    if "withdraw" in map(_get_op, journal):
        # A withdrawal makes the note private again, so only the lines after it count.
        journal = list(takewhile(lambda line: line.op != "withdraw", reversed(journal)))
        was_shared = _has_shared_line(journal)
    else:
        was_shared = _has_shared_line(journal) or _has_shared_line(history.lines)
    is_private = not (was_shared or (inputs.has_checkout and is_stored))
    is_purged = "purge" in map(_get_op, (*stored_lines, *history.lines[-1:]))

    record = set_aside = None
    if not (is_purged or inputs.is_unreadable):
        record = history.latest if is_private else stored_record
        if record is None and any(line.op in ("add", "edit") for line in inputs.journal_lines):
            set_aside = history.latest
    is_in_checkout = bool(inputs.checkout_record or inputs.checkout_lines)
    is_unmarked = is_in_checkout and not _has_shared_line(journal or inputs.checkout_lines)
    return NoteState(
        history, record, set_aside, is_private, is_purged, local_only_lines, is_unmarked
    )


def _iter_local_only_lines(inputs: NoteInputs, modified_at: int) -> Iterator[HistoryLine]:
    """Yield lines for the user-local changes that were not mirrored: manual, or of format 1."""
    known_lines = [*inputs.journal_lines, *inputs.checkout_lines]
    if "purge" in map(_get_op, known_lines):
        return
    is_shared = inputs.was_split_off or _has_shared_line(
        (*inputs.local_lines, *inputs.journal_lines)
    )
    if not is_shared:
        known_keys = {line.key for line in known_lines}
        yield from (line for line in inputs.local_lines if line.key not in known_keys)
    record = inputs.local_record
    if record is not None and not is_same_version(record, inputs.checkout_record):
        history = NoteHistory([*inputs.local_lines, *known_lines])
        if not any(record.version in line.versions for line in history.lines):
            at = history.compute_next_time(modified_at)
            yield HistoryLine(at, None, "found", inputs.id, None, record, shared=is_shared)


class NoteResolver:
    """The resolved state of every note of one conversation.

    It applies `resolve_note` to each note, then handles purges and splits, which involve several
    notes. A note whose inputs are the same as in `previous` keeps the same state object.
    """

    def __init__(
        self,
        checkout: DirectoryNotes | None,
        local: DirectoryNotes | None,
        journal: LinesByNoteId,
        previous: NoteResolver | None = None,
    ) -> None:
        self.has_checkout: bool = checkout is not None
        self.authoritative = checkout or local or _NO_NOTES
        self._checkout, self._local = checkout or _NO_NOTES, local or _NO_NOTES
        self._inputs: dict[str, NoteInputs] = self._collect_inputs(journal)
        self._individual_states: dict[str, NoteState] = self._resolve_notes(previous)
        self.states = dict(self._individual_states)
        self.purged_ids = {note_id for note_id, state in self.states.items() if state.is_purged}
        self.reintroduced_ids = self.with_split_notes(list(filter(self._has_text, self.purged_ids)))
        """Purged notes whose text a merge has brought back."""
        self.purged_ids |= self.reintroduced_ids
        for note_id in self.reintroduced_ids:
            self.states[note_id] = replace(self.states[note_id], record=None, set_aside=None)
        self.records = {i: state.record for i, state in self.states.items() if state.record}
        if any(state.record and not state.history.creation for state in self.states.values()):
            self._add_split_creation_lines()

    @cached_property
    def histories(self) -> dict[str, NoteHistory]:
        return {i: state.history for i, state in self.states.items() if state.history.lines}

    @cached_property
    def set_aside(self) -> dict[str, Record]:
        return {i: state.set_aside for i, state in self.states.items() if state.set_aside}

    def get_history(self, note_id: str) -> NoteHistory:
        return self.states.get(note_id, _UNKNOWN).history

    def is_private(self, note_id: str) -> bool:
        return self.states.get(note_id, _UNKNOWN).is_private

    def get_shared_versions(self, note_id: str) -> set[bytes]:
        """Return the `Record.version` of each version of `note_id` that a checkout has had."""
        shared = [line for line in self.get_history(note_id).lines if line.shared]
        shared += self._checkout.lines.get(note_id, ())
        return {version for line in shared for version in line.versions}

    def iter_missing_journal_lines(self, now: int) -> Iterator[HistoryLine]:
        """Yield the lines that the journal needs before a save overwrites the user-local copy.

        Without a `seen` line, dated `now`, a note from format 1 or made manually would be private
        on another branch.
        """
        for note_id, state in self.states.items():
            if state.local_only_lines:
                yield from state.local_only_lines
            if state.is_unmarked:
                yield HistoryLine(now, None, "seen", note_id, shared=True)

    def with_split_notes(self, note_ids: Collection[str]) -> set[str]:
        """Return `note_ids` and every note that merge splits connect to them, transitively."""
        related_ids, pending = set(note_ids), list(note_ids)
        while pending:
            note_id = pending.pop()
            for other_id in self.states.keys() - related_ids:
                if self._is_split_from(note_id, other_id) or self._is_split_from(other_id, note_id):
                    related_ids.add(other_id)
                    pending.append(other_id)
        return related_ids

    def _is_split_from(self, child_id: str, parent_id: str) -> bool:
        """Return whether a merge created the note `child_id` from an edit of `parent_id`."""
        lines = self.get_history(child_id).lines
        earliest = (
            (lines[0].before or lines[0].after)
            if lines
            else self.authoritative.records.get(child_id)
        )
        return (
            earliest is not None and derive_split_id(earliest.with_fields(id=parent_id)) == child_id
        )

    def _collect_inputs(self, journal: LinesByNoteId) -> dict[str, NoteInputs]:
        """Group the records and lines of the checkout, local copy and `journal` by note ID."""
        checkout, local, authoritative = self._checkout, self._local, self.authoritative
        # The order of the authoritative copy's records breaks ties between notes.
        note_ids = {**authoritative.records, **authoritative.lines, **journal}
        note_ids |= {
            **local.records,
            **local.lines,
            **dict.fromkeys(authoritative.unreadable_ids, ()),
        }
        # A note that a merge has split off has no line of its own.
        split_ids = {
            derive_split_id(line.after)
            for lines in local.lines.values()
            for line in lines
            if line.shared and line.before and line.after
        }
        return {
            note_id: NoteInputs(
                id=note_id,
                has_checkout=self.has_checkout,
                checkout_record=checkout.records.get(note_id),
                checkout_lines=checkout.lines.get(note_id, ()),
                local_record=local.records.get(note_id),
                local_lines=local.lines.get(note_id, ()),
                journal_lines=journal.get(note_id, ()),
                is_unreadable=note_id in authoritative.unreadable_ids,
                was_split_off=note_id in split_ids,
            )
            for note_id in note_ids
        }

    def _resolve_notes(self, previous: NoteResolver | None) -> dict[str, NoteState]:
        """Return each note's state, reusing the one in `previous` if its inputs are equal."""
        old_inputs = previous._inputs if previous else {}
        states = previous._individual_states if previous else {}
        return {
            # Local-only lines also depend on the modification time, so they are never reused.
            note_id: states[note_id]
            if old_inputs.get(note_id) == inputs and not states[note_id].local_only_lines
            else resolve_note(inputs, self._local.modified_at)
            for note_id, inputs in self._inputs.items()
        }

    def _has_text(self, note_id: str) -> bool:
        """Return whether the authoritative copy still stores any version of `note_id`."""
        lines = self.authoritative.lines.get(note_id, ())
        is_stored = (
            note_id in self.authoritative.records or note_id in self.authoritative.unreadable_ids
        )
        return is_stored or any(line.versions for line in lines)

    def _add_split_creation_lines(self) -> None:
        """Give each split note an `add` line, with the author and time of the edit it came from."""
        for state in list(self.states.values()):
            for line in (*state.history.lines, *list_merged_edits(state.history)):
                if (
                    line.before
                    and line.after
                    and (new_id := derive_split_id(line.after)) in self.records
                ):
                    record, split_state = line.after.with_fields(id=new_id), self.states[new_id]
                    creation = replace(line, op="add", id=new_id, before=None, after=record)
                    self.states[new_id] = replace(
                        split_state,
                        history=NoteHistory([creation, *split_state.history.lines]),
                        is_private=split_state.is_private and not creation.shared,
                    )


def _has_shared_line(lines: Iterable[HistoryLine]) -> bool:
    return any(map(_is_shared, lines))
