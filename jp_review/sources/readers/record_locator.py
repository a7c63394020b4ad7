"""Locators with which a reader reads records again, instead of keeping them in memory."""

import hashlib
from array import array
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self
lazy from compression import zstd

import msgspec

from jp_review.core import exact_json, files
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.sources.readers.log_files import LogRecord, decode_json

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class RecordLocator(NamedTuple):
    """Where some records are in `path`. It holds none of their decoded values."""

    path: Path
    digest: bytes
    """Of the records' bytes. It is suitable as a `Log.revision`."""
    extents: Sequence[int] = ()
    """The byte offset and the size of each record, flattened."""
    compressed_copy: bytes | None = None
    """Replaces `extents` for records to which one cannot seek, such as those of a gzip file."""

    def read_values(self) -> list[Json]:
        """Decode the records again. Raises `InvalidInputError` if their bytes have changed."""
        if self.compressed_copy is not None:
            return list(decode_json(zstd.decompress(self.compressed_copy))[0])
        return [decode_json(chunk)[0] for chunk in self._read_chunks()]

    def _read_chunks(self) -> list[bytes]:
        """Read the bytes of each extent; raise `FileChangedError` if their digest differs."""
        chunks = []
        if files.check_readable_file(self.path):
            with files.translate_os_errors("read a log"), self.path.open("rb") as file:
                for offset, size in batched(self.extents, 2, strict=True):
                    file.seek(offset)
                    chunks.append(file.read(size))
        if _hash_chunks(chunks) != self.digest:
            raise FileChangedError.from_path(self.path)
        return chunks

    def read_value(self) -> Json:
        """Decode the only record."""
        return self.read_values()[0]

    def read_array_bytes(self) -> bytes:
        """Return the records as a JSON array. Each has the bytes of the file, if it has extents."""
        if self.compressed_copy is not None:
            return zstd.decompress(self.compressed_copy)
        chunks = (exact_json.strip_bom(chunk).strip() for chunk in self._read_chunks())
        return b"[" + b",".join(chunks) + b"]"

    def read_value_bytes(self) -> bytes:
        """Return the JSON of the only record."""
        return self.read_array_bytes()[1:-1]


class FileChangedError(InvalidInputError):
    """A file no longer has the bytes that were listed."""

    @classmethod
    def from_path(cls, path: Path) -> Self:
        return cls(f"{path} changed while it was being read.", "Try again.")


def locate_records(path: Path, records: Sequence[LogRecord]) -> RecordLocator:
    """Return a locator for `records`, which were read from `path`."""
    extents = array("Q")
    for record in records:
        if record.offset is None:
            data = exact_json.dumps([each.value for each in records])
            return RecordLocator(path, _hash_chunks([data]), (), zstd.compress(data, 1))
        extents.extend((record.offset, len(record.data)))
    return RecordLocator(path, _hash_chunks([record.data for record in records]), extents)


def split_nested_array(record: LogRecord, key: str) -> list[LogRecord]:
    """Return a record for each item of the array `record.value[key]`."""
    values = record.value.get(key) or ()
    if record.offset is None or not values:
        return list(map(LogRecord, values))
    # msgspec rejects these constants. Replacements of the same length preserve every offset.
    masked = record.data.replace(b"NaN", b"0  ").replace(b"Infinity", b"0       ")
    try:
        raw_array = _decode_members(masked)[key]
        start, items = masked.index(raw_array) + 1, []
        for value, raw_item in zip(values, _decode_items(raw_array), strict=True):
            start = masked.index(memoryview(raw_item)[0], start)
            data = record.data[start : start + len(raw_item)]
            items.append(LogRecord(value, record.offset + start, data))
            start += len(raw_item)
    except ValueError, KeyError:
        return list(map(LogRecord, values))
    return items


def _hash_chunks(chunks: list[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()
