"""Drafts keep typed text, and the most recently saved note or draft has the focus."""

import pytest

from jp_review import Target
from tests.support.driving import run_app
from tests.support.jp import read_directory_tree


@pytest.fixture
def note(conversation):
    return conversation.add({"note": "old"}, Target(quote="single line"))


@pytest.mark.parametrize("close_key", ["escape", "ctrl+c"])
async def test_delete_after_closing_edit_discards_only_draft(conversation, note, close_key):
    async with run_app("last") as driver:
        await driver.press_keys("m", "i", "x", close_key, "d")
        assert "draft" not in driver.text
    assert [n.data for n in conversation.notes()] == [{"note": "old"}]


async def test_conversation_verdict_receives_focus(conversation, note):
    async with run_app("last") as driver:
        await driver.press_keys("m", "=", "2", "i", *"why", "enter")
    assert [n.data["note"] for n in conversation.notes()] == ["why", "old"]


async def test_digit_adds_verdict_to_own_note_on_same_span(conversation, note):
    async with run_app("last") as driver:
        await driver.press_keys("m", "c", "1")
    assert [n.data for n in conversation.notes()] == [{"note": "old", "verdict": "wrong"}]


async def test_digit_on_draft_reopens_it_with_its_text(conversation, note):
    async with run_app("last") as driver:
        await driver.press_keys("m", "i", *" and more", "escape", "c", "1", "enter")
    assert [n.data for n in conversation.notes()] == [{"note": "old and more", "verdict": "wrong"}]


async def test_undo_and_redo_keep_newer_draft_text(chat):
    async with run_app("last") as driver:
        await driver.press_keys(
            "s", "s", "a", *"half", "escape", "d", "u", "m", "a", *" more", "escape"
        )
        await driver.press_keys("ctrl+r", "u")
        assert "half more" in driver.text


async def test_reanchoring_edit_draft_moves_note(conversation, note):
    async with run_app("last") as driver:
        await driver.press_keys("m", "i", "!", "escape", "r", "s", "s", "enter", "a", "enter")
    assert [(n.quote[:4], n.data) for n in conversation.notes()] == [("Does", {"note": "old!"})]


async def test_edit_of_externally_deleted_note_saves_new_note(chat, conversation, note):
    async with run_app("last") as driver:
        await driver.press_keys("m", "i", "!")
        chat.write_records([])
        await driver.press_keys("enter", "enter")
    assert [n.data for n in conversation.notes()] == [{"note": "old!"}]


async def test_draft_is_saved_after_other_process_removes_its_id(conversation):
    async with run_app("last") as driver:
        await driver.press_keys("A", *"mine", "escape", "a")
        conversation.remove(conversation.add({"note": "x"}, id=driver.state.focused_item.note.id))
        await driver.press_keys("enter")
    assert [n.data for n in conversation.notes()] == [{"note": "mine"}]


async def test_purge_discards_open_form(conversation, note, own_user):
    async with run_app("last") as driver:
        await driver.press_keys("m", "i", *" secret")
        conversation.remove(note, purge=True)
        await driver.press_keys("enter")
        assert "purged" in driver.text
    assert not any(b"secret" in data for data in read_directory_tree(own_user).values())


async def test_digit_focuses_missing_required_field(conversation, workspace):
    fields = {
        "fault": {"enum": ["a", "b"]},
        "why": {"type": "string"},
        "level": {"type": "integer"},
    }
    workspace.schemas.register("strict", {"properties": fields, "required": ["level"]})
    async with run_app("last") as driver:
        await driver.press_keys("S", *"strict", "enter", "s", "s", "2", "9", "enter")
    assert [n.data for n in conversation.notes()] == [{"fault": "b", "level": 9}]
