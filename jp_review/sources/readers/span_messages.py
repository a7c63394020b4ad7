"""Splits the request and the response of a model call into fragments that can be compared."""

from collections.abc import Hashable
from typing import NamedTuple

from jp_review.core.exact_json import Json, dumps, dumps_canonical, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.attributes import split_configuration
from jp_review.sources.readers.chat import ChatBuilder
from jp_review.sources.readers.gemini_parts import get_field, join_text_parts
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.sources.readers.message_parts import extract_text, get_role, is_message
from jp_review.sources.readers.spans import (
    Span,
    decode_embedded_json,
    get_first_text,
    get_first_value,
)
from jp_review.transcript.entries import EntryKind

_REQUEST_KEYS = ("messages", "contents", "input", "prompt", "prompts")
_RESPONSE_KEYS = (
    "choices", "candidates", "generations", "message", "messages", "output", "content",
    "completion", "text",
)  # fmt: skip
# Beside one of these, a string under a key above is a message, and not one field of an object.
_ENVELOPE_KEYS = frozenset({
    "model", "usage", "system", "instructions", "finish_reason", "generation_info", "tool_calls",
    "generationInfo", "additional_kwargs", "reasoning",
})  # fmt: skip
_API_ROLES = ("user", "assistant", "tool", "system")


class Fragment(NamedTuple):
    """One text, call or result of a message."""

    entry: LogEntry
    """Shared by every repetition of the message, so it must be copied before a change."""
    kind: EntryKind
    key: Hashable
    """Equal for two serializations of one fragment."""

    @property
    def is_replayed(self) -> bool:
        """Whether later requests reliably repeat it. They can omit reasoning, for example."""
        return self.kind in ("user", "assistant", "call", "result")


class Exchange(NamedTuple):
    """The content of one model call."""

    system_prompt: str = ""
    request: tuple[Fragment, ...] = ()
    response: tuple[Fragment, ...] = ()

    @property
    def has_content(self) -> bool:
        """False also if an instrumentation recorded only roles and the names of tools."""
        return any(
            fragment.is_replayed and any(fragment.entry.fields.values())
            for fragments in (self.request, self.response)
            for fragment in fragments
        )


class MessageSplitter:
    """Splits spans into fragments. A message that many spans repeat is parsed once."""

    def __init__(self, problems: list[str]) -> None:
        self._problems = problems
        self._fragments_by_message: dict[bytes, list[Fragment]] = {}

    def split_span(self, span: Span, location: str) -> Exchange:
        """Return the content of `span`. `location` names it in a warning."""
        request, response = decode_embedded_json(span.input), decode_embedded_json(span.output)
        fragments = self._split_messages(_list_messages(span.input, request, "user"), location)
        count = next((i for i, f in enumerate(fragments) if f.kind != "context"), len(fragments))
        texts = [to_text(fragment.entry.fields["content"]) for fragment in fragments[:count]]
        texts.insert(0, _find_instructions(span, request, response))
        answers = _list_messages(span.output, response, "assistant")
        return Exchange(
            "\n\n".join(dict.fromkeys(filter(None, texts))),
            tuple(fragments[count:]),
            tuple(self._split_messages(answers, location)),
        )

    def _split_messages(self, messages: list[Json], location: str) -> list[Fragment]:
        """Return the fragments of `messages`; a role that names a called tool marks a result."""
        fragments: list[Fragment] = []
        tool_names: set[str] = set()
        for message in messages:
            if (role := get_first_text(message, "role")) in tool_names:
                # Langfuse's LangChain callback gives a result the role of its tool.
                message = message | {"role": "tool", "name": role}
            encoded = dumps(message)
            if (parsed := self._fragments_by_message.get(encoded)) is None:
                parsed = self._fragments_by_message[encoded] = self._parse_message(
                    message, location
                )
            fragments += parsed
            tool_names.update(each.entry.name for each in parsed if each.kind == "call")
        return fragments

    def _parse_message(self, message: dict[str, Json], location: str) -> list[Fragment]:
        """Return a fragment for each entry of `message`, appending errors to `_problems`."""
        builder = ChatBuilder()
        with builder.capture_parse_errors(message, location):
            if not _is_tool_definition(message):
                builder.add_message(_normalize_message(message))
        self._problems += builder.problems
        entries = (entry for entry in builder.entries if entry.kind != "turn")
        return [Fragment(entry, entry.kind, build_fragment_key(entry)) for entry in entries]


def build_fragment_key(entry: LogEntry) -> Hashable:
    """Return the key by which repetitions of `entry` in different spans are matched."""
    match entry.kind:
        case "call":
            return "call", entry.name, dumps_canonical(entry.fields["arguments"])
        case "result" if entry.id:
            # A framework can shorten an old result.
            return "result", entry.id
        case kind:
            content = get_first_text(entry.fields, "content", "message", "reasoning", "record")
            value = decode_embedded_json(content) if content.startswith(("{", "[")) else content
            return kind, value.strip() if isinstance(value, str) else dumps_canonical(value)


