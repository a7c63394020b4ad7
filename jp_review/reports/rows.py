"""What surrounds a note or an entry: the facts that queries, statistics and exports share."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

lazy import orjson

from jp_review.anchors.addresses import Endpoint
from jp_review.anchors.links import Link
from jp_review.core.exact_json import Json, dumps
from jp_review.core.times import format_naive_utc
from jp_review.notes.note import Note
from jp_review.sources.base import CopiedHistory, ModelLookup, Source
from jp_review.transcript.spans import expand_turn_span
from jp_review.transcript.statuses import StepStatus
from jp_review.transcript.steps import ToolStep, find_first_call, get_status
from jp_review.transcript.transcript import Transcript

NOTE_COLUMNS = {
    "id": "VARCHAR",
    "conversation_id": "VARCHAR",
    "scope": "VARCHAR",
    "schema_id": "VARCHAR",
    "author": "VARCHAR",
    "created_at": "TIMESTAMP",
    "event_id": "VARCHAR",
    "end_event_id": "VARCHAR",
    "start_at": "TIMESTAMP",
    "end_at": "TIMESTAMP",
    "turn": "INTEGER",
    "event_type": "VARCHAR",
    "tool": "VARCHAR",
    "model": "VARCHAR",
    "quote": "VARCHAR",
    "link": "VARCHAR",
    "origin": "VARCHAR",
    "data": "JSON",
    "private": "BOOLEAN",
}
EVENT_COLUMNS = {
    "conversation_id": "VARCHAR",
    "event_id": "VARCHAR",
    "position": "INTEGER",
    "turn": "INTEGER",
    "type": "VARCHAR",
    "timestamp": "TIMESTAMP",
    "tool": "VARCHAR",
    "is_error": "BOOLEAN",
    "model": "VARCHAR",
    "text": "VARCHAR",
    "abandoned": "BOOLEAN",
    "file": "VARCHAR",
    "failed": "BOOLEAN",
    "link": "VARCHAR",
    "status": "VARCHAR",
    "speaker": "VARCHAR",
}


class RowBuilder:
    """Builds the rows of one transcript's entries and notes, and caches what they share."""

    def __init__(self, source: Source, transcript: Transcript) -> None:
        self.source, self.transcript = source, transcript
        self.provenance: dict[str, Json] = {}
        """In an export: the redacted labels, attributes, source file and row."""
        self._steps: dict[int, ToolStep] = {}
        self._range_columns: dict[tuple[int, int], dict[str, Json]] = {}

    @cached_property
    def model_at(self) -> ModelLookup:
        return self.source.build_model_lookup(self.transcript)

    def get_step(self, entry: int) -> ToolStep | None:
        """Return the step that `entry` is part of: the same object for all its entries."""
        if (call := find_first_call(self.transcript, entry)) is None:
            return None
        return self._steps.get(call) or self._steps.setdefault(
            call, ToolStep(self.transcript, call)
        )

    def get_status(self, entry: int) -> StepStatus | None:
        return get_status(self.transcript, entry, self.get_step(entry))

    @cached_property
    def copied(self) -> CopiedHistory:
        return self.source.find_copied_history(self.transcript)

    def select_own_entries(self, entries: Iterable[int] | None = None) -> list[int]:
        """Return those of `entries`, by default all, that count in no other conversation."""
        candidates = range(len(self.transcript)) if entries is None else entries
        return [entry for entry in candidates if entry not in self.copied.entries]

    @property
    def last_model(self) -> str | None:
        """The model that is in effect at the end of the transcript."""
        return self.model_at(len(self.transcript))

    def build_event_row(self, entry: int) -> dict[str, Json]:
        """Return the columns of `EVENT_COLUMNS` other than `text`."""
        transcript, status, step = self.transcript, self.get_status(entry), self.get_step(entry)
        entry_id = transcript.ids.get_id(entry)
        return {
            "conversation_id": self.source.id,
            "event_id": entry_id,
            "position": entry + 1,
            "turn": transcript.get_turn_number(entry),
            "type": transcript.heads[entry].type,
            "timestamp": format_sql_time(transcript.get_instant(entry)),
            "tool": transcript.get_tool_name(entry),
            "is_error": transcript.is_error(entry),
            "model": self.model_at(entry),
            "abandoned": transcript.is_abandoned(entry),
            "file": step and step.file,
            "failed": status == "failed",
            "status": status,
            "speaker": transcript.get_speaker(entry),
            "link": str(Link(self.source.id or "", Endpoint(entry_id))),
        }

    def build_note_row(self, note: Note) -> dict[str, Json]:
        """Return the columns of `NOTE_COLUMNS` that have a value, and `status`."""
        row = {
            "id": note.id,
            "conversation_id": note.conversation,
            "scope": note.scope,
            "schema_id": note.schema_id,
            "author": note.by,
            "created_at": format_sql_time(note.written_at),
            "quote": note.quote,
            "link": note.link,
            "origin": note.origin,
            "data": dumps(note.data).decode(),
            "private": note.private,
            "status": note.status,
        }
        if note.span is None:
            return row | {"model": self.last_model if note.scope == "conversation" else None}
        start, end = expand_turn_span(self.transcript, note.span)
        return row | self._get_range_columns(start.entry, end.entry)

    def _get_range_columns(self, first: int, last: int) -> dict[str, Json]:
        """Return the columns of a note on the entries `first` to `last`, cached."""
        if (first, last) not in self._range_columns:
            transcript = self.transcript
            self._range_columns[first, last] = {
                "event_id": transcript.ids.get_id(first),
                "end_event_id": transcript.ids.get_id(last),
                "start_at": format_sql_time(transcript.get_instant(first)),
                "end_at": format_sql_time(transcript.get_instant(last)),
                "turn": transcript.get_turn_number(first),
                "event_type": transcript.heads[first].type,
                "tool": transcript.get_tool_name(first),
                # A turn's model is often set just after its start.
                "model": self.model_at(last if transcript.kinds[first] == "turn" else first),
            }
        return self._range_columns[first, last]


def encode_json_lines(rows: Iterable[dict[str, Json]]) -> bytes:
    return b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


def format_sql_time(instant: int | None) -> str | None:
    """Format nanoseconds since 1970 as naive UTC; None if absent or out of range."""
    try:
        return None if instant is None else format_naive_utc(instant)
    except OverflowError:
        return None


class ExportedNotes(NamedTuple):
    """One conversation, or the project, with the notes to export."""

    title: str
    context: RowBuilder
    notes: list[Note]
