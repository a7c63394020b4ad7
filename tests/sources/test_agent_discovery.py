"""Discovery, live updates and notes for Gemini CLI, Qwen Code, OpenCode, Copilot CLI and pi."""

import hashlib
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from jp_review import InvalidInputError, Target, Workspace
from jp_review.project import Project
from jp_review.sources.catalog import open_conversation
from jp_review.sources.logs.format_detection import detect_logs
from jp_review.sources.readers import sqlite_access
from jp_review.sources.readers.log import sanitize_id
from jp_review.sources.readers.reader import load_readers
from jp_review.sources.watcher import watch_project
from jp_review.user.directories import UserDirectories
from tests.support import agent_logs
from tests.support.agent_logs import (
    AGENTS,
    DEFAULT_PATHS,
    OPENCODE_ID,
    build_opencode_export,
    connect_opencode_database,
    store_opencode_session,
    write_session,
)
from tests.support.logs import SESSION_ID, write_file


def list_sessions(**options):
    return [(row["agent"], row["title"]) for row in Workspace(**options).overview()]


def get_session_id(agent):
    return OPENCODE_ID if agent == "opencode" else SESSION_ID


@pytest.fixture
def database_path(own_user):
    return own_user / DEFAULT_PATHS["opencode"]


@pytest.fixture
def writer(database_path):
    """Return an open connection, whose commits stay in the WAL."""
    with closing(connect_opencode_database(database_path)) as connection:
        yield connection


@pytest.mark.parametrize("agent", AGENTS)
def test_session_is_listed_only_in_its_project(repo, agent):
    path = write_session(agent, f"{repo}-other")
    assert list_sessions() == []
    user, (reader,) = UserDirectories.from_environment(), load_readers(agent)
    assert list(reader.iter_candidate_files(user, [Path("/")], lambda _: True)) == [path]
    assert [log.working_directory for log in detect_logs(path).logs] == [f"{repo}-other"]
    write_session(agent, repo / "src")
    assert list_sessions() == [(agent, "Question 1?")]


@pytest.mark.parametrize(
    ("agent", "variable", "value", "relative_path"),
    [
        ("gemini-cli", "GEMINI_CLI_HOME", "x", "x/.gemini/tmp/a/chats/session-1.jsonl"),
        ("gemini-cli", "GEMINI_CLI_HOME", "", ".cache/.gemini/tmp/a/chats/session-1.jsonl"),
        ("qwen-code", "QWEN_HOME", "x", "x/projects/a/chats/1.jsonl"),
        ("qwen-code", "QWEN_RUNTIME_DIR", "x", "x/projects/a/chats/1.jsonl"),
        ("copilot-cli", "COPILOT_HOME", "x", "x/session-state/1.jsonl"),
        ("pi", "PI_CODING_AGENT_DIR", "x", "x/sessions/a/1.jsonl"),
        ("pi", "PI_CODING_AGENT_SESSION_DIR", "x", "x/1.jsonl"),
        ("opencode", "OPENCODE_DB", "x/a #?.db", "x/a #?.db"),
        ("opencode", "XDG_DATA_HOME", "x", "x/opencode/opencode-beta.db"),
    ],
)
def test_variable_moves_logs(repo, own_user, monkeypatch, agent, variable, value, relative_path):
    monkeypatch.setenv(variable, str(own_user / value))
    write_session(agent, repo, path=own_user / relative_path)
    assert list_sessions() == [(agent, "Question 1?")]


def test_gemini_directory_is_found_by_hash_or_registry(repo, own_user):
    root_hash, subdirectory_hash = (
        hashlib.sha256(str(path).encode()).hexdigest() for path in (repo, repo / "src")
    )
    call = agent_logs.build_gemini_call("c", "read_file", {"file_path": f"{repo}/src/a"}, output="")
    write_file(own_user / ".gemini/projects.json", {"projects": {str(repo): "slug"}})
    for index, name in enumerate((root_hash, subdirectory_hash, "slug", "f" * 64)):
        document = agent_logs.build_gemini_document() | {"sessionId": f"session-{index}"}
        if name == subdirectory_hash:
            document["messages"][1]["toolCalls"] = [call]
        write_file(own_user / f".gemini/tmp/{name}/chats/session-1.json", document)
    assert {c.id for c in Workspace().conversations()} == {"session-0", "session-1", "session-2"}


@pytest.mark.parametrize("agent", AGENTS)
def test_note_survives_growth_rewind_move_and_deletion(repo, own_user, agent):
    quote, session_id = "zebra is number 2", get_session_id(agent)

    def check_note(answer_count, **options):
        workspace = Workspace(**options)
        assert [(note.quote, note.status) for note in workspace.notes()] == [(quote, "current")]
        entries = workspace.conversation(session_id).entries()
        assert sum("zebra" in entry.text for entry in entries) == answer_count

    path = write_session(agent, repo, 2)
    Workspace().conversation(session_id).add({"note": "x"}, Target(quote=quote))
    write_session(agent, repo, 3)
    check_note(3)
    moved_path = own_user / "moved" / path.name
    moved_path.parent.mkdir()
    path.rename(moved_path)
    check_note(3, from_paths=moved_path)
    moved_path.unlink()
    write_session(agent, repo, 1)
    check_note(2)
    path.unlink()
    check_note(2)


