"""Mapping addresses and spans between a transcript and its redacted copy."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from jp_review.anchors.addresses import Address, Endpoint, Quote, Range, get_endpoints
from jp_review.anchors.resolution import build_address, resolve_address
from jp_review.core.errors import UnresolvedError
from jp_review.core.exact_json import Json
from jp_review.core.pointers import iter_leaves
from jp_review.redaction.redactor import MARKER
from jp_review.transcript.spans import Point, Span
from jp_review.transcript.transcript import Transcript

_PARTIAL_MARKER = re.compile(r"\[REDACTED\b|\A:?[a-z0-9-]+\]")
_CONTEXT_LENGTHS = (0, 16, 64, 256)


class Segment(NamedTuple):
    """Text between two markers: its offsets in the original, and its start in the copy."""

    start: int
    end: int
    redacted_start: int


def align_texts(original: str, redacted: str) -> list[Segment] | None:
    """Return the segments that both texts have; None unless `redacted` is `original` redacted."""
    bounds = [0] + [*match.span() for match in MARKER.finditer(redacted)]
    starts, ends = bounds[0::2], [*bounds[1::2], len(redacted)]
    if original == redacted:
        return list(map(Segment, starts, ends, starts, strict=True))
    if len(starts) == 1 or not original.startswith(redacted[: ends[0]]):
        return None
    segments = [Segment(0, ends[0], 0)]
    for redacted_start, redacted_end in zip(starts[1:], ends[1:], strict=True):
        text, earliest = redacted[redacted_start:redacted_end], segments[-1].end + 1
        is_last = redacted_end == len(redacted)
        start = len(original) - len(text) if is_last else original.find(text, earliest)
        if start < earliest or not original.startswith(text, start):
            return None
        segments.append(Segment(start, start + len(text), redacted_start))
    return segments


def is_redaction_of(redacted: Json, original: Json) -> bool:
    """Return whether two JSON values differ only where `redacted` has markers."""
    redacted_leaves, original_leaves = dict(iter_leaves(redacted)), dict(iter_leaves(original))
    return redacted_leaves.keys() == original_leaves.keys() and all(
        align_texts(original_leaves[pointer], leaf) is not None
        if isinstance(leaf, str) and isinstance(original_leaves[pointer], str)
        else leaf == original_leaves[pointer]
        for pointer, leaf in redacted_leaves.items()
    )


def map_span(original: Transcript, redacted: Transcript, span: Span) -> Span:
    """Return the span of `redacted` that corresponds to `span`, widened to whole markers.

    Raises `UnresolvedError` if `redacted` lacks an end of the span.
    """
    return Span(
        _map_point(original, redacted, span.start, is_end=False),
        _map_point(original, redacted, span.end, is_end=True),
    )


def _map_point(original: Transcript, redacted: Transcript, point: Point, *, is_end: bool) -> Point:
    """Return `point` in `redacted`. Inside a secret, it moves to the marker's start or end."""
    entry = redacted.ids.find_index(
        original.ids.get_id(point.entry), original.ids.build_aliases(point.entry)
    )
    if point.pointer is None:
        return Point(entry)
    if point.pointer not in redacted.decode_entry(entry).strings:
        raise UnresolvedError(f"entry @{point.entry + 1} has no text at {point.pointer}")
    if point.offset is None:
        return Point(entry, point.pointer)
    if original.get_text(point.entry, point.pointer) == redacted.get_text(entry, point.pointer):
        return Point(entry, point.pointer, point.offset)
    segments = _align_field(original, redacted, point, entry)
    if is_end:
        start, _, redacted_start = next(s for s in segments if s.end >= point.offset)
        return Point(entry, point.pointer, redacted_start + max(0, point.offset - start))
    start, end, redacted_start = next(s for s in reversed(segments) if s.start <= point.offset)
    return Point(entry, point.pointer, redacted_start + min(point.offset, end) - start)


def _align_field(
    original: Transcript, redacted: Transcript, point: Point, redacted_entry: int
) -> list[Segment]:
    """Return the segments of the field at `point`, or raise `UnresolvedError` if it differs."""
    pointer = point.pointer or ""
    segments = align_texts(
        original.get_text(point.entry, pointer), redacted.get_text(redacted_entry, pointer)
    )
    if segments is None:
        raise UnresolvedError(f"the text at {pointer} of entry @{point.entry + 1} differs")
    return segments


def has_marker(address: Address) -> bool:
    """Return whether a quote of `address`, or its context, has a part of a redaction marker."""
    quotes = (endpoint.quote for endpoint in get_endpoints(address) if endpoint.quote)
    return any(_PARTIAL_MARKER.search(f"{q.prefix or ''}{q.exact}{q.suffix or ''}") for q in quotes)


def capture_in_both(original: Transcript, redacted: Transcript, span: Span) -> Address | None:
    """Return an address of `span` that resolves to the same text in both transcripts.

    It quotes no secret, since it matches the redacted text. Returns None if there is none, as for
    a quote that overlaps a secret.
    """
    with suppress(UnresolvedError):
        redacted_span = map_span(original, redacted, span)
        address = build_address(original, span)
        options = [
            list(
                _list_endpoints(original, redacted, endpoint, point, redacted_point, is_end=is_end)
            )
            for endpoint, point, redacted_point, is_end in zip(
                get_endpoints(address), span, redacted_span, (False, True), strict=False
            )
        ]
        expected = span, redacted_span
        for ends in product(*options):
            candidate = Range(*ends) if len(ends) == 2 else ends[0]
            with suppress(UnresolvedError):
                if (
                    resolve_address(original, candidate),
                    resolve_address(redacted, candidate),
                ) == expected:
                    return candidate
    return None


def _list_endpoints(
    original: Transcript,
    redacted: Transcript,
    endpoint: Endpoint,
    point: Point,
    redacted_point: Point,
    *,
    is_end: bool,
) -> Iterator[Endpoint]:
    """Yield `endpoint`, and variants of it whose quote and context stop at the nearest secrets."""
    # A marker would not match a teammate's private copy, so an endpoint with one comes last.
    if not has_marker(endpoint):
        yield endpoint
    if endpoint.quote is None or point.offset is None or point.pointer is None:
        return
    text, length = original.get_text(point.entry, point.pointer), len(endpoint.quote.exact)
    start, end = (
        (point.offset - length, point.offset) if is_end else (point.offset, point.offset + length)
    )
    for low, high, redacted_low in _align_field(original, redacted, point, redacted_point.entry):
        if low <= point.offset - is_end < high:
            start, end = max(start, low), min(end, high)
            for context_length in _CONTEXT_LENGTHS:
                prefix = text[max(low, start - context_length) : start]
                suffix = text[end : min(high, end + context_length)]
                quote = Quote(text[start:end], prefix or None, suffix or None)
                yield Endpoint(endpoint.entry, point.pointer, quote)
            # If two matches differ only in a secret, the offset selects the nearest one.
            redacted_start = start - low + redacted_low
            for offset in (start, (start + redacted_start) // 2, redacted_start):
                yield Endpoint(endpoint.entry, point.pointer, quote, offset)
    if has_marker(endpoint):
        yield endpoint
