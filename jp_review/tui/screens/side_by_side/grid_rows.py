"""Renders the rows of the task grid."""

from collections import Counter

from rich.cells import cell_len

from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Run, make_ui_run, sum_widths, truncate_runs
from jp_review.services.metrics import Metric, Trial
from jp_review.services.task_grid import TaskGrid, TaskRow, TaskStatus

_STATUS_ROLES: dict[TaskStatus, str] = {
    "regressed": "removed",
    "fixed": "added",
    "mixed": "warning",
    "": "",
}
_STATUS_WIDTH = 9
_MAX_NAME_WIDTH = 24
_GAP = 2


def format_trial_mark(trial: Trial, metric: Metric | None) -> Run:
    """Return ✓ for a pass, ✗ for a failure, a dot for no value, and otherwise the value."""
    if trial.value is None or metric is None:
        return make_ui_run("·", "muted")
    if metric.is_rate and trial.value in (0, 1):
        is_pass = bool(trial.value) == metric.is_higher_better
        return make_ui_run("✓", "added") if is_pass else make_ui_run("✗", "removed")
    return make_ui_run(f"{trial.value:,.0f}" if abs(trial.value) >= 100 else f"{trial.value:.3g}")


class GridRenderer:
    """Lays out the columns of `grid`: the status, the task, each run, and the task's title."""

    def __init__(self, grid: TaskGrid) -> None:
        self._grid = grid
        letters = dict(zip(grid.compared_runs, "AB", strict=False)) if grid.comparison else {}
        self._run_titles = [
            format_single_line(f"{letters.get(run or '', '')} {run or 'no run'}", _MAX_NAME_WIDTH)
            for run in grid.runs
        ]
        self._run_widths = [
            max(cell_len(title), *(self._measure_cell(row.cells[index]) for row in grid.rows))
            for index, title in enumerate(self._run_titles)
        ]
        task_width = max((len(row.task) for row in grid.rows), default=0)
        self._task_width = max(len("Task"), min(task_width, _MAX_NAME_WIDTH))
        counts = Counter(row.status for row in grid.rows)
        self.status_counts = tuple(
            make_ui_run(f"{counts[status]:,} {status}", role)
            for status, role in _STATUS_ROLES.items()
            if status and status in counts
        )

    def _measure_cell(self, trials: list[Trial]) -> int:
        return sum(format_trial_mark(trial, self._grid.metric).width + 1 for trial in trials) - 1

    def render_titles(self, width: int, selected: Trial | None) -> list[Run]:
        cells = [[make_ui_run(title, "muted")] for title in self._run_titles]
        return self._join_columns([], [make_ui_run("Task", "muted")], cells, [], width, selected)

    def render_row(self, row: TaskRow, width: int, selected: Trial | None) -> list[Run]:
        cells = [self._render_cell(trials, width // 2, selected) for trials in row.cells]
        status = make_ui_run(row.status, _STATUS_ROLES[row.status])
        task = make_ui_run(format_single_line(row.task))
        title = make_ui_run(format_single_line(row.trials[0].conversation.info.title), "faint")
        return self._join_columns([status], [task], cells, [title], width, selected)

    def _render_cell(self, trials: list[Trial], width: int, selected: Trial | None) -> list[Run]:
        """Return the marks of `trials`, without the first ones if `selected` is beyond `width`."""
        runs: list[Run] = []
        for trial in trials:
            mark = format_trial_mark(trial, self._grid.metric)
            runs += [mark._replace(role="picked") if trial is selected else mark, make_ui_run(" ")]
            while trial is selected and len(runs) > 4 and sum_widths(runs) > width:
                runs[:3] = [make_ui_run("…", "muted")]
        return runs[:-1]

    def _join_columns(
        self,
        status: list[Run],
        task: list[Run],
        cells: list[list[Run]],
        title: list[Run],
        width: int,
        selected: Trial | None,
    ) -> list[Run]:
        """Join the columns, omitting the first runs if that of `selected` is beyond `width`."""
        columns = [(status, _STATUS_WIDTH), (task, min(self._task_width, width // 4))]
        free_width = width - sum(column_width + _GAP for _, column_width in columns)
        widths = [min(run_width, width // 2) for run_width in self._run_widths]
        first, last = 0, self._grid.runs.index(selected.run) if selected else 0
        while first < last and sum(w + _GAP for w in widths[first : last + 1]) > free_width:
            first += 1
        runs: list[Run] = []
        for content, column_width in (*columns, *zip(cells[first:], widths[first:], strict=True)):
            fitted = truncate_runs(content, column_width)
            runs += [*fitted, make_ui_run(" " * (column_width + _GAP - sum_widths(fitted)))]
        return truncate_runs([*runs, *title] if title else runs[:-1], width)
