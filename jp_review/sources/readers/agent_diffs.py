"""Converts the display diffs of pi and OpenCode to exact unified diffs."""

import re
from itertools import groupby

from jp_review.transcript.diffs import parse_hunks

_NUMBERED_LINE = re.compile(r"(?s)([-+ ]) *(\d{1,9}) (.*)")
_INDENTED_LINE = re.compile(r"\n([ \t]*)\S")
_DIFF_LINE_START = re.compile(r"(?m)^([-+ ])(?=.)")


def convert_numbered_diff(diff: str) -> str | None:
    """Convert pi's `diff`, whose lines have a sign and a number. Return None if they conflict."""
    lines = []
    for is_hunk, group in groupby(map(_NUMBERED_LINE.fullmatch, diff.split("\n")), key=bool):
        if not is_hunk:
            continue
        matches = list(filter(None, group))
        signs = "".join(match[1] for match in matches)
        # Older releases number the context before a change wrongly.
        context_count = len(signs) - len(signs.lstrip())
        numbers = [int(match[2]) for match in matches[context_count:] if match[1] != "+"]
        if not numbers or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
            return None
        start, new_count = numbers[0] - context_count, len(signs) - signs.count("-")
        lines.append(f"@@ -{start},{context_count + len(numbers)} +{start},{new_count} @@")
        lines += (match[1] + match[3] for match in matches)
    return "\n".join(lines) or None


def restore_indentation(diff: str, old_text: str, new_text: str) -> str | None:
    """Return OpenCode's `diff` with the common indentation that OpenCode removed from it.

    Only a later line of the edit's `old_text` or `new_text` shows that indentation. Without one,
    return None.
    """
    if (match := _INDENTED_LINE.search(old_text) or _INDENTED_LINE.search(new_text)) is None:
        return None
    hunks = diff[diff.find("\n@@") + 1 :]
    for length in range(len(match[1]) + 1):
        candidate = _DIFF_LINE_START.sub(rf"\1{match[1][:length]}", hunks)
        parsed = list(parse_hunks(candidate))
        sign, text = ("-", old_text) if match.string is old_text else ("+", new_text)
        side = "\n".join(line for hunk in parsed for line in hunk.get_side(sign))
        if text.strip("\n") in side and match[0] in f"\n{side}":
            return candidate
    return None
