"""The mean of a metric over repeated trials of tasks, and pass@k and pass^k."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from jp_review.core.errors import InvalidInputError
from jp_review.reports.stats.intervals import Interval, compute_rate_interval, compute_t_interval


class Observation(NamedTuple):
    """The value of a metric in one trial of `task`. A boolean counts as 0 or 1."""

    task: str
    value: float
    group: str | None = None


class MeanEstimate(Struct, frozen=True):
    mean: float
    """The mean of the tasks' means, so a task with more trials has no more weight."""
    interval: Interval | None
    """The 95% interval, clustered by task. None if there are too few tasks to estimate it."""
    task_count: int
    trial_count: int


class PassRates(Struct, frozen=True):
    """Estimates from the tasks that have at least `k` trials."""

    k: int
    pass_at_k: MeanEstimate
    """The probability that at least one of `k` trials of a task passes."""
    pass_hat_k: MeanEstimate
    """The probability that all of `k` trials of a task pass."""
    omitted_task_count: int
    """The number of tasks with fewer than `k` trials, for which no unbiased estimate exists."""


class MetricSummary(Struct, frozen=True):
    group: str | None
    estimate: MeanEstimate
    pass_rates: list[PassRates]
    """For each k from 1. Empty unless the metric is binary and some task has several trials."""


def summarize_metric(
    observations: Collection[Observation], *, is_rate: bool | None = None, max_k: int = 10
) -> list[MetricSummary]:
    """Return a summary of each group of `observations`, in order of first appearance.

    `is_rate` is as in `resolve_is_rate`. Pass rates are computed for k up to `max_k`.
    """
    is_rate = resolve_is_rate(observations, is_rate)
    has_pass_rates = is_rate and _is_binary(observations)
    groups: defaultdict[str | None, list[Observation]] = defaultdict(list)
    for observation in observations:
        groups[observation.group].append(observation)
    summaries = []
    for group, members in groups.items():
        tasks = list(group_by_task(members).values())
        largest_k = min(max_k, max(map(len, tasks))) if len(tasks) < len(members) else 0
        pass_rates = [
            _estimate_pass_rates(tasks, k) for k in range(1, largest_k + 1) if has_pass_rates
        ]
        summaries.append(MetricSummary(group, estimate_mean(tasks, is_rate=is_rate), pass_rates))
    return summaries


def resolve_is_rate(observations: Collection[Observation], is_rate: bool | None) -> bool:
    """Return whether the metric is bounded by 0 and 1: `is_rate`, or for None whether it is binary.

    Pass True for a score with partial credit. It is not inferred, since costs can lie in 0..1 too.

    Raises:
        InvalidInputError: A value is not finite, or `is_rate` is True and a value is outside 0..1.
    """
    for task, value, _ in observations:
        if not (0 <= value <= 1 if is_rate else math.isfinite(value)):
            expected = "a rate from 0 to 1" if is_rate else "a finite number"
            raise InvalidInputError(f"The value of task {task!r} must be {expected}, got {value}.")
    return _is_binary(observations) if is_rate is None else is_rate


def _is_binary(observations: Iterable[Observation]) -> bool:
    return all(observation.value in (0, 1) for observation in observations)


def group_by_task(observations: Iterable[Observation]) -> dict[str, list[float]]:
    """Return the values of each task's trials, in order of first appearance."""
    tasks: dict[str, list[float]] = {}
    for task, value, _ in observations:
        tasks.setdefault(task, []).append(value)
    return tasks


def estimate_mean(tasks: Sequence[Sequence[float]], *, is_rate: bool) -> MeanEstimate:
    """Return the mean of `tasks`, each of which is the values of its trials."""
    means = list(map(fmean, tasks))
    interval = compute_rate_interval(means) if is_rate else compute_t_interval(means)
    return MeanEstimate(fmean(means), interval, len(tasks), sum(map(len, tasks)))


def _estimate_pass_rates(tasks: Sequence[Sequence[float]], k: int) -> PassRates:
    """Average, over tasks, the fraction of the `k`-subsets of a task's trials that pass."""
    eligible = [trials for trials in tasks if len(trials) >= k]
    trial_count = sum(map(len, eligible))

    def compute_unanimous_fraction(trials: Sequence[float], outcome: int) -> float:
        return math.comb(trials.count(outcome), k) / math.comb(len(trials), k)

    def build_estimate(rates: list[float]) -> MeanEstimate:
        return MeanEstimate(fmean(rates), compute_rate_interval(rates), len(rates), trial_count)

    return PassRates(
        k,
        build_estimate([1 - compute_unanimous_fraction(trials, 0) for trials in eligible]),
        build_estimate([compute_unanimous_fraction(trials, 1) for trials in eligible]),
        len(tasks) - len(eligible),
    )
