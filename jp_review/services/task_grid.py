"""Arranges trials by task and run, and chooses the trials to show side by side."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jp_review.reports.stats.trials import build_natural_key
from jp_review.services.metrics import Trial, TrialSet, compare_trials

type TaskStatus = Literal["regressed", "fixed", "mixed", ""]

_STATUS_ORDER: tuple[TaskStatus, ...] = ("regressed", "fixed", "mixed", "")


class TaskRow(NamedTuple):
    task: str
    cells: list[list[Trial]]
    """The trials in each run of the grid, in file order."""
    status: TaskStatus
    """From run A to run B. `mixed` if it did not change, but its trials have different values."""

    @property
    def trials(self) -> list[Trial]:
        return [trial for cell in self.cells for trial in cell]


class TaskGrid:
    """The tasks of `trial_set`: regressions first, and the largest change first among those.

    Runs A and B are those of `compared_runs` if both exist, and otherwise the last two.
    """

    def __init__(self, trial_set: TrialSet, compared_runs: Sequence[str] = ()) -> None:
        self.metric, named_runs = trial_set.metric, trial_set.list_runs()
        self.runs: list[str | None] = [*named_runs]
        if any(trial.run is None for trial in trial_set.trials):
            self.runs.append(None)
        is_valid = len(compared_runs) == 2 and set(compared_runs) <= set(named_runs)
        self.compared_runs = list(compared_runs if is_valid else named_runs[-2:])
        self.comparison = (
            compare_trials(trial_set, *self.compared_runs)
            if self.metric and len(self.compared_runs) == 2
            else None
        )
        self.rows = self._build_rows(trial_set.trials)
        self._trials_by_id = {t.conversation.id: (row, t) for row in self.rows for t in row.trials}

    def _build_rows(self, trials: list[Trial]) -> list[TaskRow]:
        statuses: dict[str, TaskStatus] = {}
        if self.comparison:
            statuses |= dict.fromkeys((c.task for c in self.comparison.regressed), "regressed")
            statuses |= dict.fromkeys((c.task for c in self.comparison.fixed), "fixed")
        ranks = {task: rank for rank, task in enumerate(statuses)}
        run_indexes = {run: index for index, run in enumerate(self.runs)}
        cells = defaultdict[str, list[list[Trial]]](lambda: [[] for _ in self.runs])
        for trial in sorted(trials, key=_get_file_position):
            cells[trial.task][run_indexes[trial.run]].append(trial)
        rows = []
        for task, task_cells in cells.items():
            values = {trial.value for cell in task_cells for trial in cell} - {None}
            status = statuses.get(task, "mixed" if len(values) > 1 else "")
            rows.append(TaskRow(task, task_cells, status))
        return sorted(
            rows,
            key=lambda row: (
                _STATUS_ORDER.index(row.status),
                ranks.get(row.task, 0),
                build_natural_key(row.task),
            ),
        )

    def find_trial(self, conversation_id: str | None) -> tuple[TaskRow, Trial] | None:
        return self._trials_by_id.get(conversation_id)

    def choose_trial(self, row: TaskRow) -> Trial:
        """Return the trial that shows the change: B's best if it is fixed, else the worst."""
        sign = 1 if self.metric is None or self.metric.is_higher_better else -1
        sign *= -1 if row.status == "fixed" else 1
        is_changed = row.status in ("regressed", "fixed")
        trials = [t for t in row.trials if not is_changed or t.run == self.compared_runs[-1]]
        return min(trials, key=lambda trial: (trial.value is None, sign * (trial.value or 0)))

    def list_partners(self, row: TaskRow, trial: Trial) -> list[Trial]:
        """Return the other trials of `row`, those with another outcome than `trial` first.

        Among those, the other compared run comes first, and then the largest difference.
        """

        def build_sort_key(other: Trial) -> tuple[bool, bool, bool, float]:
            distance = (
                0 if trial.value is None or other.value is None else abs(other.value - trial.value)
            )
            return (
                not distance,
                other.run == trial.run,
                other.run not in self.compared_runs,
                -distance,
            )

        return sorted((other for other in row.trials if other is not trial), key=build_sort_key)


def _get_file_position(trial: Trial) -> tuple[str, int]:
    return trial.conversation.info.path or "", trial.conversation.info.position
