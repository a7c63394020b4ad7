"""Runs a judge, or suggests tags, in the background of the app. One job runs at a time."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Protocol

from msgspec.structs import replace
from textual import events
from textual.app import App

from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.text import format_single_line, truncate_messages
from jp_review.judge.options import ClientOptions, JudgeOptions
from jp_review.services.judge_history import find_judge_options
from jp_review.services.judge_plans import JudgePlan, plan_judge_run
from jp_review.services.judge_runs import JudgeRun
from jp_review.services.tag_suggestions import TagSuggestionPlan
from jp_review.tui.dialogs.model_requests import confirm_sending, prompt_for_client
from jp_review.tui.dialogs.schema_extension import run_with_schema_extension
from jp_review.tui.dialogs.tag_review import review_tag_suggestions
from jp_review.tui.form.external_editor import run_external_editor
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.results.screen import ResultsScreen
from jp_review.tui.widgets.bars import Hint
from jp_review.tui.widgets.host import KeyQuestion

_PROGRESS_INTERVAL_SECONDS = 0.25


class ScreenProvider(Protocol):
    @property
    def review_screen(self) -> ReviewScreen: ...

    async def action_counts(self) -> None: ...


class JudgeController:
    def __init__(self, app: App[None], screens: ScreenProvider) -> None:
        self._app, self._screens = app, screens
        self._cancel_event: threading.Event | None = None
        """That of the running job, if there is one."""
        self._unsent_instructions: str | None = None
        """An edit that no run has recorded yet."""

    @property
    def _screen(self) -> ReviewScreen:
        return self._screens.review_screen

    async def judge_conversations(self, conversation_ids: Collection[str]) -> None:
        """Run the last rubric on `conversation_ids`."""
        if not self._offer_cancellation():
            options = find_judge_options(self._screen.context.project)
            await self._prompt_for_run(options, conversation_ids)

    async def revise_rubric(self) -> None:
        """Edit the instructions, run them on the user's labelled cases, and show the scores.

        In a list of notes, the rubric is that of the current note's judge; otherwise, the last.
        """
        if self._offer_cancellation():
            return
        screen = self._screen
        result = screen.list.highlighted_item if isinstance(screen, ResultsScreen) else None
        author = result.item.note.judge if result and result.item else None
        options = find_judge_options(screen.context.project, author)
        text = self._unsent_instructions or (options.instructions if options else "")
        if (edited := run_external_editor(screen.app, text, "instructions.md")) is not None:
            self._unsent_instructions = edited
            await self._prompt_for_run(options, None)

    async def suggest_tags(self) -> None:
        """Prompt for a model and confirm, then fetch tags; or offer to cancel a running job."""
        project = self._screen.context.project

        async def plan_requests(client: ClientOptions) -> None:
            plan = await asyncio.to_thread(TagSuggestionPlan, project, client, "", None)
            summary = " ".join([plan.format_summary(), *truncate_messages(plan.warnings, 2)])
            confirm_sending(self._screen, summary, lambda: self._start_job(fetch_tags, plan))

        async def fetch_tags(plan: TagSuggestionPlan) -> None:
            suggestions, warnings = await self._run_in_thread(
                plan.fetch_suggestions, plan.cancel_event, lambda: "Suggesting tags…"
            )
            await self._wait_until_free()
            self._screen.show_warnings(*warnings)
            await review_tag_suggestions(self._screen, suggestions)

        if not self._offer_cancellation():
            options = find_judge_options(project)
            await prompt_for_client(
                self._screen, options.client if options else None, plan_requests
            )

    async def _prompt_for_run(
        self, previous: JudgeOptions | None, conversation_ids: Collection[str] | None
    ) -> None:
        """Prompt for the model. Without `conversation_ids`, the run is on the labelled cases."""

        async def handle_client(client: ClientOptions) -> None:
            options = replace(previous, client=client) if previous else JudgeOptions(client=client)
            if conversation_ids is None and self._unsent_instructions is not None:
                options = replace(options, instructions=self._unsent_instructions)
            plan_run = partial(self._plan_run, options, conversation_ids)
            screen = self._screen
            self._start_job(run_with_schema_extension, screen, screen.context.project, plan_run)

        await prompt_for_client(self._screen, previous.client if previous else None, handle_client)

    async def _plan_run(
        self, options: JudgeOptions, conversation_ids: Collection[str] | None
    ) -> None:
        """Plan a run (None: on the labelled conversations), and start it if confirmed."""
        cancel_event, only_labelled = threading.Event(), conversation_ids is None

        def check_cancellation(done: int, total: int) -> None:
            if cancel_event.is_set():
                raise InvalidInputError("Nothing was sent.")

        create_plan = partial(
            plan_judge_run,
            self._screen.context.project,
            options,
            progress=check_cancellation,
            conversation_ids=conversation_ids,
            only_labelled=only_labelled,
        )
        plan, _ = await self._run_in_thread(create_plan, cancel_event, lambda: "Selecting…")
        if plan.cases:
            summary = await self._run_in_thread(
                plan.format_summary, cancel_event, lambda: "Estimating…"
            )
            await self._wait_until_free()
            start_run = partial(self._start_job, self._execute_plan, plan, only_labelled)
            confirm_sending(self._screen, f"{plan.options.schema}: {summary}", start_run)
        elif plan.already_judged:
            self._screen.show_status(f"{format_single_line(plan.author)} has judged them all")
        else:
            missing = "You have labelled no conversation" if only_labelled else "None is listed"
            self._screen.show_status(f"Nothing to judge in {plan.options.schema}. {missing}")

    async def _execute_plan(self, plan: JudgePlan, shows_scores: bool) -> None:
        """Run `plan` and report on it. `shows_scores` then opens the counts screen."""
        run, total = JudgeRun(plan), len(plan.cases)
        if shows_scores:
            self._unsent_instructions = None
        report = await self._run_in_thread(
            run.execute_plan,
            run.cancel_event,
            lambda: f"Judging: {total - run.report.remaining:,} of {total:,}",
        )
        if shows_scores and report.judged and not run.cancel_event.is_set():
            await self._wait_until_free()
            await self._screens.action_counts()
        self._screen.reload_notes()
        failures = [f"Not judged: {item.conversation}: {item.cause}" for item in report.not_judged]
        messages = [*filter(None, [report.stop_reason]), *failures, *run.warnings]
        self._screen.show_warnings(*truncate_messages(messages, 2))
        self._screen.show_status(report.format_summary())

    def _start_job(self, job: Callable[..., Awaitable[None]], *arguments: object) -> None:
        """Run `job` in a worker of the app, so that it outlives the current screen."""

        async def run_job() -> None:
            try:
                await job(*arguments)
            except ReviewError as error:
                self._screen.show_warnings(str(error))
            # No key is being handled, so nothing else shows a question that `job` has asked.
            self._screen.update_bars()

        self._app.run_worker(run_job(), group="judge")

    async def _run_in_thread[Value](
        self,
        function: Callable[[], Value],
        cancel_event: threading.Event,
        format_progress: Callable[[], str],
    ) -> Value:
        """Return the result of `function`, showing progress. Quitting sets `cancel_event`."""
        self._cancel_event = cancel_event
        task = asyncio.ensure_future(asyncio.to_thread(function))
        try:
            while not task.done():
                self._screen.show_status(format_progress())
                await asyncio.wait([task], timeout=_PROGRESS_INTERVAL_SECONDS)
        except asyncio.CancelledError:
            cancel_event.set()
            task.cancel()
            raise
        finally:
            self._cancel_event = None
        self._screen.show_status("")
        return task.result()

    async def _wait_until_free(self) -> None:
        """Wait until no form, question or dialog is open."""
        while self._screen.is_busy or self._app.screen is not self._screen:
            await asyncio.sleep(_PROGRESS_INTERVAL_SECONDS)

    def _offer_cancellation(self) -> bool:
        """If a job is running, offer to stop it and return True."""
        if (cancel_event := self._cancel_event) is None:
            return False

        async def handle_answer(event: events.Key) -> None:
            if event.key == "y":
                cancel_event.set()

        question = KeyQuestion("Stop the running judge?", [Hint("y", "yes")], handle_answer)
        self._screen.prompt_for_key(question)
        return True
