import json
import os
import shutil

import pytest

from jp_review import Target
from tests.support.driving import AppDriver, create_app, run_app
from tests.support.jp import make_assistant_message


@pytest.mark.parametrize(
    "change",
    ["save_as_new_jp", "toggle_archive", "replace_local_copy", "make_private", "set_title"],
)
async def test_view_reloads_after_each_directory_change(chat, conversation, change):
    async with run_app("last", size=(100, 50)) as driver:
        chat.append_events(make_assistant_message("Before"))
        await driver.wait_until("Before")
        await driver.select_text("single line")
        getattr(chat, change)(*["New name"] * (change == "set_title"))
        for word in ("After", "Later"):
            chat.append_events(make_assistant_message(word), directories=chat.directories[:1])
            await driver.wait_until(
                lambda word=word: word.encode() in driver.navigator.page.transcript.blocks[-1].data
            )
        conversation.add({"note": "from a script"}, Target(quote="all tests"))
        await driver.wait_until("from a script")
        assert (driver.selected_text, "New name" in driver.text) == (
            "single line",
            change == "set_title",
        )


@pytest.mark.parametrize("name", ["events.json", "annotations.json"])
async def test_partially_written_file_keeps_last_valid_view(jp, workspace, name):
    chat = jp.create_conversation(where=["shared"])
    workspace.conversation("last").add({"note": "my card"}, Target(quote="all tests"))
    path = chat.shared / name
    content = path.read_bytes()
    async with run_app("last", size=(110, 30)) as driver:
        path.write_bytes(content[:90])
        await driver.wait_until("⚠")
        assert name in driver.text.replace(" ", "").replace("\n", "")
        assert "my card" in driver.text
        assert path.read_bytes() == content[:90]
        path.write_bytes(content)
        await driver.wait_until(lambda: "⚠" not in driver.text)


async def test_deleted_conversation_stays_readable_with_warning(chat):
    async with run_app("last") as driver:
        chat.delete_directories()
        await driver.wait_until("no longer does")
        await driver.press_keys("s", "s", "1", "escape", ".")
        assert driver.cursor_text.startswith("Yes")


async def test_local_root_created_later_is_watched(jp):
    chat = jp.create_conversation(where=["shared"])
    shutil.rmtree(jp.local)
    async with run_app("last", size=(100, 50)) as driver:
        shutil.copytree(jp.shared, jp.local)
        for word in ("First", "Second"):
            chat.append_events(make_assistant_message(word), directories=[chat.local])
            await driver.wait_until(word)


async def test_follow_mode_shows_end_until_cursor_moves(jp):
    chat = jp.create_conversation([])
    async with run_app("last") as driver:
        assert "No entries yet" in driver.text
        await driver.press_keys("F")
        chat.append_events(*(make_assistant_message(f"Message {n}") for n in range(40)))
        await driver.wait_until("Message 39")
        await driver.press_keys("k")
        chat.append_events(make_assistant_message("Unseen"))
        await driver.wait_until(lambda: len(driver.navigator.page.transcript) == 41)
        assert driver.navigator.cursor.entry == 38


@pytest.mark.parametrize("key", ["L", "E", ">", "@", "O", "u"])
async def test_keys_work_after_conversation_is_deleted(chat, key):
    async with run_app("last") as driver:
        await driver.press_keys("s", "s", "1")
        chat.delete_directories()
        await driver.press_keys(key)
        await driver.wait_until("⚠")


async def test_watcher_starts_if_first_screen_is_left_immediately(conversation):
    async with create_app().run_test() as pilot:
        driver = AppDriver(pilot)
        await driver.press_keys("@")
        conversation.add({"note": "from a script"})
        await driver.wait_until("from a script")


async def test_polling_detects_writes_within_one_second(chat, monkeypatch):
    monkeypatch.setenv("WATCHFILES_FORCE_POLLING", "1")
    async with run_app("last", size=(100, 50)) as driver:
        for number, word in enumerate(("First", "Second", "Third")):
            chat.append_events(make_assistant_message(word))
            for directory in chat.directories:
                os.utime(directory / "events.json", (2e9, 2e9 + number / 10))
            await driver.wait_until(word)


async def test_external_edit_of_private_note_is_shown(jp, workspace):
    chat = jp.create_conversation(where=["local"])
    conversation = workspace.conversation(chat.id)
    conversation.add({"note": "before"}, Target(entry="@2"), id="p")
    chat.make_shared()
    conversation.add({"verdict": "keep"})
    async with run_app("last") as driver:
        conversation.edit("p", data={"note": "afterwards"})
        await driver.wait_until("afterwards")


async def test_cursor_on_deleted_entry_moves_to_previous_entry(jp):
    chat = jp.create_conversation(
        [make_assistant_message("one two three"), make_assistant_message("four five six")],
        where=["shared"],
    )
    async with run_app("last") as driver:
        await driver.press_keys("G", "0", "w")
        path = chat.shared / "events.json"
        path.write_text(json.dumps(json.loads(path.read_text())[:-1]))
        await driver.wait_until(lambda: "five" not in driver.text)
        assert driver.cursor_text == "@1"
