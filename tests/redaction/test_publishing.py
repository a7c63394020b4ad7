"""Tests that `share` and the exports publish no secret, and no text that the user removed."""

import io
import json
import shutil

import duckdb
import pytest

from jp_review import ConflictError, Filter, Target, Workspace
from tests.support import jp as jp_entries
from tests.support import logs
from tests.support.driving import run_app
from tests.support.git import commit_all, list_note_ids, open_as_teammate, run_git
from tests.support.logs import SESSION_ID, ClaudeLogBuilder, encode_jsonl, write_file
from tests.support.secrets import create_credentials, find_leaks, read_all_files

CREDENTIALS = create_credentials()
KEY = CREDENTIALS["anthropic-api-key"]
FORMATS = ("markdown", "html", "jsonl", "csv", "parquet", "dataset")


def export_all_formats(workspace, tmp_path, **options):
    outputs = []
    for name in FORMATS:
        workspace.export(name, buffer := io.BytesIO(), **options)
        if name == "parquet":
            (tmp_path / "notes.parquet").write_bytes(buffer.getvalue())
            rows = duckdb.read_parquet(str(tmp_path / "notes.parquet")).fetchall()
            buffer = io.BytesIO(str(rows).encode())
        outputs.append(buffer.getvalue())
    return outputs


def create_leaky_texts():
    return [
        text
        for secret in CREDENTIALS.values()
        for text in (
            f"same words {secret}. same words",
            json.dumps({"body": f"line\n{secret}\n"}),
            f"https://example.org/?k={secret}&page=2",
        )
    ]


def annotate_around_secrets(conversation):
    """Add notes on, beside, across and about the secrets, and give some a history."""
    results = [entry for entry in conversation.entries() if entry.type == "tool_call_response"]
    for number, secret in enumerate(CREDENTIALS.values()):
        entry = results[3 * number].id
        conversation.add({"note": "on"}, Target(entry=entry, quote=secret), id=f"on{number}")
        conversation.add({"note": "in"}, Target(entry=entry, quote=secret[-14:]), id=f"in{number}")
        beside = Target(entry=entry, quote="same words", occurrence=1 + number % 2)
        conversation.add({"note": "beside"}, beside, id=f"beside{number}")
    conversation.add({"note": f"It printed {KEY}"}, id="data")
    conversation.add({"note": f"It ends in {KEY[-30:]}"}, id="part")
    conversation.add({"verdict": "wrong"}, Target(turn=1), id="turn")
    conversation.edit("data", data={"note": "It printed a key"})


PUBLISHABLE_IDS = sorted(["turn", *(f"beside{n}" for n in range(len(CREDENTIALS)))])


def test_no_credential_in_log_reaches_export_or_shared_file(repo, tmp_path, cli):
    session = ClaudeLogBuilder(repo).add_user_message(f"{'Deploy it. ' * 6}{KEY}")
    for number, text in enumerate(create_leaky_texts()):
        session.add_call(f"c{number}", command=f"echo {text}").add_result(f"c{number}", text)
    session.add_answer("Done.").write_log()
    conversation = Workspace().conversation("last")
    annotate_around_secrets(conversation)
    exports = export_all_formats(Workspace(), tmp_path, of=SESSION_ID, only=Filter(history=True))
    assert [find_leaks(data, CREDENTIALS.values()) for data in exports] == [[]] * len(FORMATS)
    assert all(b"REDACTED:github-pat" in data for data in exports)

    messages = cli("share", "last").err
    assert "Redacted 67 secrets: 7 anthropic-api-key, 6 " in messages
    assert "The note on0 stays private: it quotes a secret." in messages
    assert "The note part stays private: its data holds a secret" in messages
    assert find_leaks(read_all_files(repo / ".jp"), CREDENTIALS.values()) == []
    teammate = open_as_teammate(repo)
    assert list_note_ids(teammate) == sorted(["data", *PUBLISHABLE_IDS])
    assert teammate.check() == Workspace().check() == []
    assert len(conversation.notes()) == 3 * len(CREDENTIALS) + 3
    for note in teammate.notes():
        if note.quote:
            assert conversation.text_at(note.link) == "same words"
            originals = conversation.notes(Filter(where={"note": "beside"}))
            offsets = {original.id: original.span.start.offset for original in originals}
            assert (note.span.start.offset == 0) == (offsets[note.id] == 0)
    assert conversation.grep(KEY, literal=True)


