"""Recognizes the columns of a table by their names, or by `--columns`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jp_review.core.column_mapping import COLUMN_FIELDS, COLUMNS_EXAMPLE, ColumnMapping
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import format_single_line
from jp_review.sources.readers import dataset_rows, row_labels
from jp_review.sources.readers.log_files import UnknownFormatError

TEXT_COLUMNS = frozenset(
    {
        *dataset_rows.SYSTEM_COLUMNS,
        *dataset_rows.PROMPT_COLUMNS,
        *dataset_rows.TEXT_PROMPT_COLUMNS,
        *dataset_rows.ANSWER_COLUMNS,
    }
)
"""The columns of a row whose cells are text, unless they hold messages."""
LABEL_COLUMNS = frozenset(
    {*row_labels.OUTCOME_COLUMNS, *row_labels.UNHASHED_OUTCOME_COLUMNS, "trial"}
)
MESSAGE_FIELD_COLUMNS = ("name", "tool_calls", "tool_call_id")

_PROMPT_COLUMNS = frozenset({*dataset_rows.PROMPT_COLUMNS, *dataset_rows.TEXT_PROMPT_COLUMNS})
_ROW_CONTENT_COLUMNS = TEXT_COLUMNS | {*dataset_rows.MESSAGE_LIST_COLUMNS}
_KNOWN_COLUMNS = frozenset(
    {
        *_ROW_CONTENT_COLUMNS, *LABEL_COLUMNS, *MESSAGE_FIELD_COLUMNS, *row_labels.RUN_COLUMNS,
        *row_labels.TASK_COLUMNS, "id", "title", "model", "tools",
    }
)  # fmt: skip
# For a table with one row for each message, in order of preference.
_NAMES_BY_FIELD = {
    "role": ("role", "sender", "author", "speaker", "from"),
    "content": ("content", "message", "text", "utterance", "value"),
    "conversation": (
        "conversation_id", "conv_id", "thread_id", "session_id", "chat_id", "dialogue_id",
        "dialog_id", "ticket_id", "conversation", "id",
    ),
    "timestamp": (
        "timestamp", "created_at", "time", "datetime", "message_index", "turn_index", "turn",
    ),
}  # fmt: skip
_ROW_KEYS_BY_FIELD = {"conversation": "id", "task": "task_id"}
_SPAN_COLUMNS = frozenset(
    {"context.span_id", "span_id", "parent_observation_id", "parent_run_id", "dotted_order"}
)
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[-\s]+")
_MAX_LISTED_COLUMNS = 30


def normalize_name(name: str) -> str:
    """Return a column's `name` in snake case."""
    return _WORD_BOUNDARY.sub("_", name.strip()).lower()


