"""The entries of Gemini CLI, Qwen Code, OpenCode, Copilot CLI and pi."""

import pytest

from jp_review.project import Project
from jp_review.sources.catalog import open_conversation
from jp_review.sources.logs.format_detection import detect_logs
from jp_review.sources.readers.agent_diffs import convert_numbered_diff, restore_indentation
from jp_review.transcript.changed_files import list_changed_files
from jp_review.transcript.corrections import get_correction
from jp_review.transcript.model_input import list_sent_entries
from jp_review.transcript.steps import ToolStep, list_step_calls
from jp_review.transcript.token_usage import TokenUsage, sum_usage_by_model
from tests.support.agent_logs import (
    OPENCODE_ID,
    START_MILLISECONDS,
    build_copilot_event,
    build_copilot_records,
    build_copilot_step,
    build_function_response,
    build_gemini_call,
    build_gemini_document,
    build_gemini_header,
    build_gemini_message,
    build_gemini_records,
    build_opencode_export,
    build_opencode_tool,
    build_pi_message,
    build_pi_records,
    build_qwen_record,
    build_qwen_records,
)
from tests.support.logs import SESSION_ID, encode_jsonl, write_file

FIRST_EXCHANGE = ["Question 1?", "run 1", "output 1", "The zebra is number 1."]
SECOND_EXCHANGE = ["Question 2?", "run 2", "output 2", "The zebra is number 2."]
SUMMARY = "<state_snapshot>Summary</state_snapshot>"


def list_steps(transcript):
    return [ToolStep(transcript, call) for call in list_step_calls(transcript)]


@pytest.fixture
def open_source(repo):
    """Return a function that writes logs by relative path, and opens a conversation in them."""

    def open_logs(logs, conversation_id=SESSION_ID):
        for name, data in logs.items():
            write_file(repo / "logs" / name, encode_jsonl(data) if isinstance(data, list) else data)
        project = Project.from_directory(repo, from_paths=[repo / "logs"])
        return open_conversation(project, conversation_id)

    return open_logs


@pytest.fixture
def read_log(open_source):
    """Return a function that gives the transcript of some records, or of an OpenCode export."""

    def read_transcript(data):
        conversation_id = OPENCODE_ID if isinstance(data, dict) else SESSION_ID
        return open_source({"log.jsonl": data}, conversation_id).read_transcript()

    return read_transcript


def list_texts(transcript, indexes=None):
    indexes = range(len(transcript)) if indexes is None else indexes
    return [text for index in indexes if (text := transcript.decode_entry(index).text)]


def list_abandoned_texts(transcript):
    return list_texts(transcript, filter(transcript.is_abandoned, range(len(transcript))))


def list_sent_texts(transcript):
    return list_texts(transcript, list_sent_entries(transcript, len(transcript)))


def list_outcomes(transcript):
    return [(step.status, step.failure) for step in list_steps(transcript)]


def list_corrections(transcript):
    return [kind for index in range(len(transcript)) if (kind := get_correction(transcript, index))]


def sum_usage(transcript):
    return sum(sum_usage_by_model(transcript.model_calls.values()).values(), TokenUsage())


def open_subagent(source):
    transcript = source.read_transcript()
    (key,) = {transcript.get_subagent_key(index) for index in range(len(transcript))} - {None}
    subagent = source.open_subagent(key)
    assert subagent.read_info().parent == source.id
    return subagent


@pytest.mark.parametrize(
    "data",
    [
        [*build_gemini_records(), {"$future": {"note": "kept"}}],
        build_qwen_records(extra_records=[{"type": "system", "systemPayload": {"a": "kept"}}]),
        build_copilot_records(extra_records=[build_copilot_event("future.event", a="kept")]),
        build_pi_records(0, extra_records=[{"type": "future", "a": "kept"}]),
        build_pi_records(extra_records=[{"type": "message", "message": "kept"}]),
        build_opencode_export(extra_messages=[("assistant", [{"type": "x", "a": "kept"}], {})]),
    ],
)
def test_unknown_record_is_kept(read_log, data):
    transcript = read_log(data)
    assert transcript.kinds[-1] == "other"
    assert "kept" in list_texts(transcript)[-1]


