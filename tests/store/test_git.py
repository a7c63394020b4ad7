"""The checkout defines which shared notes exist, after any git operation."""

import shutil

import pytest

from jp_review import ConflictError, Filter, NotFoundError, StorageError, Target, Workspace
from tests.support.git import commit_all, list_note_ids, open_as_teammate, run_git
from tests.support.jp import make_assistant_message, read_directory_tree

TARGET = Target(entry="@2")


def add_note(conversation, name, target=TARGET):
    return conversation.add({"note": f"<{name}>"}, target, id=name)


def list_stored_ids(chat):
    return [record["id"] for record in chat.read_records(chat.shared)]


def contains_text(directory, text):
    files = read_directory_tree(directory).items()
    return any(text.encode() in data for path, data in files if ".git" not in path.parts)


@pytest.fixture
def repository(jp, chat, workspace):
    run_git(jp.project, "init", "-q", "-b", "main")
    workspace.git_setup()
    commit_all(jp.project)
    return jp.project


@pytest.fixture
def teammate(repository, tmp_path):
    run_git(tmp_path, "clone", "-q", repository, "clone")
    teammate = open_as_teammate(tmp_path / "clone")
    teammate.git_setup()
    return teammate


def commit_and_pull(ours, teammate, strategy="--no-rebase", check=True):
    commit_all(ours.path)
    commit_all(teammate.path)
    run_git(ours.path, "pull", strategy, "--no-edit", teammate.path, "main", check=check)


def test_deleted_branch_does_not_change_files_on_main(repository, chat, conversation):
    add_note(conversation, "committed")
    commit_all(repository)
    run_git(repository, "switch", "-qc", "topic")
    conversation.remove("committed")
    add_note(conversation, "branch")
    commit_all(repository)
    run_git(repository, "switch", "-q", "main")
    run_git(repository, "branch", "-qD", "topic")
    add_note(conversation, "new")
    assert list_stored_ids(chat) == list_note_ids(conversation) == ["committed", "new"]
    assert [line["id"] for line in chat.read_history(chat.shared)] == ["committed", "new"]
    assert list_note_ids(conversation, set_aside=True) == ["branch"]
    assert chat.read_records(chat.local) == chat.read_records(chat.shared)


@pytest.mark.parametrize(
    "undo_command",
    [["revert", "--no-edit", "HEAD"], ["reset", "-q", "--hard", "HEAD~"], ["stash", "-u"]],
)
@pytest.mark.parametrize("author", ["me", "other"])
@pytest.mark.parametrize("is_copied_by_jp", [False, True])
def test_note_removed_by_git_is_not_rewritten(
    repository, chat, conversation, undo_command, author, is_copied_by_jp
):
    writer = conversation if author == "me" else open_as_teammate(repository).conversation(chat.id)
    add_note(writer, "undone")
    if undo_command[0] != "stash":
        commit_all(repository)
    if is_copied_by_jp:
        chat.replace_local_copy()
    run_git(repository, *undo_command)
    assert list_note_ids(conversation) == []
    add_note(conversation, "new")
    assert list_stored_ids(chat) == list_note_ids(conversation) == ["new"]
    assert not contains_text(repository, "undone")
    assert conversation.notes().set_aside_count == (author == "me")


def test_set_aside_note_is_reported_restored_and_dismissed(repository, chat, conversation, cli):
    first = conversation.add({"note": "first words"}, TARGET, id="a", author="a script")
    conversation.edit("a", data={"note": "second words"})
    add_note(conversation, "b")
    run_git(repository, "stash", "-u")
    listed = cli.json("list")
    assert (listed["annotations"], listed["set_aside_count"]) == ([], 2)
    assert [row["status"] for row in cli.json("list", "--set-aside")["annotations"]] == [
        "set_aside"
    ] * 2
    assert f"Note a in {chat.id} is set aside" in cli("check").out
    assert "2 notes set aside" in cli("stats").err
    assert cli.json("query", "SELECT count(*) n FROM annotations") == [{"n": 0}]
    with pytest.raises(ConflictError, match="set aside"):
        conversation.edit("a", data={"note": "no"})
    cli("rm", "last", "b")
    assert run_git(repository, "status", "--porcelain") == ""
    cli("restore", "last", "a")
    (restored,) = open_as_teammate(repository).notes()
    assert (restored.data["note"], restored.by, restored.at) == ("second words", first.by, first.at)
    assert not contains_text(repository, "first words")
    assert cli.json("list")["set_aside_count"] == 0


def test_edit_missing_from_checkout_is_superseded(repository, conversation):
    add_note(conversation, "a")
    commit_all(repository)
    conversation.edit("a", data={"note": "reset away"})
    run_git(repository, "reset", "-q", "--hard")
    versions = {note.data["note"]: note for note in conversation.notes(Filter(history=True))}
    assert {text: note.status for text, note in versions.items()} == {
        "<a>": "current",
        "reset away": "superseded",
    }
    conversation.edit("a", data={"note": "third"})
    assert not contains_text(repository, "reset away")
    assert conversation.restore(versions["reset away"]).data == {"note": "reset away"}


