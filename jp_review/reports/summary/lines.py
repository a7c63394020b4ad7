"""The summary as lines of styled text, for the app and the command line."""

from collections.abc import Iterator
from typing import NamedTuple

from jp_review.core.text import format_count, format_single_line
from jp_review.reports.summary.model import Check, FileChange, Summary
from jp_review.transcript.diffs import DiffSize, sum_diff_sizes
from jp_review.transcript.summaries import strip_markdown
from jp_review.transcript.token_usage import TokenUsage

type Piece = tuple[str, str]
"""Terminal-safe text, and its role."""

LABEL_WIDTH = 9

_MAX_TEXT_LENGTH = 300
_CHECK_RESULTS: dict[bool | None, tuple[str, str, str]] = {
    True: ("✗", "failed", "removed"),
    False: ("✓", "passed", "added"),
    None: ("?", "result unknown", "warning"),
}
_KIND_LABELS = {
    "test": "Tests",
    "other": "Check",
    "typecheck": "Types",
    "lint": "Lint",
    "build": "Build",
}


class SummaryLine(NamedTuple):
    label: str
    text: str
    """The part that is truncated first."""
    suffix: tuple[Piece, ...] = ()
    link: str | None = None
    paths: frozenset[str] = frozenset()
    """The changed files that the line describes."""


def format_duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if round(seconds) < 60:
        return f"{seconds:.0f}s"
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m"


def format_cost(cost: float) -> str:
    """Return `cost` in US dollars, marked as an estimate."""
    return "<$0.01" if 0 < cost < 0.005 else f"~${cost:,.2f}"


def _format_token_count(count: int) -> str:
    if count >= 999_500:
        return f"{count / 10**6:.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10_000 else f"{count:,}"


def _format_tokens(tokens: TokenUsage) -> str:
    counts = {
        "in": tokens.input,
        "cache read": tokens.cache_read,
        "cache write": tokens.cache_write,
        "out": tokens.output,
    }
    return ", ".join(f"{_format_token_count(n)} {kind}" for kind, n in counts.items() if n)


def _format_message(text: str) -> str:
    """Return the start of `text` on one line, without Markdown."""
    return format_single_line(strip_markdown(text[: _MAX_TEXT_LENGTH * 4]), _MAX_TEXT_LENGTH)


def _get_size(file: FileChange) -> DiffSize:
    return DiffSize(file.added, file.removed or 0, file.removed is None)


def _build_size_pieces(size: DiffSize) -> tuple[Piece, Piece]:
    added, removed = str(size).split()
    return (f" {added}", "added"), (f" {removed}", "removed")


def _build_check_line(check: Check) -> SummaryLine:
    glyph, result, role = _CHECK_RESULTS[check.failed]
    if check.edits_since:
        age = f", {format_count(check.edits_since, 'edit')} ago", "warning"
    elif check.shell_writes_since:
        age = f", {format_count(check.shell_writes_since, 'shell write')} ago", "muted"
    else:
        age = ", no edits since", "muted"
    text = check.command + (f" (in {check.directory})" if check.directory else "")
    suffix = (f"  {glyph} {result}", role), age
    return SummaryLine(_KIND_LABELS[check.kind], format_single_line(text), suffix, check.link)


def _build_changes_line(summary: Summary) -> SummaryLine:
    files, writes = summary.changed_files, summary.shell_writes
    suffix: list[Piece] = []
    if files:
        suffix += _build_size_pieces(sum_diff_sizes(map(_get_size, files)))
    if writes:
        count = format_count(len(writes), "shell command")
        suffix.append((f" · {count} may have written files", "muted"))
    text = format_count(len(files), "file") if files else "no edits"
    text = "no net change" if summary.unchanged_files and not files else text
    link = files[0].link if files else writes[0].link if writes else None
    return SummaryLine("Changed", text, tuple(suffix), link, frozenset(file.path for file in files))


def _build_usage_line(summary: Summary) -> SummaryLine:
    parts = [] if summary.cost is None else [f"{format_cost(summary.cost)} estimated"]
    if summary.duration is not None:
        parts.append(f"{format_duration(summary.duration)} active")
    if (tokens := summary.tokens) is None:
        parts.append("no token counts in the log")
    else:
        parts.append(f"{_format_token_count(tokens.total_input + tokens.output)} tokens")
    if unpriced := [usage.model or "the model" for usage in summary.models if usage.cost is None]:
        parts.append(f"no price for {', '.join(unpriced)}")
    missing_count = sum(subagent.title is None for subagent in summary.subagents)
    if count := len(summary.subagents) - missing_count:
        parts.append(f"with {format_count(count, 'subagent')}")
    missing = f" · {format_count(missing_count, 'subagent')} missing", "warning"
    link = summary.final_message.link if summary.final_message else None
    text = format_single_line(" · ".join(parts))
    return SummaryLine("Usage", text, (missing,) if missing_count else (), link)


