"""Compares a metric between two runs, paired by task."""

import math
from collections.abc import Collection
from statistics import fmean

from msgspec import Struct

from jp_review.core.text import format_count
from jp_review.reports.stats.intervals import (
    Interval,
    compute_rate_difference_interval,
    compute_t_interval,
)
from jp_review.reports.stats.metrics import (
    MeanEstimate,
    Observation,
    estimate_mean,
    group_by_task,
    resolve_is_rate,
)


class TaskChange(Struct, frozen=True):
    """The mean of one task's trials in each run."""

    task: str
    a: float
    b: float

    @property
    def difference(self) -> float:
        """B minus A; exactly 0 if they differ only by floating-point rounding."""
        return 0.0 if math.isclose(self.a, self.b, rel_tol=1e-14) else self.b - self.a


class RunComparison(Struct, frozen=True, kw_only=True):
    """All figures cover only the tasks that both runs have, and are None if there are none."""

    a: MeanEstimate | None = None
    b: MeanEstimate | None = None
    difference: float | None = None
    """B minus A."""
    interval: Interval | None = None
    """The paired 95% interval of `difference`. None if there are too few tasks to estimate it."""
    is_significant: bool = False
    """Whether `interval` excludes 0."""
    regressed: list[TaskChange] = []
    """The tasks whose mean is worse in B, largest change first."""
    fixed: list[TaskChange] = []
    """The tasks whose mean is better in B, largest change first."""
    only_in_a: list[str]
    only_in_b: list[str]
    conclusion: str
    """A sentence that says which run is better, or that the data cannot tell them apart."""


def compare_runs(
    run_a: Collection[Observation],
    run_b: Collection[Observation],
    *,
    is_rate: bool | None = None,
    is_higher_better: bool = True,
) -> RunComparison:
    """Compare the observations of two runs, whatever their `group`.

    `is_rate` is as in `resolve_is_rate`. Set `is_higher_better` to False for a cost or a duration.
    """
    is_rate = resolve_is_rate([*run_a, *run_b], is_rate)
    tasks_a, tasks_b = group_by_task(run_a), group_by_task(run_b)
    only_in_a = [task for task in tasks_a if task not in tasks_b]
    only_in_b = [task for task in tasks_b if task not in tasks_a]
    paired = [task for task in tasks_a if task in tasks_b]
    if not paired:
        conclusion = "A and B have no task in common, so they cannot be compared."
        return RunComparison(only_in_a=only_in_a, only_in_b=only_in_b, conclusion=conclusion)
    changes = [TaskChange(task, fmean(tasks_a[task]), fmean(tasks_b[task])) for task in paired]
    differences = [change.difference for change in changes]
    difference = fmean(differences)
    interval = (compute_rate_difference_interval if is_rate else compute_t_interval)(differences)
    is_significant = interval is not None and not interval[0] <= 0 <= interval[1]
    sign = 1 if is_higher_better else -1
    if is_significant:
        finding = f"B is {'better' if sign * difference > 0 else 'worse'} than A"
    else:
        finding = "The data cannot tell A and B apart"
    changes.sort(key=lambda change: -abs(change.difference))
    return RunComparison(
        a=estimate_mean([tasks_a[task] for task in paired], is_rate=is_rate),
        b=estimate_mean([tasks_b[task] for task in paired], is_rate=is_rate),
        difference=difference,
        interval=interval,
        is_significant=is_significant,
        regressed=[change for change in changes if sign * change.difference < 0],
        fixed=[change for change in changes if sign * change.difference > 0],
        only_in_a=only_in_a,
        only_in_b=only_in_b,
        conclusion=f"{finding}: {_describe_difference(difference, interval, len(paired), is_rate)}",
    )


def _describe_difference(
    difference: float, interval: Interval | None, task_count: int, is_rate: bool
) -> str:
    def format_number(value: float) -> str:
        if is_rate:
            return f"{100 * value:+z.1f}"
        return f"{value:+,.0f}" if abs(value) >= 100 else f"{value:+z.3g}"

    uncertainty = (
        "too few for an interval"
        if interval is None
        else f"95% interval {format_number(interval[0])} to {format_number(interval[1])}"
    )
    amount = format_number(difference) + (" percentage points" if is_rate else "")
    return f"B minus A is {amount} on {format_count(task_count, 'paired task')} ({uncertainty})."
