"""One-line summaries of entries and steps."""

import json
import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from jp_review.core.exact_json import to_text
from jp_review.core.pointers import get_nested, iter_leaves, split_pointer
from jp_review.core.text import format_count, format_single_line
from jp_review.transcript.diffs import DiffSize, measure_diff
from jp_review.transcript.entries import extract_content, format_attribute_summary
from jp_review.transcript.model_input import SYSTEM_PROMPT_SOURCES
from jp_review.transcript.paths import shorten_paths
from jp_review.transcript.result_lines import select_result_line
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.transcript import Transcript

_FENCE_LINE = re.compile(r"^\s*(?:```|~~~).*$", re.MULTILINE)
_ERROR_ENVELOPE = re.compile(
    r'^\{"message":"(?:An error occurred while running [^"]*","trace":\[")?|"\]?\}$'
)
_TAG = re.compile(r"""</?[\w-]+(?: [\w ]+|(?: [\w-]+="[^"]*")*)/?>|<!\[CDATA\[""")
_NOTIFICATION_SUMMARY = re.compile(r"(?s)\A<task-notification>.{0,2000}?<summary>(.*?)</summary>")
_MARKDOWN_SPAN = re.compile(
    r"(`[^`\n]+`)|(?<![\w/*])\*\*(?=[^\s*/])(.+?)(?:\*\*|\Z)|^#{1,6} +|\[([^\[\]\n]+)\]\([^\s)]+\)",
    re.MULTILINE,
)
_MAX_DECODED_LENGTH = 100_000
_INTERRUPTIONS = {"declined": "You declined", "cancelled": "Cancelled"}
_MAX_LISTED_KEYS = 12
_RETENTION_FLAGS = {"removed": "no longer in the log", "reformatted": "as it was annotated"}


class EntrySummary(NamedTuple):
    """The parts of a summary. Each string is a single terminal-safe line."""

    title: str
    subject: str = ""
    detail: str = ""
    diff: DiffSize | None = None
    line_count: int = 0

    def __str__(self) -> str:
        parts = self.title, self.subject, self.detail, str(self.diff or "")
        return " · ".join(filter(None, parts))


def format_entry_title(transcript: Transcript, index: int) -> str:
    match transcript.kinds[index]:
        case "turn":
            return f"Turn {transcript.get_turn_number(index)}"
        case "user" | "assistant" as role:
            default = "You" if role == "user" else "Assistant"
            return format_single_line(transcript.get_speaker(index) or default, 40)
        case "call" | "result":
            return format_single_line(transcript.get_tool_name(index) or "result", 60)
        case "inquiry":
            return "Question" if transcript.heads[index].type == "inquiry_request" else "Answer"
        case "config":
            return "Configuration" if transcript.is_annotatable(index) else "Starting configuration"
        case "context":
            source = format_single_line(
                to_text(transcript.decode_entry(index).value.get("source", "")), 40
            )
            if speaker := transcript.get_speaker(index):
                return f"From {format_single_line(speaker, 40)}"
            if source in SYSTEM_PROMPT_SOURCES:
                return "System prompt"
            return f"Context: {source}" if transcript.is_sent(index) else f"Notice: {source}"
        case "other":
            return format_single_line(transcript.heads[index].type, 60)
        case kind:
            return kind.capitalize()


def list_flags(transcript: Transcript, index: int) -> list[str]:
    """Return the entry's flags, such as "abandoned" or "no longer in the log"."""
    retention_flag = _RETENTION_FLAGS.get(transcript.get_retention(index) or "")
    return list(filter(None, ["abandoned" * transcript.is_abandoned(index), retention_flag]))


def summarize_entry(transcript: Transcript, index: int) -> EntrySummary:
    name, kind = format_entry_title(transcript, index), transcript.kinds[index]
    if kind == "turn" or not transcript.is_annotatable(index):
        return EntrySummary(name)
    fields = transcript.decode_entry(index)
    if kind == "config":
        return EntrySummary(name, detail=_format_changed_keys(transcript, index))
    if kind == "attributes":
        return EntrySummary(name, detail=format_attribute_summary(fields.value))
    if kind == "call":
        step = ToolStep(transcript, index)
        return EntrySummary(
            name, format_single_line(step.subject, 80), format_single_line(step.short_arguments)
        )
    if kind == "inquiry":
        value = fields.value
        content = get_nested(value, "question", "text") or value.get(
            "answer", value.get("outcome", "")
        )
        return EntrySummary(name, detail=format_single_line(to_text(content).split("\n\n")[0]))
    text = fields.text or to_text(extract_content(fields.value) or "")
    subject = ""
    if kind == "compaction" and (turns := transcript.get_compaction_turns(index)):
        subject = f"turns {turns[0]}–{turns[-1]}" if turns[1:] else f"turn {turns[0]}"
    elif parent_step := ToolStep.from_entry(transcript, index):
        subject = format_single_line(parent_step.subject, 80)
        text = parent_step.strip_preamble(index) if kind == "result" else text
    notification = _NOTIFICATION_SUMMARY.search(text) if kind == "context" else None
    excerpt = strip_markdown(text[:800]) if kind == "reasoning" else text
    detail = _extract_excerpt(
        notification[1] if notification else excerpt, kind in ("result", "context")
    )
    return EntrySummary(name, subject, detail, line_count=_count_lines(text))


