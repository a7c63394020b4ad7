"""Other agents' logs in the app."""

from pathlib import Path

import pytest

from jp_review import Workspace
from tests.support import logs
from tests.support.driving import run_app
from tests.support.logs import SESSION_ID, ClaudeLogBuilder, encode_jsonl, write_file
from tests.support.terminal import start_program


@pytest.mark.parametrize("name", logs.LOG_BUILDERS)
def test_note_survives_log_append_move_and_deletion(repo, name):
    path = write_file(repo.parent / name, logs.LOG_BUILDERS[name](1))
    with start_program(path, until="zebra") as terminal:
        terminal.send_keys("/zebra\rve1")
        terminal.wait_for("✗ wrong · you")
        write_file(path, logs.LOG_BUILDERS[name](2))
        terminal.wait_for("number 2")
    path = path.rename(path.with_name("moved"))
    with start_program(path, until="✗ wrong · you") as terminal:
        terminal.wait_for("number 2")
    path.unlink()
    assert [note.quote for note in Workspace().notes()] == ["zebra"]


async def test_open_subagent_and_return(repo):
    session = ClaudeLogBuilder(repo).add_user_message("Go").add_call("c", "Agent", prompt="Look")
    session.add_result("c", "Found", toolUseResult={"agentId": "a1b2c3d4"}).write_log()
    child = (
        ClaudeLogBuilder(repo, isSidechain=True, agentId="a1b2c3d4")
        .add_user_message("Look")
        .add_answer("Deep down")
    )
    child.write_log(f"{SESSION_ID}/subagents/agent-a1b2c3d4")
    async with run_app() as driver:
        assert "↳ Look" in driver.text
        await driver.press_keys("enter", "J", "J")
        assert "o open subagent" in driver.text
        await driver.press_keys("o")
        assert "Deep down" in driver.text
        await driver.press_keys("q")
        assert (driver.cursor_text, driver.state.source.id) == ("@3", SESSION_ID)


async def test_keys_typed_during_loading_apply_to_full_log(repo):
    ClaudeLogBuilder(repo).add_exchanges(200).write_log()
    async with run_app("last") as driver:
        assert "turn 1/200" in driver.text
        driver.view.open_conversation(driver.state.source.copy_without_cache())
        assert not driver.state.is_complete
        await driver.press_keys("G")
        assert "number 200" in driver.text
    ClaudeLogBuilder(repo).add_exchanges(201).write_log()
    async with run_app("last") as driver:
        assert "↓ 5 new" in driver.text and "number 200" in driver.text


async def test_new_session_is_listed_and_rewind_is_marked(repo):
    async with run_app() as driver:
        assert "w all projects" in driver.text
        ClaudeLogBuilder(repo).add_user_message("One").add_answer("A").add_user_message(
            "Two"
        ).add_user_message("Three", parentUuid="u1").write_log()
        await driver.wait_until("wren-1")
        await driver.press_keys("enter")
        assert "Turn 2 · abandoned" in driver.text


async def test_sharing_note_confirms_before_publishing_transcript(repo):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    async with run_app("last") as driver:
        await driver.select_text("zebra")
        await driver.press_keys("1", "P")
        assert "Would copy 5 entries" in driver.text
        await driver.press_keys("n")
        assert not Path(".jp").exists()
        await driver.press_keys("P", "y")
    assert [note.private for note in Workspace().notes()] == [False]


async def test_note_can_be_saved_after_log_is_deleted(repo):
    path = ClaudeLogBuilder(repo).add_exchanges().write_log()
    async with run_app("last") as driver:
        await driver.select_text("zebra")
        path.unlink()
        await driver.press_keys("1")
    assert [note.quote for note in Workspace().notes()] == ["zebra"]


def test_directory_opens_as_list_and_reports_corrupt_file(repo):
    write_file("runs/set.jsonl", encode_jsonl({"messages": logs.build_chat(n)} for n in (1, 2)))
    write_file("runs/torn.json", b'{\n"messages": [')
    with start_program("runs", until="torn.json") as terminal:
        terminal.wait_for("2 conversations")
        terminal.send_keys("j\r")
        terminal.wait_for("number 2")
        assert "turn 1/2" in terminal.text
