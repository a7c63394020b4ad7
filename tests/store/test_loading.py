import json
import os
import subprocess
import sys

import pytest

from jp_review import ConflictError, Filter, InvalidInputError, Target
from jp_review.project import Project
from jp_review.sources.catalog import list_conversations
from jp_review.store.note_store import NoteStore
from tests.support.jp import read_directory_tree

WRONG = {"verdict": "wrong"}
CLAIM = Target(quote="all tests pass")


@pytest.mark.parametrize("content", [b"", b" \n", b"[]"])
def test_empty_file_has_no_notes(chat, conversation, content):
    (chat.shared / "annotations.json").write_bytes(content)
    assert (conversation.notes(), conversation.check()) == ([], [])


@pytest.mark.parametrize("has_journal", [False, True])
@pytest.mark.parametrize("is_malformed", [False, True])
def test_loading_never_writes_journal(jp, chat, conversation, own_user, has_journal, is_malformed):
    if has_journal:
        conversation.add(WRONG)
    # The next save must add a `seen` line for the first record and a `found` line for the second.
    for note_id, directory in (("shared", chat.shared), ("local", chat.local)):
        record = {"id": note_id, "schema_id": "urn:any", "data": 1}
        chat.write_records([record], [directory], "annotations.general.json")
    if is_malformed:
        (chat.shared / "annotations.json").write_text("[{")
    (source,) = list_conversations(Project(jp.project))

    def read_journals():
        files = read_directory_tree(own_user / "data/jp-review")
        return {path: (data, path.stat().st_mtime_ns) for path, data in files.items()}

    before = read_journals()
    assert (source.journal_file in before) == has_journal
    store = NoteStore(source)
    for review in (store.load_state(), store.load_and_repair().review):
        assert {line.op for line in review.known.iter_missing_journal_lines(0)} == {"seen", "found"}
    conversation.notes(Filter(history=True))
    conversation.check()
    assert read_journals() == before
    conversation.add(WRONG)
    assert b'"op":"seen"' in source.journal_file.read_bytes()


def test_malformed_file_is_renamed_on_open_and_restorable(jp, workspace, caplog):
    chat = jp.create_conversation(where=["shared"])
    conversation = workspace.conversation(chat.id)
    kept = conversation.add(WRONG, CLAIM)
    conversation.remove(conversation.add(WRONG, CLAIM))
    for name in ("annotations.json.invalid", "annotations.json.invalid.1"):
        (chat.shared / "annotations.json").write_text("[\n<<<<<<< HEAD\n")
        assert "line 2, column 1: git conflict markers" in workspace.check()[0]
        assert workspace.notes() == []
        assert not (chat.shared / name).exists()
        assert conversation.notes() == []
        assert (chat.shared / name).read_text() == "[\n<<<<<<< HEAD\n"
        assert f"renamed to {name}" in caplog.text
    assert [note.id for note in conversation.restore_all()] == [kept.id]


def test_unreadable_and_contradictory_records_are_reported_and_kept(chat, conversation):
    conversation.add(WRONG, CLAIM)
    (valid_record,) = chat.read_records()
    invalid_records = [
        7,
        {"id": "x", "target": 3},
        valid_record | {"id": "twice"},
        valid_record | {"id": "twice", "data": {}},
    ]
    chat.write_records([*invalid_records, valid_record])
    assert len(conversation.check()) == 3
    conversation.add(WRONG, Target(entry="@2"))
    assert len(conversation.notes()) == 2
    assert chat.read_records()[:4] == invalid_records
    with pytest.raises(ConflictError, match="there twice"):
        conversation.remove("twice")


def test_truncated_history_line_is_skipped(chat, conversation):
    conversation.add(WRONG, CLAIM)
    path = chat.shared / "annotations.history.jsonl"
    path.write_bytes(path.read_bytes() + b'{"at": "20\xc3')
    note = conversation.add(WRONG, Target(entry="@2"))
    assert json.loads(path.read_bytes().splitlines()[-1])["id"] == note.id
    assert ["line 2 is unreadable" in problem for problem in conversation.check()] == [True]


