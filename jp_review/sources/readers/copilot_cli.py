"""Discovers Copilot CLI's session logs, and lists a session and its inline subagents."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from jp_review.core import files
from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import parse_instant
from jp_review.sources.readers import log_files, session_files
from jp_review.sources.readers.log import Log, choose_title, sanitize_id
from jp_review.sources.readers.log_entry import get_nonempty_text
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.reader import Reader
from jp_review.transcript.tools import Toolset
from jp_review.user.directories import UserDirectories
lazy from jp_review.sources.readers.agent_tools import build_copilot_toolset
lazy from jp_review.sources.readers.copilot_session import CopilotSessionBuilder, SubagentIndex

_EVENTS_FILE, _WORKSPACE_FILE = "events.jsonl", "workspace.yaml"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class CopilotCliReader(Reader):
    agent = "copilot-cli"
    is_incremental = True

    @cached_property
    def toolset(self) -> Toolset:  # type: ignore[override]
        return build_copilot_toolset()

    def matches_record(self, value: Json) -> bool:
        return get_nested(value, "type") == "session.start" and bool(
            get_nested(value, "data", "sessionId")
        )

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        values = (record.value for record in records)
        header = next(filter(self.matches_record, values))["data"]
        # A fork can start with a copy of its original's header.
        is_in_own_directory = path.name == _EVENTS_FILE and re.fullmatch(_UUID, path.parent.name)
        session_id = sanitize_id(
            "copilot", path.parent.name if is_in_own_directory else header["sessionId"]
        )
        message = session_files.find_first_message(CopilotSessionBuilder(session_id), values)
        if message is None:
            return
        markers = b'"subagent.', b'"task"', b'"session.title_changed"'
        events = list(session_files.iter_marked_records(path, *markers))
        titles = [
            get_nested(event, "data", "title")
            for event in events
            if event.get("type") == "session.title_changed"
        ]
        workspace_file = path.with_name(_WORKSPACE_FILE)
        is_fork = session_id != header["sessionId"] or session_files.is_later_than(
            header.get("startTime"), message
        )
        log = Log(
            session_id,
            self.agent,
            path,
            choose_title(*_read_workspace_titles(workspace_file), *titles[::-1], message.text),
            partial(CopilotSessionBuilder, session_id),
            is_append_only=True,
            last_active=session_files.read_last_timestamp(path),
            working_directory=self.read_working_directory(path),
            other_files=(workspace_file,),
            history_start=session_files.describe_history_start(message, is_fork=is_fork),
        )
        yield log
        yield from _iter_subagent_logs(log, events)

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        return [user.copilot_cli / "session-state"]

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterator[Path]:
        """Yield every log: Copilot CLI does not group them by project."""
        for entry in files.list_directory(user.copilot_cli / "session-state"):
            if entry.is_dir():
                yield Path(entry.path, _EVENTS_FILE)
            elif entry.name.endswith(".jsonl"):
                yield Path(entry.path)

    def may_contain_conversation(self, path: Path, conversation_id: str) -> bool:
        is_subagent = conversation_id.startswith(session_files.SUBAGENT_PREFIX)
        return is_subagent or conversation_id in f"{path.parent.name}/{path.name}"

    def read_working_directory(self, path: Path) -> str | None:
        header = session_files.read_header_record(path)
        if directory := get_nonempty_text(get_nested(header, "data", "context", "cwd")):
            return directory
        return _read_workspace_value(path.with_name(_WORKSPACE_FILE), "cwd")

    def build_resume_command(self, session_id: str) -> list[str] | None:
        return (
            ["copilot", f"--resume={session_id}"]
            if session_files.is_native_id(session_id)
            else None
        )


def _iter_subagent_logs(session: Log, events: list[dict[str, Json]]) -> Iterator[Log]:
    """Yield a log for each subagent that `events` start. It selects its events from the file."""
    index, task_calls = SubagentIndex(), {}
    logs: dict[str, Log] = {}
    for event in events:
        kind, owner_id = event.get("type"), index.find_owner(event)
        call_id = to_text(get_nested(event, "data", "toolCallId"))
        time = parse_instant(event.get("timestamp")) or 0
        if kind == "tool.execution_start":
            task_calls[call_id] = owner_id, get_nested(event, "data", "arguments", "description")
        elif kind == "subagent.started":
            caller_id, description = task_calls.get(call_id, (None, None))
            logs[call_id] = replace(
                session,
                id=session_files.build_subagent_id(session.id, call_id),
                title=choose_title(description, get_nested(event, "data", "agentDisplayName")),
                read_entries=partial(CopilotSessionBuilder, session.id, call_id),
                position=len(logs) + 1,
                parent=logs[caller_id].id if caller_id in logs else session.id,
                own_id=call_id,
                history_start=None,
            )
        elif kind in ("subagent.completed", "subagent.failed") and call_id in logs:
            logs[call_id] = replace(logs[call_id], last_active=time)
    yield from logs.values()


def _read_workspace_titles(path: Path) -> list[str | None]:
    """Return the workspace's `name` and `summary`, with None for a missing one."""
    return [_read_workspace_value(path, key) for key in ("name", "summary")]


def _read_workspace_value(path: Path, key: str) -> str | None:
    """Return the first line of the top-level scalar `key` in the YAML file `path`.

    A YAML library would take longer to import than the whole listing takes.
    """
    text = files.read_file(path).data.decode(errors="replace")
    match = re.search(rf"(?m)^{key}: +(?:[|>][-+\d]*\s+)?(.*\S)", text)
    if match is None or match[1] == "null":
        return None
    if match[1].startswith("'"):
        return match[1][1:].removesuffix("'").replace("''", "'")
    if match[1].startswith('"'):
        return get_nonempty_text(log_files.decode_line(match[1].encode(), "", []))
    return match[1]
