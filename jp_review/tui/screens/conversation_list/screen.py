"""The conversation list screen."""

import asyncio
from contextlib import aclosing
from functools import partial
from typing import ClassVar

from textual import work
from textual.containers import Vertical
from textual.reactive import var
from textual.widget import Widget

from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.services.types import ConversationInfo, FileChanges
from jp_review.tui.context import AppContext
from jp_review.tui.keys import bindings
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.batches import iter_batches
from jp_review.tui.screens.conversation_list.rows import (
    ColumnUsage,
    render_column_titles,
    render_conversation_row,
    select_columns,
)
from jp_review.tui.screens.conversation_list.sorting import DEFAULT_SORT_ORDER, build_sort_keys
from jp_review.tui.screens.conversation_list.state import ConversationListState
from jp_review.tui.widgets.bars import Heading, Hint
from jp_review.tui.widgets.canvas import Canvas, CanvasLine, Caption
from jp_review.tui.widgets.host import Choice, build_filter_question
from jp_review.tui.widgets.messages import ScreenSettled
from jp_review.tui.widgets.row_list import RowList
lazy from jp_review.tui.screens.conversation_list.export import ExportDialog

_PLACEHOLDER = "title  failed:  command:  corrected:  since:7d  tag:  reward<1  -term"
_PRIORITY_ROW_RADIUS = 60
_NO_CONVERSATIONS_TEXT = (
    "No conversations yet. Use a coding agent {where}, and they will appear here.{offer}\n\n"
    "Or start again with `jp-review PATH`, for a log, a dataset or a directory of them."
)


class ColumnTitles(Canvas):
    contents = var(ColumnUsage(), init=False)

    def watch_contents(self) -> None:
        self.invalidate_lines()

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        titles = render_column_titles(select_columns(width - 3, self.contents), width - 3)
        return [CanvasLine([make_ui_run("  "), *titles])]


class ListBody(Vertical):
    BINDINGS: ClassVar = [*bindings.route_to_screen(bindings.CONVERSATION_LIST), *bindings.GENERAL]


