"""A tag rename preserves the other notes, like any other save."""

import json
import os
import time

import pytest

from jp_review import Filter
from tests.support.jp import read_directory_tree

GENERAL = "annotations.general.json"


def build_record(name, data):
    return {"id": name, "schema_id": ".jp/schemas/review-note/v2.json", "data": data}


@pytest.fixture(autouse=True)
def tagged(conversation):
    conversation.add({"tags": ["öld"]}, id="tagged")
    conversation.add({"note": "left alone", "tags": ["other"]}, id="other")


def test_rename_preserves_text_and_order_of_other_records(chat, workspace):
    path = chat.shared / GENERAL
    exact = '{"id": "exact", "schema_id": "mine", "data": {"n": 1.10, "s": "\\u00e9"}, "x": []}'
    damaged = '{"id": "damaged", "schema_id": "mine", "target": 5, "data": {}}'
    for directory in chat.directories:
        text = (directory / GENERAL).read_text()
        (directory / GENERAL).write_text(text.replace("[", f"[{exact}, {damaged},", 1))
    assert workspace.rename_tag("öld", "new") == 1
    assert [record["id"] for record in chat.read_records(name=GENERAL)] == [
        *("exact", "damaged", "tagged", "other")
    ]
    assert '"n": 1.10,\n      "s": "\\u00e9"' in path.read_text()
    assert path.read_bytes() == (chat.local / GENERAL).read_bytes()


@pytest.mark.parametrize(
    "reformat",
    [
        lambda data: json.dumps(json.loads(data)).encode(),
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: json.dumps([*json.loads(data), build_record("plain", "only text")]).encode(),
        lambda data: json.dumps([*json.loads(data), build_record("odd", {"tags": 5})]).encode(),
    ],
    ids=["escapes", "windows", "data that is no object", "tags that are no list"],
)
def test_rename_accepts_reformatted_file(chat, conversation, workspace, reformat):
    for directory in chat.directories:
        (directory / GENERAL).write_bytes(reformat((directory / GENERAL).read_bytes()))
    assert workspace.rename_tag("öld", "new") == 1
    assert [note.id for note in conversation.notes(Filter(tag="new"))] == ["tagged"]


def test_rename_preserves_truncated_history_line(chat, workspace):
    with (chat.shared / "annotations.history.jsonl").open("ab") as history:
        history.write(b'{"at":"20')
    assert workspace.rename_tag("öld", "new") == 1
    assert b'{"at":"20\n' in (chat.shared / "annotations.history.jsonl").read_bytes()


def test_rename_preserves_local_only_note(chat, conversation, workspace):
    records = [*chat.read_records(name=GENERAL), build_record("local", {"note": "only here"})]
    chat.write_records(records, [chat.local], GENERAL)
    workspace.rename_tag("öld", "new")
    assert [note.id for note in conversation.notes() if note.private] == ["local"]


def test_rename_journals_manual_edit_in_private_conversation(jp, workspace):
    chat = jp.create_conversation(where=["local"])
    conversation = workspace.conversation(chat.id)
    conversation.add({"tags": ["private"]})
    conversation.add({"note": "before"}, id="edited")
    tagged, edited = chat.read_records(name=GENERAL)
    chat.write_records([tagged, edited | {"data": {"note": "by hand"}}], name=GENERAL)
    workspace.rename_tag("private", "new")
    chat.make_shared()
    chat.replace_local_copy()
    assert {"note": "by hand"} in [note.data for note in conversation.notes(Filter(history=True))]


def test_rename_marks_note_without_history_as_shared(chat, conversation, workspace):
    chat.write_records(
        [*chat.read_records(name=GENERAL), build_record("hand", {"note": "x"})], name=GENERAL
    )
    workspace.rename_tag("öld", "new")
    for path in chat.shared.glob("annotations*"):
        path.unlink()
    assert conversation.notes() == []


@pytest.mark.parametrize("is_cached", [False, True])
def test_rename_reports_malformed_file(chat, workspace, caplog, is_cached):
    (chat.shared / GENERAL).write_text('[{"tags": ["öld"]')
    if is_cached:
        time.sleep(0.05)
        workspace.tags()
    caplog.clear()
    workspace.rename_tag("öld", "new")
    assert "the JSON is cut off" in caplog.text


def test_rename_completes_purge_pulled_from_git(chat, workspace, own_user):
    purge = {"at": "2100-01-01T00:00:00Z", "by": "other", "op": "purge", "id": "other"}
    lines = [line for line in chat.read_history() if line["id"] != "other"] + [
        purge | {"shared": True}
    ]
    records = chat.read_records(name=GENERAL)[:1]
    for directory in chat.directories:
        text = "".join(json.dumps(line) + "\n" for line in lines)
        (directory / "annotations.history.jsonl").write_text(text)
        chat.write_records(records, [directory], GENERAL)
    workspace.rename_tag("öld", "new")
    assert not any(b"left alone" in data for data in read_directory_tree(own_user).values())


def test_rename_preserves_concurrent_manual_edit(chat, workspace, monkeypatch):
    edits, fsync = (
        [[*chat.read_records(name=GENERAL), build_record("hand", {"tags": ["öld"]})]],
        os.fsync,
    )

    def edit_and_sync(descriptor):
        if edits:
            chat.write_records(edits.pop(), name=GENERAL)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", edit_and_sync)
    assert workspace.rename_tag("öld", "new") == 2
    assert workspace.tags() == [("new", 2, 1), ("other", 1, 1)]
