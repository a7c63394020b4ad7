"""Selects the title and the figures of an HTML report."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from jp_review.core.text import format_count
from jp_review.notes.filters import Filter
from jp_review.notes.note import Note
from jp_review.project import Project
from jp_review.redaction.redactor import RedactionPolicy
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.services.results import WithWarnings
from jp_review.services.selection import parse_filter, select_conversations
from jp_review.sources.readers.run_labels import RUN_LABEL
lazy from jp_review.reports.exports.html_figures import ReportFigures
lazy from jp_review.reports.exports.html_report import ReportPage
lazy from jp_review.reports.stats.metric_report import build_metric_report
lazy from jp_review.reports.stats.trials import NUMERIC_FIGURES, Trial, find_root
lazy from jp_review.services.comparison import select_run_pair
lazy from jp_review.services.metrics import (
    build_trials,
    has_default_metric,
    require_metric,
    select_for_trials,
)


class ReportOptions(NamedTuple):
    """The parameters of `Workspace.export` that only HTML has."""

    title: str | None = None
    metric: str | None = None
    pair_by: str | None = None
    compare: tuple[str, str] | None = None

    @property
    def requires_figures(self) -> bool:
        """Whether an option requests the figures explicitly."""
        return bool(self.metric or self.pair_by or self.compare)


def build_default_title(project: Project) -> str:
    """Return a title with the names of the `--from` paths, or else of the project."""
    if project.all_projects:
        return "Review of all projects"
    paths = project.from_paths or [project.workspace.parent]
    return f"Review of {', '.join(path.name for path in paths)}"


def add_figures(
    page: ReportPage,
    index: Index,
    options: ReportOptions,
    only: Filter,
    conversation_ids: Collection[str] | None,
    policy: RedactionPolicy,
    *,
    with_private: bool,
) -> WithWarnings[int]:
    """Add to `page` the figures of the conversations that `only` and `conversation_ids` select.

    Figures of only the shared trials would be biased, so there are none if any trial has
    content that the checkout lacks. The words of `only` select notes, and not trials.

    Returns:
        The number of private trials that prevent the figures.
    """
    terms = parse_filter(index, only.terms)
    conversations = [
        c
        for c in select_conversations(index, "", *terms.parts).value
        if terms.entries.matches_time(c.info.last_active)
        and terms.matches_context(c)
        and terms.entries.matches_conversation(c)
    ]
    has_figures = options.requires_figures or has_default_metric(conversations)
    if has_figures:
        selected_ids = {c.id for c in conversations}
        indexed = select_for_trials(index, "", [options.metric, options.pair_by]).value
        conversations = [c for c in indexed if c.id in selected_ids]
    if conversation_ids is not None:
        conversations = [c for c in conversations if c.id in conversation_ids]
    listed = index.conversations_by_id
    page.root_ids = {c.info.id: find_root(c, listed).info.id for c in conversations}
    if not (has_figures and conversations):
        return WithWarnings(0, [])

    def matches_note(note: Note) -> bool:
        return (with_private or not note.private) and only.matches_note(note)

    trial_set, warnings = build_trials(
        conversations, options.metric, options.pair_by, matches_note=matches_note
    )
    trials = trial_set.trials
    if not trials or not (trial_set.metric or options.requires_figures):
        return WithWarnings(0, [])
    report = build_metric_report(require_metric(trial_set), trials, None)
    runs = select_run_pair(index.project, trial_set, options.compare)
    if not with_private and (count := _count_private_trials(index, trials, options, policy)):
        return WithWarnings(count, [])
    page.figures = ReportFigures(report, runs, options.pair_by)
    total_count = sum(c.listed.is_conversation for c in listed.values())
    page.scope = format_count(total_count, "conversation")
    if len(conversations) < total_count:
        page.scope = f"A selection of {len(conversations):,} of {page.scope}"
    return WithWarnings(0, warnings)


def _count_private_trials(
    index: Index, trials: Sequence[Trial], options: ReportOptions, policy: RedactionPolicy
) -> int:
    """Return the number of `trials` whose figures would use content that the checkout lacks."""
    if count := sum(trial.conversation.info.is_private for trial in trials):
        return count
    listed, names = index.conversations_by_id, {options.metric, options.pair_by}
    trial_ids = {trial.conversation.id for trial in trials}
    # Totals such as `cost` include the subagents.
    has_totals = not names.isdisjoint(NUMERIC_FIGURES)
    conversations = listed.values() if has_totals else (trial.conversation for trial in trials)
    private_ids = {
        root_id
        for c in conversations
        if (root_id := find_root(c, listed).id) in trial_ids
        and (_has_private_content(c, policy) or ("notes" in names and _has_private_notes(c)))
    }
    return len(private_ids)


def _has_private_content(conversation: IndexedConversation, policy: RedactionPolicy) -> bool:
    """Return whether the checkout lacks an entry, an attribute or a label of `conversation`."""
    if conversation.info.is_private:
        return True
    source = conversation.source.copy_without_cache()
    shared = source.select_exportable_text(source.extend_policy(policy), only_shared=True)
    return shared.has_unshared_content or RUN_LABEL in conversation.labels.keys() - shared.labels


def _has_private_notes(conversation: IndexedConversation) -> bool:
    stored = conversation.read_notes()
    return stored is not None and any(note.private for note in stored.current)
