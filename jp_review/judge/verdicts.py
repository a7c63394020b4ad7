"""Judges one transcript: whole if it fits the context window, otherwise in segments."""

from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from jp_review.core.exact_json import Json, to_text
from jp_review.judge.requests import (
    ContextOverflowError,
    InvalidAnswerError,
    NotJudgedError,
    PromptEntry,
    Request,
    format_entries,
)
from jp_review.judge.rubric import Rubric
from jp_review.judge.session import Session
from jp_review.judge.transcript_text import TranscriptText
from jp_review.notes.record import Record

_MIN_SEGMENT_LENGTH = 600
_OVERLAP_LENGTH = 100
_SEGMENT_INSTRUCTIONS = (
    "The transcript is too long for one request, and this is one segment of it. Give no verdict "
    "yet. In `findings`, report what the segment shows that bears on the rubric, for or against, "
    "and cite it. The verdict will be based on the findings alone, and will follow this schema:"
)
_DECISION_INSTRUCTIONS = (
    "The transcript was too long for one request. In its place are the findings on each of its "
    "segments, in order, each followed by the excerpts that it cites. Cite those excerpts."
)
_FINDINGS_SCHEMA: dict[str, Json] = {
    "type": "object",
    "properties": {"findings": {"type": "string"}},
    "required": ["findings"],
    "additionalProperties": False,
}


class TranscriptJudge:
    def __init__(self, session: Session, rubric: Rubric, text: TranscriptText) -> None:
        self._session, self._rubric, self._text = session, rubric, text
        self.segment_count = 0

    async def fetch_verdict(self) -> Record:
        """Return a valid verdict with verified evidence, or raise `NotJudgedError`."""
        entries, included = self._text.entries, self._text.included
        if not any(entry.text.strip() for entry in entries):
            raise NotJudgedError("The conversation has no text.")
        request = self._rubric.build_request([*included, *entries])
        while True:
            try:
                return await self._session.fetch_answer(request, self._parse_verdict)
            except ContextOverflowError as overflow:
                findings = await self._fetch_findings_by_half(entries, overflow)
                if len(format_entries(findings)) > 0.8 * len(format_entries(entries)):
                    raise ContextOverflowError(
                        f"The findings on its segments are too long too. {overflow.message}"
                    ) from None
            entries = findings
            instructions = f"{self._rubric.instructions}\n\n{_DECISION_INSTRUCTIONS}"
            request = replace(request, instructions=instructions, entries=[*included, *entries])

    def _parse_verdict(self, answer: dict[str, Json]) -> Record:
        """Verify the citations of `answer`, and return it as a note record."""
        citations = self._text.verify_citations(answer.get("citations"))
        return self._rubric.build_record(answer["data"], self._text.build_addresses(citations))

    async def _fetch_findings_by_half(
        self, entries: Sequence[PromptEntry], overflow: ContextOverflowError
    ) -> list[PromptEntry]:
        """Return the findings on each half of `entries`, halving again after an overflow."""
        if len(format_entries(entries)) < _MIN_SEGMENT_LENGTH:
            raise ContextOverflowError(
                f"The rubric leaves no room for the transcript. {overflow.message}"
            )
        schema_text = to_text(self._rubric.data_schema)
        instructions = f"{self._rubric.instructions}\n\n{_SEGMENT_INSTRUCTIONS}\n{schema_text}"
        findings: list[PromptEntry] = []
        for half in _split_entries(entries):
            request = Request(instructions, _FINDINGS_SCHEMA, [*self._text.included, *half])
            try:
                findings += await self._session.fetch_answer(request, self._parse_findings)
                self.segment_count += 1
            except ContextOverflowError as error:
                findings += await self._fetch_findings_by_half(half, error)
        return findings

    def _parse_findings(self, answer: dict[str, Json]) -> list[PromptEntry]:
        """Return a segment's findings and verified quotes as prompt entries."""
        if not isinstance(findings := answer["data"].get("findings"), str):
            raise InvalidAnswerError("`data.findings` must be a string.")
        citations = self._text.verify_citations(answer.get("citations"))
        return [PromptEntry("segment", "findings", findings), *(c.excerpt for c in citations)]


def _split_entries(entries: Sequence[PromptEntry]) -> tuple[list[PromptEntry], list[PromptEntry]]:
    """Split `entries` near the middle. One that has over half of the text is split itself."""
    lengths = [len(format_entries([entry])) for entry in entries]
    ends, middle = list(accumulate(lengths)), sum(lengths) / 2
    index = next(index for index, end in enumerate(ends) if end >= middle)
    entry = entries[index]
    if (lengths[index] > middle and len(entry.text) > 4 * _OVERLAP_LENGTH) or len(entries) == 1:
        offset = len(entry.text) // 2
        overlap = min(_OVERLAP_LENGTH, offset // 2)
        return (
            [*entries[:index], replace(entry, text=entry.text[: offset + overlap])],
            [replace(entry, text=entry.text[offset:]), *entries[index + 1 :]],
        )
    boundary = min(index + 1, len(entries) - 1)
    return list(entries[:boundary]), list(entries[boundary:])
