"""Converts the requests and responses of pydantic-ai to OpenAI chat messages."""

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested


def is_pydantic_ai_message(message: dict[str, Json]) -> bool:
    parts = message.get("parts")
    return (
        message.get("kind") in ("request", "response")
        and isinstance(parts, list)
        and all(get_nested(part, "part_kind") for part in parts)
    )


def convert_pydantic_ai_message(message: dict[str, Json]) -> list[dict[str, Json]]:
    """Return one chat message for a response, or one for each part of a request.

    The `instructions`, which every request repeats, are a system message with `is_repeated`.
    """
    if message["kind"] == "request":
        messages = list(map(_convert_request_part, message["parts"]))
        if instructions := message.get("instructions"):
            messages.insert(0, {"role": "system", "content": instructions, "is_repeated": True})
        return messages
    usage = message.get("usage")
    return [
        {
            "role": "assistant",
            "content": list(map(_convert_response_part, message["parts"])),
            "model": message.get("model_name"),
            "usage": {
                "prompt_tokens": get_nested(usage, "input_tokens")
                or get_nested(usage, "request_tokens"),
                "completion_tokens": get_nested(usage, "output_tokens")
                or get_nested(usage, "response_tokens"),
                "cache_read_tokens": get_nested(usage, "cache_read_tokens"),
                "cache_write_tokens": get_nested(usage, "cache_write_tokens"),
            },
        }
    ]


def _convert_request_part(part: dict[str, Json]) -> dict[str, Json]:
    content = part.get("content")
    match part["part_kind"]:
        case "system-prompt":
            message = {"role": "system", "content": content}
        case "user-prompt":
            items = content if isinstance(content, list) else [content]
            message = {"role": "user", "content": list(map(_convert_user_content, items))}
        case "retry-prompt" if not part.get("tool_name"):
            message = {"role": "context", "content": content}
        case "tool-return" | "retry-prompt":
            message = {"role": "tool", "content": [_convert_result(part)]}
        case kind:
            message = {"role": "user", "content": [part | {"type": kind}]}
    return message | {"timestamp": part.get("timestamp")}


def _convert_user_content(item: Json) -> Json:
    """Return `item` as a content part. An image, a document or other media has a `kind`."""
    if not isinstance(item, dict):
        return item
    if item.get("kind") == "cache-point":
        return ""
    if isinstance(item.get("content"), str):
        return item["content"]
    media_type = to_text(item.get("media_type") or item.get("kind"))
    return {"type": next((t for t in ("image", "audio", "video") if t in media_type), "file")}


def _convert_response_part(part: dict[str, Json]) -> dict[str, Json]:
    kind = to_text(part["part_kind"])
    if kind.endswith("tool-call"):
        call = {"id": part.get("tool_call_id"), "name": part.get("tool_name")}
        return {"type": "tool_call", "input": part.get("args"), **call}
    return _convert_result(part) if kind.endswith("tool-return") else part | {"type": kind}


def _convert_result(part: dict[str, Json]) -> dict[str, Json]:
    outcome, content = part.get("outcome"), part.get("content")
    return {
        "type": "tool_call_response",
        "id": part.get("tool_call_id"),
        "name": part.get("tool_name"),
        "response": "" if content is None else to_text(content),
        "is_error": part["part_kind"] == "retry-prompt" or outcome not in (None, "success"),
        "is_declined": outcome == "denied",
    }
