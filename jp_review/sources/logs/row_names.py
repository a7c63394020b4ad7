"""The IDs of rows, in stored formats 2 and 3."""

import re
from typing import NamedTuple

from jp_review.core import exact_json
from jp_review.core.ids import compute_hashed_id
from jp_review.sources.logs.identity import get_columns
from jp_review.sources.readers.fingerprint import RowFingerprint
from jp_review.sources.readers.log import build_content_name

_COLUMN_CHARACTERS, _FILE_CHARACTERS = 4, 6
_ROW_NAME = re.compile(
    r"([a-z]+)-([0-9a-f]{14})-([1-9][0-9]{0,8})"
    rf"(?:-([0-9a-z]{{{_COLUMN_CHARACTERS}}})([0-9a-z]{{{_FILE_CHARACTERS}}}))?"
    r"(?:-([1-9][0-9]{0,8}))?"
)


class RowName(NamedTuple):
    """The parts of a row's ID. Stored format 2 has neither `columns` nor `file`."""

    prefix: str
    digest: str
    message_count: int
    columns: str | None
    file: str | None
    occurrence: int

    @property
    def is_format_2(self) -> bool:
        return self.file is None


class ColumnDigests(NamedTuple):
    current: str
    keys_only: str


def parse_row_name(name: str) -> RowName | None:
    """Parse the snapshot name of a dataset row; return None for any other name."""
    if (match := _ROW_NAME.fullmatch(name)) is None:
        return None
    prefix, digest, message_count, columns, file, number = match.groups()
    return RowName(prefix, digest, int(message_count), columns, file, int(number or 1) - 1)


def build_row_name(prefix: str, row: RowFingerprint, file_key: str, occurrence: int) -> str:
    """Return the ID of a row that has no snapshot. It differs for any two rows of any two files."""
    suffix = f"-{occurrence + 1}" if occurrence else ""
    location = hash_name_columns(row).current + shorten_file_key(file_key)
    return f"{build_content_name(prefix, row)}-{location}{suffix}"


def shorten_file_key(file_key: str) -> str:
    return file_key[:_FILE_CHARACTERS]


def hash_name_columns(row: RowFingerprint) -> ColumnDigests:
    """Return the `columns` part of the row's ID: as it is now, and before it had an outcome."""
    return ColumnDigests(_hash_columns(get_columns(row)), _hash_columns(row.keys))


def _hash_columns(columns: dict[str, str]) -> str:
    return compute_hashed_id(exact_json.dumps_canonical(columns))[:_COLUMN_CHARACTERS]
