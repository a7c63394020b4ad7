"""Converts Langfuse traces and observations, in camelCase or snake_case, to spans."""

from collections.abc import Iterator
from pathlib import Path

from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.attributes import omit_empty_values
from jp_review.sources.readers.gemini_parts import get_field
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.otel_conventions import apply_conventions, flatten_attributes
from jp_review.sources.readers.spans import (
    Score,
    Span,
    SpanKind,
    decode_embedded_json,
    get_first_text,
    get_first_value,
    iter_objects,
    parse_span_time,
    read_token_count,
    select_parameters,
)
from jp_review.transcript.token_usage import TokenUsage

_KINDS: dict[str, SpanKind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    **dict.fromkeys(("SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR"), "other"),
    **dict.fromkeys(("EMBEDDING", "GUARDRAIL"), "other"),
}
# The allowlist of exported attributes, by the name under which each is shown.
_EXPORTED_KEYS = {
    "user_id": "userId",
    "environment": "environment",
    "release": "release",
    "version": "version",
    "tags": "tags",
}
_CONTENT_HINT = (
    "Set capture_input and capture_output of @observe, or "
    "LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, to record it. A download of a large "
    "trace can also omit it."
)
_CACHE_READ_KEYS = (
    "input_cache_read", "input_cached_tokens", "cache_read_input_tokens", "cached_tokens",
    "prompt_details.cache_read",
)  # fmt: skip
_CACHE_WRITE_KEYS = (
    "input_cache_creation", "cache_creation_input_tokens", "input_cache_write",
    "prompt_details.cache_write",
)  # fmt: skip

type Fields = dict[str, Json]


def iter_traces(value: Json) -> Iterator[tuple[Fields, list[Fields]]]:
    """Yield each trace in `value` with its observations. A bare observation has the trace {}."""
    for item in iter_objects(value if isinstance(value, list) else [value]):
        trace = item["trace"] if isinstance(item.get("trace"), dict) else item
        listed = item.get("observations") or trace.get("observations")
        observations = list(iter_objects(listed))
        if _is_observation(item):
            yield {}, [item]
        elif first := next(filter(_is_observation, observations), None):
            # A download can consist of only `observations` and `scores`.
            defaults = {"id": get_field(first, "traceId"), "scores": item.get("scores")}
            yield defaults | trace, observations
        elif _is_trace(trace):
            yield trace, []
        else:
            yield from iter_traces(get_first_value(item, "data", "traces") or [])


def _is_observation(value: Fields) -> bool:
    return (
        get_first_text(value, "type") in _KINDS
        and all(get_field(value, key) for key in ("id", "traceId", "startTime"))
        and "messages" not in value
    )


def _is_trace(value: Fields) -> bool:
    has_ids = all(get_field(value, key) for key in ("id", "projectId", "timestamp"))
    return has_ids and not value.keys().isdisjoint(("bookmarked", "htmlPath", "html_path"))


def iter_spans(path: Path, records: Iterator[LogRecord], problems: list[str]) -> Iterator[Span]:
    """Yield the spans in `records`, and report to `problems` each record that has none."""
    for number, record in enumerate(records, 1):
        if not (traces := list(iter_traces(record.value))):
            problems.append(f"{path}, record {number} is skipped: it is not a Langfuse trace.")
        for trace, observations in traces:
            if trace.get("id"):
                yield _convert_trace(trace)
            yield from map(_convert_observation, observations)


def _build_root_id(trace_id: str) -> str:
    return f"trace:{trace_id}"


def _convert_trace(trace: Fields) -> Span:
    """Return the span that is the parent of the top-level observations of `trace`."""
    trace_id, start = get_first_text(trace, "id"), parse_span_time(trace.get("timestamp"))
    return Span(
        trace_id=trace_id,
        id=_build_root_id(trace_id),
        name=get_first_text(trace, "name"),
        start=start,
        end=start,
        conversation_id=get_first_text(trace, "sessionId", "session_id"),
        input=trace.get("input"),
        output=trace.get("output"),
        attributes=_select_attributes(trace) | omit_empty_values({"name": trace.get("name")}),
        scores=_read_scores(trace.get("scores")),
        content_hint=_CONTENT_HINT,
    )


