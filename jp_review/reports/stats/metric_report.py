"""The figures of a metric for each group of trials, and their text for every front end."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from jp_review.core.errors import InvalidInputError
from jp_review.core.text import format_count
from jp_review.reports.stats.intervals import Interval
from jp_review.reports.stats.metrics import Observation, PassRates, summarize_metric
from jp_review.reports.stats.trials import Metric, Trial, build_natural_key, read_group_name


class PassRate(Struct, frozen=True):
    k: int
    pass_at_k: float
    """The probability that at least one of `k` trials of a task passes."""
    pass_at_k_interval: Interval | None
    pass_hat_k: float
    """The probability that all of `k` trials of a task pass."""
    pass_hat_k_interval: Interval | None
    tasks: int
    """The number of tasks with at least `k` trials, from which both are estimated."""


class MetricGroup(Struct, frozen=True, kw_only=True):
    metric: str
    is_rate: bool
    by: str | None
    group: str | None
    """None without a grouping, and for the trials that lack the label `by`."""
    mean: float | None = None
    """The mean of the tasks' means. None if no trial has a value."""
    interval: Interval | None = None
    """The 95% interval, clustered by task. None if there are too few tasks."""
    tasks: int = 0
    trials: int = 0
    missing: int
    """The number of conversations without a value, which `trials` excludes."""
    pass_rates: list[PassRate] = []
    """For each k from 1 to at most 10, if the metric is binary and tasks have several trials."""

    @property
    def display_name(self) -> str:
        return self.group if self.group is not None else f"no {self.by}" if self.by else "all"


class MetricReport(NamedTuple):
    metric: Metric
    by: str | None
    groups: list[MetricGroup]
    trials_by_group: dict[str | None, list[Trial]]


def build_metric_report(metric: Metric, trials: list[Trial], by: str | None) -> MetricReport:
    """Summarize `trials` by the label `by`. For None, by run unless each run is one trial.

    Raises:
        InvalidInputError: No trial has the label `by`.
    """
    if by is None and 1 < len({trial.run for trial in trials}) < len(trials):
        by = "run"
    members: defaultdict[str | None, list[Trial]] = defaultdict(list)
    for trial in trials:
        members[read_group_name(trial.conversation, by) if by else None].append(trial)
    if by and by != "model" and set(members) == {None}:
        raise InvalidInputError(f"No conversation has a label or attribute “{by}” to group by.")
    observations = [
        Observation(trial.task, trial.value, name)
        for name, group_trials in members.items()
        for trial in group_trials
        if trial.value is not None
    ]
    summaries = {s.group: s for s in summarize_metric(observations, is_rate=metric.is_rate)}

    def build_group(name: str | None) -> MetricGroup:
        missing_count = sum(trial.value is None for trial in members[name])
        group = MetricGroup(
            metric=metric.name, is_rate=metric.is_rate, by=by, group=name, missing=missing_count
        )
        if (summary := summaries.get(name)) is None:
            return group
        return replace(
            group,
            mean=summary.estimate.mean,
            interval=metric.clamp_interval(summary.estimate.interval),
            tasks=summary.estimate.task_count,
            trials=summary.estimate.trial_count,
            pass_rates=list(map(_build_pass_rate, summary.pass_rates)),
        )

    names = sorted(members, key=lambda name: (name is None, build_natural_key(name or "")))
    return MetricReport(metric, by, list(map(build_group, names)), members)


def _build_pass_rate(rates: PassRates) -> PassRate:
    any_pass, all_pass = rates.pass_at_k, rates.pass_hat_k
    return PassRate(
        rates.k,
        any_pass.mean,
        any_pass.interval,
        all_pass.mean,
        all_pass.interval,
        any_pass.task_count,
    )


def format_caption(by: str | None) -> str:
    return f"{f'by {by} · ' if by else ''}mean over tasks, 95% intervals clustered by task"


def format_value(value: float | None, *, is_rate: bool) -> str:
    """Format `value`, as a percentage if `is_rate`. None is a dash."""
    if value is None:
        return "–"
    if is_rate:
        return f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.4g}"


def format_interval(interval: Interval | None, *, is_rate: bool) -> str:
    if interval is None:
        return "no interval"
    low, high = (format_value(bound, is_rate=is_rate) for bound in interval)
    return f"{low.removesuffix('%')}–{high}" if is_rate else f"{low} to {high}"


def format_sample_size(trial_count: int, task_count: int, missing_count: int) -> str:
    size = format_count(task_count, "task")
    if trial_count != task_count:
        size = f"{format_count(trial_count, 'trial')} of {size}"
    return size + (f" · {missing_count:,} without a value" if missing_count else "")


def format_pass_rates(group: MetricGroup) -> list[list[str]]:
    """Return for each k from 2 its pass@k, its pass^k and, if it omits tasks, their number."""

    def format_rate(name: str, rate: float, interval: Interval | None) -> str:
        return f"{name} {rate:.1%} ({format_interval(interval, is_rate=True)})"

    return [
        [
            format_rate(f"pass@{rate.k}", rate.pass_at_k, rate.pass_at_k_interval),
            format_rate(f"pass^{rate.k}", rate.pass_hat_k, rate.pass_hat_k_interval),
            *([f"of {format_count(rate.tasks, 'task')}"] if rate.tasks < group.tasks else []),
        ]
        for rate in group.pass_rates[1:]
    ]
