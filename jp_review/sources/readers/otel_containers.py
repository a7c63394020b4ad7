"""Extracts spans from the containers that OpenTelemetry exporters and backends write."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.gemini_parts import get_field
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.otel_conventions import apply_conventions, flatten_attributes
from jp_review.sources.readers.spans import (
    Span,
    decode_embedded_json,
    get_first_text,
    get_first_value,
    iter_objects,
    parse_span_time,
)

_CONTAINER_KEYS = (
    "resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans",
    "instrumentationLibrarySpans", "instrumentation_library_spans", "spans", "data", "trace",
    "result",
)  # fmt: skip
_OTHER_SIGNAL_KEYS = ("resourceLogs", "resource_logs", "resourceMetrics", "resource_metrics")
_CONTEXT_KEYS = ("context", "spanContext", "_spanContext")
_TRACE_ID_KEYS = ("traceId", "trace_id", "traceID", "context.trace_id")
_SPAN_ID_KEYS = ("spanId", "span_id", "spanID", "context.span_id")
_PARENT_ID_KEYS = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanID")
_START_KEYS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
_END_KEYS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_COLUMN_PREFIX = "attributes."
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_ERROR_CODES = ("2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR")


def iter_spans(path: Path, records: Iterator[LogRecord], problems: list[str]) -> Iterator[Span]:
    """Yield the spans in `records`, and report to `problems` each record that is no container.

    A model span without messages is yielded last, since log events anywhere can have them.
    """
    log_events: defaultdict[tuple[str, str], list[dict[str, Json]]] = defaultdict(list)
    deferred: list[tuple[tuple[str, str], dict[str, Json], Json]] = []
    for number, record in enumerate(records, 1):
        for key, event in _iter_log_events(record.value):
            log_events[key].append(event)
        has_spans = False
        for value, resource in iter_span_objects(record.value):
            has_spans, span = True, _convert_span(value, resource, [])
            if span.kind == "model" and not (span.input or span.output):
                deferred.append((span.key, value, resource))
            else:
                yield span
        if not has_spans and get_first_value(record.value, *_OTHER_SIGNAL_KEYS) is None:
            problems.append(f"{path}, record {number} is skipped: it holds no spans.")
    for key, value, resource in deferred:
        yield _convert_span(value, resource, log_events[key])


def _iter_log_events(value: Json) -> Iterator[tuple[tuple[str, str], dict[str, Json]]]:
    """Yield the key of the span and the fields of each GenAI event in an OTLP logs request."""
    resources = iter_objects(get_field(value, "resourceLogs"))
    scopes = (*iter_objects(get_field(resource, "scopeLogs")) for resource in resources)
    for record in (*iter_objects(get_field(scope, "logRecords")) for scope in scopes):
        event, body = _decode_event(record), _decode_any_value(record.get("body"))
        if get_first_text(event, "event.name").startswith("gen_ai."):
            key = _read_id(record, _TRACE_ID_KEYS), _read_id(record, _SPAN_ID_KEYS)
            yield key, event | {"gen_ai.event.content": body}


def iter_span_objects(
    value: Json, resource: Json = None, *, is_otlp: bool = False
) -> Iterator[tuple[dict[str, Json], Json]]:
    """Yield each span object in the container `value`, with the attributes of its resource.

    `is_otlp` says that `value` is inside an OTLP envelope, where a span needs only its IDs.
    """
    for item in iter_objects(value if isinstance(value, list) else [value]):
        item_resource = get_nested(item, "resource", "attributes") or resource
        if _is_span(item, is_otlp=is_otlp):
            yield item, item_resource
            continue
        processes = item.get("processes")
        for key in filter(item.__contains__, _CONTAINER_KEYS):
            is_envelope = is_otlp or key.endswith(("Spans", "_spans"))
            for span, found in iter_span_objects(item[key], item_resource, is_otlp=is_envelope):
                process_id = get_first_text(span, "processID")
                yield span, found or get_nested(processes, process_id, "tags")


def _is_span(value: dict[str, Json], *, is_otlp: bool) -> bool:
    if not (_read_id(value, _TRACE_ID_KEYS) and _read_id(value, _SPAN_ID_KEYS)):
        return False
    # A dataset's row can name the span that it was taken from.
    return is_otlp or (
        get_first_value(value, *_START_KEYS) is not None
        and "messages" not in value
        and any(
            key in ("attributes", "operationName", "span_kind") or key.startswith(_COLUMN_PREFIX)
            for key in value
        )
    )


def _read_id(value: dict[str, Json], keys: tuple[str, ...]) -> str:
    """Return the normalized ID under one of `keys` in `value` or its span context, or ""."""
    context = get_first_value(value, *_CONTEXT_KEYS)
    return _normalize_id(get_first_text(value, *keys) or get_first_text(context, *keys))


def _normalize_id(text: str) -> str:
    """Return a trace or span ID in hexadecimal, so that it is equal in every container."""
    return base64.b64decode(text).hex() if _BASE64_ID.fullmatch(text) else text.removeprefix("0x")


def _read_parent_id(value: dict[str, Json]) -> str:
    references = (get_first_text(each, "spanID") for each in iter_objects(value.get("references")))
    return _normalize_id(
        get_first_text(value, *_PARENT_ID_KEYS)
        or get_first_text(value.get("parentSpanContext"), "spanId")
        or next(references, "")
    )


def _convert_span(
    value: dict[str, Json], resource: Json, log_events: list[dict[str, Json]]
) -> Span:
    attributes = _decode_attributes(get_first_value(value, "attributes", "tags"))
    attributes |= {
        key.removeprefix(_COLUMN_PREFIX): cell
        for key, cell in value.items()
        if key.startswith(_COLUMN_PREFIX)
    }
    if span_kind := value.get("span_kind"):
        attributes.setdefault("openinference.span.kind", span_kind)
    attributes = flatten_attributes(attributes)
    events = [*map(_decode_event, iter_objects(_get_events(value))), *log_events]
    start = parse_span_time(get_first_value(value, *_START_KEYS))
    end = parse_span_time(get_first_value(value, *_END_KEYS))
    if not end and type(microseconds := value.get("duration")) is int:
        end = parse_span_time(start + microseconds * 1000)
    span = Span(
        trace_id=_read_id(value, _TRACE_ID_KEYS),
        id=_read_id(value, _SPAN_ID_KEYS),
        parent_id=_read_parent_id(value),
        name=get_first_text(value, "name", "operationName"),
        start=start,
        end=end,
        error=_read_error(value, attributes, events),
    )
    apply_conventions(span, attributes, _decode_attributes(resource), events)
    return span


def _get_events(value: dict[str, Json]) -> Json:
    return decode_embedded_json(get_first_value(value, "events", "span_events", "logs"))


def _decode_event(event: dict[str, Json]) -> dict[str, Json]:
    """Return the attributes of `event`, with its name under `event.name`."""
    attributes = _decode_attributes(get_first_value(event, "attributes", "fields"))
    name = get_first_text(event, "name", "eventName", "event_name") or get_first_text(
        attributes, "event"
    )
    return {"event.name": name} | attributes


def _read_error(
    value: dict[str, Json], attributes: dict[str, Json], events: list[dict[str, Json]]
) -> str | None:
    """Return the span's error message, "" if it failed without one, or None if it did not."""
    status = value.get("status")
    code = (
        get_first_text(status, "code", "status_code")
        or get_first_text(value, "status_code", "status")
        or get_first_text(attributes, "otel.status_code")
    )
    if code.upper() not in _ERROR_CODES and attributes.get("error") is not True:
        return None
    messages = (
        get_first_text(status, "message", "description"),
        get_first_text(value, "status_message"),
        get_first_text(attributes, "otel.status_description"),
        *(get_first_text(event, "exception.message") for event in events),
        get_first_text(attributes, "error.type"),
    )
    return next(filter(None, messages), "")


def _decode_attributes(attributes: Json) -> dict[str, Json]:
    """Return an object, JSON text of one, or an array of `{key, value}` as a new object."""
    attributes = decode_embedded_json(attributes)
    if isinstance(attributes, dict):
        return dict(attributes)
    pairs = iter_objects(attributes)
    return {to_text(pair.get("key")): _decode_any_value(pair.get("value")) for pair in pairs}


def _decode_any_value(value: Json) -> Json:
    """Return the content of an OTLP `AnyValue`. Jaeger's values are not wrapped."""
    if not isinstance(value, dict):
        return value
    for key, content in value.items():
        if content is None:
            continue
        if key in ("arrayValue", "array_value"):
            return list(map(_decode_any_value, iter_objects(get_nested(content, "values"))))
        if key in ("kvlistValue", "kvlist_value"):
            return _decode_attributes(get_nested(content, "values"))
        if key in ("intValue", "int_value") and re.fullmatch(r"-?\d{1,19}", to_text(content)):
            return int(content)
        return content
    return None
