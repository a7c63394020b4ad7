"""The Textual application: screen navigation, file watching and input dispatch."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from textual import events, on, work
from textual.app import App
from textual.dom import DOMNode
from textual.message import Message
from textual.worker import Worker

from jp_review.anchors.links import Link
from jp_review.core.errors import ReviewError
from jp_review.core.files import STYLES_DIRECTORY
from jp_review.project import Project
from jp_review.services.conversations import drop_deleted_journals, watch_project
from jp_review.services.types import FileChanges, Source
from jp_review.tui.context import AppContext
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.conversation import ConversationScreen
from jp_review.tui.screens.conversation_list.state import ConversationListState
from jp_review.tui.themes import DARK, LIGHT
from jp_review.tui.widgets.messages import ScreenSettled
from jp_review.user.settings import build_setting_error
lazy from jp_review.anchors.cross_references import CrossReference
lazy from jp_review.reports.summary.builder import SummaryBuilder
lazy from jp_review.tui.judging import JudgeController
lazy from jp_review.tui.screens.conversation_list.screen import ConversationListScreen
lazy from jp_review.tui.screens.counts.screen import CountsScreen
lazy from jp_review.tui.screens.results.providers import LinksProvider, NotesProvider
lazy from jp_review.tui.screens.results.screen import ResultsScreen
lazy from jp_review.tui.screens.results.search import SearchProvider
lazy from jp_review.tui.screens.side_by_side.grid import TaskGridScreen
lazy from jp_review.tui.screens.side_by_side.loading import load_task_grid
lazy from jp_review.tui.screens.side_by_side.screen import SideBySideScreen
lazy from jp_review.tui.screens.summary import SummaryScreen

_QUIT_KEY = "ctrl+q"


class FilesChanged(Message):
    def __init__(self, changes: FileChanges) -> None:
        super().__init__()
        self.changes = changes


class ReviewApp(App[None]):
    TITLE = "jp-review"
    CSS_PATH: ClassVar = STYLES_DIRECTORY / "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(
        self,
        project: Project,
        source: Source | None = None,
        link: str | None = None,
        *,
        links: Sequence[Link] = (),
        is_demo: bool = False,
    ) -> None:
        """Start on `links` if given, else on `source` at `link`, else on the conversation list."""
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.context = AppContext(project, self, is_demo=is_demo)
        self.animation_level = "none"
        self._list_state, self._initial_source = ConversationListState(self.context), source
        self._cited_sources: list[Source] = []
        """Conversations that were opened through evidence, and may be outside the project."""
        self._stop_watching = threading.Event()
        self._watcher: Worker[None] | None = None
        self._apply_theme(project.settings.theme)
        # Created before the app runs, so that an invalid `source` or `link` is a CLI error.
        self._initial_screen = (
            self._create_links_screen(links) if links else self._create_initial_screen(source, link)
        )

    def _create_links_screen(self, links: Sequence[Link]) -> ReviewScreen:
        return ResultsScreen(self.context, LinksProvider(self.context, links))

    def _create_initial_screen(self, source: Source | None, link: str | None) -> ReviewScreen:
        """Create the conversation screen for `source`, or the conversation list if it is None."""
        if source is not None:
            return ConversationScreen(self.context, self._list_state, source, link)

        return ConversationListScreen(self.context, self._list_state)

    def _apply_theme(self, name: str) -> None:
        """Activate the theme `name`, or raise a settings error. `NO_COLOR` overrides it."""
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        theme_names = [key for key, theme in self.available_themes.items() if not theme.ansi]
        if name not in theme_names:
            reason = (
                f"there is no such theme as {name!r}; choose from {', '.join(sorted(theme_names))}"
            )
            raise build_setting_error(
                self.context.project.user_directories.settings_file, "theme", reason
            )
        self.theme = "ansi-dark" if os.environ.get("NO_COLOR") else name

    def get_default_screen(self) -> ReviewScreen:
        return self._initial_screen

    def _iter_review_screens(self) -> Iterator[ReviewScreen]:
        """Yield the screens in the stack that are not dialogs, topmost first."""
        return (s for s in reversed(self.screen_stack) if isinstance(s, ReviewScreen))

    @property
    def review_screen(self) -> ReviewScreen:
        """The topmost screen that is not a dialog."""
        return next(self._iter_review_screens(), self._initial_screen)

    async def show_conversation(self, source: Source, link: str | None = None) -> None:
        await self.push_screen(ConversationScreen(self.context, self._list_state, source, link))

    async def show_notes(
        self,
        source: Source | None = None,
        cases: Collection[tuple[str | None, str]] | None = None,
        title: str = "All conversations",
    ) -> None:
        provider = NotesProvider(self.context, source, cases, title)
        await self.push_screen(ResultsScreen(self.context, provider))

    async def show_summary(
        self, builder: SummaryBuilder, go_to_entry: Callable[[int], None]
    ) -> None:
        await self.push_screen(SummaryScreen(self.context, builder, go_to_entry))

    async def show_citation(
        self, source: Source, note_key: str, cited: Source, reference: CrossReference
    ) -> None:
        """Show `reference` on the other side if that is `cited`, else on a new screen."""
        screen = self.review_screen
        if not (isinstance(screen, SideBySideScreen) and screen.show_reference(reference)):
            self._cited_sources.append(cited)
            await self.push_screen(
                SideBySideScreen(self.context, source, cited, citation=(note_key, reference))
            )

    async def action_side_by_side(self) -> None:
        """Open another trial beside the focused conversation; without one, the task grid."""
        screen = self.review_screen
        if isinstance(screen, SideBySideScreen):
            await screen.show_next_partner()
        elif isinstance(screen, TaskGridScreen):
            await screen.list.action_choose()
        elif screen.views and screen.active_view.state.source.id is not None:
            await self._show_beside_partner(screen.active_view.state.source)
        else:
            await self.push_screen(TaskGridScreen(self.context, self._list_state.filter_text))

    async def _show_beside_partner(self, source: Source) -> None:
        """Open `source` beside another trial of its task, or say that there is none."""
        grid = await asyncio.to_thread(load_task_grid, self.context)
        if (found := grid.find_trial(source.id)) and (partners := grid.list_partners(*found)):
            other = partners[0].conversation.source
            await self.push_screen(SideBySideScreen(self.context, source, other, grid))
        else:
            self.review_screen.show_status("No other trial of this task is listed")

    def toggle_all_projects(self) -> None:
        """Switch the project's scope, and stop the file watcher until a screen settles."""
        project = self.context.project
        self.context.set_project(
            project.with_scope(project.directory, all_projects=not project.all_projects)
        )
        self._stop_watching.set()
        self._watcher, self._stop_watching = None, threading.Event()

    async def action_search_all(self) -> None:
        screen = self.review_screen
        if not (isinstance(screen, ResultsScreen) and isinstance(screen.provider, SearchProvider)):
            screen = ResultsScreen(self.context, SearchProvider(self.context))
            await self.push_screen(screen)
        await screen.action_filter()

    async def action_counts(self) -> None:
        if not isinstance(self.review_screen, CountsScreen):
            await self.push_screen(CountsScreen(self.context))

    @cached_property
    def _judge_controller(self) -> JudgeController:
        return JudgeController(self, self)

    async def judge_conversations(self, conversation_ids: Collection[str]) -> None:
        await self._judge_controller.judge_conversations(conversation_ids)

    async def action_revise_rubric(self) -> None:
        await self._judge_controller.revise_rubric()

    async def action_suggest_tags(self) -> None:
        await self._judge_controller.suggest_tags()

    def on_mount(self) -> None:
        """Apply the user's key bindings, and exit on SIGHUP and SIGTERM."""
        if overrides := self.context.keymap.overrides:
            self.set_keymap(overrides)
        if sys.platform != "win32" and not self.is_headless:
            for signal_number in (signal.SIGHUP, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(signal_number, self.exit)

    def on_unmount(self) -> None:
        self._stop_watching.set()

    @on(ScreenSettled)
    def _start_watching(self) -> None:
        """Start the background workers the first time that a screen finishes loading."""
        if self._watcher is None:
            self._watcher = self._watch_files(self.context.project, self._stop_watching)
            self._remove_deleted_journals()

    @work(thread=True, group="watch")
    def _watch_files(self, project: Project, stop_event: threading.Event) -> None:
        for changes in watch_project(
            project, self._initial_source, stop_event, self._cited_sources
        ):
            self.post_message(FilesChanged(changes))

    @work(thread=True, group="cleanup")
    def _remove_deleted_journals(self) -> None:
        with suppress(ReviewError):
            drop_deleted_journals(self.context.project)

    def on_files_changed(self, message: FilesChanged) -> None:
        self._list_state.handle_file_changes(message.changes)
        for screen in self._iter_review_screens():
            screen.handle_file_changes(message.changes)

    async def on_event(self, event: events.Event) -> None:
        """Handle each key completely before the next, so that type-ahead is routed correctly."""
        if self.return_code is not None and isinstance(event, events.InputEvent | events.Paste):
            # Input queued behind a quit: Textual refuses to mount widgets once `exit` is called.
            return
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            await super().on_event(event)
            return
        if isinstance(event, events.Key) and event.key == _QUIT_KEY:
            # Checked first, because a pending `KeyQuestion` consumes any key.
            self.exit()
            return
        await self._run_reporting_errors(self.review_screen.wait_until_loaded())
        if isinstance(event, events.Key) and (question := self.review_screen.prepare_for_key()):
            await self._run_reporting_errors(question.on_answer(event))
        else:
            await super().on_event(event)
        if event.is_forwarded:
            # No binding matched, so Textual forwarded the event to the focused widget.
            if isinstance(event, events.Key) and self.screen is self.review_screen:
                self.review_screen.show_disabled_reason(event)
            await self._wait_for_focused_widget()
        self.review_screen.update_bars()

    async def _wait_for_focused_widget(self) -> None:
        """Wait, for at most one second, until the focused widget has drained its message queue."""
        handled = asyncio.Event()
        if self.focused is not None and self.focused.call_later(handled.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(handled.wait(), 1)

    async def run_action(
        self,
        # Not Textual's `ActionParseResult`: that alias is a string, so `|` raises `TypeError` when
        # Textual inspects this signature to call it back.
        action: str | tuple[str, str, tuple[object, ...]],
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """Run `action` as Textual does, but show a `ReviewError` as a warning."""
        pending_action = super().run_action(action, default_namespace, namespaces)
        return await self._run_reporting_errors(pending_action) is not False

    async def _run_reporting_errors(self, awaitable: Awaitable[object]) -> object:
        """Return the result of `awaitable`. If it raises `ReviewError`, warn and return None."""
        try:
            return await awaitable
        except ReviewError as error:
            self.review_screen.show_warnings(str(error))
            return None

    def action_blind(self) -> None:
        """Toggle blind mode, which hides others' verdicts, and reload every screen."""
        is_blind = self.context.is_blind = not self.context.is_blind
        self.context.tag_counts = {}
        for screen in self._iter_review_screens():
            screen.reload_notes()
        self.review_screen.show_status(
            "Others' verdicts are hidden until you judge" if is_blind else "Showing all verdicts"
        )

    def action_toggle_theme(self) -> None:
        """Switch between the dark and light themes. An ANSI theme is left as it is."""
        if not self.current_theme.ansi:
            self.theme = (LIGHT if self.current_theme.dark else DARK).name

    def action_help_quit(self) -> None:
        """Quit on ctrl+c. Textual's default action only shows which key quits."""
        self.exit()
