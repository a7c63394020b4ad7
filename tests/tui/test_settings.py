import json

import pytest

from jp_review import InvalidInputError, Target
from jp_review.tui.keys import bindings
from tests.support.driving import create_app, run_app
from tests.support.jp import make_assistant_message, make_tool_call, make_tool_result
from tests.support.texts import FORBIDDEN_CHARACTERS, MARKUP_SAMPLES, UNSAFE_TEXT


async def test_rebound_keys_apply_to_view_form_and_help(conversation, configure):
    configure(
        'name = "Q"\ntheme = "light"\n[keys]\nnext_turn = "ä,f2"\nannotate = "n"\nnext_hit = ""\n'
        'form_save = "ctrl+o"\nform_newline = "enter"\nverdict_1 = "&"'
    )
    async with run_app("last", size=(160, 50)) as driver:
        await driver.press_keys("]")
        assert driver.cursor_text == "@1"
        assert "n annotate" in driver.lines[-1]
        assert not driver.app.current_theme.dark
        await driver.press_keys("ä", "n", "x", "enter", "y", "ctrl+o", "s", "s", "&", "?")
        assert "ä f2      Next turn" in driver.text
    assert [(note.by, note.data) for note in conversation.notes()] == [
        ("Q", {"verdict": "wrong"}),
        ("Q", {"note": "x\ny"}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nmae = 'x'", "nmae: not a setting"),
        ("name = 3", "name: expected str"),
        ("theme = 'plaid'", "theme: there is no such theme"),
        ("failure_pattern = '('", "failure_pattern: .* is not a regular"),
        ("line_length = 3", "line_length: expected int >= 40"),
        ("[keys]\nnext_turn = 3", "keys.next_turn: expected str"),
        ("[keys]\nnext_trun = 'x'", "keys.next_trun: .*did you mean next_turn"),
        ("[keys]\nnext_turn = 'ctrl+nope'", "keys.next_turn: “ctrl\\+nope” is not a key"),
        ("[keys]\nnext_turn = 'n'", "keys.next_turn: n is also the key of next_hit"),
        ("name = ", "not valid TOML.*"),
    ],
)
def test_invalid_setting_error_names_key(chat, configure, text, message):
    configure(text)
    with pytest.raises(InvalidInputError, match=f"config.toml.*{message}"):
        create_app()


async def test_unknown_schema_setting_error_names_key(chat, configure, cli):
    configure('schema = "nope"')
    assert "schema: There is no schema nope" in cli("add", "last", "--data", "{}", code=1).err
    async with run_app("last", size=(200, 30)) as driver:
        await driver.press_keys("a")
        assert "schema: There is no schema nope" in driver.text


def test_default_keys_do_not_conflict():
    for context in bindings.CONTEXTS:
        keys = [key for binding in context for key in binding.key.split(",")]
        assert len(keys) == len(set(keys))


async def test_palette_and_footer_list_only_enabled_actions(conversation):
    conversation.add({"verdict": "keep"}, Target(entry="@2"))
    async with run_app("last") as driver:
        await driver.press_keys("ctrl+p", *"delete")
        assert ("Delete the focused" in driver.text, "d delete" in driver.text) == (False, False)
        await driver.press_keys("escape", "m")
        assert "d delete" in driver.lines[-1]
        await driver.press_keys("ctrl+p", *"delete", "enter", "ctrl+t")
        assert (conversation.notes(), driver.app.theme) == ([], "light")


async def test_untrusted_text_is_escaped_on_every_screen(jp, workspace):
    entries = [
        make_assistant_message(UNSAFE_TEXT),
        make_tool_call(UNSAFE_TEXT, path=UNSAFE_TEXT),
        make_tool_result(UNSAFE_TEXT, error=True),
    ]
    jp.create_conversation(entries, title=UNSAFE_TEXT)
    field = {"title": UNSAFE_TEXT, "description": UNSAFE_TEXT}
    fields = {UNSAFE_TEXT: field | {"enum": [UNSAFE_TEXT]}, "note": field | {"type": "string"}}
    workspace.schemas.register("odd", {"properties": fields})
    data = {UNSAFE_TEXT: UNSAFE_TEXT, "note": UNSAFE_TEXT}
    workspace.conversation("last").add(
        data, Target(entry="@1", quote=UNSAFE_TEXT), schema="odd", author=UNSAFE_TEXT
    )
    path = next(jp.shared.glob("conversations/*/annotations.json"))
    duplicates = [{"id": UNSAFE_TEXT, "schema_id": "s", "data": n} for n in (1, 2)]
    path.write_text(json.dumps(json.loads(path.read_text()) + duplicates))
    async with run_app(size=(160, 50)) as driver:
        for step in ["g", "enter t", "m i", "escape c", "escape O", "escape S", "escape R", "L"]:
            await driver.press_keys(*step.split())
            assert not set(driver.text) & set(FORBIDDEN_CHARACTERS), step
            assert all(text in driver.text for text in MARKUP_SAMPLES), step
