"""Finding, labelling, tagging and counting without leaving the app."""

import gc
import sys
import weakref
from pathlib import Path

import pytest

from benchmarks.terminal import Terminal
from jp_review import Filter, Target, Workspace
from jp_review.anchors.links import parse_link
from tests.support.driving import run_app
from tests.support.jp import (
    SAMPLE_ENTRIES,
    make_reasoning,
    make_tool_call,
    make_tool_result,
    make_turn_start,
    make_user_message,
)
from tests.support.terminal import JP_REVIEW, start_program


def list_own_notes(project):
    return Workspace(project).notes(Filter(author="me"))


def test_full_workflow_on_demo_in_terminal():
    with start_program("demo", until="Press Enter", size=(130, 40)) as terminal:

        def send_and_wait(keys, expected):
            terminal.send_keys(keys)
            terminal.wait_for(expected)

        # Notes on six conversations, in five groups.
        send_and_wait("\r", "Try it")
        for number, tag in enumerate(("claim", "loop", "skip", "guess", "slow", "claim")):
            send_and_wait(f"ss#{tag}\r", f"Tagged 1 note #{tag}")
            send_and_wait(">" if number < 5 else "q", "turn 1/" if number < 5 else "Conversation  ")
        send_and_wait("@", "#guess")
        send_and_wait("\t", "rename or merge")
        terminal.send_keys("j")
        send_and_wait("roverclaim\r", "Renamed to #overclaim on 2 notes")
        terminal.wait_for(lambda text: "#claim" not in text)
        send_and_wait("grweak-test\r", "into #weak-test")
        # Every failed test run, at one key each.
        send_and_wait("\x06failed: command:pytest\r", "2 hits")
        send_and_wait("11", "2 labelled by you")
        # A judge's disagreements.
        send_and_wait("C", "disagreements")
        send_and_wait("jjjjjj\r", "model-checker ≠ model-judge · 2 notes")
        send_and_wait("2", "2 of 2")
        send_and_wait("1", "2 labelled by you")


async def test_search_streams_hits_and_digit_labels_and_advances(demo):
    async with run_app(project=demo, size=(130, 40)) as driver:
        await driver.press_keys("ctrl+f", *'"all tests pass" role:assistant', "enter")
        assert ("2 hits" in driver.lines[0], driver.selected_text.lower()) == (
            True,
            "all tests pass",
        )
        await driver.press_keys("1")
        assert "2 of 2" in driver.lines[0]
        assert driver.state.title == "Round invoice totals to the cent"
        await driver.press_keys("f")
        assert "1 of 1" in driver.lines[0]
        await driver.press_keys("a", *"No run", "enter")
        assert "You have labelled them all" in driver.text
        await driver.press_keys("u", "u")
        assert "2 hits" in driver.lines[0]
        await driver.press_keys("enter", "escape", "k", "q", "q")
        assert "Conversation  " in driver.text
    assert list_own_notes(demo) == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("failed: agent:claude", "1 hit"),
        ("file:totals.py tool:edit", "2 hits"),
        ("re:ROUND_\\w+_UP model:wren role:call", "2 hits"),
        ("re:(", "not a regular expression"),
        ("role:nobody", "There is no role"),
        ("xyzzy", "Nothing matches"),
        ("tests tag:any", "Nothing matches"),
    ],
)
async def test_search_terms(demo, query, expected):
    async with run_app("last", project=demo, size=(130, 30)) as driver:
        await driver.press_keys("ctrl+f", *query, "enter")
        assert expected in driver.text


async def test_tag_marked_notes_and_undo_merge_in_one_step(demo):
    def count_notes_by_tag():
        return {row.tag: row.notes for row in Workspace(demo).tags()}

    for tag in count_notes_by_tag():
        for note in Workspace(demo).notes(Filter(tag=tag)):
            Workspace(demo).conversation(note.conversation).untag(tag, note.id)
    before = {note.id: note.by for note in Workspace(demo).notes()}
    async with run_app(project=demo, size=(130, 40)) as driver:
        await driver.press_keys("@", "space", "G", "space", "#", *"first", "enter")
        await driver.press_keys("k", "#", *"second", "enter")
        assert count_notes_by_tag() == {"first": 2, "second": 1}
        await driver.press_keys("tab", "enter")
        assert "2 notes" in driver.lines[0] and "tag:first" in driver.lines[0]
        await driver.press_keys("tab", "r", *"second", "enter")
        assert count_notes_by_tag() == {"second": 3}
        await driver.press_keys("u")
        assert count_notes_by_tag() == {"first": 2, "second": 1}
        await driver.press_keys("u", "u")
        assert count_notes_by_tag() == {}
    assert {note.id: note.by for note in Workspace(demo).notes()} == before