def summarize_step(step: ToolStep) -> EntrySummary:
    """Return a summary of `step`. Edits and commands have an empty title."""
    omits_title = step.action == "edit" or bool(step.command)
    name, subject = (
        "" if omits_title else format_single_line(step.name, 60),
        format_single_line(step.subject),
    )
    applied = step.applied_edits
    size = measure_diff(hunk for edit in applied for hunk in edit.diff)
    if step.is_interrupted:
        return EntrySummary(name, subject, _INTERRUPTIONS[step.status or ""])
    if step.result is None:
        detail = "no result" if omits_title else format_single_line(step.short_arguments)
        return EntrySummary(name, subject, detail)
    if step.failure is not None:
        needs_excerpt = step.failure.startswith("exit ") or not step.failure
        excerpt = (
            summarize_entry(step.transcript, step.status_entry).detail if needs_excerpt else ""
        )
        detail = ": ".join(filter(None, (step.failure, excerpt)))
        return EntrySummary(name, subject, detail or "failed", size if any(size) else None)
    if applied:
        detail = (
            "deleted"
            if applied[0].deletes
            else ""
            if any(size)
            else format_single_line(step.name, 60)
        )
        return EntrySummary(name, subject, detail, size if any(size) else None)
    detail = "" if step.action == "read" else _extract_excerpt(step.output_without_preamble, True)
    if step.action == "shell":
        line = select_result_line(step.output_without_preamble)
        detail = format_single_line(shorten_paths(line, step.transcript.working_directory))
    return EntrySummary(
        name, subject, detail, line_count=_count_lines(step.output_without_preamble)
    )


def format_entry_summary(transcript: Transcript, index: int) -> str:
    """Return a one-line summary of the entry at `index`, or of the step that contains it."""
    step = ToolStep.from_entry(transcript, index)
    return (
        f"{get_step_glyph(step)} {summarize_step(step)}"
        if step
        else str(summarize_entry(transcript, index))
    )


def format_step_duration(transcript: Transcript, call: int) -> str:
    """Return how long the tool of the entry `call` ran, such as "75ms"; "" if unknown."""
    if (seconds := transcript.get_duration(call)) is None:
        return ""
    if round(seconds * 1000) < 1000:
        return f"{seconds * 1000:.0f}ms" if seconds >= 0.001 else "<1ms"
    minutes, remainder = divmod(round(seconds), 60)
    return f"{minutes}m {remainder:02}s" if minutes else f"{seconds:.1f}s"


def get_step_glyph(step: ToolStep) -> str:
    if step.has_failed:
        return "✗"
    if step.is_interrupted:
        return "⊘"
    return "✎" if step.action == "edit" else "$" if step.command else "▸"


def strip_markdown(text: str) -> str:
    """Return `text` without the markers of bold text, headings and links. Code spans are kept."""
    # Codex joins the bold headings of a reasoning summary without a separator.
    text = text.replace("****", "** **")
    return _MARKDOWN_SPAN.sub(lambda match: match[1] or match[2] or match[3] or "", text)


def _extract_excerpt(text: str, may_be_markup: bool) -> str:
    """Return the start of `text` on one line. `may_be_markup` also strips JSON and XML syntax."""
    prefix = _ERROR_ENVELOPE.sub("", _FENCE_LINE.sub("", text[:800]))
    is_json = text.startswith(('{"', '[{"', "{\n")) and '"trace":' not in text[:800]
    if may_be_markup and is_json and len(text) < _MAX_DECODED_LENGTH:
        with suppress(ValueError, RecursionError):
            values = (
                value for _, value in iter_leaves(json.loads(text)) if value not in ([], {}, None)
            )
            return format_single_line(" · ".join(map(to_text, islice(values, 40))))
    is_markup = may_be_markup and text.lstrip().startswith(("```xml", "<"))
    return format_single_line(_TAG.sub(" ", prefix) if is_markup else prefix)


def _count_lines(text: str) -> int:
    """Count the lines of `text` without leading and trailing newlines; at least 1."""
    return text.strip("\n").count("\n") + 1


def _format_changed_keys(transcript: Transcript, index: int) -> str:
    """Return one line of the keys that configuration entry `index` sets or unsets."""
    value = extract_content(transcript.decode_entry(index).value)
    unsets, reset = value.pop("unsets", None), value.pop("op", None) == "reset"
    changed = (
        split_pointer(pointer)[:3]
        for pointer, _ in iter_leaves(value.get("delta", value))
        if pointer
    )
    keys = ["reset"] if reset else []
    keys += dict.fromkeys(".".join(path) for path in changed)
    keys += [f"unset {path}" for path in unsets] if isinstance(unsets, list) else []
    omitted_count = len(keys) - _MAX_LISTED_KEYS
    tail = [format_count(omitted_count, "more", "more")] if omitted_count > 0 else []
    return format_single_line(", ".join(keys[:_MAX_LISTED_KEYS] + tail), 400)