def test_gemini_message_that_grows_late_keeps_its_index(read_log):
    records = build_gemini_records(2)
    tokens = {"input": 100, "cached": 60, "output": 5, "thoughts": 3, "total": 108}
    transcript = read_log(
        [*records, records[4] | {"content": "Late", "tokens": tokens}, records[-2]]
    )
    assert list_texts(transcript) == ["Question 1?", "Late", *FIRST_EXCHANGE[1:], *SECOND_EXCHANGE]
    assert sum_usage(transcript) == TokenUsage(40, 60, 0, 8)


def test_gemini_rewind_abandons_later_messages(read_log):
    prompt = build_gemini_message("new", "user", "Instead")
    transcript = read_log([*build_gemini_records(2), {"$rewindTo": "call2-prompt"}, prompt])
    assert list_abandoned_texts(transcript) == SECOND_EXCHANGE
    assert list_sent_texts(transcript) == [*FIRST_EXCHANGE, "Instead"]


@pytest.mark.parametrize("is_appended", [False, True], ids=["$set", "$patch"])
def test_gemini_compaction_shows_retained_messages_once(read_log, is_appended):
    call = {"id": "call2", "name": "run_shell_command", "args": {"command": "run 2"}}
    contents = [
        ("user", {"text": SUMMARY}),
        ("gemini", {"text": "Got it. Thanks for the additional context!"}),
        ("user", {"text": "Question 2?"}),
        ("gemini", {"functionCall": call}),
        ("user", build_function_response("call2", call["name"], output="output 2")),
        ("gemini", {"text": "The zebra is number 2."}),
    ]
    history = [build_gemini_message(f"n{n}", k, [part], 60) for n, (k, part) in enumerate(contents)]
    compaction = [*history, {"$patch": {}}] if is_appended else [{"$set": {"messages": history}}]
    prompt = build_gemini_message("new", "user", "Question 2?", 60)
    records = [*build_gemini_records(2), *compaction, prompt]
    transcript = read_log(records)
    assert list_texts(transcript) == [*FIRST_EXCHANGE, *SECOND_EXCHANGE, SUMMARY, "Question 2?"]
    assert list_sent_texts(transcript) == [SUMMARY, *SECOND_EXCHANGE, "Question 2?"]
    assert list_abandoned_texts(read_log([*records, {"$rewindTo": "n2"}]))[:4] == SECOND_EXCHANGE


def test_gemini_separates_injected_text_from_prompt(read_log):
    texts = (
        "<hook_context>a</hook_context>",
        "Fix @a",
        "\n--- Content from referenced files ---",
        "b",
    )
    message = build_gemini_message("m", "user", [{"text": text} for text in texts])
    transcript = read_log([build_gemini_header(), message])
    assert transcript.kinds == ["context", "turn", "user", "context"]
    assert list_texts(transcript)[1] == "Fix @a"


def test_gemini_statuses_and_diff(read_log):
    def build_shell_call(call_id, status="success", **response):
        return build_gemini_call(
            call_id, "run_shell_command", {"command": "ls"}, status, **response
        )

    arguments = {"file_path": "a.py", "old_string": "1", "new_string": "2", "allow_multiple": True}
    edit = build_gemini_call("e", "replace", arguments, output="Done")
    calls = [
        build_shell_call("a", output="Output: no\nExit Code: 2\nProcess Group PGID: 7"),
        build_shell_call("b", output="Output: log\nExit Code: 2\nof a log\nProcess Group PGID: 7"),
        build_shell_call("c", "cancelled", error="[Operation Cancelled] Reason: User denied it."),
        edit | {"resultDisplay": {"fileDiff": "@@", "originalContent": "1\nb\n1\n"}},
    ]
    reply = build_gemini_message("m", "gemini", "", toolCalls=calls)
    transcript = read_log([build_gemini_header(), reply])
    statuses = [("failed", "exit 2"), ("succeeded", None), ("declined", None), ("succeeded", None)]
    assert list_outcomes(transcript) == statuses
    assert list_steps(transcript)[0].output_without_preamble == "no"
    (hunk,) = list_changed_files(transcript)[0].compute_net_diff()
    assert hunk.lines == ("-1", "+2", " b", "-1", "+2")


