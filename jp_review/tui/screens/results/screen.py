"""The results screen: a list on the left, and a preview of the current result on the right."""

import asyncio
from contextlib import suppress

from textual import work
from textual.containers import Container
from textual.widget import Widget

from jp_review.core.errors import ReviewError
from jp_review.core.terms import quote_value
from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.notes.tags import NO_TAG
from jp_review.services.types import FileChanges, NoteStore, ProjectSource, Source
from jp_review.transcript.spans import Span
from jp_review.tui.context import AppContext
from jp_review.tui.conversation_view.view import ConversationView
from jp_review.tui.dialogs.tagging import prompt_for_tag_rename
from jp_review.tui.notes.items import iter_verdict_counts
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.results.heading import build_results_heading, get_empty_text
from jp_review.tui.screens.results.item import ResultItem
from jp_review.tui.screens.results.item_keys import ResultKeys
from jp_review.tui.screens.results.panes import ListSide, TagPane, TagRow
from jp_review.tui.screens.results.providers import ResultProvider
from jp_review.tui.screens.results.reader import ResultReader
from jp_review.tui.screens.results.state import ResultListState
from jp_review.tui.widgets.bars import Heading, Hint
from jp_review.tui.widgets.host import build_filter_question
from jp_review.tui.widgets.messages import ScreenSettled
from jp_review.tui.widgets.row_list import RowList

_FIRST_RESULT_TIMEOUT_SECONDS = 0.5


class ResultsBody(Container):
    pass


