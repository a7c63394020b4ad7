"""The task grid, and two trials side by side."""

import asyncio

import pytest

from jp_review import Target, Workspace
from jp_review.tui.notes.session import NoteSession
from tests.support.driving import run_app
from tests.support.jp import make_tool_call, make_user_message
from tests.support.trial_runs import build_trial, find_trial, load_project, write_run


@pytest.fixture
def project(repo):
    base = [build_trial(0, 0, 1), build_trial(1, 0, 1, ["1A", "aisle", 7]), build_trial(2, 0, 0)]
    candidate = [
        build_trial(0, 0, 1, answer="Done."),
        build_trial(1, 0, 0, ["1A", "window", 8]),
        build_trial(2, 0, 1),
        build_trial(3, 0, 0),
    ]
    return load_project(write_run(repo, "base", base), write_run(repo, "next", candidate))


def list_marked_texts(driver):
    """Return the texts on the screen that have the background of a differing value."""
    strips = driver.app.screen._compositor.render_strips()
    segments = [segment for strip in strips for segment in strip]
    colour = next(s.style.bgcolor for s in segments if s.text in ("window", "8"))
    return [segment.text for segment in segments if segment.style.bgcolor == colour]


async def test_grid_opens_regression_at_first_differing_call(project):
    async with run_app(project=project, size=(130, 30)) as driver:
        await driver.press_keys("|")
        rows = [line.strip("▌ ").split()[:4] for line in driver.lines if "Book flight" in line]
        assert rows[:2] == [["regressed", "1", "✓", "✗"], ["fixed", "2", "✗", "✓"]]
        await driver.press_keys("enter")
        assert "≠ 1 of 2" in driver.text and list_marked_texts(driver) == ["window", "aisle"]
        assert driver.find_text("seat  window")[1] == driver.find_text("seat  aisle")[1]
        await driver.press_keys("k", "space", "space")
        assert "≠ 2 of 2" in driver.text and list_marked_texts(driver)[-2:] == ["8", "7"]
        await driver.press_keys(">")
        assert "task 2 fixed" in driver.text and "0 differences" in driver.text
        await driver.press_keys("q", "G", "enter")
        assert len(driver.app.review_screen.views) == 1
        await driver.press_keys("|")
        assert "No other trial of this task" in driver.text


async def test_sides_stack_and_evidence_points_across(project):
    workspace = Workspace(project)
    failed = find_trial(workspace, "next")
    async with run_app(failed.id, project=project, size=(119, 40)) as driver:
        await driver.press_keys("|", "v", "1", "x", "tab", "/", *"aisle", "enter", "+", "enter")
        assert driver.find_text("run=next")[1] + 10 < driver.find_text("run=base")[1]
        assert "“aisle”" in driver.text and "of the other side" in driver.text
        await driver.press_keys("g", "v", "3", "tab", "m", "X")
        assert driver.app.review_screen.views[1].state.navigator.cursor.pointer == "/arguments/seat"
        await driver.press_keys("q", "m", "X")
        assert driver.app.review_screen.views[1].state.navigator.cursor.pointer == "/arguments/seat"
    assert len(failed.notes()[0].cross_evidence) == 1
    assert [note.data for note in find_trial(workspace, "base").notes()] == [{"verdict": "keep"}]


async def test_key_after_back_sees_note_saved_on_the_closed_screen(project, monkeypatch):
    reload_notes = NoteSession.reload_notes

    async def reload_after_delay(session):
        await asyncio.sleep(0.2)
        await reload_notes(session)

    failed = find_trial(Workspace(project), "next")
    async with run_app(failed.id, project=project) as driver:
        # Otherwise the file watcher could reload the notes first.
        monkeypatch.setattr(driver.view, "handle_file_changes", lambda changes: None)
        await driver.press_keys("|", "v", "1", "x", "tab", "/", *"aisle", "enter", "+", "enter")
        monkeypatch.setattr(NoteSession, "reload_notes", reload_after_delay)
        await driver.press_keys("q", "m", "X")
        assert len(driver.app.review_screen.views) == 2


async def test_other_side_follows_the_cursor_and_cycles_through_trials(repo):
    base = [build_trial(1, 0, 1, [1, 2, 3]), build_trial(1, 1, 0, [1, 2, 4])]
    candidate = write_run(repo, "next", [build_trial(1, 0, 0, [0, 1, 2, 4])])
    project = load_project(write_run(repo, "base", base), candidate)
    failed = find_trial(Workspace(project), "next")
    async with run_app(failed.id, project=project, size=(130, 30)) as driver:
        await driver.press_keys("|")
        assert "reward=1 · trial=0 · run=base" in driver.text and "only here" in driver.text
        await driver.press_keys("J", "J", "J")
        own, other = (view.state.navigator for view in driver.app.review_screen.views)
        assert own.page.transcript.kinds[own.cursor.entry] == "call"
        assert other.cursor.entry == own.cursor.entry - 2
        await driver.press_keys("|")
        assert "reward=0 · trial=1 · run=base" in driver.text and "≠ 1 of 1" in driver.text


async def test_both_sides_reload(jp):
    chats = [jp.create_conversation([make_user_message("Go"), make_tool_call(x=1)]) for _ in "ab"]
    async with run_app(chats[0].id, size=(130, 30)) as driver:
        await driver.press_keys("|")
        assert "0 differences" in driver.text and "● live" not in driver.text
        chats[1].append_events(make_tool_call(id="c2", x=2))
        await driver.wait_until("1 difference ")
        chats[0].append_events(make_tool_call(id="c2", x=2))
        await driver.wait_until("0 differences")
        assert "● live" in driver.text


async def test_notes_panel_appears_with_the_first_note(conversation):
    async with run_app(conversation.id, size=(160, 30)) as driver:
        assert not driver.view.panel.display
        conversation.add({"verdict": "wrong"}, Target(quote="zebra"))
        await driver.wait_until(lambda: driver.view.panel.display)


async def test_judging_and_the_list_follow_the_chosen_schema(conversation, workspace):
    workspace.schemas.register("policy", {"properties": {"grade": {"enum": ["fine", "poor"]}}})
    conversation.add({"outcome": "pass"}, schema="eval.quality")
    async with run_app(size=(130, 30)) as driver:
        assert "judged 1 of 1" in driver.text
        await driver.press_keys("enter", "S", *"policy", "enter", "q")
        assert "judged 0 of 1" in driver.text
        await driver.press_keys("enter", "=", "2")
        assert "poor" in driver.lines[0]
        await driver.press_keys("q", "f")
        assert "judged 1 of 1" in driver.text and "You have judged them all" in driver.text