async def test_tagging_offers_to_extend_schema(conversation, workspace):
    workspace.schemas.register("mine", {"properties": {"ok": {"type": "boolean"}}})
    conversation.add({"ok": True}, Target(quote="zebra"), schema="mine")
    async with run_app("last") as driver:
        await driver.press_keys("m", "#", "x", "enter")
        assert "mine has no tags" in driver.text
        await driver.press_keys("y")
        assert conversation.notes()[0].tags == ["x"]
        await driver.press_keys("#", "enter")
    assert conversation.notes()[0].data == {"ok": True}


async def test_blind_mode_applies_to_results_counts_and_list(demo):
    Workspace(demo).conversation("last").add({"tags": ["giveaway"]}, Target(turn=1), author="judge")
    async with run_app(project=demo, size=(170, 40)) as driver:
        assert "✓" in driver.text
        await driver.press_keys("B")
        for keys in ([], ["@", "j", "j"], ["C"]):
            await driver.press_keys(*keys)
            assert not any(text in driver.text for text in ("giveaway", "✓", "✗ fail ", "✗ wrong"))


async def test_counts_group_and_open_matching_notes(demo):
    async with run_app(project=demo, size=(130, 40)) as driver:
        await driver.press_keys("C")
        assert driver.text.count("50%  15%–85%") == 6
        await driver.press_keys(*"jjjj", "enter")
        assert "pass · 4 notes" in driver.lines[0]
        await driver.press_keys("q", *"jjjj", "h", "enter")
        assert "model-checker: fail · model-judge: pass · " in driver.lines[0]
        await driver.press_keys("q", "tab", "tab")
        assert "by agent" in driver.lines[0] and "claude-code · 1 note" in driver.text


async def test_links_keep_order_and_unresolved_link_is_reported(conversation):
    links = [conversation.grep("zebra")[0].link, "jp://nowhere#x", f"jp://{conversation.id}"]
    async with run_app(links=list(map(parse_link, links)), size=(130, 30)) as driver:
        assert "not found" in driver.text
        await driver.press_keys("1", "1", "j", "2")
    assert [(note.quote, note.data) for note in conversation.notes()] == [
        (None, {"outcome": "fail", "annotator": "me"}),
        ("zebra", {"verdict": "wrong"}),
    ]


def test_open_results_from_pipe_and_sql(conversation):
    program = " ".join(JP_REVIEW)
    with Terminal(
        ["sh", "-c", f"{program} grep red -F json | {program} open --links -"]
    ) as terminal:
        terminal.wait_for("1 of 3")
        terminal.send_keys("1")
        terminal.wait_for("2 of 3")
    with start_program(
        "query", "--open", "SELECT link FROM events WHERE failed", until="1 of 1"
    ) as terminal:
        terminal.send_keys("2")
        terminal.wait_for("1 labelled by you")
    assert len(conversation.notes()) == 2


@pytest.mark.parametrize(
    ("query", "expected_titles"),
    [
        ("command:PyTest", ["Broken", "Passing"]),
        ("command:pytest failed:", ["Broken"]),
        ("command:pytest failed:no", ["Passing"]),
        ("tool:fetch failed:", ["Passing"]),
        ("role:reasoning", ["Thinking"]),
        ("failed:no", ["Thinking"]),
        ("role:user failed:no", ["Thinking"]),
        ("role:user tool:fetch", ["Passing"]),
    ],
)
async def test_list_filter_terms_match_same_step(jp, query, expected_titles):
    pytest_call = make_tool_call("bash", command="pytest -q")
    start = [make_turn_start(), make_user_message("Go")]
    jp.create_conversation(
        [*start, pytest_call, make_tool_result("no", error=True)], title="Broken"
    )
    fetch = [make_tool_call("fetch", "c2"), make_tool_result("no", "c2", error=True)]
    jp.create_conversation([*start, pytest_call, make_tool_result("fine"), *fetch], title="Passing")
    jp.create_conversation([*start, make_reasoning("Hm")], title="Thinking")
    async with run_app(size=(150, 20)) as driver:
        await driver.press_keys("/", *query, "enter")
        assert [
            name for name in ("Broken", "Passing", "Thinking") if name in driver.text
        ] == expected_titles


async def test_list_sorts_filters_and_previews(jp):
    jp.create_conversation(
        [*SAMPLE_ENTRIES, make_tool_call(), make_tool_result("no", error=True)], title="Worst"
    )
    jp.create_conversation(SAMPLE_ENTRIES[:6], title="Clean", labels={"reward": 1})
    async with run_app(size=(150, 20)) as driver:
        assert "reward" in driver.lines[2] and "Does it handle" in driver.text
        await driver.press_keys("s", *"fail", "enter")
        assert "Worst" in driver.lines[3]
        for query, title in (
            ("failed:no", "Clean"),
            ("file:table", "Worst"),
            ("reward=1", "Clean"),
        ):
            await driver.press_keys("escape", "/", *query, "enter")
            assert (title in driver.lines[3], driver.lines[4].strip()) == (True, "")


