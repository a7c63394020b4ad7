"""Reads the events of a Copilot CLI session, or of one of its inline subagents, into entries."""

import re

from msgspec.structs import replace

from jp_review.core import exact_json
from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.copilot_usage import ShutdownTotals, parse_copilot_usage
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.session_files import build_subagent_id
from jp_review.sources.readers.transcript_builder import PARENT_AGENT, TranscriptBuilder
from jp_review.transcript.token_usage import ModelCall
from jp_review.transcript.tools import EditFacts

_BOOKKEEPING_TYPES = frozenset({
    "assistant.turn_start", "assistant.turn_end", "assistant.intent", "assistant.usage",
    "assistant.message_start", "assistant.message_delta", "assistant.reasoning_delta",
    "assistant.streaming_delta", "hook.start", "permission.requested", "session.idle",
    "session.auto_mode_resolved", "session.compaction_start", "session.title_changed",
    "session.usage_checkpoint", "session.usage_info", "session.truncation", "session.plan_changed",
    "session.workspace_file_changed", "session.tools_updated", "session.binary_asset",
    "session.task_complete", "subagent.completed", "tool.execution_progress",
    "tool.execution_partial_result", "external_tool.requested", "external_tool.completed",
})  # fmt: skip
_SETTINGS_TYPES = (
    "session.model_change", "session.mode_changed", "session.permissions_changed",
    "subagent.selected",
)  # fmt: skip
_CONTEXT_TYPES = ("session.start", "session.resume", "session.context_changed")
_POLLING_TOOL = re.compile(r"(read|write|stop)_(?:bash|powershell)")
_RUNNING_COMMAND = re.compile(r"<command (?:with|started)[^<>]*?(?:shell|session)Id: ([\w.-]*\w)")


class SubagentIndex:
    """Assigns each event to the `task` call that started its agent."""

    def __init__(self) -> None:
        self._call_ids: dict[str, str] = {}

    def find_owner(self, event: dict[str, Json]) -> str | None:
        """Return the call ID of the subagent that logged `event`; None for the main agent."""
        agent_id, data = get_nonempty_text(event.get("agentId")), event.get("data")
        if to_text(event.get("type")) in ("subagent.started", "subagent.failed"):
            call_id = to_text(get_nested(data, "toolCallId"))
            self._call_ids[call_id] = self._call_ids[agent_id or call_id] = call_id
            return call_id
        # The events of an agent that never started stay in the main conversation.
        owner_id = agent_id or get_nonempty_text(get_nested(data, "parentToolCallId"))
        return self._call_ids.get(owner_id or "")


