"""With `--all-projects`, a conversation uses the schemas of its own project."""

from pathlib import Path

import pytest

from jp_review import Target, Workspace
from jp_review.project import Project
from tests.support.driving import run_app
from tests.support.git import run_git
from tests.support.logs import SESSION_ID, ClaudeLogBuilder


def build_schema(*verdicts):
    return {"type": "object", "properties": {"verdict": {"enum": list(verdicts)}}}


@pytest.fixture
def other(repo, tmp_path):
    """Another project, whose schema `risk` differs from the current project's and has no tags."""
    run_git(tmp_path, "init", "-q", "other")
    ClaudeLogBuilder(tmp_path / "other").add_user_message("Go").add_answer("A zebra").write_log()
    Workspace().schemas.register("risk", build_schema("local", "remote"))
    workspace = Workspace(tmp_path / "other")
    workspace.schemas.register("risk", build_schema("low", "high"))
    return workspace


def run_with_all_projects(name=None):
    return run_app(name, project=Project.from_directory(Path(), all_projects=True))


def add_note(workspace, target=None):
    conversation = workspace.conversation(SESSION_ID)
    conversation.add({"verdict": "low"}, target, schema="risk", author="model")


def list_verdicts(workspace):
    return sorted(note.data["verdict"] for note in workspace.notes())


@pytest.mark.parametrize(
    ("name", "target", "keys"),
    [
        pytest.param(SESSION_ID, Target(quote="zebra"), ["m", "c", "2"], id="span"),
        pytest.param(SESSION_ID, None, ["tab", "c", "2"], id="conversation"),
        pytest.param(None, Target(quote="zebra"), ["L", "2"], id="notes list"),
        pytest.param(SESSION_ID, None, ["S", *"risk", "enter", "=", "2"], id="schema picker"),
    ],
)
async def test_verdict_uses_schema_of_owning_project(other, name, target, keys):
    add_note(other, target)
    async with run_with_all_projects(name) as driver:
        for key in keys:
            await driver.press_keys(key)
    assert list_verdicts(other) == ["high", "low"]


async def test_tagging_extends_schema_of_owning_project(other):
    add_note(other, Target(quote="zebra"))
    Workspace().schemas.extend("risk", "tags")
    async with run_with_all_projects(SESSION_ID) as driver:
        await driver.press_keys("m", "#", *"slow", "enter")
        assert "risk has no tags. Register" in driver.text
        await driver.press_keys("y")
    assert [list(note.tags) for note in other.notes()] == [["slow"]]
