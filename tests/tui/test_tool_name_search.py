"""A tool's name is a search hit."""

import pytest

from jp_review import Target
from jp_review.anchors.links import parse_link
from tests.support.driving import run_app
from tests.support.jp import SAMPLE_ENTRIES, make_tool_call, make_tool_result

NAME = "send_certificate"


@pytest.fixture
def conversation(jp, workspace):
    jp.create_conversation(title="Unrelated")
    entries = [
        *SAMPLE_ENTRIES,
        make_tool_call(NAME, id="c3", amount="100"),
        make_tool_result("sent", id="c3"),
    ]
    return workspace.conversation(jp.create_conversation(entries, title="Refund").id)


def test_grep_hit_can_be_labelled_and_sql_text_is_unchanged(conversation, cli):
    (hit,) = cli.json("grep", NAME)
    assert (hit["match"], hit["pointer"]) == (NAME, "/name")
    assert conversation.add({"verdict": "wrong"}, hit["link"]).quote == NAME
    query = f"SELECT text FROM events WHERE tool = '{NAME}' ORDER BY position"
    assert cli.json("query", query) == [{"text": "100"}, {"text": "sent"}]
    assert conversation.check() == []


async def test_hit_in_conversation_can_be_selected_and_labelled(conversation):
    async with run_app(conversation.id) as driver:
        await driver.press_keys("/", *NAME, "enter")
        assert "1 of 1" in driver.lines[-1] and f"name  {NAME}" in driver.text
        assert "timestamp" not in driver.text
        await driver.select_text(NAME)
        await driver.press_keys("1")
    assert [note.quote for note in conversation.notes()] == [NAME]


async def test_hit_in_all_conversations_can_be_labelled(conversation):
    async with run_app(size=(130, 30)) as driver:
        await driver.press_keys("ctrl+f", *NAME, "enter")
        assert "1 hit" in driver.lines[0]
        await driver.press_keys("1")
    assert [note.quote for note in conversation.notes()] == [NAME]


async def test_list_filters_match_tool_name(conversation):
    for quote in ("sent", "zebra"):
        conversation.add({"verdict": "wrong"}, Target(quote=quote))
    async with run_app(size=(130, 30)) as driver:
        await driver.press_keys("/", *NAME, "enter")
        assert "Refund" in driver.text and "Unrelated" not in driver.text
        await driver.press_keys("L", "/", *NAME, "enter")
        assert "1 note" in driver.lines[0]
    links = [parse_link(note.link) for note in conversation.notes()]
    async with run_app(links=links, size=(130, 30)) as driver:
        await driver.press_keys("/", *"fs_modify_file", "enter")
        assert "1 result" in driver.lines[0]
