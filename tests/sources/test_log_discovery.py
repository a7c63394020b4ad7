"""Discovery of logs, conversation IDs, and the handling of invalid files."""

import gzip
import json
import os
from compression import zstd
from pathlib import Path

import pytest

from jp_review import Workspace
from jp_review.project import Project
from jp_review.sources.catalog import open_conversation
from jp_review.sources.readers import log_files
from tests.support import logs
from tests.support.jp import read_directory_tree
from tests.support.logs import (
    SESSION_ID,
    THREAD_ID,
    ClaudeLogBuilder,
    encode_jsonl,
    list_entry_texts,
    write_file,
)

OTHER_ID = "99999999-2222-4333-8444-555555555555"


def list_agents_and_ids(cli, *options):
    return [(row["agent"], row["id"]) for row in cli.json("conversations", *options)]


def test_discovery_lists_project_logs_and_creates_no_files(repo, cli, monkeypatch):
    ClaudeLogBuilder(repo / "src").add_exchanges(3).write_log()
    ClaudeLogBuilder(f"{repo}-other", OTHER_ID).add_exchanges().write_log()
    write_file(logs.get_codex_path(), logs.build_codex_log(cwd=repo))
    write_file(logs.get_codex_path(OTHER_ID), logs.build_codex_log(cwd="/elsewhere", id=OTHER_ID))
    (repo / "src").mkdir()
    monkeypatch.chdir(repo / "src")
    before = read_directory_tree(repo, Path.home() / ".claude", Path.home() / ".codex")
    assert list_agents_and_ids(cli) == [("claude-code", SESSION_ID), ("codex", THREAD_ID)]
    assert list_agents_and_ids(cli, "--agent", "codex") == [("codex", THREAD_ID)]
    cli("add", SESSION_ID[:6], "--quote", "zebra is number 2", "--data", '{"verdict": "keep"}')
    assert [row["private"] for row in cli.json("list")["annotations"]] == [True]
    assert read_directory_tree(repo, Path.home() / ".claude", Path.home() / ".codex") == before
    assert not (repo / ".jp").exists()


def test_last_prefers_jp_and_agents_setting_filters(jp, chat, cli, configure):
    ClaudeLogBuilder(jp.project).add_exchanges().add_record(
        "system", timestamp="2099-01-01T00:00:00Z"
    ).write_log()
    assert Workspace().conversation("last").id == chat.id
    assert Workspace(agents="claude-code").conversation("last").id == SESSION_ID
    configure('agents = ["jp"]')
    assert list_agents_and_ids(cli) == [("jp", chat.id)]
    assert (
        len(list_agents_and_ids(cli, "--from", write_file("../set.json", logs.build_chat()))) == 1
    )
    assert "There is no agent claude" in cli("list", "--agent", "claude", code=1).err


def test_subagent_follows_parent_and_is_never_last(repo, cli):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    ClaudeLogBuilder(repo, OTHER_ID).add_exchanges(2).write_log()
    ClaudeLogBuilder(repo, isSidechain=True, agentId="a1b2c3d4").add_exchanges(3).write_log(
        f"{SESSION_ID}/subagents/agent-a1b2c3d4"
    )
    rows = [(row["id"], row["parent"]) for row in cli.json("conversations")]
    assert rows == [(OTHER_ID, None), (SESSION_ID, None), ("agent-a1b2c3d4", SESSION_ID)]
    assert Workspace().conversation("last").id == OTHER_ID
    assert list_entry_texts(Workspace().conversation("a1b2"))[0] == ("Parent agent", "Question 1?")


def test_codex_title_comes_from_index_and_uncompressed_file_wins(repo):
    plain = write_file(logs.get_codex_path(), logs.build_codex_log(cwd=repo))
    write_file(f"{plain}.zst", zstd.compress(plain.read_bytes()))
    write_file(
        Path.home() / ".codex/session_index.jsonl",
        encode_jsonl([{"id": THREAD_ID, "thread_name": "Named"}]),
    )
    assert [(row["title"], row["path"]) for row in Workspace().overview()] == [
        ("Named", str(plain))
    ]


