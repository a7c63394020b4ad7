"""Two directories with one ID, as the merge of two retitles leaves them."""

import shutil

import pytest

from jp_review import Target
from jp_review.sources.jp.directories import format_directory_name
from tests.support.git import list_note_ids, open_as_teammate
from tests.support.jp import make_assistant_message, read_directory_tree


@pytest.fixture(params=["aaa", "zzz"])
def duplicate(request, jp, chat, conversation, tmp_path):
    """A directory that JP will delete. A teammate has changed notes in it."""
    chat.set_title("Kept")
    for name in ("common", "edited", "removed"):
        conversation.add({"note": name, "tags": ["old"]}, Target(entry="@2"), id=name)
    clone = shutil.copytree(jp.project, tmp_path / "clone")
    teammate_conversation = open_as_teammate(clone).conversation(chat.id)
    teammate_conversation.add({"note": "secret"}, id="theirs")
    teammate_conversation.edit("edited", merge={"note": "their text"})
    teammate_conversation.remove("removed")
    conversation.tag("new", "edited")
    path = chat.shared.with_name(f"{chat.number}-{request.param}")
    return shutil.copytree(clone / chat.shared.relative_to(jp.project), path)


def test_save_writes_all_notes_to_directory_that_jp_keeps(duplicate, jp, chat, conversation, cli):
    assert list_note_ids(conversation) == ["common", "edited", "theirs"]
    assert f"duplicate directory {duplicate.name}" in cli("check", code=1).out
    conversation.add({"note": "added"}, id="added")
    assert conversation.check() == []
    jp.move_broken_to_trash()
    assert duplicate.exists()
    chat.append_events(make_assistant_message("more"))
    assert not duplicate.exists()
    notes = {note.id: note for note in open_as_teammate(jp.project, "third").notes()}
    assert sorted(notes) == ["added", "common", "edited", "theirs"]
    assert notes["edited"].data == {"note": "their text", "tags": ["old", "new"]}
    assert notes["theirs"].by == "other"


def test_removed_and_purged_notes_do_not_return_from_duplicate(duplicate, jp, conversation):
    conversation.remove("edited")
    conversation.remove("theirs", purge=True)
    assert (list_note_ids(conversation), conversation.check()) == (["common"], [])
    assert not any(b"secret" in data for data in read_directory_tree(jp.shared, jp.local).values())


def test_record_without_history_is_imported(duplicate, chat, workspace, conversation):
    record = {"id": "manual", "schema_id": "urn:x", "data": 1}
    chat.write_records([record], [duplicate], "annotations.general.json")
    workspace.rename_tag("old", "renamed")
    chat.append_events(make_assistant_message("more"))
    assert "manual" in list_note_ids(conversation)


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        (None, "1"),
        ("?!", "1"),
        (" Fix: the Café bug? ", "1-fix--the-café-bug"),
        ("word " * 11 + "truncated", "1" + "-word" * 11),
    ],
)
def test_directory_name_matches_jp(title, expected):
    assert format_directory_name("1", title) == expected
