"""Layout of Markdown tables: wrapped columns, or one cell per line if those do not fit."""

import re
from itertools import pairwise, zip_longest

from jp_review.layout.text.documents import Document
from jp_review.layout.text.markdown import find_cell_separators, iter_inline_styles
from jp_review.layout.text.runs import Run, StyledRange, make_ui_run, sum_widths
from jp_review.layout.text.wrapping import build_runs, wrap_runs

_MAX_MEASURED_ROWS = 200
_MIN_COLUMN_WIDTH = 12
_DIVIDER = re.compile(r"[ \t]*\|[-:| ]*-[-:| ]*")


class TableLayout:
    """Lays out the table rows of one document at one width."""

    def __init__(self, document: Document, width: int) -> None:
        self._document, self._width = document, width
        self._tables: dict[int, tuple[int, list[int]]] = {}

    def lay_out_row(self, block: int) -> list[list[Run]] | None:
        """Return the screen lines of `block`, or None if it is not a table row."""
        if not self._document.is_table_row(block):
            return None
        if block not in self._tables:
            self._measure_table(block)
        header_block, widths = self._tables[block]
        cells = self._split_cells(block, is_header=block == header_block)
        if sum(widths) <= self._width:
            return self._align_columns(cells, widths, "-" if self._is_divider(block) else " ")
        if self._is_divider(block):
            return wrap_runs([*cell for cell in cells], self._width, 2)
        cells[-2:] = [[*cell for cell in cells[-2:]]]
        return [
            row
            for index, cell in enumerate(cells)
            for row in wrap_runs([make_ui_run("  "), *cell] if index else cell, self._width, 4)
        ]

    def _align_columns(
        self, cells: list[list[Run]], widths: list[int], fill: str
    ) -> list[list[Run]]:
        """Wrap `cells` to `widths`, pad them with `fill`, and return the screen rows."""
        # `wrap` lets a trailing space exceed its width by one cell.
        wrapped = [
            [cell] if sum_widths(cell) <= width else wrap_runs(cell, width - 1, 2)
            for cell, width in zip(cells, widths, strict=False)
        ]
        rows: list[list[Run]] = []
        for line in zip_longest(*wrapped, fillvalue=[]):
            row: list[Run] = []
            for runs, width in zip(line, widths, strict=False):
                if rows:
                    runs = [make_ui_run("| "[:width], "marker"), *runs[1:]]
                padding = make_ui_run(fill * (width - sum_widths(runs)), "marker")
                # In a divider row, insert the padding before the space that ends its cell.
                index = len(runs) - (fill == "-" and bool(runs) and runs[-1].text.isspace())
                row += [*runs[:index], padding, *runs[index:]]
            rows.append([run for run in row[:-1] if run.width or run.is_cluster])
        return rows

    def _is_divider(self, block: int) -> bool:
        return bool(_DIVIDER.fullmatch(self._document.text, *self._document.get_bounds(block)[:2]))

    def _measure_table(self, block: int) -> None:
        """Cache the header block and the column widths of the table that contains `block`."""
        first = last = block
        is_row = self._document.is_table_row
        while (
            block - first < _MAX_MEASURED_ROWS
            and first - 1 not in self._tables
            and is_row(first - 1)
        ):
            first -= 1
        while (
            last - block < _MAX_MEASURED_ROWS and last + 1 not in self._tables and is_row(last + 1)
        ):
            last += 1
        blocks = range(first, last + 1)
        columns = zip_longest(
            *(map(sum_widths, self._split_cells(row)) for row in blocks), fillvalue=0
        )
        header = first if first < last and self._is_divider(first + 1) else -1
        widths = _allocate_widths([max(column) for column in columns], self._width)
        self._tables |= dict.fromkeys(blocks, (header, widths))

    def _split_cells(self, block: int, *, is_header: bool = False) -> list[list[Run]]:
        """Return the runs of each cell with its leading pipe. The closing pipe is its own cell."""
        text, (start, end, _) = self._document.text, self._document.get_bounds(block)
        pipes = find_cell_separators(text, start, end)
        base = (
            "marker"
            if self._is_divider(block)
            else "strong"
            if is_header
            else self._document.base_role
        )
        cells = []
        for low, high in pairwise([start, *pipes[1:], end]):
            content_start = text.find("|", low, high) + 1
            pipe_style = StyledRange(low, content_start, "marker")
            styles = [pipe_style, *iter_inline_styles(text, content_start, high, base)]
            replacements = self._document.get_replacements(block)
            middle = low + len(text[low:high].rstrip(" ")) if base == "marker" else high
            parts = ((low, middle), (middle, high)) if low < middle < high else ((low, high),)
            cells.append([*build_runs(text, *part, styles, base, replacements) for part in parts])
        return cells


def _allocate_widths(preferred: list[int], available: int) -> list[int]:
    """Return column widths: narrow columns keep theirs, and wide ones share the remainder."""
    widths = list(preferred)
    for index, column in enumerate(sorted(range(len(preferred)), key=preferred.__getitem__)):
        share = max(_MIN_COLUMN_WIDTH, available // (len(preferred) - index))
        widths[column] = min(preferred[column], share)
        available -= widths[column]
    return widths
