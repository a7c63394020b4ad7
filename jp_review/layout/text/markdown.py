"""Styles for a line of Markdown. Markup characters stay visible, with the `marker` role."""

import re
from collections.abc import Iterator

from jp_review.core.text import COLOUR_CODE, find_cluster_range
from jp_review.layout.text.runs import StyledRange

_PREFIX = re.compile(
    r"[ \t]*(?:(?P<heading>#{1,6} +)|(?P<quote>(?:> ?)+)"
    r"|(?P<bullet>(?:[-*+]|\d{1,9}[.)]) +(?:\[[ xX]\] )?))?"
)
# Models also write list items as `• text` and `**1. Title**`.
_LIST_MARKER = re.compile(r"[ \t]*(?:[-*+•]|(?:\*\*)?\d{1,9}[.)](?:\*\*)?) +(?:\[[ xX]\] )?")
_RULE = re.compile(r" {0,3}(?:[-*_] *){3,}|[ \t]*\|[-:| ]+")
_INLINE = re.compile(
    r"(?P<ticks>`{1,3})(?!`)(?P<literal>.{1,400}?)(?P=ticks)"
    r"|\*\*(?P<strong>[^\s*].{0,400}?)\*\*"
    r"|(?<![\w*])(?P<star>[*_])(?P<emphasis>[^\s*_][^*_`]{0,400}?)(?<!\s)(?P=star)(?![\w*])"
    r"|~~(?P<struck>.{1,400}?)~~"
    r"|\[(?P<link>[^\[\]]{1,200})\]\([^\s)]{1,400}\)"
    r"|(?P<url>https?://[^\s<>)\]]+)"
)
_PIPE = re.compile(r"(?<!\\)\|")
_INLINE_ROLES = ("literal", "strong", "emphasis", "struck", "link", "url")
_COLOUR_CODE = re.compile(COLOUR_CODE)
_COLOUR_LOOKBEHIND = 2000
_ANSI_ROLES = {
    "5": "compacted",
    "1": "removed",
    "2": "added",
    "3": "ansi.yellow",
    "4": "ansi.blue",
    "6": "ansi.blue",
}


def find_content_start(text: str, start: int, end: int) -> int:
    """Return the offset after a line's indent and its bullet, heading or quote marker."""
    match = _PREFIX.match(text, start, end)
    return match.end() if match else start


def measure_list_marker(text: str, start: int, end: int) -> int:
    """Return the width of a list item's indent and marker, or 0 if the line is no list item."""
    match = _LIST_MARKER.match(text, start, end)
    return len(match[0].expandtabs(4)) if match else 0


def find_cell_separators(text: str, start: int, end: int) -> list[int]:
    """Return the offsets of a table row's pipes, except escaped ones and those with an accent."""
    pipes = (match.start() for match in _PIPE.finditer(text, start, end))
    return [offset for offset in pipes if find_cluster_range(text, offset) == (offset, offset + 1)]


def compute_line_styles(text: str, start: int, end: int, base_role: str) -> list[StyledRange]:
    if _RULE.fullmatch(text, start, end):
        return [StyledRange(start, end, "marker")]
    match = _PREFIX.match(text, start, end)
    assert match is not None
    kind = match.lastgroup
    prefix = (
        [StyledRange(start, match.end(), "bullet" if kind == "bullet" else "marker")]
        if kind
        else []
    )
    role = kind if kind in ("heading", "quote") else base_role
    return [*prefix, *iter_inline_styles(text, match.end(), end, role)]


def iter_inline_styles(text: str, start: int, end: int, base_role: str) -> Iterator[StyledRange]:
    for match in _INLINE.finditer(text, start, end):
        role = next(role for role in _INLINE_ROLES if match[role] is not None)
        low, high = match.span(role)
        yield StyledRange(start, match.start(), base_role)
        yield StyledRange(match.start(), low, "marker")
        if role == "strong":
            yield from iter_inline_styles(text, low, high, role)
        else:
            yield StyledRange(low, high, "link" if role == "url" else role)
        yield StyledRange(high, match.end(), "marker")
        start = match.end()
    yield StyledRange(start, end, base_role)


def compute_ansi_styles(text: str, start: int, end: int) -> list[StyledRange]:
    """Return theme roles for the ANSI colours in `text[start:end]`, including inherited ones."""
    styles, role = [], ""
    earlier = text.rfind("\x1b[", max(0, start - _COLOUR_LOOKBEHIND), start)
    for match in _COLOUR_CODE.finditer(text, start if earlier < 0 else earlier, end):
        styles += (
            [StyledRange(start, match.start(), role)] if role and start < match.start() else []
        )
        start, codes = max(start, match.end()), match[0][2:-1].split(";")
        for code in codes[: codes.index("38")] if "38" in codes else codes:
            if len(code) == 2 and code[0] in "39":
                role = _ANSI_ROLES.get(code[1], "")
            elif code in ("", "0", "00", "22"):
                role = ""
            elif code in ("1", "01"):
                role = role or "strong"
    return [*styles, StyledRange(start, end, role)] if role else styles
