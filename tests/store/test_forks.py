import json

import pytest

from jp_review import InvalidInputError, Target
from tests.support.jp import (
    make_assistant_message,
    make_config_delta,
    make_turn_start,
    make_user_message,
    read_directory_tree,
)

NOTE = {"verdict": "keep"}


def build_compaction(to_turn):
    return {"type": "compaction", "from_turn": 0, "to_turn": to_turn}


THREE_TURNS = [
    make_turn_start(), make_user_message("one"), make_turn_start(), make_user_message("two"),
    make_config_delta({"a": "b"}), build_compaction(0),
    {"type": "novel"}, make_turn_start(), make_user_message("three"), build_compaction(1),
]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "requests", "compactions"),
    [
        ({}, ["one", "two", "three"], [0, 1]),
        ({"first": 1}, ["one"], [0]),
        ({"first": 2}, ["one", "two"], [0, 1]),
        ({"last": 1}, ["three"], []),
        ({"first": 1, "last": 1}, ["one", "three"], [0]),
        ({"first": 9}, ["one", "two", "three"], [0, 1]),
    ],
)
def test_fork_keeps_selected_entries_and_notes(jp, workspace, options, requests, compactions):
    source = workspace.conversation(jp.create_conversation(THREE_TURNS).id)
    for word in ("one", "two", "three"):
        source.add(NOTE, Target(quote=word), id=word)
    result = source.fork(**options)
    entries = [entry.to_json() for entry in workspace.conversation(result.id).entries()]
    assert [entry["content"] for entry in entries if "content" in entry] == requests
    assert [entry["to_turn"] for entry in entries if "to_turn" in entry] == compactions
    assert {"config_delta", "novel"} <= {entry["type"] for entry in entries}
    assert (
        [note.quote for note in workspace.conversation(result.id).notes()]
        == result.carried
        == requests
    )
    assert result.left.keys() == {"one", "two", "three"} - set(requests)


def test_fork_has_same_roots_new_metadata_and_no_history(jp, workspace):
    chat = jp.create_conversation(
        where=["local"], expires_at="2030-01-01 00:00:00.0", labels={"a": "b"}
    )
    source = workspace.conversation(chat.id)
    note = source.add({"note": "first try"}, Target(entry="@2"), author="a script")
    source.edit(note, data=NOTE)
    fork = workspace.conversation(source.fork(title="Other way").id)
    (directory,) = jp.local.glob("conversations/*-other-way")
    metadata = json.loads((directory / "metadata.json").read_text())
    assert (fork.is_private, metadata["labels"], "expires_at" in metadata) == (
        True,
        {"a": "b"},
        False,
    )
    assert fork.last_active > source.last_active
    (carried,) = fork.notes()
    assert (carried.by, carried.at, carried.origin) == ("a script", note.at, chat.id)
    assert not any(b"first try" in data for data in read_directory_tree(directory).values())
    assert len({source.fork().id for _ in range(3)}) == 3


def test_carry_into_jp_fork_with_different_entry_ids(jp, chat, conversation, workspace):
    chat.save_as_new_jp()
    conversation.add(NOTE, Target(quote="all tests pass"), id="early")
    conversation.add(NOTE, Target(quote="zebra"), id="late")
    jp_fork = jp.create_conversation([*chat.events[:6], make_assistant_message("Something else")])
    jp_fork.save_as_old_jp()
    jp_fork.save_as_new_jp()
    fork = workspace.conversation(jp_fork.id)
    result = conversation.carry(fork)
    assert (result.carried, list(result.left)) == (["early"], ["late"])
    assert [note.quote for note in fork.notes()] == ["all tests pass"]
    fork.remove("early")
    assert conversation.carry(fork).carried == []


def test_carry_rejects_private_to_shared(jp, conversation, workspace):
    private = workspace.conversation(jp.create_conversation(where=["local"]).id)
    with pytest.raises(InvalidInputError, match="private"):
        private.carry(conversation)


def test_fork_skips_note_on_delta_that_becomes_starting_configuration(jp, workspace):
    source = workspace.conversation(jp.create_conversation(THREE_TURNS).id)
    source.add(NOTE, Target(entry="@5"), id="delta")
    assert list(source.fork(last=1).left) == ["delta"]


def test_carry_reports_malformed_file_that_it_renames(jp, workspace, conversation, caplog):
    conversation.add({"verdict": "keep"})
    other = jp.create_conversation()
    (other.shared / "annotations.json").write_text("[{")
    conversation.carry(workspace.conversation(other.id))
    assert ".invalid" in caplog.text
