"""Edits of different fields of one note merge, with or without the merge driver."""

import pytest

from jp_review import Filter, Target
from tests.support.git import commit_all, open_as_teammate, run_git
from tests.support.jp import read_directory_tree


@pytest.fixture(params=[True, False], ids=["driver", "conflict markers"])
def teammate(request, jp, workspace, conversation, tmp_path):
    run_git(jp.project, "init", "-q", "-b", "main")
    if request.param:
        workspace.git_setup()
    data = {"verdict": "check", "note": "first", "tags": ["old"]}
    conversation.add(data, Target(quote="all tests pass"), id="a")
    commit_all(jp.project)
    run_git(tmp_path, "clone", "-q", jp.project, "clone")
    return open_as_teammate(tmp_path / "clone")


def pull_changes(workspace, teammate, strategy):
    """Resolve each conflict as the manual says: save any note, and commit."""
    commit_all(workspace.path)
    commit_all(teammate.path)
    run_git(workspace.path, "pull", strategy, "--no-edit", teammate.path, "main", check=False)
    while run_git(workspace.path, "ls-files", "--unmerged"):
        conversation = workspace.conversation("last")
        conversation.remove(conversation.add({"note": "temporary"}))
        run_git(workspace.path, "add", "-A")
        command = "rebase" if strategy == "--rebase" else "merge"
        run_git(workspace.path, "-c", "core.editor=true", command, "--continue", check=False)


every_strategy = pytest.mark.parametrize("strategy", ["--rebase", "--no-rebase"])


@every_strategy
def test_tag_rename_and_text_edits_give_one_note(workspace, conversation, teammate, strategy):
    teammate.rename_tag("old", "new")
    for text in ("second", "third", "fourth"):
        conversation.edit("a", merge={"note": text})
        commit_all(workspace.path)
    pull_changes(workspace, teammate, strategy)
    (note,) = workspace.notes()
    assert (note.id, note.by) == ("a", "me")
    assert note.data == {"verdict": "check", "note": "fourth", "tags": ["new"]}
    assert (workspace.stats()[0].notes, workspace.check()) == (1, [])
    assert conversation.edit(note, merge={"verdict": "keep"}).tags == ["new"]


@every_strategy
def test_target_tags_and_evidence_merge(workspace, conversation, teammate, strategy):
    teammate_conversation = teammate.conversation("last")
    teammate_conversation.edit("a", target=Target(quote="red door"))
    for side, tag, quote in (
        (teammate_conversation, "x", "zebra"),
        (conversation, "y", "39 passed"),
    ):
        side.tag(tag, "a")
        side.attach("a", Target(quote=quote))
    conversation.untag("old", "a")
    pull_changes(workspace, teammate, strategy)
    (note,) = workspace.notes()
    assert (note.quote, sorted(note.tags)) == ("red door", ["x", "y"])
    assert sorted(item.quote for item in note.evidence) == ["39 passed", "zebra"]


@every_strategy
def test_edits_of_same_field_split(workspace, conversation, teammate, strategy):
    teammate.conversation("last").edit("a", merge={"note": "theirs"})
    conversation.edit("a", merge={"note": "ours"})
    pull_changes(workspace, teammate, strategy)
    assert sorted(note.data["note"] for note in workspace.notes()) == ["ours", "theirs"]


def test_merged_version_keeps_its_author_when_split_off(
    workspace, conversation, teammate, tmp_path
):
    run_git(tmp_path, "clone", "-q", workspace.path, "third-clone")
    third = open_as_teammate(tmp_path / "third-clone", "third")
    third.git_setup()
    teammate.conversation("last").edit("a", merge={"note": "theirs"})
    workspace.rename_tag("old", "new")
    pull_changes(workspace, teammate, "--no-rebase")
    third.conversation("last").edit("a", merge={"note": "third"})
    pull_changes(third, workspace, "--no-rebase")
    assert {note.data["note"]: note.by for note in third.notes()} == {
        "third": "me",
        "theirs": "other",
    }


def test_anchoring_general_note_merges_with_edit(workspace, conversation, teammate):
    conversation.add({"note": "first"}, id="b")
    commit_all(workspace.path)
    run_git(teammate.path, "pull", "-q")
    teammate.conversation("last").edit("b", target=Target(quote="zebra"))
    conversation.edit("b", merge={"note": "second"})
    pull_changes(workspace, teammate, "--no-rebase")
    assert [(n.quote, n.data) for n in workspace.notes() if n.id == "b"] == [
        ("zebra", {"note": "second"})
    ]
    assert workspace.check() == []


def test_purge_erases_both_edits_of_merged_note(workspace, conversation, teammate, own_user):
    teammate.rename_tag("old", "secret-tag")
    conversation.edit("a", merge={"note": "secret-text"})
    pull_changes(workspace, teammate, "--no-rebase")
    conversation.remove("a", purge=True)
    assert [note for note in workspace.notes(Filter(history=True)) if note.id == "a"] == []
    assert not any(
        b"secret-" in d for d in read_directory_tree(workspace.path / ".jp", own_user).values()
    )
