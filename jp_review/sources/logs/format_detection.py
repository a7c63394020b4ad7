"""Detects a file's format from its content, and lists the conversations in it."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from jp_review.core import exact_json, files
from jp_review.core.column_mapping import ColumnMapping
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.sources.readers import log_files
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.reader import Reader, load_readers
from jp_review.sources.readers.transcript_builder import SCHEMA_ERRORS
lazy from jp_review.sources.readers.csv_table import open_csv_table
lazy from jp_review.sources.readers.dataset_rows import list_row_messages
lazy from jp_review.sources.readers.parquet_table import open_parquet_table
lazy from jp_review.sources.readers.table_columns import TableColumns
lazy from jp_review.sources.readers.table_rows import TableConverter

_DETECTION_RECORD_LIMIT = 200
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_CSV_SUFFIXES = {".csv", ".tsv"}
_PARQUET_SUFFIX, _PARQUET_MAGIC = ".parquet", b"PAR1"
_OTHER_DATA_SUFFIXES = {
    *_CSV_SUFFIXES,
    _PARQUET_SUFFIX,
    ".arrow",
    ".xlsx",
    ".db",
    ".sqlite",
    ".zip",
}
_JP_FILES = {
    "events.json", "metadata.json", "base_config.json", "annotations.json",
    "annotations.history.jsonl",
}  # fmt: skip
_PREFIX_BYTES = 64
# More than the first screen of the conversation list.
_FIRST_TABLE_LOG_COUNT = 64
_SKIPPED_DIRECTORIES = {"node_modules", "__pycache__", "site-packages", "tool-results"}
# The rest of these hidden directories holds settings, credentials and copies of the project.
_HIDDEN_LOG_DIRECTORIES = {
    ".claude": "projects",
    ".codex": "sessions",
    ".copilot": "session-state",
    ".gemini": "tmp",
    ".pi": "agent/sessions",
    ".qwen": "projects",
}


class ScanResult(NamedTuple):
    """The conversations of one file, and warnings about the data that was skipped."""

    logs: list[Log] | None
    """None if the file is in no format that we know."""
    problems: list[str]


def detect_logs(
    path: Path, limit: int | None = None, columns: ColumnMapping = frozendict()
) -> ScanResult:
    """Detect the format of `path`, and list its conversations: at most `limit` of them.

    `columns` applies if it is a table. A table without conversations raises `InvalidInputError`.
    """
    problems: list[str] = []
    started_at = time.time_ns()
    with files.translate_os_errors("read a log"), path.open("rb") as file:
        signature = files.FileSignature.from_stat(os.fstat(file.fileno()))
        prefix = file.read(_PREFIX_BYTES)
    try:
        logs: Iterable[Log] | None
        if not _is_table(path, prefix):
            logs = _scan_logs(path, prefix, problems)
        elif signature.is_stable and limit and limit <= _FIRST_TABLE_LOG_COUNT:
            logs, first_problems = _list_first_table_logs(path, prefix, columns, signature)
            problems += first_problems
        else:
            logs = _scan_table(path, prefix, columns, problems)
        if logs is None:
            return ScanResult(None, problems)
        listed_logs = list(islice(logs, limit))
    except RecursionError:
        raise InvalidInputError(f"{path} cannot be read: {exact_json.MAX_DEPTH_MESSAGE}.") from None
    except SCHEMA_ERRORS as cause:
        raise InvalidInputError(f"{path} has an unexpected shape ({cause!r}).") from None
    other_signatures = {
        other_files: {str(other): files.get_file_signature(other) for other in other_files}
        for other_files in {log.other_files for log in listed_logs}
    }
    # A file that changed during the scan may have been read before the change.
    all_signatures = signature, *(*group.values() for group in other_signatures.values())
    is_settled = all(each.was_stable_at(started_at) for each in all_signatures if each)
    dated_logs = [
        replace(
            log,
            file_signature=signature if is_settled else None,
            other_signatures=other_signatures[log.other_files],
            last_active=log.last_active or signature.mtime_ns,
        )
        for log in listed_logs
    ]
    return ScanResult(dated_logs, problems)


def _scan_logs(path: Path, prefix: bytes, problems: list[str]) -> Iterator[Log] | None:
    """Return the logs from the first reader that matches `path`; None if no reader does."""
    readers = load_readers()
    binary_readers = [r for r in readers if r.magic_number and prefix.startswith(r.magic_number)]
    if binary_readers:
        scans = (reader.scan_binary_file(path, problems) for reader in binary_readers)
        return next((logs for logs in scans if logs is not None), None)
    records = log_files.iter_records(path, problems)
    reader, head = _find_reader(records, readers, lambda r, value: r.matches_record(value))
    if reader is None:
        is_empty = not problems and all(
            any(each.is_bookkeeping_record(record.value) for each in readers) for record in head
        )
        return iter(()) if is_empty else None
    if reader.is_incremental:
        if _strip_bom_and_whitespace(prefix).startswith(b"["):
            raise InvalidInputError(
                f"{path} is one JSON array, and such a log has a record on each line.",
                "`jq -c '.[]'` turns it back.",
            )
        # Damaged lines are reported when the entries are read.
        problems.clear()
    return reader.iter_logs(path, chain(head, records), problems)


def _find_reader(
    records: Iterator[LogRecord], readers: list[Reader], is_match: Callable[[Reader, Json], bool]
) -> tuple[Reader | None, list[LogRecord]]:
    """Return the reader of the first record that matches one, and the records consumed."""
    head = []
    for record in islice(records, _DETECTION_RECORD_LIMIT):
        head.append(record)
        for reader in readers:
            if is_match(reader, record.value):
                return reader, head
    return None, head


def _is_table(path: Path, prefix: bytes) -> bool:
    """Return whether `prefix` starts a Parquet file, or non-JSON text with a CSV suffix."""
    is_json = _strip_bom_and_whitespace(prefix).startswith((b"{", b"[{"))
    return prefix.startswith(_PARQUET_MAGIC) or (_has_csv_suffix(path) and not is_json)


@lru_cache(maxsize=4)
def _list_first_table_logs(
    path: Path, prefix: bytes, mapping: ColumnMapping, signature: files.FileSignature
) -> tuple[list[Log], list[str]]:
    """Return the first logs of a table, and the warnings. The app's start needs them repeatedly."""
    problems: list[str] = []
    logs = _scan_table(path, prefix, mapping, problems)
    return list(islice(logs, _FIRST_TABLE_LOG_COUNT)), problems


