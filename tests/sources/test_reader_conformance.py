"""What every reader must do: show each text once, under its role, with stable entry IDs."""

import pickle

import pytest

from jp_review import Workspace
from jp_review.sources.logs.format_detection import detect_logs
from tests.support import agent_logs, logs, traces
from tests.support.logs import write_file
from tests.support.reader_cases import READER_CASES_DIRECTORY

WRITERS = logs.LOG_BUILDERS | {
    **{f"{agent}.jsonl": build for agent, build in agent_logs.JSON_LINES_BUILDERS.items()},
    "gemini-cli.json": agent_logs.build_gemini_document,
    "opencode.json": agent_logs.build_opencode_export,
    "opencode.db": agent_logs.build_opencode_database,
    "atif-2.jsonl": logs.build_atif_v2,
    "codex-exec.jsonl": logs.build_codex_exec_log,
    "otel.jsonl": traces.build_otlp_log,
    "langfuse.json": traces.build_langfuse_log,
}
ENTRY_TYPES = ("chat_request", None, "tool_call_request", "tool_call_response", "chat_response")
# The number of prompts that a format stores, where that is not one for each exchange.
PROMPT_COUNTS = {"swe-agent.traj": 1, "codex-exec.jsonl": 0}
APPENDED_LOGS = sorted(
    path
    for agent in ("claude", "codex")
    for path in READER_CASES_DIRECTORY.glob(f"{agent}-*/*.jsonl")
)


def list_entries(path):
    conversations = Workspace(from_paths=path).conversations()
    return conversations[0].entries() if conversations else []


@pytest.mark.parametrize("name", WRITERS)
def test_each_text_appears_once_under_its_role(repo, name):
    entries = list_entries(write_file(repo / name, WRITERS[name](3)))
    for index, exchange in enumerate(logs.build_exchanges(3)):
        for text, entry_type in zip(exchange, ENTRY_TYPES, strict=True):
            is_stored = entry_type != "chat_request" or index < PROMPT_COUNTS.get(name, 3)
            if entry_type and is_stored:
                assert [entry.type for entry in entries if text in entry.text] == [entry_type]


@pytest.mark.parametrize("name", WRITERS)
def test_growing_document_keeps_entry_ids(repo, name):
    previous_ids = []
    for count in (1, 2, 3):
        ids = [entry.id for entry in list_entries(write_file(repo / name, WRITERS[name](count)))]
        assert ids[: len(previous_ids)] == previous_ids != ids
        previous_ids = ids


@pytest.mark.parametrize("name", WRITERS)
def test_listing_is_picklable_and_has_the_format_of_its_file(repo, name):
    (log,) = pickle.loads(pickle.dumps(detect_logs(write_file(repo / name, WRITERS[name](1))).logs))
    assert name.startswith(log.agent)


@pytest.mark.parametrize("source", APPENDED_LOGS, ids=lambda path: path.parent.name)
def test_each_prefix_of_log_keeps_entry_ids(repo, source):
    check_prefixes_keep_entry_ids(repo / source.name, source.read_bytes())


@pytest.mark.parametrize("agent", agent_logs.JSON_LINES_BUILDERS)
def test_each_prefix_of_session_keeps_entry_ids(repo, agent):
    check_prefixes_keep_entry_ids(repo / "log.jsonl", agent_logs.JSON_LINES_BUILDERS[agent](2))


def test_each_prefix_of_trace_keeps_entry_ids(repo):
    check_prefixes_keep_entry_ids(repo / "log.jsonl", traces.build_otlp_log(2))


def check_prefixes_keep_entry_ids(path, data):
    records, previous_ids = data.splitlines(keepends=True), set()
    step = max(1, len(records) // 15)
    for count in (*range(1, len(records), step), len(records)):
        entries = list_entries(write_file(path, b"".join(records[:count])))
        ids = {entry.id for entry in entries if entry.text}
        assert previous_ids <= ids
        previous_ids = ids
    assert previous_ids
