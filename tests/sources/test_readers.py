"""The entries that each format's records produce."""

import json
from pathlib import Path

import pytest

from jp_review import Workspace
from tests.support import logs
from tests.support.logs import (
    ClaudeLogBuilder,
    build_codex_event,
    build_codex_item,
    build_rollout,
    encode_jsonl,
    list_entry_texts,
    write_file,
)


def open_log_data(data, name="log"):
    return Workspace().conversation(write_file(Path(name).absolute(), data))


def get_overview_row(name="log"):
    return Workspace(from_paths=name).overview()[0]


@pytest.mark.parametrize("name", logs.LOG_BUILDERS)
def test_each_format_fills_same_columns(name):
    write_file("log", logs.LOG_BUILDERS[name](2))
    workspace = Workspace(from_paths="log")
    sql = "SELECT text, is_error FROM events WHERE type LIKE '%call_response' AND tool NOT NULL"
    assert workspace.query(sql).rows == [("output 1", False), ("output 2", False)]
    assert [hit.match for hit in workspace.grep("zebra is number .")] == [
        "zebra is number 1",
        "zebra is number 2",
    ]
    (row,) = workspace.overview()
    assert (row["agent"], row["path"]) == (name.split(".")[0], str(Path("log").absolute()))
    assert row["turns"] == (1 if name.startswith("swe") else 2)


def test_claude_separates_injected_text_from_prompts():
    session = (
        ClaudeLogBuilder()
        .add_user_message("Caveat", isMeta=True)
        .add_user_message("<command-name>/model</command-name>")
    )
    session.add_user_message("<ide_opened_file>a.py</ide_opened_file>Fix <b>it</b>").add_answer(
        "Done"
    )
    session.add_record("attachment", attachment={"type": "queued_command", "prompt": "And this"})
    session.add_record("attachment", attachment={"type": "hook_success", "content": ""})
    session.add_user_message("[Request interrupted by user]").add_user_message(
        "So far", isCompactSummary=True
    )
    session.add_answer("Login expired", message={"model": "<synthetic>"}, isApiErrorMessage=True)
    session.add_user_message(
        [{"type": "image", "source": {"data": "AAAA"}}, {"type": "text", "text": "See"}]
    )
    session.add_record("telepathy", thought="new")
    conversation = open_log_data(encode_jsonl(session.records))
    assert list_entry_texts(conversation) == [
        ("Context: injected", "Caveat"),
        ("Context: command-name", "<command-name>/model</command-name>"),
        ("Context: ide_opened_file", "<ide_opened_file>a.py</ide_opened_file>"),
        ("You", "Fix <b>it</b>"),
        ("Assistant", "Done"),
        ("You", "And this"),
        ("Context: interrupted", "[Request interrupted by user]"),
        ("Compaction", "So far"),
        ("Notice: API error", "Login expired"),
        ("You", "[image]\n\nSee"),
        ("telepathy", "new"),
    ]
    assert (conversation.title, get_overview_row()["turns"], get_overview_row()["model"]) == (
        "Fix <b>it</b>",
        2,
        "wren-1",
    )


def test_claude_keeps_parallel_results_and_deduplicates_replays():
    session = (
        ClaudeLogBuilder()
        .add_user_message("Go")
        .add_call("a")
        .add_call("b")
        .add_result("b", "second")
    )
    session.add_result("a", "first", error=True, parentUuid="u1")
    replayed = [record | {"uuid": f"new-{record['uuid']}"} for record in session.records[3:]]
    entries = open_log_data(encode_jsonl(session.records * 2 + replayed)).entries()
    results = [(e.text, e.is_error, e.is_abandoned) for e in entries if e.type.endswith("response")]
    assert results == [("second", False, False), ("first", True, False)]


def test_claude_marks_a_rewound_branch_but_not_a_cleared_context():
    session = (
        ClaudeLogBuilder()
        .add_user_message("One")
        .add_answer("A")
        .add_user_message("Two")
        .add_answer("B")
    )
    session.add_user_message("Two, better", parentUuid="u1").add_answer("C")
    session.add_record("progress", parentUuid=None).add_user_message("A plan").add_answer("D")
    entries = open_log_data(encode_jsonl(session.records)).entries()
    assert [entry.text for entry in entries if entry.is_abandoned] == ["", "Two", "B"]


def test_claude_tolerates_parent_cycle():
    session = (
        ClaudeLogBuilder()
        .add_record("progress", parentUuid="u1")
        .add_record("progress")
        .add_user_message("One")
        .add_answer("A")
    )
    assert list_entry_texts(open_log_data(encode_jsonl(session.records))) == [
        ("You", "One"),
        ("Assistant", "A"),
    ]


