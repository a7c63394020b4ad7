"""Discovers Claude Code's session logs, and lists one without reading its entries."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from jp_review.core import exact_json, files
from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import parse_instant
from jp_review.sources.readers import claude_input, log_files
from jp_review.sources.readers.claude_session import ClaudeSessionBuilder, build_subagent_id
from jp_review.sources.readers.log import HistoryStart, Log, choose_title, sanitize_id
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.qwen_code import is_qwen_record
from jp_review.sources.readers.reader import Reader
from jp_review.transcript.tools import (
    COMMAND_FAILURE_PATTERNS,
    EDIT_TOOL,
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    Tool,
    Toolset,
    compile_failure_pattern,
)
from jp_review.user.directories import UserDirectories

AGENT = "claude-code"

_HEADER_RECORD_LIMIT = 200
_MAX_DIRECTORY_NAME_LENGTH = 200
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Other names, such as `agent-acompact-…`, are internal requests that repeat the session's history.
_SUBAGENT_ID = re.compile(r"agent-[0-9a-f]+")
_TITLE_KEYS = ("customTitle", "aiTitle")
_BOOKKEEPING_WITHOUT_SESSION = ("summary", "file-history-snapshot", "file-history-delta")
_CREATION_DELAY_NANOSECONDS = 30 * 10**9
_TAIL_BYTES = 1 << 14

_BASH_TOOL = SHELL_TOOL._replace(
    preamble=r"(?:Exit code \d+\n)?",
    # The second is how a poll of a background command gives its exit code.
    failures=(
        *COMMAND_FAILURE_PATTERNS,
        compile_failure_pattern(r"\A<(?s:.*?)^<exit_code>(-?[1-9]\d*)<", r"exit \1"),
    ),
)

_TOOLSET: Toolset = {
    **dict.fromkeys(("Read", "NotebookRead"), READ_TOOL),
    **dict.fromkeys(("Grep", "Glob", "LS", "WebSearch", "ToolSearch"), SEARCH_TOOL),
    **dict.fromkeys(("Edit", "MultiEdit", "Write"), EDIT_TOOL._replace(created=r"\AFile created")),
    "NotebookEdit": Tool("edit", file=("notebook_path",), failures=()),
    **dict.fromkeys(("Bash", "PowerShell"), _BASH_TOOL),
    **dict.fromkeys(("Agent", "Task", "WebFetch"), Tool(failures=())),
    **dict.fromkeys(("AskUserQuestion", "ExitPlanMode"), Tool(waits_for_user=True)),
}


class ClaudeCodeReader(Reader):
    agent = AGENT
    toolset = _TOOLSET
    is_incremental = True

    def matches_record(self, value: Json) -> bool:
        return _is_message_record(value) and not is_qwen_record(value)

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        """Yield the session's log, from the file's head, its tail and its title records."""
        head_records: list[dict[str, Json]] = []
        for record in log_files.iter_head_records(path, _HEADER_RECORD_LIMIT):
            head_records.append(record)
            if record.get("type") == "assistant":
                break
        messages = [record for record in head_records if _is_message_record(record)]
        if not messages:
            return
        first, tail = messages[0], log_files.read_tail(path)
        session_id = _find_session_id(path, tail) or first["sessionId"]
        is_subagent = bool(first.get("isSidechain") and first.get("agentId"))
        title_lines = log_files.find_lines(path, b'-title"')
        titles = (log_files.find_last_string(title_lines, key) for key in _TITLE_KEYS)
        results_directory = _find_session_directory(path) / "tool-results"
        description = _read_subagent_description(path) if is_subagent else None
        yield Log(
            build_subagent_id(first["agentId"])
            if is_subagent
            else sanitize_id("claude", session_id),
            AGENT,
            path,
            choose_title(
                description,
                *titles,
                _find_summary(path, head_records, tail),
                *_iter_title_candidates(messages),
            ),
            partial(ClaudeSessionBuilder, results_directory),
            is_append_only=True,
            last_active=log_files.find_last_timestamp(tail),
            parent=sanitize_id("claude", _find_parent_session_id(path, first))
            if is_subagent
            else None,
            own_id=to_text(first["agentId"]) if is_subagent else None,
            working_directory=next(
                (to_text(record["cwd"]) for record in head_records if record.get("cwd")), None
            ),
            other_files=(results_directory,),
            history_start=_describe_history_start(path, first, session_id),
        )

    def is_bookkeeping_record(self, value: Json) -> bool:
        if not isinstance(value, dict) or "uuid" in value or "type" not in value:
            return False
        return "sessionId" in value or value["type"] in _BOOKKEEPING_WITHOUT_SESSION

    def is_bookkeeping_file(self, path: Path) -> bool:
        return path.name.endswith(".meta.json") or path.name == "sessions-index.json"

    def build_resume_command(self, session_id: str) -> list[str] | None:
        return ["claude", "--resume", session_id] if _UUID.fullmatch(session_id) else None

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        """Return the directories that are named after one of `roots`, or a subdirectory."""
        names, entries = (
            tuple(map(encode_directory_name, roots)),
            files.list_directory(user.claude_code / "projects"),
        )
        return [Path(entry.path) for entry in entries if entry.name.startswith(names)]

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterator[Path]:
        """Yield the logs that may belong to the project.

        A directory's name is only a hint: it can be that of a symbolic link, and a session can
        move.
        """
        matching_directories, entries = (
            self.list_log_directories(user, roots),
            files.list_directory(user.claude_code / "projects"),
        )
        for directory in (Path(entry.path) for entry in entries if entry.is_dir()):
            sessions = list(directory.glob("*.jsonl"))
            first_directories = filter(None, map(self.read_working_directory, sessions[:2]))
            if directory in matching_directories or any(map(is_in_project, first_directories)):
                yield from sessions
                yield from directory.glob("*/subagents/**/agent-*.jsonl")
                continue
            for session in sessions:
                if is_in_project(self.read_last_working_directory(session) or ""):
                    yield session
                    yield from session.with_suffix("").glob("subagents/**/agent-*.jsonl")

    def read_working_directory(self, path: Path) -> str | None:
        with suppress(ReviewError):
            records = log_files.iter_head_records(path, _HEADER_RECORD_LIMIT)
            return next((to_text(record["cwd"]) for record in records if record.get("cwd")), None)
        return None

    def read_last_working_directory(self, path: Path) -> str | None:
        with suppress(ReviewError):
            return log_files.find_last_string(log_files.read_tail(path, _TAIL_BYTES), "cwd")
        return None

    def iter_subagent_files(self, path: Path, subagent_id: str) -> Iterator[Path]:
        yield path.with_name(f"{subagent_id}.jsonl")
        # From a subagent's log, this finds its session's.
        yield _find_session_directory(path).with_name(f"{subagent_id}.jsonl")
        yield from path.with_suffix("").glob(f"subagents/**/{subagent_id}.jsonl")

    def list_subagent_ids(self, path: Path) -> list[str]:
        """Return the session's subagents. No call names one that was interrupted or still runs."""
        names = (file.stem for file in path.with_suffix("").glob("subagents/**/agent-*.jsonl"))
        return sorted(filter(_SUBAGENT_ID.fullmatch, names))


