"""Converts the tool parts of the Vercel AI SDK's ModelMessage and UIMessage to chat blocks."""

from collections.abc import Iterator

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested

_OUTPUT_TYPES = ("text", "json", "content", "error-text", "error-json", "execution-denied")
_FINAL_STATES = ("output-available", "output-error", "output-denied", "result")


def convert_vercel_message(message: dict[str, Json]) -> dict[str, Json] | None:
    """Return the chat message for `message`; None if it has no tool part of this SDK."""
    # In version 4, a UIMessage repeats the text of its `parts` in `content`.
    parts = message.get("parts") or message.get("content")
    if not isinstance(parts, list) or not any(map(_is_tool_part, parts)):
        return None
    return message | {"content": list(_convert_parts(parts))}


def _is_tool_part(part: Json) -> bool:
    return isinstance(part, dict) and bool(part.get("toolCallId") or part.get("toolInvocation"))


def _convert_parts(parts: list[Json]) -> Iterator[Json]:
    """Yield the blocks of `parts`. The results of parallel calls follow the last of those calls."""
    pending_results: list[Json] = []
    for part in parts:
        if not _is_tool_part(part) or part.get("type") == "tool-approval-request":
            yield from (*pending_results, part)
            pending_results = []
            continue
        fields = part.get("toolInvocation") or part
        part_type, state = to_text(part.get("type")), get_nested(fields, "state")
        name = get_nested(fields, "toolName") or part_type.removeprefix("tool-")
        if state is None and part_type in ("tool-result", "tool-error"):
            yield _convert_result(fields, name)
            continue
        inputs = (get_nested(fields, key) for key in ("input", "args", "rawInput"))
        call_id, arguments = get_nested(fields, "toolCallId"), next(filter(None, inputs), None)
        yield {"type": "tool_call", "id": call_id, "name": name, "input": arguments}
        if state in _FINAL_STATES:
            pending_results.append(_convert_result(fields, name))
    yield from pending_results


def _convert_result(part: dict[str, Json], name: Json) -> dict[str, Json]:
    output: Json = part.get("output") if part.get("output") is not None else part.get("result")
    status = to_text(part.get("state") or part.get("type"))
    # Only a ModelMessage wraps its output.
    if not part.get("state") and get_nested(output, "type") in _OUTPUT_TYPES:
        status, output = output["type"], output.get("value", output.get("reason"))
    if reason := part.get("errorText") or part.get("error"):
        output = reason
    is_declined = status.endswith("-denied")
    if is_declined:
        output = output or get_nested(part, "approval", "reason")
    return {
        "type": "tool_call_response",
        "id": part.get("toolCallId"),
        "name": name,
        "response": output if output is None or status == "content" else to_text(output),
        "is_error": "error" in status or is_declined or bool(part.get("isError")),
        "is_declined": is_declined,
    }