def test_invalid_schema_from_editor_is_kept_for_retry(conversation, workspace):
    script = Path("../editor.py").absolute()
    script.write_text(
        "import sys, pathlib\n"
        "path = pathlib.Path(sys.argv[1]); text = path.read_text()\n"
        "valid, invalid = text.replace('OOPS', ''), text.replace('good', 'fine') + 'OOPS'\n"
        "path.write_text(valid if 'OOPS' in text else invalid)\n"
    )
    with start_program("last", env={"EDITOR": f"{sys.executable} {script}"}) as terminal:
        terminal.send_keys("Smine\r")
        terminal.wait_for("Your text is kept")
        terminal.send_keys("Smine\x07")
        terminal.wait_for("New notes use mine")
    assert workspace.schemas.get("mine").verdict.options[0].value == "fine"


async def test_changed_files_show_net_diff_and_jump_to_call(demo):
    async with run_app("Round invoice", project=demo, size=(130, 30)) as driver:
        await driver.press_keys("D")
        assert "Changed  1 file +7 −1" in driver.text
        await driver.press_keys("j", "j")
        assert "No net diff" in driver.text
        await driver.press_keys("G", "enter")
        assert driver.cursor_text == "@12" and "+ CENT" in driver.text


async def test_attach_show_and_jump_to_evidence(conversation):
    conversation.add({"verdict": "wrong"}, Target(quote="all tests pass"))
    async with run_app("last") as driver:
        await driver.press_keys("m", "x", "/", *"2 ignored", "enter", "v", "e", "enter")
        assert "↳ @5 “2 ignored”" in driver.text and "↳ evidence" in driver.text
        await driver.press_keys("X")
        assert driver.cursor_text.startswith("2 ignored")
        await driver.press_keys("X")
        assert driver.cursor_text.startswith("all tests pass")
        await driver.press_keys("i", "!", "enter")
    assert [(len(note.evidence), note.data["note"]) for note in conversation.notes()] == [(1, "!")]


async def test_label_on_unreadable_result_does_not_target_previous_conversation(jp, workspace):
    chats = [jp.create_conversation(title=title) for title in ("First", "Second")]
    async with run_app(links=[parse_link(f"jp://{c.id}") for c in chats], size=(130, 30)) as driver:
        for directory in (chats[1].shared, chats[1].local):
            (directory / "events.json").write_text("[{")
        await driver.press_keys("j", "1")
    assert workspace.conversation(chats[0].id).notes() == []


async def test_blind_mode_hides_other_authors_tags_from_picker_and_filter(demo):
    async with run_app(project=demo, size=(130, 30)) as driver:
        await driver.press_keys("/", *"tag:weak-test", "enter")
        assert "Retry uploads" in driver.text
        await driver.press_keys("B")
        assert "Retry uploads" not in driver.text
        await driver.press_keys("escape", "enter", "s", "s", "#")
        assert "a new name" in driver.text and "weak-test" not in driver.text


async def test_closed_changed_files_screen_releases_transcript(jp):
    chat = jp.create_conversation()
    async with run_app("last") as driver:
        old_transcript = weakref.ref(driver.state.page.transcript)
        await driver.press_keys("D")
        closed_screen = driver.app.screen
        await driver.press_keys("q")
        chat.append_events(make_turn_start(), make_user_message("A later question"))
        await driver.wait_until(lambda: driver.state.page.transcript is not old_transcript())
        await driver.press_keys("G")
        gc.collect()
        assert (closed_screen.is_current, old_transcript()) == (False, None)


async def test_tag_pane_filter_is_case_sensitive(conversation):
    for tag in ("Flaky Test", "Flaky Test", "flaky test"):
        conversation.add({"tags": [tag]})
    async with run_app() as driver:
        await driver.press_keys("@")
        await driver.wait_until("3 notes")
        await driver.press_keys("tab", "enter")
        assert "2 notes" in driver.lines[0]


async def test_rename_to_prefix_of_other_tag_creates_tag_and_moves_cursor(conversation):
    for tag in ("a", "a", "b", "b", "needs review"):
        conversation.add({"tags": [tag]})
    async with run_app() as driver:
        await driver.press_keys("L")
        await driver.wait_until("5 notes")
        await driver.press_keys("tab", "r", *"needs", "enter")
        await driver.wait_until("#needs ")
        await driver.press_keys("r", *"c", "enter")
    assert [row.tag for row in Workspace().tags()] == ["b", "c", "needs review"]


async def test_note_list_has_own_help_and_keeps_conversation_list_cursor(demo):
    async with run_app(project=demo, size=(130, 40)) as driver:
        before = driver.app.screen.list.highlighted_item
        await driver.press_keys("L", "G", "?")
        assert "Label it and go on" in driver.text
        await driver.press_keys("escape", "q")
        assert driver.app.screen.list.highlighted_item == before
