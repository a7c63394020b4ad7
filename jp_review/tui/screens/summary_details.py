"""The lines of the summary screen's detail pane: a diff, or the text of an entry."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate

from jp_review.core.text import COLOUR_CODE, format_count, format_single_line
from jp_review.layout.text.diff_styles import compute_patch_styles
from jp_review.layout.text.runs import Run
from jp_review.layout.text.wrapping import build_runs, wrap_runs, wrap_text
from jp_review.transcript.changed_files import ChangedFile, FileEdit, NetDiffUnavailableError
from jp_review.transcript.diffs import Hunk, format_unified_diff, measure_diff
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.summaries import format_entry_title, summarize_step
from jp_review.transcript.transcript import Transcript

_MAX_LINE_LENGTH = 2000
_MAX_TEXT_LINES = 2000

DetailLine = Callable[[int], list[list[Run]]]
"""A function that renders one line of the pane, wrapped to a given width."""


def iter_entry_lines(transcript: Transcript, entry: int) -> Iterator[DetailLine]:
    """Yield the text of the index `entry`; for a call, its subject and its output."""
    step = ToolStep.from_entry(transcript, entry)
    title = str(summarize_step(step)) if step else format_entry_title(transcript, entry)
    yield make_text_line(f"@{entry + 1} {title}", "title")
    text = (
        step.output_without_preamble if step else "\n".join(transcript.get_content(entry).values())
    )
    lines = re.sub(COLOUR_CODE, "", text).strip("\n").split("\n")
    yield from (make_text_line(line[:_MAX_LINE_LENGTH], "") for line in lines[:_MAX_TEXT_LINES])
    if lines[_MAX_TEXT_LINES:]:
        yield make_text_line(format_count(len(lines) - _MAX_TEXT_LINES, "more line"), "muted")


def iter_file_diff_lines(file: ChangedFile) -> Iterator[DetailLine]:
    """Yield the lines of the net diff of `file`, or of each edit if there is no net diff."""
    yield make_text_line(format_single_line(file.path), "title")
    try:
        hunks = file.compute_net_diff()
    except NetDiffUnavailableError as error:
        yield make_text_line(f"No net diff: {error}.", "warning")
        for file_edit in file.edits:
            yield make_text_line("", "")
            yield from iter_edit_diff_lines(file_edit)
        return
    edits = format_count(len(file.applied), "edit")
    yield make_text_line(
        f"Net diff of {edits}: {measure_diff(hunks) if hunks else 'no change'}", "muted"
    )
    yield from _iter_hunk_lines(hunks)


def iter_edit_diff_lines(file_edit: FileEdit) -> Iterator[DetailLine]:
    """Yield the title, the outcome and the diff lines of `file_edit`."""
    step = file_edit.step
    yield make_text_line(f"{file_edit.origin.label} {format_single_line(step.name)}", "title")
    if step.has_failed or not file_edit.is_applied:
        outcome = "Partly applied" if file_edit.is_applied else "Not applied"
        yield make_text_line(f"{outcome}: {summarize_step(step).detail}", "removed")
    elif file_edit.edit.new_content is not None and file_edit.edit.old_content is None:
        yield make_text_line("The transcript does not have the file as it was before.", "muted")
    yield from _iter_hunk_lines(file_edit.edit.diff)


def make_text_line(text: str, role: str) -> DetailLine:
    return lambda width: wrap_text([(text, role)], width - 1)


def _iter_hunk_lines(hunks: list[Hunk]) -> Iterator[DetailLine]:
    text = format_unified_diff(hunks)
    lines = text.split("\n") if text else []
    line_offsets = [0, *accumulate(len(line) + 1 for line in lines[:-1])]

    def render_line(line_index: int, width: int) -> list[list[Run]]:
        start = line_offsets[line_index]
        end = start + min(len(lines[line_index].removesuffix("\r")), _MAX_LINE_LENGTH)
        styles = compute_patch_styles(text, line_offsets, line_index)
        return wrap_runs(build_runs(text, start, end, styles, ""), width - 1, 2)

    return (partial(render_line, line_index) for line_index in range(len(lines)))
