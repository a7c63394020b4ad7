"""The outline of a conversation: its turns, edited files and failures."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from jp_review.core.matching import SearchPattern
from jp_review.core.text import format_single_line
from jp_review.layout.navigation.motions import is_suspected_failure
from jp_review.transcript.steps import ToolStep, find_first_call, has_failed
from jp_review.transcript.summaries import summarize_entry, summarize_step
from jp_review.transcript.transcript import Transcript

OutlineKind = Literal["turn", "request", "edit", "error", "suspect"]


class OutlineItem(NamedTuple):
    entry: int
    kind: OutlineKind
    title: str
    detail: str


def iter_outline_items(
    transcript: Transcript, failure_pattern: SearchPattern
) -> Iterator[OutlineItem]:
    """Yield the outline of `transcript`. `failure_pattern` detects suspected failures."""
    for turn in range(1, transcript.turn_count + 1):
        entries = transcript.get_turn_range(turn)
        request = next((entry for entry in entries if transcript.kinds[entry] == "user"), None)
        request_summary = "" if request is None else summarize_entry(transcript, request).detail
        yield OutlineItem(entries[0], "turn", f"Turn {turn}", request_summary)
        for entry in entries:
            if transcript.kinds[entry] == "user" and entry != request:
                summary = summarize_entry(transcript, entry)
                yield OutlineItem(entry, "request", summary.title, summary.detail)
            elif (call := find_first_call(transcript, entry)) == entry:
                if item := _build_step_item(ToolStep(transcript, entry), failure_pattern):
                    yield item
            elif call is None and has_failed(transcript, entry):
                summary = summarize_entry(transcript, entry)
                yield OutlineItem(entry, "error", summary.title, summary.detail)


def _build_step_item(step: ToolStep, failure_pattern: SearchPattern) -> OutlineItem | None:
    """Return an item if `step` failed, is an edit or is a suspected failure, else None."""
    kind: OutlineKind
    if step.has_failed:
        kind = "error"
    elif step.is_interrupted:
        return None
    elif step.action == "edit":
        kind = "edit"
    elif step.result is not None and is_suspected_failure(
        step.transcript, step.result, failure_pattern
    ):
        kind = "suspect"
    else:
        return None
    summary = summarize_step(step)
    name = summary.title or format_single_line(summary.subject, 60)
    return OutlineItem(step.call, kind, name, summary.detail or str(summary.diff or ""))
