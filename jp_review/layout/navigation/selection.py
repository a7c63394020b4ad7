"""Selections, and the text units by which they grow."""

from collections.abc import Iterator
from typing import NamedTuple

from jp_review.core.text import find_cluster_range, find_line_range
from jp_review.layout.page.page import Page
from jp_review.layout.text.segmentation import find_paragraphs, find_sentences, find_words
from jp_review.transcript.spans import Point, Span, compute_point_key, expand_turn_span
from jp_review.transcript.transcript import Transcript


class Selection(NamedTuple):
    """The range from `anchor` to the cursor. `exact` overrides it until the cursor moves."""

    anchor: Point
    by_line: bool = False
    exact: Span | None = None
    grown_from: tuple[Selection | None, Point] | None = None


def get_span_between(transcript: Transcript, anchor: Point, cursor: Point, by_line: bool) -> Span:
    """Return the inclusive span of `anchor` and `cursor`. A header selects its whole entry."""
    start, end = sorted((anchor, cursor), key=lambda point: compute_point_key(transcript, point))
    if start.entry == end.entry and start.pointer is None:
        return Span(
            start, start if end.pointer is None else _get_exclusive_end(transcript, end, by_line)
        )
    if end.pointer is None and transcript.kinds[end.entry] == "turn":
        # An end on a turn's header excludes that turn.
        end = Point(end.entry - 1)
    if by_line and start.pointer is not None and start.offset is not None:
        text = transcript.get_text(start.entry, start.pointer)
        start = start._replace(offset=find_line_range(text, start.offset)[0])
    span = Span(start, _get_exclusive_end(transcript, end, by_line))
    return (
        Span(start, _get_exclusive_end(transcript, end, False)) if span.start == span.end else span
    )


def _get_exclusive_end(transcript: Transcript, point: Point, by_line: bool) -> Point:
    """Return the point after the character at `point`, or after its line if `by_line`."""
    if point.pointer is None or point.offset is None:
        return point
    text = transcript.get_text(point.entry, point.pointer)
    line_start, line_end = find_line_range(text, point.offset)
    end = (
        line_end
        if by_line and line_end != line_start
        else find_cluster_range(text, point.offset)[1]
    )
    return point._replace(offset=end)


def get_cursor_endpoints(transcript: Transcript, span: Span) -> tuple[Point, Point]:
    """Return the cursor positions on the first and last character of `span`."""

    def clamp_to_character(point: Point, is_end: bool) -> Point:
        text = "" if point.pointer is None else transcript.get_text(point.entry, point.pointer)
        if not text:
            return Point(point.entry)
        offset = (len(text) if is_end else 0) if point.offset is None else point.offset
        offset = max(0, min(offset - is_end, len(text) - 1))
        return point._replace(offset=find_cluster_range(text, offset)[0])

    start, end = expand_turn_span(transcript, span)
    is_exclusive = start != end or end.offset is None
    return clamp_to_character(start, False), clamp_to_character(end, is_exclusive)


def contains_span(transcript: Transcript, outer: Span, inner: Span) -> bool:
    outer, inner = expand_turn_span(transcript, outer), expand_turn_span(transcript, inner)
    starts_inside = compute_point_key(transcript, outer.start) <= compute_point_key(
        transcript, inner.start
    )
    ends_inside = compute_point_key(transcript, inner.end, end=True) <= compute_point_key(
        transcript, outer.end, end=True
    )
    return starts_inside and ends_inside


def iter_enclosing_units(page: Page, point: Point) -> Iterator[Span]:
    """Yield the word, sentence, paragraph or code block, field, entry and turn around `point`."""
    transcript, (entry, pointer, offset) = page.transcript, point
    field = page.get_layout(entry).get_field(pointer)
    if field is not None and pointer is not None and offset is not None:
        document = field.document
        block, fence = document.find_block(offset), document.find_fence(offset)
        for find_units in (find_words, find_sentences, find_paragraphs):
            for start, end in find_units(document, block):
                if find_units is find_paragraphs and fence and offset in fence.body:
                    start = fence.body.start
                    end = len(document.text[: fence.body.stop].rstrip("\r\n"))
                if start <= offset < end:
                    yield Span.from_offsets(entry, pointer, start, end)
        yield Span(Point(entry, pointer), Point(entry, pointer))
    yield Span.from_entries(entry, entry)
    if transcript.turn_count:
        yield Span.from_turns(
            transcript, transcript.get_turn_number(entry), transcript.get_turn_number(entry)
        )
