"""Tables, laid out for a person at a terminal."""

import sys
from collections.abc import Iterator, Sequence
lazy import shutil
lazy from decimal import Decimal

lazy from rich.cells import cell_len

from jp_review.cli.invocation import Invocation
from jp_review.core.text import format_single_line


def format_table(
    run: Invocation, header: Sequence[str], rows: Sequence[Sequence[object]]
) -> Iterator[str]:
    """Yield aligned lines, with numbers to the right. Long cells are cut only on a terminal."""

    def format_cell(value: object) -> str:
        text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
        return format_single_line(
            text, limit if sys.stdout.isatty() and "jp://" not in text else len(text) * 8 + 1
        )

    limit = max(40, shutil.get_terminal_size().columns // 2)
    lines = [[format_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    is_number = [
        any(
            isinstance(row[i], int | float | Decimal) and not isinstance(row[i], bool)
            for row in rows
        )
        for i in range(len(header))
    ]
    for number, line in enumerate(lines):
        gaps = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        cells = (
            g + t if right else t + g for t, g, right in zip(line, gaps, is_number, strict=True)
        )
        yield run.paint_text("  ".join(cells).rstrip(), "" if number else "bold")
