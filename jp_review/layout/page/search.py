"""Search in the decoded text of a transcript, including folded entries."""

from collections.abc import Iterator
from functools import lru_cache

from jp_review.core.matching import NormalizedText, SearchPattern
from jp_review.transcript.spans import Point, Span, compute_point_key
from jp_review.transcript.transcript import Transcript


class SearchQuery:
    """A literal, smart-case query: a capital letter makes it case-sensitive."""

    def __init__(self, text: str) -> None:
        ignores_case = text == text.lower()
        pattern = SearchPattern(text, ignore_case=ignores_case, literal=True)
        # Cached, because every visible row of a field requests that field's hits.
        self.find_hits = lru_cache(maxsize=64)(pattern.find_matches)
        self.needle = pattern.needle.encode()
        self.is_needle_exact = ignores_case and text.isascii() and text == pattern.needle


class SearchIndex:
    """The searchable text in one case-folded UTF-8 buffer, which is filled lazily."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._text = bytearray()
        self._bounds: dict[int, tuple[int, int]] = {}
        self._ascii_entries: set[int] = set()

    def index_entry(self, entry: int) -> tuple[int, int]:
        """Add `entry` to the buffer if it is missing, and return its byte range."""
        if entry not in self._bounds:
            start, fields = len(self._text), self.transcript.get_searchable_fields(entry).values()
            text = b"\n".join([NormalizedText(field).to_folded_utf8() for field in fields])
            self._text += text
            self._bounds[entry] = start, len(self._text)
            if text.isascii() and all(map(str.isascii, fields)):
                self._ascii_entries.add(entry)
        return self._bounds[entry]

    def count_hits(self, query: SearchQuery, entry: int) -> int:
        bounds = self.index_entry(entry)
        if query.is_needle_exact and entry in self._ascii_entries:
            return self._text.count(query.needle, *bounds)
        return len(self.find_hits(query, entry))

    def find_hits(self, query: SearchQuery, entry: int) -> list[Span]:
        if self._text.find(query.needle, *self.index_entry(entry)) < 0:
            return []
        return [
            Span.from_offsets(entry, pointer, *hit)
            for pointer, text in self.transcript.get_searchable_fields(entry).items()
            for hit in query.find_hits(text)
        ]

    def scan_entries(self, query: SearchQuery, origin: Point, step: int) -> Iterator[Span | None]:
        """Yield each entry's nearest hit, or None, from `origin` in direction `step`; wraps."""
        transcript, origin_rank = self.transcript, compute_point_key(self.transcript, origin)
        for distance in range(len(transcript) + 1):
            hits = self.find_hits(query, (origin.entry + distance * step) % len(transcript))[::step]
            if distance == 0:
                is_past = origin_rank.__lt__ if step > 0 else origin_rank.__gt__
                hits = [hit for hit in hits if is_past(compute_point_key(transcript, hit.start))]
            yield hits[0] if hits else None