def _scan_table(
    path: Path, prefix: bytes, mapping: ColumnMapping, problems: list[str]
) -> Iterator[Log]:
    """Return the logs of a Parquet or CSV file. Readers get its rows as JSON objects."""
    table = (
        open_parquet_table(path)
        if prefix.startswith(_PARQUET_MAGIC)
        else open_csv_table(path, lambda n: TableColumns(n, mapping).is_recognized)
    )
    if table is None:
        return iter(())
    converter = TableConverter(table, mapping, problems)

    def is_match(reader: Reader, row: Json) -> bool:
        if reader.is_fallback:
            # A row with `from` and `value` is not a message merely because it is an object.
            return not converter.columns.has_spans and bool(list_row_messages(row))
        return not reader.is_incremental and reader.matches_record(row)

    records = map(LogRecord, converter.iter_rows())
    reader, head = _find_reader(records, load_readers(), is_match)
    if reader is not None:
        return reader.iter_logs(path, chain(head, records), problems)
    if head or not converter.columns.is_recognized:
        raise converter.columns.create_error(path)
    return iter(())


def _has_csv_suffix(path: Path) -> bool:
    return log_files.strip_compression_suffix(path).suffix.lower() in _CSV_SUFFIXES


def iter_log_files(directory: Path, problems: list[str]) -> Iterator[Path]:
    """Yield the possible logs under `directory`, and report unreadable paths to `problems`."""

    def report_error(error: OSError) -> None:
        problems.append(f"{error.filename} is skipped: {error.strerror}.")

    for parent, subdirectories, file_names in os.walk(directory, onerror=report_error):
        subdirectories[:] = sorted(_iter_searched_directories(Path(parent), subdirectories))
        for link in filter(Path.is_symlink, (Path(parent, name) for name in subdirectories)):
            if not link.resolve().is_relative_to(directory):
                problems.append(f"{link} is skipped: it is a link to another directory.")
        for path in (Path(parent, name) for name in sorted(file_names) if name[0] != "."):
            if path.is_file() and (is_data_file(path) or _has_log_prefix(path)):
                yield path
            elif has_log_suffix(path):
                reason = "it is not a regular file" if path.exists() else "its link is broken"
                problems.append(f"{path} is skipped: {reason}.")


def _iter_searched_directories(parent: Path, names: list[str]) -> Iterator[str]:
    """Yield the `names` in `parent` to search; for an agent's hidden one, the path of its logs."""
    for name in names:
        if name in _HIDDEN_LOG_DIRECTORIES:
            logs = f"{name}/{_HIDDEN_LOG_DIRECTORIES[name]}"
            if (parent / logs).is_dir():
                yield name if (parent / name).is_symlink() else logs
        elif name[0] != "." and name not in _SKIPPED_DIRECTORIES:
            yield name


def has_log_suffix(path: Path) -> bool:
    """Return whether `path` is named like a log, so that a failure to read it is reported."""
    if _has_csv_suffix(path) or path.suffix == _PARQUET_SUFFIX:
        return not is_bookkeeping_file(path)
    suffixes = _JSON_SUFFIXES.union(*(reader.file_suffixes for reader in load_readers()))
    return not suffixes.isdisjoint(path.suffixes)


def is_data_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a log or other data file, without reading it."""
    return has_log_suffix(path) or path.suffix in _OTHER_DATA_SUFFIXES


def is_bookkeeping_file(path: Path) -> bool:
    """Return whether `path` is a file without messages that a program writes beside its logs."""
    return path.name in _JP_FILES or any(r.is_bookkeeping_file(path) for r in load_readers())


def _has_log_prefix(path: Path) -> bool:
    """Return whether `path` starts like JSON, compressed data or a reader's binary format."""
    try:
        with path.open("rb") as file:
            prefix = _strip_bom_and_whitespace(file.read(_PREFIX_BYTES))
    except OSError:
        return False
    magic_numbers = filter(None, (reader.magic_number for reader in load_readers()))
    return prefix.startswith(
        (b"{", b"[", _PARQUET_MAGIC, log_files.ZSTD_MAGIC, log_files.GZIP_MAGIC, *magic_numbers)
    )


def _strip_bom_and_whitespace(prefix: bytes) -> bytes:
    """Remove a byte order mark and leading whitespace from `prefix`."""
    return exact_json.strip_bom(prefix).lstrip()
