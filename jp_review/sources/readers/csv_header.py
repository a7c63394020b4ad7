"""Finds the header and the delimiter of a CSV file."""

import codecs
import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jp_review.core.errors import InvalidInputError
from jp_review.sources.readers.log_files import open_log

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 1 << 16
_MAX_TITLE_ROWS = 20


class CsvHeader(NamedTuple):
    names: list[str]
    """Unique and not empty."""
    delimiter: str
    row_number: int
    """From 1. Rows above it are titles."""
    is_padded: bool
    """Whether a space follows each delimiter, so that it is no part of a cell."""


def find_csv_header(path: Path, is_recognized: Callable[[Sequence[str]], bool]) -> CsvHeader | None:
    """Return the first row that `is_recognized`, else the likeliest header; None without rows."""
    with open_log(path) as file:
        head = file.read_bytes(_HEAD_BYTES)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InvalidInputError(f"{path} is UTF-16; save the file as UTF-8.")
    lines = io.StringIO(head.decode("utf-8-sig", "replace"), newline="").readlines()
    candidates = [*_iter_candidates(lines, delimiter) for delimiter in _DELIMITERS]
    candidates.sort(key=lambda pair: (pair[0].row_number, -pair[1]))
    recognized = (header for header, _ in candidates if is_recognized(header.names))
    # A title has one cell, and Excel's `sep=;` is no header.
    rows = (h for h, cell_count in candidates if cell_count > 1 and h.names[0] != "sep=")
    first_row = next((header for header, _ in candidates), None)
    first_table_row = next(rows, None)
    is_title = first_row and first_table_row and " " in first_row.names[0].strip()
    return next(recognized, first_table_row if is_title else first_row)


def _iter_candidates(lines: list[str], delimiter: str) -> Iterator[tuple[CsvHeader, int]]:
    """Yield each of the first rows of `lines` that is not blank, and its number of filled cells."""
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        for row_number, cells in enumerate(islice(rows, _MAX_TITLE_ROWS + 1), 1):
            if cell_count := sum(bool(cell.strip()) for cell in cells):
                is_padded = lines[rows.line_num - 1].count(f"{delimiter} ") == len(cells) - 1 > 0
                names = _deduplicate_names(cells)
                yield CsvHeader(names, delimiter, row_number, is_padded), cell_count


def _deduplicate_names(cells: list[str]) -> list[str]:
    """Return names that are not empty, and differ in more than case."""
    names: dict[str, str] = {}
    for number, cell in enumerate(cells, 1):
        name = " ".join(cell.split()) or f"column_{number}"
        while name.lower() in names:
            name += f"_{number}"
        names[name.lower()] = name
    return list(names.values())
