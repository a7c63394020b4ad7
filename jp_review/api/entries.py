"""Entries and search hits, as the library hands them out."""

import copy
from datetime import datetime

from msgspec import Struct

from jp_review.anchors.addresses import Endpoint
from jp_review.anchors.links import Link
from jp_review.anchors.targets import Anchor
from jp_review.core.exact_json import Json
from jp_review.core.pointers import iter_leaves
from jp_review.core.times import to_datetime
from jp_review.reports.rows import RowBuilder
from jp_review.transcript.entries import extract_content
from jp_review.transcript.spans import Span
from jp_review.transcript.steps import get_step_file
from jp_review.transcript.summaries import format_entry_title, list_flags, summarize_entry
from jp_review.transcript.transcript import Transcript


class Entry(Struct, frozen=True):
    """One entry of a conversation, decoded. It can be passed to `add` as a target."""

    _context: RowBuilder
    position: int
    """Counted from 1, as in `@N`."""

    def __repr__(self) -> str:
        return f"Entry(position={self.position})"

    @property
    def _transcript(self) -> Transcript:
        return self._context.transcript

    @property
    def id(self) -> str:
        """The stored or derived event ID."""
        return self._transcript.ids.get_id(self.position - 1)

    @property
    def type(self) -> str:
        """The event type, such as `chat_request` or `tool_call_response`."""
        return self._transcript.heads[self.position - 1].type

    @property
    def turn(self) -> int:
        """The number of its turn, from 1. Entries before the first turn belong to turn 1."""
        return self._transcript.get_turn_number(self.position - 1)

    @property
    def at(self) -> datetime | None:
        """Its timestamp, or None if it has no valid one."""
        instant = self._transcript.get_instant(self.position - 1)
        return None if instant is None else to_datetime(instant)

    @property
    def tool(self) -> str | None:
        """The tool's name, for a call and for its result."""
        return self._transcript.get_tool_name(self.position - 1)

    @property
    def is_error(self) -> bool:
        """Whether it is a tool result that the transcript flags as an error."""
        return self._transcript.is_error(self.position - 1)

    @property
    def failed(self) -> bool:
        """Whether `status` is `failed`."""
        return self.status == "failed"

    @property
    def status(self) -> str | None:
        """`succeeded`, `failed`, `declined` or `cancelled`, for the entry that ends a step."""
        return self._context.get_status(self.position - 1)

    @property
    def speaker(self) -> str | None:
        """The name of whoever wrote a message, if the data has one."""
        return self._transcript.get_speaker(self.position - 1)

    @property
    def file(self) -> str | None:
        """The file that a call names, for the call and for its result."""
        return get_step_file(self._transcript, self.position - 1)

    @property
    def is_abandoned(self) -> bool:
        """Whether it is on a branch that the user rewound."""
        return self._transcript.is_abandoned(self.position - 1)

    @property
    def flags(self) -> list[str]:
        """Such as `abandoned`, or `no longer in the log` for an entry that a snapshot retains."""
        return list_flags(self._transcript, self.position - 1)

    @property
    def model(self) -> str | None:
        """The name of the model in use at this entry, or None if that is unknown."""
        return self._context.model_at(self.position - 1)

    @property
    def text(self) -> str:
        """What a reader sees of the entry: its message, arguments or result."""
        return self._transcript.decode_entry(self.position - 1).text

    @property
    def title(self) -> str:
        """Who or what the entry is, in a few words."""
        index, kind = self.position - 1, self._transcript.kinds[self.position - 1]
        if kind == "config":
            return str(summarize_entry(self._transcript, index))
        return format_entry_title(self._transcript, index) + (f" {kind}" if self.tool else "")

    @property
    def content(self) -> dict[str, Json]:
        """The values that a reader sees, by their pointers. Configuration has none."""
        if self._transcript.kinds[self.position - 1] == "config":
            return {}
        value = extract_content(self._transcript.decode_entry(self.position - 1).value)
        return {pointer: leaf for pointer, leaf in iter_leaves(value) if pointer and leaf != {}}

    @property
    def link(self) -> str:
        """The `jp://` link to the whole entry."""
        address = Endpoint(entry=self.id)
        return str(Link(self._context.source.id or "", address))

    def to_json(self) -> dict[str, Json]:
        """Every field, with base64 undone."""
        value = copy.deepcopy(self._transcript.decode_entry(self.position - 1).value)
        return {"event_id": None} | value | {"event_id": self.id}

    def locate_span(self, transcript: Transcript) -> Span:
        """Where the entry is in a later version of its transcript."""
        span = Span.from_entries(self.position - 1, self.position - 1)
        return Anchor.from_span(self._transcript, span).locate_span(transcript)
