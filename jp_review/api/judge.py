"""The library's model judge."""

from collections.abc import Iterable
from typing import TypedDict, Unpack

from jp_review.api.warnings import log_warnings, unwrap_result
from jp_review.judge.options import ClientOptions, JudgeOptions
from jp_review.notes.filters import Filter
from jp_review.project import Project
from jp_review.services.results import Progress
lazy from jp_review.reports.stats.judge_scores import JudgeScore
lazy from jp_review.services.author_notes import build_removal_jobs
lazy from jp_review.services.judge_plans import JudgePlan, plan_judge_run
lazy from jp_review.services.judge_runs import JudgeReport, JudgeRun
lazy from jp_review.services.judge_validation import validate_judges
lazy from jp_review.services.notes import count_changed_notes, save_each
lazy from jp_review.services.tag_suggestions import (
    TagSuggestion,
    TagSuggestionPlan,
    build_tagging_jobs,
)
lazy from jp_review.services.types import SaveJob


class ClientArguments(TypedDict, total=False):
    """The options of `jp-review judge` that have the same names. See `ClientOptions`."""

    model: str | None
    base_url: str | None
    command: str | None
    concurrency: int
    timeout: float
    max_cost: float | None
    context_tokens: int | None


class Judge:
    """Runs and validates judges. A `plan_…` method sends nothing, and no method asks to confirm."""

    def __init__(self, project: Project, progress: Progress | None) -> None:
        self._project, self._progress = project, progress

    def plan_run(
        self,
        filter: str = "",
        *,
        schema: str | None = None,
        instructions: str = "",
        include: Iterable[str] | str = (),
        examples: int = 0,
        sample: int | None = None,
        seed: int = 0,
        **client: Unpack[ClientArguments],
    ) -> JudgePlan:
        """Return the plan of a run, with its `author`, `format_summary()` and `format_prompt()`."""
        options = JudgeOptions(
            client=ClientOptions(**client),
            schema=schema,
            instructions=instructions,
            include=(include,) if isinstance(include, str) else tuple(include),
            examples=examples,
        )
        return unwrap_result(
            plan_judge_run(self._project, options, filter, self._progress, sample=sample, seed=seed)
        )

    def execute_plan(self, plan: JudgePlan) -> JudgeReport:
        """Judge the conversations of `plan`, saving each verdict as it arrives."""
        run = JudgeRun(plan, self._progress)
        try:
            return run.execute_plan()
        finally:
            log_warnings(run.warnings)

    def compute_scores(
        self, filter: Filter, *, reference: str = "me", positive: str | None = None
    ) -> list[JudgeScore]:
        """Score each other author of `filter.schema` against `reference`.

        Args:
            positive: `VALUE` or `FIELD=VALUE`. By default, the verdict that means failure.
        """
        return unwrap_result(
            validate_judges(self._project, filter, reference, positive, self._progress)
        )

    def remove_notes(self, author: str) -> int:
        """Remove every note by `author`, and return their number."""
        jobs = unwrap_result(build_removal_jobs(self._project, author, self._progress))
        return self._save_jobs(jobs)

    def plan_tags(self, filter: str = "", **client: Unpack[ClientArguments]) -> TagSuggestionPlan:
        """Return the plan for suggesting tags for your untagged notes that match `filter`."""
        plan = TagSuggestionPlan(self._project, ClientOptions(**client), filter, self._progress)
        log_warnings(plan.warnings)
        return plan

    def suggest_tags(self, plan: TagSuggestionPlan) -> list[TagSuggestion]:
        """Return the proposed groups, each with `name`, `description` and `notes`. Saves none."""
        return unwrap_result(plan.fetch_suggestions())

    def accept_tags(self, suggestions: Iterable[TagSuggestion]) -> int:
        """Tag the notes of `suggestions`, and return the number that changed."""
        return self._save_jobs(build_tagging_jobs(suggestions))

    def _save_jobs(self, jobs: list[SaveJob]) -> int:
        """Run `jobs`, log their notices, and return the number of changed notes."""
        outcomes = save_each(jobs, progress=self._progress)
        log_warnings(notice for outcome in outcomes for notice in outcome.notices)
        return count_changed_notes(outcomes)
