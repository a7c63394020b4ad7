"""What the app shows of a metric over all conversations, and the metrics that it offers."""

from collections.abc import Sequence
from typing import NamedTuple

from jp_review.core.errors import InvalidInputError
from jp_review.project import Project
from jp_review.reports.index.index import Index
from jp_review.reports.stats.comparison_report import Comparison, NamedRun, build_comparison
from jp_review.reports.stats.trials import NUMERIC_FIGURES, TrialSet, list_outcome_labels
from jp_review.services.comparison import select_run_pair
from jp_review.services.conversation_details import list_label_columns
from jp_review.services.metrics import build_trials, select_for_trials
from jp_review.services.results import Progress
from jp_review.services.selection import select_conversations


class MetricOverview(NamedTuple):
    metric_names: Sequence[str] = ()
    labels: Sequence[str] = ()
    """The labels that differ between conversations, other than the default metric."""
    trial_set: TrialSet = TrialSet(None, [])
    runs: tuple[NamedRun, NamedRun] | None = None
    comparison: Comparison | None = None
    """Present if there are exactly two runs."""
    problems: Sequence[str] = ()


def load_metric_overview(
    project: Project, metric: str | None, progress: Progress | None, judge: str | None
) -> MetricOverview:
    """Return the trials for `metric`, or for None the reward or score. See `build_trials`."""
    index = Index(project, progress)
    conversations = select_conversations(index, "", "notes").value
    outcomes = list_outcome_labels(c.labels for c in conversations)
    used_schemas = (
        conversation.project.get_schema_registry().get_by_id(schema_id)
        for conversation in conversations
        if conversation.listed.has_notes
        for schema_id in conversation.note_summary.schemas
    )
    fields = (f.key for s in used_schemas for f in s.fields if f.control in ("number", "boolean"))
    overview = MetricOverview(
        list(dict.fromkeys([*outcomes, "cost", "duration", "steps", *fields, *NUMERIC_FIGURES])),
        [column.name for column in list_label_columns(conversations) if column.kind != "metric"],
    )
    if metric is None and not outcomes:
        return overview
    try:
        conversations = select_for_trials(index, "", [metric]).value
        trial_set = build_trials(conversations, metric, judge=judge).value
    except InvalidInputError as error:
        return overview._replace(problems=[error.message])
    runs = select_run_pair(project, trial_set)
    comparison = trial_set.metric and runs and build_comparison(trial_set.metric, *runs, {})
    return overview._replace(trial_set=trial_set, runs=runs, comparison=comparison)
