"""Builds Codex's tool calls: outcomes, which separate events report, and polled commands."""

import re
from contextlib import suppress

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import log_files
from jp_review.sources.readers.chat import ChatBuilder, read_output
from jp_review.sources.readers.log import sanitize_id
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.sources.readers.message_parts import extract_text
from jp_review.transcript.tools import EditFacts

_HEADER_LENGTH = 600
_FAILURE_HEADER = re.compile(
    r"^(?:(?:Process exited with code|Exit code:) -?[1-9]|apply_patch verification failed"
    r"|Script failed)"
    r"|\A(?:unsupported (?:custom tool )?call|failed to parse \w+ arguments|\w+ failed(?::| for ))",
    re.MULTILINE,
)
_RUNNING_PROCESS = re.compile(
    r'(?m)^(?:Process|Script) running with (cell|session) ID (\w+)|"(session)_id": ?(\d+)'
)
_SCRIPT_TOOL = re.compile(r"\btools\.(\w+)\(")
_SCRIPT_SESSION = re.compile(r"""\bsession_id["']?: ?(\d+)""")
_SCRIPT_INPUT = re.compile(r"""\bchars["']?: ?(?!""|\'\')""")
_JSON_OBJECT = re.compile(r'(?m)^\{".*\}$|^\{\n(?:  ".*\n)+\}$')
_SCRIPT_CALLS = ("exec", "wait")
_INTERRUPT = "\x03"


