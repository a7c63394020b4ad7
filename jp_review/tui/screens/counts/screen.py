"""The screen with a metric, verdict and tag counts, and confusion matrices of all conversations."""

import asyncio
from functools import partial
from itertools import chain
from typing import ClassVar

from textual import work
from textual.containers import Container
from textual.widget import Widget

from jp_review.core.errors import ReviewError
from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Run, make_ui_run, truncate_runs
from jp_review.reports.stats.counts import GroupingKey, SchemaNotes
from jp_review.reports.stats.metric_report import format_value
from jp_review.reports.stats.trials import Trial
from jp_review.services.metric_overview import MetricOverview, load_metric_overview
from jp_review.services.queries import group_notes_by_schema
from jp_review.services.types import FileChanges
from jp_review.tui.context import AppContext
from jp_review.tui.keys import bindings
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.counts.judge_scores import load_score_lines
from jp_review.tui.screens.counts.lines import CountLine, build_count_lines, format_schema
from jp_review.tui.screens.counts.metric_lines import format_metric_sections
from jp_review.tui.widgets.bars import Heading, Hint
from jp_review.tui.widgets.host import Choice
from jp_review.tui.widgets.row_list import RowList

_GROUPINGS: tuple[GroupingKey, ...] = ("model", "agent", "tool", "author")


class CountsBody(Container):
    BINDINGS: ClassVar = [*bindings.route_to_screen(bindings.COUNTS), *bindings.GENERAL]


class CountsScreen(ReviewScreen):
    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.list = RowList[CountLine](
            self._render_row, self._open_cases, render_header=lambda line: line.above
        )
        self._schemas: list[SchemaNotes] = []
        self._overview = MetricOverview()
        self._metric_name: str | None = None
        self._grouping: GroupingKey | None = None
        self._judge_lines: list[CountLine] = []
        self._author_lines: list[CountLine] = []
        self._column_index = 0
        self._progress = "reading…"

    def build_body(self) -> Widget:
        return CountsBody(self.list)

    def on_mount(self) -> None:
        self.set_focus(self.list)
        self._update_list()
        self._load_statistics()

    def handle_file_changes(self, changes: FileChanges) -> None:
        self.reload_notes()

    def reload_notes(self) -> None:
        if self.is_active:
            self._load_statistics()

    @work(exclusive=True)
    async def _load_statistics(self) -> None:
        project = self.context.project
        judge = project.author if self.context.is_blind else None

        def report_progress(done: int, total: int) -> None:
            self._progress = f"reading {done:,} of {total:,}"

        def load_sections() -> tuple[MetricOverview, list[SchemaNotes], list[str]]:
            overview = load_metric_overview(project, self._metric_name, report_progress, judge)
            schemas, warnings = group_notes_by_schema(
                project, None, report_progress, judge, groupings=overview.labels
            )
            for notes in schemas:
                notes.compute_stats(None)  # Pairs the verdicts, off the UI thread.
            self._judge_lines, self._author_lines = load_score_lines(project, schemas)
            return overview, schemas, warnings

        progress_timer = self.set_interval(0.2, self.update_bars)
        try:
            self._overview, self._schemas, warnings = await asyncio.to_thread(load_sections)
            self.show_warnings(*self._overview.problems)
            self.show_warnings(*(message for message in warnings if message.startswith("Skipped")))
        except ReviewError as error:
            self.show_warnings(str(error))
        finally:
            progress_timer.stop()
        self._progress = ""
        self._update_list()

    def _update_list(self) -> None:
        user = self.context.project.author
        sections = [
            format_metric_sections(self._overview, self._grouping),
            *(format_schema(notes, self._grouping, user) for notes in self._schemas),
        ]
        self.list.set_items(
            [
                *self._judge_lines,
                *build_count_lines(chain.from_iterable(sections)),
                *self._author_lines,
            ],
            None,
            "Reading…" if self._progress else "No notes to count yet.",
        )
        self.update_bars()

    def _get_selected_index(self, line: CountLine) -> int:
        """Return the index of the selected cell, clamped to the cells of `line`."""
        return min(self._column_index, len(line.cells) - 1)

    def _render_row(self, line: CountLine, width: int) -> list[list[Run]]:
        runs = list(line.prefix)
        for index, cell in enumerate(line.cells):
            is_selected = (
                len(line.cells) > 1
                and line is self.list.highlighted_item
                and index == self._get_selected_index(line)
            )
            runs += [run._replace(role="picked") for run in cell.runs] if is_selected else cell.runs
        return [truncate_runs(runs, width)]

    async def _open_cases(self, line: CountLine) -> None:
        """Show the notes that the selected cell of `line` counts."""
        cell = line.cells[self._get_selected_index(line)] if line.cells else None
        if cell and (cases := cell.list_cases()):
            case_ids = [(note.conversation_id, note.id) for note in cases]
            await self.context.screens.show_notes(None, case_ids, cell.title)
        elif line.trials:
            await self.open_picker("Trials", list(map(self._build_trial_choice, line.trials)))
        else:
            self.show_status("No cases")

    def _build_trial_choice(self, trial: Trial) -> Choice:
        async def open_trial() -> None:
            source = trial.conversation.source.copy_without_cache()
            await self.context.screens.show_conversation(source)

        has_label = "task" in trial.conversation.labels
        text = " · ".join([trial.task] * has_label + [trial.conversation.info.title])
        value = make_ui_run(format_value(trial.value, is_rate=False), "muted")
        return Choice([make_ui_run(format_single_line(text))], open_trial, [value])

    async def action_choose_metric(self) -> None:
        async def set_metric(name: str) -> None:
            self._metric_name, self._progress, self.list.index = name, "reading…", 0
            self._load_statistics()

        def build_choice(name: str) -> Choice:
            return Choice([make_ui_run(format_single_line(name))], partial(set_metric, name))

        choices = list(map(build_choice, self._overview.metric_names))
        await self.open_picker("Metric", choices, create=build_choice)

    def action_column(self, step: int) -> None:
        """Select the cell `step` columns to the right in the highlighted line."""
        if line := self.list.highlighted_item:
            self._column_index = max(0, self._get_selected_index(line) + step)
            self.list.invalidate_lines()

    def action_group_by(self) -> None:
        """Cycle to the next grouping: none, each label, then `_GROUPINGS`."""
        groupings = list(dict.fromkeys([None, *self._overview.labels, *_GROUPINGS]))
        index = groupings.index(self._grouping) if self._grouping in groupings else 0
        self._grouping = groupings[(index + 1) % len(groupings)]
        self.list.index = 0
        self._update_list()

    def build_heading(self) -> Heading:
        badges = [make_ui_run(self._progress, "faint")] if self._progress else []
        if self.context.is_blind:
            badges.append(make_ui_run("◌ blind: only your notes", "warning"))
        facts = (f"by {format_single_line(self._grouping)}",) if self._grouping else ()
        return Heading("Counts", (*facts, "with 95% intervals"), tuple(badges))

    def list_hints(self) -> list[Hint]:
        return [
            Hint(self.context.keymap.get_label("open"), "its cases"),
            *self.build_hints("group_by", "metric", "back", "help"),
        ]