def test_claude_deduplicates_usage_and_ranks_titles():
    session = ClaudeLogBuilder().add_user_message("Go")
    for output_tokens in (1, 7):
        usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "output_tokens": output_tokens}
        session.add_answer("A", message={"id": "reply", "usage": usage})
    records = [{"type": "summary", "summary": "Of another", "leafUuid": "x"}, *session.records]
    for record, title in (
        ({"type": "mode"}, "Go"),
        ({"type": "summary", "summary": "Of this", "leafUuid": "u2"}, "Of this"),
        ({"type": "custom-title", "customTitle": "Mine"}, "Mine"),
        ({"type": "ai-title", "aiTitle": "Its"}, "Mine"),
    ):
        records.append(record)
        assert open_log_data(encode_jsonl(records)).title == title
    assert (get_overview_row()["input_tokens"], get_overview_row()["output_tokens"]) == (103, 7)


@pytest.mark.parametrize("event_first", [False, True])
def test_codex_detects_prompts_from_events_in_either_order(event_first):
    def build_item_and_event(role, text):
        kind = "UserMessage" if role == "user" else "AgentMessage"
        content = [{"type": "text", "text": text}]
        pair = [
            build_codex_item(role, text),
            build_codex_event("item_completed", item={"type": kind, "content": content}),
        ]
        return pair[::-1] if event_first else pair

    records = [
        build_codex_item("developer", "Rules"),
        build_codex_item("user", "<environment_context>x</>"),
    ]
    records += [
        *build_item_and_event("user", "<my_tag> typed"),
        *build_item_and_event("assistant", "Yes"),
    ]
    records += [
        build_codex_item("user", "Warning: injected"),
        *build_item_and_event("user", "Again"),
        *build_item_and_event("assistant", "Yes"),
    ]
    assert list_entry_texts(open_log_data(build_rollout(records))) == [
        ("Context: developer", "Rules"),
        ("Context: environment_context", "<environment_context>x</>"),
        ("You", "<my_tag> typed"),
        ("Assistant", "Yes"),
        ("Context: injected", "Warning: injected"),
        ("You", "Again"),
        ("Assistant", "Yes"),
    ]
    assert get_overview_row()["turns"] == 2


def test_codex_reads_the_bare_generation():
    records = [
        build_codex_item("user", "<environment_context><cwd>/p</cwd>"),
        *logs.build_codex_turn(*logs.build_exchanges(1)[0]),
    ]
    items = [payload for kind, payload in records if kind == "response_item"]
    header = {"id": logs.THREAD_ID, "timestamp": logs.format_timestamp(0), "instructions": None}
    conversation = open_log_data(encode_jsonl([header, {"record_type": "state"}, *items]))
    assert conversation.id == logs.THREAD_ID
    assert [title for title, _ in list_entry_texts(conversation)][1:] == [
        "You", "exec_command call", "exec_command result", "Assistant",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("output", "after", "text", "failed"),
    [
        ("Process exited with code 2\nOutput:\nno", [], None, True),
        ("Process exited with code 0\nOutput:\nExit code: 1", [], None, False),
        ('{"output":"no","metadata":{"exit_code":1}}', [], "no", True),
        ("apply_patch verification failed: x", [], None, True),
        ("quiet", [build_codex_event("exec_command_end", call_id="c", exit_code=1)], None, True),
    ],
)
def test_codex_detects_failed_calls(output, after, text, failed):
    entries = open_log_data(
        build_rollout(logs.build_codex_turn("Go", "c", "x", output, "Done") + after)
    ).entries()
    assert (entries[3].text, entries[3].is_error) == (text or output, failed)


def test_codex_marks_rolled_back_turns():
    first, second, third = (
        logs.build_codex_turn(*exchange) for exchange in logs.build_exchanges(3)
    )
    entries = open_log_data(
        build_rollout(
            [*first, *second, build_codex_event("thread_rolled_back", num_turns=1), *third]
        )
    ).entries()
    assert {entry.turn for entry in entries if entry.is_abandoned} == {2}


