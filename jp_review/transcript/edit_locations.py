"""The line numbers of an edit, in the file as the edit left it."""

from collections.abc import Iterator, Sequence

from jp_review.transcript.diffs import Hunk, diff_texts
from jp_review.transcript.edits import ToolEdit


def build_numbered_diff(edit: ToolEdit) -> list[Hunk]:
    """Return the diff of `edit`, with line numbers if the log has them or the file's old text."""
    if edit.hunks or not edit.replacements or not (text := edit.old_content):
        return edit.diff
    for old, new in edit.replacements:
        if not old or old not in text:
            return edit.diff
        text = text.replace(old, new, -1 if edit.replaces_all else 1)
    return diff_texts(edit.old_content, text)


def find_line_number(hunks: Sequence[Hunk], quote: str = "") -> int | None:
    """Return the number of the line that has the start of `quote`, else of the first change.

    Changed lines take precedence over context. Return None if `hunks` have no line numbers.
    """
    lines = list(_iter_numbered_lines(hunks))
    changed = [(number, line) for number, line in lines if line[0] != " "]
    first_line = quote.strip().partition("\n")[0]
    added = [(number, line) for number, line in changed if line[0] == "+"]
    matches = (n for n, line in (*added, *changed, *lines) if first_line and first_line in line)
    return next(matches, changed[0][0] if changed else None)


def _iter_numbered_lines(hunks: Sequence[Hunk]) -> Iterator[tuple[int, str]]:
    """Yield each line with its new number. A removed line has that of the line in its place."""
    shift = 0
    for hunk in hunks:
        if hunk.start is None:
            return
        number = hunk.start + shift
        for line in hunk.lines:
            yield number, line
            number += line[0] != "-"
        shift += len(hunk.get_side("+")) - len(hunk.get_side("-"))