def test_no_credential_in_jp_base64_reaches_export_or_annotation_file(jp, tmp_path):
    steps = [
        entry
        for number, text in enumerate(create_leaky_texts())
        for entry in (
            jp_entries.make_tool_call(id=f"c{number}", command=text),
            jp_entries.make_tool_result(text, f"c{number}"),
        )
    ]
    chat = jp.create_conversation(
        [jp_entries.make_turn_start(), jp_entries.make_user_message("Go"), *steps]
    )
    conversation = Workspace().conversation(chat.id)
    annotate_around_secrets(conversation)
    assert list_note_ids(open_as_teammate(jp.project)) == PUBLISHABLE_IDS
    assert [note.id for note in conversation.share()] == ["data"]
    shared_data = b"".join(path.read_bytes() for path in chat.shared.glob("annotations*"))
    exports = export_all_formats(Workspace(), tmp_path, private=True, only=Filter(history=True))
    assert not any(find_leaks(data, CREDENTIALS.values()) for data in [shared_data, *exports])
    with pytest.raises(ConflictError, match="its data holds a secret"):
        conversation.edit("turn", merge={"note": KEY})


@pytest.fixture
def leaky_log(repo):
    session = ClaudeLogBuilder(repo).add_user_message("Work for Acme").add_call("c", command="env")
    session.add_result("c", f"ANTHROPIC_API_KEY={KEY}\nready").add_answer(
        "The zebra is done."
    ).write_log()
    conversation = Workspace().conversation("last")
    conversation.add({"verdict": "keep"}, Target(quote="zebra"), id="zebra")
    return conversation


def test_dry_run_reports_what_share_does_and_writes_nothing(leaky_log, repo, cli):
    preview = cli("share", "last", "--dry-run")
    assert "Would copy 5 entries" in preview.err
    assert "Would redact 1 secret: 1 anthropic-api-key." in preview.err
    assert (preview.out, (repo / ".jp").exists()) == ("Would share 1 note.\n", False)
    assert "Redacted 1 secret: 1 anthropic-api-key." in cli("export", "last", "--to", "html").err


async def test_app_shows_stored_text_and_redacts_question_and_clipboard(leaky_log, repo):
    leaky_log.add({"note": "leak"}, Target(entry="@4"), id="leak")
    async with run_app("last", size=(160, 40)) as driver:
        await driver.press_keys("t")
        assert KEY[:40] in driver.text
        await driver.press_keys("E")
        assert "[REDACTED:anthropic-api-key]" in driver.app.clipboard
        assert not find_leaks(driver.app.clipboard.encode(), [KEY])
        await driver.press_keys("m", "P")
        assert "1 anthropic-api-key" in driver.text and "Would copy 5 entries" in driver.text
        await driver.press_keys("y")
    assert list_note_ids(open_as_teammate(repo)) == ["leak"]


def test_patterns_come_from_setting_and_option_and_persist(leaky_log, repo, cli, configure):
    configure('redact = ["ready"]')
    cli("share", "last", "--redact", "acme")
    ClaudeLogBuilder(repo).add_user_message("Work for Acme").add_call(
        "c", command="env"
    ).add_result("c", f"ANTHROPIC_API_KEY={KEY}\nready").add_answer(
        "The zebra is done."
    ).add_user_message("Bill Acme").write_log()
    cli("share", "last")
    assert Workspace().conversation("last").add({"note": "Acme pays"}).private
    shared = read_all_files(repo / ".jp")
    assert b"Acme" not in shared and b"ready" not in shared and b"Bill [REDACTED:custom]" in shared


