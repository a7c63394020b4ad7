"""Undo and redo, for every change made in this run of the app."""

from collections.abc import Iterator
from contextlib import contextmanager

from jp_review.core.errors import ReviewError, StorageError
from jp_review.core.locks import LockTimeoutError
from jp_review.core.text import format_single_line
from jp_review.notes.changes import Change, Remove, Restore
from jp_review.notes.history import HistoryLine
from jp_review.services.types import Source
from jp_review.tui.notes.session import SessionHost, UndoStep
lazy from jp_review.services.types import SaveJob
lazy from jp_review.tui.notes.bulk_save import run_save_jobs


class UndoLog:
    """The undo and redo stacks. Each entry is a group of steps that are applied together.

    An undo is a new change based on the version that this app saved, so it conflicts with a later
    edit by someone else instead of overwriting it.
    """

    def __init__(self) -> None:
        self._undo_stack: list[list[UndoStep]] = []
        self._redo_stack: list[list[UndoStep]] = []
        self._open_group: list[UndoStep] | None = None

    @property
    def is_empty(self) -> bool:
        return not (self._undo_stack or self._redo_stack)

    def list_changed_conversations(self) -> set[str]:
        """Return the IDs of the conversations on either stack."""
        groups = (*self._undo_stack, *self._redo_stack)
        return {step.source.id for group in groups for step in group if step.source.id}

    def record_step(self, step: UndoStep) -> None:
        """Push `step`, or add it to the open group, and clear the redo stack."""
        group = [] if self._open_group is None else self._open_group
        if not group:
            self._undo_stack.append(group)
        group.append(step)
        self._redo_stack.clear()

    @contextmanager
    def group_steps(self) -> Iterator[None]:
        """Group the steps recorded inside the `with` block, so that one undo reverts them all."""
        self._open_group = []
        try:
            yield
        finally:
            self._open_group = None

    async def apply_step(self, direction: int, screen: SessionHost) -> str:
        """Undo (`direction` -1) or redo (1) one group of steps, and return a status message."""
        is_undo = direction < 0
        stack = self._undo_stack if is_undo else self._redo_stack
        opposite_stack = self._redo_stack if is_undo else self._undo_stack
        if not stack:
            return f"Nothing to {'undo' if is_undo else 'redo'}"
        # Pop before any await, during which a deferred save may record a step.
        steps = stack.pop()
        first, errors = steps[0], dict[Source, ReviewError]()
        if first.draft_id is None:
            applied, errors = steps, await _save_steps(steps, screen, is_undo)
        else:
            try:
                session = await screen.load_session(first.source)
                applied = [first._replace(draft=session.swap_draft(first.draft_id, first.draft))]
            except ReviewError as error:
                applied, errors = [], {first.source: error}
        # Storage and lock errors are transient. A step that conflicts is dropped.
        transient = StorageError | LockTimeoutError
        if retryable := [step for step in steps if isinstance(errors.get(step.source), transient)]:
            stack.append(retryable)
        if applied := [step for step in applied if step.source not in errors]:
            opposite_stack.append(applied)
        if errors:
            raise next(iter(errors.values()))
        message = f"{'Undid' if is_undo else 'Redid'} {first.label}"
        if len(steps) == 1 and not screen.find_open_session(first.source):
            message += f" in “{format_single_line(first.source.read_info().title, 30)}”"
        return message


async def _save_steps(
    steps: list[UndoStep], screen: SessionHost, is_undo: bool
) -> dict[Source, ReviewError]:
    """Undo or redo the history lines of `steps`, and return the error of each failed source."""
    jobs = [
        SaveJob(step.source, [_build_change(line, is_undo) for line in step.lines])
        for step in steps
    ]
    outcomes = await run_save_jobs(screen, jobs)
    return {outcome.source: outcome.error for outcome in outcomes if outcome.error}


def _build_change(line: HistoryLine, is_undo: bool) -> Change:
    """Return the change that reverts `line` if `is_undo`, or else reapplies it."""
    current, target = (line.after, line.before) if is_undo else (line.before, line.after)
    if target is None:
        return Remove(line.id, current)
    return Restore(line.id, target, current, set_aside=line.op == "dismiss")