@pytest.mark.parametrize("agent", AGENTS)
def test_open_conversation_follows_growth_and_truncation(repo, agent):
    write_session(agent, repo)
    source = open_conversation(Project.from_directory(repo), get_session_id(agent))
    for count in (1, 3, 2):
        write_session(agent, repo, count)
        assert source.read_transcript().turn_count == count


@pytest.mark.parametrize("is_given_as_path", [False, True])
def test_commit_in_wal_is_reported_and_read(repo, writer, database_path, is_given_as_path):
    store_opencode_session(writer, build_opencode_export(1, repo))
    project = Project.from_directory(repo, from_paths=[database_path] if is_given_as_path else [])
    source, stop_event = open_conversation(project, OPENCODE_ID), threading.Event()
    changes = watch_project(project, source, stop_event)
    timeout = threading.Timer(10, stop_event.set)
    timeout.start()
    try:
        assert next(changes).affects_all
        threading.Event().wait(0.05)
        assert source.read_transcript().turn_count == 1
        assert source.is_listing_current()
        modified_at = database_path.stat().st_mtime_ns
        store_opencode_session(writer, build_opencode_export(2, repo))
        assert database_path.stat().st_mtime_ns == modified_at
        assert OPENCODE_ID in next(changes).transcript_ids
        assert source.read_transcript().turn_count == 2
    finally:
        timeout.cancel()
        changes.close()


def test_database_lists_only_sessions_of_project(repo, writer):
    store_opencode_session(writer, build_opencode_export(1, repo))
    store_opencode_session(writer, build_opencode_export(1, "/other", id="ses_other_project"))
    store_opencode_session(writer, build_opencode_export(0, repo, id="ses_without_messages"))
    assert [conversation.id for conversation in Workspace().conversations()] == [OPENCODE_ID]


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal"], ["", "-wal", "-shm"]], ids=len)
def test_reading_database_changes_no_file(repo, writer, database_path, suffixes):
    store_opencode_session(writer, build_opencode_export(1))
    writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    store_opencode_session(writer, build_opencode_export(2))
    directory = repo / "copy"
    directory.mkdir()
    for suffix in suffixes:
        shutil.copy(f"{database_path}{suffix}", directory)
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    source = open_conversation(Project.from_directory(repo, from_paths=[directory]), OPENCODE_ID)
    assert source.read_transcript().turn_count == (2 if "-wal" in suffixes else 1)
    assert {path: path.read_bytes() for path in directory.iterdir()} == contents


def test_credentials_are_neither_readable_nor_stored(repo, own_user, writer, database_path):
    secret = hashlib.sha256(b"credential").hexdigest()
    writer.execute("INSERT INTO credential VALUES (?)", [secret])
    store_opencode_session(writer, build_opencode_export(1, repo))
    Workspace().conversation(OPENCODE_ID).add({"note": "x"})
    assert len(list_sessions()) == 1
    stored_files = [
        p for p in own_user.rglob("*") if p.is_file() and p.parent != database_path.parent
    ]
    assert not any(secret.encode() in path.read_bytes() for path in stored_files)
    with (
        pytest.raises(InvalidInputError, match="prohibited"),
        sqlite_access.open_snapshot(database_path, ["session"]) as connection,
    ):
        connection.execute("SELECT value FROM credential")


def test_other_database_is_in_no_format_and_damaged_one_is_an_error(writer, database_path):
    writer.execute("DROP TABLE part")
    assert detect_logs(database_path).logs is None
    path = write_file(Path("damaged.db"), agent_logs.build_opencode_database()[:200])
    with pytest.raises(InvalidInputError, match=r"damaged\.db cannot be read"):
        detect_logs(path)


def test_discovery_without_logs_imports_no_session_builder(repo):
    program = "import sys, jp_review; jp_review.Workspace().conversations(); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    modules = {name.rpartition(".")[2] for name in result.stdout.decode().split()}
    assert "gemini_cli" in modules
    assert modules.isdisjoint({"sqlite3", "agent_tools", "gemini_session", "qwen_session"})


def test_resume_commands():
    commands = [" ".join(load_readers(agent)[0].build_resume_command("ID")) for agent in AGENTS]
    assert commands == [
        "gemini --resume ID",
        "qwen --resume ID",
        "copilot --resume=ID",
        "pi --session ID",
        "opencode --session ID",
    ]
    assert load_readers("pi")[0].build_resume_command(sanitize_id("pi", "a.b")) is None
