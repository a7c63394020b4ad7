"""Reads the records of a Qwen Code session into entries."""

from pathlib import Path

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import session_files
from jp_review.sources.readers.gemini_family import GeminiFamilyBuilder, split_user_texts
from jp_review.sources.readers.gemini_parts import (
    GeminiContentWriter,
    ResultPart,
    TextPart,
    join_text_parts,
    parse_gemini_usage,
    parse_parts,
)
from jp_review.sources.readers.log import sanitize_id
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.record_tree import RecordTree
from jp_review.sources.readers.transcript_builder import PARENT_AGENT

_SUBAGENT_TOOLS = ("agent", "task")
_BOOKKEEPING_SUBTYPES = frozenset({
    "ui_telemetry", "at_command", "attribution_snapshot", "custom_title", "parent_session",
    "session_source", "session_execution_engine", "session_model", "session_approval_mode",
    "session_workflow_mode", "rewind", "agent_bootstrap", "agent_launch_prompt", "agent_retry",
    "agent_session_ready", "file_history_snapshot", "user_text_elements", "session_artifact_event",
    "session_artifact_snapshot", "session_sources_snapshot", "generated_ui_state",
    "branch_checkpoint", "turn_result", "turn_attempt", "goal_state", "goal_turn_end",
})  # fmt: skip
_MID_TURN_SUBTYPE = "mid_turn_user_message"


