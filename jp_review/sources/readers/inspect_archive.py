"""Reads the members of an Inspect `.eval` archive."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
lazy import zipfile
lazy import zlib
lazy from compression import zstd

from jp_review.core import files
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.sources.readers import log_files


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a ZIP file; decompression errors in the block become `InvalidInputError`."""
    errors = zipfile.BadZipFile, zlib.error, zstd.ZstdError, EOFError, RuntimeError
    try:
        with files.translate_os_errors("read a log"), zipfile.ZipFile(path) as archive:
            yield archive
    except errors as cause:
        raise InvalidInputError(f"{path} cannot be unpacked: {cause}.") from None


class MemberReader:
    """Reads members up to a total of `MAX_DECOMPRESSED_BYTES` bytes."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, problems: list[str]) -> None:
        self._path, self._archive, self._problems = path, archive, problems
        self._remaining_bytes = log_files.MAX_DECOMPRESSED_BYTES

    def read_bytes(self, name: str) -> bytes:
        """Return the member `name`, or b"" if it is missing. Of duplicates, the last is read."""
        if (member := self._archive.NameToInfo.get(name)) is None:
            return b""
        self._remaining_bytes -= member.file_size
        if self._remaining_bytes < 0:
            raise log_files.create_size_error(self._path)
        if member.compress_type != zipfile.ZIP_ZSTANDARD:
            with self._archive.open(member) as stream:
                return stream.read(member.file_size)
        # `zipfile` stops after the first zstd frame, and Inspect writes several.
        stored = copy(member)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
        del stored.CRC
        with self._archive.open(stored) as frames, zstd.ZstdFile(frames) as stream:
            return stream.read(member.file_size)

    def read_json(self, name: str) -> Json:
        return log_files.decode_line(self.read_bytes(name), f"{self._path}, {name}", self._problems)

    def read_sample(self, name: str) -> Json:
        """Return the sample in the member `name`, with any chunked lists reassembled."""
        if (sample := self.read_json(name)) is None:
            reason = self._problems[-1] if self._problems else f"{self._path} no longer has {name}."
            raise InvalidInputError(reason)
        if name.endswith("/sample.json"):
            directory = name.removesuffix("sample.json")
            pool = sample["message_pool"] = self._read_chunks(f"{directory}messages/")
            sample["messages"] = [
                m for start, end in sample["message_refs"] for m in pool[start:end]
            ]
            sample["events"] = sample.get("events") or self._read_chunks(f"{directory}events/")
            attachments = enumerate(self._read_chunks(f"{directory}attachments/"))
            sample["attachments"] = {str(index): text for index, text in attachments}
        return sample

    def _read_chunks(self, directory: str) -> list[Json]:
        """Return a list that is stored in chunks, each named after its first index."""
        names = (name.removeprefix(directory) for name in self._archive.NameToInfo)
        starts = sorted(int(name[:-5]) for name in names if re.fullmatch(r"[0-9]+\.json", name))
        chunks = (self.read_json(f"{directory}{start}.json") for start in starts)
        return [item for chunk in chunks for item in chunk or ()]
