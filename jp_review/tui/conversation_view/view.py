"""The widget that loads one conversation and keeps it up to date with its files."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from textual import events, work
from textual.containers import Container
from textual.worker import Worker

from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count
from jp_review.services.types import FileChanges, Source
from jp_review.transcript.spans import Point, Span
from jp_review.tui.conversation_view.annotator import Annotator
from jp_review.tui.conversation_view.evidence_cycle import EvidenceCycle
from jp_review.tui.conversation_view.finder import TranscriptFinder
from jp_review.tui.conversation_view.notes_panel import NotesPanel
from jp_review.tui.conversation_view.overview_updater import OverviewUpdater
from jp_review.tui.conversation_view.state import ConversationViewState
from jp_review.tui.conversation_view.title_and_hints import (
    build_conversation_heading,
    select_hint_ids,
)
from jp_review.tui.conversation_view.transcript_view import TranscriptView
from jp_review.tui.keys import bindings
from jp_review.tui.notes.deletion_warnings import DeletionWarnings
from jp_review.tui.notes.items import NoteItem
from jp_review.tui.notes.session import NoteSession
from jp_review.tui.widgets.bars import Heading, Hint
from jp_review.tui.widgets.host import Host
from jp_review.tui.widgets.messages import ScreenSettled, StatusMessage
lazy from jp_review.services.summary import load_summary

_PANEL_MIN_VIEW_WIDTH = 120
_BOOKMARK_DELAY_SECONDS = 1.0


class ConversationView(Container):
    """One conversation, with its own note session, cursor, selection, search and notes panel.

    Args:
        host: The screen, which must list this widget in `ReviewScreen.views`.
        source: The conversation to show first.
        link: A link to the position at which to open it.
        is_preview: Start without the panel, load no notes until asked, save no bookmark, and
            do not warn of drafts or deleted notes.
        has_overview: Whether the summary's opening lines precede the first entry.
        on_move: Called after the user has moved the cursor.
        on_notes_changed: Called after the notes or the transcript have changed.
        on_cancel: Handles Esc while nothing is selected and no target is being chosen.
    """

    BINDINGS: ClassVar = list(bindings.VIEW)

    def __init__(
        self,
        host: Host,
        source: Source,
        link: str | None = None,
        *,
        is_preview: bool = False,
        has_overview: bool = True,
        on_move: Callable[[], None] = lambda: None,
        on_notes_changed: Callable[[], None] = lambda: None,
        on_cancel: Callable[[], None] | None = None,
    ) -> None:
        self._host, self._app_context, self._is_preview = host, host.context, is_preview
        self._notes_callback, self._cancel_callback = on_notes_changed, on_cancel
        self._move_callback, self._has_overview = on_move, has_overview and not is_preview
        self._evidence_cycle = EvidenceCycle()
        self.state = ConversationViewState(source, link, has_overview=self._has_overview)
        self.transcript_view = TranscriptView(host, self.state.navigator, self._handle_move)
        self.finder = TranscriptFinder(host, self.transcript_view)
        self.panel = NotesPanel(host, lambda: self.state.source, self._open_item, self.show_item)
        self.annotator = Annotator(host, self, self.transcript_view, self.panel)
        super().__init__(self.annotator)
        self._session_lock = asyncio.Lock()
        self._deletion_warnings = DeletionWarnings(self, host.update_bars)
        self._needs_reload = self._is_bookmark_pending = False
        self._reload_worker: Worker[None] | None = None
        self._overview = OverviewUpdater(
            host, self.transcript_view, lambda: self.state, is_enabled=self._has_overview
        )
        self._panel_override = False if is_preview else None

    def is_showing(self, source: Source) -> bool:
        return source.key == self.state.source.key

    def focus_transcript(self) -> None:
        """Move the focus at once: `Widget.focus` could take effect after the next key."""
        self.screen.set_focus(self.transcript_view)

    # Loading

    def on_mount(self) -> None:
        self._update_panel_display(self.app.size.width)
        if not self._is_preview:
            self.call_after_refresh(self._schedule_reload)

    def on_unmount(self) -> None:
        self.save_bookmark()

    def _replace_state(self, state: ConversationViewState) -> None:
        """Save the bookmark, then show `state`, with the search and following reset."""
        self.save_bookmark()
        self.state, self.transcript_view.navigator = state, state.navigator
        self.transcript_view.is_following = False
        self.finder.clear_search()
        self.finder.release_index()
        self.redraw_panes()

    def open_conversation(self, source: Source) -> None:
        """Show the start of `source` now, and load the remainder and its notes after the paint."""
        self._replace_state(ConversationViewState(source, has_overview=self._has_overview))
        self._host.dismiss_warnings()
        self.call_after_refresh(self._schedule_reload)

    async def load_conversation(self, source: Source) -> None:
        """Show `source`, and return once all of its entries and notes are loaded."""
        if not self.is_showing(source):
            state = await asyncio.to_thread(
                ConversationViewState, source.copy_without_cache(), read_all=True
            )
            self._replace_state(state)
        await self.load_session()

    async def load_session(self) -> NoteSession:
        """Return the conversation's note session, opening it on the first call."""
        state = self.state
        async with self._session_lock:
            if state.session is None:
                state.session = await NoteSession(
                    state.source, self._app_context.undo_log.record_step, self._host.show_warnings
                ).load_notes()
                state.session.on_change = self._show_notes
                self._show_notes()
                if not self._is_preview:
                    self._show_draft_warning()
        return state.session

    async def load_full_transcript(self) -> None:
        """Read the entries that the first paint omitted, if any."""
        state = self.state
        if not state.is_complete:
            transcript = await asyncio.to_thread(state.source.read_transcript)
            # The session may have opened meanwhile, with the transcript that its notes belong to.
            if not state.is_complete:
                state.set_transcript(transcript)
                self.redraw_panes()

    def handle_file_changes(self, changes: FileChanges) -> None:
        """Reload if `changes` affects this conversation."""
        if self.state.source.id in changes.transcript_ids:
            self.finder.release_index()
        references = self.state.session.cross_evidence if self.state.session else ()
        cited_ids = (reference.conversation for reference in references)
        if any(map(changes.has_changed, (self.state.source.id, *cited_ids))):
            self._schedule_reload()

    def reload_notes(self) -> None:
        """Reload the drafts now and the notes in a worker: another session may change them."""
        if self.state.session is not None and not self._host.is_busy:
            self.state.session.reload_drafts()
        self._show_notes()
        self._schedule_reload()

    async def wait_for_current_notes(self) -> None:
        """Return once an open session matches the files. `reload_notes` reports any error."""
        if self.state.session is not None:
            with suppress(ReviewError):
                await self.state.session.reload_notes()

    def _schedule_reload(self) -> None:
        """Request a reload. Requests made during one are merged into a single rerun."""
        self._needs_reload = True
        if self._reload_worker is None or self._reload_worker.is_finished:
            self._reload_worker = self._run_reloads()

    @work(group="reload")
    async def _run_reloads(self) -> None:
        """Reload the transcript and notes while requested. An error sets `load_error`."""
        while self._needs_reload:
            self._needs_reload, state = False, self.state
            try:
                await self.load_full_transcript()
                await (state.session.reload_notes() if state.session else self.load_session())
                state.title, state.load_error = state.source.read_info().title, None
            except ReviewError as error:
                shown = "the last good view" if state.is_complete else "only how it starts"
                state.load_error = f"{error.message} · Showing {shown}."
            self._host.update_bars()
        self._overview.schedule_update()
        self.call_after_refresh(self.post_message, ScreenSettled())

    def _show_notes(self) -> None:
        """Display the session's notes, and warn if a selection or note has lost its target."""
        state, view, label = self.state, self.transcript_view, self._app_context.keymap.get_label
        if state.session is None or not self._host.is_live:
            return
        had_selection = state.navigator.selection is not None
        old_transcript, old_detached = state.page.transcript, state.detached_reasons
        context = self._app_context
        state.update_notes(
            state.session, context.conversation_schema_name, is_blind=context.is_blind
        )
        if not self._is_preview:
            self._deletion_warnings.update_messages(state.source, state.session.review)
        if view.is_following and state.page.transcript is not old_transcript:
            view.show_end()
        self.redraw_panes()
        self._update_panel_display(self.size.width or self.app.size.width)
        if had_selection and state.navigator.selection is None:
            self._host.show_warnings(
                "The selected text has changed on disk, so the selection is gone."
            )
        if reasons := [
            reason for key, reason in state.detached_reasons.items() if key not in old_detached
        ]:
            self._host.show_warnings(
                f"{format_count(len(reasons), 'note')} detached: {reasons[0]}. "
                f"“{label('switch_pane')}” lists them last, "
                f"and “{label('reanchor')}” re-anchors one."
            )
        self._host.update_bars()
        self._notes_callback()

    def _show_draft_warning(self) -> None:
        """Focus the last stored draft, if any, and warn that it exists."""
        if drafts := [item for item in self.state.items.values() if item.draft]:
            self.focus_note(drafts[-1].key)
            label = self._app_context.keymap.get_label
            self._host.show_warnings(
                f"You left a draft here: “{drafts[-1].card.remarks[:80]}”. Press "
                f"“{label('annotate')}” to continue it, or “{label('delete')}” to discard it."
            )

    # The cursor and the focused note

    def redraw_panes(self) -> None:
        state = self.state
        self.panel.set_items(
            list(state.items.values()), state.page.transcript, state.page.focused_key
        )
        self.transcript_view.redraw_rows()

    def on_state_changed(self) -> None:
        """The mouse wheel can bring the start into view without moving the cursor."""
        self._overview.schedule_update()

    def focus_note(self, key: str | None) -> None:
        """Focus the note `key`, or none for None, without moving the cursor."""
        if key != self.state.page.focused_key:
            self.state.page.focused_key = key
            self.panel.highlight_item(key)
        if key is not None:
            self.transcript_view.redraw_rows()

    def show_item(self, item: NoteItem) -> None:
        """Focus `item`, and move the cursor to its span if it has one."""
        if item.span is not None:
            self.transcript_view.is_following = False
            self.state.go_to_span(item.span)
        self._handle_move(item.key)

    def show_span(self, span: Span | None, note: str | None) -> None:
        """Select `span` with its context in view, or show the start for None. Focus `note`."""
        state, navigator = self.state, self.state.navigator
        self.transcript_view.fit_navigator()
        navigator.selection = state.target_choice = None
        state.page.folds.overrides = {}
        if span is not None:
            navigator.reveal_span(span)
        elif len(state.page.transcript):
            self.transcript_view.action_edge(-1)
        # With a note, `focus_note` redraws.
        self.focus_note(note := note if note in state.items else None)
        if note is None:
            self.transcript_view.redraw_rows()

    def _handle_move(self, note: str | None) -> None:
        """Focus the note whose mark has the key `note`, and schedule saving the bookmark."""
        self.state.may_scroll = True
        self._overview.schedule_update()
        self.finder.clear_no_match()
        self.focus_note(note and note.partition(" evidence ")[0])
        self._move_callback()
        if not self._is_bookmark_pending:
            self._is_bookmark_pending = True
            self.set_timer(_BOOKMARK_DELAY_SECONDS, self.save_bookmark)

    def save_bookmark(self) -> None:
        """Store the cursor's position, unless this is a preview."""
        self._is_bookmark_pending = False
        if not self._is_preview:
            self.state.store_bookmark()

    # The notes panel

    @property
    def is_in_panel(self) -> bool:
        # A `Resize` can be handled after the screen has been removed.
        return self.is_attached and self.screen.focused is self.panel.list

    def on_resize(self, event: events.Resize) -> None:
        self._update_panel_display(event.size.width)

    async def _open_item(self, item: NoteItem) -> None:
        """Show `item`, then edit it if it has no span, or else focus the transcript."""
        self.show_item(item)
        if item.span is None and item.get_disabled_reason("edit") is None:
            await self.app.run_action("edit", self.annotator)
        else:
            self.focus_transcript()

    def _update_panel_display(self, width: int) -> None:
        """Show the panel if it has notes and `width` is sufficient, unless the user toggled it."""
        fits = width >= _PANEL_MIN_VIEW_WIDTH and bool(self.state.items)
        self.panel.display = fits if self._panel_override is None else self._panel_override
        if not self.panel.display and self.is_in_panel:
            self.focus_transcript()

    def show_panel(self, is_shown: bool) -> None:
        """Show and focus the notes panel, or hide it, regardless of the width."""
        self._panel_override = is_shown
        self._update_panel_display(self.size.width)
        if is_shown:
            self.screen.set_focus(self.panel.list)
            if self.panel.list.highlighted_item is None and (items := self.panel.list.items):
                nearest = self.state.find_adjacent_item(1)
                self.focus_note((nearest if nearest and nearest in items else items[0]).key)

    async def action_toggle_panel(self) -> None:
        await self.load_session()
        self.show_panel(not self.panel.display)

    async def action_switch_pane(self) -> None:
        if self.is_in_panel:
            self.focus_transcript()
        else:
            await self.load_session()
            self.show_panel(True)

    # Other actions

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.get_disabled_reason(action, parameters) is None

    def get_disabled_reason(self, action: str, parameters: tuple[object, ...]) -> str | None:
        """Return why `action` is disabled, or None if it is enabled."""
        if action == "activate" and self.is_in_panel:
            return "The panel opens its note instead"
        if action == "subagent" and self.state.subagent_key is None:
            return "No subagent starts here"
        if action == "to_evidence":
            focused = self.state.focused_item
            return focused.get_disabled_reason(action) if focused else "No note has the focus"
        if action != "find":
            return None
        if parameters == ("search",) and self.is_in_panel:
            return "The panel filters instead"
        if parameters in (("next_hit",), ("previous_hit",)) and not self.finder.has_searched:
            return f"Search with {self._app_context.keymap.get_label('search')} first"
        return None if len(self.state.page.transcript) else "No entries yet"

    async def action_find(self, finder_action: str) -> None:
        """Focus the transcript, and run the action `finder_action` of `finder`."""
        self.focus_transcript()
        await getattr(self.finder, f"action_{finder_action}")()

    async def action_subagent(self) -> None:
        """Open the subagent that the call at the cursor started."""
        if name := self.state.subagent_key:
            await self._app_context.screens.show_conversation(self.state.source.open_subagent(name))

    async def action_to_evidence(self) -> None:
        """Cycle the cursor through the focused note's evidence spans and its own span."""
        state, item = self.state, self.state.focused_item
        assert item is not None
        if isinstance(
            location := self._evidence_cycle.advance_location(state.navigator, item), Span
        ):
            state.go_to_span(location)
            self._handle_move(item.key)
            return
        resolver = (await self.load_session()).resolver
        if cited := await asyncio.to_thread(resolver.find_source, location.conversation):
            await self._app_context.screens.show_citation(state.source, item.key, cited, location)

    async def action_next_note(self, step: int) -> None:
        """Go to the next (`step` = 1) or previous (-1) note in the text."""
        await self.load_session()
        if (item := self.state.find_adjacent_item(step)) is None:
            self.post_message(StatusMessage("No notes in the text"))
        else:
            self.show_item(item)

    async def action_activate(self) -> None:
        """Confirm the target that is being chosen, or else toggle the fold at the cursor."""
        if self.state.target_choice is not None:
            await self.annotator.finish_target_choice(self.state.target_choice)
        elif len(self.state.page.transcript):
            self.transcript_view.action_fold()

    def action_cancel(self) -> None:
        """Leave the innermost mode: panel filter, panel, selection, then all the others."""
        state = self.state
        if (
            self._cancel_callback
            and state.navigator.selection is None
            and state.target_choice is None
        ):
            self._cancel_callback()
            return
        self._host.dismiss_warnings()
        if self.is_in_panel and self.panel.filter_text:
            self.panel.set_filter("")
        elif self.is_in_panel:
            self.focus_transcript()
        elif self.state.navigator.selection is not None:
            self.state.navigator.selection = None
        else:
            self.state.target_choice = None
            self.finder.clear_search()
            self.focus_note(None)
        self.transcript_view.redraw_rows()

    async def action_summary(self) -> None:
        state, transcript = self.state, self.state.page.transcript

        def jump_to_entry(index: int) -> None:
            entry = state.page.transcript.map_entry_index(transcript, index)
            self.focus_transcript()
            self.transcript_view.jump_to(
                None if entry is None else Point(entry), "That entry is gone", opening=True
            )

        builder = await asyncio.to_thread(load_summary, state.source, transcript)
        await self._app_context.screens.show_summary(builder, jump_to_entry)

    # Contents of the screen's bars

    def build_heading(self) -> Heading:
        is_following = self.transcript_view.is_following
        return build_conversation_heading(
            self.state, is_following=is_following, is_blind=self._app_context.is_blind
        )

    def list_hints(self) -> list[Hint]:
        state, in_panel = self.state, self.is_in_panel
        is_searching = self.finder.has_hits
        hints = self._host.build_hints(
            *select_hint_ids(state, in_panel=in_panel, is_searching=is_searching)
        )
        if state.target_choice is not None:
            purpose = (
                "attach it as evidence" if state.target_choice.is_evidence else "move the note here"
            )
            return [Hint(self._app_context.keymap.get_label("fold"), purpose), *hints]
        if state.can_annotate_selection and not in_panel:
            return self.annotator.build_verdict_hints() + hints
        return hints

    def list_problems(self) -> list[str]:
        """Return the warnings that stay in the banner for as long as their cause exists."""
        state = self.state
        if state.session is None:
            return [state.load_error] if state.load_error else []
        hint = f" “{self._app_context.keymap.get_label('carry')}” moves them to the new version."
        runs = state.session.replaced_runs[:2]
        replaced = [run.format_summary() + hint * (run.replacement is not None) for run in runs]
        problems = [
            *state.session.review.problems[:2],
            *self._deletion_warnings.messages,
            *replaced,
        ]
        return [*problems, state.load_error] if state.load_error else problems
