import os
from decimal import Decimal
from pathlib import Path

import pytest

from jp_review import ConflictError, Filter, InvalidInputError, NotFoundError, Target
from jp_review.project import Project
from tests.support.jp import (
    JP_FILES,
    SAMPLE_ENTRIES,
    encode_json,
    make_assistant_message,
    make_config_delta,
    read_directory_tree,
)

WRONG, KEEP = {"verdict": "wrong"}, {"verdict": "keep"}
CLAIM = Target(quote="all tests pass")
DUPLICATE_ENTRY = make_assistant_message("again") | {"timestamp": "2026-04-10 17:00:00.5"}


def test_record_has_four_keys_in_both_copies(chat, conversation):
    note = conversation.add(WRONG, CLAIM)
    target = {
        "entry": conversation.entries()[5].id,
        "pointer": "/message",
        "quote": {"exact": "all tests pass"},
    }
    record = {
        "id": note.id,
        "target": target,
        "schema_id": ".jp/schemas/review-note/v2.json",
        "data": WRONG,
    }
    assert chat.read_records(chat.local) == chat.read_records(chat.shared) == [record]
    (line,) = chat.read_history()
    assert (line["op"], line["by"], line["before"], line["after"]) == ("add", "me", None, record)


def test_save_never_writes_jp_files(jp, chat, conversation):
    def read_jp_files():
        return {p: (p.stat(), data) for p, data in jp.read_files().items() if p.name in JP_FILES}

    before = read_jp_files()
    conversation.remove(conversation.add(WRONG, CLAIM), purge=True)
    conversation.add(KEEP, Target(entry="@2"))
    assert read_jp_files() == before


def test_target_uses_stored_entry_id(chat, conversation):
    chat.save_as_new_jp()
    assert conversation.add(WRONG, CLAIM).record.target.entry == chat.events[5]["event_id"]


def test_save_replaces_files_in_order_and_removes_temporary_files(jp, conversation, monkeypatch):
    Project.from_directory(".").register_directory()
    moves, replace = [], os.replace
    monkeypatch.setattr(
        os, "replace", lambda a, b: (moves.append((Path(a).name, Path(b).name)), replace(a, b))
    )
    conversation.add(WRONG, CLAIM)
    assert [name for _, name in moves] == (
        ["v2.json", "annotations.history.jsonl"]
        + ["annotations.history.jsonl", "annotations.json"] * 2
    )
    assert all(name.startswith(".") and not name.endswith(".tmp") for name, _ in moves)
    assert [p.name for p in jp.read_files() if p.name.startswith(".") or p.suffix == ".lock"] == [
        ".id"
    ]


@pytest.mark.parametrize("had_ids", [False, True])
def test_notes_on_duplicate_entries_resolve_after_id_changes(jp, workspace, had_ids):
    chat = jp.create_conversation(
        [DUPLICATE_ENTRY, DUPLICATE_ENTRY | {"message": "other"}, DUPLICATE_ENTRY]
    )
    if had_ids:
        chat.save_as_new_jp()
    conversation = workspace.conversation(chat.id)
    for entry in conversation.entries():
        conversation.add(WRONG, entry, id=str(entry.position - 1))
    for change in (chat.append_events, chat.save_as_old_jp, chat.save_as_new_jp):
        change()
        assert {note.id: note.span.start.entry for note in conversation.notes()} == {
            "0": 0,
            "1": 1,
            "2": 2,
        }


def test_new_verdict_supersedes_future_dated_verdict(conversation, workspace):
    row = conversation.add({"outcome": "pass"}, schema="eval.quality").to_json()
    workspace.add_batch([row | {"id": "fast clock", "at": "2999-01-01T00:00:00Z"}])
    new = conversation.add({"outcome": "fail"}, schema="eval.quality")
    assert [note.id for note in conversation.notes()] == [new.id]
    assert conversation.add({"outcome": "fail"}, schema="eval.quality", author="x").at.year < 2999


@pytest.mark.parametrize("had_ids", [False, True])
def test_notes_resolve_after_entry_id_changes(chat, conversation, had_ids):
    if had_ids:
        chat.save_as_new_jp()
    link = conversation.add(WRONG, CLAIM).link
    conversation.add(KEEP, Target(range="@2..@5"))
    stored, spans = chat.read_records(), [note.span for note in conversation.notes()]
    for change in (
        (chat.local / "events.json").touch,
        chat.append_events,
        chat.save_as_old_jp,
        chat.save_as_new_jp,
    ):
        change()
        assert [note.span for note in conversation.notes()] == spans
        assert conversation.text_at(link) == "all tests pass"
    conversation.add(KEEP)
    assert chat.read_records() == stored


def test_add_rejects_starting_configuration(jp, workspace):
    conversation = workspace.conversation(
        jp.create_conversation([make_config_delta({}), *SAMPLE_ENTRIES]).id
    )
    with pytest.raises(InvalidInputError, match="starting configuration"):
        conversation.add(WRONG, Target(entry="@1"))


def test_data_and_unknown_keys_round_trip(chat, conversation, cli):
    numbers = '"big": 18446744073709551617, "fine": 0.10000000000000000001, "a": 1e3'
    record = f'[{{"x": 1.50, "id": "m", "schema_id": "urn:any", "data": {{{numbers}}}}}]'
    (chat.shared / "annotations.general.json").write_text(record)
    conversation.add(WRONG)
    assert conversation.notes()[0].data["fine"] == Decimal("0.10000000000000000001")
    stored = (chat.local / "annotations.general.json").read_text()
    assert numbers in " ".join(stored.split())
    assert numbers.removesuffix(', "a": 1e3') in " ".join(cli("list", "-F", "json").out.split())
    conversation.edit("m", merge={"more": 1}, target=CLAIM)
    assert '"x": 1.50' in (chat.shared / "annotations.json").read_text()


