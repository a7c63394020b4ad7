"""Validates judges against the labels of a reference author."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from jp_review.core.errors import InvalidInputError, NotFoundError
from jp_review.notes.filters import Filter
from jp_review.project import Project
from jp_review.reports.index.index import Index
from jp_review.reports.stats.counts import SchemaNotes
from jp_review.reports.stats.judge_scores import JudgeScore, resolve_positive_class, score_judges
from jp_review.services.note_lists import validate_filter
from jp_review.services.queries import group_notes_by_schema
from jp_review.services.results import Progress, WithWarnings


def validate_judges(
    project: Project,
    only: Filter | str | None,
    reference: str,
    positive: str | None,
    progress: Progress | None,
) -> WithWarnings[list[JudgeScore]]:
    """Score every other author of the schema `only.schema` against `reference`, or `me`."""
    only = validate_filter(only, project.get_schema_registry())
    if only.schema is None:
        raise InvalidInputError("--reference needs --schema.")
    groups, warnings = group_notes_by_schema(project, only, progress)
    authors = {row.judge for notes in groups for row in notes.rows if row.judge}
    reference = project.author if reference == "me" and "me" not in authors else reference
    if reference not in authors:
        raise NotFoundError(
            f"No selected note in {only.schema} is by “{reference}”.",
            f"The authors are: {', '.join(sorted(authors))}." if authors else "",
        )
    get_task = _create_task_lookup(project, progress)
    scores = [*_score_schema(notes, reference, positive, get_task) for notes in groups]
    if not scores:
        raise NotFoundError(f"“{reference}” and a judge must both have verdicts in {only.schema}.")
    return WithWarnings(scores, warnings)


def score_against_user(project: Project, schemas: list[SchemaNotes]) -> list[JudgeScore]:
    """Score the authors who share a target with the user, in schemas with a default positive."""
    get_task, scores = _create_task_lookup(project, None), []
    for notes in schemas:
        with suppress(InvalidInputError):
            scores += _score_schema(notes, project.author, None, get_task)
    return [score for score in scores if score.validation.tpr or score.validation.tnr]


def _score_schema(
    notes: SchemaNotes, reference: str, positive: str | None, get_task: Callable[[str], str]
) -> list[JudgeScore]:
    positive_class = resolve_positive_class(notes.fields, positive)
    return score_judges(notes.name, notes.rows, positive_class, reference, get_task)


def _create_task_lookup(project: Project, progress: Progress | None) -> Callable[[str], str]:
    """Return a function from a conversation ID to its task. Its first call reads the index."""

    @cache
    def load_tasks() -> dict[str | None, str]:
        conversations = Index(project, progress).iter_conversations("summary")
        return {c.id: c.task for c in conversations if c.listed.has_notes}

    return lambda conversation_id: load_tasks().get(conversation_id, conversation_id)
