import threading
from contextlib import ExitStack

import pytest

from jp_review import Filter, Target
from jp_review.core.locks import LOCK_FILE_NAME, acquire_lock
from tests.support.driving import run_app
from tests.support.jp import make_assistant_message, make_config_delta

CLAIM = Target(quote="all tests pass")


def list_quotes_and_data(conversation):
    return [(note.quote, note.data) for note in conversation.notes()]


async def test_note_on_selection_persists_across_restart(conversation):
    async with run_app("last") as driver:
        await driver.select_text("all tests pass")
        await driver.press_keys(
            "a", *"two weree", "backspace", *" skipped", "shift+tab", "1", "enter", "g", "j"
        )
        assert driver.cursor_text.startswith("Does it")
    assert list_quotes_and_data(conversation) == [
        ("all tests pass", {"verdict": "wrong", "note": "two were skipped"})
    ]
    async with run_app("last") as driver:
        x, y = driver.find_text("all tests pass")
        assert driver.lines[y + 1].startswith("┗━ ✗ wrong · two were skipped · you")
        styles = [driver.app.screen.get_style_at(x + offset, y) for offset in (-1, 0, 13, 14)]
        assert [bool(style.underline) for style in styles] == [False, True, True, False]


@pytest.mark.parametrize("keys", [":6 w v }", ":4 j w v j", ":2 w v . e"])
async def test_range_persists_across_restart(conversation, keys):
    goto_keys, *selection_keys = keys.split()
    async with run_app("last") as driver:
        await driver.press_keys(*goto_keys, "enter", *selection_keys)
        span = driver.navigator.span
        await driver.press_keys("2")
    async with run_app("last") as driver:
        await driver.press_keys("m", "c")
        assert driver.navigator.span == span


async def test_digit_sets_and_replaces_own_verdict(conversation):
    conversation.add(
        {"verdict": "keep"}, Target(quote="Does it handle empty tables now?"), author="judge"
    )
    async with run_app("last") as driver:
        await driver.press_keys("s", "s", "1", "i", *"why", "enter", "s", "s", "2", "s", "s", "9")
        assert "no verdict 9" in driver.text
    assert [note.data for note in conversation.notes()] == [
        {"verdict": "keep"},
        {"verdict": "check", "note": "why"},
    ]


async def test_annotate_without_selection_targets_entry_or_conversation(
    conversation,
):
    async with run_app("last") as driver:
        await driver.press_keys("J", "J", "a", *"entry", "enter", "A", *"whole", "enter")
    assert [(n.scope, n.quote, n.data["note"]) for n in conversation.notes()] == [
        ("conversation", None, "whole"),
        ("entry", None, "entry"),
    ]


async def test_annotate_rejects_initial_configuration(jp):
    jp.create_conversation([make_config_delta({"a": 1}), make_assistant_message("Hi")])
    async with run_app("last") as driver:
        await driver.press_keys("a")
        assert "takes no notes" in driver.text


async def test_vim_dd_deletes_at_most_the_focused_note(conversation):
    for quote in ("all tests pass", "single line"):
        conversation.add({"verdict": "keep"}, Target(quote=quote))
    before = list_quotes_and_data(conversation)
    async with run_app("last") as driver:
        await driver.press_keys("3", "j", "d", "d")
        assert list_quotes_and_data(conversation) == before
        for focus_keys in (["m"], ["@"], ["L"]):
            await driver.press_keys(*focus_keys)
            await driver.press_keys("d", "d")
            assert len(list_quotes_and_data(conversation)) == 1, driver.text
            await driver.press_keys("u")
            assert list_quotes_and_data(conversation) == before


async def test_undo_and_redo_apply_one_own_change_at_a_time(conversation):
    conversation.add({"verdict": "keep"}, CLAIM)
    states = [list_quotes_and_data(conversation)]
    async with run_app("last") as driver:
        await driver.select_text("tests pass. The")
        for keys in (["1"], ["i", "x", "enter"], ["r", "v", "enter"], ["d"]):
            await driver.press_keys(*keys)
            states.append(list_quotes_and_data(conversation))
        assert len({str(state) for state in states}) == 4
        undo_steps = [("u", state) for state in states[-2::-1]]
        redo_steps = [("ctrl+r", state) for state in states[1:]]
        for key, expected in undo_steps + redo_steps:
            await driver.press_keys(key)
            assert list_quotes_and_data(conversation) == expected


