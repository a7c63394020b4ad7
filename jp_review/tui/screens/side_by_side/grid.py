"""The screen with a row for each task, a column for each run and a mark for each trial."""

import asyncio
from functools import partial
from itertools import permutations
from typing import ClassVar

from textual import work
from textual.containers import Container
from textual.widget import Widget

from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.services.metrics import Trial, TrialSet
from jp_review.services.task_grid import TaskGrid, TaskRow
from jp_review.services.types import FileChanges
from jp_review.tui.context import AppContext
from jp_review.tui.keys import bindings
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.side_by_side.grid_rows import GridRenderer
from jp_review.tui.screens.side_by_side.loading import load_task_grid
from jp_review.tui.screens.side_by_side.screen import SideBySideScreen
from jp_review.tui.widgets.bars import Heading, Hint
from jp_review.tui.widgets.canvas import Canvas, CanvasLine, Caption
from jp_review.tui.widgets.host import Choice
from jp_review.tui.widgets.row_list import RowList


class GridBody(Container):
    BINDINGS: ClassVar = [*bindings.route_to_screen(bindings.TASK_GRID), *bindings.GENERAL]


class GridTitles(Canvas):
    def __init__(self, grid_screen: TaskGridScreen) -> None:
        super().__init__()
        self._grid_screen = grid_screen

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        # The widths of the pointer and the margin of `RowList`.
        return [CanvasLine([make_ui_run("  "), *self._grid_screen.render_titles(width - 3)])]


class TaskGridScreen(ReviewScreen):
    """The grid of the conversations that match `filter_text`."""

    def __init__(self, context: AppContext, filter_text: str = "") -> None:
        super().__init__(context)
        self.list = RowList[TaskRow](
            self._render_row, self._open_row, on_move=lambda _: self._select_trial(None)
        )
        self._conclusion, self._titles = Caption(limit=3), GridTitles(self)
        self._filter_text, self._compared_runs = filter_text, list[str]()
        self._grid = TaskGrid(TrialSet(None, []))
        self._renderer = GridRenderer(self._grid)
        self._selected_trial: Trial | None = None

    def build_body(self) -> Widget:
        return GridBody(self._conclusion, self._titles, self.list)

    def on_mount(self) -> None:
        self.set_focus(self.list)
        self.list.set_items([], None, "Reading…")
        self._load_grid()

    def handle_file_changes(self, changes: FileChanges) -> None:
        self.reload_notes()

    def reload_notes(self) -> None:
        if self.is_active:
            self._load_grid()

    @work(exclusive=True)
    async def _load_grid(self) -> None:
        def load_grid() -> tuple[TaskGrid, GridRenderer]:
            grid = load_task_grid(self.context, self._filter_text, self._compared_runs)
            return grid, GridRenderer(grid)

        try:
            self._grid, self._renderer = await asyncio.to_thread(load_grid)
        except ReviewError as error:
            self.show_warnings(str(error))
        grid, selected = self._grid, self._selected_trial
        row, trial = (selected and grid.find_trial(selected.conversation.id)) or (None, None)
        self.list.set_items(grid.rows, row and grid.rows.index(row), "No conversations.")
        self._select_trial(trial)
        self._conclusion.set_pieces((self._describe_grid(), "" if grid.comparison else "muted"))
        self.update_bars()

    def _describe_grid(self) -> str:
        """Return the comparison's conclusion, or else why there is no comparison."""
        if self._grid.comparison:
            return self._grid.comparison.conclusion
        if self._grid.metric is None:
            return "No conversation has a reward or a score, so the trials have no outcome."
        return "To compare two runs, open both: jp-review --from A --from B"

    def _select_trial(self, trial: Trial | None) -> None:
        """Select `trial`; for None, the trial of the highlighted row that shows its change."""
        row = self.list.highlighted_item
        self._selected_trial = trial or (row and self._grid.choose_trial(row))
        self.list.invalidate_lines()
        self._titles.invalidate_lines()

    def render_titles(self, width: int) -> list[Run]:
        return self._renderer.render_titles(width, self._selected_trial)

    def _render_row(self, row: TaskRow, width: int) -> list[list[Run]]:
        return [self._renderer.render_row(row, width, self._selected_trial)]

    async def _open_row(self, row: TaskRow) -> None:
        """Open the selected trial beside its partner, or alone if its task has no other trial."""
        trial = self._selected_trial or row.trials[0]
        source = trial.conversation.source.copy_without_cache()
        if partners := self._grid.list_partners(row, trial):
            other = partners[0].conversation.source
            await self.app.push_screen(SideBySideScreen(self.context, source, other, self._grid))
        else:
            await self.context.screens.show_conversation(source)

    def action_column(self, step: int) -> None:
        """Select the trial `step` positions to the right in the highlighted row."""
        if (row := self.list.highlighted_item) and self._selected_trial in (trials := row.trials):
            index = trials.index(self._selected_trial) + step
            self._select_trial(trials[max(0, min(index, len(trials) - 1))])

    async def action_choose_runs(self) -> None:
        async def set_runs(runs: list[str]) -> None:
            self._compared_runs, self._selected_trial, self.list.index = runs, None, 0
            self._load_grid()

        choices = [
            Choice([make_ui_run(format_single_line(f"{a} → {b}"))], partial(set_runs, [a, b]))
            for a, b in permutations(filter(None, self._grid.runs), 2)
        ]
        if choices:
            await self.open_picker("Compare A → B", choices)
        else:
            self.show_status("There is only one run")

    def build_heading(self) -> Heading:
        grid = self._grid
        details = [format_count(len(grid.rows), "task")]
        details += [format_single_line(grid.metric.name)] if grid.metric else []
        details += [format_single_line(f"/ {self._filter_text}")] if self._filter_text else []
        return Heading("Tasks by run", tuple(details), self._renderer.status_counts)

    def list_hints(self) -> list[Hint]:
        get_label = self.context.keymap.get_label
        return [
            Hint(get_label("open"), "side by side"),
            Hint(f"{get_label('left')} {get_label('right')}", "trial"),
            *self.build_hints("choose_runs", "back", "help"),
        ]