class TableColumns:
    """The key in a dataset row of each column of a table.

    Args:
        names: The columns of the table.
        mapping: The value of `--columns`.
        may_group: False to read each row as a conversation, although it has a role and content.
    """

    def __init__(
        self, names: Sequence[str], mapping: ColumnMapping, *, may_group: bool = True
    ) -> None:
        self.names, self._mapping = names, mapping
        self._names_by_key = {normalize_name(name): name for name in reversed(names)}
        found = {
            field: column if column in names else self._find_column([normalize_name(column)])
            for field, column in mapping.items()
        }
        self.missing_names = [mapping[field] for field, name in found.items() if name is None]
        self._fields = {field: name for field, name in found.items() if name is not None}
        self.has_spans = not mapping and not _SPAN_COLUMNS.isdisjoint(self._names_by_key)
        """Whether the rows are the spans of traces, whose input and output are no conversation."""
        self._maps_row_content = not _ROW_CONTENT_COLUMNS.isdisjoint(
            mapping.keys() - {"conversation", "system"}
        )
        if may_group and not (self.has_spans or self._maps_row_content):
            self._add_message_fields()
        self.keys = {name: name for name in names} if self.has_spans else self._assign_keys()

    def _find_column(self, keys: Iterable[str]) -> str | None:
        """Return the name of the column for the first of `keys` that has one, or None."""
        return next(filter(None, map(self._names_by_key.get, keys)), None)

    def _add_message_fields(self) -> None:
        """Add the fields of a table with one row for each message, if it is one."""
        fields = dict(self._fields)
        for field, keys in _NAMES_BY_FIELD.items():
            unused_keys = (k for k in keys if self._names_by_key.get(k) not in fields.values())
            if field not in fields and (name := self._find_column(unused_keys)):
                fields[field] = name
        if {"role", "content"} <= fields.keys():
            self._fields = fields

    def _list_displaced_keys(self) -> set[str]:
        """Return the keys that would hold messages, if the fields did not name other columns."""
        fields = self._fields.keys()
        has_all_messages = not fields.isdisjoint(("content", "messages"))
        keys = set(dataset_rows.MESSAGE_LIST_COLUMNS if self._maps_row_content else ())
        if has_all_messages or "prompt" in fields:
            keys.update(_PROMPT_COLUMNS, dataset_rows.MESSAGE_LIST_COLUMNS)
        if has_all_messages or not fields.isdisjoint(("response", "chosen")):
            keys.update(dataset_rows.ANSWER_COLUMNS)
        return keys

    def _assign_keys(self) -> dict[str, str]:
        """Return the row key of each column, suffixed with `_column` if it would collide."""
        keys = {name: _ROW_KEYS_BY_FIELD.get(field, field) for field, name in self._fields.items()}
        reserved_keys = {*keys.values(), *self._list_displaced_keys()}
        for name in self.names:
            if name not in keys:
                key = normalize_name(name) if normalize_name(name) in _KNOWN_COLUMNS else name
                while key in reserved_keys:
                    key += "_column"
                keys[name] = key
                reserved_keys.add(key)
        # Beside a response, `answer` is the expected one.
        for alias, key, rivals in (
            ("query", "prompt", _PROMPT_COLUMNS),
            ("answer", "response", dataset_rows.ANSWER_COLUMNS),
        ):
            taken_keys = {*rivals, *dataset_rows.MESSAGE_LIST_COLUMNS, "content"}
            if (column := self._find_column([alias])) and column not in self._fields.values():
                keys[column] = key if taken_keys.isdisjoint(keys.values()) else keys[column]
        return {name: keys[name] for name in self.names}

    def get_column(self, field: str) -> str | None:
        return self._fields.get(field)

    def is_explicit(self, field: str) -> bool:
        """Return whether the user's column mapping names the column for `field`."""
        return field in self._mapping

    @property
    def has_message_rows(self) -> bool:
        """Whether each row is a message."""
        return {"role", "content"} <= self._fields.keys()

    @property
    def has_pair(self) -> bool:
        """Whether the table has both a prompt column and an answer column."""
        keys = set(self.keys.values())
        return bool(keys & _PROMPT_COLUMNS and keys.intersection(dataset_rows.ANSWER_COLUMNS))

    @property
    def is_recognized(self) -> bool:
        """Whether the names alone identify a layout."""
        list_keys = {*dataset_rows.MESSAGE_LIST_COLUMNS, "chosen"}
        has_list = not list_keys.isdisjoint(self.keys.values())
        return not self.missing_names and (self.has_message_rows or self.has_pair or has_list)

    def create_error(self, path: Path) -> InvalidInputError:
        """Return the error for a table in which no conversation was found."""
        names = ", ".join(format_single_line(n, 40) for n in self.names[:_MAX_LISTED_COLUMNS])
        names += ", …" if len(self.names) > _MAX_LISTED_COLUMNS else ""
        if self.missing_names:
            reason = f"has no column {self.missing_names[0]}, which --columns names"
        elif self.has_spans:
            reason = "is a table of spans in no known format"
        else:
            reason = "has no recognized messages"
        return (InvalidInputError if self._mapping else UnknownFormatError)(
            f"{path} {reason}. Its columns are {names}.",
            f"Name them as in {COLUMNS_EXAMPLE}. The fields are {', '.join(COLUMN_FIELDS)}.",
        )
