"""Discovery and listing of the coding agents that write one JSON Lines file for each session."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.times import parse_instant
from jp_review.sources.readers import log_files
from jp_review.sources.readers.log import HistoryStart, sanitize_id
from jp_review.sources.readers.log_entry import get_nonempty_text
from jp_review.sources.readers.transcript_builder import TranscriptBuilder

SUBAGENT_PREFIX = "agent"

_SAMPLE_FILE_COUNT = 2


class FirstMessage(NamedTuple):
    text: str
    timestamp: str | None


def build_subagent_id(session_id: Json, local_id: Json) -> str:
    """Return the ID of a subagent whose `local_id` is unique only within `session_id`."""
    return sanitize_id(SUBAGENT_PREFIX, [session_id, local_id])


def is_native_id(conversation_id: str) -> bool:
    """Return False for a digest from `sanitize_id`, which the agent does not know."""
    return not re.fullmatch(r"[a-z]+-[0-9a-f]{14,}", conversation_id)


def read_first_record(path: Path) -> dict[str, Json]:
    """Return the first record of `path`; an empty one if the file is empty or unreadable."""
    with suppress(ReviewError):
        record = next(log_files.iter_values(path, []), None)
        return record if isinstance(record, dict) else {}
    return {}


def read_header_record(path: Path) -> dict[str, Json]:
    """Like `read_first_record` for JSON Lines, and reads only one buffer."""
    with suppress(ReviewError):
        return next(log_files.iter_head_records(path, 1), {})
    return {}


def iter_marked_records(path: Path, *markers: bytes) -> Iterator[dict[str, Json]]:
    """Yield the records of the lines that contain one of `markers`, and decode no other line."""
    with log_files.open_log(path) as file:
        for line in file.iter_lines():
            if any(map(line.__contains__, markers)):
                yield from (
                    r for r in log_files.decode_records(line, "", []) if isinstance(r, dict)
                )


def find_first_message(builder: TranscriptBuilder, records: Iterable[Json]) -> FirstMessage | None:
    """Feed `records` to `builder` up to the first prompt, answer or call, and return that.

    Return None for an empty session. One with unknown records is not empty.
    """
    for record in records:
        start = len(builder.entries)
        with builder.capture_parse_errors(record, ""):
            builder.consume_record(record)
        for entry in builder.entries[start:]:
            if entry.kind in ("user", "assistant", "call"):
                text = get_nonempty_text(next(iter(entry.fields.values())))
                return FirstMessage(text or "", entry.timestamp)
    return FirstMessage("", None) if any(e.kind == "other" for e in builder.entries) else None


def describe_history_start(message: FirstMessage, *, is_fork: bool) -> HistoryStart | None:
    """Return the `HistoryStart` of a format whose forks copy a session from its first `message`."""
    time = parse_instant(message.timestamp)
    return None if time is None else HistoryStart(time, is_copy=False, is_in_later_file=is_fork)


def is_later_than(timestamp: Json, message: FirstMessage) -> bool:
    """Return whether `timestamp` is after that of `message`; an invalid one counts as 0."""
    return (parse_instant(timestamp) or 0) > (parse_instant(message.timestamp) or 0)


def list_subdirectories(directory: Path) -> list[Path]:
    return [Path(entry.path) for entry in files.list_directory(directory) if entry.is_dir()]


def list_named_directories(parent: Path, roots: Iterable[Path]) -> list[Path]:
    """Return the directories in `parent` that are named after one of `roots` or a subdirectory.

    Only ASCII letters and digits are compared, since each agent replaces other characters.
    """
    entries = files.list_directory(parent)
    prefixes = tuple(_normalize_name(str(root)) for root in roots) if entries else ()
    return [
        Path(entry.path)
        for entry in entries
        if _normalize_name(entry.name).startswith(prefixes) and entry.is_dir()
    ]


def _normalize_name(name: str) -> str:
    """Lowercase `name` and keep only its ASCII letters and digits."""
    return re.sub(r"[^a-z0-9]+", "", name.lower())


def iter_project_directories(
    parent: Path, roots: Iterable[Path], pattern: str, is_in_project: Callable[[str], bool]
) -> Iterator[Path]:
    """Yield the directories in `parent` that may have the project's sessions.

    A name can be that of a symbolic link, so a directory with another name is selected by the
    `cwd` in the first files that match `pattern`.
    """
    named_directories = set(list_named_directories(parent, roots))
    for directory in list_subdirectories(parent):
        headers = map(read_header_record, islice(directory.glob(pattern), _SAMPLE_FILE_COUNT))
        first_cwd = filter(None, (get_nonempty_text(header.get("cwd")) for header in headers))
        if directory in named_directories or is_in_project(next(first_cwd, "")):
            yield directory


def list_log_files(directory: Path, prefix: str = "") -> list[Path]:
    """Return the JSON Lines files in `directory` whose names start with `prefix`."""
    return [
        Path(entry.path)
        for entry in files.list_directory(directory)
        if entry.name.startswith(prefix) and entry.name.endswith(".jsonl")
    ]


def read_last_timestamp(path: Path) -> int:
    """Return the time of the last record of `path` that has one; 0 if its tail has none.

    Whole records are decoded, because a nested `timestamp` can be a number or a tool's argument.
    """
    for line in reversed(log_files.read_tail(path).splitlines()):
        record = log_files.decode_line(line, "", [])
        if isinstance(record, dict) and (time := parse_instant(record.get("timestamp"))):
            return time
    return 0