class QwenSessionBuilder(GeminiFamilyBuilder):
    def __init__(self, subagents_directory: Path | None = None, model: str | None = None) -> None:
        """`model` is that of a subagent, whose records do not name it."""
        super().__init__()
        self.set_model(model)
        self._subagents_directory = subagents_directory
        self._tree, self._writer = RecordTree(), GeminiContentWriter(self)
        self._unlinked_calls: list[LogEntry] = []
        self._linked_files: set[Path] = set()

    def consume_record(self, record: dict[str, Json]) -> None:
        kind, subtype, uuid = record.get("type"), record.get("subtype"), to_text(record["uuid"])
        # Other records can be written out of order, so only these start a branch.
        is_rewind = subtype == "rewind" or (kind == "user" and record.get("parentUuid"))
        self._tree.add_record(uuid, record.get("parentUuid") if is_rewind else self._tree.leaf_id)
        self.begin_record(uuid, record.get("timestamp"))
        self.record_git_branch(record.get("gitBranch"))
        start = len(self.entries)
        if kind == "user":
            self._add_user_record(record)
        elif kind == "assistant":
            self.set_model(record.get("model"))
            self._writer.add_content((record.get("message") or {}) | {"role": "model"})
            self.record_usage(uuid, parse_gemini_usage(record.get("usageMetadata")))
        elif kind == "tool_result":
            self._add_result_record(record)
        elif kind == "system":
            self._add_system_record(to_text(subtype or kind), record)
        else:
            self.add_unknown(kind, record)
        self._tree.add_entries(self.entries[start:])
        self._unlinked_calls += (
            e for e in self.entries[start:] if e.kind == "call" and e.name in _SUBAGENT_TOOLS
        )

    def _add_user_record(self, record: dict[str, Json]) -> None:
        """Add typed text as a prompt and injected text as context, then the other parts."""
        parts, subtype = parse_parts(record["message"]["parts"]), record.get("subtype")
        texts = [part.text for part in parts if isinstance(part, TextPart)]
        is_delegated, provenance = bool(record.get("isSidechain")), record.get("provenance")
        is_typed = subtype is None and (is_delegated or provenance in (None, "real_user"))
        if is_typed or subtype == _MID_TURN_SUBTYPE:
            display_text = get_nonempty_text(get_nested(record, "systemPayload", "displayText"))
            author = PARENT_AGENT if is_delegated else None
            self.add_user_texts(texts, display_text or "", author=author, opens_turn=is_typed)
        elif texts:
            self.add_context(to_text(subtype or provenance), "\n\n".join(texts))
        for part in parts:
            if not isinstance(part, TextPart):
                self._writer.add_part(part)

    def _add_result_record(self, record: dict[str, Json]) -> None:
        outcome = record.get("toolCallResult") or {}
        for part in parse_parts(record["message"]["parts"]):
            if isinstance(part, ResultPart):
                call_id = part.id or outcome.get("callId")
                call_id = part.name if call_id not in self.calls else call_id
                self.add_tool_result(
                    call_id, part, outcome.get("status"), outcome.get("resultDisplay")
                )
            elif isinstance(part, TextPart):
                self.add_context("tool output", part.text)
            else:
                self._writer.add_part(part)

    def _add_system_record(self, subtype: str, record: dict[str, Json]) -> None:
        payload = record.get("systemPayload") or {}
        event = payload.get("uiEvent") or {}
        if subtype == "chat_compression":
            self._add_compression(payload.get("compressedHistory") or [])
        elif subtype == "slash_command":
            outputs = [item.get("text") for item in payload.get("outputHistoryItems") or ()]
            is_output = payload.get("phase") == "result"
            if text := extract_text(outputs if is_output else payload.get("rawCommand")):
                self.add_notice(subtype, text)
        elif to_text(event.get("event.name")).endswith(".api_error"):
            reason = extract_text(event.get("error_message") or event.get("error"))
            self.add_notice("API error", reason, has_failed=True)
        elif subtype in _BOOKKEEPING_SUBTYPES:
            return
        elif text := join_text_parts(get_nested(record, "message", "parts")):
            self.add_context(subtype, text)
        else:
            self.add_unknown(subtype, payload or record)

    def _add_compression(self, history: list[Json]) -> None:
        """Add the summary that `history` starts with. The rest of it copies earlier messages."""
        contents = [parse_parts(get_nested(content, "parts")) for content in history]
        texts = [
            text
            for parts in contents
            for source, text in split_user_texts([p.text for p in parts if isinstance(p, TextPart)])
            if source is None
        ]
        live_entries = [
            *reversed(self._tree.entries_by_id[uuid]) for uuid in self._tree.iter_live_ids()
        ]
        known_texts = {_get_message_text(entry) for entry in live_entries}
        # A compression that only shortens tool output has no summary.
        summary = texts[0] if texts and texts[0] not in known_texts else ""
        remaining_texts, retained_ids = list(texts), []
        call_ids = {p.id for parts in contents for p in parts if isinstance(p, ResultPart)}
        for entry in live_entries:
            if (text := _get_message_text(entry)) in remaining_texts:
                remaining_texts.remove(text)
                retained_ids.append(entry.event_id)
            elif entry.id and entry.id in call_ids:
                retained_ids.append(entry.event_id)
        self.add_compaction(summary).retains = tuple(reversed(retained_ids))

    def _link_subagents(self) -> None:
        """Link each call of a subagent by the `toolUseId` in that subagent's metadata file."""
        if not (self._unlinked_calls and self._subagents_directory):
            return
        paths = set(self._subagents_directory.glob("*.meta.json")) - self._linked_files
        metadata_by_path = {path: session_files.read_first_record(path) for path in paths}
        for path in sorted(paths, key=lambda p: to_text(metadata_by_path[p].get("createdAt"))):
            metadata = metadata_by_path[path]
            calls = (call for call in self._unlinked_calls if call.id == metadata.get("toolUseId"))
            if call := next(calls, None):
                session_id = sanitize_id("qwen", self._subagents_directory.name)
                call.subagent = session_files.build_subagent_id(session_id, metadata.get("agentId"))
                self._unlinked_calls.remove(call)
                self._linked_files.add(path)

    def build_transcript(self, agent: str, working_directory: str | None) -> LogTranscript:
        self.branches = self._tree.mark_branches()
        self._link_subagents()
        return super().build_transcript(agent, working_directory)


def _get_message_text(entry: LogEntry) -> str:
    """Return what the model was sent of a prompt or an answer; "" for any other `entry`."""
    if entry.kind not in ("user", "assistant"):
        return ""
    return entry.sent_text or to_text(next(iter(entry.fields.values())))
