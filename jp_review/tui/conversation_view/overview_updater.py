"""Computes a conversation's opening lines in the background, whenever they are in view."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from textual.worker import Worker

from jp_review.core.errors import ReviewError
from jp_review.tui.conversation_view.state import ConversationViewState
from jp_review.tui.conversation_view.transcript_view import TranscriptView
from jp_review.tui.widgets.host import Host
lazy from jp_review.tui.conversation_view.overview import build_overview


class OverviewUpdater:
    """Keeps the intro of the page in `view` up to date with the state from `get_state`."""

    def __init__(
        self,
        host: Host,
        view: TranscriptView,
        get_state: Callable[[], ConversationViewState],
        *,
        is_enabled: bool,
    ) -> None:
        self._host, self._view, self._get_state = host, view, get_state
        self._is_enabled = is_enabled
        self._worker: Worker[None] | None = None

    @property
    def _needs_update(self) -> bool:
        state = self._get_state()
        is_stale = self._is_enabled and state.is_complete and state.is_overview_stale
        return is_stale and state.navigator.shows_start

    def schedule_update(self) -> None:
        """Start a rebuild if the overview is stale and in view, unless one is running."""
        if self._needs_update and (self._worker is None or self._worker.is_finished):
            self._worker = self._view.run_worker(self._run_updates, group="overview")

    async def _run_updates(self) -> None:
        """Rebuild and show the overview until it is current. An error becomes a warning."""
        label = self._host.context.keymap.get_label("changed_files")
        while self._needs_update:
            state = self._get_state()
            state.is_overview_stale = False
            try:
                lines = await _run_in_daemon_thread(
                    partial(build_overview, state.source, state.page.transcript, label)
                )
            except ReviewError as error:
                self._host.show_warnings(f"No summary: {error.message}")
                lines = []
            is_idle = not self._host.is_busy and state.navigator.selection is None
            state.navigator.set_intro(lines, may_scroll=is_idle and state.may_scroll)
            self._view.redraw_rows()


async def _run_in_daemon_thread[Result](function: Callable[[], Result]) -> Result:
    """Return `function()`. Unlike with `asyncio.to_thread`, quitting does not wait for it."""
    future = Future[Result]()

    def compute_result() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:  # noqa: BLE001 - the awaiting task raises it
                future.set_exception(error)

    threading.Thread(target=compute_result, daemon=True).start()
    return await asyncio.wrap_future(future)
