"""Extracts the role and the text of a message in any supported API or dataset format."""

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.langchain_messages import (
    convert_langchain_message,
    is_langchain_message,
)
from jp_review.sources.readers.pydantic_ai_messages import (
    convert_pydantic_ai_message,
    is_pydantic_ai_message,
)
from jp_review.sources.readers.vercel_messages import convert_vercel_message

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "model", "agent", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "tool_response", "ipython"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    "system": "system",
    "developer": "developer",
}
_CONTENT_KEYS = ("content", "value", "text", "parts")
_BODY_KEYS = frozenset({*_CONTENT_KEYS, "tool_calls", "function_call"})
_TEXT_PART_TYPES = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "Text"}
_MEDIA_TYPES = ("image", "audio", "video", "document", "file", "screenshot", "encrypted")


def convert_message(message: dict[str, Json]) -> list[dict[str, Json]]:
    """Return a framework's `message` as messages of a model API, and any other as it is."""
    if message.get("role") or message.get("from"):
        return [convert_vercel_message(message) or message]
    if is_pydantic_ai_message(message):
        return convert_pydantic_ai_message(message)
    if _is_gemini_prompt(message):
        return [message | {"role": "user"}]
    return [convert_langchain_message(message) or message]


def _is_gemini_prompt(message: dict[str, Json]) -> bool:
    """Return whether `message` is Gemini content with text, whose role defaults to `user`."""
    parts = message.get("parts")
    has_only_parts = message.keys() <= {"parts", "role"} and isinstance(parts, list)
    return has_only_parts and any(get_nested(part, "text") for part in parts or ())


def get_role(message: Json) -> str | None:
    """Return the API's name for a role, or a custom role as it is written."""
    if not isinstance(message, dict):
        return None
    name = message.get("role") or message.get("from")
    if name is None:
        name = next((each.get("role") for each in convert_message(message)[-1:]), None) or None
    if not isinstance(name, str):
        return None
    return _ROLES.get(name) or _ROLES.get(name.strip().lower(), name.strip())


def get_message_content(message: dict[str, Json]) -> Json:
    """Return the first nonempty value of `_CONTENT_KEYS` in `message`, or None."""
    return next(filter(None, map(message.get, _CONTENT_KEYS)), None)


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    if isinstance(value.get("role") or value.get("from"), str):
        return not _BODY_KEYS.isdisjoint(value)
    kind = str(value.get("type"))
    return (
        kind.endswith(("_call", "_call_output"))
        or (kind == "reasoning" and "summary" in value)
        or is_langchain_message(value)
        or is_pydantic_ai_message(value)
        or _is_gemini_prompt(value)
    )


def extract_text(content: Json) -> str:
    """Return a string or a list of parts as text, with placeholders for images and other media."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(extract_text, content)))
    if isinstance(content, dict):
        text = extract_part_text(content)
        return to_text(content) if text is None else text
    return "" if content is None else to_text(content)


def extract_part_text(part: Json) -> str | None:
    """Return the text or media placeholder of `part`; None for any other type of part."""
    if not isinstance(part, dict):
        return extract_text(part)
    kind = str(part.get("type", "text"))
    if kind in _TEXT_PART_TYPES:
        text = part.get("text", part.get("content") if "type" in part else None)
        if isinstance(text, str):
            return text
    if kind == "refusal":
        return extract_text(part.get("refusal"))
    if kind == "tool_reference":
        return f"[tool {to_text(part.get('tool_name'))}]"
    if kind in ("blob", "uri"):
        # The GenAI conventions' media.
        return f"[{to_text(part.get('modality') or 'file')}]"
    media_type = next((word for word in _MEDIA_TYPES if word in kind.split("_")), None)
    return media_type and f"[{media_type}]"


def extract_message_text(message: Json) -> str:
    """Return the content of `message` as text, for a title or a comparison."""
    if not isinstance(message, dict):
        return extract_text(message)
    return "\n".join(extract_text(get_message_content(each)) for each in convert_message(message))


def find_first_prompt(messages: list[Json]) -> str:
    """Return the text of the first user message, or "" if there is none."""
    for message in messages:
        for converted in convert_message(message) if isinstance(message, dict) else ():
            if get_role(converted) == "user":
                return extract_message_text(converted)
    return ""