def _select_attributes(fields: Fields) -> Fields:
    """Return the nonempty values of `_EXPORTED_KEYS` in `fields`."""
    return omit_empty_values({name: get_field(fields, key) for name, key in _EXPORTED_KEYS.items()})


def _read_scores(scores: Json) -> list[tuple[str, Score]]:
    """Return the name and the value of each of `scores` that is not of one observation."""
    pairs = []
    for score in iter_objects(scores):
        is_category = get_field(score, "dataType") == "CATEGORICAL"
        value = get_field(score, "stringValue") if is_category else score.get("value")
        if isinstance(value, str | int | float) and not get_field(score, "observationId"):
            pairs.append((get_first_text(score, "name"), value))
    return pairs


def _convert_observation(observation: Fields) -> Span:
    trace_id = get_first_text(observation, "traceId", "trace_id")
    parent_id = get_first_text(observation, "parentObservationId", "parent_observation_id")
    is_error = observation.get("level") == "ERROR"
    span = Span(
        trace_id=trace_id,
        id=get_first_text(observation, "id"),
        parent_id=parent_id or _build_root_id(trace_id),
        name=get_first_text(observation, "name"),
        start=parse_span_time(get_field(observation, "startTime")),
        end=parse_span_time(get_field(observation, "endTime")),
        error=get_first_text(observation, "statusMessage", "status_message") if is_error else None,
    )
    # An observation that arrived through OpenTelemetry keeps its attributes in `metadata`.
    metadata = decode_embedded_json(observation.get("metadata"))
    attributes = decode_embedded_json(get_nested(metadata, "attributes"))
    if isinstance(attributes, dict):
        apply_conventions(span, flatten_attributes(attributes), {}, [])
    if (kind := _KINDS.get(get_first_text(observation, "type"), "other")) != "other":
        span.kind = kind
    span.conversation_id = get_first_text(observation, "sessionId", "session_id")
    span.input = _select_payload(span, observation.get("input"), span.input)
    span.output = _select_payload(span, observation.get("output"), span.output)
    model = get_first_text(observation, "model", "providedModelName", "provided_model_name")
    span.model, span.usage = model or span.model, span.usage or _read_usage(observation)
    span.attributes |= _select_attributes(observation)
    parameters = decode_embedded_json(get_field(observation, "modelParameters"))
    span.parameters |= select_parameters(parameters)
    span.content_hint = span.content_hint or _CONTENT_HINT
    return span


def _select_payload(span: Span, recorded: Json, from_attributes: Json) -> Json:
    """Prefer the messages in attributes: the `recorded` payload can be a framework's `repr`."""
    has_messages = span.kind == "model" and isinstance(from_attributes, list)
    return from_attributes if has_messages or recorded is None else recorded


def _read_usage(observation: Fields) -> TokenUsage | None:
    """Return the counts in `usageDetails`, whose keys overlap only if `total` shows so."""
    details = decode_embedded_json(get_field(observation, "usageDetails"))
    details = details or observation.get("usage")
    input_count = read_token_count(details, "input", "input_tokens", "prompt_tokens")
    output_count = read_token_count(details, "output", "output_tokens", "completion_tokens")
    cache_read = read_token_count(details, *_CACHE_READ_KEYS)
    cache_write = read_token_count(details, *_CACHE_WRITE_KEYS)
    is_included = read_token_count(details, "total", "total_tokens") == input_count + output_count
    if not is_included:
        input_count += read_token_count(details, "input_audio", "input_audio_tokens")
        output_count += read_token_count(details, "output_reasoning", "output_reasoning_tokens")
        output_count += read_token_count(details, "output_audio", "output_audio_tokens")
    elif input_count >= cache_read + cache_write:
        input_count -= cache_read + cache_write
    usage = TokenUsage(input_count, cache_read, cache_write, output_count)
    return usage if usage != TokenUsage() else None
