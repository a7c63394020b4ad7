"""The notes that the index holds of a conversation: every version, with its target resolved."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import chain

import msgspec

from jp_review.anchors.addresses import Endpoint, Range, get_endpoints
from jp_review.core import exact_json
from jp_review.core.text import truncate_messages
from jp_review.notes.conversation_state import ConversationState, NoteContext
from jp_review.notes.note import Evidence, Note, NoteText, Status
from jp_review.notes.record import Record
from jp_review.notes.validation import format_set_aside_message, iter_note_problems
from jp_review.notes.verdict_styles import Verdict
from jp_review.reports.columns import map_schema_columns
from jp_review.reports.index.entries import TableRows
from jp_review.reports.rows import RowBuilder, encode_json_lines
from jp_review.schemas.registry import SchemaRegistry
from jp_review.schemas.schema import SchemaLookup
from jp_review.transcript.spans import PointKey, Span, compute_span_bounds


class NoteEncoding(IntEnum):
    """The rows of one conversation in the table `blobs`. Each reader decodes only its own."""

    LIST = 0
    CONTEXTS = 1
    CURRENT_ROWS = 2
    PAST_ROWS = 3


class NoteSummary(msgspec.Struct, omit_defaults=True, gc=False):
    """What lists, filters and `check` need of all the notes of a conversation."""

    notes: int = 0
    detached: int = 0
    verdicts: list[tuple[str, str | None, Verdict]] = []
    """The schema, judge and verdict of each note on the whole conversation, oldest first."""
    tags: dict[str, dict[str, int]] = {}
    """By judge, the number of current notes with each tag. A tag of other notes counts 0."""
    fields: set[str] = set()
    schemas: dict[str, str] = {}
    """The `hash_schema` of each schema ID that the notes use."""
    mistyped: dict[str, int] = {}
    """By `NoteEncoding` and column key, the number of values that lack the column's type."""
    problems: list[str] = []
    skipped: list[str] = []
    faults: list[str] = []
    set_aside: list[str] = []
    error: str | None = None


class _StoredNote(msgspec.Struct, array_like=True, gc=False):
    id: str
    schema_id: str
    text: bytes
    version: bytes
    target: tuple[Endpoint, ...]
    facts: tuple[
        Status, str | None, int | None, int | None, str | None, Span | None,
        tuple[PointKey, PointKey] | None, str | None, bool,
    ]  # fmt: skip
    """The fields of `Note` from `status` to `private`."""
    evidence: list[tuple[Span | None, str | None]]
    link: str | None
    judge: str | None
    display_text: NoteText

    @classmethod
    def from_note(cls, note: Note) -> _StoredNote:
        record = note.record
        return cls(
            record.id, record.schema_id, record.text, record.version,
            get_endpoints(record.target) if record.target else (),
            msgspec.structs.astuple(note)[3:-1], [item[1:] for item in note.evidence],
            note.link, note.judge, note.display_text,
        )  # fmt: skip

    def to_note(self, conversation: str | None, schemas: SchemaLookup) -> Note:
        ends = self.target
        target = Range(*ends) if len(ends) == 2 else ends[0] if ends else None
        record = Record(self.id, target, self.schema_id, self.text, self.version)
        cited = zip(record.evidence, self.evidence, strict=True) if self.evidence else ()
        evidence = tuple([Evidence(address, *resolved) for address, resolved in cited])
        note = Note(record, schemas.get_by_id(self.schema_id), conversation, *self.facts, evidence)
        # These are cached properties, and most of what a list costs.
        vars(note).update(link=self.link, judge=self.judge, display_text=self.display_text)
        return note


_decode_list = msgspec.msgpack.Decoder(
    tuple[bool, list[_StoredNote], list[_StoredNote], msgspec.Raw]
).decode