def test_detached_note_is_reported_and_reattaches(chat, conversation, caplog):
    note = conversation.add(WRONG, CLAIM)
    chat.replace_text("all tests", "some tests")
    assert (conversation.notes(), conversation.notes().detached_count) == ([], 1)
    assert f"{note.id} in {chat.id} is detached: the quoted text has changed" in caplog.text
    conversation.add(WRONG, Target(entry="@2"))
    assert [n.id for n in conversation.notes(Filter(detached=True))] == [note.id]
    chat.replace_text("some tests", "all tests")
    assert len(conversation.notes()) == 2


@pytest.mark.parametrize("is_above", [False, True])
def test_note_keeps_entry_when_stored_id_is_duplicated(chat, conversation, is_above):
    chat.save_as_new_jp()
    conversation.add(WRONG, CLAIM)
    copy = chat.events[5] | {"timestamp": "2020-01-01 00:00:00.0"}
    chat.write_events([copy, *chat.events] if is_above else [*chat.events, copy])
    for change in (chat.append_events, chat.save_as_new_jp):
        change()
        assert [note.span.start.entry for note in conversation.notes()] == [5 + is_above]


def test_note_detaches_when_entry_has_identical_duplicate(chat, conversation):
    chat.save_as_new_jp()
    note = conversation.add(WRONG, CLAIM)
    chat.write_events([chat.events[5], *chat.events])
    for change in (chat.append_events, chat.save_as_new_jp):
        change()
        assert "twins" in conversation.notes(Filter(detached=True))[0].reason
    conversation.edit(note.id, target=Target(quote="all tests pass", occurrence=2))
    assert conversation.notes()[0].span.start.entry == 6


def test_commands_report_and_skip_unreadable_conversation(jp, conversation):
    conversation.add(WRONG, CLAIM)
    locked = jp.create_conversation(title="Locked")
    for directory in locked.directories:
        directory.chmod(0)
    # Root ignores file modes unless these capabilities are dropped.
    capabilities = "-dac_override,-dac_read_search"
    as_user = ["setpriv", f"--bounding-set={capabilities}"] if os.geteuid() == 0 else []
    for command in ("list", "conversations", "stats", "check", "grep tests", "export --to csv"):
        program = [*as_user, sys.executable, "-m", "jp_review", *command.split()]
        result = subprocess.run(program, capture_output=True, text=True)
        assert result.returncode == (command == "check"), result.stderr
        assert "Permission denied" in result.stdout + result.stderr
        assert result.stdout


def test_malformed_events_leave_annotation_files_unchanged(jp, chat, conversation):
    (chat.shared / "annotations.json").write_text("[{")
    for directory in chat.directories:
        (directory / "events.json").write_text('[\n{"type"')
    before = jp.read_files()
    for attempt in (conversation.notes, lambda: conversation.add(WRONG)):
        with pytest.raises(InvalidInputError, match=r"events\.json, line 2"):
            attempt()
    assert jp.read_files() == before


@pytest.mark.parametrize(
    "reformat",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n ", b" ").rstrip(),
    ],
    ids=["bom", "crlf", "one line"],
)
def test_load_accepts_bom_crlf_and_reindentation(jp, conversation, cli, reformat):
    conversation.add(WRONG, CLAIM)
    conversation.add({"outcome": "pass"}, schema="eval.quality")
    commands = [("list",), ("show", "last"), ("query", "FROM ann_eval_quality"), ("conversations",)]
    expected = [cli.json(*command) for command in commands]
    for path, data in jp.read_files().items():
        path.write_bytes(reformat(data))
    assert [cli.json(*command) for command in commands] == expected
    conversation.add(WRONG, Target(entry="@2"))
    assert conversation.check() == []


def test_duplicate_id_across_files_is_reported_and_kept(chat, conversation):
    conversation.add(WRONG, CLAIM, id="1")
    general = {"id": "1", "schema_id": "urn:any", "data": "other"}
    chat.write_records([general], name="annotations.general.json")
    assert "different records with the ID 1" in conversation.check()[0]
    conversation.add(WRONG)
    assert (len(chat.read_records()), chat.read_records(name="annotations.general.json")[0]) == (
        1,
        general,
    )
