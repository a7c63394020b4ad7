"""One change in many conversations."""

import itertools
import os
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest

from jp_review import Filter, ReviewError, Target, Workspace
from jp_review.core.locks import LockTimeoutError
from jp_review.project import Project
from jp_review.services.tags import build_rename_jobs
from jp_review.store.bulk_save import count_changed_notes, save_each
from jp_review.store.transaction import lock_source
from tests.support import logs
from tests.support.git import commit_all, open_as_teammate, run_git
from tests.support.jp import read_directory_tree
from tests.support.terminal import JP_REVIEW

TAGGED = {"tags": ["old"]}


def test_rename_updates_shared_and_private_conversations(jp, workspace):
    for number in range(70):
        chat = jp.create_conversation(where=("local",) if number % 10 == 0 else ("local", "shared"))
        workspace.conversation(chat.id).add(TAGGED, Target(quote="all tests pass"))
    assert workspace.rename_tag("old", "new") == 70
    assert workspace.tags() == [("new", 70, 70)]
    assert sum(note.private for note in workspace.notes()) == 7
    assert not [
        path for path in read_directory_tree(jp.shared, jp.local) if path.name.startswith(".jp-")
    ]


def test_rename_continues_after_one_conversation_fails(jp, workspace):
    schema = {"properties": {"tags": {"type": "array", "items": {"enum": ["old"]}}}}
    workspace.schemas.register("strict", schema)
    for name in ("review-note", "strict", "review-note"):
        workspace.conversation(jp.create_conversation().id).add(TAGGED, schema=name)
    with pytest.raises(ReviewError, match="2 notes changed, and 1 conversation left unchanged"):
        workspace.rename_tag("old", "new")
    assert workspace.tags() == [("new", 2, 2), ("old", 1, 1)]


def test_rename_keeps_derived_ids(chat, conversation, workspace):
    chat.save_as_new_jp()
    conversation.add(TAGGED, Target(quote="all tests pass"))
    workspace.rename_tag("old", "new")
    added, renamed = chat.read_history()
    assert renamed["derived_ids"] == added["derived_ids"]
    chat.save_as_old_jp()
    assert [note.quote for note in conversation.notes(Filter(tag="new"))] == ["all tests pass"]


def test_teammate_renames_tag_without_original_log(repo):
    path = logs.write_file(repo.parent / "runs/chat.json", logs.LOG_BUILDERS["messages.json"](1))
    conversation = Workspace().conversation(path)
    conversation.add(TAGGED, Target(quote="number 1"))
    conversation.share()
    commit_all(repo)
    shutil.rmtree(path.parent)
    run_git(repo.parent, "clone", "-q", repo, "clone")
    teammate = open_as_teammate(repo.parent / "clone")
    assert teammate.rename_tag("old", "new") == 1
    assert teammate.tags() == [("new", 1, 1)]


def test_rename_finds_conversation_moved_after_planning(jp, workspace):
    retitled, shared = jp.create_conversation(), jp.create_conversation(where=["local"])
    for chat in (retitled, shared):
        workspace.conversation(chat.id).add(TAGGED)
    jobs = build_rename_jobs(Project.from_directory(jp.project), "old", "new").value
    retitled.set_title("Other")
    shared.make_shared()
    assert count_changed_notes(save_each(jobs)) == 2


def test_rename_records_derived_id_of_manual_note(chat, workspace):
    chat.save_as_new_jp()
    target, schema = {"entry": chat.events[5]["event_id"]}, ".jp/schemas/review-note/v2.json"
    chat.write_records([{"id": "byhand1", "target": target, "schema_id": schema, "data": TAGGED}])
    workspace.rename_tag("old", "new")
    chat.save_as_old_jp()
    assert [note.tags for note in workspace.notes()] == [["new"]]


def test_restore_records_derived_id_of_manual_evidence(chat, conversation, workspace):
    chat.save_as_new_jp()
    note = conversation.add(TAGGED, Target(quote="all tests pass"))
    (record,) = chat.read_records()
    record["data"]["evidence"] = [{"entry": chat.events[2]["event_id"]}]
    chat.write_records([record])
    conversation.remove(note.id)
    conversation.restore(note.id)
    chat.save_as_old_jp()
    assert workspace.check() == []


def test_rename_updates_conversation_with_malformed_events(chat, workspace):
    workspace.conversation(chat.id).add(TAGGED, Target(quote="all tests pass"))
    events = chat.events
    for directory in chat.directories:
        (directory / "events.json").write_text("[")
    assert workspace.rename_tag("old", "new") == 1
    chat.write_events(events)
    assert workspace.tags() == [("new", 1, 1)]


def test_killed_rename_completes_when_repeated(jp, workspace):
    chats = [jp.create_conversation() for _ in range(40)]
    workspace.add_batch({"conversation": chat.id, "data": TAGGED} for chat in chats)
    first = chats[0].shared / "annotations.general.json"
    with subprocess.Popen([*JP_REVIEW, "tag", "rename", "old", "new"]) as renaming_process:
        while b'"new"' not in first.read_bytes() and renaming_process.poll() is None:
            time.sleep(0.001)
        renaming_process.kill()
    workspace.rename_tag("old", "new")
    assert (workspace.tags(), workspace.check()) == ([("new", 40, 40)], [])


@pytest.mark.parametrize("call", ["chmod", "fsync"])
def test_interrupted_rename_leaves_no_temporary_files(jp, workspace, monkeypatch, call):
    workspace.add_batch(
        {"conversation": jp.create_conversation().id, "data": TAGGED} for _ in range(12)
    )
    calls, original = itertools.count(), getattr(os, call)

    def raise_interrupt(*arguments, **options):
        if next(calls) == 10:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(os, call, raise_interrupt)
        workspace.rename_tag("old", "new")
    assert not [
        path for path in read_directory_tree(jp.shared, jp.local) if path.name.startswith(".jp-")
    ]
    workspace.rename_tag("old", "new")
    assert workspace.tags() == [("new", 12, 12)]


def test_started_rename_uses_default_lock_timeout(jp, workspace):
    for where in (["local"], ["shared"]):
        workspace.conversation(jp.create_conversation(where=where).id).add(TAGGED)
    jobs = build_rename_jobs(Project.from_directory(jp.project), "old", "new").value

    def lock_temporarily(completed_count, total):
        if completed_count == 1:
            stack = ExitStack()
            stack.enter_context(lock_source(jobs[1].source, timeout=1))
            threading.Timer(0.2, stack.close).start()

    assert (
        count_changed_notes(save_each(jobs, timeout_seconds=0.02, progress=lock_temporarily)) == 2
    )


def test_lock_timeout_fails_remaining_jobs_without_retrying(jp, workspace):
    workspace.add_batch(
        {"conversation": jp.create_conversation().id, "data": TAGGED} for _ in range(3)
    )
    jobs = build_rename_jobs(Project.from_directory(jp.project), "old", "new").value
    with lock_source(jobs[0].source, timeout=1):
        outcomes = save_each(jobs, timeout_seconds=0.02)
    assert [outcome.source for outcome in outcomes] == [job.source for job in jobs]
    assert isinstance(outcomes[0].error, LockTimeoutError)
    assert all(outcome.error is outcomes[0].error for outcome in outcomes)
    assert workspace.tags() == [("old", 3, 3)]
