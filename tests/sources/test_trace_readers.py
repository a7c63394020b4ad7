"""OpenTelemetry and Langfuse traces: containers, conventions, merging and limits."""

import base64
import json
import random
import secrets
from pathlib import Path

import pytest

from jp_review import InvalidInputError, Target, Workspace
from jp_review.core.times import format_rfc3339
from jp_review.sources.logs.format_detection import detect_logs
from jp_review.sources.readers.span_tree import MAX_SPAN_DEPTH
from jp_review.transcript.summaries import format_step_duration
from jp_review.transcript.token_usage import TokenUsage
from tests.sources.test_tables import write_table
from tests.support import traces
from tests.support.logs import encode_jsonl, write_file
from tests.support.traces import (
    build_call,
    build_model_span,
    build_result,
    build_span,
    build_text,
    build_tool_span,
)

pytestmark = pytest.mark.usefixtures("repo")

EXCHANGE_TEXTS = ["user:Question 1?", "call:bash", "result:output 1"]
EXCHANGE_TEXTS += ["assistant:The zebra is number 1."]


def read_transcripts(path):
    logs = detect_logs(Path(path)).logs
    return [log.read_entries().build_transcript(log.agent, None) for log in logs]


def read_records(records):
    return read_transcripts(write_file("spans.jsonl", encode_jsonl(records)))


def list_texts(transcript):
    """Return `kind:text` for each entry, after `~` if it is abandoned or `!` if it failed."""
    return [
        f"{'~' * entry.is_abandoned}{'!' * entry.is_error}{entry.kind}:"
        f"{entry.name if entry.kind == 'call' else transcript.decode_entry(index).text}"
        for index, entry in enumerate(transcript.entries)
        if entry.kind not in ("turn", "attributes", "config")
    ]


def sum_usage(transcript):
    return sum((call.usage for call in transcript.model_calls.values()), TokenUsage())


def build_dialogue(texts):
    """Return a message for each word of `texts`. Upper case is the assistant's."""
    return [build_text("assistant" if t.isupper() else "user", t) for t in texts.split()]


def convert_to_jaeger(spans):
    converted = [
        {
            "traceID": span["trace_id"],
            "spanID": span["span_id"],
            "operationName": span["name"],
            "startTime": span["start_time"] // 1000,
            "duration": (span["end_time"] - span["start_time"]) // 1000,
            "tags": [{"key": key, "value": value} for key, value in span["attributes"].items()],
        }
        for span in spans
    ]
    return [{"data": [{"traceID": spans[0]["trace_id"], "spans": converted}]}]


def convert_to_console(spans):
    return [
        {
            "context": {"trace_id": f"0x{span['trace_id']}", "span_id": f"0x{span['span_id']}"},
            "start_time": format_rfc3339(span["start_time"]),
            "end_time": format_rfc3339(span["end_time"]),
            "attributes": span["attributes"],
        }
        for span in spans
    ]


def convert_to_tempo(spans):
    converted = [
        span | {key: base64.b64encode(bytes.fromhex(span[key])).decode() for key in keys}
        for span in map(traces.convert_to_otlp_span, spans)
        for keys in [("traceId", "spanId")]
    ]
    return [{"batches": [{"instrumentationLibrarySpans": [{"spans": converted}]}]}]


@pytest.mark.parametrize("convert", [list, convert_to_jaeger, convert_to_console, convert_to_tempo])
def test_each_container_gives_same_entries(convert):
    (expected,) = read_transcripts(write_file("otlp.jsonl", traces.build_otlp_log(1)))
    (transcript,) = read_records(convert(traces.build_session_spans(1)))
    assert list_texts(transcript) == EXCHANGE_TEXTS
    assert [e.event_id for e in transcript.entries] == [e.event_id for e in expected.entries]
    assert format_step_duration(transcript, transcript.kinds.index("call")) == "1.5s"
    assert sum_usage(transcript) == TokenUsage(200, output=20)


def test_span_order_does_not_change_entries():
    spans = traces.build_session_spans(4)
    (expected,) = read_records(spans)
    random.Random(1).shuffle(spans)
    assert read_records([*spans, spans[0]])[0].entries == expected.entries


@pytest.mark.parametrize("name", ["spans.csv", "spans.parquet"])
def test_phoenix_dataframe(name):
    header = ["context.trace_id", "context.span_id", "span_kind", "start_time"]
    header += ["attributes.llm.input_messages", "attributes.llm.output_messages"]
    call = {"tool_call.function.name": "find", "tool_call.function.arguments": '{"q": 1}'}
    request = [{"message.role": "user", "message.content": "Q"}]
    response = [{"message.role": "assistant", "message.tool_calls": [call]}]
    row = ["t", "s", "LLM", "2026-01-01 10:00:00+00:00", repr(request), repr(response)]
    (transcript,) = read_transcripts(write_table(name, [header, row]))
    assert list_texts(transcript) == ["user:Q", "call:find"]


