"""A note: a record, with its metadata from history and its location in the transcript."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from jp_review.anchors.addresses import Address, Range, get_quoted_text
from jp_review.anchors.cross_references import CrossReference
from jp_review.anchors.links import Link
from jp_review.core.exact_json import Json, compute_equality_key, to_text
from jp_review.core.pointers import get_field_value
from jp_review.core.times import format_rfc3339, to_datetime
from jp_review.notes.record import Record
from jp_review.notes.tags import extract_tags
from jp_review.notes.verdict_styles import PLAIN, Tone, Verdict, build_verdict
from jp_review.schemas.schema import EVIDENCE_FIELD, TAGS_FIELD, Schema
from jp_review.transcript.spans import PointKey, Span

Status = Literal["current", "superseded", "removed", "detached", "set_aside"]
Scope = Literal["entry", "range", "conversation", "project"]


class NoteText(NamedTuple):
    """A note's data as display text: its `verdict`, if any, and the other fields as `remarks`."""

    verdict: str | None
    remarks: str
    tone: Tone = PLAIN

    @property
    def styled_verdict(self) -> Verdict | None:
        return None if self.verdict is None else Verdict(self.verdict, self.tone)

    @property
    def summary(self) -> str:
        """The verdict and the remarks, joined by a middle dot."""
        return " · ".join(filter(None, (self.verdict, self.remarks)))


class Evidence(NamedTuple):
    """A further location that a note cites. If `span` is None, it is detached for `reason`."""

    address: Address
    span: Span | None
    reason: str | None = None

    @property
    def quote(self) -> str | None:
        return get_quoted_text(self.address)


class CrossEvidence(NamedTuple):
    """A location in another conversation that a note cites. `reason` says why it has no text."""

    reference: CrossReference
    span: Span | None = None
    text: str | None = None
    """None unless it has been resolved, and may be shown."""
    reason: str | None = None


class Note(Struct, frozen=True, dict=True):
    """One annotation. `to_json` gives the row that the command line prints."""

    record: Record
    schema: Schema
    conversation: str | None
    status: Status = "current"
    by: str | None = None
    written_at: int | None = None
    """When the note was added, in nanoseconds; for an earlier version, when that was written."""
    changed_at: int | None = None
    """When this version's content was written, in nanoseconds."""
    origin: str | None = None
    """The conversation where a carried note was first written."""
    span: Span | None = None
    span_key: tuple[PointKey, PointKey] | None = None
    """The sort key of `span`. It is equal for notes of one conversation on the same text."""
    reason: str | None = None
    """Why the note is detached."""
    private: bool = False
    evidence: tuple[Evidence, ...] = ()

    def __repr__(self) -> str:
        return f"Note({self.id!r}, {self.status}, by={self.by!r}, data={self.data!r})"

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def schema_id(self) -> str:
        return self.record.schema_id

    @property
    def data(self) -> Json:
        return self.record.data

    @cached_property
    def tags(self) -> list[str]:
        return self.record.tags

    @property
    def at(self) -> datetime | None:
        """The creation time, or None if history does not record it."""
        return None if self.written_at is None else to_datetime(self.written_at)

    @property
    def quote(self) -> str | None:
        """The quoted text; for a range, its first and last words."""
        return get_quoted_text(self.record.target)

    @property
    def scope(self) -> Scope:
        if self.record.target is not None:
            return "range" if isinstance(self.record.target, Range) else "entry"
        return "project" if self.conversation is None else "conversation"

    @property
    def status_text(self) -> str:
        return self.status.replace("_", " ")

    @cached_property
    def link(self) -> str | None:
        """The `jp://` link to the note's target, or None for a project note."""
        return self.conversation and str(Link(self.conversation, self.record.target))

    @cached_property
    def judge(self) -> str | None:
        """The value of the schema's author field, such as `annotator`, else the note's author."""
        key = self.schema.author_field
        name = key and get_field_value(self.data, key)
        return name if isinstance(name, str) and name else self.by

    @cached_property
    def display_text(self) -> NoteText:
        has_evidence = bool(self.evidence or self.cross_evidence)
        return format_note_text(self.data, self.schema, has_evidence=has_evidence)

    @cached_property
    def cross_evidence(self) -> tuple[CrossEvidence, ...]:
        """Its evidence in other conversations. Loading a note does not resolve that."""
        return tuple(map(CrossEvidence, self.record.cross_references))

    def to_json(self) -> dict[str, Json]:
        """Return the row that the command line prints for this note, as a JSON object."""
        return self.record.fields | {
            "conversation": self.conversation,
            "scope": self.scope,
            "status": self.status,
            "by": self.by,
            "at": None if self.written_at is None else format_rfc3339(self.written_at),
            "link": self.link,
            "private": self.private,
        }


def format_note_text(data: Json, schema: Schema, *, has_evidence: bool) -> NoteText:
    """Return `data` as display text. The evidence field is omitted if `has_evidence`."""
    if not isinstance(data, dict):
        return NoteText(None, to_text(data))
    fields = {key: value for key, value in data.items() if value is not None}
    verdict, tone = None, PLAIN
    if schema.verdict is not None and schema.verdict.key in fields:
        verdict, tone = build_verdict(schema.verdict, fields.pop(schema.verdict.key))
    tags = extract_tags(data)
    for hidden_key in (schema.author_field, tags and TAGS_FIELD, has_evidence and EVIDENCE_FIELD):
        fields.pop(hidden_key or None, None)
    text_keys = [
        f.key for f in schema.fields if f.control == "text" and isinstance(fields.get(f.key), str)
    ]
    main_key = "note" if "note" in fields else next(iter(text_keys), None)
    parts = [to_text(fields.pop(main_key))] if main_key else []
    parts += [*_format_fields(fields), " ".join(f"#{tag}" for tag in tags)]
    return NoteText(verdict, " · ".join(filter(None, parts)), tone)


def _format_fields(data: dict[str, Json], prefix: str = "") -> Iterator[str]:
    """Yield `key: value` for each leaf of `data`, with dotted keys for nested objects."""
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from _format_fields(value, f"{prefix}{key}.")
        else:
            items = value if isinstance(value, list) and value else [value]
            yield f"{prefix}{key}: {', '.join(map(to_text, items))}"


def build_identity_key(schema_name: str, span_key: object, data: Json, fields: list[str]) -> object:
    """Return a key that is equal for notes that supersede one another."""
    return (
        schema_name,
        span_key,
        compute_equality_key([get_field_value(data, name) for name in fields]),
    )
