"""Discovers Codex rollouts, and lists one without reading its entries."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from jp_review.core import files
from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import log_files
from jp_review.sources.readers.codex_rollout import RolloutBuilder, is_bare_header
from jp_review.sources.readers.log import Log, choose_title, sanitize_id
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.message_parts import extract_text, get_role
from jp_review.sources.readers.reader import Reader
from jp_review.transcript.tools import (
    COMMAND_FAILURE_PATTERNS,
    COMMON_TOOLS,
    SEARCH_TOOL,
    SHELL_TOOL,
    Tool,
    Toolset,
    compile_failure_pattern,
)
from jp_review.user.directories import UserDirectories

AGENT = "codex"

_HEADER_RECORD_LIMIT = 60
_SESSION_DIRECTORIES = ("sessions", "archived_sessions")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_FILE_NAME = re.compile(rf"({_UUID})(_{_UUID})?\.jsonl")
_WORKING_DIRECTORY = re.compile(r"(?:<cwd>|Current working directory: )([^<\n]+)")
_TURN_CONTEXT = re.compile(rb'"type": ?"turn_context".*')

_OUTPUT_HEADER = r"(?:(?:[A-Z].*\n){1,6}?Output:\n+)?(?:Exit code: \d+\n)?"
_EXEC_TOOL = SHELL_TOOL._replace(patch="cmd", preamble=_OUTPUT_HEADER)
# In code mode, a script calls the tools and prints what they return.
_SCRIPT_TOOL = Tool(
    file=(),
    patch="input",
    preamble=_OUTPUT_HEADER,
    failures=(
        *COMMAND_FAILURE_PATTERNS,
        compile_failure_pattern(r'(?:"exit_code":|^Exit code:) ?(-?[1-9]\d*)', r"exit \1"),
    ),
    inner_command=r"""\bcmd"?: ?["`]((?<=")(?:[^"\\]|\\.)*|[^`]*)""",
)

_TOOLSET: Toolset = {
    **dict.fromkeys(("exec_command", "shell", "shell_command", "local_shell"), _EXEC_TOOL),
    "exec": _SCRIPT_TOOL,
    "wait": _SCRIPT_TOOL._replace(waits_for="cell_id"),
    **dict.fromkeys(("web_search", "tool_search"), SEARCH_TOOL),
    # A subagent that started is reported as JSON.
    "spawn_agent": Tool(failures=(compile_failure_pattern(r"\A[^{\s].*"),)),
    "request_user_input": Tool(waits_for_user=True),
    "write_stdin": Tool(waits_for="session_id", preamble=_OUTPUT_HEADER),
    "apply_patch": COMMON_TOOLS["apply_patch"]._replace(preamble=_OUTPUT_HEADER),
}


class CodexReader(Reader):
    agent = AGENT
    toolset = _TOOLSET
    is_incremental = True

    def matches_record(self, value: Json) -> bool:
        if not isinstance(value, dict):
            return False
        if "payload" in value:
            return value.get("type") in ("session_meta", "response_item", "turn_context")
        return is_bare_header(value) or value.get("record_type") == "state"

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        segments = _list_segments(path)
        rollout, first_record = RolloutBuilder(), None
        for record in log_files.iter_head_records(segments[0], _HEADER_RECORD_LIMIT):
            first_record = first_record or record
            with rollout.capture_parse_errors(record, ""):
                rollout.consume_record(record)
            if rollout.first_prompt:
                break
        if first_record is None:
            return
        header, name_match = rollout.header, _FILE_NAME.search(path.name)
        thread_id = sanitize_id(
            "codex", header.get("id") or (name_match[1] if name_match else first_record)
        )
        spawn = get_nested(header, "source", "subagent", "thread_spawn")
        parent = (
            get_nested(spawn, "parent_thread_id")
            or header.get("parent_thread_id")
            or header.get("forked_from_id")
        )
        logged_names = b"".join(log_files.find_lines(file, b'"thread_name"') for file in segments)
        names = (
            _load_thread_names(path).get(thread_id),
            log_files.find_last_string(logged_names, "thread_name"),
        )
        log = Log(
            thread_id,
            AGENT,
            segments[-1],
            choose_title(
                *names,
                rollout.first_prompt,
                get_nested(spawn, "agent_path"),
                get_nested(spawn, "agent_nickname"),
            ),
            partial(RolloutBuilder, partial(_read_base_history, path)),
            is_append_only=True,
            last_active=log_files.find_last_timestamp(log_files.read_tail(segments[-1])),
            parent=sanitize_id("codex", parent) if parent else None,
            is_fork=bool(header.get("forked_from_id"))
            and not (get_nested(header, "source", "subagent") or header.get("parent_thread_id")),
            working_directory=to_text(header["cwd"])
            if header.get("cwd")
            else self.read_working_directory(path),
            other_files=tuple(segments[:-1]),
            earlier_segments=tuple(segments[:-1]),
        )
        yield log
        if name_match and name_match[2]:
            # In stored format 2, each later segment was a conversation, and notes can name it.
            segment = replace(log, id=thread_id + name_match[2], path=path, parent=thread_id)
            yield replace(segment, earlier_segments=(), is_superseded=True, is_fork=False)

    def is_bookkeeping_file(self, path: Path) -> bool:
        return path.name == "session_index.jsonl"

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        return [user.codex / directory for directory in _SESSION_DIRECTORIES]

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterator[Path]:
        """Yield every rollout: Codex does not group them by project."""
        for directory in self.list_log_directories(user, roots):
            yield from directory.glob("**/rollout-*.jsonl*")

    def read_working_directory(self, path: Path) -> str | None:
        for record in log_files.iter_head_records(path, _HEADER_RECORD_LIMIT):
            if directory := get_nested(record, "payload", "cwd") or record.get("cwd"):
                return to_text(directory)
            if get_role(record) == "user" and (
                match := _WORKING_DIRECTORY.search(extract_text(record.get("content")))
            ):
                return match[1].strip()
        return None

    def read_last_working_directory(self, path: Path) -> str | None:
        contexts = [] if path.suffix == ".zst" else _TURN_CONTEXT.findall(log_files.read_tail(path))
        return log_files.find_last_string(contexts[-1], "cwd") if contexts else None

    def iter_subagent_files(self, path: Path, subagent_id: str) -> Iterator[Path]:
        return _iter_thread_files(path, subagent_id)

    def build_resume_command(self, session_id: str) -> list[str] | None:
        return ["codex", "resume", session_id] if re.fullmatch(_UUID, session_id) else None


def _find_codex_home(path: Path) -> Path | None:
    """Return the parent of the sessions directory that contains `path`, or None."""
    return next(
        (parent.parent for parent in path.parents if parent.name in _SESSION_DIRECTORIES), None
    )


def _iter_thread_files(path: Path, thread_id: str) -> Iterator[Path]:
    """Yield the thread's rollouts beside `path`, then in the Codex home; they may repeat."""
    pattern = f"rollout-*{thread_id}.jsonl*"
    yield from path.parent.glob(pattern)
    if home := _find_codex_home(path):
        yield from (
            file for directory in _SESSION_DIRECTORIES for file in (home / directory).rglob(pattern)
        )


