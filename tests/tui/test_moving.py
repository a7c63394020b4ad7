import pytest
from rich.style import Style

from jp_review import Target
from jp_review.tui.themes import get_role_styles
from tests.support.driving import run_app
from tests.support.jp import (
    SAMPLE_ENTRIES,
    make_assistant_message,
    make_config_delta,
    make_tool_call,
    make_tool_result,
    make_user_message,
)

GO_TO_ANSWER_KEYS = [":", "6", "enter"]
MANY_MESSAGES = [make_assistant_message(f"Message {n}") for n in range(60)]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("j", "Does it"),
        ("down", "Does it"),
        ("j j k", "Does it"),
        ("j up", "@1"),
        ("j l l", "es it"),
        ("j right right left", "oes it"),
        ("j l h h", "@1"),
        ("j w", "it handle"),
        ("j w w b", "it handle"),
        ("j e", "s it"),
        ("j $", "?"),
        ("j $ 0", "Does"),
        (". . )", "The fix"),
        (". . ) ) (", "The fix"),
        (". . }", "It is a red"),
        (". . } {", "Yes:"),
        ("J J", "@3"),
        ("J J J K", "@3"),
        (". .", "Yes:"),
        (". . ,", "Does it"),
        ("]", "@7"),
        ("G [", "@7"),
        ("G [ [", "@1"),
        ("G", "."),
        ("end", "."),
        ("G g", "@1"),
        ("G home", "@1"),
        ("!", "@9"),
        ("! %", "@10"),
        ("! % %", "@9"),
        (": 6 enter", "Yes:"),
        ("j ] ctrl+o", "Does it"),
        ("j ] ctrl+o ctrl+n", "@7"),
        ("/ r e d enter", "red\nfinished"),
        ("/ r e d enter n", "red door"),
        ("/ r e d enter N", "red car"),
        ("O s r c enter enter", "@9"),
    ],
)
async def test_key_moves_cursor(chat, keys, expected):
    async with run_app("last") as driver:
        await driver.press_keys(*keys.split())
        assert driver.cursor_text.startswith(expected)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("v", "Y"),
        ("v e", "Yes"),
        ("w w V", "Yes: all tests pass. The fix is a single line."),
        ("w w v e o b", ": all"),
        ("v e escape", None),
        ("v v", None),
        ("+ +", "Yes: all tests pass."),
        ("+ + -", "Yes"),
        ("v / f i x enter", "Yes: all tests pass. The f"),
        ("v e G ctrl+o", "Yes"),
        ("s escape", None),
        ("s k", "The fix is a single line."),
    ],
)
async def test_key_selects_text(chat, keys, expected):
    async with run_app("last") as driver:
        await driver.press_keys(*GO_TO_ANSWER_KEYS, *keys.split())
        assert driver.selected_text == expected


@pytest.mark.parametrize(
    ("down_key", "up_key", "min_entries"), [("ctrl+d", "ctrl+u", 4), ("pagedown", "pageup", 8)]
)
async def test_paging(jp, down_key, up_key, min_entries):
    jp.create_conversation(MANY_MESSAGES)
    async with run_app("last") as driver:
        await driver.press_keys(down_key, down_key)
        assert driver.navigator.cursor.entry >= 2 * min_entries
        assert "Message 0" not in driver.text
        await driver.press_keys(up_key, up_key, up_key)
        assert driver.cursor_text == "Message 0"


async def test_next_message_scrolls_into_view_at_first_word(jp):
    jp.create_conversation(
        [
            make_assistant_message("filler\n" * 22),
            make_assistant_message("\n\nFirst\n" + "more\n" * 8 + "Last"),
        ]
    )
    async with run_app("last") as driver:
        await driver.press_keys(".")
        assert (driver.cursor_text[:5], "Last" in driver.text) == ("First", True)
        await driver.press_keys(",")
        assert driver.cursor_text.startswith("filler")


async def test_folding(chat):
    async with run_app("last") as driver:
        await driver.press_keys(":", "5", "enter")
        assert "\n     finished in 0.4s" in driver.text
        await driver.press_keys("enter")
        assert "▾" not in driver.text
        await driver.press_keys("t")
        assert "package  parser" in driver.text
        await driver.press_keys("t", "T")
        assert (driver.text.count("▾"), "▾ Reasoning" in driver.text) == (1, True)


async def test_raw_view_makes_any_field_selectable(chat, conversation):
    async with run_app("last") as driver:
        await driver.press_keys(":", "4", "enter", "R", "j", "j", "j", "j", "V", "1")
    (note,) = conversation.notes()
    assert (note.record.target.pointer, note.quote) == ("/name", "cargo_test")
    async with run_app("last") as driver:
        await driver.press_keys("m")
        assert driver.cursor_text == "cargo_test"


