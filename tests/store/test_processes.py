"""Other writers, crashes and full disks, with real processes."""

import errno
import itertools
import json
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from jp_review import StorageError, Target, Workspace
from jp_review.project import Project
from jp_review.sources.catalog import list_conversations
from jp_review.sources.jp.directories import StorageRoots
from tests.support.jp import make_assistant_message

WRITER = """
import sys
from jp_review import Target, Workspace
conversation = Workspace(sys.argv[1]).conversation("last")
for n in range(50):
    conversation.add({"note": f"{sys.argv[2]} {n}"}, Target(entry=f"@{n % 11 + 1}"))
"""
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def test_concurrent_writers_in_two_worktrees_keep_all_notes(jp, chat, tmp_path):
    worktrees = [jp.project, shutil.copytree(jp.project, tmp_path / "worktree")]
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, worktrees[n % 2], str(n)]) for n in range(8)
    ]
    assert [writer.wait() for writer in writers] == [0] * 8
    for worktree in worktrees:
        notes = Workspace(worktree).notes()
        assert (len({note.data["note"] for note in notes}), notes.set_aside_count) == (200, 200)


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def run_with_fault(action, fault, step):
    """Run `action` in a child whose system call number `step` calls `fault`; return its status."""

    def run_child():
        calls = itertools.count()

        def wrap_with_fault(original):
            return lambda *args, **kwargs: (
                fault() if next(calls) == step else original(*args, **kwargs)
            )

        for name in ("open", "fsync", "replace", "rename", "chmod"):
            setattr(os, name, wrap_with_fault(getattr(os, name)))
        try:
            action()
        except StorageError:
            os._exit(3)
        os._exit(0 if next(calls) <= step else 4)

    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    process.join()
    return process.exitcode


def assert_valid_json(jp):
    for path, data in jp.read_files().items():
        if not path.name.startswith(".") and path.suffix.startswith(".json"):
            for text in data.splitlines() if path.suffix == ".jsonl" else [data]:
                json.loads(text)


@pytest.mark.parametrize("fault", [kill_process, fill_disk])
@pytest.mark.parametrize("change", ["add", "edit", "move", "private"])
def test_fault_at_each_save_step_keeps_notes(jp, workspace, fault, change):
    for step in itertools.count():
        chat = jp.create_conversation(
            where=["local"] if change == "private" else ["local", "shared"]
        )
        conversation = workspace.conversation(chat.id)
        conversation.add(
            {"note": "old"}, None if change == "move" else Target(entry="@2"), id="old"
        )
        chat.append_events(make_assistant_message("new words"))
        if change == "private":
            chat.make_shared()
        arguments = {
            "edit": {"note": "old", "data": {"note": "edited"}},
            "move": {"note": "old", "target": Target(quote="new words")},
        }.get(change)

        def save_change(conversation=conversation, arguments=arguments):
            if arguments:
                conversation.edit(**arguments)
            else:
                conversation.add({"note": "new"}, Target(quote="new words"), id="new")

        status = run_with_fault(save_change, fault, step)
        assert status in (0, 3, 4, -signal.SIGKILL)
        assert_valid_json(jp)
        notes = {note.id: note for note in Workspace().conversation(chat.id).notes()}
        assert notes["old"].data["note"] in ("old", "edited")
        if status in (0, 4):
            assert "new" in notes or notes["old"].data["note"] == "edited" or change == "move"
        save_change()
        assert conversation.check() == []
        conversation.add({"note": "any save"})
        assert not [path for directory in chat.directories for path in directory.glob(".*")]
        chat.delete_directories()
        if status == 0:
            assert step > 12
            return


def test_file_size_limit_leaves_files_unchanged(jp, chat, conversation):
    before = jp.read_files()

    def save_change():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        conversation.add({"note": "x" * 5000}, Target(entry="@2"))

    assert run_with_fault(save_change, kill_process, 10**6) == 3
    assert jp.read_files() == before


def test_fork_is_atomic(jp, conversation):
    conversation.add({"note": "kept"}, Target(entry="@2"))
    for step in itertools.count(0, 2):
        status = run_with_fault(conversation.fork, kill_process, step)
        for directories in StorageRoots(Project(jp.project)).list_all_directories().values():
            for directory in directories:
                assert {"events.json", "metadata.json", "annotations.json"} <= {
                    p.name for p in directory.path.iterdir()
                }
        if status == 0:
            assert len(list_conversations(Project(jp.project))) > 1
            return
