"""Saves changes in several conversations. Each conversation's save is atomic by itself."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jp_review.core import locks
from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count
from jp_review.notes.changes import Change
from jp_review.notes.history import HistoryLine
from jp_review.sources.base import Source
from jp_review.store.note_store import NoteStore


class SaveJob(NamedTuple):
    """The changes to save in one conversation."""

    source: Source
    changes: Sequence[Change]


class SaveOutcome(NamedTuple):
    """The result of one job. If `error` is set, nothing was saved in `source`."""

    source: Source
    lines: Sequence[HistoryLine] = ()
    notices: Sequence[str] = ()
    error: ReviewError | None = None


def _create_store(source: Source) -> NoteStore:
    """Create a store over an uncached copy of `source`."""
    return NoteStore(source.copy_without_cache())


def save_each(
    jobs: Sequence[SaveJob],
    get_store: Callable[[Source], NoteStore] = _create_store,
    timeout_seconds: float = locks.DEFAULT_LOCK_TIMEOUT,
    progress: Callable[[int, int], None] | None = None,
) -> list[SaveOutcome]:
    """Save `jobs` in order, and return an outcome for each.

    Args:
        get_store: Returns the store through which to save a job's source.
        timeout_seconds: The lock timeout. After one timeout, the remaining jobs fail too.
        progress: Called after each job with the completed and the total job count.
    """
    outcomes: list[SaveOutcome] = []
    timeout = timeout_seconds
    for source, changes in jobs:
        try:
            saved = get_store(source).save(changes, timeout=timeout, with_review=False)
        except locks.LockTimeoutError as error:
            return outcomes + [
                SaveOutcome(job.source, error=error) for job in jobs[len(outcomes) :]
            ]
        except ReviewError as error:
            outcomes.append(SaveOutcome(source, error=error))
        else:
            outcomes.append(SaveOutcome(source, saved.lines, saved.notices))
            # From here on, a timeout would leave the batch partially applied.
            timeout = max(timeout, locks.DEFAULT_LOCK_TIMEOUT)
        if progress:
            progress(len(outcomes), len(jobs))
    return outcomes


def count_changed_notes(outcomes: Sequence[SaveOutcome]) -> int:
    """Return the number of notes that `outcomes` changed.

    Raises:
        ReviewError: If any job failed. It has the first error, and the count if that is not 0.
    """
    note_count = sum(len(outcome.lines) for outcome in outcomes)
    if errors := [outcome.error for outcome in outcomes if outcome.error]:
        failures = f"{format_count(len(errors), 'conversation')} left unchanged"
        summary = f"{format_count(note_count, 'note')} changed, and {failures}: {errors[0].message}"
        raise ReviewError(summary, errors[0].hint) if note_count else errors[0]
    return note_count