async def test_undo_does_not_overwrite_concurrent_edit(conversation):
    async with run_app("last") as driver:
        await driver.press_keys("s", "s", "1")
        conversation.edit(conversation.notes()[0], data={"note": "theirs"})
        await driver.press_keys("u")
        assert "changed by someone else" in driver.text
    assert len(conversation.notes()) == 1


async def test_next_note_visits_in_order_and_unfolds(conversation):
    for quote in ("single line", "39 passed"):
        conversation.add({"verdict": "keep"}, Target(quote=quote))
    async with run_app("last") as driver:
        assert "✎ 1" in driver.text
        for key, expected in [
            ("m", "39 passed"),
            ("m", "single line"),
            ("m", "39 passed"),
            ("M", "single line"),
        ]:
            await driver.press_keys(key)
            assert driver.cursor_text.startswith(expected)
        assert "✎ 1" not in driver.text


async def test_panel_filters_and_jumps_to_note(conversation):
    conversation.add({"verdict": "keep", "note": "brief"}, Target(quote="single line"))
    conversation.add({"verdict": "wrong"}, CLAIM)
    async with run_app("last") as driver:
        await driver.press_keys("@")
        assert driver.find_text("“all tests pass”")[1] < driver.find_text("“single line”")[1]
        assert "★ 1 keep" in driver.text
        await driver.press_keys("/", *"brief", "enter")
        assert "“all tests pass”" not in driver.text
        await driver.press_keys("j", "enter", "l")
        assert driver.cursor_text.startswith("ingle line")
        await driver.press_keys("tab", "tab", "l", "@")
        assert (driver.cursor_text[:4], "“single line”" in driver.text) == ("ngle", False)


async def test_detached_note_is_reported_and_reanchored(chat, conversation):
    conversation.add({"verdict": "wrong"}, CLAIM)
    async with run_app("last") as driver:
        chat.replace_text("all tests", "most tests")
        await driver.wait_until("1 note detached: the quoted text has changed")
        await driver.press_keys("@", "r", "s", "j", "enter")
    assert list_quotes_and_data(conversation) == [("Yes: most tests pass.", {"verdict": "wrong"})]


async def test_blind_mode_hides_judge_label_until_span_is_labelled(conversation):
    conversation.add(
        {"outcome": "fail", "note": "spoiler"}, CLAIM, schema="eval.quality", author="judge"
    )
    async with run_app("last", size=(140, 30)) as driver:
        await driver.press_keys("B", "m", "i", "E", "L")
        assert not any(
            word in driver.text + driver.app.clipboard for word in ("✗ fail", "1 fail", "spoiler")
        )
        await driver.press_keys("q", "c")
        assert (driver.selected_text, "1 pass" in driver.lines[-1]) == ("all tests pass", True)
        await driver.press_keys("1")
        assert "spoiler" in driver.text
    judge_note, own_note = conversation.notes()
    assert (own_note.span_key, own_note.data) == (
        judge_note.span_key,
        {"outcome": "pass", "annotator": "me"},
    )


async def test_copy_text_link_and_notes(conversation):
    conversation.add({"note": "Fix this."}, Target(quote="zebra"))
    async with run_app("last") as driver:
        await driver.select_text("red car")
        await driver.press_keys("y")
        assert driver.app.clipboard == "red car"
        await driver.select_text("red car")
        await driver.press_keys("Y")
        assert conversation.text_at(driver.app.clipboard) == "red car"
        await driver.press_keys("E")
        assert "No such pattern: zebra\n```\n\nFix this." in driver.app.clipboard


async def test_digit_opens_form_if_required_field_is_missing(conversation, workspace):
    fields = {"grade": {"enum": ["a", "b"]}, "why": {"type": "string"}}
    workspace.schemas.register("strict", {"properties": fields, "required": ["why"]})
    async with run_app("last") as driver:
        await driver.press_keys("S", *"strict", "enter", "s", "s", "2")
        assert conversation.notes() == []
        await driver.press_keys(*"because", "enter")
    assert conversation.notes(Filter(schema="strict"))[0].data == {"grade": "b", "why": "because"}


