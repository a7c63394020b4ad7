"""Reads the records of a Codex rollout, in all three generations: bare, legacy and paginated."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.codex_calls import CodexCallBuilder
from jp_review.sources.readers.codex_usage import UsageCounter
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.log_files import decode_line
from jp_review.sources.readers.message_parts import extract_text, get_role
from jp_review.sources.readers.transcript_builder import PARENT_AGENT

_UUID7_TIMESTAMP = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")
_INJECTED = re.compile(
    r"\s*(?:<(?!image\b)([a-z]+[_ ][a-z_ ]+|skill)[ >](?s:.*)>\s*\Z|# (AGENTS\.md))"
)
_IMAGE_TAG = re.compile(r"</?image\b[^>]*>")
_EDITOR_CONTEXT = re.compile(r"(?s)\s*# .*?\n## My request(?: for Codex)?:\s*(?=\S)")
_CITATION = re.compile(r"(?s)\s*<oai-mem-citation>(.*?)(?:</oai-mem-citation>|\Z)")
_PLAN_TAG = re.compile(r"</?proposed_plan>\n?")
_TURN_START_EVENTS = ("task_started", "turn_started")
_TURN_END_EVENTS = ("task_complete", "turn_complete", "turn_aborted", "error")
_BOOKKEEPING_TYPES = {
    "world_state", "inter_agent_communication_metadata", "ghost_snapshot",
    "thread_settings_applied",
    "thread_name_updated", "context_compacted", "entered_review_mode", "exited_review_mode",
    "agent_reasoning", "agent_reasoning_raw_content", "agent_reasoning_section_break",
    "view_image_tool_call", "dynamic_tool_call_request", "item_started", "turn_diff",
}  # fmt: skip
# Each of these repeats a response item, or is a step inside one call.
_REPEATED_ITEMS = {
    "Reasoning", "CommandExecution", "FileChange", "McpToolCall", "DynamicToolCall", "WebSearch",
    "CollabAgentToolCall", "SubAgentActivity", "ContextCompaction", "ImageView", "ImageGeneration",
    "EnteredReviewMode", "ExitedReviewMode",
}  # fmt: skip


def is_bare_header(record: dict[str, Json]) -> bool:
    """Return whether `record` is a session header without a type and payload envelope."""
    return {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git", "cwd"}


class _UserItem(NamedTuple):
    text: str
    time: Json
    entries: list[LogEntry]


class RolloutBuilder(CodexCallBuilder):
    """Builds the entries of a Codex thread.

    Each message is stored twice, as an item and as an event, in either order. The item has the text
    that the model was sent. The event distinguishes a typed prompt from injected text.
    """

    def __init__(
        self, read_base_history: Callable[[Json], Iterable[Json]] = lambda base: ()
    ) -> None:
        """`read_base_history` yields the records that the `history_base` of a fork names."""
        super().__init__()
        self.header: dict[str, Json] = {}
        self.first_prompt = ""
        self._read_base_history = read_base_history
        self._parent: RolloutBuilder | None = None
        self._reasoning_summary: list[Json] = []
        self._usage = UsageCounter(self)
        self._is_replaying = self._has_own_turn = self._has_prompt_events = False
        self._expects_prompt = False
        """Whether a turn has started, and has no prompt yet."""
        self._is_mid_turn = self._is_turn_running = False
        """`_is_mid_turn`: whether the model has produced output in the running turn."""
        self._turns: list[LogEntry] = []
        self._entry_counts: list[tuple[int, int]] = []
        """Each record's ordinal, and the number of entries before it."""
        self._user_items: list[_UserItem] = []
        """The user items whose event has not been read yet."""
        self._prompt_events: dict[str, list[LogEntry]] = {}
        """The entries of each prompt event that waits for its item."""
        self._answer_events: list[LogEntry] = []
        self._answer_items: list[tuple[str, bool]] = []
        """The text of each answer item that waits for its events, and whether it has a plan."""

    def consume_record(self, record: dict[str, Json]) -> None:
        is_bare = "payload" not in record
        payload = record if is_bare else record["payload"]
        kind, time = record.get("type"), record.get("timestamp")
        if kind == "session_meta" or (is_bare and is_bare_header(record)):
            self._add_header(payload, time)
            return
        if "record_type" in record:
            return
        if self._is_inherited_record(record, payload):
            self._add_inherited_record(record)
            self._usage.skip_inherited(payload)
            return
        if isinstance(ordinal := record.get("ordinal"), int):
            self._entry_counts.append((ordinal, len(self.entries)))
        if is_bare or kind == "response_item":
            self._add_item_record(payload, time)
        elif kind == "event_msg":
            self._add_event(payload, time)
        elif kind == "turn_context":
            self.set_model(payload.get("model"))
        elif kind == "token_usage_record":
            self._usage.add_record(payload)
        elif kind == "compacted":
            self.begin_record(time, time)
            retained_ids = self._list_retained_ids(payload.get("replacement_history") or ())
            self.add_compaction(extract_text(payload.get("message"))).retains = retained_ids
        elif kind not in _BOOKKEEPING_TYPES:
            self.begin_record(time, time)
            self.add_unknown(kind, payload)

    def _add_header(self, header: dict[str, Json], time: Json) -> None:
        """Process a `session_meta` record: the thread's first, or that of a later segment."""
        base = header.get("history_base")
        if not self.header or header.get("id") == self.header.get("id"):
            self.record_git_branch(get_nested(header, "git", "branch"))
        is_own_base = base is not None and get_nested(base, "thread_id") == header.get("id")
        if self.header:
            if is_own_base and header.get("id") == self.header.get("id"):
                self._revert_to_ordinal(get_nested(base, "end_ordinal_exclusive"))
            return
        self.header = header
        self.begin_record("start", time)
        if text := extract_text(header.get("base_instructions") or header.get("instructions")):
            self.add_context("system", text)
        if parent_id := get_nested(base, "thread_id") or header.get("forked_from_id"):
            self.begin_record("earlier", time)
            self.add_notice("continued from", to_text(parent_id))
            self._usage.expect_inherited_total()
        for record in self._read_base_history(base) if base and not is_own_base else ():
            if get_nested(record, "type") != "session_meta":
                self._add_inherited_record(record)

    def _add_inherited_record(self, record: dict[str, Json]) -> None:
        """Add a record of the parent's history, which the model was sent but is not shown here."""
        if self._parent is None:
            self._parent = RolloutBuilder()
            self.inherited = self._parent.entries
        with self._parent.capture_parse_errors(record, ""):
            self._parent.consume_record(record)

    def _revert_to_ordinal(self, end_ordinal: Json) -> None:
        """Abandon the entries that a new segment of the thread does not continue from."""
        counts = (count for ordinal, count in self._entry_counts if ordinal >= end_ordinal)
        start = next(counts, None) if isinstance(end_ordinal, int) else None
        if start is not None:
            self.mark_abandoned([entry for entry in self.entries[start:] if not entry.is_abandoned])
            self._turns = [turn for turn in self._turns if not turn.is_abandoned]
            self._entry_counts = [pair for pair in self._entry_counts if pair[0] < end_ordinal]

    def _list_retained_ids(self, replacement_history: Iterable[Json]) -> tuple[str, ...]:
        """Return the entries that a compaction repeats in the history that it gives the model."""
        items = [item for item in replacement_history if get_role(item)]
        texts = {
            *map(_read_user_text, items),
            *(extract_text(item.get("content")) for item in items),
        }
        messages = (e for e in (*self.inherited, *self.entries) if e.kind in ("user", "context"))
        latest = {to_text(e.sent_text or e.fields["content"]): e.event_id for e in messages}
        return tuple(entry_id for text, entry_id in latest.items() if text in texts)

    def _is_inherited_record(self, record: dict[str, Json], payload: Json) -> bool:
        """Return whether `record` is in the copy of the parent's history that starts a fork."""
        start_ordinal, ordinal = (
            self.header.get("subagent_history_start_ordinal"),
            record.get("ordinal"),
        )
        if isinstance(start_ordinal, int) and isinstance(ordinal, int):
            return ordinal < start_ordinal
        if not self._has_own_turn and self.header.get("forked_from_id"):
            # These IDs start with a time, so the parent need not be read to know its turns.
            turn_time = _UUID7_TIMESTAMP.match(str(get_nested(payload, "turn_id")))
            fork_time = _UUID7_TIMESTAMP.match(str(self.header.get("id")))
            if turn_time and fork_time:
                self._is_replaying = turn_time[0] < fork_time[0]
                self._has_own_turn = not self._is_replaying
        return self._is_replaying

    def _add_item_record(self, item: dict[str, Json], time: Json) -> None:
        """Add the entries of a response item and update the turn state; skip bookkeeping."""
        role, kind = get_role(item), item.get("type")
        if kind in _BOOKKEEPING_TYPES:
            return
        text = extract_text(item.get("content") or item.get("summary"))
        self.begin_record(item.get("call_id") or f"{time}\n{text}", time)
        if role in (None, "assistant"):
            self._usage.record_model_output()
            self._user_items, self._expects_prompt = [], False
            self._is_mid_turn = self._is_turn_running
        if role == "user":
            self._add_user_item(_read_user_text(item), time)
        elif role == "assistant":
            self._add_answer_item(text)
        elif kind == "agent_message":
            author = to_text(item.get("author") or "an agent")
            self.add_context(f"from {author}", text, author=author)
        elif kind == "reasoning" and item.get("summary"):
            # Consecutive items can each repeat the whole summary so far.
            is_continued = bool(self.entries) and self.entries[-1].kind == "reasoning"
            previous_summary, self._reasoning_summary = (
                self._reasoning_summary if is_continued else [],
                item["summary"],
            )
            repeat_count = (
                len(previous_summary)
                if self._reasoning_summary[: len(previous_summary)] == previous_summary
                else 0
            )
            self.add_message(item | {"summary": self._reasoning_summary[repeat_count:]})
        else:
            self.add_message(item)

    def _add_answer_item(self, sent_text: str) -> None:
        """Add an answer item, replacing the entries of the events that preceded it.

        An item can hold a plan and a memory citation, which events give separately or omit.
        """
        text = _PLAN_TAG.sub("", _CITATION.sub("", sent_text))
        has_plan = "<proposed_plan>" in sent_text
        events = [
            e
            for e in self._answer_events
            if _matches_answer_event(text, has_plan, e.fields["message"])
        ]
        events = events if has_plan else events[:1]
        for event in events:
            self._answer_events.remove(event)
            self.remove_entry(event)
        if has_plan or not events:
            self._answer_items.append((text, has_plan))
        if (entry := self.add_response(text)) is not None:
            entry.sent_text = None if text == sent_text else sent_text
            for event in reversed(events):
                self.replace_entry(event, entry)
        for citation in _CITATION.findall(sent_text):
            notice = self.add_notice("memory citation", citation.strip(), slot="citation")
            notice.aliases = (*entry.aliases, entry.event_id) if entry else ()

    def _add_answer_event(self, text: str) -> None:
        """Add the answer of an event, unless an item already had its `text`."""
        text = _CITATION.sub("", text)
        for item_text, has_plan in self._answer_items:
            if _matches_answer_event(item_text, has_plan, text):
                if not has_plan:
                    self._answer_items.remove((item_text, has_plan))
                return
        if (entry := self.add_response(text)) is not None:
            self._answer_events.append(entry)

    def _add_user_item(self, text: str, time: Json) -> None:
        """Add a user item as a prompt or as injected context. A later event may reclassify it."""
        self.begin_record(f"{time}\n{text}", time)
        injected = _INJECTED.match(text)
        if (
            key := next((k for k in self._prompt_events if _matches_prompt_event(text, k)), None)
        ) is not None:
            event_entries = self._remove_entries(self._prompt_events.pop(key))
            for event_entry, item_entry in zip(event_entries, self._add_prompt(text), strict=False):
                self.replace_entry(event_entry, item_entry)
        elif injected or (self._has_prompt_events and not self._expects_prompt):
            source = (injected[1] or injected[2]) if injected else "injected"
            self._user_items.append(_UserItem(text, time, [self._add_injected_text(source, text)]))
        else:
            self._user_items.append(_UserItem(text, time, self._add_prompt(text)))

    def _add_injected_text(self, source: str, text: str) -> LogEntry:
        """Add injected context. A subagent's report, which is JSON in a tag, is shown as text."""
        is_report = source == "subagent_notification"
        report = decode_line(text[text.find("{") : text.rfind("}") + 1].encode(), "", [])
        if not (
            is_report and (answer := get_nonempty_text(get_nested(report, "status", "completed")))
        ):
            return self.add_context(source, text)
        entry = self.add_context(source, answer, author=get_nonempty_text(report.get("agent_path")))
        entry.sent_text = text
        return entry

    def _add_prompt_event(self, text: str, time: Json) -> None:
        """Make the item that has `text` a prompt, and any other presumed prompt context."""
        self._has_prompt_events = True
        matching_items = [
            item for item in self._user_items if _matches_prompt_event(item.text, text.strip())
        ]
        if not matching_items and text.strip() in self._prompt_events:
            return
        presumed_prompts = [item for item in self._user_items if item.entries[0].kind == "turn"]
        if matching_items and presumed_prompts and matching_items[-1] is presumed_prompts[0]:
            self._user_items.remove(matching_items[-1])
            return
        for item in self._user_items.copy() if matching_items else ():
            if item.entries[0].kind == "turn" or item is matching_items[-1]:
                self._user_items.remove(item)
                self._remove_entries(item.entries)
                self.begin_record(f"{item.time}\n{item.text}", item.time)
                if item is matching_items[-1]:
                    self.first_prompt = self.first_prompt if self._turns else ""
                    self._add_prompt(item.text)
                else:
                    self.add_context("injected", item.text)
        if not matching_items:
            self._prompt_events[text.strip()] = self._add_prompt(text)

    def _add_prompt(self, text: str) -> list[LogEntry]:
        """Add a turn, its prompt, and the context that an editor put before the prompt."""
        editor = _EDITOR_CONTEXT.match(text)
        request = text[editor.end() :].rstrip() if editor else text
        self.first_prompt, self._expects_prompt = self.first_prompt or request, False
        is_delegated = get_nested(self.header, "source", "subagent") is not None
        start = len(self.entries)
        prompt = self.add_prompt(request, author=PARENT_AGENT if is_delegated else None)
        prompt.status = "typed" if self._is_mid_turn else None
        self._turns.append(self.entries[start])
        if editor:
            prompt.sent_text = text
            self.add_notice("editor", editor[0].strip(), slot="editor").aliases = (prompt.event_id,)
        return self.entries[start:]

    def _remove_entries(self, entries: list[LogEntry]) -> list[LogEntry]:
        """Remove `entries` and any turn that the first one starts, and return `entries`."""
        for entry in entries:
            self.remove_entry(entry)
        self._turns = [turn for turn in self._turns if turn is not entries[0]]
        return entries

    def _add_event(self, event: dict[str, Json], time: Json) -> None:
        """Apply `event` to the entries, the turn state or the token usage, by its type."""
        kind, item = str(event.get("type")), event.get("item") or {}
        text = extract_text(event.get("message") or item.get("content"))
        self.begin_record(f"{time}\n{text}", time)
        if kind in _TURN_START_EVENTS or kind in _TURN_END_EVENTS:
            self._is_turn_running, self._is_mid_turn = kind in _TURN_START_EVENTS, False
        if kind == "user_message" or item.get("type") == "UserMessage":
            self._add_prompt_event(text, time)
        elif kind == "agent_message" or item.get("type") in ("AgentMessage", "Plan"):
            if kind != "item_started":
                self._add_answer_event(text or extract_text(item.get("text")))
        elif kind == "token_count":
            self._usage.add_count(event.get("info"))
        elif kind == "thread_settings_applied":
            self._usage.settings = event.get("thread_settings")
        elif kind == "thread_rolled_back":
            self._rollback_turns(event["num_turns"])
        elif kind in ("error", "task_complete", "turn_complete"):
            self._add_error(
                text if kind == "error" else extract_text(get_nested(event, "error", "message"))
            )
        elif kind == "turn_aborted":
            self.cancel_open_calls()
            self.add_notice(kind, text or to_text(event.get("reason", "")))
        elif kind in _TURN_START_EVENTS:
            self._prompt_events, self._answer_events, self._answer_items = {}, [], []
            self._expects_prompt = True
            self._usage.start_turn()
        elif kind.endswith(("_end", "_begin", "_call_response")) or kind == "sub_agent_activity":
            self.apply_outcome(event.get("call_id") or event.get("event_id"), event)
        elif item.get("type") in _REPEATED_ITEMS:
            self.apply_outcome(item.get("id"), item)
        elif kind not in _BOOKKEEPING_TYPES:
            self.add_unknown(item.get("type") or kind, item or event)

    def _add_error(self, message: str) -> None:
        """Add an error notice once, although an `error` event and the turn's end both have it."""
        last = self.entries[-1] if self.entries else None
        if message and not (
            last and last.status == "failed" and last.fields.get("content") == message
        ):
            self.add_notice("error", message, has_failed=True)

    def _rollback_turns(self, turn_count: int) -> None:
        """Mark the entries of the last `turn_count` turns as abandoned."""
        if turn_count > 0 and self._turns:
            first_turn = self._turns[-turn_count:][0]
            del self._turns[-turn_count:]
            self.mark_abandoned(self.entries[self.find_index(first_turn) :])


def _read_user_text(item: dict[str, Json]) -> str:
    """Join the text parts of `item`, without the tags that enclose images."""
    content = item.get("content")
    parts = map(extract_text, content if isinstance(content, list) else [content])
    return "\n\n".join(part for part in parts if part and not _IMAGE_TAG.fullmatch(part))


def _matches_answer_event(item_text: str, has_plan: bool, event_text: str) -> bool:
    """Return whether an event repeats an answer item, or with a plan, a part of it."""
    if has_plan:
        return all(line.strip() in item_text for line in event_text.splitlines())
    return item_text.strip() == event_text.strip()


def _matches_prompt_event(item_text: str, event_text: str) -> bool:
    """Return whether the texts are equal, ignoring whitespace and image placeholders."""
    normalized_item, normalized_event = (
        " ".join(text.replace("[image]", " ").split()) for text in (item_text, event_text)
    )
    return normalized_item == normalized_event
