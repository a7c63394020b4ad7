"""Reading and saving the notes of conversations that may not be displayed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from jp_review.core.errors import ReviewError
from jp_review.services.notes import open_store, save_each
from jp_review.services.types import NoteStore, SaveJob, SaveOutcome, Source
from jp_review.tui.notes.session import LOCK_TIMEOUT_SECONDS, SessionHost

_PROGRESS_INTERVAL = 50


def get_or_open_store(screen: SessionHost, source: Source) -> NoteStore:
    """Return the loaded store of `source` if `screen` displays it, or else open a new one."""
    session = screen.find_open_session(source)
    return session.store if session else open_store(source.copy_without_cache())


async def run_save_jobs(screen: SessionHost, jobs: Sequence[SaveJob]) -> list[SaveOutcome]:
    """Run `jobs` in a thread, show their notices, and reload the displayed sessions they affect."""
    loop = asyncio.get_running_loop()

    def report_progress(saved_count: int, total: int) -> None:
        if saved_count % _PROGRESS_INTERVAL == 0:
            message = f"Saved {saved_count:,} of {total:,} conversations…"
            loop.call_soon_threadsafe(screen.show_status, message)

    get_store = partial(get_or_open_store, screen)
    outcomes = await asyncio.to_thread(
        save_each, jobs, get_store, LOCK_TIMEOUT_SECONDS, report_progress
    )
    for outcome in outcomes:
        screen.show_warnings(*outcome.notices)
        if session := screen.find_open_session(outcome.source):
            # The view's next reload reports a read error.
            with suppress(ReviewError):
                await session.reload_notes()
    return outcomes