def test_project_notes_are_set_aside(repository, workspace):
    add_note(workspace.project, "a", None)
    run_git(repository, "stash", "-u")
    assert (list_note_ids(workspace), list_note_ids(workspace, set_aside=True)) == ([], ["a"])
    assert [note.id for note in workspace.project.restore_all()] == ["a"]


def test_notes_are_restorable_after_switch_to_branch_without_conversation(
    repository, jp, workspace, cli
):
    run_git(repository, "switch", "-qc", "topic")
    chat = jp.create_conversation(where=["shared"])
    commit_all(repository)
    for name in "ab":
        add_note(workspace.conversation(chat.id), name)
    run_git(repository, "switch", "-q", "main")
    assert chat.id not in cli("conversations").out
    assert list_note_ids(workspace, set_aside=True) == ["a", "b"]
    run_git(repository, "clean", "-qfd")
    assert "not in this checkout" in cli("restore", chat.id, "a", code=1).err
    cli("rm", chat.id, "b")
    run_git(repository, "switch", "-q", "topic")
    assert [note.id for note in workspace.conversation(chat.id).restore_all()] == ["a"]


def test_private_notes_are_not_written_to_older_branch(repository, chat, conversation):
    run_git(repository, "branch", "older")
    chat.make_private()
    commit_all(repository)
    add_note(conversation, "secret")
    run_git(repository, "switch", "-q", "older")
    add_note(conversation, "new")
    assert not contains_text(repository, "secret")
    assert [(note.id, note.private) for note in conversation.notes()] == [
        ("new", False),
        ("secret", True),
    ]


@pytest.mark.parametrize("move", ["retitle", "toggle_archive"])
def test_notes_in_orphaned_and_trashed_directory_are_restorable(
    jp, repository, workspace, teammate, move
):
    chat = jp.create_conversation(where=["shared"])
    commit_and_pull(teammate, workspace)
    old_directory = chat.shared
    add_note(workspace.conversation(chat.id), "uncommitted")
    directory = teammate.path / old_directory.relative_to(repository)
    moved = f"{chat.number}-new" if move == "retitle" else f".archive/{directory.name}"
    (directory.parent / ".archive").mkdir()
    directory.rename(directory.parent / moved)
    commit_all(teammate.path)
    run_git(repository, "pull", "-q", teammate.path, "main")
    assert list_note_ids(workspace, set_aside=True) == ["uncommitted"]
    (old_directory.parent / ".trash").mkdir()
    old_directory.rename(old_directory.parent / ".trash" / old_directory.name)
    conversation = workspace.conversation(chat.id)
    assert conversation.notes().set_aside_count == 1
    assert (
        [note.id for note in conversation.restore_all()]
        == list_note_ids(workspace)
        == ["uncommitted"]
    )
    conversation.remove("uncommitted", purge=True)
    assert not contains_text(repository, "<uncommitted>")


def test_notes_of_two_clones_merge_while_jp_appends(workspace, teammate, chat):
    for writer, quote in ((workspace, "all tests pass"), (teammate, "zebra")):
        writer.conversation("last").add({"verdict": "wrong"}, Target(quote=quote))
        writer.conversation("last").add({"outcome": "fail"}, schema="eval.quality")
        writer.project.add({"note": "hello"})
    chat.append_events(make_assistant_message("more"))
    chat.save_as_new_jp()
    assert ".jp-review" not in run_git(workspace.path, "status", "--porcelain", "-uall")
    commit_and_pull(workspace, teammate)
    assert sorted(note.by for note in workspace.notes()) == ["me"] * 3 + ["other"] * 3
    assert workspace.check() == []


@pytest.fixture
def conversations(workspace, teammate, conversation):
    """The user's conversation and a teammate's, with three notes in common."""
    for name in "abc":
        add_note(conversation, name)
    commit_and_pull(teammate, workspace)
    return conversation, teammate.conversation(conversation.id)


def list_note_texts(conversation):
    return sorted(note.data["note"] for note in conversation.notes())


def test_edits_and_removals_merge_without_loss(workspace, teammate, conversations):
    ours, theirs = conversations
    ours.edit("a", data={"note": "a mine"})
    theirs.edit("a", data={"note": "a theirs"})
    theirs.edit("b", data={"note": "b theirs"})
    ours.remove("b")
    theirs.remove("c")
    commit_and_pull(workspace, teammate)
    authors = {note.data["note"]: note.by for note in ours.notes()}
    assert authors == {"a mine": "me", "a theirs": "other", "b theirs": "me"}
    assert ours.notes().set_aside_count == 0


@pytest.mark.parametrize("strategy", ["--rebase", "--no-rebase"])
def test_repeated_conflicting_edits_split_once(
    workspace, teammate, conversations, strategy, tmp_path
):
    ours, theirs = conversations
    run_git(workspace.path, "worktree", "add", "-q", tmp_path / "second")
    for text in ("B1", "B2", "B3"):
        ours.edit("a", data={"note": text})
        commit_all(workspace.path)
    theirs.edit("a", data={"note": "A"})
    commit_and_pull(workspace, teammate, strategy)
    add_note(Workspace(tmp_path / "second").conversation(ours.id), "there")
    add_note(ours, "here")
    assert list_note_texts(ours) == ["<b>", "<c>", "<here>", "A", "B3"]


