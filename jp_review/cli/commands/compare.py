"""The command that compares two runs, and the text of a metric's figures."""

import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from jp_review.cli import options
from jp_review.cli.formatting import format_table
from jp_review.cli.invocation import Invocation, create_command
from jp_review.core.text import format_count, format_single_line
lazy from jp_review.reports.stats.comparison_report import ChangedTask, Comparison, format_tag_rate
lazy from jp_review.reports.stats.metric_report import (
    MetricGroup,
    format_caption,
    format_interval,
    format_pass_rates,
    format_sample_size,
    format_value,
)

_MAX_LISTED_TASK_COUNT = 20
_TEXT_WIDTH = 79

metric_option = click.option(
    "--metric",
    metavar="NAME",
    help="A label, attribute, field of notes, cost, duration or steps. By default, the reward.",
)
pair_by_option = click.option(
    "--pair-by", metavar="LABEL", help="The label or attribute that names a conversation's task."
)


@create_command(
    "compare",
    "compare runs/baseline.jsonl runs/candidate.jsonl",
    "compare --from runs baseline candidate --metric cost",
    "compare a.eval b.eval --filter split:test -F json",
)
@click.argument("a", type=click.Path())
@click.argument("b", type=click.Path())
@metric_option
@pair_by_option
@options.filter_option
def compare(
    run: Invocation, a: str, b: str, metric: str | None, pair_by: str | None, terms: str
) -> None:
    """Compare two runs, paired by task. Each is a path or a name."""
    comparison = run.workspace.compare(a, b, terms, metric=metric, pair_by=pair_by)
    run.print_result(comparison.to_json, lambda: _format_comparison(run, comparison))


def format_metric_groups(run: Invocation, groups: list[MetricGroup]) -> Iterator[str]:
    """Yield the table of one metric. `groups` must not be empty."""
    is_rate, by = groups[0].is_rate, groups[0].by
    heading = run.paint_text(format_single_line(groups[0].metric), "bold")
    yield f"{heading} · {format_single_line(format_caption(by))}"
    rows = [
        (
            group.display_name,
            format_value(group.mean, is_rate=is_rate),
            format_interval(group.interval, is_rate=is_rate),
            format_sample_size(group.trials, group.tasks, group.missing),
        )
        for group in groups
    ]
    header, *lines = format_table(run, (by or "", "mean", "95% interval", ""), rows)
    yield f"  {header}"
    for group, line in zip(groups, lines, strict=True):
        yield f"  {line}"
        for cells in format_pass_rates(group):
            yield run.paint_text(f"    {' · '.join(cells)}", "dim")


def _format_comparison(run: Invocation, comparison: Comparison) -> Iterator[str]:
    is_rate = comparison.is_rate
    rows = [
        (
            letter,
            side.name,
            format_value(side.mean, is_rate=is_rate),
            format_interval(side.interval, is_rate=is_rate),
            format_sample_size(side.trials, side.tasks, side.missing),
        )
        for letter, side in (("A", comparison.a), ("B", comparison.b))
    ]
    yield from format_table(run, ("", "run", comparison.metric, "95% interval", ""), rows)
    yield ""
    direction = "" if comparison.is_higher_better else " Lower is better."
    for line in textwrap.wrap(comparison.conclusion + direction, _TEXT_WIDTH):
        yield run.paint_text(line, "bold")
    yield from _format_changes(run, "Regressed", "red", comparison.regressed, is_rate=is_rate)
    yield from _format_changes(run, "Fixed", "green", comparison.fixed, is_rate=is_rate)
    for letter, tasks in (("A", comparison.only_in_a), ("B", comparison.only_in_b)):
        if tasks:
            yield f"\nOnly in {letter}, so not compared · {format_count(len(tasks), 'task')}"
            names = ", ".join(map(format_single_line, tasks[:_MAX_LISTED_TASK_COUNT]))
            yield from (f"  {line}" for line in textwrap.wrap(names, _TEXT_WIDTH - 2))
            yield from _format_omitted_count(len(tasks))
    if comparison.tags:
        yield "\nTags, among the conversations reviewed"
        tag_rows = [
            (
                f"#{shift.tag}",
                format_tag_rate(shift.a, comparison.a.reviewed),
                format_tag_rate(shift.b, comparison.b.reviewed),
            )
            for shift in comparison.tags
        ]
        yield from (f"  {line}" for line in format_table(run, ("tag", "A", "B"), tag_rows))
    if comparison.regressed:
        names_as_paths = (s.name for s in (comparison.a, comparison.b) if Path(s.name).exists())
        paths = [*run.from_paths, *names_as_paths]
        words = [
            "jp-review",
            *(*("--from", path) for path in paths),
            comparison.regressed[0].link_b,
        ]
        yield run.paint_text(f"\nOpen the first regression:\n  {shlex.join(words)}", "dim")


def _format_changes(
    run: Invocation, heading: str, colour: str, changes: list[ChangedTask], *, is_rate: bool
) -> Iterator[str]:
    """Yield `heading` and a table of the first `changes`; nothing if there are none."""
    if not changes:
        return
    yield f"\n{run.paint_text(heading, colour)} · {format_count(len(changes), 'task')}"
    rows = [
        (c.task, format_value(c.a, is_rate=is_rate), format_value(c.b, is_rate=is_rate), c.link_b)
        for c in changes[:_MAX_LISTED_TASK_COUNT]
    ]
    yield from (f"  {line}" for line in format_table(run, ("task", "A", "B", "trial of B"), rows))
    yield from _format_omitted_count(len(changes))


def _format_omitted_count(task_count: int) -> Iterator[str]:
    """Yield a line for the tasks beyond `_MAX_LISTED_TASK_COUNT`, if there are any."""
    if task_count > _MAX_LISTED_TASK_COUNT:
        yield f"  and {task_count - _MAX_LISTED_TASK_COUNT:,} more; -F json lists all"
