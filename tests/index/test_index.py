"""The index gives the answers of the files, whatever has happened to either."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jp_review import Target, Workspace
from jp_review.core.matching import SearchPattern
from jp_review.reports.index import builder, entries
from jp_review.user.directories import UserDirectories
from tests.support.jp import read_directory_tree
from tests.support.logs import ClaudeLogBuilder, encode_jsonl, write_file

ALPHABET = [*'aBéßİıiΣς \n\xa0\0*[?%한😀"', "e\u0301", "ss", "\\n", "\x1b[31m"]
TEXT = st.lists(st.sampled_from(ALPHABET), min_size=1, max_size=10).map("".join)
# The thresholds make even a few rows worth a process pool.
POOL_SCRIPT = """
import os
from jp_review import Workspace
from jp_review.reports.index import builder
builder._MIN_SAMPLE_SECONDS = builder._MIN_POOL_SECONDS = 0
builder._BATCH_SECONDS = 0.002
os.process_cpu_count = lambda: 2
built, build_parts = [], builder.build_parts
builder.build_parts = lambda *arguments: built.append(1) or build_parts(*arguments)
print("started", flush=True)
print(len(list(Workspace(from_paths="rows.jsonl").grep("zebra"))), len(built))
"""


def write_rows(texts, name="rows.jsonl"):
    rows = [
        {
            "task_id": number,
            "messages": [
                {"role": "user", "content": f"Row {number}"},
                {"role": "assistant", "content": text},
            ],
        }
        for number, text in enumerate(texts)
    ]
    write_file(Path(name), encode_jsonl(rows))
    wait_until_stable()
    return Workspace(from_paths=name)


def wait_until_stable():
    """Sleep for one clock tick: the index trusts the signature of no newer file."""
    time.sleep(0.025)


def get_index_path():
    return UserDirectories.from_environment().cache / "index.sqlite"


def read_index_bytes():
    return b"".join(read_directory_tree(get_index_path().parent).values())


def count_hits(workspace, pattern="zebra"):
    return len(list(workspace.grep(pattern)))


@pytest.fixture
def built_parts(monkeypatch):
    """A list that gains the name of each part that this process builds."""
    parts, build_parts = [], builder.build_parts
    monkeypatch.setattr(
        builder, "build_parts", lambda source, job: parts.extend(job) or build_parts(source, job)
    )
    return parts


@settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(TEXT, min_size=1, max_size=12), st.data())
def test_index_and_plain_scan_give_equal_hits(repo, texts, data):
    workspace = write_rows(texts)
    contents = [
        (conversation.id, entry.position, text)
        for conversation in workspace.conversations()
        for entry in conversation.entries()
        for text in entry.content.values()
        if isinstance(text, str)
    ]
    for _ in range(6):
        text = data.draw(st.sampled_from(texts))
        source, ignore_case = (
            text[data.draw(st.integers(0, len(text) - 1)) :][:3],
            data.draw(st.booleans()),
        )
        source = source.upper() if ignore_case else source
        pattern = SearchPattern(source, ignore_case=ignore_case, literal=True)
        expected = [
            (name, position, text[start:end])
            for name, position, text in contents
            for start, end in pattern.find_matches(text)
        ]
        hits = workspace.grep(source, ignore_case=ignore_case, literal=True)
        assert sorted((hit.conversation, hit.position, hit.match) for hit in hits) == sorted(
            expected
        )


def test_warm_search_opens_no_log(repo, monkeypatch):
    path = (
        ClaudeLogBuilder(repo).add_user_message("A zebra").add_answer("Another zebra").write_log()
    )
    wait_until_stable()
    expected = list(Workspace().grep("zebra"))
    opened, open_path = [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *a, **k: opened.append(path) or open_path(path, *a, **k)
    )
    assert list(Workspace().grep("zebra")) == expected
    assert len(expected) == 2
    assert path not in opened


def test_only_new_entries_of_growing_log_are_indexed(repo, monkeypatch):
    log = ClaudeLogBuilder(repo).add_user_message("A zebra").add_answer("Old answer")
    log.write_log()
    wait_until_stable()
    assert count_hits(Workspace()) == 1
    folded, fold = [], entries.fold_for_index
    monkeypatch.setattr(
        entries, "fold_for_index", lambda *texts: folded.extend(texts) or fold(*texts)
    )
    log.add_answer("New zebra").write_log()
    assert count_hits(Workspace()) == 2
    assert folded == ["New zebra"]


def test_truncated_log_loses_its_entries(repo):
    log = ClaudeLogBuilder(repo).add_user_message("A zebra")
    start = log.write_log().read_bytes()
    path = log.add_answer("A secret zebra").write_log()
    assert count_hits(Workspace()) == 2
    path.write_bytes(start)
    assert count_hits(Workspace()) == 1
    assert b"secret zebra" not in read_index_bytes()


def test_appended_row_is_the_only_one_indexed(repo, built_parts):
    assert count_hits(write_rows(["zebra"] * 5)) == 5
    built_parts.clear()
    assert count_hits(write_rows(["zebra"] * 6)) == 6
    assert built_parts == ["entries"]


def test_new_session_is_found_after_warm_search(repo):
    wait_until_stable()
    assert count_hits(Workspace()) == count_hits(Workspace()) == 0
    ClaudeLogBuilder(repo).add_user_message("A zebra").write_log()
    assert count_hits(Workspace()) == 1


def test_registering_schema_invalidates_nothing(conversation, workspace, built_parts):
    conversation.add({"verdict": "keep"})
    wait_until_stable()
    workspace.overview()
    built_parts.clear()
    workspace.schemas.register("other", {"type": "object", "properties": {"a": {"type": "string"}}})
    assert workspace.overview()[0]["notes"] == 1
    assert built_parts == []


def test_every_damaged_page_is_rebuilt(repo):
    workspace, path = (
        write_rows([f"zebra {n} " + "text " * 300 for n in range(40)]),
        get_index_path(),
    )
    assert count_hits(workspace) == 40
    original, page_size, generator = path.read_bytes(), 16384, random.Random(0)
    for start in range(0, len(original), page_size):
        for file in path.parent.iterdir():
            file.unlink()
        garbage = generator.choice([bytes(page_size), generator.randbytes(page_size), None])
        path.write_bytes(
            original[:start] + (garbage + original[start + page_size :] if garbage else b"")
        )
        assert count_hits(workspace) == 40, start


def test_locked_index_is_replaced_by_temporary_one(repo, monkeypatch):
    monkeypatch.setattr("jp_review.user.index_database._LOCK_TIMEOUT_SECONDS", 0.01)
    assert count_hits(write_rows(["zebra"])) == 1
    other = sqlite3.connect(get_index_path(), isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert count_hits(write_rows(["zebra", "zebra"])) == 2
    other.close()


def test_purge_and_deleted_file_leave_nothing(conversation, workspace):
    note = conversation.add({"note": "confidential remark"}, Target(quote="zebra"))
    rows = write_rows(["okapi answer"])
    assert (len(workspace.notes()), count_hits(rows, "okapi")) == (1, 1)
    assert b"confidential remark" in read_index_bytes()
    conversation.remove(note, purge=True)
    assert b"confidential remark" not in read_index_bytes()
    Path("rows.jsonl").unlink()
    workspace.notes()
    assert b"okapi" not in read_index_bytes()


def test_cache_of_version_0_2_is_deleted(workspace):
    old_file = write_file(get_index_path().parent / "abc1234/def5678/jp-c1.list.jsonl", b"a note")
    workspace.notes()
    assert not old_file.exists()


def test_concurrent_users_agree(repo):
    write_rows(["zebra"] * 50)
    with ThreadPoolExecutor(4) as pool:
        assert set(
            pool.map(lambda _: count_hits(Workspace(from_paths="rows.jsonl")), range(4))
        ) == {50}


def test_pool_runs_for_script_without_main_guard(repo):
    write_rows(["zebra"] * 100)
    write_file(Path("script.py"), POOL_SCRIPT.encode())
    result = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=True
    )
    started, hit_count, built_count = result.stdout.split()
    assert (started, hit_count, result.stderr) == ("started", "100", "")
    assert int(built_count) < 50


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILL_RUNS", 2))))
def test_killed_indexer_gives_no_wrong_answer(repo, seed):
    assert count_hits(write_rows(["zebra", "okapi"] * 50)) == 50
    workspace = write_rows(["okapi", "zebra zebra"] * 150)
    with subprocess.Popen([sys.executable, "-c", POOL_SCRIPT], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(random.Random(seed).uniform(0.05, 1.0))
        process.send_signal(signal.SIGKILL)
        # The pipe closes only when the workers have exited too.
        process.stdout.read()
    assert count_hits(workspace) == 300


def test_purge_by_teammate_is_erased_from_every_scope(conversation, chat, workspace, monkeypatch):
    note = conversation.add({"note": "confidential remark"})
    assert len(Workspace(from_paths=chat.shared).notes()) == 1
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(Path.home() / "other-cache"))
        Workspace().conversation(chat.id).remove(note.id, purge=True)
    assert workspace.notes() == []
    assert b"confidential remark" not in read_index_bytes()


def test_cost_includes_subagent_whether_listed_or_not(repo):
    usage = {"usage": {"input_tokens": 100_000}, "model": "claude-sonnet-4-5"}
    answer = {"type": "text", "text": "Done"}
    parent = ClaudeLogBuilder(repo).add_user_message("Go").add_call("c", name="Task", prompt="x")
    parent.add_result("c", "Done", toolUseResult={"agentId": "abc"})
    path = parent.add_assistant_block(answer, usage | {"id": "m1"}).write_log()
    child = ClaudeLogBuilder(repo, isSidechain=True, agentId="abc").add_user_message("x")
    child.add_assistant_block(answer, usage | {"id": "m2"})
    child_path = path.with_suffix("") / "subagents/agent-abc.jsonl"
    write_file(child_path, encode_jsonl(child.records))
    wait_until_stable()
    for workspace in (Workspace(), Workspace(from_paths=path)) * 2:
        assert workspace.overview()[0]["cost"] == 0.6
    child_path.unlink()
    assert Workspace(from_paths=path).overview()[0]["cost"] == 0.3
