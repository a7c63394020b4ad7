"""The trials of a project, with the value of a metric for each, and the comparison of two runs."""

from collections.abc import Callable, Iterable, Sequence

from jp_review.core.errors import InvalidInputError
from jp_review.core.pointers import get_field_value
from jp_review.core.text import format_count
from jp_review.notes.filters import Filter
from jp_review.notes.note import Note
from jp_review.project import Project
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.reports.stats.metric_report import MetricReport, build_metric_report
from jp_review.reports.stats.run_comparison import RunComparison, compare_runs
from jp_review.reports.stats.trials import (
    Metric,
    Trial,
    TrialSet,
    is_trial,
    list_observations,
    list_outcome_labels,
    read_group_name,
    read_metric,
    read_run,
    read_task,
)
from jp_review.services.note_lists import validate_filter
from jp_review.services.results import Progress, WithWarnings
from jp_review.services.selection import select_conversations

__all__ = ["Metric", "Trial", "TrialSet", "build_trials", "compare_trials", "list_trials"]


def list_trials(
    project: Project,
    terms: str = "",
    metric: str | None = None,
    pair_by: str | None = None,
    progress: Progress | None = None,
) -> WithWarnings[TrialSet]:
    """Return the trials of `project` that match the filter `terms`. See `build_trials`."""
    conversations, warnings = select_for_trials(Index(project, progress), terms, [metric, pair_by])
    trial_set, omissions = build_trials(conversations, metric, pair_by)
    return WithWarnings(trial_set, [*warnings, *omissions])


def select_for_trials(
    index: Index, terms: str, names: Iterable[str | None]
) -> WithWarnings[list[IndexedConversation]]:
    """Select by `terms`. Transcripts are indexed only if labels lack the task or one of `names`."""
    selected = select_conversations(index, terms, "notes")
    labels = [c.labels for c in selected.value if c.info.parent is None]
    if all("task" in values for values in labels) and all(
        any(get_field_value(values, name) is not None for values in labels)
        for name in filter(None, names)
    ):
        return selected
    return select_conversations(index, terms, "summary", "notes")


def build_trials(
    conversations: Sequence[IndexedConversation],
    metric: str | None = None,
    pair_by: str | None = None,
    judge: str | None = None,
    matches_note: Callable[[Note], bool] = lambda _: True,
) -> WithWarnings[TrialSet]:
    """Return a trial for each of `conversations` that is neither a subagent nor a fork.

    Args:
        metric: A label, figure, attribute or field of notes. By default, the reward or score.
        pair_by: The label, figure or attribute that names the task.
        judge: Restricts a field of notes to this author's notes.
        matches_note: Restricts a field of notes to the notes for which it is true.

    Raises:
        InvalidInputError: No trial has a value for `metric`, or for `pair_by`.
    """
    roots = list(filter(is_trial, conversations))
    name = metric or next(iter(list_outcome_labels(c.labels for c in roots)), None)

    def is_counted(note: Note) -> bool:
        return judge in (None, note.judge) and matches_note(note)

    resolved, values = read_metric(roots, name, is_counted) if name else (None, [None] * len(roots))
    tasks = [read_group_name(c, pair_by) if pair_by else read_task(c) for c in roots]
    warnings = []
    if resolved and (count := sum(c.listed.is_conversation for c in conversations) - len(roots)):
        omitted = format_count(count, "subagent or fork", "subagents or forks")
        warnings.append(f"{omitted} not counted as trials.")
    if unpaired_count := tasks.count(None):
        if unpaired_count == len(roots):
            raise InvalidInputError(f"No conversation has a label or attribute “{pair_by}”.")
        warnings.append(
            f"{format_count(unpaired_count, 'conversation')} without “{pair_by}”: each is counted "
            "as a task of its own."
        )
    trials = [
        Trial(
            conversation,
            read_run(conversation),
            conversation.info.id if task is None else task,
            value,
        )
        for conversation, task, value in zip(roots, tasks, values, strict=True)
    ]
    return WithWarnings(TrialSet(resolved, trials), warnings)


def require_metric(trial_set: TrialSet) -> Metric:
    if trial_set.metric is None:
        raise InvalidInputError(
            "No conversation has a reward or score.",
            "Name a metric with --metric: a label, an attribute, a field of notes, cost, duration "
            "or steps.",
        )
    return trial_set.metric


def has_default_metric(conversations: Iterable[IndexedConversation]) -> bool:
    return bool(list_outcome_labels(c.labels for c in conversations if c.info.parent is None))


def summarize_project_metric(
    project: Project,
    only: Filter | str | None,
    metric: str | None,
    by: str | None,
    pair_by: str | None,
    progress: Progress | None,
) -> WithWarnings[MetricReport | None]:
    """Return the figures of `metric`; None if that is None and there is no reward or score.

    The terms of `only` select the conversations. The rest of it selects the notes for a metric that
    is a field of notes.
    """
    only, index = validate_filter(only, project.get_schema_registry()), Index(project, progress)
    if metric is None and not has_default_metric(index.iter_conversations("notes")):
        return WithWarnings(None, [])
    conversations, warnings = select_for_trials(index, only.terms, [metric, by, pair_by])
    trial_set, omissions = build_trials(
        conversations, metric, pair_by, matches_note=only.matches_note
    )
    if trial_set.metric is None or not trial_set.trials:
        return WithWarnings(None, warnings)
    if not only.is_for_current:
        raise InvalidInputError(
            "A metric counts only current notes.", "Omit --history, --detached and --set-aside."
        )
    if only != Filter(terms=only.terms) and not trial_set.metric.is_note_field:
        raise InvalidInputError(
            f"--schema, --author, --where and --tag select notes, but the metric "
            f"“{trial_set.metric.name}” is no field of notes.",
            "Select conversations with --filter, as in --filter tag:NAME.",
        )
    report = build_metric_report(trial_set.metric, trial_set.trials, by)
    return WithWarnings(report, [*warnings, *omissions])


def compare_trials(trial_set: TrialSet, run_a: str, run_b: str) -> RunComparison:
    """Compare the trials with a value in the runs `run_a` and `run_b`, paired by task."""
    metric = trial_set.metric
    return compare_runs(
        list_observations(trial_set.select_run(run_a)),
        list_observations(trial_set.select_run(run_b)),
        is_rate=metric and metric.is_rate,
        is_higher_better=metric is None or metric.is_higher_better,
    )
