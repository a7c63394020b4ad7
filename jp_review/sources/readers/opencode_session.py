"""Reads an OpenCode session, in the form of its export, into entries."""

import re
from collections import Counter
from contextlib import suppress

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import format_rfc3339
from jp_review.sources.readers.agent_diffs import restore_indentation
from jp_review.sources.readers.log import sanitize_id
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.transcript_builder import PARENT_AGENT, TranscriptBuilder
from jp_review.transcript.token_usage import TokenUsage
from jp_review.transcript.tools import EditFacts

_BOOKKEEPING_PARTS = ("step-start", "step-finish", "snapshot", "patch", "agent", "compaction")
_DECLINED = re.compile(
    r"(?s)(?:Error: )?The user (?:rejected permission to use this specific tool call"
    r"(?: with the following feedback: (.+))?|dismissed this question)"
)
_CANCELLED = re.compile(r"(?:Error: )?Tool execution aborted")
_ABORTED_COMMAND = "\nUser aborted the command\n"
# From this release, `output` excludes reasoning tokens.
_SEPARATE_REASONING_VERSION = [1, 3, 16]


def read_session(session: dict[str, Json], problems: list[str]) -> TranscriptBuilder:
    """Return the entries of `session`. `problems` are the warnings from loading it."""
    builder = _OpenCodeBuilder(session["info"])
    builder.problems += problems
    for index, message in enumerate(session["messages"], 1):
        with builder.capture_parse_errors(message, f"Message {index}"):
            builder.add_message(message["info"], message["parts"])
    builder.mark_reverted()
    if newer_messages := session.get("newerMessages"):
        builder.problems.append(
            "The messages are in the table session_message, and are shown as they are stored."
        )
        for message in newer_messages:
            builder.begin_record(message["id"])
            builder.add_unknown(message["type"], message)
    return builder


