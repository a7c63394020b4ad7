"""Styles for the changed lines of a diff, and for the changed words in them."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

from jp_review.layout.text.runs import StyledRange
from jp_review.transcript.diffs import IndexRange, diff_words, find_changed_ranges

_MAX_CHANGE_LINES = 40
_HEADER_PREFIXES = ("+++ ", "--- ", "diff ", "index ", "*** ")

DiffSide = Literal["removed", "added"]


class DiffCounterpart(NamedTuple):
    """The `side` of an edit that a text is on, and the text of the `other` side."""

    side: DiffSide
    other: str


def compute_edit_styles(text: str, comparison: DiffCounterpart) -> list[StyledRange]:
    """Return the styles of the changed lines of `text`, which is one side of an edit."""
    is_old = comparison.side == "removed"
    sides = (text, comparison.other) if is_old else (comparison.other, text)
    lines = [side.split("\n") if side else [] for side in sides]
    starts = [[0, *accumulate(len(line) + 1 for line in items)] for items in lines]
    styles: list[StyledRange] = []
    for change in find_changed_ranges(lines[0], lines[1]):
        bounds = [
            (items[low], items[high]) for items, (low, high) in zip(starts, change, strict=True)
        ]
        words = diff_words(
            *(side[low:high] for side, (low, high) in zip(sides, bounds, strict=True))
        )
        styles += _iter_word_styles(bounds[not is_old], words[not is_old], comparison.side)
    return [style for style in styles if style.start < style.end]


def _iter_word_styles(
    bounds: IndexRange, words: list[IndexRange], side: str
) -> Iterator[StyledRange]:
    """Yield styles that cover `bounds`. `words` are the changed ranges, relative to its start."""
    position = start = bounds[0]
    for low, high in words:
        yield StyledRange(position, start + low, side)
        yield StyledRange(start + low, start + high, f"{side}.word")
        position = start + high
    yield StyledRange(position, bounds[1], side)


def compute_patch_styles(text: str, starts: list[int], line: int) -> list[StyledRange]:
    """Return the styles of one `line` of the patch `text`, whose lines begin at `starts`."""

    def get_line_range(first: int, last: int) -> IndexRange:
        return starts[first], starts[last] if last < len(starts) else len(text)

    def get_sign(index: int) -> str:
        is_line = 0 <= index < len(starts) and not text.startswith(_HEADER_PREFIXES, starts[index])
        return text[starts[index] : starts[index] + 1] if is_line else ""

    def skip_lines(index: int, step: int, expected_sign: str) -> int:
        last = index + step * _MAX_CHANGE_LINES
        return next((i for i in range(index, last, step) if get_sign(i) != expected_sign), last)

    line_sign, line_range = get_sign(line), get_line_range(line, line + 1)
    if line_sign not in ("-", "+"):
        header_role = {"@": "hunk", "": "marker"}.get(line_sign)
        return [StyledRange(*line_range, header_role)] if header_role else []
    role = "added" if line_sign == "+" else "removed"
    # Fast path: most changed lines of a long patch have no nearby line of the opposite sign.
    low, high = get_line_range(max(0, line - _MAX_CHANGE_LINES), line + _MAX_CHANGE_LINES + 1)
    opposite_prefix = "\n-" if line_sign == "+" else "\n+"
    if text.find(opposite_prefix, max(0, low - 1), high) < 0 and (low or text[0] != "-"):
        return [StyledRange(*line_range, role)]
    middle = skip_lines(line, 1, "-") if line_sign == "-" else skip_lines(line, -1, "+") + 1
    sides = (
        get_line_range(skip_lines(middle - 1, -1, "-") + 1, middle),
        get_line_range(min(middle, len(starts) - 1), skip_lines(middle, 1, "+")),
    )
    if middle >= len(starts):
        return [StyledRange(*line_range, "removed")]
    words = diff_words(*(text[low:high] for low, high in sides))[line_sign == "+"]
    styles = _iter_word_styles(sides[line_sign == "+"], words, role)
    # Exclude the sign column, which always differs, from the changed words.
    start, end = line_range[0] + 1, line_range[1]
    clipped = (
        StyledRange(max(style.start, start), min(style.end, end), style.role) for style in styles
    )
    non_empty = [style for style in clipped if style.start < style.end]
    return [StyledRange(start - 1, start, role), *(non_empty or [StyledRange(start, end, role)])]
