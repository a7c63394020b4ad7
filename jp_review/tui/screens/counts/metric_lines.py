"""Builds the lines of the counts screen for a metric, and for the comparison of two runs."""

import textwrap
from collections.abc import Iterator

from jp_review.anchors.links import Link
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import make_ui_run
from jp_review.reports.stats.comparison_report import Comparison, NamedRun
from jp_review.reports.stats.metric_report import (
    MetricReport,
    build_metric_report,
    format_caption,
    format_interval,
    format_pass_rates,
    format_sample_size,
    format_value,
)
from jp_review.services.metric_overview import MetricOverview
from jp_review.tui.screens.counts.lines import CountLine, SectionPart, draw_bar, pad_text

_MAX_NAME_WIDTH, _BAR_WIDTH, _TEXT_WIDTH = 32, 12, 72


def format_metric_sections(overview: MetricOverview, grouping: str | None) -> Iterator[SectionPart]:
    """Yield the metric by `grouping`, unless that applies only to notes, such as `tool`."""
    metric, trials = overview.trial_set
    if metric is None or not trials:
        return
    try:
        report = build_metric_report(metric, trials, grouping)
    except InvalidInputError:
        return
    yield from _format_metric(report)
    if overview.comparison and overview.runs and report.by == "run":
        yield from _format_comparison(overview.comparison, overview.runs[1])


def _format_metric(report: MetricReport) -> Iterator[SectionPart]:
    metric, is_rate = report.metric, report.metric.is_rate
    sign = 1 if metric.is_higher_better else -1
    yield [
        make_ui_run(format_single_line(metric.name), "title"),
        make_ui_run(f" · {format_single_line(format_caption(report.by))}", "muted"),
    ]
    name_width = min(max(len(group.display_name) for group in report.groups) + 4, _MAX_NAME_WIDTH)
    for group in report.groups:
        runs = [pad_text(f"  {group.display_name}", name_width, "tool")]
        runs += draw_bar(group.mean or 0, "label", _BAR_WIDTH) if is_rate else []
        runs += [
            make_ui_run(f"{format_value(group.mean, is_rate=is_rate):>8}"),
            make_ui_run(f"  {format_interval(group.interval, is_rate=is_rate):<11}", "faint"),
        ]
        size = format_sample_size(group.trials, group.tasks, group.missing)
        worst_first = sorted(
            report.trials_by_group[group.group],
            key=lambda trial: (trial.value is not None, sign * (trial.value or 0)),
        )
        # A second line keeps the size, with its number of missing values, within 80 columns.
        yield CountLine([], runs, [], worst_first)
        for cells in ([size], *format_pass_rates(group)):
            yield [make_ui_run(f"    {' · '.join(cells)}", "muted")]


def _format_comparison(comparison: Comparison, run_b: NamedRun) -> Iterator[SectionPart]:
    name_a, name_b = (format_single_line(side.name, 32) for side in (comparison.a, comparison.b))
    yield []
    yield [make_ui_run(f"{name_a} (A) and {name_b} (B)", "title")]
    for line in textwrap.wrap(comparison.conclusion, _TEXT_WIDTH):
        yield [make_ui_run(f"  {line}")]
    trials = {str(Link(trial.conversation.info.id)): trial for trial in run_b.trials}
    for changes, verb, role in (
        (comparison.regressed, "regressed", "removed"),
        (comparison.fixed, "fixed", "added"),
    ):
        if changes:
            runs = [make_ui_run(f"  {format_count(len(changes), 'task')} {verb}", role)]
            yield CountLine([], runs, [], [trials[change.link_b] for change in changes])
    if comparison.only_in_a or comparison.only_in_b:
        counts = f"{len(comparison.only_in_a):,} only in A, {len(comparison.only_in_b):,} only in B"
        yield [make_ui_run(f"  Tasks not compared: {counts}", "muted")]
