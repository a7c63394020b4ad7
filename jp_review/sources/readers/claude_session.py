"""Reads the records of a Claude Code session into entries."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jp_review.core import exact_json, files
from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import claude_input
from jp_review.sources.readers.chat import ChatBuilder
from jp_review.sources.readers.log import sanitize_id
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.transcript_builder import PARENT_AGENT
from jp_review.sources.readers.usage import add_price_details, parse_usage
from jp_review.transcript.tools import EditFacts

_CONVERSATION_TYPES = ("user", "assistant", "system", "attachment", "progress")
# A record of one of these types is omitted unless it has this field.
_REQUIRED_FIELDS = {
    "hook_success": "content",
    "task_reminder": "content",
    "todo_reminder": "content",
    "command_permissions": "allowedTools",
    "stop_hook_summary": "hookErrors",
    "turn_duration": "content",
}
_ENVELOPE_KEYS = {
    "type", "subtype", "uuid", "parentUuid", "logicalParentUuid", "sessionId", "timestamp", "cwd",
    "gitBranch", "version", "isSidechain", "userType", "entrypoint", "slug", "isMeta", "agentId",
}  # fmt: skip
_POLLING_TOOLS = ("BashOutput", "TaskOutput", "AgentOutputTool")
_TASK_ID_ARGUMENTS = ("bash_id", "task_id", "shell_id", "agentId")
_BACKGROUND_ID = re.compile(
    r"Command (?:running in|was \w+ \w+ by user|did not).{0,120}?ID: ([\w-]+)"
)
_NOTIFIED_STATUSES = {"failed": "failed", "killed": "cancelled", "stopped": "cancelled"}
_PERSISTED_FILE = re.compile(
    r"<persisted-output>\n.*saved to: .*[/\\]tool-results[/\\]([\w.-]+)\r?\n"
)
_PERSISTED_LIMIT = 64 << 20, "64 MiB"


def build_subagent_id(agent: Json) -> str:
    return sanitize_id("agent", f"agent-{agent}")


class ClaudeSessionBuilder(ChatBuilder):
    """Builds a session's entries in file order: parallel calls and hooks fork the parent tree."""

    def __init__(self, results_directory: Path | None = None) -> None:
        """`results_directory` is the session's own `tool-results`, which has long outputs."""
        super().__init__()
        self._results_directory = results_directory
        self._queue: list[tuple[str, Json]] = []
        """The text and time of each message that was typed during a turn and not yet delivered."""
        self._delivered_entries: dict[str, list[LogEntry]] = {}
        """The entries of each message that left the queue since the model last answered."""
        self._background_calls: dict[str, LogEntry] = {}
        self._system_prompt = ""
        self._preserved_segment: Json = None
        self._current_record: dict[str, Json] = {}
        self._parents: dict[str, str | None] = {}
        self._entries_by_uuid: dict[str, list[LogEntry]] = {}
        self._passthrough_uuids: set[str] = set()
        """Records that are links in the parent chain, but not messages."""
        self._prompts_by_predecessor: defaultdict[str, list[str]] = defaultdict(list)
        self._leaf_uuid: str | None = None
        self._uuids_by_content: dict[tuple[str, ...], str] = {}
        self._original_uuids: dict[str, str] = {}

    def consume_record(self, record: dict[str, Json]) -> None:
        kind, uuid = str(record.get("type")), record.get("uuid")
        if kind == "queue-operation":
            self._apply_queue_operation(record)
            return
        if kind == "pr-link" and (url := get_nonempty_text(record.get("prUrl"))):
            self.pull_requests.setdefault(url, len(self.entries) - 1)
        # Every record of the conversation has a `uuid`, and no bookkeeping has one.
        if uuid in self._parents or (uuid is None and kind not in _CONVERSATION_TYPES):
            return
        origin = uuid or exact_json.dumps_canonical(record).decode()
        self.begin_record(
            origin,
            record.get("timestamp"),
            get_nonempty_text(get_nested(record, "forkedFrom", "messageUuid")),
        )
        parent = record.get("parentUuid") or record.get("logicalParentUuid")
        parent = None if parent is None else self._original_uuids.get(parent, to_text(parent))
        if uuid is not None:
            if self._is_replay(record, uuid, parent):
                return
            self._parents[uuid] = parent
        self.record_git_branch(record.get("gitBranch"))
        superseded = self._withdraw_queued_copy(record)
        self._current_record, start = record, len(self.entries)
        self._dispatch_record(kind, record)
        created = [entry for entry in self.entries[start:] if entry.kind != "turn"]
        for earlier, later in zip(superseded, created, strict=False):
            self.replace_entry(earlier, later)
        if uuid is not None:
            self._entries_by_uuid[uuid] = self.entries[start:]
            if kind not in ("user", "assistant") and "logicalParentUuid" not in record:
                self._passthrough_uuids.add(uuid)
            elif not record.get("isSidechain"):
                self._leaf_uuid = uuid

    def _apply_queue_operation(self, record: dict[str, Json]) -> None:
        """Update the message queue. A `remove` means that the model got the message mid-turn."""
        operation, text = record.get("operation"), extract_text(record.get("content"))
        if operation == "enqueue":
            self._queue.append((text, record.get("timestamp")))
        elif operation == "popAll":
            # The user took the messages back to edit them.
            self._queue.clear()
        elif operation in ("dequeue", "remove") and self._queue:
            index = next((i for i, queued in enumerate(self._queue) if queued[0] == text), 0)
            text, time = self._queue.pop(index)
            if operation == "remove" and text.strip():
                self.begin_record(f"queued\n{time}\n{text}", record.get("timestamp"))
                self._current_record, start = record, len(self.entries)
                self.add_user_texts([text], opens_turn=False)
                self._delivered_entries[text.strip()] = self.entries[start:]
                if (latest_uuid := next(reversed(self._entries_by_uuid), None)) is not None:
                    self._entries_by_uuid[latest_uuid] = [
                        *self._entries_by_uuid[latest_uuid],
                        *self.entries[start:],
                    ]

    def _withdraw_queued_copy(self, record: dict[str, Json]) -> list[LogEntry]:
        """Withdraw and return the entries that the queue gave for the message in `record`."""
        is_queued = get_nested(record, "attachment", "type") == "queued_command"
        if not (is_queued or record.get("type") == "user") or not (
            self._delivered_entries or self._queue
        ):
            return []
        content = (
            get_nested(record, "attachment", "prompt")
            if is_queued
            else get_nested(record, "message", "content")
        )
        text = extract_text(content).strip()
        if (entries := self._delivered_entries.pop(text, None)) is None:
            # It came before its `remove`, which must then add nothing.
            index = next(
                (i for i, queued in enumerate(self._queue) if queued[0].strip() == text), None
            )
            if index is not None:
                self._queue[index] = "", None
        for entry in entries or ():
            self.remove_entry(entry)
        return entries or []

    def _is_replay(self, record: dict[str, Json], uuid: str, parent: str | None) -> bool:
        """Return whether `record` repeats a message under a new `uuid`, as after a compaction."""
        if "message" not in record or not record.get("timestamp"):
            return False
        key = str(parent), str(record["timestamp"]), str(hash(exact_json.dumps(record["message"])))
        if (original := self._uuids_by_content.setdefault(key, uuid)) != uuid:
            self._original_uuids[uuid] = original
        return original != uuid

    def _dispatch_record(self, kind: str, record: dict[str, Json]) -> None:
        if kind == "assistant":
            self._add_assistant_record(record["message"])
        elif kind == "user" and record.get("isCompactSummary"):
            summary = extract_text(record["message"]["content"])
            self.add_compaction(summary).retains = self._list_preserved_ids()
        elif kind == "user":
            start = len(self.entries)
            self.add_message(record["message"] | {"role": "user"})
            for result in (entry for entry in self.entries[start:] if entry.kind == "result"):
                self._complete_result(result, record.get("toolUseResult"))
        elif kind == "attachment":
            self._add_attachment(record["attachment"])
        elif kind == "system":
            subtype = to_text(record.get("subtype") or "notice")
            if entry := self._add_system_context(subtype, record):
                entry.is_unsent = subtype != "local_command"
            if subtype == "compact_boundary":
                self._preserved_segment = get_nested(record, "compactMetadata", "preservedSegment")
        elif kind == "progress":
            # The result names the subagent too, but only once it has finished.
            if agent := get_nested(record, "data", "agentId"):
                self._link_subagent(record.get("parentToolUseID"), agent)
        else:
            self.add_unknown(
                record.get("type"), {k: record[k] for k in record if k not in _ENVELOPE_KEYS}
            )

    def _list_preserved_ids(self) -> tuple[str, ...]:
        """Return the entries that the last compaction left in the model's context."""
        head, tail = (get_nested(self._preserved_segment, key) for key in ("headUuid", "tailUuid"))
        chain = list(self._iter_ancestors(get_nonempty_text(tail)))
        preserved_uuids = chain[: chain.index(head) + 1] if head in chain else []
        return tuple(
            entry.event_id
            for uuid in preserved_uuids
            for entry in self._entries_by_uuid.get(uuid, ())
        )

    def _complete_result(self, result: LogEntry, outcome: Json) -> None:
        """Add what the record's `toolUseResult` and the session's files say about `result`."""
        call_id, text = result.id, result.fields["content"]
        persisted = _PERSISTED_FILE.match(text)
        if persisted and (full_text := self._read_persisted_output(persisted[1])):
            result.sent_text, result.fields["content"] = text, full_text
        outcome = outcome if isinstance(outcome, dict) else {}
        if outcome.get("interrupted") is True:
            result.status = "cancelled"
        background = _BACKGROUND_ID.match(text)
        task_id = (
            outcome.get("backgroundTaskId")
            or outcome.get("agentId")
            or (background and background[1])
        )
        if task_id and (call := self.calls.get(call_id)):
            self._background_calls.setdefault(to_text(task_id), call)
        if agent := outcome.get("agentId"):
            self._link_subagent(call_id, agent)
        if "structuredPatch" in outcome and (call := self.calls.get(call_id)):
            before = outcome.get("originalFile") or outcome.get("originalFileContents")
            file = to_text(get_nested(call.fields, "arguments", "file_path"))
            self.edit_facts[call.event_id][file] = EditFacts(
                before if isinstance(before, str) else None,
                replaces_all=bool(outcome.get("replaceAll")),
                first_changed_line=_find_first_changed_line(outcome["structuredPatch"]),
            )

    def _read_persisted_output(self, file_name: str) -> str:
        """Return `file_name` from the session's own directory, whatever path the log names."""
        directory = self._results_directory
        with suppress(ReviewError, OSError):
            if directory and not (directory.is_symlink() or (directory / file_name).is_symlink()):
                contents = files.read_file(directory / file_name, _PERSISTED_LIMIT)
                return contents.data.decode(errors="replace")
        return ""

    def add_call(self, call_id: Json, name: Json, arguments: Json) -> LogEntry:
        entry = super().add_call(call_id, name, arguments)
        if name in _POLLING_TOOLS:
            task_ids = (to_text(get_nested(arguments, key)) for key in _TASK_ID_ARGUMENTS)
            start = next(filter(None, map(self._background_calls.get, task_ids)), None)
            entry.continues = start.event_id if start else None
        return entry

    def _link_subagent(self, call_id: Json, agent_id: Json) -> None:
        """Set the subagent of call `call_id`; an unknown call is ignored."""
        if call := self.calls.get(call_id):
            call.subagent = build_subagent_id(agent_id)

    def _add_assistant_record(self, message: dict[str, Json]) -> None:
        """Add a reply and its usage, or a notice if synthetic; prune `_delivered_entries`."""
        # A `remove` can be written before the records of the reply that it followed in time.
        time = to_text(self._current_record.get("timestamp") or "")
        self._delivered_entries = {
            text: entries
            for text, entries in self._delivered_entries.items()
            if time and any((entry.timestamp or "") > time for entry in entries)
        }
        if message.get("model") == "<synthetic>":
            is_error = bool(self._current_record.get("isApiErrorMessage"))
            source = "API error" if is_error else "notice"
            self.add_notice(source, extract_text(message["content"]), has_failed=is_error)
            return
        self.add_message(message | {"role": "assistant"})
        usage, reply_id = (
            message.get("usage"),
            message.get("id") or self._current_record.get("uuid"),
        )
        # The total leaves out the iterations of an advisor, which is another model.
        for index, iteration in enumerate(get_nested(usage, "iterations") or [usage]):
            key, counts = f"{reply_id}/{index}", parse_usage(iteration)
            # One reply spans several lines, whose figures repeat and may grow.
            previous = self.model_calls.get(key)
            if counts and (
                not previous or counts.output >= previous.usage.output or iteration is not usage
            ):
                self.record_usage(key, counts, get_nested(iteration, "model"))
                # Only the total has the speed and the searches, which belong to the main model.
                details = (usage or {}) | (iteration or {}) if index == 0 else iteration
                self.model_calls[key] = add_price_details(self.model_calls[key], details)

    def _add_attachment(self, attachment: dict[str, Json]) -> None:
        """Add a queued prompt, a changed system prompt or other context from `attachment`."""
        kind, rendered = to_text(attachment.get("type")), self._current_record.get("rendered")
        parts = rendered if isinstance(rendered, list) else [rendered]
        rendered_text = extract_text([get_nested(part, "content") or part for part in parts])
        if kind == "queued_command":
            self.add_user_texts([extract_text(attachment.get("prompt"))], opens_turn=False)
        elif kind == "prompt_snapshot":
            if (text := extract_text(attachment.get("systemPrompt"))) not in (
                "",
                self._system_prompt,
            ):
                self._system_prompt = text
                self.add_context(kind, text)
        elif rendered_text:
            self.add_context(kind, rendered_text)
        elif entry := self._add_system_context(kind, attachment):
            entry.is_unsent = kind == "hook_system_message" or rendered == []

    def _add_system_context(self, kind: str, record: dict[str, Json]) -> LogEntry | None:
        """Add `record` as context, unless it lacks the field that its `kind` requires."""
        if kind in _REQUIRED_FIELDS and not record.get(_REQUIRED_FIELDS[kind]):
            return None
        content = record.get("content")
        if get_nested(content, "type") == "image":
            content = extract_text(content)
        return self.add_context(
            kind, content or {k: v for k, v in record.items() if k not in _ENVELOPE_KEYS}
        )

    def add_user_texts(self, texts: list[str], *, opens_turn: bool) -> None:
        typed_texts: list[str] = []
        origin = self._current_record.get("origin") or get_nested(
            self._current_record, "attachment", "origin"
        )
        is_typed = get_nested(origin, "kind") in (None, "human") and not self._current_record.get(
            "isMeta"
        )
        for whole_text in texts:
            elements, text = claude_input.split_leading_context(whole_text)
            for tag, element in elements:
                self.add_context(tag, element)
            injected = claude_input.detect_injected_text(text)
            if injected is None and is_typed:
                typed_texts.append(text)
                continue
            opens_turn = self._flush_prompt(typed_texts, opens_turn)
            if is_typed and claude_input.is_command_for_model(text):
                opens_turn = self._flush_prompt([claude_input.format_command(text)], opens_turn)
                self.entries[-1].sent_text = text
            else:
                source, author = injected or claude_input.InjectedText("injected")
                author = author or get_nonempty_text(
                    get_nested(origin, "name") or get_nested(origin, "from")
                )
                entry = self.add_context(source, text, author=author)
                if source == "task-notification":
                    self._link_notification(entry, claude_input.parse_notification(text))
        self._flush_prompt(typed_texts, opens_turn)

    def _link_notification(self, entry: LogEntry, fields: dict[str, str]) -> None:
        """Make the report of a background task the last part of the step that started it."""
        task_id, call_id = fields.get("task-id", ""), fields.get("tool-use-id", "?")
        call = self._background_calls.get(task_id) or self.calls.get(call_id)
        entry.continues = call.event_id if call else None
        entry.status = _NOTIFIED_STATUSES.get(fields.get("status", ""))

    def _flush_prompt(self, texts: list[str], opens_turn: bool) -> bool:
        """Add `texts` as one prompt and clear the list. Return whether a turn is still to open."""
        if not texts:
            return opens_turn
        record = self._current_record
        is_delegated = bool(record.get("isSidechain"))
        # Early versions wrote a subagent's records into its parent's log.
        opens_turn &= not is_delegated or self._leaf_uuid is None
        author = PARENT_AGENT if is_delegated else None
        self.add_prompt("\n\n".join(texts), author=author, opens_turn=opens_turn)
        if opens_turn and not is_delegated:
            self._register_prompt()
        texts.clear()
        return False

    def _register_prompt(self) -> None:
        """Record the current record as a prompt, so that rewinds can be detected."""
        if uuid := self._current_record.get("uuid"):
            self._prompts_by_predecessor[self._find_previous_message(uuid)].append(uuid)
            ancestors = islice(self._iter_ancestors(uuid), 1, None)
            if self._leaf_uuid is not None and all(
                other in self._passthrough_uuids for other in ancestors
            ):
                # The context was cleared, so the model has only this chain.
                chain = (
                    self._entries_by_uuid.get(other, ()) for other in self._iter_ancestors(uuid)
                )
                self.entries[-1].retains = tuple(e.event_id for entries in chain for e in entries)

    def _find_previous_message(self, uuid: str) -> str:
        """Return the nearest ancestor of `uuid` that is a message, else the root of its chain.

        Clearing the context starts a new chain, which is not a rewind.
        """
        ancestor = f"the start of {self._current_record.get('sessionId')}"
        for ancestor in islice(self._iter_ancestors(uuid), 1, None):
            if ancestor not in self._passthrough_uuids:
                break
        return ancestor

    def _iter_ancestors(self, uuid: str | None) -> Iterator[str]:
        """Yield `uuid` and then its ancestors, stopping at a cycle."""
        seen = set()
        while uuid is not None and uuid not in seen:
            seen.add(uuid)
            yield uuid
            uuid = self._parents.get(uuid)

    def build_transcript(self, agent: str, working_directory: str | None) -> LogTranscript:
        self._mark_abandoned()
        return super().build_transcript(agent, working_directory)

    def _mark_abandoned(self) -> None:
        """Mark rewound branches: of prompts after one message, only the leaf's ancestor is live."""
        sibling_groups = [
            prompts for prompts in self._prompts_by_predecessor.values() if len(prompts) > 1
        ]
        if not sibling_groups:
            return
        live, abandoned = set(self._iter_ancestors(self._leaf_uuid)), set()
        for prompts in sibling_groups:
            live_prompts = [prompt for prompt in prompts if prompt in live] or prompts[-1:]
            abandoned |= set(prompts) - set(live_prompts)
            for prompt in prompts:
                ancestor_entries = filter(
                    None,
                    map(self._entries_by_uuid.get, self._iter_ancestors(self._parents[prompt])),
                )
                predecessor_id = next((entries[-1].event_id for entries in ancestor_entries), None)
                for first in self._entries_by_uuid[prompt][:1]:
                    self.branches[first.event_id] = predecessor_id
        for uuid, parent in self._parents.items():
            if parent in abandoned:
                abandoned.add(uuid)
            for entry in self._entries_by_uuid.get(uuid, ()):
                entry.is_abandoned = uuid in abandoned


def _find_first_changed_line(patch: Json) -> int | None:
    """Return the first changed line's number in a `structuredPatch`, which expands tabs."""
    match patch:
        case [{"newStart": int(start), "lines": list(lines)}, *_]:
            changed = (i for i, line in enumerate(lines) if to_text(line).startswith(("+", "-")))
            return start + next(changed, 0)
    return None
