"""The screen that shows one conversation."""

import asyncio

from textual.widget import Widget

from jp_review.services.types import Source
from jp_review.tui.context import AppContext
from jp_review.tui.conversation_view.view import ConversationView
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.conversation_list.state import ConversationListState
from jp_review.tui.widgets.bars import Heading, Hint


class ConversationScreen(ReviewScreen):
    def __init__(
        self,
        context: AppContext,
        list_state: ConversationListState,
        source: Source,
        link: str | None = None,
    ) -> None:
        super().__init__(context)
        self._list_state = list_state
        self.view = ConversationView(self, source, link)
        self.views = [self.view]

    def build_body(self) -> Widget:
        return self.view

    def on_mount(self) -> None:
        self.view.focus_transcript()
        self.update_bars()

    async def action_back(self) -> None:
        """Save the bookmark and mark the conversation as visited, then leave."""
        self.view.save_bookmark()
        self._list_state.mark_visited(self.view.state.source.id)
        await super().action_back()

    async def action_browse(self) -> None:
        await self.context.screens.show_notes(self.view.state.source)

    async def action_neighbour(self, step: int) -> None:
        """Open the next (`step` = 1) or previous (`step` = -1) conversation in the list."""
        list_state, current_id = self._list_state, self.view.state.source.id
        list_state.mark_visited(current_id)
        source = await asyncio.to_thread(list_state.find_adjacent_source, current_id, step)
        if source is not None:
            self.view.open_conversation(source)
        elif list_state.only_unjudged:
            self.show_status("No other conversation to judge")
        else:
            self.show_status("No more conversations")

    def build_heading(self) -> Heading:
        return self.view.build_heading()

    def list_hints(self) -> list[Hint]:
        return self.view.list_hints()

    def get_tip(self) -> str:
        get_label = self.context.keymap.get_label
        if self.view.state.navigator.selection is not None:
            return f"Now press a digit for a verdict, or `{get_label('annotate')}` to write a note."
        return (
            f"Try it: press `{get_label('sentence')}`, then the letter by a sentence, then a digit."
        )