@pytest.mark.parametrize("name", ["observations.csv", "observations.parquet"])
def test_langfuse_bulk_export(name):
    header = ["id", "trace_id", "parent_observation_id", "type", "start_time", "input", "output"]
    row = ["o", "t", "", "GENERATION", "2026-01-01 10:00:00", json.dumps(build_dialogue("q")), "A"]
    (transcript,) = read_transcripts(write_table(name, [header, row]))
    assert (transcript.details.agent, list_texts(transcript)) == (
        "langfuse",
        ["user:q", "assistant:A"],
    )


@pytest.mark.parametrize(
    "fields",
    [
        {
            "attributes": {
                "llm.request.type": "chat",
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": "Q",
                "gen_ai.completion.0.content": "A",
            }
        },
        {
            "attributes": {
                "openinference": {"span": {"kind": "LLM"}},
                "llm": {"input_messages": [{"message": {"role": "user", "content": "Q"}}]},
                "output": {"value": '{"choices": [{"message": {"content": "A"}}]}'},
            }
        },
        {
            "attributes": {
                "ai.operationId": "ai.generateText.doGenerate",
                "ai.prompt.messages": '[{"role": "user", "content": "Q"}]',
                "ai.response.text": "A",
            }
        },
        {
            "attributes": {
                "gcp.vertex.agent.llm_request": '{"contents": [{"parts": [{"text": "Q"}]}]}',
                "gcp.vertex.agent.llm_response": '{"content": {"parts": [{"text": "A"}]}}',
            }
        },
        {
            "attributes": {"gen_ai.request.model": "m"},
            "events": [
                {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "Q"}]'}},
                {"name": "gen_ai.choice", "attributes": {"message": '[{"text": "A"}]'}},
            ],
        },
        {"attributes": {"span_kind": "CHAIN", "input.value": "Q", "output.value": "A"}},
        {
            "attributes": {
                "openinference.span.kind": "LLM",
                "input.value": '{"prompts": ["Q"]}',
                "output.value": '{"generations": [[{"text": "A", "generation_info": null}]]}',
            }
        },
    ],
    ids=["indexed", "nested", "vercel", "adk", "events", "root span only", "completion"],
)
def test_each_convention(fields):
    (transcript,) = read_records([build_span("s", 0, {}) | fields])
    assert list_texts(transcript) == ["user:Q", "assistant:A"]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (["ok>A", "ok A ok>A", "ok A ok A ok>B"], "ok A ok A ok B"),
        (["a>A", "a A b>B", "b B c>C", "c C d>D"], "a A b B c C d D"),
        (["ok>A", "ok A ok>B", "ok B ok>C"], "ok A ok B ok C"),
        (["a>A", "b>B", "b>C"], "a A b B b C"),
        (["a>A", "a A b>B", "a A b>C", "a A b C c>D"], "a A b ~B C c D"),
        (["a>A", "a A b>B", "a A c>C"], "a A ~b ~B c C"),
        (["a>A", "a A b>B", "a A c>C", "a A b B d>D"], "a A b B ~c ~C d D"),
        (["a>A", "a A b>B", "summary B c>C"], "a A b B summary c C"),
        (["a>A", "a REPLAYED b>B"], "a A REPLAYED b B"),
    ],
)
def test_history_is_merged(calls, expected):
    (transcript,) = read_records(
        build_model_span("s", index * 2, *map(build_dialogue, call.split(">")), trace=f"t{index}")
        for index, call in enumerate(calls)
    )
    words = ("~" * t.startswith("~") + t.partition(":")[2] for t in list_texts(transcript))
    assert " ".join(words) == expected


def test_openinference_anthropic_messages():
    messages = {
        "input_messages.0.message.role": "user",
        "input_messages.0.message.tool_call_id": "c1",
        "input_messages.0.message.content": "sunny",
        "output_messages.0.message.contents.0.message_content.type": "tool_use",
        "output_messages.0.message.contents.0.tool_call.function.name": "get",
    }
    attributes = {f"llm.{key}": value for key, value in messages.items()}
    (transcript,) = read_records([build_span("s", 0, attributes, span_kind="LLM")])
    assert list_texts(transcript) == ["result:sunny", "call:get"]


def test_media_part_is_placeholder():
    prompt = {"role": "user", "parts": [{"type": "blob", "modality": "image", "content": "AAAA"}]}
    assert list_texts(*read_records([build_model_span("s", 0, [prompt], [])])) == ["user:[image]"]