def test_from_is_repeatable_and_show_rejects_dataset(chat, cli):
    write_file("../a/set.jsonl", encode_jsonl({"messages": logs.build_chat(n)} for n in (1, 2, 2)))
    write_file("../b/deep/run", logs.build_atif())
    rows = cli.json("--from", "../a/set.jsonl", "conversations", "--from", "../b")
    assert sorted(row["agent"] for row in rows) == ["atif", "messages", "messages", "messages"]
    assert "3 conversations are in" in cli("show", "../a/set.jsonl", code=1).err
    assert list_agents_and_ids(cli) == list_agents_and_ids(cli, "--from", ".") == [("jp", chat.id)]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b'{"name": "x"}', "not a transcript that we know"),
        (b"# Notes\n", "line 1 is skipped: not valid JSON"),
        (b'[\n{"role": "user", "content', "line 2: not valid JSON"),
        (b"[" * 100_000, "nested deeper than 200"),
        (json.dumps(logs.build_chat()).encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04 torn", "cannot be unpacked"),
        (gzip.compress(logs.build_codex_log())[:-30], "cannot be unpacked"),
        (b'{"schema_version": "ATIF-v1.7"}', "unexpected shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_error_if_named_and_warning_in_directory(cli, data, expected):
    write_file("runs/bad.json", data)
    write_file("runs/good.json", logs.build_chat())
    assert expected in cli("show", "runs/bad.json", code=1).err
    result = cli("--from", "runs", "conversations")
    assert "Question 1?" in result.out
    assert (expected in result.err) == ("know" not in expected)


def test_unknown_format_lists_formats_and_empty_log_lists_nothing(cli):
    error = cli("conversations", "--from", write_file("x.json", {"name": "x"}), code=1).err
    assert all(name in error for name in ("claude-code", "codex", "atif", "swe-agent", "inspect"))
    assert list_agents_and_ids(cli, "--from", write_file("empty", b"")) == []
    assert (
        list_agents_and_ids(
            cli, "--from", write_file("summary", encode_jsonl([{"type": "summary"}]))
        )
        == []
    )
    assert "does not exist" in cli("list", "--from", "nowhere", code=1).err


@pytest.mark.parametrize("compress", [zstd.compress, gzip.compress])
def test_decompressed_size_limit_is_enforced(cli, monkeypatch, compress):
    monkeypatch.setattr(log_files, "MAX_DECOMPRESSED_BYTES", 10_000)
    write_file("bomb", compress(logs.build_codex_log() + b" " * 20_000))
    assert "limit of 512 MiB" in cli("show", "./bomb", code=1).err


def test_invalid_line_is_skipped_and_others_are_read(cli):
    session = (
        ClaudeLogBuilder()
        .add_user_message("Half \ud83d an emoji")
        .add_user_message(7)
        .add_record("user", message=7)
    )
    deep = json.loads("[" * 300 + "]" * 300)
    valid_lines = encode_jsonl(
        session.add_call("c", deep=deep).add_answer("The end").records
    ).splitlines(keepends=True)
    write_file(
        "log", b"".join([valid_lines[0], b"{torn\n", b"[1]\n", *valid_lines[1:], b'{"half": '])
    )
    result = cli("show", "./log")
    assert "Half \ufffd an emoji" in result.out and "The end" in result.out
    reasons = ("lone surrogate", "not valid JSON", "unexpected shape", "unexpected shape", "nested")
    for line, number, reason in zip(result.err.splitlines(), (1, 2, 3, 5, 6), reasons, strict=True):
        assert f"line {number} " in line and reason in line


def test_native_id_cannot_traverse_directories(repo, cli):
    write_file("../log", logs.build_codex_log(id="../../../escape"))
    cli("add", "../log", "--data", '{"note": "x"}')
    cli("share", "../log")
    assert [path.name[:6] for path in (repo / ".jp/transcripts").glob("[!.]*")] == ["codex-"]


def test_appended_log_is_read_incrementally(repo):
    path = ClaudeLogBuilder(repo).add_exchanges().write_log()
    source = open_conversation(Project.from_directory(repo), SESSION_ID)
    first = source.read_transcript()
    extended_data = encode_jsonl(ClaudeLogBuilder(repo).add_exchanges(2).records)
    with path.open("ab", buffering=0) as log:
        for byte in extended_data[path.stat().st_size :]:
            log.write(bytes([byte]))
            latest = source.read_transcript()
    assert (len(first), len(latest), latest.problems) == (5, 10, [])
    assert latest.heads[1] is first.heads[1]
    path.write_bytes(extended_data.replace(b"Question 1", b"Qu\xc3\xa9stion 1") + b"\n")
    assert source.read_transcript().get_text(1, "/content") == "Qu\u00e9stion 1?"


def test_from_rejects_named_pipe(cli):
    os.mkfifo("pipe.jsonl")
    assert "not a regular file" in cli("list", "--from", "pipe.jsonl", code=1).err
    assert list_agents_and_ids(cli, "--from", ".") == []
