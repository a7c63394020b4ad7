"""Converts LangChain messages, in any of their three serializations, to OpenAI chat messages."""

from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested

_ROLES_BY_TYPE = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
    "chat": "assistant",
}
_CALL_BLOCK_TYPES = ("tool_use", "tool_call", "function_call", "invalid_tool_call")
# Other logs also have records of type `system` or `tool` with a `content`.
_DISTINCTIVE_KEYS = frozenset({"additional_kwargs", "response_metadata", "tool_call_id"})


def _unwrap_fields(message: dict[str, Json]) -> tuple[str, dict[str, Json]] | None:
    """Return the role and the fields of `message`; None if it is not LangChain's."""
    type_name, fields = message.get("type"), message
    if type_name == "constructor" and isinstance(class_path := message.get("id"), list):
        type_name, fields = next(reversed(class_path), None), message.get("kwargs") or {}
    elif "content" not in message:
        fields = message.get("data") or {}
    if not (isinstance(type_name, str) and isinstance(fields, dict) and "content" in fields):
        return None
    role = _ROLES_BY_TYPE.get(type_name.removesuffix("Chunk").removesuffix("Message").lower())
    return None if role is None else (fields.get("role") or role, fields)


def is_langchain_message(message: dict[str, Json]) -> bool:
    """Return whether `message` by itself identifies the format."""
    return _unwrap_fields(message) is not None and (
        message["type"] in ("human", "ai", "constructor")
        or not _DISTINCTIVE_KEYS.isdisjoint(message.get("data") or message)
    )


def convert_langchain_message(message: dict[str, Json]) -> dict[str, Json] | None:
    """Return the chat message for `message`; None if it is not LangChain's."""
    if (unwrapped := _unwrap_fields(message)) is None:
        return None
    role, fields = unwrapped
    extra, metadata = fields.get("additional_kwargs"), fields.get("response_metadata")
    call_lists = (fields.get(key) for key in ("tool_calls", "invalid_tool_calls"))
    calls = [*items for items in call_lists if isinstance(items, list)]
    content = fields["content"]
    if calls and isinstance(content, list):
        # The provider's content blocks repeat the calls.
        content = [b for b in content if get_nested(b, "type") not in _CALL_BLOCK_TYPES]
    return fields | {
        "role": role,
        "content": content,
        "tool_calls": calls or get_nested(extra, "tool_calls"),
        "function_call": None if calls else get_nested(extra, "function_call"),
        "reasoning_content": get_nested(extra, "reasoning_content"),
        "refusal": get_nested(extra, "refusal"),
        "model": get_nested(metadata, "model_name") or get_nested(metadata, "model"),
        "usage": _convert_usage(fields.get("usage_metadata"))
        or get_nested(metadata, "token_usage")
        or get_nested(metadata, "usage"),
    }


def _convert_usage(usage: Json) -> dict[str, Json] | None:
    """Return `usage` under OpenAI's keys. In both, the input count includes cached tokens."""
    if not usage:
        return None
    return {
        "prompt_tokens": get_nested(usage, "input_tokens"),
        "completion_tokens": get_nested(usage, "output_tokens"),
        "cached_tokens": get_nested(usage, "input_token_details", "cache_read"),
        "cache_write_tokens": get_nested(usage, "input_token_details", "cache_creation"),
    }
