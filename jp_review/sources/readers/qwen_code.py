"""Discovers Qwen Code's session logs, and lists one without reading its entries."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import session_files
from jp_review.sources.readers.log import Log, choose_title, sanitize_id
from jp_review.sources.readers.log_entry import get_nonempty_text
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.reader import Reader
from jp_review.transcript.tools import Toolset
from jp_review.user.directories import UserDirectories
lazy from jp_review.sources.readers.agent_tools import build_gemini_toolset
lazy from jp_review.sources.readers.qwen_session import QwenSessionBuilder


def is_qwen_record(value: Json) -> bool:
    """Return whether `value` is Qwen Code's. Claude Code's records have the same envelope."""
    if not (isinstance(value, dict) and "parentUuid" in value and "sessionId" in value):
        return False
    # Every record of Claude Code has `userType`.
    is_system_record = value.get("type") == "system" and "userType" not in value
    return get_nested(value, "message", "parts") is not None or (
        is_system_record
        and ("systemPayload" in value or to_text(value.get("version")).startswith("0."))
    )


class QwenCodeReader(Reader):
    agent = "qwen-code"
    is_incremental = True

    @cached_property
    def toolset(self) -> Toolset:  # type: ignore[override]
        return build_gemini_toolset()

    def matches_record(self, value: Json) -> bool:
        return is_qwen_record(value)

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        values = (record.value for record in records)
        first = next(filter(is_qwen_record, values))
        message = session_files.find_first_message(QwenSessionBuilder(), chain([first], values))
        if message is None:
            return
        session_id = sanitize_id("qwen", first["sessionId"])
        subagents_directory = _find_subagents_directory(path, session_id)
        titles = [
            get_nested(record, "systemPayload", "customTitle")
            for record in session_files.iter_marked_records(path, b'"custom_title"')
        ]
        agent_id = get_nonempty_text(first.get("agentId")) if first.get("isSidechain") else None
        metadata = session_files.read_first_record(path.with_suffix(".meta.json"))
        parent_id = session_id if agent_id else None
        if parent_agent_id := metadata.get("parentAgentId"):
            parent_id = session_files.build_subagent_id(session_id, parent_agent_id)
        model = metadata.get("model") or get_nested(metadata, "persistedCliFlags", "model")
        yield Log(
            session_files.build_subagent_id(session_id, agent_id) if agent_id else session_id,
            self.agent,
            path,
            choose_title(metadata.get("description"), *reversed(titles), message.text),
            partial(QwenSessionBuilder, subagents_directory, get_nonempty_text(model)),
            is_append_only=True,
            last_active=session_files.read_last_timestamp(path),
            parent=parent_id,
            own_id=agent_id,
            working_directory=get_nonempty_text(first.get("cwd")),
            other_files=(path.with_suffix(".meta.json"),) if agent_id else (subagents_directory,),
            history_start=None
            if agent_id
            else session_files.describe_history_start(message, is_fork="forkedFrom" in first),
        )

    def is_bookkeeping_file(self, path: Path) -> bool:
        return path.name.endswith((".meta.json", ".runtime.json"))

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        return session_files.list_named_directories(user.qwen_code / "projects", roots)

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterator[Path]:
        for directory in session_files.iter_project_directories(
            user.qwen_code / "projects", roots, "chats/*.jsonl", is_in_project
        ):
            yield from directory.glob("chats/**/*.jsonl")
            yield from directory.glob("subagents/*/*.jsonl")

    def may_contain_conversation(self, path: Path, conversation_id: str) -> bool:
        prefix = session_files.SUBAGENT_PREFIX
        is_subagent = conversation_id.startswith(prefix) and path.name.startswith(prefix)
        return is_subagent or conversation_id in path.name

    def read_working_directory(self, path: Path) -> str | None:
        return get_nonempty_text(session_files.read_header_record(path).get("cwd"))

    def iter_subagent_files(self, path: Path, subagent_id: str) -> list[Path]:
        session_id = sanitize_id("qwen", session_files.read_header_record(path).get("sessionId"))
        return session_files.list_log_files(_find_subagents_directory(path, session_id))

    def build_resume_command(self, session_id: str) -> list[str] | None:
        return ["qwen", "--resume", session_id] if session_files.is_native_id(session_id) else None


def _find_subagents_directory(path: Path, session_id: str) -> Path:
    """Return the directory with the subagents of `session_id`, to which the log `path` belongs."""
    projects = (p.parent for p in path.parents[:2] if p.name in ("chats", "subagents"))
    return next(projects, path.parent) / "subagents" / session_id
