"""Cross-references: evidence that is in another conversation than its note.

A note and the conversation that it cites can be shared independently of each other, so a
cross-reference stores positions and no text. Without the key `entry`, it is never an `Address`.
"""

import zlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from jp_review.anchors.addresses import Endpoint, NonEmptyString, Range
from jp_review.anchors.links import Link
from jp_review.core.errors import UnresolvedError
from jp_review.core.exact_json import Json
from jp_review.transcript.spans import Point, Span, compute_point_key
from jp_review.transcript.transcript import Transcript

type NonNegative = Annotated[int, Meta(ge=0)]


class Position(Struct, frozen=True, omit_defaults=True):
    """An entry, one of its string fields, or an offset in that field."""

    event_id: NonEmptyString
    derived_id: NonEmptyString | None = None
    """Identifies the entry after JP has replaced `event_id`."""
    field: NonNegative | None = None
    """The field's index in its entry. A pointer could hold text, such as a file name."""
    checksum: NonNegative | None = None
    offset: NonNegative | None = None

    @classmethod
    def from_point(cls, transcript: Transcript, point: Point) -> Position:
        ids, (entry, pointer, offset) = transcript.ids, point
        event_id, derived_id = ids.get_id(entry), ids.get_derived_id(entry)
        alias = None if derived_id == event_id else derived_id
        if pointer is None:
            return cls(event_id, alias)
        fields = transcript.decode_entry(entry)
        checksum = _compute_checksum(fields.strings[pointer])
        return cls(event_id, alias, fields.field_indexes[pointer], checksum, offset)

    def locate_point(self, transcript: Transcript) -> Point:
        """Return the point, or raise `UnresolvedError` if its entry or text has changed."""
        aliases = {self.event_id: self.derived_id or self.event_id}
        entry = transcript.ids.find_index(self.event_id, aliases)
        if self.field is None:
            return Point(entry)
        for index, (pointer, text) in enumerate(transcript.decode_entry(entry).strings.items()):
            is_same_text = index == self.field and _compute_checksum(text) == self.checksum
            if is_same_text and (self.offset or 0) <= len(text):
                return Point(entry, pointer, self.offset)
        raise UnresolvedError("the cited text has changed, or is redacted in this copy")


class CrossReference(Struct, frozen=True):
    conversation: NonEmptyString
    start: Position
    end: Position

    @classmethod
    def from_span(cls, conversation_id: str, transcript: Transcript, span: Span) -> CrossReference:
        return cls(conversation_id, *(Position.from_point(transcript, point) for point in span))

    @property
    def link(self) -> str:
        """The link to the cited entries."""
        first, last = Endpoint(self.start.event_id), Endpoint(self.end.event_id)
        return str(Link(self.conversation, first if first == last else Range(first, last)))

    def locate_span(self, transcript: Transcript) -> Span:
        """Return the span in the cited `transcript`. Raises `UnresolvedError` with the reason."""
        start, end = self.start.locate_point(transcript), self.end.locate_point(transcript)
        if compute_point_key(transcript, start) > compute_point_key(transcript, end, end=True):
            raise UnresolvedError("the range ends before it starts")
        return Span(start, end)


def parse_cross_reference(value: Json) -> CrossReference | None:
    """Return the stored evidence item `value` as a cross-reference; None if it is not one."""
    try:
        return msgspec.convert(value, CrossReference)
    except msgspec.ValidationError:
        return None


def _compute_checksum(text: str) -> int:
    """Return the length of `text` and 8 bits of its CRC. More could confirm a guessed secret."""
    return len(text) << 8 | zlib.crc32(text.encode(errors="replace")) & 0xFF
