"""A yes/no verdict names its field, and is neutral unless the schema says which value is good."""

import pytest

from jp_review import InvalidInputError, Target
from tests.support.driving import run_app

YES_NO = {"enum": ["yes", "no"]}


def register_schema(workspace, field, key="bad_cancel"):
    workspace.schemas.register("policy", {"properties": {key: field}})


@pytest.mark.parametrize(
    ("field", "value", "expected", "tone"),
    [
        (YES_NO, "yes", "● bad_cancel: yes", "plain"),
        (YES_NO, "no", "● bad_cancel: no", "plain"),
        ({"enum": [True, False]}, True, "● bad_cancel: true", "plain"),
        ({"type": "boolean"}, True, "● bad_cancel: yes", "plain"),
        ({"type": "boolean", "x-good": False}, True, "✗ bad_cancel: yes", "bad"),
        (YES_NO | {"x-good": "no"}, "no", "✓ bad_cancel: no", "good"),
        (
            {"enum": ["yes", "no", "unsure"], "x-good": "no"},
            "unsure",
            "? bad_cancel: unsure",
            "warn",
        ),
        ({"enum": ["a", "b", "c"], "x-good": ["a", "b"]}, "b", "✓ b", "good"),
        ({"enum": ["pass", "fail"]}, "fail", "✗ fail", "bad"),
    ],
)
def test_commands_and_exports(conversation, workspace, cli, field, value, expected, tone):
    register_schema(workspace, field)
    conversation.add({"bad_cancel": value}, Target(quote="zebra"), schema="policy")
    for arguments in (["list"], ["list", "last"], ["show", "last"]):
        assert expected in cli(*arguments).out
    assert f"1. {expected[2:]} ·" in cli("export", "--to", "markdown").out.replace("\\", "")
    html = cli("export", "--to", "html").out
    assert f"<b>{expected}</b>" in html and f'class="card {tone}"' in html
    assert f'<tr class="{tone}"><th dir=auto>{expected}' in html


def test_register_rejects_unknown_good_value(workspace):
    with pytest.raises(InvalidInputError, match='x-good of bad_cancel is "No"'):
        register_schema(workspace, YES_NO | {"x-good": "No"})


@pytest.mark.parametrize(
    ("key", "expected"), [("bad_cancel", "● bad_cancel: yes"), ("long_name" * 6, "…: yes")]
)
async def test_every_screen_shows_field_and_value(
    configure, workspace, conversation, key, expected
):
    configure('conversation_schema = "policy"')
    register_schema(workspace, YES_NO, key)
    async with run_app(size=(80, 24)) as driver:
        await driver.press_keys("enter", "=", "1")
        assert expected in driver.lines[0]
        for keys in (["L"], ["q", "q"], ["C"]):
            await driver.press_keys(*keys)
            assert expected in driver.text and "✓" not in driver.text


async def test_list_shows_values_of_several_judges(configure, jp, workspace, conversation):
    register_schema(workspace, YES_NO)
    configure('conversation_schema = "policy"')
    for author, value in (("a", "yes"), ("b", "no")):
        conversation.add({"bad_cancel": value}, schema="policy", author=author)
    async with run_app(size=(130, 24)) as driver:
        assert "bad_cancel: yes no" in driver.text