def test_gemini_files_of_one_session_are_one_conversation(open_source):
    later_records = build_gemini_records(2)
    del later_records[1:8]
    source = open_source(
        {
            "session-1-11111111.json": build_gemini_document(),
            "session-1-11111111.jsonl": build_gemini_records(),
            "session-2-11111111.jsonl": [*later_records, {"$set": {"summary": "Zebras"}}],
        }
    )
    assert list_texts(source.read_transcript()) == [*FIRST_EXCHANGE, *SECOND_EXCHANGE]
    assert source.read_info().title == "Zebras"


def test_gemini_subagent(open_source):
    call = build_gemini_call("c", "invoke_agent", {}, output="Done") | {"agentId": "subagent-1"}
    reply = build_gemini_message("m", "gemini", "", toolCalls=[call])
    header = build_gemini_header("subagent-1", kind="subagent")
    source = open_source(
        {
            "chats/session-1.jsonl": [build_gemini_header(), reply],
            f"chats/{SESSION_ID}/subagent-1.jsonl": [header, *build_gemini_records()[1:]],
        }
    )
    assert open_subagent(source).read_transcript().get_speaker(1) == "Parent agent"
    assert source.list_stored_subagents() == ["subagent-1"]


def test_qwen_rewind_compaction_and_mid_turn_message(read_log):
    history = [{"parts": [{"text": text}]} for text in ("Summary", "Instead")]
    extra_records = [
        {"type": "system", "subtype": "rewind", "parentUuid": "r3"},
        build_qwen_record("user", {"text": "Instead"}),
        {
            "type": "system",
            "subtype": "chat_compression",
            "systemPayload": {"compressedHistory": history},
        },
        build_qwen_record("assistant", {"text": "Working"}),
        build_qwen_record("user", {"text": "Stop"}, subtype="mid_turn_user_message"),
    ]
    transcript = read_log(build_qwen_records(2, extra_records=extra_records, gitBranch="topic"))
    assert list_abandoned_texts(transcript) == SECOND_EXCHANGE
    assert list_sent_texts(transcript) == ["Instead", "Summary", "Working", "Stop"]
    assert list_corrections(transcript) == ["typed"]
    assert list(transcript.git_branches) == ["topic"]


def test_qwen_log_that_starts_with_system_record_has_its_title(repo):
    title = {"type": "system", "subtype": "custom_title", "systemPayload": {"customTitle": "Zoo"}}
    records = build_qwen_records(
        0, extra_records=[title, build_qwen_record("user", {"text": "Hi"})]
    )
    (log,) = detect_logs(write_file(repo / "log", encode_jsonl(records))).logs
    assert (log.agent, log.title) == ("qwen-code", "Zoo")


def test_qwen_subagent(open_source):
    call = build_qwen_record("assistant", {"functionCall": {"id": "c", "name": "agent"}})
    metadata = {"agentId": "a", "toolUseId": "c", "description": "Survey"}
    source = open_source(
        {
            f"chats/{SESSION_ID}.jsonl": build_qwen_records(extra_records=[call]),
            f"subagents/{SESSION_ID}/agent-a.jsonl": build_qwen_records(
                agentId="a", isSidechain=True
            ),
            f"subagents/{SESSION_ID}/agent-a.meta.json": metadata,
        }
    )
    assert open_subagent(source).read_info().title == "Survey"


def test_pi_returns_to_earlier_branch_and_compacts(read_log):
    extra_records = [
        build_pi_message("user", "Detour") | {"parentId": "r3"},
        {"type": "compaction", "summary": "Summary", "firstKeptEntryId": "r4", "parentId": "r7"},
        build_pi_message("user", "Continue"),
    ]
    transcript = read_log(build_pi_records(2, extra_records=extra_records))
    assert list_abandoned_texts(transcript) == ["Detour"]
    assert list_sent_texts(transcript) == ["Summary", *SECOND_EXCHANGE, "Continue"]
    assert sum_usage(transcript) == TokenUsage(10, 14, 0, 4)


def test_pi_missing_record_abandons_nothing(read_log):
    records = build_pi_records(2)
    del records[4]
    assert list_abandoned_texts(read_log(records)) == []


def test_pi_migration_from_version_1_keeps_entry_ids(read_log):
    header, *records = build_pi_records(2)
    without_ids = [{k: v for k, v in r.items() if k not in ("id", "parentId")} for r in records]
    before, after = (read_log([header, *version]).entries for version in (without_ids, records))
    assert [entry.event_id for entry in before] == [entry.event_id for entry in after]