class _OpenCodeBuilder(TranscriptBuilder):
    def __init__(self, info: dict[str, Json]) -> None:
        super().__init__()
        self._prompt_author = PARENT_AGENT if info.get("parentID") else None
        self._revert_id = get_nested(info, "revert", "partID") or get_nested(
            info, "revert", "messageID"
        )
        self._revert_index: int | None = None
        version = list(map(int, re.findall(r"\d{1,9}", to_text(info.get("version")))[:3]))
        self._has_separate_reasoning = version >= _SEPARATE_REASONING_VERSION
        self._message_key_counts: Counter[str] = Counter()
        self._message_starts: dict[str, int] = {}
        self._compaction_request: tuple[int, Json] = 0, None
        """The entry count at the last request to compact, and the first message that it keeps."""
        self._last_reply: dict[str, Json] = {}

    def add_message(self, info: dict[str, Json], parts: list[Json]) -> None:
        """Add the entries of a message's `parts`, and a reply's model, usage and error."""
        created_at = get_nested(info, "time", "created")
        # A fork gives its copies new IDs, but keeps their times.
        key = f"{created_at}\n{info.get('role')}"
        self._message_key_counts[key] += 1
        key = f"{key}\n{self._message_key_counts[key]}"
        message_id = to_text(info.get("id") or key)
        self._message_starts[message_id] = len(self.entries)
        self._begin_row(message_id, key, created_at)
        is_reply = info["role"] == "assistant"
        if is_reply:
            self.set_model(info.get("modelID"))
            self._count_tokens(key, info, parts)
        if is_reply and info.get("summary") is True and not info.get("error"):
            self._add_summary(parts)
            parts = []
        start = len(self.entries)
        for index, part in enumerate(parts):
            with self.capture_parse_errors(part, f"Part {index + 1} of {message_id}"):
                time = get_nested(part.get("state", part), "time", "start") or created_at
                self._begin_row(part.get("id") or f"{message_id}\n{index}", f"{key}\n{index}", time)
                if is_reply:
                    self._add_reply_part(part)
                else:
                    self._add_user_part(part, created_at, self.entries[start:])
        if is_reply:
            self._last_reply = info
            self.begin_record(message_id, _format_time(created_at), key)
            self._add_error(info.get("error"), self.entries[start:])

    def _begin_row(self, row_id: str, fork_key: str, time: Json) -> None:
        """Begin the record `row_id`, and set `_revert_index` if the session reverts to it."""
        if row_id == self._revert_id:
            self._revert_index = len(self.entries)
        self.begin_record(row_id, _format_time(time), fork_key)

    def mark_reverted(self) -> None:
        """Mark what the user has undone. OpenCode deletes those rows at the next prompt."""
        if self._revert_index is not None:
            self.mark_abandoned(self.entries[self._revert_index :], self._revert_index)

    def _count_tokens(self, key: str, info: dict[str, Json], parts: list[Json]) -> None:
        """Count each step of a reply. `info` repeats the tokens of the last one."""
        steps = [p.get("tokens") for p in parts if get_nested(p, "type") == "step-finish"]
        for index, tokens in enumerate(list(filter(None, steps)) or [info.get("tokens")]):
            paths = "input", "cache.read", "cache.write", "output", "reasoning", "total"
            values = (get_nested(tokens, *path.split(".")) for path in paths)
            *counts, output, reasoning, total = (max(0, v) if type(v) is int else 0 for v in values)
            if total in (sum(counts) + output, sum(counts) + output + reasoning):
                output = total - sum(counts)
            elif self._has_separate_reasoning or reasoning > output:
                output += reasoning
            if any(counts) or output:
                self.record_usage(f"{key}\n{index}", TokenUsage(*[*counts, output]))

    def _add_summary(self, parts: list[Json]) -> None:
        """Add a compaction entry that retains the messages that its request named."""
        stop, first_kept_id = self._compaction_request
        retained = self.entries[self._message_starts.get(to_text(first_kept_id), stop) : stop]
        texts = [extract_text(part) for part in parts if get_nested(part, "type") == "text"]
        self.add_compaction("\n\n".join(texts)).retains = tuple(e.event_id for e in retained)

    def _add_user_part(self, part: dict[str, Json], time: Json, siblings: list[LogEntry]) -> None:
        """Add `part`. `siblings` are the entries of the earlier parts of its message."""
        kind = part["type"]
        if kind == "compaction":
            self._compaction_request = len(self.entries), part.get("tail_start_id")
        elif kind == "text" and (part.get("synthetic") or part.get("ignored")):
            entry = self.add_context("synthetic", extract_text(part))
            entry.is_unsent = bool(part.get("ignored"))
        elif kind in ("text", "subtask"):
            text = extract_text(part["prompt"] if kind == "subtask" else part["text"])
            opens_turn = not any(entry.kind == "turn" for entry in siblings)
            prompt = self.add_prompt(text, author=self._prompt_author, opens_turn=opens_turn)
            prompt.status = "typed" if opens_turn and self._was_replying_at(time) else None
        else:
            self._add_other_part(part)

    def _was_replying_at(self, time: Json) -> bool:
        """Return whether the last reply completed without error after `time`."""
        completed_at = get_nested(self._last_reply, "time", "completed")
        is_comparable = type(time) is int and type(completed_at) is int
        return is_comparable and time < completed_at and not self._last_reply.get("error")

    def _add_reply_part(self, part: dict[str, Json]) -> None:
        match part["type"]:
            case "text":
                self.add_response(extract_text(part["text"]))
            case "reasoning":
                self.add_reasoning(extract_text(part["text"]))
            case "tool":
                self._add_tool_part(part, part["state"])
            case "retry":
                self.add_notice("retry", _describe_error(part.get("error")))
            case _:
                self._add_other_part(part)

    def _add_other_part(self, part: dict[str, Json]) -> None:
        """Add a file part as context, skip a bookkeeping part, and add any other as unknown."""
        if part["type"] == "file":
            self.add_context("attachment", _describe_file(part))
        elif part["type"] not in _BOOKKEEPING_PARTS:
            self.add_unknown(part["type"], part)

    def _add_tool_part(self, part: dict[str, Json], state: dict[str, Json]) -> None:
        """Add a call, and its result once it has one."""
        call_id, metadata = part.get("callID") or part.get("id"), state.get("metadata") or {}
        call = self.add_call(call_id, part.get("tool"), state.get("input"))
        if call.name == "task" and (session_id := metadata.get("sessionId")):
            call.subagent = sanitize_id("opencode", session_id)
        if state["status"] not in ("completed", "error"):
            return
        self._time = _format_time(get_nested(state, "time", "end")) or self._time
        if state["status"] == "error":
            self._add_failed_result(call_id, extract_text(state.get("error")))
            return
        attachments = map(_describe_file, state.get("attachments") or ())
        output = "\n".join([extract_text(state.get("output")), *attachments])
        result = self.add_result(call_id, output)
        if call.name == "bash" and type(exit_code := metadata.get("exit")) is int and exit_code:
            # Only the metadata has the exit code, so the model never sees it.
            result.fields["content"], result.sent_text = f"Exit code {exit_code}\n{output}", output
        if call.name == "bash" and _ABORTED_COMMAND in output[-200:]:
            result.status = "cancelled"
        self._record_edit_facts(call, metadata)

    def _add_failed_result(self, call_id: Json, error: str) -> None:
        """Add an error result, and as a prompt any feedback with which the user declined."""
        declined = _DECLINED.match(error)
        feedback = declined[1] if declined else None
        result = self.add_result(
            call_id, error.removesuffix(feedback).rstrip() if feedback else error, is_error=True
        )
        result.status = "declined" if declined else "cancelled" if _CANCELLED.match(error) else None
        if feedback:
            self.add_prompt(feedback, opens_turn=False, slot="words")

    def _record_edit_facts(self, call: LogEntry, metadata: dict[str, Json]) -> None:
        """Record the former content of each edited file, or else its diff."""
        arguments = call.fields["arguments"]
        if call.name in ("edit", "write"):
            is_new = metadata.get("exists") is False
            before = "" if is_new else get_nested(metadata, "filediff", "before")
            diff_inputs = metadata.get("diff"), *map(arguments.get, ("oldString", "newString"))
            self.edit_facts[call.event_id][to_text(arguments.get("filePath"))] = EditFacts(
                before if isinstance(before, str) else None,
                None
                if before is not None
                else restore_indentation(*map(extract_text, diff_inputs)),
                replaces_all=arguments.get("replaceAll") is True,
            )
        elif call.name == "apply_patch":
            for file in metadata.get("files") or ():
                facts = EditFacts(get_nonempty_text(file.get("before")))
                self.edit_facts[call.event_id][to_text(file.get("filePath"))] = facts

    def _add_error(self, error: Json, reply_entries: list[LogEntry]) -> None:
        """Add the `error` that ended a reply, if any, and cancel the reply's unanswered calls."""
        if not error:
            return
        answered_ids = {entry.id for entry in reply_entries if entry.kind == "result"}
        for entry in reply_entries:
            if entry.kind == "call" and entry.id not in answered_ids:
                entry.status = "cancelled"
        is_abort = get_nested(error, "name") == "MessageAbortedError"
        source = "interrupted" if is_abort else "API error"
        self.add_notice(source, _describe_error(error), has_failed=not is_abort)


def _describe_error(error: Json) -> str:
    return extract_text(get_nested(error, "data", "message") or get_nested(error, "name") or error)


def _describe_file(part: dict[str, Json]) -> str:
    placeholder = "[image]" if to_text(part.get("mime")).startswith("image/") else "[file]"
    return f"{placeholder} {to_text(part.get('filename') or '')}".rstrip()


def _format_time(milliseconds: Json) -> str | None:
    """Format milliseconds since 1970 as RFC 3339; None if not an int or out of range."""
    with suppress(OverflowError):
        return format_rfc3339(milliseconds * 10**6) if type(milliseconds) is int else None
    return None
