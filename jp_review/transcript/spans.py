"""Points and spans: index-based positions that are valid in one version of a transcript."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from jp_review.transcript.transcript import Transcript

PointKey = tuple[int, int, int]
MAX_INDEX = sys.maxsize


class Point(NamedTuple):
    """A whole entry; with `pointer`, a whole field; with `offset` too, a code point in it."""

    entry: int
    pointer: str | None = None
    offset: int | None = None


class Span(NamedTuple):
    """From `start` to `end`. An end's offset is exclusive; its entry or field is included."""

    start: Point
    end: Point

    @classmethod
    def from_entries(cls, first: int, last: int) -> Span:
        return cls(Point(first), Point(last))

    @classmethod
    def from_offsets(cls, entry: int, pointer: str, start: int, end: int) -> Span:
        return cls(Point(entry, pointer, start), Point(entry, pointer, end))

    @classmethod
    def from_turns(cls, transcript: Transcript, first: int, last: int) -> Span:
        """Return the span of turns `first` to `last`, ending at the latter's header if any."""
        start, end = transcript.get_turn_range(first), transcript.get_turn_range(last)
        return cls.from_entries(start[0], end[0] if transcript.kinds[end[0]] == "turn" else end[-1])

    @property
    def is_single_field(self) -> bool:
        return self.start.pointer is not None and self.start[:2] == self.end[:2]


def compute_point_key(transcript: Transcript, point: Point, *, end: bool = False) -> PointKey:
    """Return (entry, field index, offset), which sorts points in reading order.

    With `end`, a point that is an entire entry or field stands for its end and not its start.
    """
    entry, pointer, offset = point
    if pointer is None:
        return (entry, MAX_INDEX, 0) if end else (entry, -1, 0)
    fields = transcript.decode_entry(entry)
    if offset is None:
        offset = len(fields.strings[pointer]) if end else 0
    return entry, fields.field_indexes[pointer], offset


class SpanBounds(NamedTuple):
    """A span as entry indexes and character offsets from the start of those entries."""

    first_entry: int
    start: int
    last_entry: int
    end: int
    is_whole: bool


def compute_span_bounds(transcript: Transcript, span: Span) -> SpanBounds:
    """Return the ends of `span` as entries and offsets into their concatenated strings."""

    def count_preceding(point: Point, *, end: bool) -> int:
        if point.pointer is None:
            return MAX_INDEX if end else 0
        _, field, offset = compute_point_key(transcript, point, end=end)
        preceding = islice(transcript.decode_entry(point.entry).strings.values(), field)
        return sum(map(len, preceding)) + offset

    start, end = expand_turn_span(transcript, span)
    low, high = count_preceding(start, end=False), count_preceding(end, end=True)
    return SpanBounds(
        start.entry, low, end.entry, high, start.offset is None and end.offset is None
    )


def expand_turn_span(transcript: Transcript, span: Span) -> Span:
    """Return `span`, extended to the end of the turn if it ends on a `turn_start`."""
    last = span.end.entry
    if span.end.pointer is None and transcript.kinds[last] == "turn":
        return Span(
            span.start, Point(transcript.get_turn_range(transcript.get_turn_number(last))[-1])
        )
    return span


def iter_segments(transcript: Transcript, span: Span) -> Iterator[tuple[int, str, int, int]]:
    """Yield the entry, pointer, start and end of the text that `span` covers in each field."""
    span = expand_turn_span(transcript, span)
    *first, start_offset = compute_point_key(transcript, span.start)
    *last, end_offset = compute_point_key(transcript, span.end, end=True)
    for entry in range(span.start.entry, span.end.entry + 1):
        fields = transcript.decode_entry(entry)
        for position, (pointer, text) in enumerate(fields.strings.items()):
            field = [entry, position]
            if field in (first, last) or (pointer in fields.content and first < field < last):
                start = start_offset if field == first else 0
                yield entry, pointer, start, end_offset if field == last else len(text)


def iter_exportable_segments(
    transcript: Transcript, span: Span
) -> Iterator[tuple[int, str, int, int]]:
    """Yield the segments of `span`, except configuration and metadata that it does not quote."""
    quoted = [(point.entry, point.pointer) for point in span if point.offset is not None]
    for entry, pointer, start, end in iter_segments(transcript, span):
        if transcript.is_exportable(entry, pointer) or (entry, pointer) in quoted:
            yield entry, pointer, start, end


def get_span_text(transcript: Transcript, span: Span, *, exportable_only: bool = False) -> str:
    """Return the text of `span`, with a blank line between fields.

    With `sendable`, include only the exportable segments.
    """
    segments = (iter_exportable_segments if exportable_only else iter_segments)(transcript, span)
    return "\n\n".join(
        transcript.get_text(entry, pointer)[start:end] for entry, pointer, start, end in segments
    )


def get_span_context(transcript: Transcript, span: Span, max_length: int = 200) -> tuple[str, str]:
    """Return up to `max_length` characters before and after `span`, within its end fields.

    Configuration and metadata give no context, because the remainder of a value may be a secret.
    """
    before = after = ""
    entry, pointer, offset = span.start
    if pointer is not None and offset is not None and transcript.is_exportable(entry, pointer):
        before = transcript.get_text(entry, pointer)[max(0, offset - max_length) : offset]
    entry, pointer, offset = span.end
    if pointer is not None and offset is not None and transcript.is_exportable(entry, pointer):
        after = transcript.get_text(entry, pointer)[offset : offset + max_length]
    return before, after
