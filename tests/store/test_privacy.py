"""Private notes, the user-local copy, and the journal."""

import shutil

import pytest

from jp_review import ConflictError, Filter, InvalidInputError, NotFoundError, Target, Workspace
from tests.support.git import list_note_ids, open_as_teammate
from tests.support.jp import make_assistant_message, read_directory_tree

WRONG, KEEP = {"verdict": "wrong"}, {"verdict": "keep"}
CLAIM = Target(quote="all tests pass")


@pytest.fixture
def chat(jp):
    return jp.create_conversation(where=["local"])


def test_private_conversation_writes_nothing_to_checkout(jp, chat, conversation, cli):
    conversation.add({"note": "secret"}, CLAIM)
    assert {path.name for path in read_directory_tree(jp.shared)} == {".id"}
    assert len(chat.read_records(chat.local)) == 1
    assert cli.json("list")["annotations"][0]["private"] is True
    assert cli.json("query", "SELECT private FROM ann_review_note") == [{"private": True}]
    assert "private" in cli("list").out
    with pytest.raises(ConflictError, match="does not hold the conversation"):
        conversation.share()


def test_changes_to_private_note_leave_checkout_unchanged(jp, chat, conversation):
    conversation.add({"note": "one"}, CLAIM, id="p")
    chat.make_shared()
    before = read_directory_tree(jp.shared)
    conversation.edit("p", data={"note": "two"}, target=Target(entry="@2"))
    conversation.remove("p")
    chat.replace_local_copy()
    restored = conversation.restore("p")
    assert (restored.private, restored.data) == (True, {"note": "two"})
    conversation.remove("p", purge=True)
    assert read_directory_tree(jp.shared) == before


def test_share_keeps_author_and_omits_earlier_versions(jp, chat, conversation, cli):
    note = conversation.add({"note": "rude"}, CLAIM, author="a script")
    conversation.remove(conversation.add({"note": "rude too"}))
    conversation.edit(note, data={"note": "polite"})
    conversation.add({"note": "rude and kept"}, id="kept")
    chat.make_shared()
    (row,) = cli.json("share", "last", note.id)
    assert (row["private"], cli.json("share", "last", note.id)) == (False, [])
    (teammate_note,) = open_as_teammate(jp.project).notes(Filter(history=True))
    assert (teammate_note.data, teammate_note.by, teammate_note.at) == (
        {"note": "polite"},
        "a script",
        note.at,
    )
    assert not any(b"rude" in data for data in read_directory_tree(jp.shared).values())
    versions = {n.data["note"]: n.private for n in conversation.notes(Filter(history=True))}
    assert versions == {"polite": False, "rude": True, "rude too": True, "rude and kept": True}
    assert [shared.id for shared in conversation.share()] == ["kept"]


def test_note_on_local_only_text_is_private_until_text_is_shared(jp, chat, conversation, caplog):
    chat.make_shared()
    shared = conversation.add(KEEP, CLAIM)
    chat.append_events(make_assistant_message("local words"), directories=[chat.local])
    note = conversation.add(WRONG, Target(quote="local words"))
    assert (note.private, "is private" in caplog.text) == (True, True)
    with pytest.raises(ConflictError, match="is shared"):
        conversation.edit(shared, target=Target(quote="local words"))
    with pytest.raises(NotFoundError, match="stays private"):
        conversation.share(note)
    assert conversation.share() == []
    assert not any(b"local words" in data for data in read_directory_tree(jp.shared).values())
    chat.save_as_new_jp()
    assert [note.quote for note in conversation.share()] == ["local words"]


def test_private_note_stays_private_in_fork_and_batch(jp, chat, conversation, workspace):
    row = conversation.add({"note": "secret"}, CLAIM).to_json()
    chat.make_shared()
    conversation.fork()
    workspace.add_batch([row | {"id": "again"}])
    assert [note.private for note in workspace.notes()] == [True] * 3
    assert not any(b"secret" in data for data in read_directory_tree(jp.shared).values())


def test_mirroring_preserves_manual_edits_of_local_copy(chat, conversation):
    conversation.add(WRONG, CLAIM, id="edited")
    (record,) = chat.read_records()
    chat.write_records([record | {"data": {"note": "by hand"}}, record | {"id": "made"}, 7])
    chat.make_shared()
    conversation.add(KEEP, CLAIM, id="new")
    assert {note.id: (note.data, note.private) for note in conversation.notes()} == {
        "new": (KEEP, False),
        "edited": ({"note": "by hand"}, True),
        "made": (WRONG, True),
    }
    assert chat.read_records(chat.local, "annotations.json.invalid")[-1] == 7


def test_local_copy_is_read_when_checkout_lacks_conversation(jp, workspace):
    chat = jp.create_conversation()
    open_as_teammate(jp.project).conversation(chat.id).add(KEEP, id="theirs")
    conversation = workspace.conversation(chat.id)
    conversation.add(WRONG, CLAIM, id="mine")
    chat.make_private()
    assert [(n.id, n.private) for n in conversation.notes()] == [("theirs", False), ("mine", False)]
    chat.make_shared()
    chat.replace_local_copy()
    assert (list_note_ids(conversation), list_note_ids(conversation, set_aside=True)) == (
        [],
        ["mine"],
    )


def test_journal_is_owner_only_and_deleted_with_conversation(chat, conversation, own_user):
    conversation.add(WRONG, CLAIM)
    (journal,) = own_user.glob("data/jp-review/journal/*/*/*.jsonl")
    assert journal.stat().st_mode & 0o077 == journal.parent.stat().st_mode & 0o077 == 0
    trashed = chat.local.parent / ".trash" / chat.local.name
    trashed.parent.mkdir()
    chat.local.rename(trashed)
    Workspace().project.add(WRONG)
    assert journal.exists()
    shutil.rmtree(trashed)
    assert not Workspace().conversations() + Workspace().check()
    assert journal.exists()
    Workspace().project.add(WRONG)
    assert not journal.exists()


def test_local_directory_opened_by_path_is_private(jp, chat, conversation, own_user):
    outside = Workspace(own_user)
    outside.conversation(chat.local).add(WRONG, CLAIM)
    with pytest.raises(InvalidInputError, match="private"):
        outside.conversation(chat.local).carry(
            outside.conversation(jp.create_conversation().shared)
        )
    chat.make_shared()
    chat.replace_local_copy()
    assert [note.private for note in conversation.notes()] == [True]
