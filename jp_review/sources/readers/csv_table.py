"""Reads the rows of a CSV file as JSON objects, in which every cell is text."""

import csv
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from jp_review.core.errors import InvalidInputError
from jp_review.sources.readers.csv_header import CsvHeader, find_csv_header
from jp_review.sources.readers.log_files import open_log
from jp_review.sources.readers.table import Row, Table

_MAX_CELL_LENGTH = 32 << 20


class CsvTable(Table):
    """The rows below `header`. A row can omit its trailing empty cells."""

    def __init__(self, path: Path, header: CsvHeader) -> None:
        self.path, self.column_names, self.csv_delimiter = path, header.names, header.delimiter
        self._header = header

    def iter_rows(self) -> Iterator[Row]:
        return map(self._build_row, self._iter_cell_lists())

    def iter_groups(self, column: str, first_group_count: int) -> Iterator[list[Row]]:
        index = self.column_names.index(column)
        groups: dict[str, list[list[str]]] = {}
        for cells in self._iter_cell_lists():
            groups.setdefault(cells[index].strip(), []).append(cells)
        return (list(map(self._build_row, group)) for group in groups.values())

    def _build_row(self, cells: list[str]) -> Row:
        """Map the column names to `cells`, with None for an empty cell."""
        return {name: cell or None for name, cell in zip(self.column_names, cells, strict=False)}

    def _iter_cell_lists(self) -> Iterator[list[str]]:
        """Yield the cells of each row that is not blank, with at least one for each column."""
        row_number, column_count = self._header.row_number, len(self.column_names)
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
        with open_log(self.path) as file, file.open_text() as text:
            delimiter, is_padded = self._header.delimiter, self._header.is_padded
            rows = csv.reader(text, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
            try:
                for cells in islice(rows, row_number, None):
                    if len(cells) != column_count:
                        if "".join(cells[column_count:]).strip():
                            raise csv.Error("the number of cells exceeds the header's")
                        cells += [""] * (column_count - len(cells))
                    row_number += 1
                    if any(map(str.strip, cells)):
                        yield cells
            except UnicodeDecodeError:
                message = f"{self.path} is not UTF-8 text; save the file as CSV UTF-8."
                raise InvalidInputError(message) from None
            except csv.Error as cause:
                reason = _describe_error(str(cause))
                raise InvalidInputError(f"{self.path}, row {row_number + 1}: {reason}.") from None


def _describe_error(message: str) -> str:
    """Rewrite an error message of the `csv` module for the user."""
    if message.startswith("field larger"):
        return f"a cell is over the limit of {_MAX_CELL_LENGTH:,} characters"
    return "a quote is misplaced, or never closed" if "expected" in message else message


def open_csv_table(path: Path, is_header: Callable[[Sequence[str]], bool]) -> Table | None:
    """Return the table in `path`, below the first row that `is_header`; None if it is empty."""
    header = find_csv_header(path, is_header)
    return None if header is None else CsvTable(path, header)
