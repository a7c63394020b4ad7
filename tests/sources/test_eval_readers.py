"""Inspect's samples, and Harbor's trials in ATIF 1 and 2."""

import pytest

from jp_review import Target, Workspace
from tests.support import logs
from tests.support.logs import ClaudeLogBuilder, encode_jsonl, list_entry_texts, write_file
from tests.support.reader_cases import query_values


def build_model_event(span, input_tokens, messages=(), answer=None):
    usage = {"input_tokens": input_tokens, "output_tokens": 1, "total_tokens": input_tokens + 1}
    output = {"usage": usage, "choices": [{"message": answer}] if answer else []}
    return {"event": "model", "span_id": span, "model": "m", "input": messages, "output": output}


def build_span(span, kind, parent=None):
    return {"event": "span_begin", "id": span, "type": kind, "parent_id": parent}


def build_delegating_sample():
    request = {"id": "s1", "role": "user", "content": "Find quinces"}
    answer = {"id": "s2", "role": "assistant", "content": "attachment://a1"}
    return logs.build_inspect_sample() | {
        "attachments": {"a1": "Under the tree"},
        "model_usage": {"m": {"input_tokens": 5120, "output_tokens": 3, "total_tokens": 5123}},
        "events": [
            build_span("solver", "solver"),
            build_model_event("solver", 100),
            {"event": "tool", "id": "call1", "function": "finder", "agent_span_id": "child"},
            build_span("child", "agent", "solver"),
            build_model_event("child", 20, [request], answer),
            build_span("scorers", "scorers"),
            build_span("grader", "scorer", "scorers"),
            build_model_event("grader", 5000),
        ],
    }


@pytest.mark.parametrize("is_archive", [False, True])
def test_inspect_tokens_exclude_grader_and_subagent_is_conversation(repo, is_archive):
    sample = build_delegating_sample()
    members = {
        "header.json": logs.INSPECT_HEADER,
        "summaries.json": [{"id": 1, "epoch": 1, "message_count": 4}],
        "samples/1_epoch_1.json": sample,
    }
    data = logs.build_zip(members) if is_archive else logs.INSPECT_HEADER | {"samples": [sample]}
    workspace = Workspace(from_paths=write_file(repo / "log", data))
    rows = workspace.query("SELECT id, parent, input_tokens FROM conversations ORDER BY 3").rows
    assert [row[1:] for row in rows] == [(rows[1][0], 20), (None, 100)]
    assert list_entry_texts(workspace.conversation(rows[0][0])) == [
        ("Parent agent", "Find quinces"),
        ("Assistant", "Under the tree"),
    ]


def test_inspect_summary_handoff_and_limit_are_not_prompts(repo):
    messages = [
        {"role": "user", "content": "Sort", "source": "input"},
        {"role": "user", "content": "So far", "metadata": {"summary": True}},
        {"role": "tool", "content": "Successfully transferred to finder."},
        {"role": "assistant", "content": "[finder] Looking"},
        {"role": "user", "content": "A quince"},
        {"role": "user", "content": "The finder agent has completed its work."},
    ]
    sample = {"id": 1, "messages": messages, "limit": {"type": "message", "limit": 6}}
    path = write_file(repo / "log.json", logs.INSPECT_HEADER | {"samples": [sample]})
    assert list_entry_texts(Workspace().conversation(path))[1:] == [
        ("Context: summary", "So far"),
        ("result", "Successfully transferred to finder."),
        ("finder", "[finder] Looking"),
        ("Context: handoff", "A quince"),
        ("Context: handoff", "The finder agent has completed its work."),
        ("Notice: limit", "The message limit of 6 was reached."),
    ]
    assert query_values(Workspace(from_paths=path), "SELECT turns FROM conversations") == [1]


def test_harbor_trial_counts_once(repo, caplog):
    trajectory = logs.build_atif()
    trajectory["steps"][1]["extra"] = {"tool_result_is_error": True}
    write_file(repo / "job/t1/agent/trajectory.json", trajectory)
    write_file(repo / "job/t1/agent/trajectory.atif.jsonl", logs.build_atif_v2())
    write_file(
        repo / "job/t1/agent/sessions/projects/a/s.jsonl",
        encode_jsonl(ClaudeLogBuilder().add_exchanges().records),
    )
    write_file(repo / "job/t1/verifier/reward.txt", b"1")
    for name in ("job/config.json", "job/t1/result.json", "job/t1/verifier/ctrf.json"):
        write_file(repo / name, {"a": 1})
    workspace = Workspace(from_paths="job")
    assert query_values(workspace, "SELECT title, labels->>'reward' FROM conversations") == [
        "t1",
        "1",
    ]
    assert query_values(workspace, "SELECT count(*) FROM events WHERE failed") == [1]
    assert not caplog.messages


def test_atif_2_events_are_consolidated_and_note_survives_growth(repo):
    text = [{"type": "text", "text": "Listing."}, {"type": "action", "action_id": "a1"}]
    action = {"action_id": "a1", "name": "bash", "arguments": {"command": "ls"}}
    events = [
        {"trajectory": {"agent": {"name": "tern"}}},
        {"step": {"source": "user", "content": [{"type": "text", "text": "Sort"}]}},
        {"step": {"source": "agent", "content": text, "actions": [action]}},
        {"action": {"action_id": "a1", "errored": True, "error": {"message": "No such file"}}},
    ]
    records = [{"type": "meta", "meta": {"schema_version": "ATIF-v2.0", "document_type": "events"}}]
    for number, event in enumerate(events, 1):
        event |= {
            "event_id": f"e{number}",
            "seq": number,
            "timestamp": logs.format_timestamp(number),
        }
        records.append({"type": "event", "session_id": "s", "trajectory_id": "t", "event": event})
    path = write_file(repo / "run.atif-e.jsonl", encode_jsonl(records[:-1]))
    Workspace().conversation(path).add({"note": "x"}, Target(quote="Listing"))
    conversation = Workspace().conversation(write_file(path, encode_jsonl(records)))
    assert [note.quote for note in conversation.notes()] == ["Listing"]
    assert [(e.text, e.status) for e in conversation.entries()][-1] == ("No such file", "failed")