def test_edit_rejects_stale_base(conversation):
    note = conversation.add(WRONG, CLAIM)
    conversation.edit(note.id, data=KEEP)
    with pytest.raises(ConflictError, match="changed by someone else"):
        conversation.edit(note, merge={"note": "late"})
    assert conversation.notes()[0].data == KEEP


def test_edit_accepts_mutated_note_data(conversation):
    note = conversation.add(WRONG, CLAIM)
    data = note.data
    data["verdict"] = "keep"
    assert conversation.edit(note, data=data).data == KEEP


def test_add_with_existing_id_is_idempotent_or_conflicts(jp, conversation):
    conversation.add(WRONG, CLAIM, id="mine")
    before = jp.read_files()
    conversation.add(WRONG, CLAIM, id="mine")
    with pytest.raises(ConflictError, match="different note"):
        conversation.add(KEEP, CLAIM, id="mine")
    assert jp.read_files() == before
    conversation.remove("mine")
    assert conversation.add(KEEP, CLAIM, id="mine").status == "removed"


def test_history_keeps_versions_and_restores_them(conversation):
    note = conversation.add(WRONG, CLAIM, author="a script")
    conversation.edit(note, data=KEEP)
    conversation.remove(note.id)
    last, first = conversation.notes(Filter(history=True))
    assert [(n.status, n.data, n.by) for n in (last, first)] == [
        ("removed", KEEP, "me"),
        ("superseded", WRONG, "a script"),
    ]
    assert conversation.restore(note.id).data == KEEP
    assert (conversation.restore(first).data, conversation.notes()[0].by) == (WRONG, "a script")
    with pytest.raises(NotFoundError):
        conversation.restore("nobody")


def test_new_line_is_dated_after_future_dated_line(chat, conversation, own_user):
    note = conversation.add(WRONG, CLAIM)
    for path in own_user.parent.rglob("*.history.jsonl"):
        path.write_text(path.read_text().replace('"at":"20', '"at":"29'))
    conversation.remove(note.id)
    add, remove = chat.read_history()
    assert remove["at"] > add["at"]


def test_manual_version_is_logged_before_replacement(chat, conversation):
    note = conversation.add(WRONG, CLAIM)
    chat.write_records([chat.read_records()[0] | {"data": {"note": "by hand"}}])
    conversation.edit(note.id, data=KEEP)
    assert [n.data for n in conversation.notes(Filter(history=True)) if n.by is None] == [
        {"note": "by hand"}
    ]


def test_purge_leaves_only_note_id(jp, chat, conversation, workspace, own_user):
    note = conversation.add({"note": "hunter2"}, CLAIM)
    conversation.edit(note, data={"note": "hunter2!"})
    workspace.query("FROM annotations_history")
    (chat.shared / "annotations.json.invalid").write_bytes(
        encode_json(chat.read_records() * 2)[:-30]
    )
    conversation.remove(note.id, purge=True)
    assert not any(
        b"hunter2" in data for data in read_directory_tree(jp.project, own_user).values()
    )
    assert [(line["op"], line["id"]) for line in chat.read_history()] == [("purge", note.id)]
    assert conversation.notes(Filter(history=True)) == []


def test_conversation_and_project_notes_use_general_file(jp, chat, conversation, workspace):
    conversation.add(WRONG)
    workspace.project.add(KEEP)
    assert [note.scope for note in workspace.notes()] == ["project", "conversation"]
    assert "target" not in chat.read_records(name="annotations.general.json")[0]
    assert (jp.shared / "annotations.general.json").exists()


def test_save_finds_moved_directory_and_never_recreates_it(jp, chat, conversation):
    chat.set_title("New name")
    chat.toggle_archive()
    conversation.add(WRONG, CLAIM)
    assert len(chat.read_records()) == 1
    chat.delete_directories()
    with pytest.raises(NotFoundError, match="no longer"):
        conversation.add(KEEP)
    assert chat.directories == []


def test_save_retries_after_concurrent_edit(chat, conversation, monkeypatch):
    conversation.add(WRONG, CLAIM, id="a")
    edits, fsync = [[chat.read_records()[0], chat.read_records()[0] | {"id": "hand"}]], os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda fd: (edits and chat.write_records(edits.pop()), fsync(fd))
    )
    conversation.add(KEEP, CLAIM, id="b")
    assert [record["id"] for record in chat.read_records()] == ["a", "hand", "b"]


def test_save_warns_of_conversation_expiry(jp, workspace, caplog):
    workspace.conversation(jp.create_conversation(expires_at="2030-01-01 00:00:00.0").id).add(WRONG)
    assert "after 2030-01-01" in caplog.text


def build_nested_list(depth):
    return [] if depth == 1 else [build_nested_list(depth - 1)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("x" * 2**20, "1 MiB"),
        (build_nested_list(65), "limit of 64"),
        (float("nan"), "not JSON"),
        ({1: 2}, "not JSON"),
        ("\ud800", "not JSON"),
        ({"a"}, "not JSON"),
    ],
    ids=range(6),
)
def test_add_rejects_invalid_or_oversized_data(conversation, data, message):
    with pytest.raises(InvalidInputError, match=message):
        conversation.add(data, schema="urn:any")
    assert conversation.add(build_nested_list(64), schema="urn:any").data == build_nested_list(64)