def test_pi_failure_steering_and_abort(read_log):
    call = {"type": "toolCall", "id": "a", "name": "bash", "arguments": {"command": "cat x"}}
    extra_records = [
        build_pi_message("assistant", [call]),
        build_pi_message(
            "toolResult", "\nCommand exited with code 3", toolCallId="a", isError=True
        ),
        build_pi_message("user", "Stop", timestamp=START_MILLISECONDS),
        build_pi_message("assistant", [call | {"id": "b"}], stopReason="aborted"),
    ]
    transcript = read_log(build_pi_records(extra_records=extra_records))
    assert list_outcomes(transcript)[1:] == [("failed", "exit 3"), ("cancelled", None)]
    assert list_corrections(transcript) == ["typed", "interrupted"]


@pytest.mark.parametrize(
    ("original", "fork"),
    [
        (build_pi_records(), build_pi_records(2, id="ses_forked", parentSession="original")),
        (build_qwen_records(), build_qwen_records(2, sessionId="ses_forked", forkedFrom={})),
        (
            build_opencode_export(),
            build_opencode_export(2, id="ses_forked", time={"created": START_MILLISECONDS + 9000}),
        ),
    ],
    ids=["pi", "qwen-code", "opencode"],
)
def test_history_of_fork_is_copied(open_source, original, fork):
    source = open_source({"original.json": original, "fork.json": fork}, "ses_forked")
    transcript = source.read_transcript()
    assert (
        list_texts(transcript, sorted(source.find_copied_history(transcript)[0])) == FIRST_EXCHANGE
    )


def test_copilot_inline_subagent_is_child(open_source):
    *call, result = build_copilot_step("t", "task", {"description": "Survey"}, "Report")
    subagent_events = [
        build_copilot_event("subagent.started", "a", toolCallId="t"),
        build_copilot_event("user.message", "a", content="Look", source="agent-1"),
        build_copilot_event("assistant.message", content="Found", parentToolCallId="t"),
    ]
    records = build_copilot_records(extra_records=[*call, *subagent_events, result])
    workspace = b"cwd: /project\nname: 'It''s zebras'\n"
    source = open_source({"events.jsonl": records, "workspace.yaml": workspace})
    assert list_texts(source.read_transcript()) == [*FIRST_EXCHANGE, "Survey", "Report"]
    subagent = open_subagent(source)
    assert list_texts(subagent.read_transcript()) == ["Look", "Found"]
    assert [each.read_info().title for each in (source, subagent)] == ["It's zebras", "Survey"]


@pytest.mark.parametrize("last_totals", [(300, 150, 30), (200, 100, 20)], ids=["sum", "reset"])
def test_copilot_counts_each_token_once_across_resumes(read_log, last_totals):
    records = []
    for output_count, totals in ((10, (100, 50, 10)), (20, last_totals)):
        usage = dict(zip(("inputTokens", "cacheReadTokens", "outputTokens"), totals, strict=True))
        records += [
            build_copilot_event("assistant.message", model="m", outputTokens=output_count),
            build_copilot_event("session.shutdown", modelMetrics={"m": {"usage": usage}}),
        ]
    transcript = read_log(build_copilot_records(extra_records=records))
    assert sum_usage(transcript) == TokenUsage(150, 150, 0, 30)


@pytest.mark.parametrize("has_exited_before", [False, True])
def test_copilot_has_no_token_counts_until_shutdown(read_log, has_exited_before):
    reply = build_copilot_event("assistant.message", model="m", outputTokens=10)
    metrics = {"m": {"usage": {"inputTokens": 100, "outputTokens": 10}}}
    earlier = [reply, build_copilot_event("session.shutdown", modelMetrics=metrics)]
    records = [*(earlier if has_exited_before else ()), reply | {"id": "later"}]
    assert not read_log(build_copilot_records(extra_records=records)).model_calls


