"""The sections of the HTML report on a metric, and on the comparison of two runs."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from jp_review.anchors.links import Link
from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count, format_single_line
from jp_review.reports.exports.html_redaction import PageRedactor
from jp_review.reports.exports.html_syntax import (
    escape_text,
    make_conversation_anchor,
    render_bar,
    render_table,
)
from jp_review.reports.stats.comparison_report import (
    ChangedTask,
    NamedRun,
    build_comparison,
    format_tag_rate,
)
from jp_review.reports.stats.metric_report import (
    MetricReport,
    format_interval,
    format_pass_rates,
    format_sample_size,
    format_value,
)
from jp_review.reports.stats.trials import Trial

_MAX_LISTED_TASK_COUNT = 100
_MAX_OPEN_TASK_COUNT = 12


class ReportFigures(NamedTuple):
    """The figures of the selected trials, not yet redacted."""

    report: MetricReport
    runs: tuple[NamedRun, NamedRun] | None
    pair_by: str | None


def _redact_name(redactor: PageRedactor, trial: Trial, name: str) -> tuple[str, str]:
    """Return the title of `trial`, and `name`, which comes from it, as redacted HTML."""
    try:
        title, (name,) = redactor.redact_metadata(
            trial.conversation.source.copy_without_cache(), [name]
        )
    except ReviewError:
        title, name = "", redactor.redact_text(name)
    return escape_text(format_single_line(title, 110)), escape_text(format_single_line(name))


def render_metric(report: MetricReport, redactor: PageRedactor) -> Iterator[str]:
    """Yield a table with the mean, interval and sample size of each group in `report`."""
    is_rate = report.metric.is_rate
    rows = []
    for group in report.groups:
        first_trial = report.trials_by_group[group.group][0]
        pass_rates = "".join(f"<br>{' · '.join(cells)}" for cells in format_pass_rates(group))
        size = format_sample_size(group.trials, group.tasks, group.missing)
        rows.append(
            [
                _redact_name(redactor, first_trial, group.display_name)[1],
                f"<b>{format_value(group.mean, is_rate=is_rate)}</b>",
                format_interval(group.interval, is_rate=is_rate),
                render_bar(group.mean, group.interval)
                if is_rate and group.mean is not None
                else "",
                f"<small>{size}{pass_rates}</small>",
            ]
        )
    name, by = map(escape_text, redactor.redact_texts([report.metric.name, report.by or ""]))
    yield f"<h2>{name}{f' by {by}' if by else ''}</h2>"
    yield render_table([by, "mean", "95% interval", "", ""], rows)
    yield "<p class=facts>Each task has the same weight, and intervals are clustered by task."
    if any(group.pass_rates for group in report.groups):
        yield " pass@k is the chance that one of k trials passes, and pass^k that all do."
    yield "</p>\n"


class ComparisonSection:
    """`tags` has the exported tags of each reviewed trial, and `article_ids` those on the page."""

    def __init__(
        self,
        figures: ReportFigures,
        tags: Mapping[str, Collection[str]],
        article_ids: Collection[str],
        redactor: PageRedactor,
    ) -> None:
        assert figures.runs is not None
        self._runs, self._pair_by = figures.runs, figures.pair_by
        self._comparison = build_comparison(figures.report.metric, *figures.runs, tags)
        self._redactor = redactor
        self._article_ids = {
            (run.name, trial.task): trial.conversation.info.id
            for run in self._runs
            for trial in run.trials
            if trial.conversation.id in article_ids
        }
        self._trials_by_link = {
            str(Link(t.conversation.info.id)): t for run in self._runs for t in run.trials
        }

    def render_parts(self) -> Iterator[str]:
        """Yield the conclusion, the changed and unpaired tasks, and the tag rates."""
        comparison, is_rate = self._comparison, self._comparison.is_rate
        name_a, name_b = (
            _redact_name(self._redactor, run.trials[0], run.name)[1] for run in self._runs
        )
        yield f"<h2>{name_a} (A) and {name_b} (B)</h2>"
        is_better = ((comparison.difference or 0) > 0) == comparison.is_higher_better
        tone = "plain" if not comparison.is_significant else "good" if is_better else "bad"
        finding, separator, evidence = escape_text(comparison.conclusion).partition(": ")
        direction = "" if comparison.is_higher_better else " Lower is better."
        yield f'<p class="conclusion {tone}"><b>{finding}{separator}</b>{evidence}{direction}</p>'
        if comparison.difference is not None and (comparison.only_in_a or comparison.only_in_b):
            mean_a, mean_b = (
                format_value(side.mean, is_rate=is_rate) for side in (comparison.a, comparison.b)
            )
            yield f"<p>On the paired tasks, the mean of A is {mean_a} and of B {mean_b}.</p>"
        yield from self._render_changes("Regressed", "bad", comparison.regressed)
        yield from self._render_changes("Fixed", "good", comparison.fixed)
        yield from self._render_unpaired("A", self._runs[0], comparison.only_in_a)
        yield from self._render_unpaired("B", self._runs[1], comparison.only_in_b)
        if comparison.tags:
            rows = [
                [
                    f"#{escape_text(shift.tag)}",
                    format_tag_rate(shift.a, comparison.a.reviewed),
                    format_tag_rate(shift.b, comparison.b.reviewed),
                ]
                for shift in comparison.tags
            ]
            yield render_table(["tag, among the conversations reviewed", "A", "B"], rows)

    def _render_task(self, trial: Trial) -> str:
        """Return the task with its title. A task without a label is a truncated first prompt."""
        title, task = _redact_name(self._redactor, trial, trial.task)
        has_label = self._pair_by or "task" in trial.conversation.labels
        return f"{task} <small>{title}</small>" if has_label else f"<small>{title}</small>"

    def _render_value(self, value: float, run: NamedRun, task: str) -> str:
        """Return `value`, as a link if the page has a trial of `task` in `run`."""
        text = format_value(value, is_rate=self._comparison.is_rate)
        name = self._article_ids.get((run.name, task))
        return f'<a href="#{make_conversation_anchor(name)}">{text}</a>' if name else text

    def _render_changes(self, heading: str, tone: str, changes: list[ChangedTask]) -> Iterator[str]:
        """Yield a table of `changes`, with each task's value in both runs."""
        rows = [
            [
                self._render_task(self._trials_by_link[change.link_b]),
                self._render_value(change.a, self._runs[0], change.task),
                self._render_value(change.b, self._runs[1], change.task),
            ]
            for change in changes[:_MAX_LISTED_TASK_COUNT]
        ]
        return _render_task_list(heading, tone, ["task", "A", "B"], rows, len(changes))

    def _render_unpaired(self, letter: str, run: NamedRun, tasks: list[str]) -> Iterator[str]:
        """Yield a table of the `tasks` that only `run`, named by `letter`, has."""
        trials = {trial.task: trial for trial in run.trials}
        rows = [[self._render_task(trials[task])] for task in tasks[:_MAX_LISTED_TASK_COUNT]]
        heading = f"Only in {letter}, so not compared"
        return _render_task_list(heading, "warn", ["task"], rows, len(tasks))


def _render_task_list(
    heading: str, tone: str, header: list[str], rows: list[list[str]], task_count: int
) -> Iterator[str]:
    """Yield a collapsible table of `rows`, out of `task_count` tasks; nothing if empty."""
    if rows:
        yield f'<details class="tasks {tone}"{" open" * (task_count <= _MAX_OPEN_TASK_COUNT)}>'
        yield f"<summary><b>{heading}</b> · {format_count(task_count, 'task')}</summary>"
        yield render_table(header, rows)
        if task_count > len(rows):
            yield f"<p class=facts>and {task_count - len(rows):,} more</p>"
        yield "</details>\n"
