from decimal import Decimal

import pytest
from textual import events
from textual.geometry import Region

from jp_review import Target
from tests.support.driving import run_app
from tests.support.jp import make_assistant_message

RUBRIC = {
    "type": "object",
    "$defs": {"level": {"oneOf": [{"const": 1, "title": "Low"}, {"const": 2, "title": "High"}]}},
    "properties": {
        "level": {"$ref": "#/$defs/level", "title": "Severity", "default": 1},
        "note": {"type": "string", "description": "Say why."},
        "safe": {"type": "boolean"},
        "score": {"type": "number", "minimum": 0, "maximum": 10},
        "tags": {"type": "array", "items": {"enum": ["x", "y", "z"]}},
        "files": {"type": "array", "items": {"type": "string"}},
        "cost": {"type": "object", "properties": {"usd": {"type": "integer"}}},
        "extra": {},
    },
    "required": ["level"],
}
LARGE_SIZE = (120, 60)


@pytest.fixture
def rubric(workspace, configure):
    workspace.schemas.register("rubric", RUBRIC)
    configure('schema = "rubric"')


async def test_every_control_type(conversation, rubric):
    async with run_app("last", size=LARGE_SIZE) as driver:
        await driver.press_keys("A")
        assert all(
            text in driver.text
            for text in ("Severity *", "● Low", "○ High", "Say why.", "from 0 up to 10")
        )
        await driver.press_keys("a", "ctrl+j", "b", "shift+enter", "c")
        await driver.press_keys("tab", "2", "tab", *".5", "tab", "3", "right", "space")
        await driver.press_keys(
            "tab", "f", "ctrl+j", "g", "tab", "7", "tab", *"[null]", "tab", "right", "enter"
        )
    assert conversation.notes()[0].data == {
        "level": 2,
        "note": "a\nb\nc",
        "safe": False,
        "score": 0.5,
        "tags": ["x", "z"],
        "files": ["f", "g"],
        "cost": {"usd": 7},
        "extra": [None],
    }


async def test_field_error_is_shown_until_corrected(conversation, rubric):
    async with run_app("last", size=LARGE_SIZE) as driver:
        await driver.press_keys("A", "tab", "tab", *"11x", "tab", "enter")
        assert driver.find_text("✗ must be a number")[1] == driver.find_text("score")[1] + 1
        await driver.press_keys("backspace")
        await driver.wait_until("11 is greater than the maximum of 10")
        await driver.press_keys("backspace", "enter")
    assert conversation.notes()[0].data == {"level": 1, "score": 1}


async def test_empty_note_is_not_saved(conversation):
    async with run_app("last") as driver:
        await driver.press_keys("A", "enter")
        assert "needs verdict or note" in driver.text
    assert conversation.notes() == []


EDGE_CASE_DATA = {
    "zz": {"unknown": 2**70},
    "score": Decimal("1.10"),
    "note": "a\r\nb\x1b ",
    "tags": ["z", "x"],
}
EDGE_CASE_DATA |= {"level": 2, "files": ["", "a\nb"], "cost": {}, "extra": None}


@pytest.mark.parametrize(
    ("schema", "data"),
    [("rubric", EDGE_CASE_DATA), ("urn:unknown", EDGE_CASE_DATA), ("urn:unknown", "text")],
)
async def test_saving_unchanged_note_writes_nothing(jp, conversation, rubric, schema, data):
    conversation.add(data, Target(entry="@2"), schema=schema)
    before = jp.read_files()
    async with run_app("last", size=LARGE_SIZE) as driver:
        await driver.press_keys("m", "i", "tab", "enter")
        assert "No change" in driver.text
    assert jp.read_files() == before


async def test_editing_one_field_preserves_others(conversation, rubric):
    conversation.add(EDGE_CASE_DATA, Target(entry="@2"), schema="rubric")
    async with run_app("last", size=LARGE_SIZE) as driver:
        await driver.press_keys("m", "i", "tab", "1", "enter")
    assert repr(conversation.notes()[0].data) == repr(EDGE_CASE_DATA | {"safe": True})


async def test_switching_schema_keeps_shared_fields(conversation):
    async with run_app("last") as driver:
        await driver.press_keys("A", *"kept", "shift+tab", "3", "ctrl+s", *"quality", "enter")
        assert ("Outcome *" in driver.text, "kept" in driver.text) == (True, True)
        await driver.press_keys("ctrl+s", *"review", "enter")
        assert "● keep" in driver.text
        await driver.press_keys("ctrl+s", *"quality", "enter", "enter", "2", "enter")
    assert conversation.notes()[0].data == {"note": "kept", "annotator": "me", "outcome": "fail"}


