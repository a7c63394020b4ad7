"""Converts the rows of a table to dataset rows, with one conversation in each."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from jp_review.core.column_mapping import ColumnMapping
from jp_review.core.exact_json import Json, to_text
from jp_review.core.times import format_rfc3339, parse_iso_time
from jp_review.sources.readers import dataset_rows
from jp_review.sources.readers.log_files import decode_json
from jp_review.sources.readers.message_parts import get_role, is_message
from jp_review.sources.readers.python_literals import parse_python_literal
from jp_review.sources.readers.table import Row, Table
from jp_review.sources.readers.table_columns import (
    LABEL_COLUMNS,
    MESSAGE_FIELD_COLUMNS,
    TEXT_COLUMNS,
    TableColumns,
)

# More than the first screen of the conversation list.
_FIRST_GROUP_COUNT = 64
_SAMPLE_ROW_COUNT = 200
_ROLES = {
    **dict.fromkeys(("customer", "client", "caller", "visitor", "end_user", "end-user"), "user"),
    **dict.fromkeys(("support", "chatbot", "operator"), "assistant"),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}
_MISSING_VALUES = ("NaN", "nan", "NULL", "#N/A")
_MESSAGE_KEYS = ("role", "content", *MESSAGE_FIELD_COLUMNS)
_MIN_EPOCH_SECONDS, _MAX_EPOCH_SECONDS = 1e8, 1e11


class TableConverter:
    """Yields the dataset rows of `table`, and appends warnings to `problems`."""

    def __init__(self, table: Table, mapping: ColumnMapping, problems: list[str]) -> None:
        self._table, self._problems = table, problems
        self.columns = columns = TableColumns(table.column_names, mapping)
        if columns.missing_names:
            raise columns.create_error(table.path)
        self._group_column = columns.get_column("conversation")
        if columns.has_message_rows:
            self._check_message_columns(mapping)

    def _check_message_columns(self, mapping: ColumnMapping) -> None:
        """Discard a role or conversation column that the first rows contradict."""
        columns, rows = self.columns, list(islice(self._table.iter_rows(), _SAMPLE_ROW_COUNT))
        roles = {_convert_role(row[columns.get_column("role") or ""]) for row in rows}
        has_known_role = any(
            get_role({"role": r}) in ("user", "assistant", "system") for r in roles
        )
        if rows and not (has_known_role or columns.is_explicit("role")):
            # Such as the `author` and `text` of articles.
            self.columns = TableColumns(columns.names, mapping, may_group=False)
        elif (column := self._group_column) and not columns.is_explicit("conversation"):
            is_unique = len({to_text(row[column]) for row in rows}) == len(rows) > 1
            # Then `id` identifies a message.
            self._group_column = None if is_unique and column.lower() == "id" else column

    def iter_rows(self) -> Iterator[Row]:
        """Return one row for each conversation, merging table rows that are messages or turns."""
        columns, table = self.columns, self._table
        has_turn_rows = columns.has_pair and columns.is_explicit("conversation")
        if not (columns.has_message_rows or has_turn_rows):
            return map(self._convert_row, table.iter_rows())
        if self._group_column is not None:
            return map(self._merge_rows, table.iter_groups(self._group_column, _FIRST_GROUP_COUNT))
        if not {*_MESSAGE_KEYS, "timestamp"}.issuperset(columns.keys.values()):
            self._add_problem(
                "no column identifies a conversation, so all rows are one. Name that column with "
                "--columns conversation=COLUMN"
            )
        return map(self._merge_rows, filter(None, [list(table.iter_rows())]))

    def _add_problem(self, reason: str) -> None:
        """Append a problem for `reason`, unless it is among the last three."""
        if (problem := f"{self._table.path}: {reason}.") not in self._problems[-3:]:
            self._problems.append(problem)

    def _decode_row(self, row: Row) -> Row:
        """Return the cells of `row` that are not empty, decoded, under their dataset keys."""
        keys = self.columns.keys
        cells = ((keys[name], self._decode_cell(keys[name], cell)) for name, cell in row.items())
        return {key: cell for key, cell in cells if cell is not None and cell != ""}

    def _decode_cell(self, key: str, cell: Json) -> Json:
        """Convert `cell` to the nested value, number, boolean or None that suits column `key`."""
        is_text = key in TEXT_COLUMNS or key == "content"
        if not isinstance(cell, str):
            return to_text(cell) if is_text and isinstance(cell, int | float) else cell
        text = cell.strip()
        if text.startswith(("[", "{")) and key != "content":
            value = _parse_nested_value(text)
            has_messages = any(map(is_message, value if isinstance(value, list) else [value]))
            return cell if value is None or (is_text and not has_messages) else value
        if is_text or self._table.csv_delimiter is None:
            return cell
        if key in LABEL_COLUMNS and self._table.csv_delimiter == ";":
            # A locale whose delimiter is a semicolon has a decimal comma.
            text = number if _NUMBER.fullmatch(number := text.replace(",", ".")) else text
        if match := _NUMBER.fullmatch(text):
            value = float(text) if match[1] or match[2] else int(text)
            # Elsewhere, a value such as the version 1.10 stays as it is written.
            return value if key in LABEL_COLUMNS or str(value) == text else text
        is_missing = key in LABEL_COLUMNS and text in _MISSING_VALUES
        return None if is_missing else _BOOLEANS.get(text.lower(), text)

    def _convert_row(self, table_row: Row) -> Row:
        """Decode `table_row`; if its answer is missing, put its prompt in `messages`."""
        row = self._decode_row(table_row)
        if self.columns.has_pair and row.keys().isdisjoint(dataset_rows.ANSWER_COLUMNS):
            # A prompt that got no answer is still a conversation.
            prompt_messages = dataset_rows.build_prompt_messages(row, has_text_answer=True)
            if prompt_messages and not dataset_rows.list_row_messages(row):
                return row | {"messages": prompt_messages}
        return row

    def _merge_rows(self, table_rows: list[Row]) -> Row:
        """Return the conversation that consists of `table_rows`, each a message or a turn.

        Another column is one attribute if its cells are equal, else the list of its cells.
        """
        rows = self._sort_rows(list(map(self._decode_row, table_rows)))
        messages, content_keys = [], {"timestamp"}
        for row in rows:
            time = _format_time(row.get("timestamp"))
            if time is None and "timestamp" in row:
                content_keys.discard("timestamp")
            row_messages = self._list_messages(row)
            messages += [message | {"timestamp": time} for message in row_messages]
        is_message_rows = self.columns.has_message_rows
        content_keys.update(
            _MESSAGE_KEYS if is_message_rows else TEXT_COLUMNS - {*dataset_rows.SYSTEM_COLUMNS}
        )
        conversation: Row = {}
        for key in self.columns.keys.values():
            cells = [row.get(key) for row in rows]
            values = [cell for cell in cells if cell is not None]
            if values and key not in content_keys:
                # A label can be on only one row of its conversation.
                is_uniform = all(
                    v == values[0] for v in (values if key in LABEL_COLUMNS else cells)
                )
                conversation[key] = values[0] if is_uniform else cells
        if self._group_column is not None and "id" not in conversation:
            self._add_problem(f"the rows with an empty {self._group_column} are one conversation")
        return conversation | {"messages": messages}

    def _list_messages(self, row: Row) -> list[Json]:
        if self.columns.has_message_rows:
            fields = {key: row[key] for key in MESSAGE_FIELD_COLUMNS if key in row}
            role = _convert_role(row.get("role"))
            return [{"role": role, "content": row.get("content", ""), **fields}]
        messages = dataset_rows.list_row_messages(row)
        return [each.message for each in messages if not each.is_system_column] or (
            dataset_rows.build_prompt_messages(row, has_text_answer=True)
        )

    def _sort_rows(self, rows: list[Row]) -> list[Row]:
        """Sort `rows` by time, keeping the file's order for ties, or if any time is unreadable."""
        cells = [row.get("timestamp") for row in rows]
        times = [c if isinstance(c, int | float) else _parse_time(c) for c in cells]
        if None not in times:
            return [rows[i] for i in sorted(range(len(rows)), key=lambda i: times[i] or 0)]
        if any(cells):
            self._add_problem(
                f"a cell of {self.columns.get_column('timestamp')} is neither an ISO 8601 time nor "
                "a number, so its conversation is in the order of the file"
            )
        return rows


