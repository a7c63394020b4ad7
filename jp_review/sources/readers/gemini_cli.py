"""Discovers Gemini CLI's session logs, and lists one without keeping its entries."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path

from jp_review.core import files
from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.core.times import parse_instant
from jp_review.sources.readers import log_files, session_files
from jp_review.sources.readers.log import Log, choose_title, sanitize_id
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.reader import Reader
from jp_review.transcript.tools import Toolset
from jp_review.user.directories import UserDirectories
lazy from jp_review.sources.readers import gemini_projects
lazy from jp_review.sources.readers.agent_tools import build_gemini_toolset
lazy from jp_review.sources.readers.gemini_session import GeminiSessionBuilder, read_session_files

_SESSION_PREFIX = "session-"
# A file name ends with this many characters of the session ID.
_SHORT_ID_LENGTH = 8


class GeminiCliReader(Reader):
    agent = "gemini-cli"
    is_incremental = True

    @cached_property
    def toolset(self) -> Toolset:  # type: ignore[override]
        return build_gemini_toolset()

    def matches_record(self, value: Json) -> bool:
        return isinstance(value, dict) and "sessionId" in value and "projectHash" in value

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        values = (record.value for record in records)
        header = next(filter(self.matches_record, values))
        is_subagent = header.get("kind") == "subagent"
        segments = [path] if is_subagent else _list_segments(path, header["sessionId"])
        session = chain([header], values)
        if segments != [path]:
            session = chain.from_iterable(log_files.iter_values(file, []) for file in segments)
        message = session_files.find_first_message(
            GeminiSessionBuilder(), _split_documents(session)
        )
        if message is None:
            return
        is_append_only = "messages" not in header and segments == [path]
        session_id, parent_id = sanitize_id("gemini", header["sessionId"]), None
        if is_subagent and path.name.startswith(_SESSION_PREFIX):
            # Older releases give a subagent the ID of its parent.
            subagent_id = session_files.build_subagent_id(session_id, header.get("startTime"))
            session_id, parent_id = subagent_id, session_id
        elif is_subagent and path.parent.parent.name == "chats":
            parent_id = sanitize_id("gemini", path.parent.name)
        last_header = (
            header if segments[-1] == path else session_files.read_first_record(segments[-1])
        )
        metadata = last_header if "messages" in last_header else _read_metadata(segments[-1])
        # A subagent's summary is its result.
        summary = None if is_subagent else metadata.get("summary")
        is_fork = session_files.is_later_than(header.get("startTime"), message)
        yield Log(
            session_id,
            self.agent,
            path,
            choose_title(summary, message.text),
            GeminiSessionBuilder if is_append_only else partial(read_session_files, segments),
            is_append_only=is_append_only,
            last_active=parse_instant(metadata.get("lastUpdated")) or 0,
            parent=parent_id,
            working_directory=self.read_working_directory(path),
            other_files=tuple(segment for segment in segments if segment != path),
            history_start=None
            if is_subagent
            else session_files.describe_history_start(message, is_fork=is_fork),
        )

    def is_bookkeeping_file(self, path: Path) -> bool:
        return path.name == "projects.json" and path.parent.name == ".gemini"

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        return _list_chat_directories(
            user, roots, lambda directory: any(map(Path(directory).is_relative_to, roots))
        )

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterator[Path]:
        for directory in _list_chat_directories(user, roots, is_in_project):
            yield from _iter_session_files(directory)

    def may_contain_conversation(self, path: Path, conversation_id: str) -> bool:
        is_subagent = conversation_id.startswith(session_files.SUBAGENT_PREFIX)
        return is_subagent or conversation_id[:_SHORT_ID_LENGTH] in path.name

    def read_working_directory(self, path: Path) -> str | None:
        chats = next((parent for parent in path.parents[:2] if parent.name == "chats"), None)
        return None if chats is None else gemini_projects.find_working_directory(chats.parent)

    def iter_subagent_files(self, path: Path, subagent_id: str) -> Iterator[Path]:
        chats = path.parent.parent if path.parent.parent.name == "chats" else path.parent
        return (file for file in _iter_session_files(chats) if file.stem == subagent_id)

    def list_subagent_ids(self, path: Path) -> list[str]:
        """Return the session's subagents. A call names one only after it has finished."""
        session_id = sanitize_id("gemini", session_files.read_first_record(path).get("sessionId"))
        subagent_files = _iter_session_files(path.parent / session_id)
        return sorted({sanitize_id("gemini", file.stem) for file in subagent_files})

    def build_resume_command(self, session_id: str) -> list[str] | None:
        return (
            ["gemini", "--resume", session_id] if session_files.is_native_id(session_id) else None
        )


def _list_chat_directories(
    user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
) -> list[Path]:
    """Return the `chats` directories of the project. The macOS sandbox writes under `.cache`."""
    parents = user.gemini_home / ".gemini/tmp", user.gemini_home / ".cache/.gemini/tmp"
    if not (directories := [*session_files.list_subdirectories(parent) for parent in parents]):
        return []
    gemini_projects.register_paths(roots)
    return [
        directory / "chats"
        for directory in directories
        if is_in_project(gemini_projects.find_working_directory(directory) or "")
    ]


def _iter_session_files(chats: Path) -> Iterator[Path]:
    """Yield the sessions in `chats`, and the subagents in its subdirectories."""
    for entry in files.list_directory(chats):
        for child in files.list_directory(Path(entry.path)) if entry.is_dir() else [entry]:
            if child.name.endswith((".json", ".jsonl")):
                yield Path(child.path)


def _split_documents(records: Iterable[Json]) -> Iterator[Json]:
    """Yield `records` with each document replaced by its messages, so that a reader can stop."""
    for record in records:
        messages = get_nested(record, "messages")
        yield from messages if isinstance(messages, list) else [record]


def _read_metadata(path: Path) -> dict[str, Json]:
    """Return the last `summary` and `lastUpdated` that the JSON Lines file `path` sets."""
    records = session_files.iter_marked_records(path, b'"summary":')
    summaries = [get_nested(record, "$set", "summary") for record in records]
    return {
        "summary": next(filter(None, reversed(summaries)), None),
        "lastUpdated": log_files.find_last_string(log_files.read_tail(path), "lastUpdated"),
    }


def _list_segments(path: Path, session_id: Json) -> list[Path]:
    """Return `path` and the other files of `session_id` beside it, oldest first.

    Resuming a JSON document copies it to JSON Lines, and older releases start a file when they
    compact.
    """
    signature = files.get_file_signature(path.parent)
    group_files = _group_by_short_id if signature and signature.is_stable else _group_uncached
    siblings = group_files(path.parent, signature).get(_get_short_id(path.name), ())

    def is_segment(sibling: Path) -> bool:
        header = session_files.read_first_record(sibling)
        return header.get("sessionId") == session_id and header.get("kind") != "subagent"

    return sorted([path, *(file for file in siblings if file != path and is_segment(file))])


def _get_short_id(file_name: str) -> str:
    """Return the session ID fragment that ends the stem of `file_name`."""
    return file_name.partition(".")[0][-_SHORT_ID_LENGTH:]


def _group_uncached(
    directory: Path, signature: files.FileSignature | None
) -> dict[str, list[Path]]:
    """Return the session files of `directory` by short ID. `signature` is only a cache key."""
    groups = defaultdict(list)
    for entry in files.list_directory(directory):
        if entry.name.startswith(_SESSION_PREFIX) and entry.name.endswith((".json", ".jsonl")):
            groups[_get_short_id(entry.name)].append(Path(entry.path))
    return groups


_group_by_short_id = lru_cache(maxsize=16)(_group_uncached)
