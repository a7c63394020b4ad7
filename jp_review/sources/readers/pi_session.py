"""Reads the records of a pi session into entries."""

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import parse_instant
from jp_review.sources.readers.agent_diffs import convert_numbered_diff
from jp_review.sources.readers.log_entry import get_nonempty_text
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.sources.readers.message_parts import extract_part_text, extract_text
from jp_review.sources.readers.record_tree import RecordTree
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.sources.readers.usage import parse_usage
from jp_review.transcript.token_usage import TokenUsage
from jp_review.transcript.tools import EditFacts

_BOOKKEEPING_TYPES = ("session", "session_info", "label", "custom")
_ENVELOPE_KEYS = ("type", "id", "parentId", "timestamp")
_USAGE_KEYS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cacheRead": "cache_read_input_tokens",
    "cacheWrite": "cache_creation_input_tokens",
}
# A steering message is logged as soon as the running tool has finished.
_MAX_STEERING_DELAY_NANOSECONDS = 10**9


class PiSessionBuilder(TranscriptBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._tree = RecordTree()
        self._record_ids: list[str] = []
        self._ids_by_message_time: dict[str, str] = {}
        self._previous_role: Json = None
        self._previous_time = 0

    def consume_record(self, record: dict[str, Json]) -> None:
        kind, message = record.get("type"), get_nested(record, "message")
        record_id = to_text(record.get("id") or len(self._record_ids))
        self._record_ids.append(record_id)
        self._tree.add_record(record_id, record.get("parentId", self._tree.leaf_id))
        # Version 1 has no IDs, and gets random ones when pi opens it. A fork keeps these values.
        message_time = get_nested(message, "timestamp")
        origin = record.get("timestamp") or record_id, message_time
        self.begin_record(
            to_text([*origin, kind, get_nested(message, "toolCallId")]), record.get("timestamp")
        )
        start = len(self.entries)
        if kind == "message":
            self._ids_by_message_time[to_text([message_time, message["role"]])] = record_id
            self._add_message(message)
            self._previous_role = message["role"]
            self._previous_time = parse_instant(record.get("timestamp")) or 0
        else:
            self._add_session_record(kind, record)
        usage = _parse_pi_usage(get_nested(message or record, "usage"))
        self.record_usage(f"{self._origin}\n{record_id}", usage)
        self._tree.add_entries(self.entries[start:])

    def _add_session_record(self, kind: Json, record: dict[str, Json]) -> None:
        fields = {key: value for key, value in record.items() if key not in _ENVELOPE_KEYS}
        if kind in ("model_change", "thinking_level_change"):
            self.add_settings(fields)
        elif kind == "compaction":
            self.add_compaction(extract_text(record["summary"])).retains = self._list_retained_ids(
                record
            )
        elif kind == "branch_summary":
            self.add_context(kind, extract_text(record["summary"]))
        elif kind == "custom_message":
            self._add_extension_message(record)
        elif kind not in _BOOKKEEPING_TYPES:
            self.add_unknown(kind, fields)

    def _list_retained_ids(self, compaction: dict[str, Json]) -> tuple[str, ...]:
        """Return the IDs of the entries that `compaction` leaves in the model's context."""
        first_id = compaction.get("firstKeptEntryId")
        if type(index := compaction.get("firstKeptEntryIndex")) is int:
            first_id = next(iter(self._record_ids[index:]), None)
        for message in (compaction.get("retainedTail") or ())[:1]:
            key = to_text([message.get("timestamp"), message.get("role")])
            first_id = self._ids_by_message_time.get(key, first_id)
        live_ids = list(self._tree.iter_live_ids())
        kept_ids = live_ids[: live_ids.index(first_id) + 1] if first_id in live_ids else []
        entries = (*self._tree.entries_by_id[record_id] for record_id in reversed(kept_ids))
        return tuple(entry.event_id for entry in entries if entry.kind != "compaction")

    def _add_message(self, message: dict[str, Json]) -> None:
        match role := message["role"]:
            case "user":
                self._add_user_message(message)
            case "assistant":
                self._add_assistant_message(message)
            case "toolResult":
                self._add_tool_result(message)
            case "system":
                sections = (message.get("sections") or {}).values()
                texts = map(extract_text, (message.get("content"), *sections))
                if text := "\n\n".join(filter(None, texts)):
                    self.add_context(role, text)
            case "bashExecution":
                exit_code = message.get("exitCode")
                lines = f"$ {message['command']}", extract_text(message.get("output"))
                text = "\n".join([*lines, *([f"Exit code {exit_code}"] if exit_code else [])])
                self.add_context("user shell command", text).is_unsent = bool(
                    message.get("excludeFromContext")
                )
            case "custom" | "hookMessage":
                self._add_extension_message(message)
            case _:
                self.add_unknown(role, message)

    def _add_extension_message(self, message: dict[str, Json]) -> None:
        source = get_nonempty_text(message.get("customType")) or "extension"
        self.add_context(source, extract_text(message["content"]))

    def _add_user_message(self, message: dict[str, Json]) -> None:
        """Add a prompt. The `timestamp` of `message` is when the user typed it, in milliseconds."""
        typed_at = message.get("timestamp")
        delay = typed_at * 10**6 - self._previous_time if type(typed_at) is int else None
        is_steering = (
            self._previous_role == "toolResult"
            and delay is not None
            and delay < _MAX_STEERING_DELAY_NANOSECONDS
        )
        prompt = self.add_prompt(extract_text(message["content"]), opens_turn=not is_steering)
        if self._previous_role == "assistant" and delay is not None and delay < 0:
            prompt.status = "typed"

    def _add_assistant_message(self, message: dict[str, Json]) -> None:
        """Set the model and add the reply; on abort or error, cancel its calls with a notice."""
        self.set_model(message.get("model"))
        content, stop_reason = message["content"], message.get("stopReason")
        for block in content if isinstance(content, list) else [content]:
            block_type = get_nested(block, "type")
            if block_type == "toolCall":
                call = self.add_call(block.get("id"), block.get("name"), block.get("arguments"))
                # pi runs no call of a reply that did not finish.
                call.status = "cancelled" if stop_reason in ("aborted", "error") else None
            elif block_type == "thinking":
                self.add_reasoning(extract_text(block.get("thinking")))
            elif (text := extract_part_text(block)) is not None:
                self.add_response(text)
            else:
                self.add_unknown(block_type, block)
        reason = extract_text(message.get("errorMessage") or stop_reason)
        if stop_reason == "aborted":
            self.add_notice("interrupted", reason)
        elif stop_reason == "error":
            self.add_notice("API error", reason, has_failed=True)

    def _add_tool_result(self, message: dict[str, Json]) -> None:
        """Add a result, mark it cancelled if aborted, and record any diff in `edit_facts`."""
        call_id, text = message.get("toolCallId"), extract_text(message.get("content"))
        is_error = bool(message.get("isError"))
        result = self.add_result(call_id, text, is_error=is_error, tool=message.get("toolName"))
        last_line = text.rpartition("\n")[2]
        if is_error and last_line.startswith(
            ("Command aborted", "Operation aborted", "Skipped due to queued user message")
        ):
            result.status = "cancelled"
        patch = get_nonempty_text(get_nested(message, "details", "patch")) or convert_numbered_diff(
            get_nonempty_text(get_nested(message, "details", "diff")) or ""
        )
        if patch and (call := self.calls.get(result.id)):
            path = to_text(get_nested(call.fields, "arguments", "path"))
            self.edit_facts[call.event_id][path] = EditFacts(diff=patch)

    def build_transcript(self, agent: str, working_directory: str | None) -> LogTranscript:
        self.branches = self._tree.mark_branches()
        return super().build_transcript(agent, working_directory)


def _parse_pi_usage(usage: Json) -> TokenUsage | None:
    """Return the counts in `usage`, whose `input` excludes cached tokens, as Anthropic's does."""
    return parse_usage({name: get_nested(usage, key) for key, name in _USAGE_KEYS.items()})
