"""Builds entries from the message formats of model APIs and agent frameworks."""

import re
from functools import cached_property
from itertools import groupby

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.gemini_parts import GeminiContentWriter, is_gemini_content
from jp_review.sources.readers.log_entry import get_nonempty_text
from jp_review.sources.readers.log_files import decode_json
from jp_review.sources.readers.message_parts import (
    convert_message,
    extract_part_text,
    extract_text,
    get_message_content,
    get_role,
)
from jp_review.sources.readers.transcript_builder import TranscriptBuilder

# Any other role that is not one of the APIs' is the name of an agent.
_CONTEXT_ROLES = frozenset({"system", "developer", "context", "environment", "exit", "control"})
_GEMINI_ROLES = ("user", "assistant", "tool")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_NON_ARGUMENT_KEYS = {
    "type", "id", "call_id", "name", "status", "result", "metadata",
    "internal_chat_message_metadata_passthrough",
}  # fmt: skip
# Some chat templates open the tag themselves, and a truncated answer never closes it.
_THINK_TAGS = re.compile(
    r"(?s)\s*<(think(?:ing)?)>(.*?)(?:</\1>|\Z)\s*|((?:(?!<think>)[^`])*?)</think>\s*"
)


class ChatBuilder(TranscriptBuilder):
    """Builds entries from messages. `add_message` is the entry point for every message format."""

    _speaker: str | None = None
    _repeated_instructions: Json = None

    def add_message(self, message: dict[str, Json]) -> None:
        """Add the entries of `message` to the current record.

        It can be OpenAI's (chat or Responses), Anthropic's, Gemini's, ShareGPT's, LangChain's,
        pydantic-ai's, the Vercel AI SDK's, or in the GenAI conventions. Any other object becomes
        an unknown entry. A malformed message raises one of `SCHEMA_ERRORS`.
        """
        for converted in convert_message(message):
            if converted is not message:
                self._time = get_nonempty_text(converted.get("timestamp")) or self._time
                if converted.get("is_repeated"):
                    if converted["content"] == self._repeated_instructions:
                        continue
                    self._repeated_instructions = converted["content"]
            self._add_api_message(converted)

    @cached_property
    def _gemini_writer(self) -> GeminiContentWriter:
        return GeminiContentWriter(self)

    def _add_api_message(self, message: dict[str, Json]) -> None:
        """Set the speaker from `message`, and add its entries according to its role."""
        role, content = get_role(message), get_message_content(message)
        self._speaker = get_nonempty_text(message.get("name")) if role else None
        if role in _GEMINI_ROLES and _has_gemini_parts(message, content):
            self._gemini_writer.add_content({"role": role, "parts": content})
        elif role == "assistant":
            self._add_assistant_message(message, content)
        elif role == "user":
            self._add_parts(content, is_user=True)
        elif role == "tool":
            self._add_tool_message(message, content)
        elif role == "call":
            self._add_serialized_calls(content)
        elif role is None:
            self._add_responses_item(message)
        elif role == "error":
            self.add_notice(role, extract_text(content), has_failed=True)
        elif role.casefold() in _CONTEXT_ROLES:
            if text := extract_text(content):
                self.add_context(role, text, author=self._speaker)
        else:
            self._add_agent_message(message, content, role)

    def _add_agent_message(self, message: dict[str, Json], content: Json, role: str) -> None:
        """Add a message whose `role` is an agent's name. Its former ID becomes an alias."""
        self._speaker = self._speaker or role
        start, context_id = len(self.entries), self.reserve_id("input")
        self._add_assistant_message(message, content)
        for entry in self.entries[start:]:
            entry.aliases += (context_id,)

    def add_user_texts(self, texts: list[str], *, opens_turn: bool) -> None:
        """Add adjacent text parts as one prompt. A subclass may separate injected text."""
        self.add_prompt("\n\n".join(texts), author=self._speaker, opens_turn=opens_turn)

    def add_answer(self, text: str) -> None:
        """Add an assistant's text. What it starts with in `<think>` tags is reasoning."""
        match = _THINK_TAGS.match(text) if "think" in text and "<" in text else None
        if match is None:
            self.add_response(text, author=self._speaker)
            return
        reasoning = self.add_reasoning((match[2] or match[3] or "").strip(), slot="think")
        answer = self.add_response(text[match.end() :], author=self._speaker)
        message_id = answer.event_id if answer else self.reserve_id("message")
        if reasoning is not None:
            reasoning.aliases = (message_id,)

    def _add_assistant_message(self, message: dict[str, Json], content: Json) -> None:
        """Set the model, and add the reasoning, content, refusal and tool calls of `message`."""
        self.set_model(message.get("model"))
        self.add_reasoning(
            extract_text(next(filter(None, map(message.get, _REASONING_KEYS)), None))
        )
        self._add_parts(content, is_user=False)
        self.add_response(extract_text(message.get("refusal")), author=self._speaker)
        for call in message.get("tool_calls") or ():
            function = call.get("function") or call.get("custom")
            if isinstance(function, dict) and not any(function.values()):
                # Columnar formats fill missing values with nulls.
                continue
            if isinstance(function, dict):
                arguments = function.get("arguments", function.get("input"))
                self.add_call(call.get("id"), function.get("name"), arguments)
            else:
                arguments = call.get("arguments", call.get("args"))
                self.add_call(call.get("id"), function or call.get("name"), arguments)
        if name := get_nested(message, "function_call", "name"):
            self.add_call(None, name, get_nested(message, "function_call", "arguments"))

    def _add_tool_message(self, message: dict[str, Json], content: Json) -> None:
        """Add a result for each result part of `content`, or else one for the whole message."""
        if isinstance(content, list) and content and all(map(_is_result_part, content)):
            for part in content:
                self._add_block(part)
            return
        call_id = message.get("tool_call_id") or next(iter(message.get("tool_call_ids") or ()), "")
        error = message.get("error")
        text, reason = (
            extract_text(content),
            extract_text(get_nested(error, "message") or error or None),
        )
        self.add_result(
            call_id,
            text if reason in text else "\n".join(filter(None, (text, reason))),
            is_error=bool(error or message.get("is_error"))
            or message.get("status") in ("error", "failed")
            or bool(get_nested(message, "extra", "returncode")),
            tool=message.get("name") or message.get("function"),
        )

    def _add_serialized_calls(self, content: Json) -> None:
        """Add the calls of a ShareGPT `function_call` message, whose `content` may be JSON text."""
        try:
            calls = decode_json(content)[0] if isinstance(content, str) else content
        except ValueError:
            calls = {"arguments": content}
        for call in calls if isinstance(calls, list) else [calls]:
            self.add_call(None, call.get("name"), call.get("arguments"))

    def _add_parts(self, content: Json, *, is_user: bool) -> None:
        """Add the parts of `content`, merging adjacent text parts."""
        parts = content if isinstance(content, list) else [content]
        # Text that accompanies a tool result does not open a turn.
        opens_turn = not any(
            get_nested(p, "type") == "tool_result" or _is_result_part(p) for p in parts
        )
        pairs = [(None if get_nested(p, "thought") else extract_part_text(p), p) for p in parts]
        for is_block, group in groupby(pairs, key=lambda pair: pair[0] is None):
            if is_block:
                for _, part in group:
                    self._add_block(part)
            elif (texts := [text for text, _ in group if text]) and is_user:
                self.add_user_texts(texts, opens_turn=opens_turn)
                opens_turn = False
            else:
                self.add_answer("\n\n".join(texts))

    def _add_block(self, block: dict[str, Json]) -> None:
        """Add a content part that is not text: a call, a result, reasoning or an unknown type."""
        kind = str(block.get("type"))
        if kind.endswith("tool_use") or kind == "tool_call":
            self.add_call(
                block.get("id"), block.get("name"), block.get("input", block.get("arguments"))
            )
            if "result" in block:
                text = extract_text(block.get("error") or block["result"])
                self.add_result(block.get("id"), text, is_error=bool(block.get("error")))
        elif kind.endswith("tool_result"):
            content = block.get("content")
            has_failed = bool(block.get("is_error")) or str(get_nested(content, "type")).endswith(
                "_error"
            )
            self.add_result(block.get("tool_use_id"), extract_text(content), is_error=has_failed)
        elif kind == "tool_call_response":
            result = self.add_result(
                block.get("id"),
                extract_text(block.get("response", block.get("result"))),
                is_error=bool(block.get("is_error")),
                tool=block.get("name"),
            )
            result.status = "declined" if block.get("is_declined") else None
        elif kind in ("thinking", "reasoning") or block.get("thought"):
            keys = ("summary",) if block.get("redacted") else (kind, "text", "content")
            self.add_reasoning(extract_text(next(filter(None, map(block.get, keys)), None)))
        elif kind not in ("redacted_thinking", "step-start"):
            self.add_unknown(block.get("type"), block)

    def _add_responses_item(self, item: dict[str, Json]) -> None:
        """Add the entries of an OpenAI Responses API item that has no role."""
        kind = str(item.get("type"))
        if kind == "reasoning":
            parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
            self.add_reasoning("\n\n".join(map(extract_text, parts)))
        elif kind.endswith("_call"):
            other_fields = {
                key: value for key, value in item.items() if key not in _NON_ARGUMENT_KEYS
            }
            arguments = item.get("arguments", item.get("input", item.get("action", other_fields)))
            name = item.get("name") or kind.removesuffix("_call")
            call = self.add_call(item.get("call_id") or item.get("id"), name, arguments)
            if item.get("output") or item.get("error"):
                self._add_tool_message(item | {"tool_call_id": call.id}, item.get("output"))
        elif (
            isinstance(item.get("output"), list)
            and "call_id" not in item
            and not kind.endswith("_output")
        ):
            for part in item["output"]:
                self.add_message(part)
        elif kind.endswith("_output"):
            self.add_output(item)
        elif kind == "compaction":
            self.add_compaction("")
        else:
            self.add_unknown(item.get("type"), item)

    def add_output(self, item: dict[str, Json]) -> None:
        """Add the result of a Responses call."""
        text, has_failed = read_output(item)
        self.add_result(item.get("call_id") or item.get("id"), text, is_error=has_failed)