class ResultsScreen(ReviewScreen):
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]  # noqa: RUF012

    def __init__(self, context: AppContext, provider: ResultProvider) -> None:
        super().__init__(context)
        self.view = ConversationView(
            self,
            provider.scope_source.copy_without_cache()
            if provider.scope_source
            else ProjectSource(context.project),
            is_preview=True,
            on_notes_changed=self._reload_previewed_source,
            on_cancel=self._return_to_list,
        )
        self.views = [self.view]
        self.provider, self._reader = (
            provider,
            ResultReader(provider, self._find_open_store),
        )
        self.list = RowList[ResultItem](
            self._render_row, self._open_result, on_move=lambda _: self._update_preview(), gap=1
        )
        self._keys = ResultKeys(self, self.list)
        self._list_pane = ListSide(TagPane(self._filter_by_tag), self._keys)
        self.list_state = ResultListState(self._reader, context)
        self._previewed_identity: object = None
        """The identity of the result that the transcript shows."""
        self._first_result_ready = asyncio.Event()
        self._preview_lock = asyncio.Lock()

    def _find_open_store(self, source: Source) -> NoteStore | None:
        session = self.find_open_session(source)
        return session.store if session else None

    def build_body(self) -> Widget:
        return ResultsBody(self._list_pane, self.view)

    def on_mount(self) -> None:
        self.set_focus(self.list)
        self._invalidate_changed_notes()
        self.show_results()
        self._load_results()

    @property
    def _is_in_list(self) -> bool:
        return self.focused is not None and self._list_pane in self.focused.ancestors

    # Loading results

    async def wait_until_loaded(self) -> None:
        """Wait briefly for the first result, so that a typed-ahead key applies to it."""
        with suppress(TimeoutError):
            if self.focused is self.list and not self._first_result_ready.is_set():
                await asyncio.wait_for(
                    self._first_result_ready.wait(), _FIRST_RESULT_TIMEOUT_SECONDS
                )

    def handle_file_changes(self, changes: FileChanges) -> None:
        super().handle_file_changes(changes)
        self._reader.invalidate_conversations(
            None if changes.affects_all else changes.conversation_ids
        )
        self._load_results()

    def reload_notes(self) -> None:
        super().reload_notes()
        self._invalidate_changed_notes()
        self._reader.invalidate_conversations()
        self._load_results()

    def _reload_previewed_source(self) -> None:
        """Reload the previewed conversation's results, unless the preview is still loading."""
        if not self._preview_lock.locked():
            self.reload_sources(self.view.state.source)

    def handle_schema_change(self) -> None:
        self.show_results(self.list.highlighted_item)

    def reload_sources(self, *sources: Source) -> None:
        """Invalidate `sources` in the index and the reader, and reload in a worker."""
        self.context.invalidate_index([source.id for source in sources], needs_listing=False)
        self._reader.invalidate_conversations([source.id for source in sources])
        self._load_results()

    def _invalidate_changed_notes(self) -> None:
        """Mark as stale what the user has changed, which the watcher may not have reported yet."""
        self.context.invalidate_index(
            {None, *self.context.undo_log.list_changed_conversations()}, needs_listing=False
        )

    @work(exclusive=True, group="provider")
    async def _load_results(self) -> None:
        """Read and show the results in batches. An error becomes `query_error`."""
        self.list_state.query_error = ""
        try:
            async for warnings in self._reader.read_batches():
                self.show_warnings(*warnings)
                self.show_results()
        except ReviewError as error:
            self.list_state.query_error = error.message
        self._reader.progress = ""
        self.show_results()
        self.post_message(ScreenSettled())

    def show_results(self, cursor_result: ResultItem | None = None) -> None:
        """Update the list, counts, tags and preview, moving to `cursor_result` if given."""
        visible = self.list_state.compute_visible()
        # Until the user moves, the cursor stays on the top row as the list fills in.
        cursor_result = cursor_result or (
            self.list.highlighted_item if self.list.index or not self._is_in_list else None
        )
        index = next(
            (
                i
                for i, result in enumerate(visible)
                if cursor_result and result.identity == cursor_result.identity
            ),
            None,
        )
        self.list.set_items(visible, index, get_empty_text(self.list_state, self.context))
        if visible or not self._reader.progress:
            self._first_result_ready.set()
        self._list_pane.counts.set_pieces(
            *iter_verdict_counts(result.item for result in visible if result.item)
        )
        self._list_pane.tags.show_tags(
            result.item for result in self._reader.results if result.item
        )
        if self.focused is self._list_pane.tags.list and not self._list_pane.tags.display:
            self.set_focus(self.list)
        self._update_preview()
        self.update_bars()

    def _render_row(self, result: ResultItem, width: int) -> list[list[Run]]:
        mark = [make_ui_run("● ", "new")] if result.identity in self.list_state.marked else []
        is_current = result is self.list.highlighted_item
        first_row, *other_rows = result.render_rows(
            width - 2 * len(mark), is_current=is_current, with_title=self.provider.is_project_wide
        )
        return [[*mark, *first_row], *other_rows]

    # The preview

    def _update_preview(self) -> None:
        """Show or hide the preview, and start loading the highlighted result if it has changed."""
        result = self.list.highlighted_item
        self.view.visible = result is not None or not self._is_in_list_or_prompt
        if result and result.identity != self._previewed_identity and self._is_in_list_or_prompt:
            self._start_preview_load()

    @property
    def _is_in_list_or_prompt(self) -> bool:
        return self.focused is None or self.view not in self.focused.ancestors

    @work(group="result")
    async def _start_preview_load(self) -> None:
        await self._load_preview()

    async def _load_preview(self) -> None:
        """Load the highlighted result into the preview, skipping superseded cursor positions."""
        async with self._preview_lock:
            while (
                result := self.list.highlighted_item
            ) and result.identity != self._previewed_identity:
                self._previewed_identity = result.identity
                try:
                    await self._show_result_in_preview(result)
                except ReviewError as error:
                    self.show_warnings(error.message)
        self.update_bars()

    async def _show_result_in_preview(self, result: ResultItem) -> None:
        await self.view.load_conversation(result.source)
        span = None
        with suppress(ReviewError):
            span = self.locate_span(result)
        self.view.show_span(span, result.item.key if result.item else None)

    def locate_span(self, result: ResultItem) -> Span | None:
        """Return the span of `result` in the previewed transcript; None if it has no anchor."""
        return result.anchor.locate_span(self.view.state.page.transcript) if result.anchor else None

    async def load_current_result(self) -> ResultItem | None:
        """Preview and return the highlighted result; None if absent or unreadable."""
        await self._load_preview()
        result = self.list.highlighted_item
        if result is not None and not self.view.is_showing(result.source):
            self._previewed_identity = None
            self.show_warnings(f"“{format_single_line(result.title, 60)}” cannot be read.")
            return None
        return result

    # Actions of the list

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.get_disabled_reason(action, parameters) is None

    def get_disabled_reason(self, action: str, parameters: tuple[object, ...]) -> str | None:
        if action == "scope" and not self.provider.can_switch_scope:
            return "Open the notes from a conversation to switch"
        tag = self._list_pane.tags.list.highlighted_item
        if action == "rename_tag" and (tag is None or tag.tag == NO_TAG):
            return "No tag is highlighted"
        return None

    async def _open_result(self, result: ResultItem) -> None:
        """Focus the transcript; for a removed note show its versions, and edit a project note."""
        if await self.load_current_result() is None:
            return
        if result.item and (result.source.id is None or result.item.status == "removed"):
            await self.app.run_action(
                "versions" if result.item.status == "removed" else "edit", self._keys
            )
        else:
            self.view.focus_transcript()

    def action_switch_pane(self) -> None:
        tags = self._list_pane.tags
        if self.focused is self.list and tags.display:
            tags.list.move_to(tags.list.index)
            self.set_focus(tags.list)
        else:
            self.set_focus(self.list)

    async def _filter_by_tag(self, row: TagRow) -> None:
        self._apply_query(f"tag:{quote_value(row.tag)}")
        self.set_focus(self.list)

    async def action_rename_tag(self) -> None:
        def handle_renamed(new_tag: str) -> None:
            self._apply_query("")
            self._list_pane.tags.highlight_tag(new_tag)
            self.reload_notes()

        if row := self._list_pane.tags.list.highlighted_item:
            await prompt_for_tag_rename(self, row.tag, handle_renamed, self.list_visible_tags())

    def list_visible_tags(self) -> list[str]:
        return [row.tag for row in self._list_pane.tags.list.items]

    def _apply_query(self, text: str) -> None:
        """Set the provider's query to `text`, and move the cursor to the first result."""
        if text != self.provider.query:
            self.provider.query, self.list.index, self.list.has_highlight = text, 0, True
            self._previewed_identity = None
            if self.provider.reloads_on_query:
                self._reader.clear_results()
                self._first_result_ready.clear()
                self._load_results()
            self.list.items = ()
            self.show_results()

    async def action_filter(self) -> None:
        self.set_focus(self.list)
        text, placeholder = self.provider.query, self.provider.placeholder
        await self.prompt_for_text(
            build_filter_question(
                self.context, text, self._apply_query, self.list.action_rows, placeholder
            )
        )

    def action_unlabelled(self) -> None:
        """Toggle hiding the results that the user has labelled."""
        self.list_state.hides_labelled = not self.list_state.hides_labelled
        self.show_results(self.list.highlighted_item)

    def action_scope(self) -> None:
        """Toggle between one conversation and all of them, and reload."""
        self.provider.switch_scope()
        self._reader.clear_results()
        self._first_result_ready.clear()
        self.reload_notes()

    async def action_leave(self) -> None:
        """Do the first that applies: focus the list, clear the marks, clear the filter, go back."""
        self.dismiss_warnings()
        if self.focused is not self.list:
            self.set_focus(self.list)
        elif self.list_state.marked:
            self.list_state.marked.clear()
            self.list.invalidate_lines()
        elif self.provider.query and not self.provider.reloads_on_query:
            self._apply_query("")
        else:
            await self.action_back()

    # Screen actions that the view's bindings run

    async def action_back(self) -> None:
        """Leave the screen if the list has the focus; otherwise return to the list."""
        if self._is_in_list:
            await super().action_back()
        else:
            self._return_to_list()

    async def action_browse(self) -> None:
        self._return_to_list()

    def _return_to_list(self) -> None:
        """Focus the list, cancel any choice of a target, and reset the preview."""
        self.set_focus(self.list)
        self.view.state.target_choice = self._previewed_identity = None
        self._update_preview()

    async def action_neighbour(self, step: int) -> None:
        """Move the highlight by `step` results, and wait for the preview."""
        self.list.action_rows(step)
        await self._load_preview()

    # Title bar and footer

    def build_heading(self) -> Heading:
        return build_results_heading(
            self.list_state, len(self.list.items), self.list.index, self.context
        )

    def list_problems(self) -> list[str]:
        return [*super().list_problems(), *filter(None, [self.provider.hint])]

    def list_hints(self) -> list[Hint]:
        get_label = self.context.keymap.get_label
        if not self._is_in_list:
            others = (hint for hint in self.view.list_hints() if hint.text not in ("back", "quit"))
            return [Hint(get_label("back"), "list"), *others]
        if self.focused is not self.list:
            return [
                Hint(get_label("open"), "filter by it"),
                *self.build_hints("rename_tag", "undo", "switch_pane", "help"),
            ]
        result = self.list.highlighted_item
        if result is not None and result.item is not None and result.item.status == "set_aside":
            return self.build_hints("share", "delete", "filter", "back", "help")
        enabled_ids = self._keys.list_enabled_bindings() + (
            ["scope"] if self.provider.can_switch_scope else []
        )
        tags = [Hint(get_label("switch_pane"), "tags")] if self._list_pane.tags.display else []
        return [
            *self._keys.list_verdict_hints(),
            *self.build_hints(*enabled_ids[:3]),
            *tags,
            *self.build_hints("filter", "open", *enabled_ids[3:], "unlabelled", "back", "help"),
        ]

    def get_tip(self) -> str:
        return (
            "A digit labels this result, and moves on to the next."
            if self.list.highlighted_item
            else ""
        )