class ConversationListScreen(ReviewScreen):
    def __init__(self, context: AppContext, state: ConversationListState) -> None:
        super().__init__(context)
        self.state = state
        state.list_newest()
        self.list = RowList[ConversationInfo](
            self._render_row, self._open_conversation, on_move=lambda _: self._show_preview()
        )
        self._column_titles, self._preview = ColumnTitles(), Caption(limit=2)
        self._judged_count = 0
        self._reported_problems: set[str] = set()
        self._progress = "reading…"

    def build_body(self) -> Widget:
        return ListBody(self._column_titles, self.list, self._preview)

    def on_mount(self) -> None:
        self.set_focus(self.list)
        self._update_list()

    def on_screen_resume(self) -> None:
        """Put the cursor on the conversation opened last, and reload the rows."""
        cursor_id, self.state.last_opened_id = self.state.last_opened_id, None
        self._update_list(cursor_id)
        self.call_after_refresh(self._start_loading)

    def on_screen_suspend(self) -> None:
        self.workers.cancel_node(self)

    def handle_file_changes(self, changes: FileChanges) -> None:
        self._start_loading()

    def reload_notes(self) -> None:
        self.context.invalidate_index(
            self.context.undo_log.list_changed_conversations(), needs_listing=False
        )
        self.list.invalidate_lines()
        self._start_loading()

    def _start_loading(self) -> None:
        """Start loading the rows, only if this screen is the active one."""
        if self.is_active:
            self._load_rows()

    @work(exclusive=True)
    async def _load_rows(self) -> None:
        """Refresh the list, then load the details that are missing or stale."""
        state = self.state
        try:
            await asyncio.to_thread(state.refresh_list)
        except ReviewError as error:
            self.show_warnings(str(error))
        self.show_warnings(
            *(problem for problem in state.problems if problem not in self._reported_problems)
        )
        self._reported_problems.update(state.problems)
        self._update_list()
        try:
            await self._load_details(state.list_stale_ids())
        except ReviewError as error:
            self.show_warnings(str(error))
        self._progress = ""
        self._update_list()
        self.post_message(ScreenSettled())

    async def _load_details(self, pending_ids: list[str]) -> None:
        """Load the details of `pending_ids`. Rows near the cursor go first."""
        first_index = max(0, self.list.index - _PRIORITY_ROW_RADIUS)
        nearby_ids = {
            row.id for row in self.list.items[first_index : self.list.index + _PRIORITY_ROW_RADIUS]
        }
        pending_ids.sort(key=lambda conversation_id: conversation_id not in nearby_ids)
        total = len(self.state.infos)
        done_count = total - len(pending_ids)
        async with aclosing(iter_batches(self.state.iter_loaded_details(pending_ids))) as batches:
            async for batch in batches:
                done_count += len(batch)
                self._progress = (
                    f"reading {done_count:,} of {total:,}" if done_count < total else ""
                )
                self._update_list()
                self.post_message(ScreenSettled())

    def _render_row(self, info: ConversationInfo, width: int) -> list[list[Run]]:
        details = self.state.get_details(info)._replace(project=self.state.get_project_name(info))
        if self.context.is_blind and details.verdict is None:
            details = details._replace(other_verdicts=())
        columns = select_columns(width, self._column_titles.contents)
        return [render_conversation_row(info, details, columns, width)]

    def _show_preview(self) -> None:
        """Show the filter's hint, or else the highlighted conversation's first prompt."""
        info = self.list.highlighted_item
        conversation = self.state.get_details(info).conversation if info else None
        prompt = conversation.summary.first_prompt if conversation else ""
        hint = self.state.filter_hint
        self._preview.set_pieces((hint, "warning") if hint and info else (prompt, "muted"))

    def _update_list(self, cursor_id: str | None = None) -> None:
        """Update the list and the bars from `state`, with the cursor on `cursor_id` if given."""
        state, current = self.state, self.list.highlighted_item
        visible = state.list_visible()
        # Until the user moves, the cursor stays on the top row as the list fills in.
        cursor_id = cursor_id or (current.id if current and self.list.index else None)
        index = next((i for i, info in enumerate(visible) if info.id == cursor_id), None)
        self.list.set_items(visible, index, self._get_empty_text())
        self._column_titles.contents = ColumnUsage.from_rows(
            state.infos, list(map(state.get_details, state.infos))
        )._replace(
            has_projects=self.context.project.all_projects,
            labels=state.label_columns,
            sort_order=state.sort_order,
        )
        self._show_preview()
        self._judged_count = sum(state.is_judged(info.id) for info in state.infos)
        self.update_bars()

    def _get_empty_text(self) -> str:
        get_label = self.context.keymap.get_label
        if not self.state.infos:
            is_all = self.context.project.all_projects
            offer = (
                ""
                if is_all or self.context.project.from_paths
                else f" `{get_label('all_projects')}` lists those of all your projects."
            )
            text = _NO_CONVERSATIONS_TEXT.format(
                where="anywhere" if is_all else "in this project", offer=offer
            )
            return "Looking…" if self._progress else text
        if self.state.list_matching():
            return f"You have judged them all. `{get_label('unjudged')}` shows them again."
        hint = self.state.filter_hint.replace("`", "'")
        return f"No conversation matches. `{get_label('cancel')}` clears the filter.\n\n{hint}"

    async def _open_conversation(self, info: ConversationInfo) -> None:
        await self.context.screens.show_conversation(self.state.open_source(info.id))

    def _apply_filter(self, text: str) -> None:
        self.state.filter_text, self.list.index = text, 0
        self._update_list()

    async def action_filter(self) -> None:
        await self.prompt_for_text(
            build_filter_question(
                self.context,
                self.state.filter_text,
                self._apply_filter,
                self.list.action_rows,
                _PLACEHOLDER,
            )
        )

    def action_cancel(self) -> None:
        """Clear the warnings and both filters, keeping the highlighted conversation."""
        self.dismiss_warnings()
        self.state.filter_text, self.state.only_unjudged = "", False
        self._update_list(self.list.highlighted_item.id if self.list.highlighted_item else None)

    def action_all_projects(self) -> None:
        """Toggle between this project and all projects, unless paths were given."""
        if self.context.project.from_paths:
            self.show_status("Only the conversations in the given path are listed")
            return
        self.context.screens.toggle_all_projects()
        self._progress, self.list.index = "reading…", 0
        self.state.list_newest()
        self._update_list()
        self._start_loading()

    def action_unjudged(self) -> None:
        """Toggle hiding the conversations that the user has judged."""
        self.state.only_unjudged = not self.state.only_unjudged
        self._update_list()

    async def action_sort(self) -> None:
        async def sort_by(name: str) -> None:
            self.state.sort_order, self.list.index = name, 0
            self._update_list()

        names = list(build_sort_keys(list(self.state.details.values())))
        choices = [
            Choice([make_ui_run(format_single_line(name))], partial(sort_by, name))
            for name in names
        ]
        await self.open_picker(
            "Sort by",
            choices,
            names.index(self.state.sort_order) if self.state.sort_order in names else 0,
        )

    async def action_export(self) -> None:
        if self._progress:
            self.show_status("The list is still loading")
        elif not (infos := self.list.items):
            self.show_status("No conversation to export")
        else:
            dialog = ExportDialog(self, [info.id for info in infos])
            await dialog.prompt_for_scope(has_shared=not all(info.is_private for info in infos))

    async def action_run_judge(self) -> None:
        await self.context.screens.judge_conversations({info.id for info in self.list.items})

    async def action_browse(self) -> None:
        await self.context.screens.show_notes()

    def build_heading(self) -> Heading:
        state, total = self.state, len(self.state.infos)
        badges = [make_ui_run("not yet judged by me", "badge")] if state.only_unjudged else []
        badges += [make_ui_run(f"/ {state.filter_text}", "badge")] if state.filter_text else []
        if state.sort_order != DEFAULT_SORT_ORDER:
            badges.append(make_ui_run(f"by {format_single_line(state.sort_order)}", "badge"))
        badges += [make_ui_run("◌ blind", "warning")] if self.context.is_blind else []
        badges += [make_ui_run(self._progress, "faint")] if self._progress else []
        badges.append(make_ui_run(f"judged {self._judged_count:,} of {total:,}", "muted"))
        count = format_count(total, "conversation")
        facts = (
            count if len(self.list.items) == total else f"{len(self.list.items):,} of {count}",
        )
        project = self.context.project
        names = (path.name for path in project.from_paths or [project.workspace.parent])
        return Heading(
            "All projects" if project.all_projects else ", ".join(names),
            facts,
            tuple(badges),
            self._judged_count / max(1, total),
        )

    def list_hints(self) -> list[Hint]:
        clear = ["cancel"] if self.state.filter_text or self.state.only_unjudged else []
        clear += [] if self.state.infos or self.context.project.from_paths else ["all_projects"]
        commands = ("search_all", "browse_all", "counts", "side_by_side", "sort", "unjudged")
        return self.build_hints("open", "filter", *clear, *commands, "back", "help")

    def get_tip(self) -> str:
        key = self.context.keymap.get_label("open")
        return f"Press `{key}` to open one. The notes here are model-labelled."
