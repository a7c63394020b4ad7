"""The interface of a Parquet or CSV file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from jp_review.core.exact_json import Json

Row = dict[str, Json]


class Table(Protocol):
    path: Path
    column_names: Sequence[str]
    csv_delimiter: str | None = None
    """None for a table whose cells have types."""

    def iter_rows(self) -> Iterator[Row]:
        """Lazily yield the rows that are not blank, up to the size limit of the format."""

    def iter_groups(self, column: str, first_group_count: int) -> Iterator[list[Row]]:
        """Yield the rows for each value of `column`, in the order of the first row of each.

        Only the first `first_group_count` groups are decoded until more are needed.
        """
