"""The entry types that every format is read into, and the eagerly decoded fields of an entry."""

from typing import Any, Literal

import msgspec

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import split_pointer
from jp_review.core.text import format_single_line

EntryKind = Literal[
    "turn", "user", "assistant", "reasoning", "call", "result", "inquiry", "config", "compaction",
    "context", "attributes", "other",
]  # fmt: skip

KINDS_BY_TYPE: dict[str, EntryKind] = {
    "turn_start": "turn",
    "chat_request": "user",
    "chat_response": "assistant",
    "tool_call_request": "call",
    "tool_call_response": "result",
    "inquiry_request": "inquiry",
    "inquiry_response": "inquiry",
    "config_delta": "config",
    "compaction": "compaction",
    "context": "context",
    "attributes": "attributes",
}

# Entries that belong to a turn. The others describe the conversation as a whole.
TURN_KINDS = frozenset({"turn", "user", "assistant", "reasoning", "call", "result", "inquiry"})

PROSE_FIELDS = {"/message", "/reasoning", "/content", "/question/text", "/summary/summary"}

TOOL_NAME_POINTER = "/name"

_ENVELOPE_KEYS = frozenset({"type", "timestamp", "event_id", "metadata"})
_NON_CONTENT_KEYS = {
    "chat_request": {"author"},
    "tool_call_request": {"id", "name"},
    "tool_call_response": {"id", "name", "is_error"},
    "chat_response": {"author"},
    "context": {"source", "author"},
    "inquiry_request": {"id", "source"},
    "inquiry_response": {"id"},
}
_WRAPPER_KEYS = ("arguments", "delta", "attributes")
_MAX_SUMMARY_VALUE_LENGTH = 24
_ABSENT = msgspec.Raw()


class EntryHead(msgspec.Struct, gc=False):
    """The fields of an entry that are decoded on load. Large fields stay raw."""

    type: str
    timestamp: Any = None
    event_id: Any = None
    id: Any = None
    name: Any = None
    is_error: Any = False
    message: msgspec.Raw = _ABSENT
    reasoning: msgspec.Raw = _ABSENT
    data: msgspec.Raw = _ABSENT

    @property
    def response_kind(self) -> str:
        """`message`, `reasoning` or `data` for a chat response with content, else empty."""
        if self.type != "chat_response":
            return ""
        if self.message:
            return "message"
        return "reasoning" if self.reasoning else "data" if self.data else ""

    @property
    def kind(self) -> EntryKind:
        return (
            "reasoning"
            if self.response_kind == "reasoning"
            else KINDS_BY_TYPE.get(self.type, "other")
        )

    @property
    def stored_id(self) -> str | None:
        return self.event_id if isinstance(self.event_id, str) and self.event_id else None

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """The type, timestamp, call ID and response kind, which JP preserves when it saves."""
        call_id = self.id if isinstance(self.id, str) else ""
        timestamp = self.timestamp if isinstance(self.timestamp, str) else ""
        return self.type, timestamp, call_id, self.response_kind


def extract_content(entry: dict[str, Json], *, with_name: bool = False) -> dict[str, Json]:
    """Return the fields without IDs, timestamps or metadata. `with_name` keeps a tool's name."""
    excluded = _NON_CONTENT_KEYS.get(entry["type"], set())
    if with_name:
        excluded = excluded - {"name"}
    return {k: v for k, v in entry.items() if k not in _ENVELOPE_KEYS and k not in excluded}


def format_attribute_summary(entry: dict[str, Json]) -> str:
    """Return the top-level keys of an attributes `entry` on one line, with their short values."""

    def format_member(key: str, value: Json) -> str:
        if isinstance(value, dict | list) or len(to_text(value)) > _MAX_SUMMARY_VALUE_LENGTH:
            return key
        return f"{key}={to_text(value)}"

    members = entry.get("attributes", {}).items()
    return format_single_line(" · ".join(format_member(*member) for member in members), 400)


def format_field_name(pointer: str) -> str:
    """Return the display name of `pointer`, such as `path` for `/arguments/path`."""
    keys = split_pointer(pointer)
    return ".".join(keys[1:] if keys[1:] and keys[0] in _WRAPPER_KEYS else keys)
