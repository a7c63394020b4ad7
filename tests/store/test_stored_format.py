"""Each directory in `fixtures` was written by the version that introduced it. Never regenerate."""

import json
import shutil
from pathlib import Path

import pytest

from jp_review import Filter, Workspace
from jp_review.project import Project
from tests.support.driving import run_app
from tests.support.jp import read_directory_tree

FIXTURES = Path(__file__).parent.parent / "fixtures"


def install_fixture(name, tmp_path):
    """Copy fixture `name` with its local copies, journal and drafts; return the project's path."""
    project = tmp_path / "project"
    shutil.copytree(FIXTURES / name / ".jp", project / ".jp")
    loaded_project = Project(project)
    for part, directory in {
        "local": loaded_project.user_directories.jp_data
        / "workspace"
        / loaded_project.workspace_id,
        "journal": loaded_project.user_directories.data / "journal" / loaded_project.storage_key,
        "state": loaded_project.user_directories.state / loaded_project.storage_key,
    }.items():
        if (FIXTURES / name / part).exists():
            shutil.copytree(FIXTURES / name / part, directory)
    return project


def add_note_to_each_conversation(project):
    for conversation in Workspace(project).conversations():
        conversation.add({"note": "later"}, conversation.entries()[1], id="later")


def test_format_1_loads_and_accepts_new_notes(tmp_path, cli):
    project = install_fixture("format-1", tmp_path)
    expected = json.loads((FIXTURES / "format-1/expected.json").read_text())["annotations"]
    for _ in range(2):
        rows = cli.json("list", "--history", "-w", project)["annotations"]
        assert [row for row in rows if row["id"] != "later"] == [
            row | {"private": False} for row in expected
        ]
        add_note_to_each_conversation(project)


IN_BOTH_FORMATS = {
    ("committed", "current", "in the checkout", False),
    ("private", "current", "second", True),
    ("private", "superseded", "first", True),
    ("removed", "removed", "removed", True),
    ("local", "current", "keep", True),
}
VERSIONS = {
    "format-1-local": {
        ("committed", "superseded", "an edit that git undid", True),
        ("journal", "current", "in the journal alone", True),
        ("by-hand", "current", "keep", True),
    },
    "format-2": {
        ("committed", "superseded", "an edit that git undid", False),
        ("journal", "set_aside", "in the journal alone", False),
        ("shared", "current", "check", False),
        ("twin-2", "current", "wrong", False),
        ("twin-3", "current", "wrong", False),
    },
}


@pytest.mark.parametrize("name", VERSIONS)
def test_local_copy_and_journal_load_and_are_not_published(tmp_path, name):
    project = install_fixture(name, tmp_path)
    for _ in range(2):
        assert {
            (note.id, note.status, *note.data.values(), note.private)
            for note in Workspace(project).notes(Filter(history=True))
            if note.id != "later"
        } == IN_BOTH_FORMATS | VERSIONS[name]
        add_note_to_each_conversation(project)
    tracked = b"".join(read_directory_tree(project).values())
    assert not any(text in tracked for text in (b"journal alone", b"git undid", b'"local"'))


def test_format_1_note_is_set_aside_after_save_marks_it_shared(tmp_path):
    project = install_fixture("format-1-local", tmp_path)
    add_note_to_each_conversation(project)
    for path in list(project.rglob("annotations*")):
        path.unlink()
    assert "committed" in [note.id for note in Workspace(project).notes(Filter(set_aside=True))]


@pytest.mark.parametrize("name", VERSIONS)
async def test_stored_draft_is_displayed(tmp_path, name):
    async with run_app(
        "jp-c17000000000", project=Project(install_fixture(name, tmp_path))
    ) as driver:
        assert "half a note" in driver.text
