"""Parses Gemini's `{role, parts}` content, in camelCase or in snake_case with null fields."""

import re
from itertools import groupby
from typing import NamedTuple

from jp_review.core.exact_json import Json, to_text
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.transcript.token_usage import TokenUsage

_UPPERCASE_LETTER = re.compile(r"[A-Z]")
_ANNOTATION_KEYS = frozenset({"text", "thought", "thoughtSignature", "thought_signature"})
_RESULT_KEYS = frozenset({"output", "result", "content", "error"})


class TextPart(NamedTuple):
    """Text, or the placeholder of an image or another medium."""

    text: str


class ThoughtPart(NamedTuple):
    text: str


class CallPart(NamedTuple):
    id: str | None
    name: str
    arguments: Json


class ResultPart(NamedTuple):
    id: str | None
    name: str
    text: str
    is_error: bool


class UnknownPart(NamedTuple):
    name: str
    value: Json


Part = TextPart | ThoughtPart | CallPart | ResultPart | UnknownPart


def get_field(value: Json, key: str) -> Json:
    """Return the field with the camelCase `key` or its snake_case form; None if it is unset."""
    if not isinstance(value, dict):
        return None
    if (field := value.get(key)) is not None or key.islower():
        return field
    return value.get(_UPPERCASE_LETTER.sub(lambda match: f"_{match[0].lower()}", key))


def is_gemini_content(value: Json) -> bool:
    """Return whether `value` has Gemini's `parts`. Those of other APIs have a type field."""
    parts = get_field(value, "parts")
    return (
        isinstance(parts, list)
        and bool(parts)
        and all(isinstance(p, dict) and p.keys().isdisjoint(("type", "part_kind")) for p in parts)
    )


def parse_parts(parts: Json) -> list[Part]:
    """Parse a list of parts, one part or a string. Parts without content are omitted."""
    parsed = map(_parse_part, parts if isinstance(parts, list) else [parts])
    return [part for part in parsed if part is not None]


def join_text_parts(parts: Json) -> str:
    """Return the text of `parts`, without thoughts, calls and results."""
    return "\n\n".join(part.text for part in parse_parts(parts) if isinstance(part, TextPart))


def _parse_part(part: Json) -> Part | None:
    """Parse one Gemini content part; return None if it is empty or has only annotations."""
    if not isinstance(part, dict):
        return TextPart(to_text(part)) if part else None
    if call := get_field(part, "functionCall"):
        return CallPart(_get_call_id(call), _get_tool_name(call), call.get("args"))
    if result := get_field(part, "functionResponse"):
        response = result.get("response")
        texts = (_format_response(response), join_text_parts(result.get("parts")))
        is_error = bool(get_field(response, "error"))
        text = "\n".join(filter(None, texts))
        return ResultPart(_get_call_id(result), _get_tool_name(result), text, is_error)
    if text := to_text(part.get("text") or ""):
        return ThoughtPart(text) if part.get("thought") else TextPart(text)
    if media := get_field(part, "inlineData") or get_field(part, "fileData"):
        media_type = to_text(get_field(media, "mimeType")).partition("/")[0]
        return TextPart(f"[{media_type if media_type in ('image', 'audio', 'video') else 'file'}]")
    if code := get_field(part, "executableCode"):
        return CallPart(_get_call_id(code), "code_execution", _remove_null_fields(code))
    if run := get_field(part, "codeExecutionResult"):
        is_error = run.get("outcome") not in (None, "OUTCOME_OK")
        text = extract_text(run.get("output"))
        return ResultPart(_get_call_id(run), "code_execution", text, is_error)
    fields = _remove_null_fields(part)
    name = next((key for key in fields if key not in _ANNOTATION_KEYS), None)
    return None if name is None else UnknownPart(name, fields)


def _get_call_id(value: dict[str, Json]) -> str | None:
    return to_text(value["id"]) if value.get("id") else None


def _get_tool_name(value: dict[str, Json]) -> str:
    return to_text(value.get("name") or "tool")


def _remove_null_fields(value: dict[str, Json]) -> dict[str, Json]:
    return {key: field for key, field in value.items() if field is not None}


def _format_response(response: Json) -> str:
    """Return a tool's `response` as text, without a wrapper such as `{"output": ...}`."""
    if not isinstance(response, dict):
        return "" if response is None else to_text(response)
    fields = _remove_null_fields(response)
    if fields.keys() <= _RESULT_KEYS:
        return "\n".join(filter(None, map(to_text, fields.values())))
    return to_text(response)


def parse_gemini_usage(metadata: Json) -> TokenUsage | None:
    """Return the counts in a `usageMetadata` object; None if it has none.

    Gemini's prompt count includes cached tokens, and its candidates count excludes thoughts. A
    converter from another API can include them there, which only the total shows.
    """
    prompt, cached, output, thoughts, tool, total = (
        count if type(count := get_field(metadata, f"{name}TokenCount")) is int and count > 0 else 0
        for name in ("prompt", "cachedContent", "candidates", "thoughts", "toolUsePrompt", "total")
    )
    if total != prompt + tool + output:
        output += thoughts
    usage = TokenUsage(max(0, prompt - cached) + tool, cached, 0, output)
    return usage if usage != TokenUsage() else None


class GeminiContentWriter:
    """Adds the contents of one conversation to `builder`, and pairs results with calls."""

    def __init__(self, builder: TranscriptBuilder) -> None:
        self._builder = builder
        self._pending_calls: list[CallPart] = []

    def add_content(self, content: Json) -> None:
        """Add a `{role, parts}` object. Without a role, it is the user's."""
        role, parts = get_field(content, "role"), parse_parts(get_field(content, "parts"))
        # Text that accompanies a tool result does not open a turn.
        opens_turn = not any(isinstance(part, ResultPart) for part in parts)
        if any(isinstance(part, CallPart) for part in parts) and role == "model":
            self._pending_calls.clear()
        for part_type, group in groupby(parts, key=type):
            if part_type is not TextPart:
                for part in group:
                    self.add_part(part)
                continue
            texts = [part.text for part in group if isinstance(part, TextPart)]
            if role in ("model", "assistant"):
                # Adjacent parts of an answer are the chunks of one stream.
                self._builder.add_response("".join(texts))
            elif role == "system":
                self._builder.add_context("system", "\n\n".join(texts))
            else:
                self._builder.add_prompt("\n\n".join(texts), opens_turn=opens_turn)
                opens_turn = False

    def add_part(self, part: Part) -> None:
        """Add one `part`. Text is added as the model's.

        A call without an ID takes its tool's name as the ID: `Transcript.paired_entries` pairs
        equal IDs in order.
        """
        match part:
            case TextPart():
                self._builder.add_response(part.text)
            case ThoughtPart():
                self._builder.add_reasoning(part.text)
            case CallPart():
                self._pending_calls.append(part)
                self._builder.add_call(part.id or part.name, part.name, part.arguments)
            case ResultPart():
                call = self._pop_pending_call(part) or part
                self._builder.add_result(
                    call.id or call.name, part.text, is_error=part.is_error, tool=part.name
                )
            case UnknownPart():
                self._builder.add_unknown(part.name, part.value)

    def _pop_pending_call(self, result: ResultPart) -> CallPart | None:
        """Remove and return the call with the ID of `result`, else the first with its name."""
        calls = self._pending_calls
        matches = [call for call in calls if result.id and call.id == result.id] or [
            call for call in calls if call.name == result.name and not (call.id and result.id)
        ]
        return calls.pop(calls.index(matches[0])) if matches else None
