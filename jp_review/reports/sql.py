"""Runs SQL in a DuckDB that can read one scratch directory and nothing else."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import duckdb

from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.reports.columns import quote_identifier, quote_literal

_LINE_LIMIT = 1 << 21
_COPY = re.compile(rb"COPY\b")
_EXPLAIN = re.compile(r"(?is)EXPLAIN\s*(?:ANALY[SZ]E\b|\(\s*(?:ANALY[SZ]E|FORMAT)[^()]*\))?")


class QueryResult(NamedTuple):
    columns: list[str]
    rows: list[tuple[Json, ...]]

    def to_json(self) -> list[dict[str, Json]]:
        return [
            dict(zip(self.columns, map(_convert_to_json, row), strict=True)) for row in self.rows
        ]


def _convert_to_json(value: Json) -> Json:
    """Return `value` with text keys, since a MAP can have keys of any type."""
    if isinstance(value, dict):
        return {_convert_to_key(key): _convert_to_json(child) for key, child in value.items()}
    return list(map(_convert_to_json, value)) if isinstance(value, list | tuple) else value


def _convert_to_key(key: object) -> str:
    return exact_json.to_text(key) if isinstance(key, str | int | None) else str(key)


@contextmanager
def open_database(allowed: Path, scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a DuckDB that has no extensions, no network, and no files outside `allowed`."""
    settings: dict[str, Json] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": str(scratch),
    }
    with duckdb.connect(config=settings) as database:
        database.execute(
            f"SET TimeZone = 'UTC'; SET enable_progress_bar = false;"
            f"SET allowed_directories = [{quote_literal(str(allowed))}, "
            f"{_quote_path(str(allowed))}];"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        yield database


def build_scan_query(paths: list[str], columns: dict[str, str], longest_line: int = 0) -> str:
    """Return a SELECT over JSON Lines files. JSON columns are text, which keeps them exact."""
    if not paths:
        return f"SELECT {format_null_columns(columns)} WHERE false"
    stored = {name: "VARCHAR" if kind == "JSON" else kind for name, kind in columns.items()}
    types = ", ".join(
        f"{quote_literal(name)}: {quote_literal(kind)}" for name, kind in stored.items()
    )
    casts = ", ".join(
        f"{quote_identifier(c)}::{kind} AS {quote_identifier(c)}" for c, kind in columns.items()
    )
    escaped = map(_quote_path, paths)
    return (
        f"SELECT {casts} FROM read_ndjson([{', '.join(escaped)}], columns = {{{types}}}, "
        f"hive_partitioning = false, maximum_object_size = {max(_LINE_LIMIT, longest_line + 1)})"
    )


def _quote_path(path: str) -> str:
    """Return `path` as a SQL literal, escaped since DuckDB reads every path as a glob."""
    return quote_literal(glob.escape(path))


def format_null_columns(columns: dict[str, str]) -> str:
    return ", ".join(f"NULL::{kind} AS {quote_identifier(name)}" for name, kind in columns.items())


def execute_query(
    sql: str, directory: Path, create_views: Callable[[duckdb.DuckDBPyConnection], None]
) -> QueryResult:
    """Run the SELECT statement `sql` on views that read files in `directory`."""
    with open_database(directory, directory) as database:
        try:
            if not _is_read_only(database, sql):
                raise InvalidInputError("A query is one SELECT statement: it changes nothing.")
            create_views(database)
            return _fetch_result(database.sql(sql))
        except duckdb.Error as cause:
            raise InvalidInputError(f"The query failed. {cause}") from None


def _is_read_only(database: duckdb.DuckDBPyConnection, sql: str) -> bool:
    """Return whether `sql` is one SELECT, perhaps under an EXPLAIN, which may run it."""
    kinds = [statement.type for statement in database.extract_statements(sql)]
    data, tokens = sql.encode(), duckdb.tokenize(sql)
    starts = [start for start, kind in tokens if kind != duckdb.token_type.comment]
    if len(kinds) != 1:
        return False
    text = data[starts[0] :].decode()
    if explain := _EXPLAIN.match(text):
        return _is_read_only(database, text[explain.end() :])
    words = [data[start : start + 6].upper() for start in starts]
    if any(before[:1] == b"(" and _COPY.match(word) for before, word in pairwise(words)):
        return False
    if kinds != [duckdb.StatementType.MULTI]:
        return kinds == [duckdb.StatementType.SELECT]
    # A PIVOT makes this of any statement. Only a query can stand in brackets.
    end = next((start for start in starts if data.startswith(b";", start)), len(data))
    return bool(database.extract_statements(f"FROM ({data[:end].decode()}\n)"))


def _fetch_result(relation: duckdb.DuckDBPyRelation) -> QueryResult:
    """Fetch all rows as Python values, with unique column names and JSON cells parsed."""
    names: list[str] = []
    for name in relation.columns:
        names.append(f"{name}_{len(names) + 1}" if name in names else name)
    kinds = [str(kind) for kind in relation.types]
    if any("WITH TIME ZONE" in kind for kind in kinds):
        # Python would need pytz for these.
        plain = (kind.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMP") for kind in kinds)
        relation = _cast_columns(relation, plain)
    try:
        rows = relation.fetchall()
    except OverflowError:
        # An interval of millions of years, which Python cannot hold.
        as_text = ("VARCHAR" if "INTERVAL" in str(kind) else kind for kind in relation.types)
        rows = _cast_columns(relation, as_text).fetchall()
    if "JSON" in kinds:
        rows = [tuple(map(_parse_json_cell, row, kinds, strict=False)) for row in rows]
    return QueryResult(names, rows)


def _cast_columns(
    relation: duckdb.DuckDBPyRelation, kinds: Iterable[object]
) -> duckdb.DuckDBPyRelation:
    return relation.project(", ".join(f"#{n}::{kind}" for n, kind in enumerate(kinds, 1)))


def _parse_json_cell(value: Json, kind: str) -> Json:
    """Return `value` parsed if `kind` is JSON and it is valid; otherwise unchanged."""
    try:
        return exact_json.loads(value) if kind == "JSON" and value is not None else value
    except ValueError, RecursionError:
        # DuckDB's JSON can hold NaN and Infinity.
        return value
