"""The value of `--columns`: which column of a table holds which field."""

from collections.abc import Mapping

from jp_review.core.errors import InvalidInputError

ColumnMapping = frozendict[str, str]
"""Maps a member of `COLUMN_FIELDS` to the name of a column."""

COLUMN_FIELDS = (
    "conversation", "role", "content", "timestamp", "messages", "system", "prompt", "response",
    "chosen", "rejected", "run", "task", "reward",
)  # fmt: skip
COLUMNS_EXAMPLE = "--columns role=sender,content=body,conversation=ticket"


def parse_column_mapping(columns: str | Mapping[str, str]) -> ColumnMapping:
    """Validate `columns`, which is a mapping or the text `FIELD=COLUMN,...`."""
    if isinstance(columns, str):
        items = [item.partition("=")[::2] for item in columns.split(",") if item.strip()]
    else:
        items = list(columns.items())
    mapping: dict[str, str] = {}
    for field, column in ((field.strip(), column.strip()) for field, column in items):
        if field not in COLUMN_FIELDS or not column:
            raise InvalidInputError(
                f"--columns takes FIELD=COLUMN, not “{field}{'=' * bool(column)}{column}”.",
                f"The fields are {', '.join(COLUMN_FIELDS)}.",
            )
        if field in mapping or column in mapping.values():
            raise InvalidInputError(
                f"--columns names {field if field in mapping else column} twice."
            )
        mapping[field] = column
    return frozendict(mapping)
