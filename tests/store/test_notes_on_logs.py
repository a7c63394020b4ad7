"""Notes on other agents' logs: after the log changes or is deleted, and when they are shared."""

import json
import shutil
import stat
from compression import zstd
from pathlib import Path

import pytest

from jp_review import Filter, InvalidInputError, NotFoundError, Target, Workspace
from tests.support import logs
from tests.support.git import commit_all, list_note_ids, open_as_teammate, run_git
from tests.support.jp import read_directory_tree
from tests.support.logs import SESSION_ID, ClaudeLogBuilder, encode_jsonl, write_file

FIXTURE = Path(__file__).parent.parent / "fixtures/format-2-logs"


def add_note(conversation, number=1, **options):
    return conversation.add({"verdict": "keep"}, Target(quote=f"number {number}"), **options)


def list_quotes(container):
    return [note.quote for note in container.notes()]


@pytest.mark.parametrize("name", logs.LOG_BUILDERS)
def test_note_persists_when_log_is_appended_moved_compressed_and_deleted(repo, name):
    path = write_file(repo.parent / "runs" / name, logs.LOG_BUILDERS[name](1))
    link = add_note(Workspace().conversation(path)).link
    write_file(path, logs.LOG_BUILDERS[name](2))
    assert len(list(Workspace().grep("zebra"))) == 2
    path = write_file(path.rename(path.with_name("moved")), logs.LOG_BUILDERS[name](3))
    if name != "inspect.eval":
        write_file(path, zstd.compress(path.read_bytes()))
    add_note(Workspace().conversation(path), 3)
    assert list_quotes(Workspace(from_paths=path.parent)) == ["number 1", "number 3"]
    path.unlink()
    assert (
        list_quotes(Workspace())
        == list_quotes(Workspace(from_paths=path))
        == ["number 1", "number 3"]
    )
    assert Workspace("/").conversation(link).text_at(link) == "number 1"
    assert not (repo / ".jp").exists()


@pytest.mark.parametrize("name", ["messages.json", "atif.json", "swe-agent.traj"])
def test_rerun_does_not_inherit_notes(repo, name):
    path = write_file(name, logs.LOG_BUILDERS[name](2))
    add_note(Workspace().conversation(path))
    path.write_bytes(path.read_bytes().replace(b"output 2", b"output two"))
    assert list_quotes(Workspace().conversation(path)) == []
    assert list_quotes(Workspace()) == ["number 1"]


def test_rerun_with_same_prefix_does_not_inherit_notes(repo):
    conversation = Workspace().conversation(write_file("run", logs.build_chat(1)))
    add_note(conversation)
    path = write_file("run", logs.build_chat(2))
    add_note(conversation, 2)
    path.write_bytes(path.read_bytes().replace(b"output 2", b"output two"))
    assert list_quotes(Workspace().conversation(path)) == []
    assert len(conversation.grep("output 2")) == len(list(Workspace().grep("output 2"))) == 1


def test_reordered_rows_keep_notes_and_longer_row_has_none(repo):
    rows = [{"messages": logs.build_chat(n)} for n in (1, 2)]
    write_file("set", encode_jsonl(rows))
    add_note(Workspace(from_paths="set").conversations()[0])
    write_file("set", encode_jsonl(rows[::-1]))
    write_file("longer", encode_jsonl(rows[1:]))
    assert [row["notes"] for row in Workspace(from_paths="set").overview()] == [0, 1]
    assert list_quotes(Workspace(from_paths="longer")) == []


def test_link_resolves_after_log_is_appended(repo):
    (hit,) = Workspace(from_paths=write_file("run", logs.build_chat())).grep("zebra")
    workspace = Workspace(from_paths=write_file("run", logs.build_chat(2)))
    assert workspace.conversation(hit.link).add({"note": "x"}, hit).quote == "zebra"


def test_truncated_log_keeps_notes(repo):
    ClaudeLogBuilder(repo).add_exchanges(2).write_log()
    add_note(Workspace().conversation("last"), 2)
    ClaudeLogBuilder(repo).add_exchanges(1).write_log()
    assert list_quotes(Workspace()) == ["number 2"]


@pytest.mark.parametrize("secret", [b"Question 1?", b"The zebra is number 2."])
def test_text_redacted_from_log_is_not_shared(repo, own_user, secret):
    path = write_file("../log", logs.build_codex_log(2))
    add_note(Workspace().conversation(path))
    path.write_bytes(path.read_bytes().replace(secret, b"REDACTED"))
    Workspace().conversation(path).share()
    assert secret not in b"".join(read_directory_tree(repo / ".jp", own_user / "data").values())
    assert list_quotes(open_as_teammate(repo)) == ["number 1"]


def test_snapshot_is_owner_only_and_not_created_by_rejected_note(repo, own_user):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    snapshot_directory, conversation = (
        own_user / "data/jp-review/transcripts",
        Workspace().conversation("last"),
    )
    with pytest.raises(InvalidInputError):
        conversation.add({"verdict": "nonsense"})
    assert not snapshot_directory.exists()
    add_note(conversation)
    add_note(conversation)
    assert len(list(snapshot_directory.glob("*/entries-*"))) == 1
    assert {
        stat.S_IMODE(path.stat().st_mode) & 0o077 for path in snapshot_directory.rglob("*")
    } == {0}


