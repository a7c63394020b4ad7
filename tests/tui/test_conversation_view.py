"""Two `ConversationView`s on one screen."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import pytest
from textual.containers import Horizontal

from jp_review import Target
from jp_review.sources.catalog import open_conversation
from jp_review.tui.conversation_view.view import ConversationView
from jp_review.tui.screens.base import ReviewScreen
from tests.support.driving import AppDriver, run_app
from tests.support.jp import make_assistant_message
from tests.support.mouse import post_click


class SplitScreen(ReviewScreen):
    def __init__(self, context, sources):
        super().__init__(context)
        self.views = [ConversationView(self, source) for source in sources]

    def build_body(self):
        return Horizontal(*self.views)

    def on_mount(self):
        self.views[0].focus_transcript()

    def build_heading(self):
        return self.active_view.build_heading()

    def list_hints(self):
        return self.active_view.list_hints()


@pytest.fixture
def chats(jp):
    return [
        jp.create_conversation([make_assistant_message(f"The {side} answer.")], title=side)
        for side in ("left", "right")
    ]


@pytest.fixture
def conversations(chats, workspace):
    return [workspace.conversation(chat.id) for chat in chats]


@asynccontextmanager
async def run_split_screen(
    chats,
) -> AsyncIterator[tuple[AppDriver, ConversationView, ConversationView]]:
    async with run_app(size=(160, 30)) as driver:
        context = driver.app.context
        sources = [open_conversation(context.project, chat.id) for chat in chats]
        await driver.app.push_screen(SplitScreen(context, sources))
        await driver.wait_until("The right answer.")
        yield driver, *driver.app.screen.views


def list_quotes(conversations):
    return [[note.quote for note in conversation.notes()] for conversation in conversations]


async def test_note_is_saved_in_focused_view(chats, conversations):
    async with run_split_screen(chats) as (driver, left, right):
        await driver.select_text("left")
        await driver.press_keys("1")
        assert list_quotes(conversations) == [["left"], []]

        post_click(driver.app, *driver.find_text("The right answer."))
        await driver.wait_until(lambda: driver.view is right)
        await driver.select_text("right")
        await driver.press_keys("a", *"typed in the form")
        assert driver.lines[0].startswith(" right")
        await driver.press_keys("enter")
        assert list_quotes(conversations) == [["left"], ["right"]]
        assert driver.view is right

        await driver.press_keys("u", "u")
        assert (left.state.note_count, right.state.note_count) == (0, 0)


async def test_cancel_and_fold_affect_only_focused_view(chats):
    async with run_split_screen(chats) as (driver, left, right):
        await driver.select_text("left")
        right.focus_transcript()
        await driver.select_text("right")
        await driver.press_keys("escape", "enter")
        assert left.state.navigator.selection and not right.state.navigator.selection
        assert left.state.page.get_fold(0) != right.state.page.get_fold(0)


@pytest.mark.parametrize("changed_index", [0, 1], ids=["focused", "unfocused"])
async def test_view_reloads_when_its_files_change(chats, conversations, changed_index):
    async with run_split_screen(chats) as (driver, *views):
        changed_view, other_view = views[changed_index], views[1 - changed_index]
        chats[changed_index].append_events(make_assistant_message("Appended later."))
        await driver.wait_until("Appended later.")
        conversations[changed_index].add({"note": "from a script"}, Target(quote="Appended"))
        await driver.wait_until("from a script")
        assert (len(changed_view.state.page.transcript), changed_view.state.note_count) == (2, 1)
        assert (len(other_view.state.page.transcript), other_view.state.note_count) == (1, 0)