async def test_private_note_is_marked_and_can_be_shared(jp, workspace):
    chat = jp.create_conversation(where=["local"])
    async with run_app("last") as driver:
        await driver.press_keys("s", "s", "1")
        assert "wrong · you · private" in driver.text
        chat.make_shared()
        await driver.press_keys("P")
        assert "private" not in driver.text
    assert len(chat.read_records(chat.shared)) == 1


async def test_panel_restores_and_dismisses_set_aside_notes(chat, conversation):
    for name in ("first", "second"):
        conversation.add({"note": name}, CLAIM)
    for path in chat.shared.glob("annotations*"):
        path.unlink()
    async with run_app("last", size=(140, 30)) as driver:
        assert "0 notes · 2 set aside" in driver.lines[0]
        await driver.press_keys("tab", "P", "G", "d")
        assert "set aside" not in driver.text
        await driver.press_keys("u")
        assert "1 note · 1 set aside" in driver.lines[0]
    assert [record["data"] for record in chat.read_records(chat.shared)] == [{"note": "first"}]


@pytest.mark.parametrize("keys", [["=", "1"], ["A", *"typed", "enter"]])
async def test_keys_work_while_save_waits_for_lock(jp, conversation, keys):
    async with run_app("last") as driver:
        with acquire_lock(jp.shared / LOCK_FILE_NAME):
            await driver.press_keys(*keys, "j")
            assert "Waiting for another jp-review" in driver.text
            assert driver.cursor_text.startswith("Does it")
        await driver.wait_until("1 note")
        await driver.wait_until(lambda: not driver.state.session.drafts)
    assert len(conversation.notes()) == 1


async def test_save_completed_during_undo_can_be_undone(jp, conversation):
    async with run_app("last") as driver:
        await driver.press_keys("=", "1")
        with ExitStack() as lock_stack:
            lock_stack.enter_context(acquire_lock(jp.shared / LOCK_FILE_NAME))
            await driver.select_text("all tests")
            await driver.press_keys("1")
            threading.Timer(0.1, lock_stack.close).start()
            await driver.press_keys("u")
        await driver.wait_until(lambda: not driver.state.session.has_deferred_save)
        await driver.press_keys("u", "u")
    assert conversation.notes() == []


async def test_keys_act_or_show_disabled_reason(conversation):
    conversation.add({"note": "old"}, CLAIM)
    async with run_app("last", size=(140, 30)) as driver:
        for key, reason in (("d", "No note has"), ("1", "Select some"), ("n", "Search with")):
            await driver.press_keys(key)
            assert reason in driver.lines[-1]
        await driver.press_keys("@")
        assert "“all tests pass”" not in driver.text
        await driver.press_keys("@", "O")
        assert "Outline" in driver.text
        await driver.press_keys("escape", "L", "H")
        assert "No earlier versions" in driver.lines[-1]
        await driver.press_keys("i", "ctrl+s", *"quality", "enter", "1", "enter")
    assert conversation.notes()[0].data == {"note": "old", "annotator": "me", "outcome": "pass"}


async def test_edit_keeps_id_of_note_removed_by_checkout(chat, conversation):
    note = conversation.add({"note": "first"}, CLAIM)
    async with run_app("last", size=(140, 30)) as driver:
        await driver.press_keys("m", "i", *" more")
        for path in chat.shared.glob("annotations*"):
            path.unlink()
        await driver.press_keys("enter")
        await driver.wait_until("Switch back to its branch")
        await driver.press_keys("enter")
    assert [(n.id, n.data) for n in conversation.notes()] == [(note.id, {"note": "first more"})]


async def test_note_list_counts_set_aside_notes_separately(chat, conversation):
    conversation.add({"note": "first"}, CLAIM)
    for path in chat.shared.glob("annotations*"):
        path.unlink()
    async with run_app("last", size=(140, 30)) as driver:
        await driver.press_keys("L")
        await driver.wait_until("0 notes · 1 set aside")
        assert "P put in checkout" in driver.text
