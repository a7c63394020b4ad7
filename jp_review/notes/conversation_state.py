"""A consistent snapshot of a transcript and its notes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from operator import attrgetter
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from jp_review.anchors.addresses import Address
from jp_review.anchors.resolution import compute_span_key, resolve_address
from jp_review.core.errors import NotFoundError, UnresolvedError
from jp_review.notes.history import NoteHistory
from jp_review.notes.note import Evidence, Note, build_identity_key
from jp_review.notes.record import Record, is_same_version
from jp_review.notes.resolution import NoteResolver, NoteState
from jp_review.schemas.schema import SchemaLookup
from jp_review.transcript.spans import Span
from jp_review.transcript.summaries import format_entry_title, summarize_entry
from jp_review.transcript.transcript import Transcript


class NoteContext(NamedTuple):
    """What a list of notes shows of a note's transcript."""

    turn: int | None
    tool: str | None
    subject: str
    """The entry or the range of entries, if the note has no quote."""
    aliases: Mapping[str, str]


class NoteSet(Protocol):
    """The part of `ConversationState` that listing notes requires."""

    has_checkout: bool
    problems: list[str]

    @property
    def notes(self) -> list[Note]: ...
    @property
    def current(self) -> list[Note]: ...
    @property
    def detached(self) -> list[Note]: ...
    @property
    def set_aside(self) -> list[Note]: ...
    def iter_history(self) -> Iterator[Note]: ...
    def get_context(self, note: Note) -> NoteContext: ...


class _LocatedNote(Struct, frozen=True):
    """A note with its target resolved. It is reused for as long as its state object is the same."""

    note: Note
    state: NoteState
    identity: object
    """Equal for notes that supersede one another; None if the note cannot be superseded."""
    written: int


