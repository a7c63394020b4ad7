"""Reads a log's bytes and JSON values, compressed or not, and skips only damaged records."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple
lazy import gzip
lazy import zlib
lazy from compression import zstd

import msgspec

from jp_review.core import exact_json, files
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.times import parse_instant

MAX_FILE_BYTES = 1 << 30
MAX_DECOMPRESSED_BYTES = 512 << 20
ZSTD_MAGIC, GZIP_MAGIC, ZIP_MAGIC = b"\x28\xb5\x2f\xfd", b"\x1f\x8b", b"PK\x03\x04"

COMPRESSION_SUFFIXES = (".gz", ".zst")

_BUFFER_BYTES = 1 << 16
_HEAD_BYTES = 1 << 19
_MAX_LEADING_BAD_LINES = 100
_SURROGATE = re.compile("[\ud800-\udfff]")
_STRING_VALUE = re.compile(rb' ?("(?:[^"\\]|\\.)*")')
_OBJECT_START = re.compile(r'\{ ?"([\w-]+)" ?:')
_MAX_RECOVERY_ATTEMPTS = 500
_PADDING = " \t\r\n\0"
_VALUE_SEPARATOR = re.compile(r"[\s,]*")
_DOCUMENT_START = re.compile(r"\ufeff?\s*(\[)?")

_decode_strict = msgspec.json.Decoder().decode
# Python writes NaN, and JavaScript writes lone surrogates. Only this decoder accepts both.
_lenient_decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


class UnknownFormatError(InvalidInputError):
    """A file is readable, but holds no conversation in any known format."""


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in COMPRESSION_SUFFIXES else path


def create_size_error(path: object) -> InvalidInputError:
    return InvalidInputError(f"{path} unpacks to more than the limit of 512 MiB.")


class LogRecord(NamedTuple):
    """One top-level JSON value of a file."""

    value: Json
    offset: int | None = None
    """Of `data` in the file; None if the value cannot be read again by seeking."""
    data: bytes = b""


class LogFile:
    """An open log. `position` is an offset into its decompressed bytes."""

    def __init__(self, path: Path, stream: IO[bytes], *, is_compressed: bool) -> None:
        self.path, self.is_compressed, self._stream = path, is_compressed, stream
        self.position = 0

    def seek_to(self, position: int) -> None:
        """Advance to `position`, which must not be before the current one."""
        if self.is_compressed:
            self.read_bytes(position - self.position)
        else:
            self.position = self._stream.seek(position)

    def read_bytes(self, size: int = MAX_FILE_BYTES) -> bytes:
        chunks = []
        while size > 0 and (chunk := self._count_bytes(self._stream.read(min(size, 1 << 24)))):
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def iter_lines(self) -> Iterator[bytes]:
        max_line_bytes = MAX_DECOMPRESSED_BYTES + 1 if self.is_compressed else MAX_FILE_BYTES
        while line := self._stream.readline(max_line_bytes):
            yield self._count_bytes(line)

    def open_text(self) -> io.TextIOWrapper:
        """Return the UTF-8 text with its line ends unchanged, after checking the size limit."""
        if self.is_compressed:
            while self.read_bytes(_HEAD_BYTES):
                pass
            self._stream.seek(0)
        return io.TextIOWrapper(self._stream, "utf-8-sig", newline="")

    def _count_bytes(self, data: bytes) -> bytes:
        """Advance `position` past `data`, enforce the size limit, and return `data`."""
        self.position += len(data)
        if self.is_compressed and self.position > MAX_DECOMPRESSED_BYTES:
            raise create_size_error(self.path)
        return data


@contextmanager
def open_log(path: Path) -> Iterator[LogFile]:
    """Open a regular file of at most 1 GiB, decompressing gzip or Zstandard content."""
    with files.translate_os_errors("read a log"):
        if path.exists() and not path.is_file():
            raise InvalidInputError(f"{path} is not a regular file.")
        with io.BufferedReader(io.FileIO(path), _BUFFER_BYTES) as file:
            if (size := path.stat().st_size) > MAX_FILE_BYTES:
                raise InvalidInputError(f"{path} is {size:,} bytes; the limit is 1 GiB.")
            if file.peek().startswith((ZSTD_MAGIC, GZIP_MAGIC)):
                with open_decompressed(path, file) as stream:
                    yield LogFile(path, stream, is_compressed=True)
            else:
                yield LogFile(path, file, is_compressed=False)


@contextmanager
def open_decompressed(path: Path, compressed: io.BufferedReader[Any]) -> Iterator[IO[bytes]]:
    """Yield the decompressed stream of `compressed`, which is gzip or zstd data from `path`."""
    try:
        if compressed.peek().startswith(GZIP_MAGIC):
            yield io.BufferedReader(gzip.GzipFile(fileobj=compressed), _BUFFER_BYTES)
        elif (
            zstd.get_frame_info(compressed.peek()).decompressed_size or 0
        ) > MAX_DECOMPRESSED_BYTES:
            raise create_size_error(path)
        else:
            yield io.BufferedReader(zstd.ZstdFile(compressed), _BUFFER_BYTES)
    except (zstd.ZstdError, zlib.error, gzip.BadGzipFile, EOFError) as cause:
        raise InvalidInputError(f"{path} cannot be unpacked: {cause}.") from None


def decode_json(data: bytes | str) -> tuple[Json, bool]:
    """Return the value in `data`, and whether invalid characters in it were replaced.

    Raises `ValueError` if `data` is not JSON.
    """
    try:
        with suppress(ValueError):
            return _decode_strict(data), False
        text = data if isinstance(data, str) else data.decode("utf-8-sig", "surrogateescape")
        return _repair_surrogates(_lenient_decoder.decode(text))
    except RecursionError:
        raise ValueError(exact_json.MAX_DEPTH_MESSAGE) from None


def _repair_surrogates(value: Json) -> tuple[Json, bool]:
    """Return `value` with U+FFFD for each lone surrogate, and whether there was one."""
    with suppress(UnicodeEncodeError):
        exact_json.dumps(value)
        return value, False
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))), True


def decode_line(line: bytes, location: str, problems: list[str]) -> Json:
    """Return the value in `line`; None if it is blank, or invalid and reported to `problems`."""
    try:
        value, was_repaired = decode_json(line)
    except ValueError as cause:
        if line.strip():
            problems.append(f"{location} is skipped: {_describe_decode_error(cause)}.")
        return None
    if was_repaired:
        problems.append(_describe_repair(location))
    return value


def decode_records(line: bytes, location: str, problems: list[str]) -> list[Json]:
    """Return the value on a line; or its intact objects, where a writer lost a line break."""
    line_problems: list[str] = []
    if (value := decode_line(line, location, line_problems)) is not None or not line_problems:
        problems += line_problems
        return [] if value is None else [value]
    text = line.decode("utf-8-sig", "replace").strip(_PADDING)
    records, end = _decode_consecutive_objects(text, 0)
    if end < len(text):
        later_records = _recover_final_records(text, end)
        is_partial = bool(records or later_records)
        problems += (
            [f"{location} has a damaged record, which is skipped."] if is_partial else line_problems
        )
        records += later_records
    return records


def _decode_consecutive_objects(text: str, start: int) -> tuple[list[Json], int]:
    """Return the JSON objects that follow each other from `start`, and the offset after them."""
    records = []
    with suppress(ValueError, RecursionError):
        while text.startswith("{", start):
            record, end = _lenient_decoder.raw_decode(text, start)
            records.append(_repair_surrogates(record)[0])
            start = len(text) - len(text[end:].lstrip(_PADDING))
    return records, start


def _recover_final_records(text: str, start: int) -> list[Json]:
    """Return the records that a writer appended to a truncated one at `start`."""
    first_key = _OBJECT_START.match(text, start)
    for match in islice(_OBJECT_START.finditer(text, start + 1), _MAX_RECOVERY_ATTEMPTS):
        records, end = _decode_consecutive_objects(text, match.start())
        # An object that is nested in the truncated record can also end with the line.
        if not records or end < len(text):
            continue
        if (first_key and first_key[1] == match[1]) or {"type", "timestamp"} <= records[0].keys():
            return records
    return []


def is_complete_line(line: bytes) -> bool:
    """Return False for a last line that is truncated or still being written."""
    if line.endswith(b"\n") or not line.strip():
        return True
    problems: list[str] = []
    return bool(decode_records(line, "", problems)) and not any("damaged" in p for p in problems)


def describe_truncated_line(path: Path, line_number: int) -> str:
    return f"{path}, line {line_number} is skipped: it is cut off."


def _describe_repair(location: object) -> str:
    return f"{location} has a lone surrogate or a byte that is not UTF-8, shown as \ufffd."


def _describe_decode_error(cause: ValueError) -> str:
    if isinstance(cause, json.JSONDecodeError):
        return f"not valid JSON ({cause.msg.removesuffix(' at').lower()})"
    return str(cause)


def iter_values(path: Path, problems: list[str]) -> Iterator[Json]:
    """Yield the value of each record of `iter_records`."""
    return (record.value for record in iter_records(path, problems))


def iter_records(path: Path, problems: list[str]) -> Iterator[LogRecord]:
    """Lazily yield the lines of JSON Lines, the items of an array, or consecutive documents."""
    with open_log(path) as file:
        head = file.read_bytes(_HEAD_BYTES)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InvalidInputError(f"{path} is UTF-16; save the file as UTF-8.")
    first_line, _, remainder = exact_json.strip_bom(head).lstrip().partition(b"\n")
    is_long_line = len(first_line) > _HEAD_BYTES // 2
    is_multiline = first_line.rstrip().endswith((b"{", b"[", b",")) and not is_long_line
    if is_multiline or (first_line.startswith(b"[") and not remainder.strip()):
        return _iter_document_records(path, head, problems, is_seekable=not file.is_compressed)
    return iter_line_records(path, problems)


def iter_line_records(path: Path, problems: list[str]) -> Iterator[LogRecord]:
    """Yield the records of a JSON Lines file, and report damaged lines to `problems`."""
    has_records = False
    with open_log(path) as file:
        for line_number, line in enumerate(file.iter_lines(), 1):
            try:
                value = _decode_strict(line)
            except ValueError, RecursionError:
                value = None
            if value is not None:
                has_records = True
                yield LogRecord(
                    value, None if file.is_compressed else file.position - len(line), line
                )
            elif has_records and not is_complete_line(line):
                problems.append(describe_truncated_line(path, line_number))
                yield from map(LogRecord, decode_records(line, "", []))
            elif values := decode_records(line, f"{path}, line {line_number}", problems):
                has_records = True
                # A line with several records, or a damaged one, cannot be decoded as one value.
                is_seekable = not file.is_compressed and decode_line(line, "", []) is not None
                offset = file.position - len(line) if is_seekable else None
                yield from (LogRecord(value, offset, line) for value in values)
            elif not has_records and len(problems) > _MAX_LEADING_BAD_LINES:
                return


def _iter_document_records(
    path: Path, head: bytes, problems: list[str], *, is_seekable: bool
) -> Iterator[LogRecord]:
    """Yield the records of a multi-line file. Only `head` is decoded until more is needed."""
    text, is_complete = head.decode(errors="surrogateescape"), len(head) < _HEAD_BYTES
    opening = _DOCUMENT_START.match(text)
    assert opening is not None
    is_array, position, offset = bool(opening[1]), opening.end(), len(opening[0].encode())
    while True:
        gap = _VALUE_SEPARATOR.match(text, position)
        assert gap is not None
        position, offset = gap.end(), offset + len(gap[0].encode())
        is_at_end = is_complete and not is_array and position == len(text)
        if is_at_end or text.startswith("]", position):
            return
        try:
            value, end = _lenient_decoder.raw_decode(text, position)
            value, was_repaired = _repair_surrogates(value)
        except RecursionError:
            raise InvalidInputError(
                f"{path} cannot be read: {exact_json.MAX_DEPTH_MESSAGE}."
            ) from None
        except ValueError as cause:
            if is_complete:
                line = getattr(cause, "lineno", None) or text.count("\n", 0, position) + 1
                problems.append(
                    f"{path}, line {line}: {_describe_decode_error(cause)}. The rest is skipped."
                )
                return
            with open_log(path) as file:
                text, is_complete = file.read_bytes().decode(errors="surrogateescape"), True
            continue
        if was_repaired:
            problems.append(_describe_repair(path))
        data = text[position:end].encode(errors="surrogateescape")
        yield LogRecord(value, offset if is_seekable else None, data)
        position, offset = end, offset + len(data)


def read_tail(path: Path, size: int = _BUFFER_BYTES) -> bytes:
    """Return the last `size` decompressed bytes of `path`."""
    with open_log(path) as file:
        if not file.is_compressed:
            file.seek_to(max(0, path.stat().st_size - size))
        return file.read_bytes()[-size:]


def find_lines(path: Path, marker: bytes) -> bytes:
    """Return the lines of a log that have `marker`, without decoding any."""
    lines = []
    with open_log(path) as file:
        remainder = b""
        while chunk := file.read_bytes(_HEAD_BYTES):
            data, start = remainder + chunk, 0
            while (offset := data.find(marker, start)) >= 0:
                start = data.find(b"\n", offset) + 1 or len(data)
                lines.append(
                    data[max(data.rfind(b"\n", 0, offset), offset - _BUFFER_BYTES, 0) : start]
                )
            remainder = data[-_BUFFER_BYTES // 16 :]
    return b"\n".join(lines)


def find_last_string(data: bytes, key: str) -> str | None:
    """Return the last string value of `key` in `data`, without decoding the other JSON."""
    start = data.rfind(f'"{key}":'.encode())
    match = _STRING_VALUE.match(data, start + len(key) + 3) if start >= 0 else None
    value: str | None = decode_line(match[1], "", []) if match else None
    return value


def find_last_timestamp(data: bytes) -> int:
    """Return the last `timestamp` value in `data` in nanoseconds since 1970, or 0."""
    return parse_instant(find_last_string(data, "timestamp")) or 0


def iter_head_records(path: Path, record_count: int) -> Iterator[dict[str, Json]]:
    """Yield the JSON objects among the first `record_count` records of a JSON Lines file."""
    records = islice(iter_line_records(path, []), record_count)
    return (record.value for record in records if isinstance(record.value, dict))
