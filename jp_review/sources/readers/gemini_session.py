"""Reads the records of a Gemini CLI session into entries."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from jp_review.core import exact_json
from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import parse_instant
from jp_review.sources.readers import log_files
from jp_review.sources.readers.gemini_family import (
    SUMMARY_ACKNOWLEDGEMENT,
    GeminiFamilyBuilder,
    split_user_texts,
)
from jp_review.sources.readers.gemini_parts import (
    CallPart,
    Part,
    ResultPart,
    TextPart,
    ThoughtPart,
    UnknownPart,
    join_text_parts,
    parse_gemini_usage,
    parse_parts,
)
from jp_review.sources.readers.log import sanitize_id
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.transcript_builder import PARENT_AGENT

_TOKEN_KEYS = {
    "input": "promptTokenCount",
    "output": "candidatesTokenCount",
    "cached": "cachedContentTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
    "total": "totalTokenCount",
}
_FINAL_STATUSES = ("success", "error", "cancelled")
_STEERING = re.compile(r"(?s)User steering update:\n<user_input>\n(.*)\n</user_input>")
_SUMMARY = re.compile(r"(?s)\s*(?:```\w*\s*)?<(?:scratchpad|state_snapshot)>.*</state_snapshot>")
_INTERRUPTION_NOTICES = ("Request cancelled.", "User cancelled the request.")
# A compaction writes its summary and the copies of the retained messages together.
_MAX_COPY_DELAY_NANOSECONDS = 10**9


def read_session_files(paths: Sequence[Path]) -> GeminiSessionBuilder:
    """Read all the files of one session, oldest first."""
    builder = GeminiSessionBuilder()
    for path in paths:
        for record in log_files.iter_values(path, builder.problems):
            with builder.capture_parse_errors(record, f"A record of {path}"):
                builder.consume_record(record)
    return builder


class GeminiSessionBuilder(GeminiFamilyBuilder):
    """A message is logged again as it grows. Its last version is shown, at its first index."""

    def __init__(self) -> None:
        super().__init__()
        self._prompt_author: str | None = None
        self._ranges: dict[str, range] = {}
        """The entry indexes of each message, in order."""
        self._original_ids: dict[str, str | None] = {}
        """For a message that was copied under a new ID, the ID of its original if that is known."""
        self._ids_by_content: defaultdict[int, list[str]] = defaultdict(list)
        self._unanswered_calls: dict[str, str] = {}
        """The tool name of each call without a result, by call ID."""
        self._separate_result_ids: set[str] = set()
        """The IDs of the calls whose results came in a user message."""
        self._compaction: LogEntry | None = None
        """The latest compaction, while the messages that it retains are being read."""
        self._has_model_calls = False

    def consume_record(self, record: dict[str, Json]) -> None:
        if "$rewindTo" in record:
            self._rewind_to(record["$rewindTo"])
        elif "$set" in record:
            self._replace_history(record["$set"].get("messages") or ())
        elif "$patch" in record:
            # Its updates repeat logged text, or mask it to save tokens.
            for message_id in record["$patch"].get("orderIds") or ():
                self._retain_message(message_id)
            self._compaction = None
        elif "id" in record and "type" in record:
            self._put_message(record)
        elif "sessionId" in record:
            self._prompt_author = PARENT_AGENT if record.get("kind") == "subagent" else None
            for index, message in enumerate(record.get("messages") or (), 1):
                with self.capture_parse_errors(message, f"Message {index}"):
                    self._put_message(message)
        else:
            self.begin_record(exact_json.dumps_canonical(record).decode())
            self.add_unknown(record.get("type") or next(iter(record), None), record)

    def _rewind_to(self, message_id: str) -> None:
        """Mark the message `message_id` and all later ones as abandoned."""
        indexes = self._ranges.get(self._original_ids.get(message_id) or message_id)
        if indexes is not None:
            live = [entry for entry in self.entries[indexes.start :] if not entry.is_abandoned]
            self.mark_abandoned(live, indexes.start)

    def _replace_history(self, messages: Sequence[dict[str, Json]]) -> None:
        """Add those of `messages`, the model's new history, that the log does not have yet."""
        texts = [join_text_parts(message.get("content")) for message in messages[:4]]
        summary_index = (
            texts.index(SUMMARY_ACKNOWLEDGEMENT) - 1 if SUMMARY_ACKNOWLEDGEMENT in texts else None
        )
        used_ids = {message["id"] for message in messages}
        for index, message in enumerate(messages):
            message_id = message["id"]
            if message_id in self._ranges or message_id in self._original_ids:
                self._retain_message(message_id)
            elif (original_id := self._find_original(message, used_ids)) is not None:
                self._record_copy(message_id, original_id)
            else:
                self._put_message(message, is_summary=index == summary_index)
        if messages:
            self._compaction = None

    def _find_original(self, message: dict[str, Json], used_ids: set[str]) -> str | None:
        """Return the latest message with the content of `message`, and add it to `used_ids`."""
        candidates = reversed(self._ids_by_content.get(_hash_content(message), ()))
        for message_id in candidates:
            entries = self._list_entries(message_id)
            if message_id not in used_ids and not any(entry.is_abandoned for entry in entries):
                used_ids.add(message_id)
                return message_id
        return None

    def _list_entries(self, message_id: str | None) -> list[LogEntry]:
        """Return the entries built from `message_id`; empty if it is None or unknown."""
        indexes = self._ranges.get(message_id or "", range(0))
        return self.entries[indexes.start : indexes.stop]

    def _record_copy(self, message_id: str, original_id: str | None) -> None:
        """Record `message_id` as a retained copy of `original_id`, without adding entries."""
        self._original_ids[message_id] = original_id
        self._retain_message(message_id)

    def _retain_message(self, message_id: str) -> None:
        """Record that the current compaction, if there is one, keeps `message_id` in context."""
        if self._compaction is not None:
            entries = self._list_entries(self._original_ids.get(message_id, message_id))
            entry_ids = (entry.event_id for entry in entries if entry is not self._compaction)
            self._compaction.retains = (*(self._compaction.retains or ()), *entry_ids)

    def _is_compaction_copy(self, message: dict[str, Json]) -> bool:
        """Return whether the current compaction wrote `message`, after its summary."""
        if self._compaction is None or message["type"] not in ("user", "gemini"):
            return False
        if join_text_parts(message.get("content")) == SUMMARY_ACKNOWLEDGEMENT:
            return True
        times = parse_instant(message.get("timestamp")), parse_instant(self._compaction.timestamp)
        is_simultaneous = abs((times[0] or 0) - (times[1] or 0)) < _MAX_COPY_DELAY_NANOSECONDS
        return is_simultaneous and self._has_model_calls and "model" not in message

    def _put_message(self, message: dict[str, Json], *, is_summary: bool = False) -> None:
        """Add `message`, or replace the entries of its earlier version."""
        message_id = to_text(message["id"])
        if message_id in self._original_ids:
            return
        if message_id not in self._ranges:
            if self._is_compaction_copy(message):
                self._record_copy(message_id, self._find_original(message, set()))
                return
            self._ranges[message_id] = range(len(self.entries), len(self.entries))
        indexes, previous_entries = self._ranges[message_id], self._list_entries(message_id)
        later_entries = self.entries[indexes.stop :]
        del self.entries[indexes.stop :]
        for entry in reversed(previous_entries):
            self.remove_entry(entry)
        is_summary |= any(entry.kind == "compaction" for entry in previous_entries)
        try:
            self._add_message(message_id, message, is_summary=is_summary)
        finally:
            for entry in self.entries[indexes.start :]:
                entry.is_abandoned = any(old.is_abandoned for old in previous_entries[:1])
            self._resize_range(message_id, len(self.entries))
            self.entries += later_entries
        same_content_ids = self._ids_by_content[_hash_content(message)]
        if same_content_ids[-1:] != [message_id]:
            same_content_ids.append(message_id)

    def _resize_range(self, message_id: str, stop: int) -> None:
        """Make the range of `message_id` end at `stop`, and shift the ranges after it."""
        offset = stop - self._ranges[message_id].stop
        for other_id, indexes in reversed(self._ranges.items()):
            if other_id == message_id:
                self._ranges[other_id] = range(indexes.start, stop)
                return
            self._ranges[other_id] = range(indexes.start + offset, indexes.stop + offset)

    def _add_message(self, message_id: str, message: dict[str, Json], *, is_summary: bool) -> None:
        self.begin_record(message_id, message.get("timestamp"))
        kind, parts = message["type"], parse_parts(message.get("content"))
        text = "".join(_list_texts(parts))
        if kind == "user" and (is_summary or _SUMMARY.match(text)):
            self._compaction = self.add_compaction(text)
            self._compaction.retains = ()
        elif kind == "user":
            self._add_user_message(message, parts)
        elif kind == "gemini":
            self._add_model_message(message_id, message, parts)
        elif kind not in ("info", "warning", "error"):
            self.add_unknown(kind, message)
        elif text:
            source = "interrupted" if text in _INTERRUPTION_NOTICES else kind
            self.add_notice(source, text, has_failed=kind == "error")

    def _add_user_message(self, message: dict[str, Json], parts: list[Part]) -> None:
        """Add the results of unanswered calls in `parts`, then its text as input or context."""
        results = [part for part in parts if isinstance(part, ResultPart)]
        for result in results:
            # Normally `toolCalls` has had the result already.
            call_ids = (
                call_id
                for call_id, name in self._unanswered_calls.items()
                if (call_id == result.id if result.id else name == result.name)
            )
            if (call_id := next(call_ids, None)) is not None:
                del self._unanswered_calls[call_id]
                self._separate_result_ids.add(call_id)
                self.add_tool_result(call_id, result, None, None)
        texts = _list_texts(parts)
        for text in list(texts):
            if steering := _STEERING.match(text):
                self.add_user_texts([text], steering[1], author=None, opens_turn=False)
                texts.remove(text)
        if not results:
            display_text = join_text_parts(message.get("displayContent"))
            self.add_user_texts(texts, display_text, author=self._prompt_author)
        elif texts:
            self.add_context("tool output", "\n".join(texts), slot="context")
        self._add_unknown_parts(parts)

    def _add_model_message(
        self, message_id: str, message: dict[str, Json], parts: list[Part]
    ) -> None:
        """Set the model, record the usage, and add the reasoning, response and tool calls."""
        self.set_model(message.get("model"))
        self._has_model_calls |= "model" in message
        thoughts = list(map(_format_thought, message.get("thoughts") or ())) or [
            part.text for part in parts if isinstance(part, ThoughtPart)
        ]
        self.add_reasoning("\n\n".join(thoughts))
        self.add_response("".join(_list_texts(parts)))
        self._add_unknown_parts(parts)
        counts = {name: get_nested(message, "tokens", key) for key, name in _TOKEN_KEYS.items()}
        self.record_usage(message_id, parse_gemini_usage(counts))
        calls = message.get("toolCalls") or [
            {"id": part.id, "name": part.name, "args": part.arguments}
            for part in parts
            if isinstance(part, CallPart)
        ]
        for index, call in enumerate(calls):
            call_id = to_text(call.get("id") or f"{message_id}-{index}")
            self.begin_record(
                f"{message_id}\n{call_id}", call.get("timestamp") or message.get("timestamp")
            )
            self._add_tool_call(call_id, call)

    def _add_tool_call(self, call_id: str, call: dict[str, Json]) -> None:
        """Add `call`, and its result unless that is pending or logged in a separate message."""
        entry = self.add_call(call_id, call.get("name"), call.get("args"))
        if agent_id := call.get("agentId"):
            entry.subagent = sanitize_id("gemini", agent_id)
        if call_id in self._separate_result_ids:
            return
        status, display = call.get("status"), call.get("resultDisplay")
        if not call.get("result") and status not in _FINAL_STATUSES:
            self._unanswered_calls[call_id] = entry.name
            return
        self._unanswered_calls.pop(call_id, None)
        parts = parse_parts(call.get("result"))
        results = [part for part in parts if isinstance(part, ResultPart)]
        # A resumed session can store the results of all parallel calls in each of them.
        results = [result for result in results if result.id == call_id] or results
        text = "\n".join([*(result.text for result in results), *_list_texts(parts)])
        is_error = any(result.is_error for result in results)
        result = ResultPart(call_id, entry.name, text or get_nonempty_text(display) or "", is_error)
        self.add_tool_result(call_id, result, status, display)

    def _add_unknown_parts(self, parts: list[Part]) -> None:
        for part in parts:
            if isinstance(part, UnknownPart):
                self.add_unknown(part.name, part.value)


def _list_texts(parts: list[Part]) -> list[str]:
    return [part.text for part in parts if isinstance(part, TextPart)]


def _format_thought(thought: dict[str, Json]) -> str:
    subject, description = thought.get("subject"), to_text(thought.get("description") or "")
    return f"**{subject}**\n{description}" if subject else description


def _hash_content(message: dict[str, Json]) -> int:
    """Return a hash that is equal for `message` and its copy in a later history."""
    parts = parse_parts(message.get("content"))
    segments = split_user_texts(_list_texts(parts))
    text = "".join(text for source, text in segments if source is None) or to_text(segments)
    calls = [(call.get("name"), call.get("args")) for call in message.get("toolCalls") or ()] or [
        (part.name, part.arguments) for part in parts if isinstance(part, CallPart)
    ]
    return hash((to_text(message["type"]), "".join(text.split()), to_text(calls)))