class CodexCallBuilder(ChatBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._outcomes: dict[str, str] = {}
        """`failed` or `declined`, by call ID."""
        self._results: dict[str, LogEntry] = {}
        self._open_calls: dict[str, LogEntry] = {}
        self._calls_by_process: dict[tuple[str, str], LogEntry] = {}
        """The call that started each running `cell` or `session`."""
        self._calls_by_poll_id: dict[str, LogEntry] = {}
        """For the call ID of a poll, the call that started its command."""

    def add_call(self, call_id: Json, name: Json, arguments: Json) -> LogEntry:
        entry = super().add_call(call_id, name, arguments)
        if entry.id and entry.name != "web_search":
            self._open_calls[entry.id] = entry
        if start_call := self._calls_by_process.get(
            _find_polled_process(entry.name, entry.fields["arguments"])
        ):
            entry.continues, self._calls_by_poll_id[entry.id] = start_call.event_id, start_call
        return entry

    def cancel_open_calls(self) -> None:
        for call in self._open_calls.values():
            call.status = "cancelled"
        self._open_calls.clear()

    def add_output(self, item: dict[str, Json]) -> None:
        call_id = to_text(item.get("call_id") or item.get("id") or "")
        sent_text, has_failed = read_output(item)
        text, call = sent_text, self.calls.get(call_id)
        has_failed |= bool(_FAILURE_HEADER.search(_get_header(text)))
        if text.startswith(('{"output"', '{"agent_id"')):
            with suppress(ValueError):
                wrapped = log_files.decode_json(text)[0]
                self._link_subagent(call_id, wrapped.get("agent_id"))
                if wrapped.keys() == {"output", "metadata"}:
                    text = sent_text = extract_text(wrapped["output"])
                    has_failed |= bool(get_nested(wrapped, "metadata", "exit_code"))
        elif call and call.name in _SCRIPT_CALLS:
            text, has_failed_command = _unwrap_command_results(text)
            has_failed |= has_failed_command
        entry = self._results[call_id] = self.add_result(call_id, text, is_error=has_failed)
        entry.sent_text = None if text == sent_text else sent_text
        self._open_calls.pop(call_id, None)
        self._mark_result(call_id)
        if call is not None:
            start_call = self._calls_by_poll_id.get(call_id, call)
            if get_nested(call.fields, "arguments", "chars") == _INTERRUPT:
                entry.status = "cancelled"
            searched_text = text if call.name in _SCRIPT_CALLS else _get_header(text)
            for match in _RUNNING_PROCESS.finditer(searched_text):
                self._calls_by_process[match[1] or match[3], match[2] or match[4]] = start_call

    def _mark_result(self, call_id: str) -> None:
        """Apply the outcome of `call_id` to its result, once both are known."""
        if (outcome := self._outcomes.get(call_id)) and (result := self._results.get(call_id)):
            result.is_error = True
            result.status = "declined" if outcome == "declined" else result.status

    def apply_outcome(self, call_id: Json, event: dict[str, Json]) -> None:
        """Apply an event about a call, which can come before the call's output or after it."""
        has_failed = (
            event.get("exit_code") not in (None, 0)
            or event.get("success") is False
            or event.get("status") in ("failed", "declined")
            or get_nested(event, "result", "Err")
            or get_nested(event, "result", "Ok", "isError")
            or get_nested(event, "result", "isError")
        )
        if has_failed and call_id:
            owner_id = (
                call_id if call_id in self.calls else self._find_script_call(event) or call_id
            )
            self._outcomes[owner_id] = "declined" if event.get("status") == "declined" else "failed"
            self._mark_result(owner_id)
        if isinstance(changes := event.get("changes"), dict) and not has_failed:
            self._record_changes(call_id, changes)
        threads = event.get("new_thread_id"), event.get("agent_thread_id")
        self._link_subagent(call_id, *threads, *(event.get("receiver_thread_ids") or ()))

    def _find_script_call(self, event: dict[str, Json]) -> str | None:
        """Return the ID of the call whose script ran the command of `event`."""
        if start := self._calls_by_process.get(("session", to_text(event.get("process_id")))):
            return str(start.id)
        scripts = (
            call for call in reversed(self._open_calls.values()) if call.name in _SCRIPT_CALLS
        )
        return next((call.id for call in scripts), None)

    def _record_changes(self, call_id: Json, changes: dict[str, Json]) -> None:
        """Store a patch's `changes` on its call. A script's patch belongs to the latest call."""
        if call := self.calls.get(call_id) or next(reversed(self.calls.values()), None):
            facts = self.edit_facts[call.event_id]
            for file, change in changes.items():
                before = (
                    extract_text(change.get("content")) if change.get("type") == "delete" else None
                )
                # Of two patches to one file in one call, neither diff is complete.
                diff = None if file in facts else extract_text(change.get("unified_diff"))
                facts[file] = EditFacts(before, diff)

    def _link_subagent(self, call_id: Json, *thread_ids: Json) -> None:
        """Set the subagent of a spawn call to the first nonempty ID in `thread_ids`."""
        call, thread_id = self.calls.get(call_id), next(filter(None, thread_ids), None)
        if call and thread_id and "spawn" in call.name:
            call.subagent = sanitize_id("codex", thread_id)


def _get_header(output: str) -> str:
    """Return the text before `Output:`, within the first `_HEADER_LENGTH` characters."""
    return output[:_HEADER_LENGTH].split("Output:")[0]


def _find_polled_process(name: str, arguments: dict[str, Json]) -> tuple[str, str]:
    """Return the kind and ID of the process that a call polls; ("", "") if it is no poll.

    A call that writes input is not a poll.
    """
    if name == "wait":
        return "cell", to_text(arguments.get("cell_id"))
    if name == "write_stdin" and arguments.get("chars") in (None, "", _INTERRUPT):
        return "session", to_text(arguments.get("session_id"))
    script = to_text(arguments.get("input")) if name == "exec" else ""
    sessions = set(_SCRIPT_SESSION.findall(script))
    is_poll = set(_SCRIPT_TOOL.findall(script)) == {"write_stdin"}
    is_poll &= not _SCRIPT_INPUT.search(script)
    return ("session", sessions.pop()) if is_poll and len(sessions) == 1 else ("", "")


def _unwrap_command_results(text: str) -> tuple[str, bool]:
    """Return a script's output with each command result that it printed as JSON made plain text.

    The flag is whether one of those commands failed.
    """
    exit_codes = []

    def unwrap_result(match: re.Match[str]) -> str:
        with suppress(ValueError, LookupError):
            result = log_files.decode_json(match[0])[0]
            if "chunk_id" in result or "wall_time_seconds" in result:
                exit_codes.append(code := result.get("exit_code"))
                lines = [f"Exit code: {code}" if code else "", extract_text(result["output"])]
                if code is None and result.get("session_id") is not None:
                    lines.insert(0, f"Process running with session ID {result['session_id']}")
                return "\n".join(filter(None, lines))
        return match[0]

    return _JSON_OBJECT.sub(unwrap_result, text), any(exit_codes)
