"""Reading `events.json` in blocks of whole entries, about 1 MiB each.

The first paint needs only the first block. A reload reuses the unchanged blocks, so it neither
validates them again nor holds the file in memory twice.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import msgspec

from jp_review.core import exact_json, files
from jp_review.core.errors import InvalidInputError
from jp_review.transcript.entries import EntryHead

_BLOCK_BYTES = 1 << 20
_FIRST_KEY = re.compile(rb'[^\[]{0,9}\[(\s*\{\s*"\w+")')

_decode_head = msgspec.json.Decoder(EntryHead).decode


class EventBlock(NamedTuple):
    """Consecutive entries of `events.json`, with only their heads decoded."""

    data: bytes
    """A JSON array."""
    raw: list[msgspec.Raw]
    heads: list[EntryHead]

    @classmethod
    def from_bytes(cls, data: bytes, source: object = "events.json") -> EventBlock:
        """Parse the JSON array `data`. `source` names it in error messages."""
        raw, heads = exact_json.split_array(data, source), list[EntryHead]()
        try:
            for entry in raw:
                heads.append(_decode_head(entry))
        except msgspec.ValidationError as cause:
            raise InvalidInputError(f"{source}, entry {len(heads) + 1}: {cause}") from None
        return cls(data, raw, heads)


def read_blocks(
    path: Path, cached_blocks: Iterable[EventBlock], min_entry_count: int = sys.maxsize
) -> tuple[list[EventBlock], bool]:
    """Return blocks with at least `min_entry_count` entries, and whether they are the whole file.

    A block that equals one of `cached_blocks` is reused instead of being parsed.
    """
    blocks_by_size: defaultdict[int, list[EventBlock]] = defaultdict(list)
    for block in cached_blocks:
        blocks_by_size[len(block.data)].append(block)
    blocks, entry_count = [], 0
    with files.translate_os_errors("read a file"), path.open("rb", buffering=0) as file:
        try:
            for data, is_last in _split_into_arrays(file):
                blocks.append(_get_or_parse_block(data, blocks_by_size, path))
                entry_count += len(blocks[-1].raw)
                if entry_count >= min_entry_count and not is_last:
                    return blocks, False
        except InvalidInputError:
            # Either a split fell inside an entry, or the error needs its line in the whole file.
            file.seek(0)
            blocks = [_get_or_parse_block(file.read(), blocks_by_size, path)]
    return blocks, True


def _get_or_parse_block(
    data: bytes, blocks_by_size: Mapping[int, list[EventBlock]], path: Path
) -> EventBlock:
    """Return the block in `blocks_by_size` that equals `data`, or else parse `data`."""
    equal_blocks = (block for block in blocks_by_size.get(len(data), ()) if block.data == data)
    return next(equal_blocks, None) or EventBlock.from_bytes(data, path)


def _split_into_arrays(file: FileIO) -> Iterator[tuple[bytes, bool]]:
    """Yield `file` as several JSON arrays, each with whether it is the last.

    It is split at commas that are followed by the opening bytes of the first entry. If every piece
    is a valid array, then so is the file, and it has the same entries.
    """
    is_large = os.fstat(file.fileno()).st_size > _BLOCK_BYTES
    # Reuse one buffer, since allocating costs more than copying.
    buffer = bytearray(_BLOCK_BYTES if is_large else 0)
    view, size = memoryview(buffer), file.readinto(buffer)
    first_key = _FIRST_KEY.match(buffer, 0, size)
    separator = b"," + first_key[1] if first_key else None
    if separator is None or separator not in buffer:
        file.seek(0)
        yield file.read(), True
        return
    pending: list[bytes] = []
    while size:
        if (split_offset := buffer.rfind(separator, 0, size)) >= 0:
            yield b"".join([*pending, view[:split_offset], b"]"]), False
            pending = [b"["]
        pending.append(bytes(view[split_offset + 1 : size]))
        size = file.readinto(buffer)
    yield b"".join(pending), True