def _list_segments(path: Path) -> list[Path]:
    """Return the files of the thread in `path`, oldest first. Each revert starts a new file."""
    if (name_match := _FILE_NAME.search(path.name)) is None:
        return [path]
    pattern, home = f"rollout-*{name_match[1]}*.jsonl*", _find_codex_home(path)
    candidates = [*path.parent.glob(pattern)]
    if home and name_match[2]:
        candidates += (
            file for directory in _SESSION_DIRECTORIES for file in (home / directory).rglob(pattern)
        )
    # An uncompressed file takes precedence over its compressed copy.
    segments = {
        match[2] or "": file
        for file in [*sorted(candidates, key=lambda file: -len(file.name)), path]
        if (match := _FILE_NAME.search(file.name)) and match[1] == name_match[1]
    }
    return [segments[suffix] for suffix in sorted(segments)]


def _read_base_history(path: Path, base: Json) -> Iterator[dict[str, Json]]:
    """Yield the records of the parent thread that the `history_base` of a fork names."""
    thread_id, end_ordinal = (
        to_text(get_nested(base, "thread_id")),
        get_nested(base, "end_ordinal_exclusive"),
    )
    parent = (
        next(_iter_thread_files(path, thread_id), None) if re.fullmatch(_UUID, thread_id) else None
    )
    for segment in _list_segments(parent) if parent else ():
        for record in log_files.iter_head_records(segment, sys.maxsize):
            ordinal = record.get("ordinal")
            if not (
                isinstance(ordinal, int) and isinstance(end_ordinal, int) and ordinal >= end_ordinal
            ):
                yield record


def _load_thread_names(path: Path) -> dict[str, Json]:
    """Return the names in `session_index.jsonl` of the Codex home of `path`; empty if none."""
    home = _find_codex_home(path)
    index_file = home and home / "session_index.jsonl"
    signature = index_file and files.get_file_signature(index_file)
    return _read_session_index(index_file, signature) if index_file and signature else {}


@lru_cache(maxsize=2)
def _read_session_index(index_file: Path, signature: files.FileSignature) -> dict[str, Json]:
    """Return thread names by ID. `signature` is only part of the cache key."""
    rows = (record.value for record in log_files.iter_line_records(index_file, []))
    return {to_text(get_nested(row, "id")): get_nested(row, "thread_name") for row in rows}
