"""The conversation list and the note list."""

import pytest

from jp_review import Filter, Target, Workspace
from tests.support.driving import run_app


@pytest.fixture
def three(jp):
    return [
        jp.create_conversation(title=title) for title in ("Gamma ray", "Beta blocker", "Alpha male")
    ][::-1]


async def test_rows_show_counts_flags_and_errors_and_update_live(jp, workspace):
    jp.create_conversation(title="Old").toggle_archive()
    jp.create_conversation(title="Mine", where=["local"])
    corrupt = jp.create_conversation(title="Broken", where=["shared"])
    (corrupt.shared / "events.json").write_text("[{")
    async with run_app() as driver:
        rows = [" ".join(line.split()) for line in driver.lines[3:6]]
        assert rows == [
            "▌ Broken ✗ events.json, line 1, column 3: the JSON is cut off",
            "Mine private one 2026-04-10 7s 1 –",
            "Old archived one 2026-04-10 7s 1 –",
        ]
        await driver.press_keys("enter")
        assert "⚠" in driver.text
        jp.create_conversation(title="Newcomer")
        workspace.conversation("Mine").add({"outcome": "fail"}, schema="eval.quality")
        await driver.wait_until("✗ fail")
        await driver.wait_until("judged 1 of 4")


async def test_judge_conversations_in_sequence(three, workspace):
    workspace.conversation("Beta").add({"outcome": "pass"}, schema="eval.quality")
    workspace.conversation("Gamma").add({"outcome": "pass"}, schema="eval.quality", author="judge")
    async with run_app() as driver:
        await driver.press_keys("f")
        assert ("Beta" in driver.text, "judged 1 of 3" in driver.text) == (False, True)
        await driver.press_keys("enter", "=", "2", ">", "<")
        assert "Alpha" in driver.lines[0]
        await driver.press_keys(">")
        assert "Gamma" in driver.lines[0]
        await driver.press_keys("=", "1", "=", "2", ">")
        assert ("✗ fail" in driver.lines[0], "No other conversation" in driver.text) == (True, True)
        await driver.press_keys("q")
        assert "You have judged them all" in driver.text
        await driver.press_keys("u", "u", "u")
        assert "in “Alpha male”" in driver.text
    assert len(workspace.notes(Filter(author="me"))) == 1


async def test_fuzzy_filter_and_next_previous_conversation(three):
    async with run_app() as driver:
        await driver.press_keys("/", *"btblk", "enter")
        assert ("Beta" in driver.text, "Alpha" in driver.text) == (True, False)
        await driver.press_keys("escape", "G", "enter", "<", "<", "<")
        assert ("Alpha" in driver.lines[0], "No more" in driver.text) == (True, True)
        await driver.press_keys("q")
        assert "▌ Alpha" in driver.text
        driver.send_keys("q")
        await driver.wait_until(lambda: driver.app.return_code == 0)


async def test_empty_workspace_shows_instructions(jp):
    async with run_app() as driver:
        await driver.press_keys("enter", "j")
        assert "No conversations yet" in driver.text
        await driver.press_keys("@")
        assert "No notes yet" in driver.text


@pytest.mark.parametrize(
    ("query", "note_count"),
    [
        ("", 19),
        ("rewound", 1),
        ("verdict=wrong", 4),
        ("schema:eval", 8),
        ("by:model-checker", 5),
        ("by:me", 3),
        ("status:removed", 1),
        ("schema:eval outcome=fail by:model-judge", 2),
        ("'all tests pass'", 2),
        ('"all tests pass"', 2),
        ("re'wou'nd", 0),
        ("rew\\ound", 0),
    ],
)
async def test_filter_notes_of_workspace(demo, query, note_count):
    project = Workspace(demo).project
    notes = [project.add({"note": str(n)}) for n in range(4)]
    project.remove(notes[0])
    async with run_app(project=demo) as driver:
        await driver.press_keys("@")
        await driver.press_keys("/", *query, "enter")
        assert f" {note_count} note" in driver.lines[0]


async def test_note_list_restores_version_and_jumps_to_target(conversation):
    note = conversation.add({"note": "first words"}, Target(quote="2 ignored"))
    conversation.edit(note, data={"note": "second thoughts"})
    async with run_app(size=(130, 30)) as driver:
        await driver.press_keys("@")
        assert all(text in driver.text for text in ("39 passed, 2 ignored", "✎ second thoughts"))
        await driver.press_keys("H", "enter")
        assert conversation.notes()[0].data == {"note": "first words"}
        await driver.press_keys("i", "!", "enter")
        assert "✎ first words!" in driver.text
        await driver.press_keys("enter")
        assert (driver.selected_text, driver.app.focused) == (
            "2 ignored",
            driver.view.transcript_view,
        )


async def test_note_list_expands_to_workspace_and_adds_project_note(three, workspace):
    workspace.conversation("Gamma").add({"note": "far away"}, Target(quote="zebra"))
    async with run_app("Alpha") as driver:
        await driver.press_keys("L")
        assert "No notes yet" in driver.text
        await driver.press_keys("w")
        await driver.press_keys("r", "g", "s", "s", "enter")
        assert driver.state.title == "Gamma ray"
        await driver.press_keys("L", "A", *"project wide", "enter")
    assert [(note.scope, (note.quote or "")[:4]) for note in workspace.notes()] == [
        ("project", ""),
        ("entry", "Does"),
    ]
