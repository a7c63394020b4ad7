"""Screen rows, and the runs that map their cells to source offsets."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from rich.cells import cell_len, set_cell_size

from jp_review.transcript.spans import Point

NO_SOURCE = -1


class StyledRange(NamedTuple):
    """A range of source text and its role, such as `heading` or `code.string`."""

    start: int
    end: int
    role: str


class DisplayReplacement(NamedTuple):
    """A range of source text that is displayed as the single unit `text`, or hidden if empty."""

    start: int
    end: int
    text: str


class Run(NamedTuple):
    """Cells with one role: one character per cell, or one cluster, or text without a source."""

    text: str
    role: str
    width: int
    start: int = NO_SOURCE
    end: int = NO_SOURCE
    is_cluster: bool = False


def make_ui_run(text: str, role: str = "") -> Run:
    """Return a run of interface `text`, which has no source offsets."""
    return Run(text, role, cell_len(text))


def truncate_runs(runs: list[Run], width: int) -> list[Run]:
    """Truncate interface `runs` to `width` cells, ending with an ellipsis."""
    if sum_widths(runs) <= width:
        return runs
    kept: list[Run] = []
    for run in runs:
        if run.width >= width:
            text = set_cell_size(run.text, max(0, width - 1)).rstrip() + "…"
            return [*kept, Run(text, run.role, cell_len(text))]
        kept.append(run)
        width -= run.width
    return kept


def sum_widths(runs: Iterable[Run]) -> int:
    return sum(run.width for run in runs)


class Row(Struct, eq=False):
    """One screen line. `point` is its first cursor position, or None if the cursor skips it."""

    entry: int
    runs: list[Run]
    point: Point | None = None
    end: int = 0
    """For a row of text, the offset after its last character."""
    is_code: bool = False
    is_spacer: bool = False
    is_clamp: bool = False
    card_key: str | None = None
    """The key of the note that this row is a card of."""
    card_line: int = 0

    @property
    def pointer(self) -> str | None:
        """The JSON pointer of the field whose text the row shows, if any."""
        return None if self.point is None or self.is_clamp else self.point.pointer

    def _iter_source_runs(self) -> Iterator[tuple[int, Run]]:
        """Yield (column, run) for each run that has source offsets."""
        column = 0
        for run in self.runs:
            if run.start != NO_SOURCE:
                yield column, run
            column += run.width

    def contains_offset(self, offset: int) -> bool:
        """Return whether a run contains `offset`. A table row's offsets are not contiguous."""
        return any(run.start <= offset < run.end for run in self.runs)

    def get_column(self, offset: int | None) -> int:
        """Return the screen column of source `offset`; 0 if it is None or past this row."""
        for column, run in self._iter_source_runs():
            if offset is not None and offset < run.end:
                return column if run.is_cluster else column + max(0, offset - run.start)
        return 0

    def get_point_at(self, column: int) -> Point:
        """Return the character nearest to `column`; a line break only if the line is empty."""
        assert self.point is not None
        visible = [(left, run) for left, run in self._iter_source_runs() if run.width]
        offset = visible[0][1].start if visible else self.point.offset
        for index, (left, run) in enumerate(visible):
            if index and (run.role == "newline" or left > column):
                break
            run_offset = 0 if run.is_cluster else min(max(0, column - left), run.width - 1)
            offset = run.start + run_offset
            if column < left + run.width:
                break
        return self.point._replace(offset=offset)
