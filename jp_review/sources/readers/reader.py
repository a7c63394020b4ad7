"""The interface that each log format implements. `core.reader_registry` lists the formats."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from jp_review.core.exact_json import Json
from jp_review.core.reader_registry import import_readers
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_files import LogRecord
from jp_review.transcript.tools import Toolset
from jp_review.user.directories import UserDirectories


class Reader(Protocol):
    """Detects and lists the files of one format. A subclass is stateless and inherits defaults."""

    agent: str
    """Equal to its `ReaderSpec.agent`."""
    toolset: Toolset | None = None
    """What the agent's tools mean; None for the common table."""
    is_fallback: bool = False
    """Whether it matches so broadly that every other reader is tried first."""
    is_incremental: bool = False
    """Whether a file is one session that grows by lines: see `Log.is_append_only`."""
    is_multi_project: bool = False
    """Whether a file has sessions of many projects, so that `Log.working_directory` selects."""
    file_suffixes: tuple[str, ...] = ()
    """The suffixes of its files, besides those of JSON and JSON Lines."""
    magic_number: bytes | None = None
    """The first bytes of the files that `scan_binary_file` reads."""

    @abstractmethod
    def matches_record(self, value: Json) -> bool:
        """Return whether `value`, one of the first records of a file, identifies this format."""

    @abstractmethod
    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        """Yield each conversation in `path`, and append a warning to `problems` for skipped data.

        `records` starts at the first record of the file. A `Log` must not refer to a decoded
        record: it keeps a `RecordLocator`, and reads the record again when it is opened.
        """

    def scan_binary_file(self, path: Path, problems: list[str]) -> Iterator[Log] | None:
        """Like `iter_logs`, for a file with `magic_number`. Return None for another format."""
        return None

    def rescan_log(self, log: Log) -> Log | None:
        """Return the current version of `log`, if that needs no scan of its whole file."""
        return None

    def is_bookkeeping_record(self, value: Json) -> bool:
        """Return whether a file that has only records like `value` is an empty log."""
        return False

    def is_bookkeeping_file(self, path: Path) -> bool:
        """Return whether `path` is an index or a result file that accompanies the logs."""
        return False

    def list_log_directories(self, user: UserDirectories, roots: Sequence[Path]) -> list[Path]:
        """Return the directories and files to watch for the logs of the project in `roots`."""
        return []

    def iter_candidate_files(
        self, user: UserDirectories, roots: Sequence[Path], is_in_project: Callable[[str], bool]
    ) -> Iterable[Path]:
        """Yield the logs that may belong to the project. Their working directories decide."""
        return ()

    def may_contain_conversation(self, path: Path, conversation_id: str) -> bool:
        """Return whether the candidate `path` could have `conversation_id`, without reading it."""
        return conversation_id in path.name

    def read_working_directory(self, path: Path) -> str | None:
        """Return the directory in which the session in `path` started."""
        return None

    def read_last_working_directory(self, path: Path) -> str | None:
        """Return the last working directory in the log, or None if it is not known."""
        return None

    def iter_subagent_files(self, path: Path, subagent_id: str) -> Iterable[Path]:
        """Yield the files that could hold a subagent of the session in `path`."""
        return ()

    def list_subagent_ids(self, path: Path) -> list[str]:
        """Return the subagents stored with the session in `path`, whether or not it names them."""
        return []

    def build_resume_command(self, session_id: str) -> list[str] | None:
        """Return the arguments that resume `session_id` in its working directory, if any do."""
        return None


def load_readers(agent: str | None = None) -> list[Reader]:
    """Return the readers in the order of format detection; with `agent`, only that agent's."""
    readers: list[Reader] = import_readers(agent)
    return sorted(readers, key=lambda reader: reader.is_fallback)
