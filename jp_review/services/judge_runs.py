"""Executes the plan of a judge, and saves each verdict as it arrives."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from jp_review.core.errors import ReviewError, StorageError
from jp_review.core.text import format_count
from jp_review.judge.background import process_items, run_cancellable
from jp_review.judge.requests import RunStoppedError
from jp_review.judge.session import format_cost
from jp_review.judge.verdicts import TranscriptJudge
from jp_review.notes.changes import Import
from jp_review.notes.record import Record
from jp_review.services.judge_history import record_judge_options
from jp_review.services.judge_plans import JudgeCase, JudgePlan
from jp_review.services.notes import open_store
from jp_review.services.results import Progress
from jp_review.sources.base import Source


class NotJudged(Struct, frozen=True):
    conversation: str
    cause: str


class JudgeReport(Struct):
    author: str
    already_judged: int
    remaining: int
    """The conversations that the run did not finish, because it was stopped."""
    judged: int = 0
    segmented: int = 0
    """The part of `judged` that was judged in segments."""
    not_judged: list[NotJudged] = []
    stop_reason: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars; None if the price is unknown."""

    def format_summary(self) -> str:
        counts = {
            "in segments": self.segmented,
            "not judged": len(self.not_judged),
            "already judged": self.already_judged,
            "remaining": self.remaining,
        }
        facts = [f"{self.author} judged {format_count(self.judged, 'conversation')}"]
        facts += [f"{count:,} {name}" for name, count in counts.items() if count]
        if token_count := self.input_tokens + self.output_tokens:
            facts.append(format_count(token_count, "token"))
        return " · ".join([*facts, format_cost(self.cost)] if self.cost else facts)


class JudgeRun:
    """One execution of `plan`. `report` is current throughout, also after an interruption."""

    def __init__(self, plan: JudgePlan, progress: Progress | None = None) -> None:
        self._plan, self._progress = plan, progress
        self._policy = plan.project.build_redaction_policy()
        self.report = JudgeReport(plan.author, plan.already_judged, len(plan.cases))
        self.warnings: list[str] = []
        self.cancel_event = threading.Event()

    def execute_plan(self) -> JudgeReport:
        """Block until each case is done, a limit stops the run, or `cancel_event` is set."""
        plan, report, session = self._plan, self.report, self._plan.session
        record_judge_options(plan.project, plan.author, plan.options)
        try:
            # Leaving the block waits for the writer, so every verdict that arrived is saved.
            with ThreadPoolExecutor(1) as self._reader, ThreadPoolExecutor(1) as self._writer:
                if plan.cases:
                    run_cancellable(self._judge_cases(), self.cancel_event)
        except RunStoppedError as error:
            report.stop_reason = error.message
        finally:
            if self.cancel_event.is_set() and report.remaining:
                report.stop_reason = "The run was interrupted."
            report.input_tokens = session.usage.total_input
            report.output_tokens, report.cost = session.usage.output, session.cost
        return report

    async def _judge_cases(self) -> None:
        plan = self._plan
        # The extra workers read and save while every request slot is in use.
        worker_count = min(len(plan.cases), 2 * plan.options.client.concurrency)
        async with plan.session.open_connection():
            await process_items(plan.cases, self._judge_case, worker_count)

    async def _judge_case(self, case: JudgeCase) -> None:
        loop, plan = asyncio.get_running_loop(), self._plan
        try:
            text, source = await loop.run_in_executor(self._reader, case.read_text, self._policy)
            judge = TranscriptJudge(plan.session, plan.rubric, text)
            record = await judge.fetch_verdict()
            await asyncio.shield(
                loop.run_in_executor(
                    self._writer, self._save_verdict, source, record, judge.segment_count > 0
                )
            )
        except RunStoppedError:
            raise
        except ReviewError as error:
            self._writer.submit(self._record_failure, NotJudged(case.info.id, error.message))

    def _save_verdict(self, source: Source, record: Record, is_segmented: bool) -> None:
        # A verdict can repeat the examples in its prompt, so it is as private as they are.
        is_private = self._plan.has_private_examples
        change = Import(record, None, self._plan.author, time.time_ns(), private=is_private)
        try:
            self.warnings += open_store(source).save([change]).notices
        except StorageError as error:
            raise RunStoppedError(error.message) from None
        self.report.judged += 1
        self.report.segmented += is_segmented
        self._advance_progress()

    def _record_failure(self, failure: NotJudged) -> None:
        self.report.not_judged.append(failure)
        self._advance_progress()

    def _advance_progress(self) -> None:
        self.report.remaining -= 1
        if self._progress:
            total = len(self._plan.cases)
            self._progress(total - self.report.remaining, total)