def test_share_after_no_redact_rewrites_snapshot_and_withdraws_notes(leaky_log, repo, cli):
    leaky_log.add({"note": "leak"}, Target(quote=KEY), id="key")
    assert KEY in cli("export", "last", "--to", "jsonl", "--no-redact").out
    cli("share", "last", "--no-redact")
    assert list_note_ids(open_as_teammate(repo)) == ["key", "zebra"]
    messages = cli("share", "last").err
    assert "git history" in messages and "key leaves the checkout" in messages
    assert not find_leaks(read_all_files(repo / ".jp"), [KEY])
    assert [(note.id, note.private) for note in leaky_log.notes()] == [
        ("key", True),
        ("zebra", False),
    ]
    cli("share", "last", "--no-redact")
    assert list_note_ids(open_as_teammate(repo, "third")) == ["key", "zebra"]


def test_two_people_who_rewrite_one_snapshot_merge_cleanly(repo):
    path = write_file(
        repo.parent / "log.jsonl",
        encode_jsonl(ClaudeLogBuilder().add_exchanges(2).add_user_message(f"Use {KEY}").records),
    )
    Workspace().conversation(path).share(redact=False)
    commit_all(repo)
    run_git(repo.parent, "clone", "-q", repo, clone := repo.parent / "clone")
    for number, (root, workspace) in enumerate(
        ((repo, Workspace()), (clone, open_as_teammate(clone))), 1
    ):
        conversation = workspace.conversation(path)
        conversation.add({"note": "x"}, Target(quote=f"number {number}"), id=f"n{number}")
        conversation.share(redact=[f"run {number}"])
        commit_all(root)
    run_git(repo, "pull", "-q", "--no-rebase", "--no-edit", clone)
    assert list_note_ids(open_as_teammate(repo, "third")) == ["n1", "n2"]
    assert not find_leaks(read_all_files(repo / ".jp"), [KEY])


def test_replaced_row_is_not_shared_or_exported(repo, cli, tmp_path):
    path = write_file(
        "set.jsonl",
        encode_jsonl([{"messages": logs.build_chat(2)}, {"messages": logs.build_chat(1)[1:]}]),
    )
    old = Workspace(from_paths=path).conversations()[0]
    old.add({"note": "x"}, Target(quote="number 2"))
    old.add({"note": "whole"})
    path.write_bytes(path.read_bytes().replace(b"Question 1?", b"Edited"))
    assert "text that you removed" in cli("share", "last", code=1).err
    assert not (repo / ".jp").exists()
    exports = export_all_formats(Workspace(), tmp_path, private=True)
    assert not any(b"Question 1?" in data for data in exports) and b"number 2" in exports[0]
    assert "Question 1?" in cli("export", "last", "--to", "html", "--keep-removed").out


def test_sharing_edited_row_rewrites_its_earlier_snapshot(repo, cli):
    path = write_file("set.jsonl", encode_jsonl([{"messages": logs.build_chat(2)}]))
    Workspace().conversation(path).add({"note": "x"}, Target(quote="number 2"))
    cli("share", path)
    path.write_bytes(path.read_bytes().replace(b"Question 1?", b"Edited"))
    assert "git history" in cli("share", path).err
    assert b"Question 1?" not in read_all_files(repo / ".jp")
    assert [note.quote for note in open_as_teammate(repo).notes()] == ["number 2"]


def test_text_removed_from_log_that_then_expires_is_not_shared(repo, cli):
    path = ClaudeLogBuilder(repo).add_exchanges(2).write_log()
    Workspace().conversation("last").add({"note": "x"}, Target(quote="number 2"))
    path.write_bytes(path.read_bytes().replace(b"output 1", b"edited"))
    cli("list")
    path.unlink()
    assert "The log is gone" in cli("share", "last").err
    shared = read_all_files(repo / ".jp")
    assert b"output 1" not in shared and b"edited" in shared


