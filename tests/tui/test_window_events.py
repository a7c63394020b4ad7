"""Quitting from every state, mouse events outside the window, and tiny windows."""

import pytest
from textual import events

from jp_review import Target
from tests.support.driving import run_app
from tests.support.mouse import post_click, post_drag, post_mouse_event, post_resize

# The keys that lead from a conversation to each state.
STATES = {
    "conversation": [],
    "verdict question": ["="],
    "sentence question": ["s"],
    "search prompt": ["/"],
    "picker": ["ctrl+p"],
    "help": ["?"],
    "form": ["a"],
    "notes": ["L"],
    "search all": ["ctrl+f"],
    "counts": ["C"],
    "changed files": ["D"],
}
every_state = pytest.mark.parametrize("keys", STATES.values(), ids=STATES)


@pytest.fixture
def annotated_id(conversation):
    for quote in ("all tests pass", "red door"):
        conversation.add({"verdict": "wrong"}, Target(quote=quote))
    return conversation.id


@every_state
async def test_ctrl_q_quits(annotated_id, keys):
    async with run_app(annotated_id) as driver:
        await driver.press_keys(*keys)
        driver.send_keys("ctrl+q")
        await driver.wait_until(lambda: not driver.app.is_running or driver.app.return_code == 0)


async def test_ctrl_q_keeps_draft(chat):
    async with run_app(chat.id) as driver:
        driver.send_keys("a", *"half a thought", "ctrl+q")
        await driver.wait_until(lambda: driver.app.return_code == 0)
    async with run_app(chat.id) as driver:
        await driver.wait_until("You left a draft here: “half a thought”")


@pytest.mark.parametrize("key", ["a", "/", "L", "ctrl+f", "?"])
async def test_input_after_quit_is_ignored(annotated_id, key):
    async with run_app(annotated_id) as driver:
        driver.send_keys("q", key, key)
        post_resize(driver.app, 130, 40)
        await driver.wait_until(lambda: driver.app.return_code is not None)
    assert driver.app.return_code == 0


@every_state
async def test_mouse_outside_window_keeps_focus(annotated_id, keys):
    async with run_app(annotated_id) as driver:
        await driver.press_keys(*keys)
        focused = driver.app.focused
        for position in ((-1, -1), (100, 5), (5, 30), (9999, 9999)):
            post_drag(driver.app, (0, 0), position)
            post_click(driver.app, *position)
        driver.app.post_message(events.AppBlur())
        await driver.wait_until_idle()
        assert driver.app.focused is focused


async def test_list_keys_work_after_drag_released_outside_window(annotated_id):
    async with run_app(annotated_id) as driver:
        await driver.press_keys("L")
        post_drag(driver.app, driver.find_text("“all tests pass”"), (500, 500))
        await driver.press_keys("j")
        assert "2 of 2" in driver.text


async def test_double_click_opens_list_item(chat):
    async with run_app() as driver:
        position = driver.find_text("Empty tables")
        for _ in range(2):
            post_click(driver.app, *position)
        await driver.wait_until("That did not work.")


@every_state
async def test_tiny_windows_do_not_crash(annotated_id, keys):
    async with run_app(annotated_id, size=(4, 24)) as driver:
        await driver.press_keys(*keys)
        for size in ((1, 1), (2, 30), (3, 3), (5, 24), (80, 1), (80, 2), (100, 30)):
            post_resize(driver.app, *size)
            await driver.wait_until_idle()
        assert driver.app.is_running
        assert driver.text.strip()


async def test_reanchor_in_empty_conversation_does_not_crash(jp, workspace):
    conversation = workspace.conversation(jp.create_conversation([]).id)
    conversation.add({"verdict": "wrong"})
    async with run_app(conversation.id) as driver:
        await driver.press_keys("tab", "r", "enter")
        assert "No entries yet" in driver.lines[-1]


async def test_press_above_window_during_drag_does_not_crash(chat):
    async with run_app(chat.id) as driver:
        for y in (6, -500):
            post_mouse_event(driver.app, events.MouseDown, 10, y)
            await driver.wait_until_idle()
        assert driver.app.is_running


async def test_triple_click_in_picker_chooses_once(chat):
    async with run_app(chat.id) as driver:
        await driver.press_keys("S")
        position = driver.find_text("eval.quality")
        for _ in range(3):
            post_click(driver.app, *position)
        await driver.wait_until("New notes use eval.quality")