@pytest.mark.parametrize("purged_text", ["a mine", "a theirs"])
def test_purge_erases_both_notes_of_split(
    workspace, teammate, conversations, purged_text, own_user
):
    for writer, text in zip(conversations, ("a mine", "a theirs"), strict=True):
        writer.edit("a", data={"note": text})
    commit_and_pull(workspace, teammate)
    ours = conversations[0]
    ours.remove(
        next(note for note in ours.notes() if note.data["note"] == purged_text),
        purge=True,
    )
    assert list_note_texts(ours) == ["<b>", "<c>"]
    for text in ("<a>", "a mine", "a theirs"):
        assert not contains_text(workspace.path, text)
        assert not contains_text(own_user, text)


def test_check_fails_when_merge_restores_purged_text(workspace, teammate, conversations, cli):
    ours, theirs = conversations
    ours.remove("a", purge=True)
    theirs.edit("a", data={"note": "hunter2"})
    commit_and_pull(workspace, teammate)
    assert list_note_ids(ours, history=True) == ["b", "c"]
    assert "Note a in" in cli("check", code=1).out
    ours.remove("a", purge=True)
    assert (workspace.check(), contains_text(workspace.path, "hunter2")) == ([], False)


def test_purge_in_project_copy_does_not_affect_original(jp, chat, conversation, tmp_path):
    add_note(conversation, "a")
    copy = Workspace(shutil.copytree(jp.project, tmp_path / "copy")).conversation(chat.id)
    copy.remove("a", purge=True)
    add_note(conversation, "b")
    assert list_stored_ids(chat) == list_note_ids(conversation) == ["a", "b"]
    assert (list_note_ids(copy, history=True), conversation.check()) == (["b"], [])


@pytest.mark.parametrize("style", ["merge", "diff3", "zdiff3"])
def test_conflict_is_unchanged_by_load_and_merged_by_save(
    jp, chat, workspace, teammate, conversations, cli, style
):
    ours, theirs = conversations
    (jp.shared / ".gitattributes").unlink()
    run_git(jp.project, "config", "merge.conflictStyle", style)
    ours.edit("a", data={"note": "a mine"})
    theirs.edit("a", data={"note": "a theirs"})
    theirs.remove("c")
    add_note(ours, "mine")
    add_note(theirs, "theirs")
    commit_and_pull(workspace, teammate, check=False)
    before = jp.read_files()
    assert b"<<<<<<<" in before[chat.shared / "annotations.json"]
    expected = ["<b>", "<mine>", "<theirs>", "a mine", "a theirs"]
    assert list_note_texts(ours) == expected
    assert "git conflict" in cli("show", "last").err
    assert "git conflict" in cli("check", code=1).out
    assert jp.read_files() == before
    ours.add({"verdict": "keep"})
    assert sorted(record["data"]["note"] for record in chat.read_records(chat.shared)) == expected
    assert (workspace.check(), contains_text(jp.project, "<<<<<<<")) == ([], False)


def test_unparsable_conflict_blocks_save(jp, chat, conversation):
    path = chat.shared / "annotations.json"
    path.write_text("[\n<<<<<<< HEAD\n{\n=======\n>>>>>>> theirs\n]")
    before = jp.read_files()
    assert conversation.notes() == []
    with pytest.raises(ConflictError, match="our side of a git conflict"):
        add_note(conversation, "a")
    assert jp.read_files() == before


def test_manual_note_in_checkout_never_becomes_private(repository, chat, conversation):
    chat.write_records(
        [{"id": "hand", "schema_id": "urn:x", "data": 1}], [chat.shared], "annotations.general.json"
    )
    add_note(conversation, "a")
    assert [line["id"] for line in chat.read_history(chat.shared)] == ["a"]
    run_git(repository, "stash", "-u")
    assert list_note_ids(conversation) == []
    with pytest.raises(NotFoundError):
        conversation.share("hand")


def test_git_setup_is_idempotent(repository, workspace):
    config = (repository / ".git/config").read_text()
    assert workspace.git_setup() == []
    assert run_git(repository, "status", "--porcelain") == ""
    assert (repository / ".git/config").read_text() == config


def test_git_setup_requires_repository(workspace):
    with pytest.raises(StorageError, match="not in a git repository"):
        workspace.git_setup()


def test_tag_rename_keeps_authors_of_split_notes(workspace, teammate, conversations):
    for writer, text in zip(conversations, ("a mine", "a theirs"), strict=True):
        writer.edit("a", data={"note": text, "tags": ["old"]})
    commit_and_pull(workspace, teammate)
    assert workspace.rename_tag("old", "new") == 2
    authors = {note.data["note"]: note.by for note in conversations[0].notes(Filter(tag="new"))}
    assert authors == {"a mine": "me", "a theirs": "other"}
