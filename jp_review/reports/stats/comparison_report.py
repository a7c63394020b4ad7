"""The comparison of two runs as the library returns it: the metric, the tasks and the tags."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from jp_review.anchors.links import Link
from jp_review.core.exact_json import Json
from jp_review.reports.stats.intervals import Interval
from jp_review.reports.stats.metrics import MeanEstimate, estimate_mean, group_by_task
from jp_review.reports.stats.run_comparison import TaskChange, compare_runs
from jp_review.reports.stats.trials import Metric, Trial, build_natural_key, list_observations


class NamedRun(NamedTuple):
    name: str
    trials: list[Trial]


class RunFigures(Struct, frozen=True):
    """One run, on the tasks that both runs have; on all its tasks if they have none in common."""

    name: str
    mean: float | None
    interval: Interval | None
    tasks: int
    trials: int
    missing: int
    """The number of its conversations without a value."""
    reviewed: int
    """The number of its conversations with notes."""


class ChangedTask(Struct, frozen=True):
    task: str
    a: float
    b: float
    link_a: str
    """The best trial of A if the task regressed, and the worst if it was fixed."""
    link_b: str
    """The worst trial of B if the task regressed, and the best if it was fixed."""


class TagShift(Struct, frozen=True):
    """How many reviewed conversations of each run have `tag`. A rate is None if none is."""

    tag: str
    a: int
    b: int
    rate_a: float | None
    rate_b: float | None


class Comparison(Struct, frozen=True, kw_only=True):
    metric: str
    is_rate: bool
    is_higher_better: bool
    a: RunFigures
    b: RunFigures
    difference: float | None
    """B minus A. None if the runs have no task in common."""
    interval: Interval | None
    """The paired 95% interval of `difference`. None if there are too few tasks."""
    is_significant: bool
    conclusion: str
    regressed: list[ChangedTask]
    """The tasks whose mean is worse in B, largest change first."""
    fixed: list[ChangedTask]
    only_in_a: list[str]
    only_in_b: list[str]
    tags: list[TagShift]
    """Largest change of rate first."""

    def to_json(self) -> dict[str, Json]:
        value: dict[str, Json] = msgspec.json.decode(msgspec.json.encode(self))
        return value


def build_comparison(
    metric: Metric, run_a: NamedRun, run_b: NamedRun, tags: Mapping[str, Collection[str]]
) -> Comparison:
    """Compare two runs. `tags` has the tags of each reviewed conversation, by its ID."""
    result = compare_runs(
        list_observations(run_a.trials),
        list_observations(run_b.trials),
        is_rate=metric.is_rate,
        is_higher_better=metric.is_higher_better,
    )
    tasks_a, tasks_b = _group_values(run_a.trials), _group_values(run_b.trials)
    tags_a, tags_b = (
        [tags[name] for trial in run.trials if (name := trial.conversation.info.id) in tags]
        for run in (run_a, run_b)
    )

    def build_figures(run: NamedRun, estimate: MeanEstimate | None, reviewed: int) -> RunFigures:
        missing_count = sum(trial.value is None for trial in run.trials)
        if estimate is None:
            if not (tasks := list(group_by_task(list_observations(run.trials)).values())):
                return RunFigures(run.name, None, None, 0, 0, missing_count, reviewed)
            estimate = estimate_mean(tasks, is_rate=metric.is_rate)
        return RunFigures(
            run.name,
            estimate.mean,
            metric.clamp_interval(estimate.interval),
            estimate.task_count,
            estimate.trial_count,
            missing_count,
            reviewed,
        )

    def list_changed_tasks(changes: list[TaskChange]) -> list[ChangedTask]:
        changed = []
        for change in sorted(
            changes, key=lambda c: (-abs(c.difference), build_natural_key(c.task))
        ):
            select_a, select_b = (max, min) if change.difference < 0 else (min, max)
            values_a, values_b = tasks_a[change.task], tasks_b[change.task]
            link_a = Link(select_a(values_a, key=values_a.__getitem__))
            link_b = Link(select_b(values_b, key=values_b.__getitem__))
            changed.append(ChangedTask(change.task, change.a, change.b, str(link_a), str(link_b)))
        return changed

    return Comparison(
        metric=metric.name,
        is_rate=metric.is_rate,
        is_higher_better=metric.is_higher_better,
        a=build_figures(run_a, result.a, len(tags_a)),
        b=build_figures(run_b, result.b, len(tags_b)),
        difference=result.difference,
        interval=result.interval,
        is_significant=result.is_significant,
        conclusion=result.conclusion,
        regressed=list_changed_tasks(result.regressed),
        fixed=list_changed_tasks(result.fixed),
        only_in_a=sorted(result.only_in_a, key=build_natural_key),
        only_in_b=sorted(result.only_in_b, key=build_natural_key),
        tags=_list_tag_shifts(tags_a, tags_b),
    )


def _group_values(trials: Iterable[Trial]) -> dict[str, dict[str, float]]:
    """Return the values by task, and then by conversation ID."""
    tasks: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for trial in trials:
        if trial.value is not None:
            tasks[trial.task][trial.conversation.info.id] = trial.value
    return tasks


def _list_tag_shifts(
    tags_a: list[Collection[str]], tags_b: list[Collection[str]]
) -> list[TagShift]:
    """Compare two runs' tags, one collection per conversation. Largest shift first."""
    counts_a, counts_b = (Counter(*tags for tags in side) for side in (tags_a, tags_b))
    shifts = [
        TagShift(
            tag,
            counts_a[tag],
            counts_b[tag],
            counts_a[tag] / len(tags_a) if tags_a else None,
            counts_b[tag] / len(tags_b) if tags_b else None,
        )
        for tag in sorted(counts_a | counts_b)
    ]
    return sorted(shifts, key=lambda shift: -abs((shift.rate_b or 0) - (shift.rate_a or 0)))


def format_tag_rate(count: int, reviewed_count: int) -> str:
    if not reviewed_count:
        return "not reviewed"
    return f"{count:,} of {reviewed_count:,} ({count / reviewed_count:.0%})"
