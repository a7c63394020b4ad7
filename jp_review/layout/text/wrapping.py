"""Splits source text into runs, and wraps runs into rows."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from jp_review.core.text import (
    SINGLE_CELL_CHARACTERS,
    escape_control_characters,
    format_placeholder,
    iter_clusters,
)
from jp_review.layout.text.markdown import measure_list_marker
from jp_review.layout.text.runs import (
    DisplayReplacement,
    Run,
    StyledRange,
    make_ui_run,
    sum_widths,
    truncate_runs,
)

_TAB_WIDTH = 4
_MAX_CLUSTER_WIDTH = 8
_NOT_PLAIN = re.compile(rf"[^{SINGLE_CELL_CHARACTERS}]+")
_IS_PLAIN = re.compile(rf"[{SINGLE_CELL_CHARACTERS}]").fullmatch


def build_runs(
    text: str,
    start: int,
    end: int,
    styles: Sequence[StyledRange],
    base_role: str,
    replacements: Sequence[DisplayReplacement] = (),
) -> list[Run]:
    """Return `text[start:end]` as runs, using `base_role` where no style applies.

    `styles` and `replacements` must each be sorted and disjoint.
    """
    runs: list[Run] = []
    upcoming = iter(styles)
    style = next(upcoming, None)
    column = 0
    for low, high, display_text in _iter_units(text, start, end, replacements):
        while low < high:
            while style and style.end <= low:
                style = next(upcoming, None)
            if style and style.start <= low:
                role, stop = style.role, min(high, style.end)
            else:
                role, stop = base_role, min(high, style.start) if style else high
            if display_text is not None:
                run = _build_cluster_run(display_text, low, high, role, column)
            else:
                run = Run(text[low:stop], role, stop - low, low, stop)
            runs.append(run)
            low, column = run.end, column + run.width
    return runs


def _iter_units(
    text: str, start: int, end: int, replacements: Sequence[DisplayReplacement]
) -> Iterator[tuple[int, int, str | None]]:
    """Yield (start, end, display text) for each unit; the text is None for plain ranges."""
    for unit in (
        *(s for s in replacements if start <= s.start < end),
        DisplayReplacement(end, end, ""),
    ):
        for low, high, is_cluster in _split_clusters(text, start, unit.start):
            yield low, high, text[low:high] if is_cluster else None
        yield unit
        start = unit.end


def _split_clusters(text: str, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, end, is_cluster) for plain ranges and for single grapheme clusters."""
    plain_start = position = start
    while match := _NOT_PLAIN.search(text, position, end):
        # Start one character early: a combining mark joins the preceding character.
        for low, high in iter_clusters(text, max(position, match.start() - 1), end):
            position = high
            if high - low > 1 or not _IS_PLAIN(text[low]):
                if plain_start < low:
                    yield plain_start, low, False
                yield low, high, True
                plain_start = high
            elif low >= match.end():
                position = low
                break
    if plain_start < end:
        yield plain_start, end, False


def _build_cluster_run(text: str, start: int, end: int, role: str, column: int) -> Run:
    """Return the run of one cluster, expanding a tab and escaping control characters."""
    if text == "\t":
        text = " " * (_TAB_WIDTH - column % _TAB_WIDTH)
    elif text and (
        escape_control_characters(text) != text or not 0 < cell_len(text) <= _MAX_CLUSTER_WIDTH
    ):
        text, role = format_placeholder(text[0]), "control"
    return Run(text, role, cell_len(text), start, end, True)


def wrap_runs(runs: list[Run], width: int, hang: int) -> list[list[Run]]:
    """Break at spaces and between wide characters where possible; indent later rows by `hang`."""
    if sum_widths(runs) <= width:
        return [runs]
    # One character per cell, so that the breaks can be found by searching a string.
    cells = "".join(map(_encode_cells, runs))
    hang = min(hang, width // 2)
    rows: list[list[Run]] = []
    pending = runs[::-1]
    position = 0
    while position < len(cells):
        stop = _find_break(cells, position, width - (hang if rows else 0))
        row = [make_ui_run(" " * hang)] if rows and hang else []
        while position < stop:
            run = pending.pop()
            if position + run.width > stop and not run.is_cluster:
                run, remainder = split_run(run, stop - position)
                pending.append(remainder)
            row.append(run)
            position += run.width
        rows.append(row)
    # Trailing zero-width runs occupy no cell, so the loop does not consume them.
    rows[-1] += reversed(pending)
    return rows


def wrap_text(
    pieces: Iterable[tuple[str, str]], width: int, *, hang: int = 0, limit: int | None = None
) -> list[list[Run]]:
    """Wrap (text, role) `pieces` into at most `limit` escaped rows without source offsets."""
    text = ""
    styles: list[StyledRange] = []
    for piece, role in pieces:
        styles.append(StyledRange(len(text), len(text) + len(piece), role))
        text += piece
    rows, start = [], 0
    for line in text.split("\n"):
        runs = build_runs(text, start, start + len(line.removesuffix("\r")), styles, "")
        wrapped = wrap_runs(runs, max(4, width), hang + measure_list_marker(line, 0, len(line)))
        rows += [[Run(*run[:3]) for run in row] for row in wrapped]
        start += len(line) + 1
    if limit is not None and len(rows) > limit:
        rows[limit - 1 :] = [truncate_runs([*rows[limit - 1], make_ui_run("…", "muted")], width)]
    return rows


def split_run(run: Run, cell_count: int) -> tuple[Run, Run]:
    """Split `run`, which has one character per cell, after `cell_count` cells."""
    text, role, width, start, end, _ = run
    middle = start + cell_count if start >= 0 else start
    return (
        Run(text[:cell_count], role, cell_count, start, middle),
        Run(text[cell_count:], role, width - cell_count, middle, end),
    )


def _encode_cells(run: Run) -> str:
    """Return one character per cell of `run`. A wide cluster is a tab followed by NULs."""
    if not run.is_cluster:
        return run.text
    if run.width > 1:
        return "\t" + "\0" * (run.width - 1)
    return " " if run.text == " " else "x" * run.width


def _find_break(cells: str, start: int, width: int) -> int:
    """Return the end index in `cells` of the row of at most `width` that begins at `start`."""
    limit = start + width
    if limit >= len(cells):
        return len(cells)
    # A space may exceed the width by one cell, which the page reserves.
    best = max(cells.rfind(" ", start, limit + 1) + 1, cells.rfind("\t", start, limit + 1))
    if best > start + width // 3:
        return best
    while limit > start + 1 and cells[limit] == "\0":
        limit -= 1
    return limit