async def test_search_unfolds_and_highlights_text_but_skips_configuration(jp):
    jp.create_conversation(
        [
            make_user_message("Zebra?"),
            make_config_delta({"a": "zebra"}),
            make_tool_call(),
            make_tool_result("x\n" * 50 + "a zebra") | {"metadata": {"a": "zebra"}},
        ]
    )
    async with run_app("last") as driver:
        await driver.press_keys("/", *"zebra")
        assert (driver.cursor_text, "2 of 2" in driver.text) == ("zebra", True)
        x, y = driver.find_text("a zebra")
        assert (
            driver.app.screen.get_style_at(x + 3, y).bgcolor
            == get_role_styles(driver.app).get_renderer(Style()).resolve_style(("hit",)).bgcolor
        )
        await driver.press_keys("escape")
        assert (driver.cursor_text, "▾" in driver.text) == ("Zebra?", False)
        await driver.press_keys("/", *"Zebra", "enter")
        assert "1 of 1" in driver.text
        await driver.press_keys("/", *"okapi", "enter")
        assert "No match" in driver.text


async def test_failure_pattern_finds_unflagged_failure(jp, configure):
    jp.create_conversation(
        [
            make_tool_call(),
            make_tool_result("```rs\nerror: Box<dyn Error>, // 1 failed\n```"),
            make_tool_call(),
            make_tool_result("3 passed, 1 failed"),
            make_tool_call(),
            make_tool_result("oops"),
        ]
    )
    async with run_app("last") as driver:
        await driver.press_keys("!")
        assert driver.cursor_text == "@3"
    configure('failure_pattern = "^oops"')
    async with run_app("last") as driver:
        await driver.press_keys("!")
        assert driver.cursor_text == "@5"


async def test_drag_selects_across_entries_and_click_focuses_note(chat, conversation):
    conversation.add({"note": "my card"}, Target(quote="single line"))
    async with run_app("last") as driver:
        await driver.pilot.mouse_down(offset=driver.find_text("red car"))
        await driver.pilot.hover(offset=driver.find_text("me the failure"))
        await driver.pilot.mouse_up(offset=driver.find_text("me the failure"))
        assert driver.selected_text == "red car.\n\nShow m"
        await driver.pilot.click(offset=driver.find_text("my card"))
        assert (driver.selected_text, driver.state.focused_item.note.data) == (
            None,
            {"note": "my card"},
        )


async def test_cursor_row_and_selection_survive_fold_resize_and_append(jp):
    chat = jp.create_conversation(
        [
            *SAMPLE_ENTRIES * 5,
            make_assistant_message("Stay right here, please."),
            *SAMPLE_ENTRIES * 5,
        ]
    )
    async with run_app("last") as driver:
        await driver.select_text("right here")
        row = driver.find_text("Stay")[1]
        await driver.press_keys("t")
        assert (driver.find_text("Stay")[1], driver.selected_text) == (row, "right here")
        await driver.pilot.resize_terminal(60, 28)
        chat.write_events(
            [{"type": "turn_start", "timestamp": "2020-01-01 00:00:00.0"}, *chat.events]
        )
        chat.append_events(make_assistant_message("new"))
        await driver.wait_until(lambda: len(driver.navigator.page.transcript) == 113)
        assert (driver.find_text("Stay")[1], driver.selected_text) == (row, "right here")


async def test_link_opens_with_quote_selected(conversation):
    (hit,) = conversation.grep("zebra")
    async with run_app(hit.link) as driver:
        assert driver.selected_text == "zebra"
        assert "▾ result" in driver.text


async def test_reopening_restores_position_and_marks_new_entries(jp, own_user):
    chat = jp.create_conversation(MANY_MESSAGES)
    async with run_app("last") as driver:
        await driver.press_keys("G", "k", "k", "0")
        row = driver.find_text("Message 57")[1]
    chat.append_events(make_assistant_message("Fresh"))
    async with run_app() as driver:
        assert "● new" in driver.text
        await driver.press_keys("enter")
        assert (driver.cursor_text, driver.find_text("Message 57")[1], "1 new" in driver.text) == (
            "Message 57",
            row,
            True,
        )
        await driver.press_keys("G")
        assert driver.find_text("new since you were here")[1] < driver.find_text("Fresh")[1]
    assert all(path.stat().st_mode & 0o077 == 0 for path in own_user.glob("state/jp-review/**/*"))


async def test_cancelled_or_cleared_search_keeps_previous_query(jp):
    jp.create_conversation(
        [
            make_user_message("Start"),
            make_assistant_message("one zebra"),
            make_assistant_message("an okapi"),
            make_assistant_message("zebra two"),
        ]
    )
    async with run_app("last") as driver:
        await driver.press_keys("/", *"zebra", "enter", "/", *"okapi", "escape", "n")
        assert driver.cursor_text == "zebra two"
        await driver.press_keys("/", "k", "backspace", "enter")
        assert driver.cursor_text == "zebra"
        await driver.press_keys("/", *"gnu", "enter")
        assert "next match" not in driver.text


async def test_reopening_restores_cursor_in_raw_field(jp):
    jp.create_conversation(
        [
            make_user_message("Start"),
            make_assistant_message("Hello") | {"metadata": {"a": "hidden"}},
        ]
    )
    async with run_app("last") as driver:
        await driver.press_keys("G", "R")
        while driver.cursor_text != "hidden":
            before = driver.navigator.cursor
            await driver.press_keys("j", "0")
            assert driver.navigator.cursor != before
    async with run_app("last") as driver:
        assert driver.cursor_text == "hidden"