@pytest.mark.parametrize("header", [{}, {"subagent_history_start_ordinal": 10}])
def test_codex_fork_omits_inherited_history(header):
    parent_turn, fork_turn = (
        logs.build_codex_turn(*exchange) for exchange in logs.build_exchanges(2)
    )
    parent_turn[0] = build_codex_event(
        "task_started", turn_id="01900000-4000-7000-8000-000000000000"
    )
    fork_turn[0] = build_codex_event("task_started", turn_id="01900000-6000-7000-8000-000000000000")
    records = [("session_meta", {"id": "the-parent"}), *parent_turn, *fork_turn]
    conversation = open_log_data(build_rollout(records, forked_from_id="the-parent", **header))
    assert (conversation.id, conversation.parent) == (logs.THREAD_ID, "the-parent")
    assert [text for title, text in list_entry_texts(conversation) if title == "You"] == [
        "Question 2?"
    ]


SAME_EXCHANGE = {
    "older chat": [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "function_call": {"name": "f", "arguments": '{"a": "b"}'}},
        {"role": "function", "name": "f", "content": "ok"},
    ],
    "responses": {
        "responses_create_params": {"input": "Go"},
        "response": {
            "output": [
                {
                    "type": "function_call",
                    "id": "x",
                    "call_id": "c",
                    "name": "f",
                    "arguments": '{"a": "b"}',
                },
                {"type": "function_call_output", "call_id": "c", "output": "ok"},
            ]
        },
    },
    "anthropic": {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Go"}]},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {"a": "b"}}],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c",
                        "content": [{"type": "text", "text": "ok"}],
                    }
                ],
            },
        ]
    },
    "sharegpt": [
        {
            "conversations": [
                {"from": "human", "value": "Go"},
                {"from": "function_call", "value": '{"name": "f", "arguments": {"a": "b"}}'},
                {"from": "observation", "value": "ok"},
            ]
        }
    ],
}


@pytest.mark.parametrize("shape", SAME_EXCHANGE)
def test_each_message_format_yields_same_entries(shape):
    assert list_entry_texts(open_log_data(SAME_EXCHANGE[shape])) == [
        ("You", "Go"),
        ("f call", "b"),
        ("f result", "ok"),
    ]
    assert get_overview_row()["turns"] == 1


@pytest.mark.parametrize(
    "serialize",
    [
        lambda rows: encode_jsonl(rows),
        lambda rows: b"\xef\xbb\xbf" + encode_jsonl(rows).replace(b"\n", b"\r\n\r\n"),
        lambda rows: encode_jsonl(rows).rstrip(),
        lambda rows: json.dumps(rows).encode(),
        lambda rows: json.dumps(rows, indent=1, sort_keys=True).encode(),
        lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows).encode(),
    ],
)
def test_row_ids_are_independent_of_serialization(repo, serialize):
    rows = [
        {"task_id": n, "reward": float("nan") if n == 1 else 1.0, "traj": logs.build_chat(n)}
        for n in (1, 2)
    ]
    write_file("set", serialize(rows))
    listed = Workspace(from_paths="set").overview()
    assert [(row["id"], row["labels"]) for row in listed] == [
        ("chat-198cd2aa650032-4-wz3kwgvycc", {"run": "set", "task": 1, "task_id": 1}),
        (
            "chat-a6e7fa0792ffe2-8-ndifwgvycc",
            {"run": "set", "task": 2, "task_id": 2, "reward": 1.0},
        ),
    ]
    format_2_ids = ["chat-2d7ced7ced38bd-4", "chat-7bec4dc7c0ca0a-8"]
    opened = [Workspace(from_paths="set").conversation(name).id for name in format_2_ids]
    assert opened == [row["id"] for row in listed]


PROMPT_MESSAGES = [{"role": "user", "content": "Q"}]
YES, NO = ([{"role": "assistant", "content": text}] for text in ("yes", "no"))


@pytest.mark.parametrize(
    ("row", "texts"),
    [
        ({"messages": PROMPT_MESSAGES, "response": "yes"}, "Q yes"),
        ({"prompt": "Q", "completion": YES, "system_prompt": "S"}, "S Q yes"),
        (
            {"messages": PROMPT_MESSAGES + YES, "prompt": PROMPT_MESSAGES, "completion": YES},
            "Q yes",
        ),
        (
            {"prompt": "Q", "chosen": PROMPT_MESSAGES + YES, "rejected": PROMPT_MESSAGES + NO},
            "Q yes (no)",
        ),
        (
            {"messages": PROMPT_MESSAGES, "choices": [{"message": m} for m in YES + NO]},
            "Q yes (no)",
        ),
        ({"messages": json.dumps(PROMPT_MESSAGES + YES)}, "Q yes"),
        ({"messages": [{"role": None, "content": None, "from": "human", "value": "Q"}]}, "Q"),
        ({"messages": [YES[0] | {"thinking": "hm", "function_call": {"name": None}}]}, "hm yes"),
    ],
)
def test_each_row_layout_yields_each_text_once(row, texts):
    entries = [entry for entry in open_log_data(row).entries() if entry.type != "turn_start"]
    assert " ".join(f"({e.text})" if e.is_abandoned else e.text for e in entries) == texts


