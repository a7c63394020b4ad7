"""Discovers OpenCode's databases, and lists the sessions of a database or of an export."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import session_files
from jp_review.sources.readers.log import HistoryStart, Log, choose_title, sanitize_id
from jp_review.sources.readers.log_entry import get_nonempty_text
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.reader import Reader
from jp_review.sources.readers.record_locator import FileChangedError, RecordLocator, locate_records
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.transcript.tools import Toolset
from jp_review.user.directories import UserDirectories
lazy from jp_review.sources.readers import opencode_database, opencode_session, sqlite_access
lazy from jp_review.sources.readers.agent_tools import build_opencode_toolset
lazy from jp_review.sources.readers.opencode_database import SessionRow

AGENT = "opencode"

_SESSION_PREFIX = "ses_"


class OpenCodeReader(Reader):
    agent = AGENT
    is_multi_project = True
    magic_number = b"SQLite format 3\0"

    @cached_property
    def toolset(self) -> Toolset:  # type: ignore[override]
        return build_opencode_toolset()

    def matches_record(self, value: Json) -> bool:
        session_id = get_nonempty_text(get_nested(value, "info", "id"))
        if session_id is None or not isinstance(messages := value.get("messages"), list):
            return False
        if not messages:
            return session_id.startswith(_SESSION_PREFIX)
        return bool(get_nested(messages[0], "info", "role")) and "parts" in messages[0]

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        """Yield the session of each export in `path`."""
        for position, record in enumerate(records):
            if not self.matches_record(record.value):
                problems.append(f"{path}, record {position + 1} is skipped: it is not an export.")
            elif record.value["messages"]:
                locator = locate_records(path, [record])
                log = _build_log(
                    path, _build_session_row(record.value), partial(_read_export, locator)
                )
                yield replace(log, revision=locator.digest, position=position)

    def scan_binary_file(self, path: Path, problems: list[str]) -> Iterator[Log] | None:
        try:
            sessions = opencode_database.list_sessions(path)
        except FileChangedError:
            sessions = opencode_database.list_sessions(path)
        return None if sessions is None else _iter_database_logs(path, sessions)

    def rescan_log(self, log: Log) -> Log | None:
        """Query one session: while OpenCode runs, every listing of its database is soon stale."""
        if not log.other_files:
            return None
        with suppress(ReviewError):
            signature = files.get_file_signature(log.path)
            wal_signatures = {str(path): files.get_file_signature(path) for path in log.other_files}
            is_settled = all(s.is_stable for s in (signature, *wal_signatures.values()) if s)
            sessions = opencode_database.list_sessions(log.path, log.id)
            for current in _iter_database_logs(log.path, sessions or []):
                settled_signature = signature if is_settled else None
                return replace(
                    current, file_signature=settled_signature, other_signatures=wal_signatures
                )
        return None

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        """Return the databases: their directory also has a git repository for each project."""
        database = user.opencode_database
        channels = (
            Path(entry.path)
            for entry in files.list_directory(database.parent)
            if entry.name.startswith("opencode-") and entry.name.endswith(".db")
        )
        return list(dict.fromkeys([database, *channels]))

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterator[Path]:
        return filter(Path.is_file, self.list_log_directories(user, roots))

    def may_contain_conversation(self, path: Path, conversation_id: str) -> bool:
        return not conversation_id or conversation_id.startswith(_SESSION_PREFIX)

    def iter_subagent_files(self, path: Path, subagent_id: str) -> Iterator[Path]:
        """Yield the export beside `path` that is named after the subagent."""
        entries = files.list_directory(path.parent)
        return (Path(entry.path) for entry in entries if subagent_id in entry.name)

    def build_resume_command(self, session_id: str) -> list[str] | None:
        return (
            ["opencode", "--session", session_id]
            if session_files.is_native_id(session_id)
            else None
        )


def _iter_database_logs(path: Path, sessions: list[SessionRow]) -> Iterator[Log]:
    other_files = (sqlite_access.get_wal_path(path),)
    for session in sessions:
        yield _build_log(
            path, session, partial(_read_database_session, path, session.id), other_files
        )


def _build_session_row(export: dict[str, Json]) -> SessionRow:
    """Build the `SessionRow` of an exported session, which must have a message."""
    info, first, last = export["info"], export["messages"][0], export["messages"][-1]
    return SessionRow(
        info["id"],
        info.get("parentID"),
        info.get("directory"),
        info.get("title"),
        get_nested(info, "time", "created"),
        get_nested(info, "time", "updated"),
        get_nested(first, "info", "time", "created"),
        get_nested(last, "info", "time", "created"),
        first["parts"],
    )


def _build_log(
    path: Path,
    session: SessionRow,
    read_entries: Callable[[], TranscriptBuilder],
    other_files: tuple[Path, ...] = (),
) -> Log:
    title = get_nonempty_text(session.title) or ""
    is_placeholder = title.startswith(opencode_database.DEFAULT_TITLE_PREFIXES)
    prompts = [
        get_nested(part, "text")
        for part in session.first_parts or ()
        if not get_nested(part, "synthetic")
    ]
    times = (
        session.created_at,
        session.updated_at,
        session.first_message_at,
        session.last_message_at,
    )
    created_at, updated_at, first_at, last_at = (
        time * 10**6 if type(time) is int else 0 for time in times
    )
    # A fork copies its messages with their times, so it is newer than its first message.
    start = HistoryStart(first_at, is_copy=False, is_in_later_file=created_at > first_at)
    return Log(
        sanitize_id(AGENT, session.id),
        AGENT,
        path,
        choose_title(*([*prompts, title] if is_placeholder else [title, *prompts])),
        read_entries,
        last_active=max(updated_at, last_at),
        parent=sanitize_id(AGENT, session.parent_id) if session.parent_id else None,
        working_directory=get_nonempty_text(session.directory),
        other_files=other_files,
        history_start=start if first_at and not session.parent_id else None,
    )


def _read_export(locator: RecordLocator) -> TranscriptBuilder:
    return opencode_session.read_session(locator.read_value(), [])


def _read_database_session(path: Path, session_id: str) -> TranscriptBuilder:
    problems: list[str] = []
    session = opencode_database.read_session(path, session_id, problems)
    return opencode_session.read_session(session, problems)