def _is_message_record(record: Json) -> bool:
    return isinstance(record, dict) and "parentUuid" in record and "sessionId" in record


def encode_directory_name(project: Path) -> str:
    """Return the name of the directory in which Claude Code stores the logs of `project`."""
    path = unicodedata.normalize("NFC", str(project))
    # JavaScript counts in UTF-16, where an emoji is two characters.
    name = re.sub(r"[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", path)
    return name[:_MAX_DIRECTORY_NAME_LENGTH]


def _find_session_directory(path: Path) -> Path:
    """Return the parent of the enclosing `subagents` directory, or `path` without suffixes."""
    ancestors = (directory.parent for directory in path.parents if directory.name == "subagents")
    return next(ancestors, path.with_name(path.name.partition(".")[0]))


def _describe_history_start(
    path: Path, first: dict[str, Json], session_id: Json
) -> HistoryStart | None:
    """Return the `HistoryStart` of the record `first`; None unless it has a UUID and a time.

    Only a UUID proves that another log has a copy of the same record.
    """
    uuid, time = to_text(first.get("uuid")), parse_instant(first.get("timestamp"))
    if time is None or not _UUID.fullmatch(uuid) or first.get("isSidechain"):
        return None
    is_copy, created = "forkedFrom" in first or first["sessionId"] != session_id, 0
    with suppress(OSError):
        created = files.read_creation_time(path)
    return HistoryStart(time, is_copy, not 0 < created < time + _CREATION_DELAY_NANOSECONDS)


def _find_session_id(path: Path, tail: bytes) -> str | None:
    """Return the ID from the file name or from `tail`: a resumed log starts with an older ID."""
    name = path.name.partition(".")[0]
    return name if _UUID.fullmatch(name) else log_files.find_last_string(tail, "sessionId")


def _find_parent_session_id(path: Path, first: dict[str, Json]) -> Json:
    """Return the UUID directory name above `subagents`, or else the `sessionId` of `first`."""
    ancestor_names = (
        directory.parent.name for directory in path.parents if directory.name == "subagents"
    )
    return next(filter(_UUID.fullmatch, ancestor_names), first["sessionId"])


def _read_subagent_description(path: Path) -> Json:
    """Return the `description` in the `.meta.json` file beside `path`, or None."""
    data = files.read_file(path.with_suffix(".meta.json")).data
    return get_nested(log_files.decode_line(data, "", []), "description")


def _find_summary(path: Path, head_records: list[dict[str, Json]], tail: bytes) -> Json:
    """Return the last summary whose `leafUuid` is in `path`. Many summarize other sessions."""
    lines = tail.split(b"\n") if b'"leafUuid"' in tail else []
    tail_records = (log_files.decode_line(line, "", []) for line in lines if b'"summary"' in line)
    summaries = [r for r in chain(head_records, tail_records) if get_nested(r, "type") == "summary"]
    if not summaries:
        return None
    with log_files.open_log(path) as file:
        data = file.read_bytes()
    for record in reversed(summaries):
        if re.search(rb'"uuid": ?' + re.escape(exact_json.dumps(record.get("leafUuid"))), data):
            return record.get("summary")
    return None


def _iter_title_candidates(messages: list[dict[str, Json]]) -> Iterator[str]:
    """Yield the prompts, then the slash commands from last to first, then the answers."""
    session = ClaudeSessionBuilder()
    for record in messages:
        with session.capture_parse_errors(record, ""):
            session.consume_record(record)
    texts = [
        (entry.kind, extract_text(next(iter(entry.fields.values()), "")))
        for entry in session.entries
    ]
    yield from (claude_input.extract_title(text) for kind, text in texts if kind == "user")
    for entry in reversed(session.entries):
        yield claude_input.format_command(extract_text(entry.fields.get("content")))
    yield from (text for kind, text in texts if kind == "assistant")