def _iter_latest_check_lines(summary: Summary) -> Iterator[SummaryLine]:
    """Yield the latest test run, and the latest other check if it adds to that."""
    checks = summary.checks
    test = next((check for check in checks if check.kind == "test"), None)
    other = next((check for check in checks if check.kind != "test"), None)
    # A task such as `make check` may run the tests too.
    if test and other and not other.failed and (other.kind != "other" or test is checks[0]):
        other = None
    if summary.changed_files and not any(check.kind in ("test", "other") for check in checks):
        yield SummaryLine("Tests", "", (("none found", "warning"),), summary.changed_files[0].link)
    shown = [check for check in (test, other) if check]
    # An older failure may have been fixed by the edits after it.
    max_age = max((check.edits_since for check in shown), default=0)
    failure_count = sum(
        check.failed is True and check.edits_since <= max_age and check not in shown
        for check in checks
    )
    # The latest run is often of a single test, while the whole suite ran earlier.
    older_count = (
        sum(c.kind == "test" and c.edits_since > test.edits_since for c in checks) if test else 0
    )
    for check in shown:
        line = _build_check_line(check)
        if older_count and check is test:
            line = line._replace(suffix=(*line.suffix, (f" · {older_count:,} stale", "warning")))
        if failure_count and check is shown[-1]:
            count = f" · {format_count(failure_count, 'other')} failed", "removed"
            line = line._replace(suffix=(*line.suffix, count))
        yield line


def list_overview_lines(summary: Summary) -> list[SummaryLine]:
    """Return the few lines with which a conversation opens."""
    lines = [
        SummaryLine(label, _format_message(message.text), link=message.link)
        for label, message in (("Request", summary.request), ("Outcome", summary.final_message))
        if message
    ]
    if summary.changed_files or summary.unchanged_files or summary.shell_writes or summary.checks:
        lines += [_build_changes_line(summary), *_iter_latest_check_lines(summary)]
    if summary.duration is not None or summary.tokens is not None:
        lines.append(_build_usage_line(summary))
    if summary.copied_entries:
        count = format_count(summary.copied_entries, "entry", "entries")
        lines.append(SummaryLine("Omitted", f"{count} copied from an earlier conversation"))
    return lines


def _iter_git_lines(summary: Summary, branch_link: str | None) -> Iterator[SummaryLine]:
    if summary.branch:
        yield SummaryLine("Branch", format_single_line(summary.branch), link=branch_link)
    for commit in summary.commits:
        text = format_single_line(f"{commit.hash} {commit.subject}")
        yield SummaryLine("Commit", text, link=commit.link)
    for request in summary.pull_requests:
        yield SummaryLine("PR", format_single_line(request.url), link=request.link)


def _build_file_line(file: FileChange) -> SummaryLine:
    edits = f"  {format_count(file.edits, 'edit')}{'' if file.is_net else ', summed'}", "faint"
    suffix = (*_build_size_pieces(_get_size(file)), edits)
    return SummaryLine(
        file.status, format_single_line(file.path), suffix, file.link, frozenset({file.path})
    )


def list_sections(summary: Summary, branch_link: str | None = None) -> dict[str, list[SummaryLine]]:
    """Return the lines of the full summary by section title. The overview's title is ""."""
    final_link = summary.final_message.link if summary.final_message else None
    sections = {
        "": [*list_overview_lines(summary), *_iter_git_lines(summary, branch_link)],
        "Changed files": list(map(_build_file_line, summary.changed_files)),
        "Checks": list(map(_build_check_line, summary.checks)),
        "Failures": [SummaryLine("", f"✗ {f.text}", link=f.link) for f in summary.failures],
        "Corrections": [
            SummaryLine(
                "", f"{correction.kind}: {_format_message(correction.text)}", link=correction.link
            )
            for correction in summary.corrections
        ],
        "Tokens, and estimated cost at list prices": [
            line
            for usage in summary.models
            for line in (
                SummaryLine(
                    "",
                    format_single_line(usage.model or "unknown model"),
                    (("  no price" if usage.cost is None else f"  {format_cost(usage.cost)}", ""),),
                    final_link,
                ),
                SummaryLine("", "", ((f"  {_format_tokens(usage.tokens)}", "muted"),), final_link),
            )
        ],
        "Subagents": [
            SummaryLine(
                "",
                format_single_line(subagent.title or subagent.id),
                () if subagent.title is not None else (("  log not found", "warning"),),
                subagent.link,
            )
            for subagent in summary.subagents
        ],
        "Shell commands that may have written files": [
            SummaryLine("", f"$ {write.text}", link=write.link) for write in summary.shell_writes
        ],
    }
    return {title: lines for title, lines in sections.items() if lines}
