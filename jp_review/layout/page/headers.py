"""The header line of an entry, which is the only visible line of a folded entry."""

from collections.abc import Sequence
from itertools import islice

from rich.cells import cell_len

from jp_review.core.text import format_count, format_single_line
from jp_review.core.times import format_local_time
from jp_review.layout.page.folds import MESSAGE_KINDS, Fold
from jp_review.layout.text.runs import Run, make_ui_run, sum_widths, truncate_runs
from jp_review.transcript.diffs import DiffSize
from jp_review.transcript.steps import ToolStep, has_failed
from jp_review.transcript.summaries import (
    EntrySummary,
    format_entry_title,
    format_step_duration,
    get_step_glyph,
    list_flags,
    summarize_entry,
    summarize_step,
)
from jp_review.transcript.transcript import Transcript


def build_header(
    transcript: Transcript, entry: int, fold: Fold, width: int, badge: str
) -> list[Run]:
    """Return the header runs of `entry`. `badge` ends a folded line and is never truncated."""
    kind = transcript.kinds[entry]
    if kind == "turn":
        return _build_turn_header(transcript, entry, width)
    if kind in MESSAGE_KINDS and fold != "folded":
        time = format_local_time(transcript.get_instant(entry), "%H:%M")
        runs = [
            make_ui_run(f"▍{format_entry_title(transcript, entry)}", kind),
            make_ui_run(f"  {time}", "marker"),
        ]
        runs += [make_ui_run(f"  {flag}", "compacted") for flag in list_flags(transcript, entry)]
        return truncate_runs([*runs, make_ui_run("  raw" if fold == "raw" else "", "muted")], width)
    is_folded = fold == "folded"
    if kind == "call":
        step = ToolStep(transcript, entry)
        summary, failed = summarize_step(step), step.has_failed
        glyph = get_step_glyph(step) if is_folded else "▾"
        summary = (
            summary if is_folded else summary._replace(title=format_entry_title(transcript, entry))
        )
    else:
        summary, failed = summarize_entry(transcript, entry), has_failed(transcript, entry)
        glyph = "▾" if not is_folded else "◂" if kind == "result" else "▸"
        if kind == "result" and not is_folded and transcript.find_call(entry) == entry - 1:
            summary = summary._replace(title="result", subject="")
    role = (
        "error"
        if failed
        else "tool"
        if kind == "call"
        else kind
        if kind in MESSAGE_KINDS
        else "muted"
    )
    flag_runs = [make_ui_run(" ✗ failed", "error")] if failed and glyph != "✗" else []
    flag_runs += [make_ui_run(f" {flag}", "compacted") for flag in list_flags(transcript, entry)]
    is_long_command = glyph == "$" and cell_len(summary.subject + summary.detail) > width
    suffix = [] if is_long_command else _build_size_runs(summary)
    if duration := format_step_duration(transcript, entry):
        suffix.append(make_ui_run(f" · {duration}", "marker"))
    if transcript.get_subagent_key(entry) and (
        kind == "call" or transcript.find_call(entry) is None
    ):
        suffix.append(make_ui_run(" ↳ subagent", "compacted"))
    suffix += [make_ui_run(f"  {badge}", "badge")] if badge and is_folded else []
    runs = [
        make_ui_run(f"{glyph} ", "error" if failed else "fold"),
        make_ui_run(summary.title, role),
    ]
    gist = summary.detail if is_folded else ""
    if summary.subject:
        # A command says more than the end of its output, unless it failed.
        gist_width = min(cell_len(gist), width // (3 if failed else 4))
        used_width = sum_widths(runs + flag_runs + suffix) + gist_width + 3 * bool(gist)
        max_width = max(width // 2, width - used_width)
        path = shorten_path(summary.subject, max_width)
        subject = make_ui_run(path, "" if kind == "call" else "muted")
        runs += [make_ui_run("  " if summary.title else ""), *truncate_runs([subject], max_width)]
    runs += flag_runs
    if gist:
        runs.append(make_ui_run(" · " if summary.subject or kind == "call" else "  ", "marker"))
        runs.append(make_ui_run(gist, "removed" if failed else "faint"))
    return truncate_runs(
        [*truncate_runs(runs, max(10, width - sum_widths(suffix))), *suffix], width
    )


def _build_size_runs(summary: EntrySummary) -> list[Run]:
    """Return runs for the diff size, or else for the line count if it is above 1."""
    if summary.diff:
        return build_diff_size_runs(summary.diff)
    return (
        [make_ui_run(f" · {format_count(summary.line_count, 'line')}", "marker")]
        if summary.line_count > 1
        else []
    )


def build_diff_size_runs(size: DiffSize) -> list[Run]:
    added, removed = str(size).split()
    return [make_ui_run(f" {added}", "added"), make_ui_run(f" {removed}", "removed")]


def build_group_header(transcript: Transcript, calls: Sequence[int], width: int) -> list[Run]:
    """Return the header that summarizes consecutive read and search `calls`."""
    steps = [ToolStep(transcript, call) for call in calls]
    reads = dict.fromkeys(step.subject for step in steps if step.action == "read")
    search_count = sum(step.action == "search" for step in steps)
    counts = [f"read {format_count(len(reads), 'file')}"] if reads else []
    counts += [format_count(search_count, "search", "searches")] if search_count else []
    subjects = reads or dict.fromkeys(step.subject for step in steps)
    names = ", ".join(
        format_single_line(subject.rpartition("/")[2], 40) for subject in islice(subjects, 12)
    )
    summary = make_ui_run(", ".join(counts), "tool")
    return truncate_runs(
        [make_ui_run("▸ ", "fold"), summary, make_ui_run(f"  {names}", "faint")], width
    )


def shorten_path(subject: str, width: int) -> str:
    """Drop leading directories from `subject`, if it is a path, until it fits `width`."""
    while cell_len(subject) > width and " " not in subject and "/" in subject[2:]:
        subject = "…" + subject[subject.index("/", 2) :]
    return subject


def _build_turn_header(transcript: Transcript, entry: int, width: int) -> list[Run]:
    turn = transcript.get_turn_number(entry)
    runs = [make_ui_run("── ", "rule"), make_ui_run(f"Turn {turn} ", "muted")]
    runs += [make_ui_run("· compacted ", "compacted")] if turn in transcript.compacted_turns else []
    runs += [make_ui_run("· abandoned ", "compacted")] if transcript.is_abandoned(entry) else []
    date = format_local_time(transcript.get_instant(entry), " %Y-%m-%d")
    fill = max(0, width - sum_widths(runs) - len(date))
    return truncate_runs(
        [*runs, make_ui_run("─" * fill, "rule"), make_ui_run(date, "marker")], width
    )