def read_output(item: dict[str, Json]) -> tuple[str, bool]:
    """Return the text of a Responses output item, and whether its call failed."""
    output = item.get("output", item.get("tools"))
    has_failed = item.get("status") == "failed"
    if item.get("type") != "shell_call_output" or not isinstance(output, list):
        return extract_text(output), has_failed
    lines: list[str] = []
    for run in output:
        exit_code = get_nested(run, "outcome", "exit_code")
        has_timed_out = get_nested(run, "outcome", "type") == "timeout"
        has_failed |= bool(exit_code) or has_timed_out
        if has_timed_out:
            lines.append("Timed out")
        elif exit_code:
            lines.append(f"Exit code: {to_text(exit_code)}")
        lines += (
            extract_text(get_nested(run, stream)).removesuffix("\n")
            for stream in ("stdout", "stderr")
        )
    return "\n".join(filter(None, lines)), has_failed


def _is_result_part(part: Json) -> bool:
    return get_nested(part, "type") in ("tool_call_response", "tool-approval-response")


def _has_gemini_parts(message: dict[str, Json], content: Json) -> bool:
    """Return whether `content` is Gemini's parts, which converters also store under `content`."""
    if content is message.get("parts"):
        return is_gemini_content(message)
    return isinstance(content, list) and any(
        get_nested(part, "functionCall") or get_nested(part, "functionResponse") for part in content
    )