def test_copilot_poll_decline_and_abort(read_log):
    *declined_call, declined_result = build_copilot_step("c", "bash", {}, "No", success=False)
    denial = {"kind": "denied-interactively-by-user", "feedback": "Use make"}
    records = [
        *build_copilot_step(
            "a", "bash", {"command": "make"}, "<command with shellId: 4 is running>"
        ),
        *build_copilot_step("b", "read_bash", {"shellId": "4"}, "<exited with exit code 2>"),
        *declined_call,
        build_copilot_event("permission.completed", toolCallId="c", result=denial),
        declined_result,
        *build_copilot_step("d", "bash", {}, "")[:2],
        build_copilot_event("abort", reason="user initiated"),
    ]
    transcript = read_log(build_copilot_records(extra_records=records))
    expected = [("failed", "exit 2"), ("declined", None), ("cancelled", None)]
    assert list_outcomes(transcript)[1:] == expected
    assert list_corrections(transcript) == ["declined", "typed", "interrupted"]
    assert list(transcript.git_branches) == ["topic"]


def test_opencode_undo_abandons_messages(read_log):
    export = build_opencode_export(2, revert={"messageID": f"{OPENCODE_ID}-m003"})
    assert list_abandoned_texts(read_log(export)) == SECOND_EXCHANGE


def test_opencode_compaction_retains_tail(read_log):
    messages = [
        ("user", [{"type": "compaction", "tail_start_id": f"{OPENCODE_ID}-m003"}], {}),
        ("assistant", [{"type": "text", "text": "Summary"}], {"summary": True}),
        ("user", [{"type": "text", "text": "Continue", "synthetic": True}], {}),
    ]
    transcript = read_log(build_opencode_export(2, extra_messages=messages))
    assert transcript.turn_count == 2
    assert list_sent_texts(transcript) == ["Summary", *SECOND_EXCHANGE, "Continue"]


def test_opencode_exit_code_decline_and_abort(read_log):
    denial = "The user rejected permission to use this specific tool call"
    parts = [
        build_opencode_tool("bash", {"command": "ls a"}, output="no", metadata={"exit": 2}),
        build_opencode_tool("bash", {}, "error", error=f"{denial} with the following feedback: No"),
        build_opencode_tool("bash", {"command": "sleep"}, "running"),
    ]
    reply = "assistant", parts, {"error": {"name": "MessageAbortedError"}}
    transcript = read_log(build_opencode_export(extra_messages=[reply]))
    expected = [("failed", "exit 2"), ("declined", None), ("cancelled", None)]
    assert list_outcomes(transcript)[1:] == expected
    assert list_corrections(transcript) == ["declined", "typed", "interrupted"]


@pytest.mark.parametrize(
    ("version", "total", "output"),
    [("1.3.15", None, 10), ("1.3.16", None, 14), ("1.3.15", 21, 14), ("1.19.0", 17, 10)],
)
def test_opencode_counts_reasoning_once(read_log, version, total, output):
    tokens = {"input": 1, "cache": {"read": 2, "write": 4}, "output": 10, "reasoning": 4}
    tokens["total"] = total
    reply = "assistant", [{"type": "step-finish", "tokens": tokens}], {"tokens": tokens}
    transcript = read_log(build_opencode_export(extra_messages=[reply], version=version))
    assert sum_usage(transcript) == TokenUsage(1, 2, 4, output)


def test_opencode_subagent_in_another_export(open_source):
    task = build_opencode_tool("task", {}, "running", metadata={"sessionId": "ses_subagent"})
    logs = {
        "parent.json": build_opencode_export(extra_messages=[("assistant", [task], {})]),
        "ses_subagent.json": build_opencode_export(id="ses_subagent", parentID=OPENCODE_ID),
    }
    assert (
        list_texts(open_subagent(open_source(logs, OPENCODE_ID)).read_transcript())
        == FIRST_EXCHANGE
    )


def test_numbered_diff_is_converted_unless_its_numbers_conflict():
    diff = "    ...\n  1 a\n-10  b\n+10  c\n 11 \n    ..."
    assert convert_numbered_diff(diff) == "@@ -9,3 +9,3 @@\n a\n- b\n+ c\n "
    assert convert_numbered_diff("-10 a\n  1 b") is None


def test_indentation_is_restored_only_if_edit_shows_it():
    diff = "--- a\n+++ a\n@@ -3,2 +3,2 @@\n if a:\n-\tb\n+\tc\n"
    expected = "@@ -3,2 +3,2 @@\n \tif a:\n-\t\tb\n+\t\tc\n"
    assert restore_indentation(diff, "a:\n\t\tb", "a:\n\t\tc") == expected
    assert restore_indentation(diff, "b", "c") is None