class ConversationState:
    """Resolves the `known` notes in `transcript`, and gives each its status.

    Notes that are unchanged since `previous` are not resolved again.
    """

    def __init__(
        self,
        conversation: str | None,
        transcript: Transcript,
        known: NoteResolver,
        schemas: SchemaLookup,
        problems: Sequence[str] = (),
        previous: ConversationState | None = None,
    ) -> None:
        self.conversation = conversation
        self.transcript = transcript
        self.known, self.has_checkout = known, known.has_checkout
        self.schemas = schemas
        self.problems = list(problems)
        """A message for each file, record or line that could not be read."""
        is_reusable = previous and previous.transcript is transcript and previous.schemas is schemas
        reusable = previous._located if previous and is_reusable else {}
        self._identity_fields = cache(schemas.get_identity_fields)
        self._located: dict[str, _LocatedNote] = {
            note_id: located
            if (located := reusable.get(note_id)) and located.state is state
            else self._locate_note(state.record, state)
            for note_id, state in known.states.items()
            if state.record
        }
        self.by_id = {note_id: located.note for note_id, located in self._located.items()}
        self._mark_superseded()

    @cached_property
    def notes(self) -> list[Note]:
        """Every existing note: general ones, then in transcript order, then detached ones."""
        return sorted(self.by_id.values(), key=lambda n: (n.reason is not None, n.span_key or ()))

    @cached_property
    def current(self) -> list[Note]:
        return [note for note in self.notes if note.status == "current"]

    @cached_property
    def detached(self) -> list[Note]:
        return [note for note in self.notes if note.status == "detached"]

    @cached_property
    def set_aside(self) -> list[Note]:
        """This user's shared notes that the checkout lacks."""
        return [
            replace(
                self._build_note(record, self.known.get_history(note_id)),
                status="set_aside",
                reason=None,
            )
            for note_id, record in self.known.set_aside.items()
        ]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The derived ID of each entry that history names, which resolves links with old IDs."""
        return {
            k: v for history in self.known.histories.values() for k, v in history.aliases.items()
        }

    def get_note(self, note_id: str) -> Note:
        """Return the note `note_id`: existing, else set aside, else its last removed version."""
        result = (
            self.by_id.get(note_id)
            or next((note for note in self.set_aside if note.id == note_id), None)
            or next(self.iter_earlier_versions(note_id), None)
        )
        if result is None:
            raise NotFoundError(f"There is no note with the ID {note_id}.")
        return result

    def iter_earlier_versions(self, note_id: str) -> Iterator[Note]:
        """Yield the versions of `note_id` that only history has, newest first."""
        if note_id in self.known.purged_ids:
            return
        history = self.known.get_history(note_id)
        existing = self.known.records.get(note_id) or self.known.set_aside.get(note_id)
        shared_versions = self.known.get_shared_versions(note_id)
        # Building a note scans all its history, and most versions have the same location.
        notes_by_location: dict[object, Note] = {}
        for index, (record, by, at) in enumerate(history.iter_versions()):
            if not is_same_version(record, existing):
                is_last = existing is None and index == 0
                if (
                    location := (record.schema_id, record.target, *record.evidence)
                ) not in notes_by_location:
                    notes_by_location[location] = self._build_note(record, history)
                yield replace(
                    notes_by_location[location],
                    record=record,
                    status="removed" if is_last else "superseded",
                    by=by,
                    written_at=at,
                    changed_at=at,
                    private=record.version not in shared_versions,
                )

    def iter_history(self) -> Iterator[Note]:
        """Yield every version of every note."""
        yield from self.notes
        yield from self.set_aside
        for note_id, history in self.known.histories.items():
            first, *later = history.lines
            if (
                later
                or first.before
                or not is_same_version(first.after, self.known.records.get(note_id))
            ):
                yield from self.iter_earlier_versions(note_id)

    def get_context(self, note: Note) -> NoteContext:
        """Return the turn, tool name and subject of the note's target, and its aliases."""
        transcript, aliases = self.transcript, self.known.get_history(note.id).aliases
        if note.span is None:
            return NoteContext(None, None, "", aliases)
        entry, subject = note.span.start.entry, describe_subject(note, transcript)
        return NoteContext(
            transcript.get_turn_number(entry), transcript.get_tool_name(entry), subject, aliases
        )

    def find_note_by_author(self, author: str, schema_name: str, span: Span | None) -> Note | None:
        """Return the newest note of `author` on exactly `span`, preferring one with a verdict."""
        span_key = span and compute_span_key(self.transcript, span)
        candidates = [
            note
            for note in self.current
            if note.span_key == span_key
            and note.schema.name == schema_name
            and note.judge == author
            if isinstance(note.data, dict)
        ]
        return max(
            candidates,
            key=lambda n: (n.display_text.verdict is not None, n.changed_at or 0),
            default=None,
        )

    def _locate_note(self, record: Record, state: NoteState) -> _LocatedNote:
        """Build the note for `record`, with its identity key (None if detached) and time."""
        note = self._build_note(record, state.history)
        schema_name, identity = note.schema.name, None
        if note.reason is None and (fields := self._identity_fields(schema_name)) is not None:
            identity = build_identity_key(schema_name, note.span_key, note.data, fields)
        return _LocatedNote(note, state, identity, note.written_at or 0)

    def _build_note(self, record: Record, history: NoteHistory) -> Note:
        """Resolve the target and evidence of `record`; an unresolved target detaches the note."""
        span = reason = None
        if record.target is not None:
            try:
                span = resolve_address(self.transcript, record.target, history.aliases)
            except UnresolvedError as error:
                reason = error.message
            if span and history.is_ambiguous(record.target):
                span, reason = None, "two entries shared its ID, so it may be on either"
        creation = history.creation
        return Note(
            record,
            self.schemas.get_by_id(record.schema_id),
            self.conversation,
            status="detached" if reason else "current",
            by=creation.by if creation else None,
            written_at=creation.at if creation else None,
            changed_at=history.find_edit_time(record),
            origin=next((line.origin for line in history.lines if line.origin), None),
            span=span,
            span_key=span and compute_span_key(self.transcript, span),
            reason=reason,
            private=self.known.is_private(record.id),
            evidence=tuple(self._resolve_evidence(address, history) for address in record.evidence),
        )

    def _resolve_evidence(self, address: Address, history: NoteHistory) -> Evidence:
        """Return the evidence at `address`, with a reason in place of a span if unresolved."""
        try:
            return Evidence(address, resolve_address(self.transcript, address, history.aliases))
        except UnresolvedError as error:
            return Evidence(address, None, error.message)

    def _mark_superseded(self) -> None:
        """Mark all but the newest note of each identity as superseded."""
        candidates = [located for located in self._located.values() if located.identity is not None]
        latest: dict[object, Note] = {}
        for located in sorted(candidates, key=attrgetter("written")):
            if (earlier := latest.get(located.identity)) is not None:
                self.by_id[earlier.id] = replace(earlier, status="superseded")
            latest[located.identity] = located.note


def describe_subject(note: Note, transcript: Transcript) -> str:
    """Describe the entry or entry range of `note`. Return "" if it has a quote or no span."""
    if note.span is None or note.quote:
        return ""
    first, last = (point.entry for point in note.span)
    if first == last:
        return str(summarize_entry(transcript, first))
    return (
        f"{format_entry_title(transcript, first)} to {format_entry_title(transcript, last)} "
        f"(@{first + 1}..@{last + 1})"
    )
