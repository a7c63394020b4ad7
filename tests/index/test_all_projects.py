"""`--all-projects` lists every conversation, each as a part of its own project."""

import time
from pathlib import Path

import pytest

from jp_review import InvalidInputError, Workspace
from tests.support.driving import run_app
from tests.support.git import run_git
from tests.support.logs import ClaudeLogBuilder, build_chat, encode_jsonl, write_file


def write_session(directory, number, title):
    session = f"0000000{number}-0000-4000-8000-000000000000"
    log = ClaudeLogBuilder(directory, session).add_user_message(title).add_answer("A zebra")
    for record in log.records:
        record["timestamp"] = f"2026-0{number}-15{record['timestamp'][10:]}"
    return log.write_log()


@pytest.fixture
def other(repo, tmp_path):
    """Another repository, with a session in it and one in its worktree."""
    run_git(tmp_path, "init", "-q", "other")
    run_git(tmp_path / "other", "commit", "-q", "--allow-empty", "-m", "Start")
    run_git(tmp_path / "other", "worktree", "add", "-q", "../feature")
    write_session(tmp_path / "other/src", 1, "In other")
    write_session(tmp_path / "feature", 2, "In its worktree")
    return tmp_path / "other"


def list_projects(text=""):
    rows = Workspace(all_projects=True).overview(text)
    return {row["title"]: Path(row["project"]).name for row in rows}


def test_logs_belong_to_their_projects(repo, other, tmp_path, cli):
    write_session(repo, 3, "Here")
    write_session(tmp_path / "deleted", 4, "Gone")
    expected = {"In other": "other", "In its worktree": "other", "Here": "repo", "Gone": "deleted"}
    assert list_projects() == expected
    assert list_projects("project:deleted") == {"Gone": "deleted"}
    assert [row["title"] for row in Workspace().overview()] == ["Here"]
    assert "other 2026-01-15 " in cli("grep", "zebra", "--all-projects").out


def test_session_in_new_project_is_found(other, tmp_path):
    time.sleep(0.05)
    assert len(list_projects()) == len(list_projects()) == 2
    write_session(tmp_path / "new", 3, "New")
    assert list_projects()["New"] == "new"


def test_annotated_jp_project_and_dataset_are_listed(jp, chat, conversation, tmp_path, monkeypatch):
    conversation.add({"verdict": "keep"})
    dataset = write_file(tmp_path / "evals/rows.jsonl", encode_jsonl([build_chat()]))
    Workspace(dataset.parent, from_paths=dataset).conversations()[0].add({"verdict": "wrong"})
    monkeypatch.chdir(Path.home())
    assert sorted(list_projects().values()) == ["evals", "project"]
    assert sorted(note.data["verdict"] for note in Workspace(all_projects=True).notes()) == [
        "keep",
        "wrong",
    ]


def test_sharing_and_schemas_are_those_of_the_owning_project(repo, other):
    Workspace(other).schemas.register(
        "risk", {"type": "object", "properties": {"level": {"type": "integer"}}}
    )
    workspace = Workspace(all_projects=True)
    conversation = workspace.conversation("In other")
    conversation.add({"level": 3}, schema="risk")
    conversation.share(redact=False)
    assert (other / ".jp/transcripts").is_dir()
    assert not (repo / ".jp").exists()
    assert workspace.query("SELECT level FROM ann_risk").rows == [(3,)]
    assert workspace.stats()[0].groups[0].numbers["level"].mean == 3


def test_all_projects_excludes_from_paths(repo):
    with pytest.raises(InvalidInputError, match="not both"):
        Workspace(all_projects=True, from_paths=".")


async def test_empty_list_offers_all_projects(other):
    async with run_app() as driver:
        assert "w all projects" in driver.text
        await driver.press_keys("w")
        await driver.wait_until(lambda: "In its worktree" in driver.text)
        assert "All projects" in driver.text
        await driver.press_keys("ctrl+f", *"zebra", "enter", "2")
        assert "other · 2026-01-15 · In other" in driver.text
    assert len(Workspace(other).notes()) == 1


def test_workspace_sees_worktree_that_is_added_later(other, tmp_path):
    workspace = Workspace(other)
    write_session(tmp_path / "later", 3, "Later")
    assert len(workspace.overview()) == 2
    run_git(other, "worktree", "add", "-q", "../later")
    assert len(workspace.overview()) == 3


def test_log_without_existing_project_keeps_author_and_stays_out_of_current_one(repo, tmp_path):
    write_session(tmp_path / "deleted", 1, "Gone")
    log = ClaudeLogBuilder("relative/path").add_user_message("Relative")
    write_file(Path.home() / ".claude/projects/-relative/session.jsonl", encode_jsonl(log.records))
    assert list_projects() == {"Gone": "deleted", "Relative": "home"}
    assert Workspace(all_projects=True).conversation("Gone").add({"verdict": "keep"}).by == "me"


async def test_sort_column_is_shown_in_narrow_list(other):
    async with run_app(size=(80, 24)) as driver:
        await driver.press_keys("w")
        assert "Turns" not in driver.text
        await driver.press_keys("s", *"turns", "enter")
        assert "Turns" in driver.text


async def test_opening_lines_count_stale_test_commands(repo):
    log = ClaudeLogBuilder(repo).add_user_message("Fix it")
    log.add_call("a", command="pytest").add_result("a", "9 passed")
    log.add_call("b", "Edit", file_path="a.py", old_string="1", new_string="2").add_result("b", "")
    log.add_call("c", command="pytest -k one").add_result("c", "1 passed").write_log()
    async with run_app("last") as driver:
        await driver.wait_until("no edits since · 1 stale")
