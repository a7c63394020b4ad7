"""The redacted text that a judge sees of a transcript, and the way back to the stored text."""

from collections.abc import Iterator
from typing import NamedTuple

from jp_review.anchors.addresses import Address
from jp_review.anchors.resolution import build_address
from jp_review.core.exact_json import Json, to_text
from jp_review.core.matching import SearchPattern
from jp_review.core.pointers import iter_leaves
from jp_review.core.text import expand_to_clusters, format_single_line
from jp_review.judge.requests import InvalidAnswerError, PromptEntry
from jp_review.redaction.redactor import MARKER, RedactionPolicy
from jp_review.redaction.transcripts import redact_transcript
from jp_review.transcript.entries import (
    PROSE_FIELDS,
    TOOL_NAME_POINTER,
    EntryKind,
    extract_content,
    format_field_name,
)
from jp_review.transcript.spans import Span
from jp_review.transcript.transcript import Transcript

INCLUDED_ROLE = "included"

# Attributes, configuration and entries of unknown types are not sent: they can hold the answer.
_ROLES: dict[EntryKind, str] = {
    "user": "user",
    "assistant": "assistant",
    "reasoning": "reasoning",
    "call": "tool_call",
    "result": "tool_result",
    "inquiry": "inquiry",
    "compaction": "summary",
    "context": "context",
}


class Citation(NamedTuple):
    """A verified quote: as the judge saw it in `excerpt`, and in the stored text at `span`."""

    excerpt: PromptEntry
    span: Span


class _VerbatimRange(NamedTuple):
    """`length` characters at `offset` in an entry's text, which equal those of a stored field."""

    offset: int
    length: int
    pointer: str
    stored_offset: int


class TranscriptText:
    """The `entries` of `transcript` for a prompt, with the `included` labels and attributes."""

    def __init__(
        self, transcript: Transcript, policy: RedactionPolicy, included: dict[str, Json]
    ) -> None:
        self._stored = transcript
        self._redacted, self.redactor = redact_transcript(policy, transcript)
        values = self.redactor.redact_value(included, is_excerpt=True) if included else {}
        self.included = [PromptEntry(k, INCLUDED_ROLE, to_text(v)) for k, v in values.items()]
        self._entries_by_index = {
            index: PromptEntry(f"@{index + 1}", self._get_role(index), self._render_entry(index)[0])
            for index, kind in enumerate(transcript.kinds)
            if kind in _ROLES and transcript.get_retention(index) != "removed"
        }
        self.entries = list(self._entries_by_index.values())

    def _get_role(self, index: int) -> str:
        transcript = self._stored
        role = "tool_error" if transcript.is_error(index) else _ROLES[transcript.kinds[index]]
        return f"abandoned_{role}" if transcript.is_abandoned(index) else role

    def _render_entry(self, index: int) -> tuple[str, list[_VerbatimRange]]:
        """Return the text of an entry, with a line for each field, and its verbatim ranges."""
        is_call = self._stored.kinds[index] == "call"
        redacted_leaves, stored_leaves = (
            iter_leaves(extract_content(transcript.decode_entry(index).value, with_name=is_call))
            for transcript in (self._redacted, self._stored)
        )
        lines, ranges, offset = [], list[_VerbatimRange](), 0
        for (name, value), (pointer, stored) in zip(redacted_leaves, stored_leaves, strict=True):
            if value in ({}, []) and name in ("", "/arguments"):
                continue
            is_unlabelled = name in PROSE_FIELDS or name == TOOL_NAME_POINTER
            label = "" if is_unlabelled else f"{format_field_name(name)}: "
            if isinstance(value, str):
                ranges += _iter_verbatim_ranges(value, offset + len(label), pointer, stored)
            lines.append(label + to_text(value))
            offset += len(lines[-1]) + 1
        return "\n".join(lines), ranges

    def verify_citations(self, citations: Json) -> list[Citation]:
        """Return `citations` without duplicates. Raise `InvalidAnswerError` if any is invalid."""
        if not isinstance(citations, list) or not citations:
            raise InvalidAnswerError("`citations` must be a list with at least one citation.")
        return list(dict.fromkeys(map(self._verify_citation, citations)))

    def _verify_citation(self, citation: Json) -> Citation:
        """Locate the quote of `citation` in its entry, or raise `InvalidAnswerError`."""
        if not isinstance(citation, dict) or not isinstance(quote := citation.get("quote"), str):
            raise InvalidAnswerError("Each citation must be an object with `entry` and `quote`.")
        name = format_single_line(to_text(citation.get("entry")), 40)
        number = name.removeprefix("@")
        index = int(number) - 1 if number.isdecimal() else -1
        if (entry := self._entries_by_index.get(index)) is None:
            raise InvalidAnswerError(f"“{name}” is not the `id` of a transcript entry.")
        if not (quote := quote.strip()):
            raise InvalidAnswerError(f"The quote from entry {entry.id} is empty.")
        label = f"The quote “{format_single_line(quote, 80)}”"
        if (start := entry.text.find(quote)) >= 0:
            end = start + len(quote)
        elif matches := SearchPattern(quote, literal=True).find_matches(entry.text):
            start, end = matches[0]
        else:
            raise InvalidAnswerError(f"{label} is not in entry {entry.id}.")
        if (span := self._find_stored_span(index, start, end)) is None:
            raise InvalidAnswerError(f"{label} has no text of entry {entry.id} that can be cited.")
        return Citation(PromptEntry(entry.id, entry.role, entry.text[start:end]), span)

    def _find_stored_span(self, index: int, start: int, end: int) -> Span | None:
        """Return the longest verbatim part of an entry's text from `start` to `end`, if any.

        A quote therefore never grows to include the secret behind a redaction marker.
        """
        best_span, best_length = None, 0
        for offset, length, pointer, stored_offset in self._render_entry(index)[1]:
            low = max(start, offset) - offset + stored_offset
            high = min(end, offset + length) - offset + stored_offset
            text = self._stored.get_text(index, pointer)
            if high - low > best_length and not text[low:high].isspace():
                best_length = high - low
                best_span = Span.from_offsets(index, pointer, *expand_to_clusters(text, low, high))
        return best_span

    def build_addresses(self, citations: list[Citation]) -> list[Address]:
        """Return one address for each distinct span of `citations`."""
        spans = dict.fromkeys(citation.span for citation in citations)
        return [build_address(self._stored, span) for span in spans]


def _iter_verbatim_ranges(
    redacted: str, offset: int, pointer: str, stored: str
) -> Iterator[_VerbatimRange]:
    """Yield the parts of `redacted` between markers. `offset` is its start in the entry's text."""
    markers = [] if redacted == stored else [match.span() for match in MARKER.finditer(redacted)]
    start = stored_start = 0
    for end, next_start in [*markers, (len(redacted), len(redacted))]:
        part = redacted[start:end]
        is_last = end == len(redacted)
        stored_start = len(stored) - len(part) if is_last else stored.find(part, stored_start)
        yield _VerbatimRange(offset + start, len(part), pointer, stored_start)
        start, stored_start = next_start, stored_start + len(part)
