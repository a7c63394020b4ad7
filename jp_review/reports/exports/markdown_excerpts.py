"""Renders the text that a note is on, with the sentence or the step around it.

All text from the transcript goes into a code block or a code span.
"""

from collections.abc import Iterator
from functools import lru_cache

from jp_review.core.exact_json import to_text
from jp_review.core.pointers import iter_leaves
from jp_review.core.text import format_count
from jp_review.layout.page.entries import detect_field_language
from jp_review.layout.text.documents import Document
from jp_review.layout.text.highlighting import Highlighter
from jp_review.layout.text.segmentation import find_sentences
from jp_review.reports.exports.markdown_syntax import format_code_block, format_code_span
from jp_review.transcript.diffs import Hunk, format_unified_diff
from jp_review.transcript.edit_locations import build_numbered_diff, find_line_number
from jp_review.transcript.edits import ToolEdit
from jp_review.transcript.entries import extract_content, format_field_name
from jp_review.transcript.spans import Span, expand_turn_span, get_span_text
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.transcript import Transcript

_MAX_SHORT_QUOTE_LENGTH = 200
_MAX_LISTED_EDITS = 20


class ExcerptRenderer:
    """Renders spans of `transcript`. A block over `max_length` characters loses its middle."""

    def __init__(self, transcript: Transcript, max_length: int) -> None:
        self._transcript, self._max_length = transcript, max_length
        self._load_document = lru_cache(maxsize=1)(self._build_document)

    def render_span(self, span: Span) -> Iterator[str]:
        """Yield the Markdown blocks for `span`."""
        transcript, step = self._transcript, self._find_step(span)
        quote = get_span_text(transcript, span, exportable_only=True)
        is_quote = span.start.pointer is not None or span.end.pointer is not None
        if step and not is_quote:
            yield from self._render_call(step)
            yield from self._render_output(step, span)
        elif self._has_context(span, quote):
            yield from self._render_short_quote(span, quote, step)
        else:
            yield from self.render_text(quote)
            yield from self._render_call(step, quote) if step else self._list_edits(span)

    def render_text(self, text: str | None, language: str = "text") -> Iterator[str]:
        """Yield a code block of `text`, unless it is blank."""
        if text and not text.isspace():
            yield format_code_block(_truncate_middle(text, self._max_length), language)

    def _find_step(self, span: Span) -> ToolStep | None:
        """Return the step that contains every entry of `span`, if there is one."""
        step = ToolStep.from_entry(self._transcript, span.start.entry)
        entries = range(span.start.entry, span.end.entry + 1)
        return step if step and all(entry in step.entries for entry in entries) else None

    def _has_context(self, span: Span, quote: str) -> bool:
        """Return whether `quote` is a short part of one field, whose remainder may be exported."""
        entry, pointer, offset = span.start
        return (
            span.is_single_field
            and None not in (offset, span.end.offset)
            and len(quote) <= _MAX_SHORT_QUOTE_LENGTH
            and self._transcript.is_exportable(entry, pointer or "")
        )

    def _render_short_quote(self, span: Span, quote: str, step: ToolStep | None) -> Iterator[str]:
        """Yield `quote` with its context: sentences for prose, otherwise lines."""
        entry, pointer, start = span.start
        assert pointer is not None and start is not None
        text, end = self._transcript.get_text(entry, pointer), start + len(quote)
        is_prose = detect_field_language(self._transcript, entry, pointer) == "markdown"
        if is_prose and not step:
            low, high = _expand_to_sentences(self._load_document(text), start, end)
            context = text[low:high]
        else:
            low, high = _expand_to_lines(text, start, end, self._max_length // 4)
            context = "[…]\n" * (low > 0) + text[low:high] + "\n[…]" * bool(text[high:].strip())
        subject = f"On {format_code_span(quote)}" if quote.strip() else "On a position"
        if quote.strip() and text.count(quote, low, high) > 1:
            subject += f" (occurrence {text.count(quote, low, start) + 1})"
        if step is None:
            yield from [] if context.strip() == quote.strip() else [f"{subject} in:"]
            yield format_code_block(context)
        elif entry == step.call:
            blocks = list(self._render_call(step, quote))
            if not any(quote in block for block in blocks):
                # The quote is in another argument, outside of the hunks, or in a truncated part.
                blocks.append(format_code_block(context))
            yield from (f"{subject} in this call:", *blocks, *self._render_output(step, span))
        else:
            yield from self._render_call(step)
            yield from (f"{subject} in its output:", format_code_block(context))

    @staticmethod
    def _build_document(text: str) -> Document:
        return Document(text, "markdown", Highlighter())

    def _render_call(self, step: ToolStep, quote: str = "") -> Iterator[str]:
        """Yield the location and diff of each edit, else the command, else the arguments."""
        if not any(edit.diff for edit in step.edits):
            yield from self.render_text(_format_call(step))
        for edit in step.edits:
            hunks = build_numbered_diff(edit)
            yield f"Edit of {self._format_location(step, edit, hunks, quote)}"
            yield from self.render_text(format_unified_diff(hunks), "diff")

    def _render_output(self, step: ToolStep, span: Span) -> Iterator[str]:
        """Yield the output of `step`, except the confirmation of an edit that is not annotated."""
        is_confirmation = step.applied_edits and not step.has_failed and not step.command
        if is_confirmation and span.start.entry == step.call:
            return
        if blocks := list(self.render_text(step.output_without_preamble)):
            yield from ("Output:", *blocks)

    def _format_location(
        self, step: ToolStep, edit: ToolEdit, hunks: list[Hunk], quote: str = ""
    ) -> str:
        """Return the edited path, with its line number or the status of the edit."""
        path = self._transcript.shorten_path(edit.file)
        if edit not in step.applied_edits:
            return f"{format_code_span(path)} (not applied)"
        if edit.deletes:
            return f"{format_code_span(path)} (deleted)"
        facts = self._transcript.get_edit_facts(step.call).get(edit.file)
        line = find_line_number(hunks, quote) or (facts and facts.first_changed_line)
        return format_code_span(f"{path}:{line}" if line else path)

    def _list_edits(self, span: Span) -> Iterator[str]:
        """Yield a line with the locations of the edits in `span`, if it has any."""
        transcript = self._transcript
        start, end = expand_turn_span(transcript, span)
        calls = (i for i in range(start.entry, end.entry + 1) if transcript.kinds[i] == "call")
        steps = (ToolStep(transcript, call) for call in calls)
        edits = [(step, edit) for step in steps for edit in step.edits]
        locations = [
            self._format_location(step, edit, build_numbered_diff(edit))
            for step, edit in edits[:_MAX_LISTED_EDITS]
        ]
        if len(edits) > _MAX_LISTED_EDITS:
            locations.append(format_count(len(edits) - _MAX_LISTED_EDITS, "more", "more"))
        if locations:
            yield f"Edits: {', '.join(dict.fromkeys(locations))}"


def _format_call(step: ToolStep) -> str:
    """Return `$ command` for a shell call, else the tool's name and arguments."""
    if step.command:
        return f"$ {step.command}"
    return f"{step.name}\n{format_entry_fields(step.transcript, step.call)}"


def format_entry_fields(transcript: Transcript, entry: int) -> str:
    """Return the exportable fields of `entry`, named unless it is a message or a result."""
    content = extract_content(transcript.decode_entry(entry).value)
    fields = {
        pointer: to_text(value)
        for pointer, value in iter_leaves(content)
        if pointer.startswith("/arguments/") or value not in ({}, [], None)
        if transcript.is_exportable(entry, pointer)
    }
    if len(fields) == 1 and transcript.kinds[entry] != "call":
        return "".join(fields.values())
    return "\n".join(
        f"{format_field_name(pointer)}:{'\n' if '\n' in text else ' '}{text}"
        for pointer, text in fields.items()
    )


def _truncate_middle(text: str, max_length: int) -> str:
    """Return `text`, or if it is over `max_length` its two ends, cut at nearby line breaks."""
    if len(text) <= max_length:
        return text
    head_end = _expand_to_lines(text, 0, max_length // 4, max_length // 4)[1]
    tail_start = _expand_to_lines(text, len(text) - max_length // 4, len(text), max_length // 4)[0]
    return f"{text[:head_end]}\n[…]\n{text[tail_start:]}"


def _expand_to_sentences(document: Document, start: int, end: int) -> tuple[int, int]:
    """Return the bounds of the sentences that overlap `start`..`end`, or contain that position."""
    blocks = {document.find_block(start), document.find_block(max(start, end - 1))}
    sentences = [
        sentence
        for block in blocks
        for sentence in find_sentences(document, block)
        if sentence.start < max(end, start + 1) and sentence.end > min(start, end - 1)
    ]
    return min([start, *(s.start for s in sentences)]), max([end, *(s.end for s in sentences)])


def _expand_to_lines(text: str, start: int, end: int, margin: int) -> tuple[int, int]:
    """Return `start`..`end` with up to `margin` characters on each side, cut at line breaks."""
    low, high = max(0, start - margin), min(len(text), end + margin)
    if low > 0:
        low = text.find("\n", low, start) + 1 or low
    if high < len(text) and (line_end := text.rfind("\n", end, high)) >= 0:
        high = line_end
    return low, high