@pytest.mark.parametrize("key", ["system", "response", "tools"])
def test_row_id_depends_on_each_displayed_column(key):
    assert (
        open_log_data({"messages": PROMPT_MESSAGES, key: "one"}).id
        != open_log_data({"messages": PROMPT_MESSAGES, key: "two"}).id
    )


def test_export_omits_tool_definitions_and_unknown_records(cli):
    write_file(
        "a.json",
        {"tools": [{"name": "t", "authorization": "SECRET"}], "messages": logs.build_chat()},
    )
    write_file(
        "b.jsonl",
        encode_jsonl(
            ClaudeLogBuilder().add_exchanges().add_record("new-kind", token="SECRET").records
        ),
    )
    for name in ("a.json", "b.jsonl"):
        assert "SECRET" in cli("show", name, "-F", "json").out
        page = cli("export", name, "--to", "html").out
        assert "zebra" in page and "SECRET" not in page


def test_atif_subagents_rewards_and_copied_context():
    parent, child = logs.build_atif(), logs.build_atif() | {"trajectory_id": "child"}
    child["steps"][0]["is_copied_context"] = True
    parent["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [
        {"trajectory_id": "child"}
    ]
    write_file("trial/verifier/reward.txt", b"0.5\n")
    path = write_file("trial/agent/trajectory.json", parent | {"subagent_trajectories": [child]})
    workspace = Workspace(from_paths="trial")
    first, second = workspace.overview()
    assert (first["title"], first["labels"], second["parent"]) == (
        "trial",
        {"run": "home", "task": "trial", "reward": 0.5},
        first["id"],
    )
    assert (
        workspace.conversation(path).entries()[3].to_json()["metadata"]["subagent"] == second["id"]
    )
    assert list_entry_texts(workspace.conversation(second["id"]))[0] == (
        "Context: copied",
        "Question 1?",
    )


def test_swe_agent_keeps_last_result_and_separates_demonstrations():
    run = logs.build_swe_agent_run()
    run["history"] = [{"role": "user", "content": "Like so", "is_demo": True}, *run["history"][:-1]]
    run |= {"trajectory": [{"observation": "the diff"}], "info": {"exit_status": "submitted"}}
    entries = list_entry_texts(open_log_data(run))
    assert (entries[0], entries[-1]) == (
        ("Context: demonstration", "Like so"),
        ("run result", "the diff"),
    )
    assert get_overview_row()["labels"] == {"run": "log", "exit_status": "submitted"}


def test_mini_swe_agent_is_detected_from_bare_message_list():
    texts = ("Task", "Look.\n```bash\nls\n```", "<returncode>0</returncode>")
    messages = [
        {"role": r, "content": t} for r, t in zip(("user", "assistant", "user"), texts, strict=True)
    ]
    conversation = open_log_data(messages)
    assert conversation.agent == "swe-agent"
    assert list_entry_texts(conversation)[1:3] == [("Assistant", "Look."), ("bash call", "ls")]


def test_inspect_reads_unfinished_chunked_sample_with_attachments():
    messages = logs.build_inspect_sample()["messages"]
    messages[2] |= {
        "content": "attachment://0",
        "error": {"type": "timeout", "message": "Too slow"},
    }
    members = {
        "_journal/start.json": logs.INSPECT_HEADER,
        "samples/1_epoch_1/sample.json": {"id": 1, "epoch": 1, "message_refs": [[1, 5]]},
        "samples/1_epoch_1/messages/0.json": [{"role": "user", "content": "pooled"}, *messages[:2]],
        "samples/1_epoch_1/messages/3.json": messages[2:],
        "samples/1_epoch_1/attachments/0.json": ["partly"],
    }
    conversation = open_log_data(logs.build_zip(members))
    result = conversation.entries()[4]
    assert (result.text, result.is_error, result.model) == ("partly\nToo slow", True, "mock/one")
    assert conversation.id == open_log_data(logs.build_inspect_json(), "other").id
    assert get_overview_row("other")["labels"] == {
        "run": "other",
        "task": 1,
        "eval": "zebras",
        "match": "C",
    }


def test_session_saved_as_json_array_is_rejected(cli):
    Path("slurped.json").write_text(
        json.dumps(ClaudeLogBuilder().add_user_message("q").add_answer("a").records)
    )
    assert "is one JSON array" in cli("show", "slurped.json", code=1).err
