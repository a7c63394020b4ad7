"""Copies or moves notes from one conversation to another."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from jp_review.anchors.addresses import Address, Range, get_endpoints
from jp_review.anchors.resolution import build_address, build_aliases
from jp_review.anchors.targets import Anchor
from jp_review.core.errors import ConflictError, InvalidInputError, UnresolvedError
from jp_review.notes.changes import Import, Remove
from jp_review.notes.conversation_state import ConversationState
from jp_review.notes.history import HistoryLine
from jp_review.notes.note import Note
from jp_review.notes.record import Record
from jp_review.sources.base import Source
from jp_review.store.note_store import NoteStore
from jp_review.transcript.spans import Span
from jp_review.transcript.transcript import Transcript


class TransferResult(NamedTuple):
    """The destination's `id`, the IDs of the `carried` notes, and why each other one was `left`."""

    id: str
    carried: list[str]
    left: dict[str, str]


def copy_notes(
    origin_store: NoteStore, destination: NoteStore, notices: list[str]
) -> TransferResult:
    """Copy the notes that resolve in `destination` and that it lacks. Adds to `notices`."""
    origin, target = (
        _load_and_repair_state(origin_store, notices),
        _load_and_repair_state(destination, notices),
    )
    anchors = _AnchorFactory(origin, target, is_move=False)
    return _import_notes(origin, target, destination, anchors, notices)


def _load_and_repair_state(store: NoteStore, notices: list[str]) -> ConversationState:
    """Load the notes, renaming any malformed file, and append the notices to `notices`."""
    result = store.load_and_repair()
    notices += result.notices
    return result.review


def _is_same_note(note: Note, other: Note | None) -> bool:
    """Return whether `other`, which has the ID of `note`, is a copy of it, edited or not."""
    if other is None or (note.by, note.written_at) != (other.by, other.written_at):
        return False
    return note.written_at is not None or note.data == other.data


def move_notes(
    origin_store: NoteStore,
    destination: NoteStore,
    notices: list[str],
    on_saved: Callable[[Source, list[HistoryLine]], None] = lambda source, lines: None,
) -> TransferResult:
    """Move the notes of a replaced run that resolve in `destination`. History keeps them.

    Warnings are added to `notices`, and `on_saved` is called after each of the two saves.
    """
    origin, target = (
        _load_and_repair_state(origin_store, notices),
        _load_and_repair_state(destination, notices),
    )
    if origin.has_checkout and not target.has_checkout and any(not n.private for n in origin.notes):
        raise ConflictError(
            f"{origin.conversation} is shared and {target.conversation} is not, so teammates would "
            "lose its notes.",
            f"Share {target.conversation} first.",
        )
    result = _import_notes(
        origin, target, destination, _AnchorFactory(origin, target, is_move=True), notices
    )
    # The removals include notes that an interrupted move has already copied.
    updated_target = destination.load_state()
    on_saved(
        destination.source, [updated_target.known.get_history(i).lines[-1] for i in result.carried]
    )
    copies = updated_target.by_id
    moved = [
        n for n in origin.notes if n.id in result.carried or _is_same_note(n, copies.get(n.id))
    ]
    if removals := [Remove(note.id, note.record) for note in moved]:
        on_saved(origin_store.source, origin_store.save(removals).lines)
    return result


class _AnchorFactory:
    """Translates addresses in the transcript of `origin` into anchors in that of `target`."""

    def __init__(
        self, origin: ConversationState, target: ConversationState, *, is_move: bool
    ) -> None:
        self._origin, self._target, self.is_move = origin.transcript, target.transcript, is_move

    @cached_property
    def _indexes_by_content(self) -> dict[object, list[int]]:
        indexes = defaultdict(list)
        for index in range(len(self._target)):
            indexes[_get_content_key(self._target, index)].append(index)
        return indexes

    def create_anchor(self, address: Address, span: Span) -> Anchor:
        """Return how to find `address`, which is at `span` in the origin, in the destination."""
        if not self.is_move:
            return Anchor(address, build_aliases(self._origin, address, span))
        ends = [
            replace(endpoint, entry=self._find_entry_id(point.entry))
            for endpoint, point in zip(get_endpoints(address), span, strict=False)
        ]
        return Anchor(Range(*ends) if len(ends) == 2 else ends[0])

    def _find_entry_id(self, index: int) -> str:
        """Return the destination's ID for the origin's entry at `index`, matched by content.

        The entries of a row are named by position, which shifts if a message is inserted.
        """
        origin_id = self._origin.ids.get_id(index)
        matches = self._indexes_by_content.get(_get_content_key(self._origin, index), [])
        matching_ids = [self._target.ids.get_id(match) for match in matches]
        if matching_ids and origin_id not in matching_ids:
            if len(matching_ids) > 1:
                raise UnresolvedError("several entries have its text")
            return matching_ids[0]
        if not matching_ids and len(self._origin) != len(self._target):
            raise UnresolvedError("no entry has its text")
        return origin_id


def _get_content_key(transcript: Transcript, index: int) -> object:
    """Return the kind and text of the entry at `index`. A turn uses the text of its prompt."""
    is_turn = transcript.kinds[index] == "turn" and index + 1 < len(transcript)
    return transcript.kinds[index], transcript.decode_entry(index + is_turn).text


def _import_notes(
    origin: ConversationState,
    target: ConversationState,
    destination: NoteStore,
    anchors: _AnchorFactory,
    notices: list[str],
) -> TransferResult:
    """Save in `destination` the notes of `origin` that resolve in its state, `target`."""
    assert target.conversation is not None
    changes: list[Import] = []
    skip_reasons: dict[str, str] = {}
    for note in origin.by_id.values():
        if note.reason is not None:
            skip_reasons[note.id] = f"it is detached: {note.reason}"
        elif note.id in target.by_id:
            if not _is_same_note(note, target.by_id[note.id]):
                skip_reasons[note.id] = "another note has its ID there"
        else:
            anchor = None
            try:
                if note.record.target is not None and note.span is not None:
                    anchor = anchors.create_anchor(note.record.target, note.span)
                    target.transcript.require_annotatable(
                        anchor.locate_span(target.transcript).start.entry
                    )
            except UnresolvedError, InvalidInputError:
                skip_reasons[note.id] = "its place is not in the other conversation"
                continue
            record = (
                _drop_unresolvable_evidence(note, target, anchors) if note.evidence else note.record
            )
            # A copy counts once together with its original, and a moved note has none.
            origin_id = note.origin or (None if anchors.is_move else origin.conversation)
            changes.append(
                Import(record, anchor, note.by, note.written_at, origin_id, False, note.private)
            )
    saved = destination.save(changes) if changes else None
    notices += saved.notices if saved else ()
    carried_ids = [line.id for line in saved.lines] if saved else []
    return TransferResult(target.conversation, carried_ids, skip_reasons)


def _drop_unresolvable_evidence(
    note: Note, target: ConversationState, anchors: _AnchorFactory
) -> Record:
    """Return the record of `note` with only the evidence that resolves in `target`."""
    addresses = []
    for address, span, _ in note.evidence:
        with suppress(UnresolvedError):
            if span is not None:
                anchor = anchors.create_anchor(address, span)
                addresses.append(
                    build_address(target.transcript, anchor.locate_span(target.transcript))
                )
    return note.record.with_evidence(addresses)