def test_entries_appended_after_share_stay_private(repo, cli):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    conversation = Workspace().conversation("last")
    conversation.edit(add_note(conversation, id="one"), merge={"note": "first thought"})
    conversation.edit("one", merge={"note": "second thought"})
    assert "5 entries of “Question 1?”" in cli("share", "last").err
    ClaudeLogBuilder(repo).add_exchanges(2).write_log()
    assert (
        add_note(conversation, 2, id="two").private,
        add_note(conversation, id="three").private,
    ) == (
        True,
        False,
    )
    tracked = b"".join(read_directory_tree(repo / ".jp").values())
    assert not any(text in tracked for text in (b"first thought", b"number 2", bytes(repo)))
    assert list_note_ids(open_as_teammate(repo)) == ["one", "three"]
    assert "5 entries" in cli("share", "last").err
    assert list_note_ids(open_as_teammate(repo)) == ["one", "three", "two"]


def test_share_accepts_several_conversations_or_path(repo, cli):
    write_file("../set", encode_jsonl({"messages": logs.build_chat(n)} for n in (1, 2, 3, 4)))
    first, *others, _ = Workspace(from_paths="../set").conversations()
    add_note(first)
    cli("share", "--from", "../set")
    assert [conversation.id for conversation in open_as_teammate(repo).conversations()] == [
        first.id
    ]
    cli("share", "--from", "../set", *(conversation.id for conversation in others))
    assert len(open_as_teammate(repo).conversations()) == 3


def test_two_shares_of_one_conversation_merge(repo):
    commit_all(repo)
    clone = repo.parent / "clone"
    run_git(repo.parent, "clone", "-q", repo, clone)
    for directory, workspace, count in (
        (repo, Workspace(repo), 1),
        (clone, open_as_teammate(clone), 2),
    ):
        conversation = workspace.conversation(
            write_file(repo.parent / f"log{count}", logs.build_codex_log(count))
        )
        add_note(conversation, count, id=f"n{count}")
        conversation.share()
        commit_all(directory)
    run_git(repo, "pull", "-q", "--no-rebase", "--no-edit", clone)
    assert (
        list_quotes(Workspace())
        == list_quotes(open_as_teammate(repo, "third"))
        == ["number 1", "number 2"]
    )
    assert Workspace().check() == []


def test_shared_note_removed_by_git_is_set_aside(repo):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    conversation = Workspace().conversation("last")
    conversation.share()
    commit_all(repo)
    add_note(conversation, id="one")
    run_git(repo, "clean", "-fdq")
    assert (list_note_ids(conversation), list_note_ids(conversation, set_aside=True)) == (
        [],
        ["one"],
    )


def test_purge_clears_cache_of_every_workspace(repo, own_user):
    path = write_file("../run", logs.build_chat())
    Workspace().conversation(path).add({"note": "hunter2"}, id="one")
    for workspace in (Workspace(), Workspace(from_paths=path), Workspace("/", from_paths=path)):
        assert workspace.query("FROM annotations").rows
    Workspace().conversation(path).remove("one", purge=True)
    assert b"hunter2" not in b"".join(read_directory_tree(own_user).values())


def test_share_rejects_symlinked_directory(repo, cli, tmp_path):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    (tmp_path / "elsewhere").mkdir()
    (repo / ".jp/transcripts").mkdir(parents=True)
    (repo / ".jp/transcripts" / SESSION_ID).symlink_to(tmp_path / "elsewhere")
    assert "symbolic link" in cli("share", "last", code=1).err
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_project_notes_and_schemas_create_jp_directory(repo):
    Workspace().project.add({"note": "x"})
    assert len(Workspace().notes()) == 1
    shutil.rmtree(repo / ".jp")
    assert Workspace().schemas.register("mine", {"type": "object"}).version == 1


@pytest.mark.parametrize("name", logs.LOG_BUILDERS)
def test_reader_ids_and_pointers_are_stable(name):
    conversation = Workspace().conversation(FIXTURE / "logs" / name)
    links, contents = zip(*json.loads((FIXTURE / "expected.json").read_text())[name], strict=True)
    entries = [entry for entry in conversation.entries() if entry.type != "attributes"]
    assert [entry.content for entry in entries] == list(contents)
    workspace = Workspace(from_paths=FIXTURE / "logs" / name)
    positions = [workspace.conversation(link).entries(link=link)[0].position for link in links]
    assert positions == [entry.position for entry in entries]


def test_snapshots_load_without_logs(repo, own_user):
    shutil.copytree(FIXTURE / ".jp", repo / ".jp")
    shutil.copytree(FIXTURE / "data", own_user / "data/jp-review")
    notes = Workspace(from_paths=own_user / "data/jp-review/transcripts").notes(
        Filter(history=True)
    )
    assert sorted((note.id, note.status, note.quote, note.private) for note in notes) == [
        ("private", "current", "number 2", True),
        ("shared", "current", "number 1", False),
    ]


def test_workspace_detects_deleted_log(repo):
    path = write_file(repo.parent / "runs/chat.json", logs.LOG_BUILDERS["messages.json"](1))
    workspace = Workspace(from_paths=path.parent)
    (hit,) = workspace.grep("zebra")
    assert workspace.conversation(hit.link).text_at(hit.link) == "zebra"
    path.unlink()
    with pytest.raises(NotFoundError):
        workspace.conversation(hit.link)