async def test_form_does_not_hide_quote_at_80_by_24(jp, rubric):
    jp.create_conversation([make_assistant_message("filler\n" * 40 + "first line\nlast line")])
    async with run_app("last", size=(80, 24)) as driver:
        await driver.press_keys("G", "V", "k", "o", "a")
        assert (
            driver.find_text("first line")[1] + 1
            == driver.find_text("› last line")[1]
            < driver.find_text("New note")[1]
        )


async def test_draft_survives_escape_reload_and_restart(chat, conversation):
    async with run_app("last") as driver:
        await driver.select_text("single line")
        await driver.press_keys("a", *"half")
        chat.append_events(make_assistant_message("more"))
        await driver.wait_until(lambda: len(driver.navigator.page.transcript) == 12)
        await driver.press_keys(*" a", "escape")
        assert "✎ draft · half a" in driver.text
        await driver.press_keys("a", *" note")
    assert conversation.notes() == []
    async with run_app("last") as driver:
        assert "You left a draft here: “half a note”" in driver.text
        await driver.press_keys("d", "u", "m", "a", "!", "enter")
        assert "draft" not in driver.text
    assert [(note.quote, note.data) for note in conversation.notes()] == [
        ("single line", {"note": "half a note!"})
    ]


async def test_unmodified_form_leaves_no_draft(chat, own_user):
    async with run_app("last") as driver:
        await driver.press_keys("A", "escape")
    assert not list(own_user.glob("state/**/drafts/*"))


async def test_conflicting_edit_is_rejected_and_text_is_kept(conversation):
    note = conversation.add({"note": "old"}, Target(entry="@2"))
    async with run_app("last") as driver:
        await driver.press_keys("m", "i", *" mine")
        conversation.edit(note, data={"note": "theirs"})
        await driver.press_keys("enter")
        assert ("It now says “theirs”" in driver.text, "old mine" in driver.text) == (True, True)
        assert conversation.notes()[0].data == {"note": "theirs"}
        conversation.remove(note.id)
        await driver.press_keys("enter")
        assert "add yours as a new note" in driver.text
        await driver.press_keys("enter")
    assert [n.data for n in conversation.notes()] == [{"note": "old mine"}]


async def test_detached_draft_can_be_reanchored(chat, conversation):
    async with run_app("last") as driver:
        await driver.select_text("single line")
        await driver.press_keys("a", *"precious")
        chat.replace_text("single line", "whole file")
        await driver.press_keys("enter")
        assert "Not saved" in driver.text
        await driver.wait_until("whole file")
        await driver.press_keys("escape", "@", "r", "s", "s", "enter", "a", "enter")
    assert [(n.quote[:4], n.data) for n in conversation.notes()] == [("Does", {"note": "precious"})]


async def test_pasted_control_characters_are_escaped(conversation):
    async with run_app("last") as driver:
        await driver.press_keys("A")
        driver.app.post_message(events.Paste("a\rb\x1b[2J"))
        await driver.press_keys("enter")
    assert conversation.notes()[0].data == {"note": "a\nb␛[2J"}


async def test_each_digit_selects_its_option(conversation, workspace):
    workspace.schemas.register("nine", {"properties": {"grade": {"enum": list(range(1, 10))}}})
    async with run_app("last") as driver:
        await driver.press_keys("S", *"nine", "enter")
        for number in range(1, 10):
            await driver.press_keys("s", "s", str(number))
            assert conversation.notes()[0].data == {"grade": number}
            await driver.press_keys("i", str(10 - number), "enter")
            assert conversation.notes()[0].data == {"grade": 10 - number}


async def test_editor_start_failure_is_reported_and_text_is_kept(conversation, monkeypatch):
    monkeypatch.setenv("EDITOR", "'unclosed")
    async with run_app("last") as driver:
        await driver.press_keys("A", *"kept", "ctrl+g")
        assert "The editor cannot be started" in driver.text
        await driver.press_keys("enter")
    assert conversation.notes()[0].data == {"note": "kept"}


@pytest.mark.parametrize(("typed", "value"), [("-.5", -0.5), ("+.5", 0.5), ("+-5", None)])
async def test_number_input_parses_signs(workspace, conversation, typed, value):
    number = {"type": "object", "properties": {"n": {"type": "number"}}}
    workspace.schemas.register("signed", number)
    note = conversation.add({"n": 1}, schema="signed")
    async with run_app("last", size=LARGE_SIZE) as driver:
        await driver.press_keys("tab", "i", "backspace", *typed, "enter")
        assert ("must be a number" in driver.text) == (value is None)
    assert [(n.id, n.data["n"]) for n in conversation.notes()] == [(note.id, value or 1)]


async def test_removed_input_can_still_be_rendered(conversation):
    async with run_app("last") as driver:
        await driver.press_keys("A")
        text_input = driver.app.focused
        await driver.press_keys("escape")
        await driver.wait_until(lambda: not text_input.is_attached)
        assert [strip.text for strip in text_input.render_lines(Region(0, 0, 3, 1))] == ["   "]