def test_regrouped_calls_match_tool_spans_without_ids():
    prompt, calls = build_text("user", "Q"), [build_call(f"c{n}", "get", n=n) for n in (1, 2)]
    history = [prompt, calls[0], build_result("c1", "one"), calls[1], build_result("c2", "two")]
    (transcript,) = read_records(
        [
            build_model_span("a", 0, [prompt], calls),
            build_tool_span("b", 1, "get", arguments={"n": 2}, status={"code": "ERROR"}),
            build_tool_span("c", 1.5, "get", arguments={"n": 1}),
            build_model_span("d", 3, history, build_dialogue("A")),
        ]
    )
    expected = ["user:Q", "call:get", "call:get", "result:one", "!result:two", "assistant:A"]
    assert list_texts(transcript) == expected


def test_guardrail_with_same_prompt_is_separate_conversation():
    agent, guardrail = ([build_text("system", text)] for text in ("Help", "Check"))
    transcripts = read_records(
        [
            build_model_span("a", 0, agent + build_dialogue("q"), build_dialogue("A")),
            build_model_span("b", 0.5, guardrail + build_dialogue("q"), build_dialogue("SAFE")),
            build_model_span("c", 3, agent + build_dialogue("q A r"), build_dialogue("B")),
        ]
    )
    assert list(map(list_texts, transcripts)) == [
        ["context:Help", "user:q", "assistant:A", "user:r", "assistant:B"],
        ["context:Check", "user:q", "assistant:SAFE"],
    ]


@pytest.mark.parametrize("parent", ["tool", None], ids=["nested", "sibling"])
def test_subagent_is_child_and_counts_in_summary(parent):
    spans = [
        build_model_span("a", 0, build_dialogue("q"), [build_call("c", "ask")]),
        build_tool_span("tool", 1, "ask", seconds=5, result="A"),
        build_model_span("b", 2, build_dialogue("task"), build_dialogue("A"), parent=parent),
    ]
    path = write_file("spans.jsonl", encode_jsonl(spans))
    root, child = detect_logs(path).logs
    summary = Workspace(from_paths=path).conversation(root.id).summary()
    assert (child.parent, [subagent.id for subagent in summary.subagents]) == (root.id, [child.id])
    assert (summary.tokens, summary.cost) == (TokenUsage(200, output=20), 0.0007)


@pytest.mark.parametrize("fields", [{"parent": "outer"}, {"trace": "t2", "name": "client"}])
def test_call_recorded_twice_counts_once_and_keeps_ids(fields):
    messages = build_dialogue("q"), build_dialogue("A")
    inner = build_model_span("inner", 1, *messages, **fields)
    (expected,) = read_records([inner])
    (transcript,) = read_records([inner, build_model_span("outer", 0, *messages, seconds=3)])
    assert [e.event_id for e in transcript.entries] == [e.event_id for e in expected.entries]
    assert sum_usage(transcript) == TokenUsage(100, output=10)


def test_partial_token_counts_give_no_total():
    spans = traces.build_session_spans(1)
    spans[0]["attributes"] |= {"gen_ai.usage.input_tokens": 0, "gen_ai.usage.output_tokens": 0}
    (transcript,) = read_records(spans)
    assert not transcript.model_calls and "no total" in list_texts(transcript)[-1]


def test_trace_without_content_names_setting_and_keeps_steps():
    spans = [build_model_span("a", 0, [], []), build_tool_span("b", 1, "get")]
    (transcript,) = read_records([*spans, build_model_span("c", 2, [], [])])
    notice, *steps = list_texts(transcript)
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in notice
    assert (steps, sum_usage(transcript).input) == (["call:get", "result:"], 200)


def test_failed_model_call_is_shown_before_its_retry():
    status = {"code": 2, "message": "Rate limit"}
    (transcript,) = read_records(
        [
            build_model_span("a", 0, build_dialogue("q"), [], status=status),
            build_model_span("b", 2, build_dialogue("q"), build_dialogue("A")),
        ]
    )
    assert list_texts(transcript) == ["user:q", "context:Rate limit", "assistant:A"]


def test_file_of_http_spans_warns():
    path = write_file("spans.jsonl", encode_jsonl([build_span("a", 0, {"http.route": "/"})]))
    logs, problems = detect_logs(path)
    assert logs == [] and "1 span, but none of a model call" in problems[0]


@pytest.mark.parametrize("parents", [[1, 0], range(1, MAX_SPAN_DEPTH + 2)], ids=["cycle", "chain"])
def test_span_depth_is_limited(parents):
    spans = [build_span(f"s{i}", 0, {}, parent=f"s{parent}") for i, parent in enumerate(parents)]
    with pytest.raises(InvalidInputError, match="limit of 1,000 levels"):
        read_records(spans)


