"""Builders of OpenTelemetry and Langfuse traces."""

import json

from jp_review.core.times import format_rfc3339
from tests.support.logs import build_exchanges, encode_jsonl

START_NANOSECONDS = 1_790_000_000 * 10**9


def build_text(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def build_call(call_id, name, **arguments):
    part = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    return {"role": "assistant", "parts": [part]}


def build_result(call_id, text):
    part = {"type": "tool_call_response", "id": call_id, "response": text}
    return {"role": "tool", "parts": [part]}


def build_span(span_id, start, attributes, *, seconds=1, trace="t1", parent=None, **fields):
    """Return a span in the flat form. `start` is in seconds from `START_NANOSECONDS`."""
    return {
        "trace_id": trace,
        "span_id": span_id,
        "parent_span_id": parent,
        "name": "span",
        "start_time": START_NANOSECONDS + int(start * 10**9),
        "end_time": START_NANOSECONDS + int((start + seconds) * 10**9),
        "attributes": attributes,
    } | fields


def build_model_span(span_id, start, request, response, attributes=None, **fields):
    defaults = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "session-1",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.input.messages": json.dumps(request),
        "gen_ai.output.messages": json.dumps(response),
    }
    return build_span(span_id, start, defaults | (attributes or {}), **fields)


def build_tool_span(span_id, start, name, *, call_id=None, arguments=None, result=None, **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": arguments and json.dumps(arguments),
        "gen_ai.tool.call.result": result,
    }
    return build_span(span_id, start, attributes, **fields)


def build_session_spans(exchange_count):
    """Return one trace for each exchange: a model call, a tool span and a second model call."""
    spans, history = [], []
    for index, (prompt, call_id, command, output, answer) in enumerate(
        build_exchanges(exchange_count)
    ):
        start, trace = index * 10, f"{index + 1:032x}"
        span_ids = [f"a{index:014x}{number}" for number in range(3)]
        call, reply = build_call(call_id, "bash", command=command), build_text("assistant", answer)
        request = [*history, build_text("user", prompt)]
        history = [*request, call, build_result(call_id, output), reply]
        tool_fields = {"call_id": call_id, "result": output, "seconds": 1.5, "trace": trace}
        spans += [
            build_model_span(span_ids[0], start, request, [call], trace=trace),
            build_tool_span(span_ids[1], start + 1, "bash", **tool_fields),
            build_model_span(span_ids[2], start + 3, history[:-1], [reply], trace=trace),
        ]
    return spans


def encode_otlp_attributes(attributes):
    return [
        {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
        for key, value in attributes.items()
        if value is not None
    ]


def convert_to_otlp_span(span):
    return {
        "traceId": span["trace_id"],
        "spanId": span["span_id"],
        "parentSpanId": span["parent_span_id"],
        "name": span["name"],
        "startTimeUnixNano": str(span["start_time"]),
        "endTimeUnixNano": str(span["end_time"]),
        "attributes": encode_otlp_attributes(span["attributes"]),
    }


def build_otlp_request(spans, resource_attributes=None):
    resource = {"attributes": encode_otlp_attributes(resource_attributes or {})}
    scopes = [{"spans": list(map(convert_to_otlp_span, spans))}]
    return {"resourceSpans": [{"resource": resource, "scopeSpans": scopes}]}


def build_otlp_log(exchange_count):
    return encode_jsonl(build_otlp_request([span]) for span in build_session_spans(exchange_count))


def convert_to_observation(span):
    attributes = span["attributes"]
    is_tool = "gen_ai.tool.name" in attributes
    return {
        "id": span["span_id"],
        "traceId": span["trace_id"],
        "parentObservationId": span["parent_span_id"],
        "type": "TOOL" if is_tool else "GENERATION",
        "name": attributes.get("gen_ai.tool.name", "chat"),
        "startTime": format_rfc3339(span["start_time"]),
        "endTime": format_rfc3339(span["end_time"]),
        "input": attributes.get("gen_ai.input.messages"),
        "output": attributes["gen_ai.tool.call.result" if is_tool else "gen_ai.output.messages"],
        "model": attributes.get("gen_ai.request.model"),
        "usageDetails": {} if is_tool else {"input": 100, "output": 10, "total": 110},
    }


def build_langfuse_log(exchange_count):
    observations = list(map(convert_to_observation, build_session_spans(exchange_count)))
    downloads = [
        {
            "trace": {"id": observations[index]["traceId"], "sessionId": "session-1"},
            "observations": observations[index : index + 3],
        }
        for index in range(0, len(observations), 3)
    ]
    return json.dumps(downloads, indent=1).encode()