class CopilotSessionBuilder(TranscriptBuilder):
    def __init__(self, session_id: str, task_call_id: str | None = None) -> None:
        """With `task_call_id`, only the events of the subagent that this call started are read."""
        super().__init__()
        self._session_id, self._task_call_id = session_id, task_call_id
        self._subagents, self._totals = SubagentIndex(), ShutdownTotals()
        self._system_prompt = self._reasoning = ""
        self._unanswered_calls: dict[str, LogEntry] = {}
        self._running_commands: dict[str, LogEntry] = {}
        self._declined_calls: dict[str, str] = {}
        """What the user typed on declining each call, by call ID."""

    def consume_record(self, record: dict[str, Json]) -> None:
        kind, data = to_text(record["type"]), record.get("data") or {}
        owner_id = self._subagents.find_owner(record)
        origin = to_text(record.get("id") or exact_json.dumps_canonical(record).decode())
        if kind == "assistant.message":
            self._count_reply(origin, data, record.get("timestamp"))
        elif kind == "session.compaction_complete" and data.get("success") is not False:
            usage = data.get("compactionTokensUsed")
            self._time = get_nonempty_text(record.get("timestamp"))
            self.record_usage(origin, parse_copilot_usage(usage), get_nested(usage, "model"))
        elif kind == "subagent.started" and (call := self.calls.get(owner_id or "")):
            call.subagent = build_subagent_id(self._session_id, owner_id)
        if owner_id == self._task_call_id and kind not in _BOOKKEEPING_TYPES:
            self.begin_record(origin, record.get("timestamp"))
            self._dispatch_event(kind, data)

    def build_transcript(self, agent: str, working_directory: str | None) -> LogTranscript:
        """Omit token counts that lack their input, which only the session's totals have."""
        transcript = super().build_transcript(agent, working_directory)
        if self._task_call_id is None and self._totals.is_complete:
            return transcript
        return LogTranscript(transcript.entries, replace(transcript.details, model_calls={}))

    def _count_reply(self, event_id: str, data: dict[str, Json], time: Json) -> None:
        """Count a reply of the session or of any of its subagents."""
        self._totals.is_complete, self._time = False, get_nonempty_text(time)
        if (usage := parse_copilot_usage(data)) is not None:
            # The chunks of one reply share its request ID.
            is_chunk = data.get("chunkCount") not in (None, 1)
            key = to_text(data.get("requestId") or event_id) if is_chunk else event_id
            model = get_nonempty_text(data.get("model")) or self._model
            self._totals.replies[key] = ModelCall(model or "", usage)
            self.record_usage(key, usage, model)

    def _dispatch_event(self, kind: str, data: dict[str, Json]) -> None:
        match kind:
            case "user.message":
                self._add_user_message(data)
            case "assistant.message":
                self._add_assistant_message(data)
            case "assistant.reasoning":
                self._add_new_reasoning(data.get("content"))
            case "system.message":
                if (text := extract_text(data["content"])) != self._system_prompt:
                    self._system_prompt = text
                    self.add_context("prompt_snapshot", text)
            case "tool.execution_start" | "tool.user_requested":
                if data["toolCallId"] not in self._unanswered_calls:
                    self._add_tool_call(data["toolCallId"], data["toolName"], data.get("arguments"))
            case "tool.execution_complete":
                self._add_tool_result(data)
            case "permission.completed":
                if get_nested(data, "result", "kind") == "denied-interactively-by-user":
                    feedback = extract_text(data["result"].get("feedback"))
                    self._declined_calls[to_text(data.get("toolCallId"))] = feedback
            case "system.notification":
                self._add_notification(data)
            case "skill.invoked":
                self.add_context("skill", extract_text(data.get("content") or data.get("name")))
            case "subagent.started":
                self.set_model(data.get("model"))
            case "abort":
                self._add_abort(extract_text(data.get("reason")))
            case _:
                self._add_session_event(kind, data)

    def _add_session_event(self, kind: str, data: dict[str, Json]) -> None:
        """Apply a model, branch, compaction, usage or error event; add any other as unknown."""
        if kind in _CONTEXT_TYPES:
            self.record_git_branch(get_nested(data.get("context", data), "branch"))
            self.set_model(data.get("selectedModel"))
        elif kind in _SETTINGS_TYPES:
            self.add_settings(data)
            self.set_model(None if data.get("newModel") == "auto" else data.get("newModel"))
        elif kind == "session.compaction_complete" and data.get("success") is not False:
            self.add_compaction(extract_text(data.get("summaryContent"))).retains = ()
        elif kind == "session.shutdown":
            for model, usage in self._totals.compute_remainders(data.get("modelMetrics")).items():
                self.record_usage(f"{self._origin}\n{model}", usage, model, is_total=True)
        elif kind in ("session.info", "session.warning"):
            self.add_notice(kind.removeprefix("session."), extract_text(data.get("message")))
        elif kind in ("session.error", "session.compaction_complete", "subagent.failed"):
            reason = extract_text(data.get("message") or data.get("error"))
            self.add_notice("error", reason, has_failed=True)
        elif kind == "hook.end":
            if error := data.get("error"):
                self.add_notice("hook error", extract_text(get_nested(error, "message") or error))
        else:
            self.add_unknown(kind, data)

    def _add_user_message(self, data: dict[str, Json]) -> None:
        """Add a prompt, or context if it is machine-generated, and then its attachments."""
        text, source = extract_text(data["content"]), get_nonempty_text(data.get("source"))
        sent_text = get_nonempty_text(data.get("transformedContent"))
        if self._task_call_id and (source or "agent-").startswith("agent-"):
            entry = self.add_prompt(text, author=PARENT_AGENT)
        elif source not in (None, "user") or data.get("isAutopilotContinuation"):
            entry = self.add_context(source or "autopilot", text or sent_text or "")
        else:
            entry = self.add_prompt(text, opens_turn=data.get("delivery") != "steering")
            entry.status = "typed" if data.get("delivery") in ("steering", "queued") else None
        entry.sent_text = sent_text if sent_text != entry.fields["content"] else None
        for attachment in data.get("attachments") or ():
            name = attachment.get("path") or attachment.get("displayName") or attachment.get("type")
            self.add_context("attachment", f"[file] {to_text(name)}", slot="attachment")

    def _add_assistant_message(self, data: dict[str, Json]) -> None:
        self.set_model(data.get("model"))
        self._add_new_reasoning(data.get("reasoningText"))
        self.add_response(extract_text(data.get("content")))
        for request in data.get("toolRequests") or ():
            self._add_tool_call(request["toolCallId"], request["name"], request.get("arguments"))

    def _add_new_reasoning(self, content: Json) -> None:
        """Add reasoning, unless it repeats the last: some releases log it in two events."""
        if (text := extract_text(content)) not in ("", self._reasoning):
            self._reasoning = text
            self.add_reasoning(text)

    def _add_tool_call(self, call_id: str, name: str, arguments: Json) -> None:
        """Add an unanswered call, and link a polling call to the command that it continues."""
        call = self._unanswered_calls[call_id] = self.add_call(call_id, name, arguments)
        if _POLLING_TOOL.fullmatch(name):
            shell_id = get_nested(arguments, "shellId") or get_nested(arguments, "sessionId")
            if start := self._running_commands.get(to_text(shell_id)):
                call.continues = start.event_id

    def _add_tool_result(self, data: dict[str, Json]) -> None:
        """Add a result and any decline feedback; record a running command or an edit's diff."""
        call_id, error = data["toolCallId"], data.get("error")
        output = extract_text(get_nested(data, "result", "content"))
        reason = extract_text(get_nested(error, "message") or error)
        text = output if reason in output else "\n".join(filter(None, (output, reason)))
        result = self.add_result(call_id, text, is_error=data.get("success") is False)
        feedback = self._declined_calls.pop(call_id, None)
        if feedback is not None or get_nested(error, "code") == "rejected":
            result.status = "declined"
        if feedback:
            self.add_prompt(feedback, opens_turn=False, slot="words")
        if (call := self._unanswered_calls.pop(call_id, None)) is None:
            return
        call.status = None
        if call.name in ("bash", "powershell"):
            if running := _RUNNING_COMMAND.search(text.rpartition("\n")[2]):
                self._running_commands[running[1]] = call
        elif call.continues and call.name.startswith("stop_") and not result.is_error:
            result.status = "cancelled"
        elif call.name == "edit":
            diff = get_nonempty_text(get_nested(data, "result", "detailedContent"))
            path = to_text(get_nested(call.fields, "arguments", "path"))
            self.edit_facts[call.event_id][path] = EditFacts(diff=diff)

    def _add_notification(self, data: dict[str, Json]) -> None:
        """Add a notification. That of a finished command is the last part of its step."""
        entry = self.add_context("notification", extract_text(data["content"]))
        if start := self._running_commands.get(to_text(get_nested(data, "kind", "shellId"))):
            entry.continues = start.event_id
            entry.status = "failed" if get_nested(data, "kind", "exitCode") else None

    def _add_abort(self, reason: str) -> None:
        """Mark all unanswered calls as cancelled, and add a notice with `reason`."""
        for call in self._unanswered_calls.values():
            call.status = "cancelled"
        self.add_notice("interrupted" if "user" in reason.lower() else "aborted", reason)
