"""Shared notes that JP deletes by making a conversation local and then shared again."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jp_review import Target, Workspace
from tests.support.driving import run_app
from tests.support.git import commit_all, list_note_ids, open_as_teammate, run_git
from tests.support.jp import read_directory_tree


@pytest.fixture
def repository(jp, chat, conversation):
    """A repository whose last commit adds one note of the user and two of a teammate."""
    run_git(jp.project, "init", "-q", "-b", "main")
    commit_all(jp.project)
    conversation.add({"note": "secret"}, Target(entry="@2"), id="mine")
    teammate_conversation = open_as_teammate(jp.project).conversation(chat.id)
    teammate_conversation.add({"note": "anchored"}, Target(entry="@2"), id="t1")
    teammate_conversation.add({"note": "general"}, id="t2")
    commit_all(jp.project)
    return jp.project


def run_restore_command(message):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = message.partition("To restore, run: ")[2]
    subprocess.run(["sh", "-c", command], check=True, env=os.environ | {"PATH": path})


@pytest.mark.parametrize(
    "steps",
    [
        "local shared",
        "local shared stage",
        "local shared commit",
        "local commit shared commit commit",
        "local shared add",
        "local shared add commit",
        "local shared commit add commit",
        "local retitle shared commit",
        "local shared commit archive",
    ],
)
def test_check_prints_command_that_restores_notes(repository, chat, conversation, cli, steps):
    actions = {
        "local": chat.make_private,
        "shared": chat.make_shared,
        "stage": lambda: run_git(repository, "add", "-A"),
        "commit": lambda: commit_all(repository),
        "add": lambda: conversation.add({"note": "later"}, Target(entry="@2"), id="later"),
        "retitle": lambda: chat.set_title("New title"),
        "archive": chat.toggle_archive,
    }
    for step in steps.split():
        actions[step]()
    (message,) = cli.json("check", code=1)["problems"]
    assert message.startswith(f"3 shared notes in {chat.id} were deleted from the checkout.")
    assert conversation.check() == [message]
    run_restore_command(message)
    cli("check")
    expected = {"mine": "me", "t1": "other", "t2": "other"}
    expected |= {"later": "me"} if "add" in steps else {}
    assert {n.id: n.by for n in open_as_teammate(repository, "third").notes()} == expected
    commit_all(repository)
    cli("check")


def test_command_works_from_another_directory(repository, chat, workspace, monkeypatch, own_user):
    chat.make_private()
    chat.make_shared()
    monkeypatch.chdir(own_user)
    run_restore_command(*workspace.check())
    assert list_note_ids(workspace) == ["mine", "t1", "t2"]


def test_project_in_subdirectory_of_repository(jp, chat, conversation, workspace):
    run_git(jp.project.parent, "init", "-q")
    conversation.add({"note": "x"}, id="mine")
    run_git(jp.project, "add", ".")
    run_git(jp.project, "commit", "-qm", "Add a note")
    chat.make_private()
    chat.make_shared()
    run_restore_command(*workspace.check())
    assert list_note_ids(workspace) == ["mine"]


@pytest.mark.parametrize("is_purged_while_local", [False, True])
def test_command_does_not_restore_purged_note(
    repository, chat, conversation, is_purged_while_local
):
    steps = [chat.make_shared, lambda: conversation.remove("mine", purge=True)]
    chat.make_private()
    for step in reversed(steps) if is_purged_while_local else steps:
        step()
    run_restore_command(*conversation.check())
    assert (list_note_ids(conversation), conversation.check()) == (["t1", "t2"], [])
    assert not any(b"secret" in data for data in read_directory_tree(repository / ".jp").values())


def test_notes_deleted_with_duplicate_directory_are_reported(repository, chat, conversation):
    chat.set_title("Kept")
    before = read_directory_tree(chat.shared)
    open_as_teammate(repository).conversation(chat.id).add({"note": "x"}, id="t3")
    shutil.copytree(chat.shared, chat.shared.with_name(f"{chat.number}-other"))
    for path, data in before.items():
        path.write_bytes(data)
    commit_all(repository)
    chat.save_as_new_jp()
    run_restore_command(*conversation.check())
    assert list_note_ids(conversation) == ["mine", "t1", "t2", "t3"]


def test_restoring_own_note_does_not_hide_loss_of_others(repository, chat, conversation):
    chat.make_private()
    chat.make_shared()
    conversation.restore_all()
    commit_all(repository)
    assert conversation.check()[0].startswith("2 shared notes")


@pytest.mark.parametrize(
    "steps",
    [
        "retitle",
        "archive",
        "local",
        "older-branch",
        "purge",
        "remove local shared",
        "revert",
        "revert-without-commit",
        "retitle commit retitle-back commit revert-notes",
    ],
)
def test_no_false_report(repository, chat, conversation, workspace, steps):
    notes_commit = run_git(repository, "rev-parse", "HEAD").strip()

    def remove_notes(purge):
        for name in list_note_ids(conversation):
            conversation.remove(name, purge=purge)

    actions = {
        "retitle": lambda: chat.set_title("New title"),
        "retitle-back": lambda: chat.set_title("Chat"),
        "archive": chat.toggle_archive,
        "local": chat.make_private,
        "shared": chat.make_shared,
        "commit": lambda: commit_all(repository),
        "older-branch": lambda: run_git(repository, "switch", "-qc", "older", "HEAD~"),
        "purge": lambda: remove_notes(True),
        "remove": lambda: (remove_notes(False), commit_all(repository)),
        "revert": lambda: run_git(repository, "revert", "--no-edit", "HEAD"),
        "revert-without-commit": lambda: run_git(repository, "revert", "-n", "HEAD"),
        "revert-notes": lambda: run_git(repository, "revert", "--no-edit", notes_commit),
    }
    for step in steps.split():
        actions[step]()
        assert workspace.check() == []
    run_git(repository, "add", "-A")
    run_git(repository, "commit", "-q", "--no-edit", check=False)
    commit_all(repository)
    assert workspace.check() == []


@pytest.mark.parametrize("has_git_binary", [False, True])
def test_no_report_without_git(chat, conversation, workspace, monkeypatch, has_git_binary):
    conversation.add({"note": "x"})
    chat.make_private()
    chat.make_shared()
    if not has_git_binary:
        monkeypatch.setenv("PATH", "")
    assert workspace.check() == []


def test_git_process_count_is_bounded(repository, jp, workspace, monkeypatch, tmp_path):
    chats = [jp.create_conversation() for _ in range(6)]
    for chat in chats:
        workspace.conversation(chat.id).add({"note": "x"})
    commit_all(repository)
    for chat in chats:
        chat.make_private()
        chat.make_shared()
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    assert len(Workspace(author="me").check()) == 6
    assert trace.read_text().count("built-in: git") == 4


async def test_app_warns_until_notes_are_restored(repository, chat, conversation):
    async with run_app(chat.id, size=(80, 24)) as driver:
        assert "deleted" not in driver.text
        chat.make_private()
        chat.make_shared()
        await driver.wait_until("3 shared notes")
        assert "git restore" in " ".join(driver.text.split())
        run_restore_command(*conversation.check())
        await driver.wait_until(lambda: "3 shared notes" not in driver.text)
