"""Converts between addresses and spans. Quotes must match exactly."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from jp_review.anchors.addresses import Address, Endpoint, Quote, Range, get_endpoints
from jp_review.core.errors import UnresolvedError
from jp_review.core.text import expand_to_clusters
from jp_review.transcript.entries import PROSE_FIELDS
from jp_review.transcript.entry_ids import Aliases
from jp_review.transcript.spans import Point, PointKey, Span, compute_point_key, expand_turn_span
from jp_review.transcript.transcript import Transcript

_MIN_CONTEXT_LENGTH = 16
_RANGE_QUOTE_LENGTH = 32
_WORD_TAIL = re.compile(r"\w{0,16}")


def resolve_address(
    transcript: Transcript, address: Address, aliases: Aliases | None = None
) -> Span:
    """Return the span that `address` refers to. Raises `UnresolvedError` with the reason."""
    if isinstance(address, Endpoint):
        return _resolve_endpoint(transcript, address, aliases)
    first = _resolve_endpoint(transcript, address.start, aliases)
    last = _resolve_endpoint(transcript, address.end, aliases)
    starts_in_order = compute_point_key(transcript, first.start) <= compute_point_key(
        transcript, last.start
    )
    ends_in_order = compute_point_key(transcript, first.end, end=True) <= compute_point_key(
        transcript, last.end, end=True
    )
    if not (starts_in_order and ends_in_order) and not _is_nested(first.start, last.start):
        raise UnresolvedError("the range ends before it starts")
    return Span(first.start, last.end)


def is_resolvable(transcript: Transcript, address: Address, aliases: Aliases | None = None) -> bool:
    try:
        resolve_address(transcript, address, aliases)
    except UnresolvedError:
        return False
    return True


def _is_nested(first: Point, last: Point) -> bool:
    """Return whether one point is the entire entry or field that contains the other."""
    if first.pointer == last.pointer:
        return first.entry == last.entry and None in (first.offset, last.offset)
    return first.entry == last.entry and None in (first.pointer, last.pointer)


def _resolve_endpoint(transcript: Transcript, endpoint: Endpoint, aliases: Aliases | None) -> Span:
    """Resolve `endpoint` in its own entry, or else in an entry that has its ID as an alias."""
    try:
        return _resolve_in_entry(
            transcript, transcript.ids.find_index(endpoint.entry, aliases), endpoint
        )
    except UnresolvedError:
        is_prose = endpoint.pointer in PROSE_FIELDS
        for entry in transcript.find_aliased_entries(endpoint.entry):
            # A message that is now reasoning or context has its text under another pointer.
            renamed = PROSE_FIELDS & transcript.get_content(entry).keys() if is_prose else ()
            for pointer in (endpoint.pointer, *renamed):
                with suppress(UnresolvedError):
                    return _resolve_in_entry(transcript, entry, replace(endpoint, pointer=pointer))
        raise


def _resolve_in_entry(transcript: Transcript, entry: int, endpoint: Endpoint) -> Span:
    """Return the span of `endpoint` in `entry`, or raise `UnresolvedError`."""
    pointer, quote, offset = endpoint.pointer, endpoint.quote, endpoint.offset
    if pointer is None:
        return Span.from_entries(entry, entry)
    text = transcript.decode_entry(entry).strings.get(pointer)
    if text is None:
        raise UnresolvedError(f"entry {endpoint.entry} has no text at {pointer}")
    if quote is not None:
        start = _locate_quote(text, quote, offset)
        return Span.from_offsets(entry, pointer, start, start + len(quote.exact))
    if offset is not None and offset > len(text):
        raise UnresolvedError(f"offset {offset} is past the end of {pointer}")
    return Span(Point(entry, pointer, offset), Point(entry, pointer, offset))


def _locate_quote(text: str, quote: Quote, offset_hint: int | None) -> int:
    """Return the offset of the only match of `quote`, or of the one nearest `offset_hint`."""
    prefix = quote.prefix or ""
    matches = iter_occurrences(text, prefix + quote.exact + (quote.suffix or ""))
    matches = islice(matches, 2) if offset_hint is None else matches
    starts = [start + len(prefix) for start in matches]
    if not starts:
        changed = "text around the quote" if quote.exact in text else "quoted text"
        raise UnresolvedError(f"the {changed} has changed")
    if offset_hint is not None:
        return min(starts, key=lambda start: abs(start - offset_hint))
    if len(starts) > 1:
        raise UnresolvedError("the quote now matches in several places")
    return starts[0]


def iter_occurrences(text: str, needle: str) -> Iterator[int]:
    """Yield each offset of `needle` in `text`, including overlapping ones."""
    start = text.find(needle)
    while start >= 0:
        yield start
        start = text.find(needle, start + 1)


def build_address(transcript: Transcript, span: Span) -> Address:
    """Return the address that resolves to exactly `span`."""
    start, end = span
    if start == end and start.offset is None:
        return _build_endpoint(transcript, start, 0, 0)
    if span.is_single_field and start.offset is not None and end.offset is not None:
        return _build_endpoint(transcript, start, start.offset, end.offset)
    first, last = start.offset or 0, end.offset or 0
    return Range(
        start=_build_endpoint(transcript, start, first, first + _RANGE_QUOTE_LENGTH, grow_end=True),
        end=_build_endpoint(
            transcript, end, max(0, last - _RANGE_QUOTE_LENGTH), last, grow_start=True
        ),
    )


def _build_endpoint(
    transcript: Transcript,
    point: Point,
    start: int,
    end: int,
    *,
    grow_start: bool = False,
    grow_end: bool = False,
) -> Endpoint:
    """Return an endpoint that quotes `start` to `end`. `grow_*` extends to a word boundary."""
    entry_id = transcript.ids.get_id(point.entry)
    if point.pointer is None or point.offset is None:
        return Endpoint(entry=entry_id, pointer=point.pointer)
    text = transcript.get_text(point.entry, point.pointer)
    word_start, word_end = _expand_to_words(text, start, min(end, len(text)))
    quote = build_quote(text, word_start if grow_start else start, word_end if grow_end else end)
    return Endpoint(entry=entry_id, pointer=point.pointer, quote=quote)


def build_quote(text: str, start: int, end: int) -> Quote:
    """Return a quote of `text[start:end]` with enough context to be unique in `text`."""
    low, high, margin = start, end, _MIN_CONTEXT_LENGTH
    while len(list(islice(iter_occurrences(text, text[low:high]), 2))) > 1:
        low, high = _expand_to_words(text, max(0, start - margin), min(len(text), end + margin))
        margin *= 2
    return Quote(text[start:end], prefix=text[low:start] or None, suffix=text[end:high] or None)


def _expand_to_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen `start` and `end` over a partial word at each side, to cluster boundaries."""
    before = _WORD_TAIL.match(text[max(0, start - 16) : start][::-1])
    after = _WORD_TAIL.match(text, end)
    assert before and after
    return expand_to_clusters(text, start - before.end(), after.end())


def build_aliases(transcript: Transcript, address: Address, span: Span) -> dict[str, str]:
    """Map each entry ID in `address`, which resolves to `span`, to that entry's derived ID."""
    ends = zip(get_endpoints(address), span, strict=False)
    return {end.entry: transcript.ids.get_derived_id(point.entry) for end, point in ends}


def compute_span_key(transcript: Transcript, span: Span) -> tuple[PointKey, PointKey]:
    """Return a key that is equal for spans that cover the same text."""
    return compute_point_key(transcript, span.start), compute_point_key(
        transcript, expand_turn_span(transcript, span).end, end=True
    )
