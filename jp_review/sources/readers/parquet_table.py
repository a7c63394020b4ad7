"""Reads the rows of a Parquet file through DuckDB, as JSON objects."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

lazy import duckdb

from jp_review.core.errors import InvalidInputError
from jp_review.core.text import format_single_line
from jp_review.sources.readers import log_files
from jp_review.sources.readers.table import Row, Table

_FETCH_ROW_COUNT = 64
# Dictionary encoding can hide any size, but a small column is quick to measure exactly.
_MAX_MEASURED_COLUMN_BYTES = 4 << 20
_MIN_DECODED_VALUE_BYTES = 4
_ROW_ALIAS = '"jp-review row"'


def _quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _quote_path(path: Path) -> str:
    """Return `path` as a SQL literal, escaped since DuckDB reads every path as a glob."""
    return _quote_literal(glob.escape(str(path.absolute())))


@cache
def _open_database() -> duckdb.DuckDBPyConnection:
    """Return an in-memory database that loads no extension, and starts no thread."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": 1,
            "memory_limit": f"{2 * log_files.MAX_DECOMPRESSED_BYTES}B",
        }
    )


@contextmanager
def _open_cursor(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a cursor, and turn its errors into an `InvalidInputError` that names `path`."""
    if any("\ud800" <= character <= "\udfff" for character in str(path)):
        raise InvalidInputError(f"{path} cannot be read: the path of a table must be UTF-8.")
    try:
        with _open_database().cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false; SET streaming_buffer_size = '64KB'")
            yield cursor
    except duckdb.Error as cause:
        message = str(cause)
        if "Out of Memory" in message:
            raise log_files.create_size_error(path) from None
        reason = format_single_line(message.partition("\n")[0].partition("Error: ")[2], 200)
        raise InvalidInputError(f"{path} cannot be read: {reason.rstrip('.')}.") from None


class ParquetTable(Table):
    """The rows of the file `path`. `source` is the SQL table function that reads it."""

    def __init__(self, path: Path, source: str, column_names: Sequence[str]) -> None:
        self.path, self._source, self.column_names = path, source, column_names

    def iter_rows(self) -> Iterator[Row]:
        return (row for _, row in self._select_rows("''", "true", []))

    def iter_groups(self, column: str, first_group_count: int) -> Iterator[list[Row]]:
        key_expression = f"coalesce(trim({_quote_identifier(column)}::VARCHAR), '')"
        first_keys: set[str] = set()
        for key, _ in self._select_rows(key_expression, "true", []):
            first_keys.add(key)
            if len(first_keys) == first_group_count:
                break
        for operator in ("IN", "NOT IN") if first_keys else ():
            groups: dict[str, list[Row]] = {}
            condition = f"{key_expression} {operator} ({', '.join('?' * len(first_keys))})"
            for key, row in self._select_rows(key_expression, condition, list(first_keys)):
                groups.setdefault(key, []).append(row)
            yield from groups.values()

    def _select_rows(
        self, key_expression: str, condition: str, parameters: list[str]
    ) -> Iterator[tuple[str, Row]]:
        """Yield each row that meets `condition` and is not blank, after its key."""
        query = (
            f"SELECT {key_expression}, to_json({_ROW_ALIAS})::VARCHAR "
            f"FROM {self._source} AS {_ROW_ALIAS} WHERE {condition}"
        )
        decoded_size = 0
        with _open_cursor(self.path) as cursor:
            result = cursor.execute(query, parameters)
            while batch := result.fetchmany(_FETCH_ROW_COUNT):
                for key, text in batch:
                    decoded_size += len(text)
                    if decoded_size > log_files.MAX_DECOMPRESSED_BYTES:
                        raise log_files.create_size_error(self.path)
                    row = log_files.decode_json(text)[0]
                    if any(cell not in (None, "") for cell in row.values()):
                        yield key, row


def open_parquet_table(path: Path) -> Table:
    """Return the table in `path`. Raises if its metadata shows that it is over the size limit."""
    source = f"read_parquet({_quote_path(path)}, hive_partitioning = false)"
    with _open_cursor(path) as cursor:
        types = {row[0]: row[1] for row in cursor.execute(f"DESCRIBE FROM {source}").fetchall()}
        sizes = dict(
            cursor.execute(
                "SELECT path_in_schema, greatest(sum(total_uncompressed_size), "
                f"{_MIN_DECODED_VALUE_BYTES} * sum(num_values)) "
                f"FROM parquet_metadata({_quote_path(path)}) GROUP BY ALL"
            ).fetchall()
        )
        for name, size in sizes.items():
            if types.get(name) == "VARCHAR" and size < _MAX_MEASURED_COLUMN_BYTES:
                query = f"SELECT sum(strlen({_quote_identifier(name)})) FROM {source}"
                sizes[name] = cursor.execute(query).fetchall()[0][0] or 0
    if sum(sizes.values()) > log_files.MAX_DECOMPRESSED_BYTES:
        raise log_files.create_size_error(path)
    return ParquetTable(path, source, list(types))