def _parse_nested_value(text: str) -> Json:
    """Return the value of JSON or of a Python literal; None if `text` is neither."""
    with suppress(ValueError):
        return decode_json(text)[0]
    with suppress(ValueError):
        # Without a quote, it is rather prose in brackets, or a range such as `[1:2]`.
        return parse_python_literal(text) if "'" in text or '"' in text else None
    return None


def _convert_role(cell: Json) -> str:
    name = to_text("unknown" if cell is None else cell).strip()
    return _ROLES.get(name.lower()) or get_role({"role": name}) or "unknown"


def _parse_time(cell: Json) -> float | None:
    """Return a sortable number for a numeric string or an ISO 8601 time, else None."""
    is_number = isinstance(cell, str) and _NUMBER.fullmatch(cell)
    return float(cell) if is_number else parse_iso_time(cell)


def _format_time(cell: Json) -> str | None:
    """Return `cell` in RFC 3339, if it is an ISO 8601 time or a count of time since 1970."""
    if isinstance(cell, str) and not _NUMBER.fullmatch(cell):
        instant = parse_iso_time(cell)
        return None if instant is None else format_rfc3339(instant)
    seconds = float(cell) if isinstance(cell, str | int | float) else 0
    # Milliseconds, microseconds or nanoseconds.
    while math.isfinite(seconds) and seconds >= _MAX_EPOCH_SECONDS:
        seconds /= 1000
    is_time = _MIN_EPOCH_SECONDS < seconds < _MAX_EPOCH_SECONDS
    return format_rfc3339(round(seconds * 1e6) * 1000) if is_time else None
