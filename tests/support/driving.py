"""Runs the app under Textual's `Pilot`, sends it keys, and reads its screen."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from textual import events
from textual.keys import _character_to_key, key_to_character
from textual.pilot import Pilot

from jp_review.layout.navigation.navigator import Navigator
from jp_review.project import Project
from jp_review.sources.catalog import open_conversation
from jp_review.transcript.spans import get_span_text
from jp_review.tui.app import ReviewApp
from jp_review.tui.conversation_view.state import ConversationViewState
from jp_review.tui.conversation_view.view import ConversationView

TIMEOUT_SECONDS = 20


def create_app(name=None, project=None, **options) -> ReviewApp:
    """Return an app that starts on the conversation or link `name`, or else on the list."""
    project = project or Project.from_directory(Path())
    link = name if name and name.startswith("jp://") else None
    return ReviewApp(project, name and open_conversation(project, name), link, **options)


@asynccontextmanager
async def run_app(name=None, size=(100, 30), **options) -> AsyncIterator[AppDriver]:
    """Run the app headless, and yield its driver once the first screen has loaded."""
    async with create_app(name, **options).run_test(size=size) as pilot:
        driver = AppDriver(pilot)
        await driver.wait_until_idle()
        yield driver


class AppDriver:
    """Sends input to a running app and reads its screen and state."""

    def __init__(self, pilot: Pilot[None]) -> None:
        self.pilot = pilot
        self.app: ReviewApp = pilot.app

    def send_keys(self, *keys: str) -> None:
        """Post `keys` all at once, as fast typing does. `Pilot.press` waits after each key."""
        for key in keys:
            character = key if len(key) == 1 else key_to_character(key)
            name = _character_to_key(key) if len(key) == 1 and not key.isalnum() else key
            self.app.post_message(events.Key(name, character))

    async def press_keys(self, *keys: str) -> None:
        """Post `keys`, and wait until the app is idle."""
        self.send_keys(*keys)
        await self.wait_until_idle()

    async def wait_until_idle(self) -> None:
        """Wait until no message, callback or worker is pending, and the screen is painted.

        Having no workers is not enough: a `call_after_refresh` callback may be about to start one,
        or one may have ended with its repaint still queued. A handler that is awaiting is in no
        queue, so the app must be found idle both before and after a flush.
        """
        deadline = time.monotonic() + 3 * TIMEOUT_SECONDS
        was_idle = False
        while self.app.is_running and self.app.return_code is None:
            assert time.monotonic() < deadline, f"The app never became idle:\n{self.text}"
            await self._flush_messages()
            workers = [w for w in self.app.workers if w.group != "watch" and not w.is_finished]
            is_idle = not workers and not self._has_pending_messages()
            if is_idle and was_idle:
                return
            was_idle = is_idle
            await asyncio.gather(*(worker.wait() for worker in workers), return_exceptions=True)

    async def _flush_messages(self) -> None:
        """Wait until the messages that are queued now have been handled, and repaint."""
        painted = asyncio.Event()
        self.app.call_later(self.app.call_after_refresh, painted.set)
        await asyncio.wait_for(painted.wait(), TIMEOUT_SECONDS)
        await self.pilot.pause(0)

    def _has_pending_messages(self) -> bool:
        """Return whether the app or its top screen has a message or a callback queued."""
        screen = self.app.screen
        nodes = [self.app, *screen.walk_children(with_self=True)]
        return bool(screen._callbacks) or any(
            node.message_queue_size or node._next_callbacks for node in nodes if node.is_running
        )

    async def wait_until(self, expected: str | Callable[[], object]) -> None:
        """Poll until the text `expected` is on the screen, or the predicate `expected` is true.

        Use it for the effects of a timer, the file watcher or another process.
        """
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (expected in self.text if isinstance(expected, str) else expected()):
            assert time.monotonic() < deadline, f"Timed out waiting for {expected!r}:\n{self.text}"
            await self.pilot.pause(0.01)
        await self.wait_until_idle()

    async def select_text(self, text: str) -> None:
        """Select the first occurrence of `text` in the conversation, using keys."""
        await self.press_keys("g", "/", *text, "enter", "escape", "v", *"l" * (len(text) - 1))
        assert self.selected_text == text

    @property
    def lines(self) -> list[str]:
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).replace("\xa0", " ")

    def find_text(self, text: str) -> tuple[int, int]:
        """Return the (x, y) position of the first occurrence of `text` on the screen."""
        return next((line.index(text), y) for y, line in enumerate(self.lines) if text in line)

    @property
    def view(self) -> ConversationView:
        return self.app.review_screen.active_view

    @property
    def state(self) -> ConversationViewState:
        return self.view.state

    @property
    def navigator(self) -> Navigator:
        return self.state.navigator

    @property
    def selected_text(self) -> str | None:
        span = self.navigator.span
        return span and get_span_text(self.navigator.page.transcript, span)

    @property
    def cursor_text(self) -> str:
        """The text from the cursor to the end of its field, or "@N" on the header of entry N."""
        entry, pointer, offset = self.navigator.cursor
        if pointer is None:
            return f"@{entry + 1}"
        return self.navigator.page.transcript.get_text(entry, pointer)[offset:]
