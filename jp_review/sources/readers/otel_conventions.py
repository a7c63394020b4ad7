"""Interprets span attributes: GenAI, current and older, OpenInference, ADK and Vercel AI SDK."""

import re
from collections.abc import Iterator

from jp_review.core.exact_json import Json
from jp_review.sources.readers.spans import (
    Span,
    SpanKind,
    decode_embedded_json,
    get_first_text,
    get_first_value,
    iter_objects,
    read_token_count,
    select_parameters,
)
from jp_review.transcript.token_usage import TokenUsage

type Attributes = dict[str, Json]

_KIND_KEYS = (
    "openinference.span.kind", "gen_ai.operation.name", "langfuse.observation.type",
    "traceloop.span.kind", "llm.request.type", "ai.operationId",
)  # fmt: skip
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "completion"), "model"),
    **dict.fromkeys(("generation", "dogenerate", "dostream"), "model"),
    **dict.fromkeys(("tool", "execute_tool", "toolcall"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent", "invoke_workflow"), "agent"),
    **dict.fromkeys(("embedding", "embeddings", "doembed", "rerank", "create_agent"), "other"),
    "chain": "other",
}
_CONVERSATION_KEYS = (
    "gen_ai.conversation.id", "session.id", "langfuse.session.id", "gcp.vertex.agent.session_id",
    "ai.telemetry.metadata.sessionId", "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
)  # fmt: skip
_MODEL_KEYS = (
    "gen_ai.response.model", "llm.model_name", "ai.response.model", "gen_ai.request.model",
    "ai.model.id", "langfuse.observation.model.name",
)  # fmt: skip
_TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_CALL_ID_KEYS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_INPUT_KEYS = ("input.value", "langfuse.observation.input", "traceloop.entity.input")
_OUTPUT_KEYS = ("output.value", "langfuse.observation.output", "traceloop.entity.output")
_ARGUMENT_KEYS = (
    "gen_ai.tool.call.arguments", "tool_arguments", "ai.toolCall.args", "ai.toolCall.input",
    "gcp.vertex.agent.tool_call_args", *_INPUT_KEYS,
)  # fmt: skip
_RESULT_KEYS = (
    "gen_ai.tool.call.result", "tool_response", "ai.toolCall.result", "ai.toolCall.output",
    "gcp.vertex.agent.tool_response", *_OUTPUT_KEYS,
)  # fmt: skip
_REQUEST_KEYS = (
    "gen_ai.input.messages", "gcp.vertex.agent.llm_request", "ai.prompt.messages", "gen_ai.prompt",
)  # fmt: skip
_RESPONSE_KEYS = ("gen_ai.output.messages", "gcp.vertex.agent.llm_response", "gen_ai.completion")
# The allowlist of exported attributes, by the name under which each is shown.
_EXPORTED_KEYS = {
    "service": ("service.name",),
    "version": ("service.version",),
    "environment": ("deployment.environment.name", "deployment.environment"),
    "agent_name": ("gen_ai.agent.name", "agent.name"),
    "user_id": ("user.id", "enduser.id", "langfuse.user.id"),
    "tags": ("tag.tags", "langfuse.trace.tags"),
}
# By a prefix of the attribute keys that an instrumentation writes.
_CONTENT_HINTS = {
    "openinference.": "Unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS",
    "ai.operationId": "Set recordInputs and recordOutputs in the AI SDK's telemetry options",
    "gcp.vertex.agent.": "Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true",
    "model_request_parameters": "Set include_content=True in InstrumentationSettings",
    "traceloop.": "Set TRACELOOP_TRACE_CONTENT=true",
    "llm.request.type": "Set TRACELOOP_TRACE_CONTENT=true",
}
_GENAI_CONTENT_HINT = (
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT to SPAN_ONLY (in older "
    "instrumentations, to true) to record it. Log events are read only from the same file."
)
_HIDDEN_VALUE = "__REDACTED__"
# The keys whose objects and arrays Phoenix nests, where an exporter writes dotted keys.
_NESTED_KEY = re.compile(
    r"llm|input|output|tool|session|user|openinference(?:\.span)?|llm\.token_count(?:\.\w+)?"
    r"|gen_ai(?:\.(?:operation|conversation|agent|input|output|request|response|tool|tool\.call"
    r"|usage|usage\.\w+))?|llm\.(?:in|out)put_messages(?!.*\.(?:arguments|content)\Z).*"
)
_EVENT_ROLE = re.compile(r"gen_ai\.(\w+)\.message")


def flatten_attributes(attributes: Attributes) -> Attributes:
    """Return `attributes` with dotted keys only, and without null or hidden values."""
    return dict(_iter_flat_items("", attributes))


def _iter_flat_items(prefix: str, values: Json) -> Iterator[tuple[str, Json]]:
    """Yield dotted keys and values, expanding only `_NESTED_KEY`s; skip null and hidden ones."""
    for name, value in values.items() if isinstance(values, dict) else enumerate(values):
        key = f"{prefix}{name}"
        if isinstance(value, dict | list) and _NESTED_KEY.fullmatch(key):
            yield from _iter_flat_items(f"{key}.", value)
        elif value is not None and value != _HIDDEN_VALUE:
            yield key, value


def apply_conventions(
    span: Span, attributes: Attributes, resource: Attributes, events: list[Attributes]
) -> None:
    """Set the fields of `span` that its flat `attributes`, `resource` and `events` determine."""
    span.kind = _classify_span(attributes)
    span.conversation_id = get_first_text(attributes, *_CONVERSATION_KEYS)
    span.conversation_id = span.conversation_id or get_first_text(resource, *_CONVERSATION_KEYS)
    for name, keys in _EXPORTED_KEYS.items():
        if value := get_first_value(attributes, *keys) or get_first_value(resource, *keys):
            span.attributes[name] = value
    if span.kind == "tool":
        span.name = get_first_text(attributes, *_TOOL_NAME_KEYS) or span.name
        span.call_id = get_first_text(attributes, *_CALL_ID_KEYS)
        span.input = get_first_value(attributes, *_ARGUMENT_KEYS)
        span.output = get_first_value(attributes, *_RESULT_KEYS)
    elif span.kind != "other" or not span.parent_id:
        _populate_model_span(span, attributes, events)
        parameters = decode_embedded_json(attributes.get("llm.invocation_parameters"))
        span.parameters = select_parameters(parameters)
        span.parameters |= select_parameters(attributes, "gen_ai.request.")


def _classify_span(attributes: Attributes) -> SpanKind:
    for key in _KIND_KEYS:
        if kind := _KINDS.get(get_first_text(attributes, key).rpartition(".")[2].lower()):
            return kind
    if get_first_value(attributes, "gen_ai.tool.name"):
        return "tool"
    has_model = get_first_value(attributes, "gen_ai.request.model", "gen_ai.response.model")
    has_request = get_first_value(attributes, *_REQUEST_KEYS, "gen_ai.prompt.0.content")
    return "model" if has_model or has_request not in (None, "{}") else "other"


def _populate_model_span(span: Span, attributes: Attributes, events: list[Attributes]) -> None:
    """Set the messages, call ID, model, usage and content hint of `span` in place."""
    # Some instrumentations put these attributes in an event, or the events in an attribute.
    events = [*events, *iter_objects(decode_embedded_json(attributes.get("events")))]
    attributes = {**event for event in events} | attributes
    event_input, event_output = _convert_events(events)
    span.input = (
        get_first_value(attributes, *_REQUEST_KEYS)
        or _read_indexed_messages(attributes, "llm.input_messages.")
        or _read_indexed_messages(attributes, "gen_ai.prompt.")
        or event_input
        or get_first_value(attributes, *_INPUT_KEYS)
    )
    span.output = (
        get_first_value(attributes, *_RESPONSE_KEYS)
        or _read_indexed_messages(attributes, "llm.output_messages.")
        or _read_indexed_messages(attributes, "gen_ai.completion.")
        or event_output
        or _read_vercel_response(attributes)
        or get_first_value(attributes, *_OUTPUT_KEYS)
    )
    span.system_prompt = attributes.get("gen_ai.system_instructions")
    span.call_id = get_first_text(attributes, "gen_ai.response.id", "ai.response.id")
    span.model, span.usage = get_first_text(attributes, *_MODEL_KEYS), _read_usage(attributes)
    for prefix, hint in _CONTENT_HINTS.items():
        if any(key.startswith(prefix) for key in attributes):
            span.content_hint = f"{hint} to record it."
            return
    span.content_hint = _GENAI_CONTENT_HINT


def _read_usage(attributes: Attributes) -> TokenUsage | None:
    """Return the token usage with cached tokens excluded from input, or None if all are 0."""

    def read_count(genai_keys: str, openinference_key: str, vercel_keys: str) -> int:
        return read_token_count(
            attributes,
            *(f"gen_ai.usage.{key}" for key in genai_keys.split()),
            f"llm.token_count.{openinference_key}",
            *(f"ai.usage.{key}" for key in vercel_keys.split()),
        )

    input_count = read_count("input_tokens prompt_tokens", "prompt", "inputTokens promptTokens")
    output_count = read_count(
        "output_tokens completion_tokens", "completion", "outputTokens completionTokens"
    )
    cache_read = read_count(
        "cache_read.input_tokens cache_read_input_tokens cache_read_tokens input_tokens.cached "
        "details.cache_read_tokens",
        "prompt_details.cache_read",
        "cachedInputTokens inputTokenDetails.cacheReadTokens",
    )
    cache_write = read_count(
        "cache_creation.input_tokens cache_creation_input_tokens cache_write_input_tokens "
        "cache_write.input_tokens details.cache_write_tokens",
        "prompt_details.cache_write",
        "inputTokenDetails.cacheWriteTokens",
    )
    # The conventions include cached tokens in the input, but a smaller input cannot.
    if input_count >= cache_read + cache_write:
        input_count -= cache_read + cache_write
    usage = TokenUsage(input_count, cache_read, cache_write, output_count)
    return usage if usage != TokenUsage() else None


def _group_by_index(values: Attributes, prefix: str) -> list[Attributes]:
    """Return an object for each N in the keys `<prefix>N.<field>`, in numeric order."""
    groups: dict[int, Attributes] = {}
    for key, value in values.items():
        if key.startswith(prefix):
            index, _, field = key[len(prefix) :].partition(".")
            if index.isdecimal():
                groups.setdefault(int(index), {})[field.removeprefix("message.")] = value
    return [groups[index] for index in sorted(groups)]


def _read_indexed_messages(attributes: Attributes, prefix: str) -> list[Json]:
    return list(map(_convert_indexed_message, _group_by_index(attributes, prefix)))


def _convert_indexed_message(fields: Attributes) -> Attributes:
    """Return the flat `fields` of an OpenInference or older GenAI message as a chat message."""
    contents, call_fields = (_group_by_index(fields, key) for key in ("contents.", "tool_calls."))
    # A call among the contents repeats one in `tool_calls`, if the message has that field.
    call_fields = call_fields or [part for part in contents if "tool_call.function.name" in part]
    parts = [
        {
            "type": part.get("message_content.type", "text"),
            "text": part.get("message_content.text", ""),
        }
        for part in contents
        if part.get("message_content.type") != "tool_use"
    ]
    calls = [
        {
            "id": get_first_value(call, "tool_call.id", "id"),
            "name": get_first_value(call, "tool_call.function.name", "function.name", "name"),
            "arguments": get_first_value(
                call, "tool_call.function.arguments", "function.arguments", "arguments"
            ),
        }
        for call in call_fields
    ]
    if name := get_first_value(fields, "function_call_name", "function_call.name"):
        keys = "function_call_arguments_json", "function_call.arguments"
        calls.append({"name": name, "arguments": get_first_value(fields, *keys)})
    content, role = fields.get("content"), fields.get("role")
    # Anthropic's results are in messages of the user.
    role = "tool" if fields.get("tool_call_id") else role
    if content and parts and all(part["type"] != "text" for part in parts):
        parts.append({"type": "text", "text": content})
    return {
        "role": role,
        "content": parts or (content if role == "tool" else _decode_parts(content)),
        "name": fields.get("name"),
        "tool_call_id": fields.get("tool_call_id"),
        "tool_calls": calls,
    }


def _decode_parts(content: Json) -> Json:
    """Return the content parts that `content` encodes as JSON text, else `content`."""
    if not (isinstance(content, str) and content.startswith("[{")):
        return content
    parts = decode_embedded_json(content)
    keys = ("text", "toolUse", "toolResult", "tool_use_id", "input", "image_url", "thinking")
    has_parts = isinstance(parts, list) and all(
        get_first_value(p, *keys) is not None for p in parts
    )
    return parts if has_parts else content


def _convert_events(events: list[Attributes]) -> tuple[list[Json], list[Json]]:
    """Return the input and output messages of the older GenAI conventions' events."""
    inputs, outputs = [], []
    for event in events:
        name = get_first_text(event, "event.name")
        body = decode_embedded_json(event.get("gen_ai.event.content"))
        body = body if isinstance(body, dict) else event
        if match := _EVENT_ROLE.fullmatch(name):
            calls = decode_embedded_json(body.get("tool_calls"))
            content = _decode_parts(body.get("content"))
            fields = {"role": match[1], "content": content, "tool_calls": calls, "event.name": name}
            # ADK's event wraps a whole Gemini message.
            inputs.append(content if get_first_value(content, "parts") else body | fields)
        elif name == "gen_ai.choice":
            text = get_first_value(body, "message", "content")
            message = decode_embedded_json(text)
            is_message = (
                get_first_value(message, "role", "content", "tool_calls", "parts") is not None
            )
            outputs.append(message if is_message else {"content": _decode_parts(text)})
    return inputs, outputs


def _read_vercel_response(attributes: Attributes) -> Json:
    """Return the `ai.response.*` attributes as a list of one message, or None if empty."""
    calls = iter_objects(decode_embedded_json(attributes.get("ai.response.toolCalls")))
    text = get_first_value(attributes, "ai.response.text", "ai.response.object")
    parts = [*([text] if text else []), *calls]
    reasoning = attributes.get("ai.response.reasoning")
    return [{"role": "assistant", "content": parts, "reasoning": reasoning}] if parts else None