def test_dataset_row_with_span_ids_is_not_trace():
    row = build_span("s", 0, {}, messages=build_dialogue("q A"), id="1", type="GENERATION")
    assert read_records([row])[0].details.agent == "messages"


def read_generations(*generations):
    observations = [
        {"id": f"o{i}", "traceId": "t", "type": "GENERATION", "startTime": 1_790_000_000 + i} | each
        for i, each in enumerate(generations)
    ]
    return read_records([{"trace": {"id": "t"}, "observations": observations}])


def test_langfuse_langchain_callback_messages():
    prompt = {"role": "user", "content": "Q"}
    calls = [{"id": "c", "function": {"name": "get", "arguments": "{}"}}]
    call = {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": calls}}
    definition = {"role": "tool", "content": {"function": {"name": "get", "parameters": {}}}}
    history = [prompt, call, {"role": "get", "content": "sunny"}, definition]
    (transcript,) = read_generations(
        {"input": json.dumps(json.dumps([prompt, definition])), "output": call},
        {"input": history, "output": '{"temperature":  20, "text": "warm"}'},
    )
    answer = 'assistant:{"temperature":  20, "text": "warm"}'
    assert list_texts(transcript) == ["user:Q", "call:get", "result:sunny", answer]


@pytest.mark.parametrize(
    "details",
    [
        {"input": 60, "input_cached_tokens": 40, "output": 3, "output_reasoning": 7, "total": 110},
        {"input": 100, "prompt_details.cache_read": 40, "output": 10, "total": 110},
    ],
)
def test_langfuse_counts_each_token_once(details):
    (transcript,) = read_generations({"input": "Q", "output": "A", "usageDetails": details})
    assert sum_usage(transcript) == TokenUsage(60, 40, 0, 10)


def test_langfuse_scores_of_all_traces_are_labels():
    first, second = json.loads(traces.build_langfuse_log(2))
    category = {"name": "tone", "value": 0, "stringValue": "rude", "dataType": "CATEGORICAL"}
    first["trace"]["scores"] = [{"name": "quality", "value": 1}, category]
    second["scores"] = [{"name": "quality", "value": 0}]
    (log,) = detect_logs(write_file("spans.jsonl", encode_jsonl([first, second]))).logs
    assert log.labels == {"run": "spans", "quality": 0.5, "tone": "rude"}


def test_content_in_later_log_events():
    def build_event(name, **fields):
        body = {"kvlistValue": {"values": traces.encode_otlp_attributes(fields)}}
        return {"traceId": "t1", "spanId": "s", "eventName": name, "body": body}

    events = [build_event("gen_ai.user.message", content="Q")]
    events += [build_event("gen_ai.choice", message='{"role": "assistant", "content": "A"}')]
    request = traces.build_otlp_request([build_span("s", 0, {"gen_ai.operation.name": "chat"})])
    logs_request = {"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]}
    assert list_texts(*read_records([request, logs_request])) == ["user:Q", "assistant:A"]


@pytest.mark.parametrize("build_log", [traces.build_otlp_log, traces.build_langfuse_log])
def test_note_survives_growth_move_and_deletion(build_log):
    def list_quotes(**options):
        return [note.quote for note in Workspace(**options).notes()]

    path = write_file("trace.json", build_log(1))
    Workspace(from_paths=path).conversations()[0].add({"note": "x"}, Target(quote="output 1"))
    assert list_quotes(from_paths=write_file(path, build_log(3))) == ["output 1"]
    moved_path = path.rename("moved.json")
    assert list_quotes(from_paths=moved_path) == ["output 1"]
    moved_path.unlink()
    (conversation,) = Workspace().conversations()
    assert list_quotes() == ["output 1"]
    assert conversation.entries()[-1].text.startswith("The zebra")


def test_configuration_reaches_no_export_or_shared_file(repo, cli):
    marker = f"internal-{secrets.token_hex(4)}"
    spans = traces.build_session_spans(1)
    spans[0]["attributes"] |= {"http.request.header.x-tenant": marker, "server.address": marker}
    request = traces.build_otlp_request(spans, {"process.command_args": marker})
    path = write_file("trace.json", encode_jsonl([request]))
    Workspace(from_paths=path).conversations()[0].add({"note": "x"}, Target(quote="zebra"))
    cli("share", "--from", str(path))
    for name in ("markdown", "html", "jsonl", "csv", "dataset"):
        options = ["--full"] if name in ("markdown", "html") else []
        cli("export", "--from", str(path), "--to", name, "-o", f"export.{name}", *options)
    output_files = [*repo.glob("export.*"), *repo.glob(".jp/transcripts/*/*.jsonl")]
    assert len(output_files) > 5
    assert not [file for file in output_files if marker in file.read_text()]
