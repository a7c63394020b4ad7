"""Discovers pi's session logs, and lists one without reading its entries."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from jp_review.core.exact_json import Json
from jp_review.sources.readers import session_files
from jp_review.sources.readers.log import Log, choose_title, sanitize_id
from jp_review.sources.readers.log_entry import get_nonempty_text
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.reader import Reader
from jp_review.transcript.tools import Toolset
from jp_review.user.directories import UserDirectories
lazy from jp_review.sources.readers.agent_tools import build_pi_toolset
lazy from jp_review.sources.readers.pi_session import PiSessionBuilder


class PiReader(Reader):
    agent = "pi"
    is_incremental = True

    @cached_property
    def toolset(self) -> Toolset:  # type: ignore[override]
        return build_pi_toolset()

    def matches_record(self, value: Json) -> bool:
        return (
            isinstance(value, dict)
            and value.get("type") == "session"
            and value.keys() >= {"id", "cwd", "timestamp"}
        )

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        values = (record.value for record in records)
        header = next(filter(self.matches_record, values))
        if (message := session_files.find_first_message(PiSessionBuilder(), values)) is None:
            return
        names = [
            record.get("name")
            for record in session_files.iter_marked_records(path, b'"session_info"')
            if record.get("type") == "session_info"
        ]
        is_fork = bool(header.get("parentSession") or header.get("branchedFrom"))
        yield Log(
            sanitize_id(self.agent, header["id"]),
            self.agent,
            path,
            choose_title(*names[-1:], message.text),
            PiSessionBuilder,
            is_append_only=True,
            last_active=session_files.read_last_timestamp(path),
            working_directory=get_nonempty_text(header["cwd"]),
            history_start=session_files.describe_history_start(message, is_fork=is_fork),
        )

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        """Return the project's directories, or the one that the user set for all sessions."""
        if any(user.pi_sessions.glob("*.jsonl")):
            return [user.pi_sessions]
        return session_files.list_named_directories(user.pi_sessions, roots)

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterator[Path]:
        directories = session_files.iter_project_directories(
            user.pi_sessions, roots, "*.jsonl", is_in_project
        )
        for directory in (user.pi_sessions, *directories):
            yield from session_files.list_log_files(directory)

    def read_working_directory(self, path: Path) -> str | None:
        return get_nonempty_text(session_files.read_header_record(path).get("cwd"))

    def build_resume_command(self, session_id: str) -> list[str] | None:
        return ["pi", "--session", session_id] if session_files.is_native_id(session_id) else None