@pytest.mark.parametrize("is_shared_first", [False, True])
def test_deleted_last_line_is_in_no_export_and_no_shared_file(repo, cli, tmp_path, is_shared_first):
    session = ClaudeLogBuilder(repo).add_exchanges(2)
    session.write_log()
    conversation = Workspace().conversation("last")
    conversation.add({"note": "x"}, id="whole")
    conversation.add({"note": "x"}, Target(quote="number 2"), id="last")
    if is_shared_first:
        conversation.share()
    session.records.pop()
    session.write_log()
    for options in ({"of": SESSION_ID}, {"full": True}):
        exports = export_all_formats(Workspace(), tmp_path, **options)
        assert not any(b"number 2" in data for data in exports)
    assert "Left out 1 note" in cli("export", "last", "--to", "html").err
    cli("share", "last")
    assert b"number 2" not in read_all_files(repo / ".jp")
    assert [(note.id, note.private) for note in conversation.notes()] == [
        ("whole", False),
        ("last", True),
    ]


def test_share_again_drops_text_removed_from_middle_of_log(repo, cli):
    path = ClaudeLogBuilder(repo).add_exchanges(2).write_log()
    Workspace().conversation("last").share()
    path.write_bytes(path.read_bytes().replace(b"output 1", b"edited"))
    assert "git history" in cli("share", "last").err
    assert b"output 1" not in read_all_files(repo / ".jp")


def test_share_after_deleting_shared_directory_shares_notes_again(leaky_log, repo, cli):
    cli("share", "last")
    open_as_teammate(repo).conversation(SESSION_ID).add({"note": "theirs"}, id="theirs")
    leaky_log.add({"note": "mine"}, id="mine")
    shutil.rmtree(repo / ".jp/transcripts")
    assert cli("share", "last").out == "Shared 3 notes.\n"
    notes = open_as_teammate(repo, "third").notes()
    assert {note.id: note.by for note in notes} == {"mine": "me", "theirs": "other", "zebra": "me"}


def test_workspace_export_omits_unshared_end_of_annotated_turn(repo, tmp_path):
    session = ClaudeLogBuilder(repo).add_exchanges()
    session.write_log()
    Workspace().conversation("last").add({"note": "x"}, Target(turn=1))
    Workspace().conversation("last").share()
    session.add_answer("An unshared remark").write_log()
    exports = export_all_formats(Workspace(), tmp_path)
    assert b"number 1" in exports[0] and not any(b"unshared" in data for data in exports)


def test_jp_directory_above_git_root_counts_only_with_id(repo, cli):
    (repo.parent / ".jp").mkdir()
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    assert Workspace().path == repo
    (repo.parent / ".jp/.id").write_text("abcde")
    assert f"to {repo.parent}/.jp/transcripts/" in cli("share", "last").err


def test_project_note_outside_repository_reports_created_directory(own_user, cli):
    assert f"Created {own_user}/.jp" in cli("add", "--project", "--data", '{"note": "x"}').err
    assert cli("add", "--project", "--data", '{"note": "y"}').err == ""


def test_cache_of_deleted_from_directory_is_removed(repo, own_user, cli):
    path = write_file(repo.parent / "runs/chat.json", logs.build_chat())
    cli("grep", "zebra", "--from", path.parent)
    cli("query", "FROM events", "--from", path.parent)
    assert b"zebra" in read_all_files(own_user / "cache")
    shutil.rmtree(path.parent)
    cli("conversations")
    assert b"zebra" not in read_all_files(own_user / "cache")


def test_share_from_shorter_log_keeps_token_totals_of_teammate(repo):
    session = ClaudeLogBuilder().add_user_message("Go")
    for name in ("One", "Two"):
        session.add_answer(
            name, message={"id": name, "usage": {"input_tokens": 100, "output_tokens": 1}}
        )
    path = write_file(repo.parent / "log.jsonl", encode_jsonl(session.records))
    open_as_teammate(repo).conversation(path).share()
    Workspace().conversation(write_file(path, encode_jsonl(session.records[:2]))).share(
        redact=["Go"]
    )
    assert [row["input_tokens"] for row in open_as_teammate(repo, "third").overview()] == [200]


def test_note_whose_author_is_a_secret_stays_private(leaky_log, repo, chat):
    for conversation in (
        leaky_log,
        Workspace().conversation(chat.id),
    ):
        conversation.add({"note": "x"}, author=KEY, id="named")
        conversation.share()
        assert [note.private for note in conversation.notes() if note.id == "named"] == [True]