def _find_instructions(span: Span, request: Json, response: Json) -> str:
    """Return the system prompt that `span` records outside its messages, or ""."""
    recorded = decode_embedded_json(span.system_prompt)
    recorded = recorded or get_first_value(request, "system", "instructions")
    holders = request, get_nested(request, "config")
    gemini = next(filter(None, (get_field(h, "systemInstruction") for h in holders)), None)
    if gemini and not recorded:
        return join_text_parts(get_field(gemini, "parts") or gemini)
    is_api_response = get_nested(response, "object") == "response"
    return extract_text(recorded or (response.get("instructions") if is_api_response else None))


def _list_messages(recorded: Json, payload: Json, role: str) -> list[dict[str, Json]]:
    """Return the messages in `payload`, which is `recorded` after decoding.

    Any other payload, such as a structured answer, is the text of one message of `role`.
    """
    if (messages := _find_messages(payload, role)) is not None:
        return messages
    values = payload
    if isinstance(payload, dict):
        values, configuration = split_configuration(payload)
        # A model's own JSON can have a key such as `temperature`.
        if role == "assistant" and not any(isinstance(v, dict) for v in configuration.values()):
            values = payload
    is_verbatim = values == payload and isinstance(recorded, str) and recorded[:1] != '"'
    return [{"role": role, "content": recorded if is_verbatim else to_text(values)}]


def _find_messages(payload: Json, role: str) -> list[dict[str, Json]] | None:
    """Return the messages in a request or a response of any API; None for any other JSON."""
    if payload in (None, "", [], {}):
        return []
    if isinstance(payload, list):
        if all(map(_is_content_part, payload)):
            return [{"role": role, "content": payload}]
        if role == "assistant" and not any(isinstance(item, dict | list) for item in payload):
            return None
        groups = [_find_messages(item, role) for item in payload]
        if not any(groups):
            return None
        # An item of an unknown type stays, as an unknown entry.
        return [*([item] if g is None else g) for item, g in zip(payload, groups, strict=True)]
    if not isinstance(payload, dict):
        return [{"role": role, "content": to_text(payload)}]
    if payload.get("parts") and not (payload.get("role") or payload.get("kind")):
        return [payload | {"role": role}]
    if is_message(payload) or get_role(payload) in _API_ROLES:
        return [payload]
    calls = get_first_value(payload, "tool_calls", "toolCalls")
    if calls or ("role" in payload and not payload["role"]):
        return [payload | {"role": role, "tool_calls": decode_embedded_json(calls)}]
    keys = _REQUEST_KEYS if role == "user" else _RESPONSE_KEYS
    if (key := next(filter(payload.get, keys), None)) is None:
        return None
    is_envelope = payload.keys() <= set(keys) or not _ENVELOPE_KEYS.isdisjoint(payload)
    if isinstance(payload[key], str) and not is_envelope:
        return None
    nested = payload[key] if key in ("content", "text") else decode_embedded_json(payload[key])
    return _find_messages(nested, role)


def _is_content_part(value: Json) -> bool:
    if not isinstance(value, dict) or is_message(value) or get_role(value):
        return False
    if "generation_info" in value or "generationInfo" in value:
        return False
    has_part_key = not value.keys().isdisjoint(("text", "toolCallId", "toolUse", "thinking"))
    is_block = get_first_text(value, "type") in ("text", "tool_use", "image", "image_url")
    return (has_part_key or is_block) and "message" not in value


def _is_tool_definition(message: dict[str, Json]) -> bool:
    """Return whether `message` is a tool's schema, which Langfuse appends to LangChain's input."""
    content = message.get("content")
    definition = get_nested(content, "function") or content
    return (
        message.get("role") == "tool"
        and not message.get("tool_call_id")
        and get_first_value(definition, "parameters", "input_schema") is not None
    )


def _normalize_message(message: dict[str, Json]) -> dict[str, Json]:
    """Return `message` with the fields that only traces use under their usual names."""
    extra_calls = get_nested(message, "additional_kwargs", "tool_calls")
    if message.get("role") and extra_calls and not message.get("tool_calls"):
        message = message | {"tool_calls": extra_calls}
    if message.get("role") == "tool" and not message.get("tool_call_id"):
        call_id = get_nested(message, "additional_kwargs", "tool_call_id")
        event_call_id = message.get("id") if "event.name" in message else None
        message = message | {"tool_call_id": call_id or event_call_id}
    if isinstance(parts := message.get("content"), list):
        message = message | {"content": list(map(_convert_bedrock_part, parts))}
    return message


def _convert_bedrock_part(part: Json) -> Json:
    """Convert a `toolUse` or `toolResult` part to an Anthropic block; return others as is."""
    if isinstance(call := get_nested(part, "toolUse"), dict):
        return call | {"type": "tool_use", "id": call.get("toolUseId")}
    if isinstance(result := get_nested(part, "toolResult"), dict):
        fields = {
            "tool_use_id": result.get("toolUseId"),
            "is_error": result.get("status") == "error",
        }
        return result | fields | {"type": "tool_result"}
    return part