class IndexedNotes:
    """A `NoteSet` that needs no transcript."""

    def __init__(
        self,
        conversation: str | None,
        schemas: SchemaLookup,
        problems: list[str],
        data: bytes,
        contexts: bytes,
    ) -> None:
        self._conversation, self._schemas, self.problems = conversation, schemas, problems
        self.has_checkout, notes, set_aside, self._earlier_data = _decode_list(data)
        self.notes, self.set_aside = self._convert_notes(notes), self._convert_notes(set_aside)
        self.current = [note for note in self.notes if note.status == "current"]
        self.detached = [note for note in self.notes if note.status == "detached"]
        self._context_data = contexts

    def _convert_notes(self, stored: list[_StoredNote]) -> list[Note]:
        return [note.to_note(self._conversation, self._schemas) for note in stored]

    def iter_history(self) -> Iterator[Note]:
        earlier = msgspec.msgpack.decode(self._earlier_data, type=list[_StoredNote])
        return chain(self.notes, self.set_aside, self._convert_notes(earlier))

    @cached_property
    def _contexts(self) -> dict[tuple[str, int, int], NoteContext]:
        """The context of each version, by `_get_context_key`."""
        return msgspec.msgpack.decode(
            self._context_data, type=dict[tuple[str, int, int], NoteContext]
        )

    def get_context(self, note: Note) -> NoteContext:
        return self._contexts[_get_context_key(note)]


def _get_context_key(note: Note) -> tuple[str, int, int]:
    """Return a key that is equal for the versions of a note that are on the same entries."""
    return (note.id, note.span.start.entry, note.span.end.entry) if note.span else (note.id, -1, -1)


def build_note_rows(state: ConversationState, builder: RowBuilder) -> tuple[NoteSummary, TableRows]:
    """Return the summary of the notes in `state`, and a row for each `NoteEncoding`."""
    schemas, versions = builder.source.project.get_schema_registry(), list(state.iter_history())
    columns, agent = map_schema_columns(schemas), builder.source.read_info().agent
    mistyped, tags = Counter[str](), defaultdict[str, dict[str, int]](Counter)
    rows: dict[NoteEncoding, list[dict[str, exact_json.Json]]] = defaultdict(list)
    for note in versions:
        encoding = NoteEncoding.CURRENT_ROWS if note.status == "current" else NoteEncoding.PAST_ROWS
        row = builder.build_note_row(note)
        row |= {"schema": note.schema.name, "judge": note.judge, "changed": note.changed_at}
        row |= {"tags": note.tags, "agent": agent}
        row["reach"] = note.span and list(compute_span_bounds(state.transcript, note.span))
        for column in columns.get(note.schema.name, ()):
            key = column.build_key(note.schema.name)
            row[key], is_mistyped = column.read_value(note.data)
            mistyped[f"{encoding} {key}"] += is_mistyped
        rows[encoding].append(row)
    for note in state.notes:
        counts = tags[note.judge or ""]
        for tag in note.tags:
            counts[tag] += note.status == "current"
    general = sorted((n for n in state.current if n.span is None), key=lambda n: n.changed_at or 0)
    summary = NoteSummary(
        notes=len(state.current),
        detached=len(state.detached),
        verdicts=[
            (n.schema.name, n.judge, v) for n in general if (v := n.display_text.styled_verdict)
        ],
        tags=tags,
        fields={*note.data for note in state.notes if isinstance(note.data, dict)},
        schemas={note.schema_id: hash_schema(schemas, note.schema_id) for note in versions},
        mistyped=+mistyped,
        problems=state.problems,
        skipped=truncate_messages(state.transcript.problems),
        faults=list(iter_note_problems(state)),
        set_aside=list(map(format_set_aside_message, state.set_aside)),
    )
    stored, end = (
        list(map(_StoredNote.from_note, versions)),
        len(state.notes) + len(state.set_aside),
    )
    listed = (
        state.has_checkout,
        stored[: len(state.notes)],
        stored[len(state.notes) : end],
        stored[end:],
    )
    contexts = {_get_context_key(note): state.get_context(note) for note in versions}
    encoded = (
        *map(msgspec.msgpack.encode, (listed, contexts)),
        encode_json_lines(rows[NoteEncoding.CURRENT_ROWS]),
        encode_json_lines(rows[NoteEncoding.PAST_ROWS]),
    )
    return summary, {"blobs": list(enumerate(encoded))}


@lru_cache(maxsize=256)
def hash_schema(schemas: SchemaRegistry, schema_id: str) -> str:
    """Return a digest of what notes in `schema_id` depend on: all versions of that schema."""
    schema = schemas.get_by_id(schema_id)
    versions = [
        (v.id, v.archived, v.document) for v in (schema, *schemas.list_versions(schema.name))
    ]
    return hashlib.sha256(exact_json.dumps(versions)).hexdigest()
