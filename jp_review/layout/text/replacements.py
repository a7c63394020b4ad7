"""Display replacements for source text, and the line breaks that are added or removed."""

import re
from collections.abc import Iterator

from jp_review.core.escapes import iter_escapes
from jp_review.core.text import COLOUR_CODE, find_cluster_range
from jp_review.layout.text.markdown import find_content_start
from jp_review.layout.text.runs import DisplayReplacement

_COLOUR_CODE = re.compile(COLOUR_CODE)
_OVERWRITTEN = re.compile(r"[^\n]*\r(?=[^\r\n]*[^\s\x1b])")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|\{\}|\[\]|\[[^\[\]{}"]{1,60}\]|[{\[,] ?|[}\]]')
_MAX_JSON_DEPTH = 8
_PADDING = re.compile(r" {2,}|-{4,}")
# The range of columns at which people and formatters wrap prose.
_MIN_WRAP_COLUMN, _MAX_WRAP_COLUMN = 66, 120
_CONTINUATION_LINE = re.compile(r"[ \t]*(?![#>|]|[-*+] |\d+[.)] |```|~~~|[-=*_]{3})(\S+)")


def hide_terminal_controls(text: str, start: int, end: int) -> Iterator[DisplayReplacement]:
    """Yield empty replacements for colour codes and for text that a carriage return overwrites."""
    if text.find("\r", start, end) >= 0 and (match := _OVERWRITTEN.match(text, start, end)):
        yield DisplayReplacement(start, match.end(), "")
        start = match.end()
    if text.find("\x1b", start, end) >= 0:
        yield from (
            DisplayReplacement(*code.span(), "") for code in _COLOUR_CODE.finditer(text, start, end)
        )


def find_json_line_breaks(text: str, start: int, end: int) -> dict[int, int]:
    """Map each offset at which the JSON in `text[start:end]` is broken to its nesting depth."""
    breaks, depth = {}, 0
    is_compact = text[start] != "*" and text.find("\n", start, end) < 0
    for token in _JSON_TOKEN.finditer(text, start, end) if text[start] != "*" else ():
        kind = token[0].strip()
        if is_compact and kind in ("{", "[", ","):
            depth += kind != ","
            breaks[token.end()] = depth
        elif is_compact and kind in ("}", "]"):
            depth = max(0, depth - 1)
            breaks[token.start()] = depth
        elif kind[0] == '"' and "\\n" in kind:
            breaks |= dict.fromkeys(_iter_escaped_newlines(text, *token.span()), depth + 2)
    if text[start] == "*":
        breaks |= dict.fromkeys(_iter_escaped_newlines(text, start, end), 0)
    aligned = (
        index for index in breaks if index < end and find_cluster_range(text, index)[0] == index
    )
    return {index: min(breaks[index], _MAX_JSON_DEPTH) for index in aligned}


def _iter_escaped_newlines(text: str, start: int, end: int) -> Iterator[int]:
    """Yield the offset after each escape sequence that decodes to a newline."""
    return (stop for _, stop, decoded in iter_escapes(text, start, end) if decoded.endswith("\n"))


def decode_escapes(text: str, start: int, end: int) -> Iterator[DisplayReplacement]:
    """Yield a replacement with the decoded character for each escape in `text[start:end]`."""
    for low, high, decoded in iter_escapes(text, start, end):
        yield DisplayReplacement(
            low, high, {"\n": " ", "\r\n": " ", "\t": "    "}.get(decoded, decoded)
        )


def collapse_table_padding(text: str, start: int, end: int) -> Iterator[DisplayReplacement]:
    """Yield replacements that shorten the alignment spaces and dashes of a table row."""
    for match in _PADDING.finditer(text, start, end):
        if match[0][0] == " " or not text[start:end].strip("|-: \t"):
            yield DisplayReplacement(*match.span(), match[0][: 1 if match[0][0] == " " else 3])


def is_soft_break(text: str, start: int, next_start: int) -> bool:
    """Return whether the line at `start` ends only because the next word did not fit."""
    line = text[start:next_start].rstrip("\r\n")
    following = _CONTINUATION_LINE.match(text, next_start)
    return (
        following is not None
        and len(line) + 1 + len(following[1]) > _MIN_WRAP_COLUMN
        and len(line) <= _MAX_WRAP_COLUMN
        and not line.endswith(("  ", "\\", ":", "|"))
        and not text.startswith(("#", "|", ">"), start)
        and not text.startswith("|", find_content_start(text, start, next_start))
    )


def replace_soft_breaks(text: str, start: int, end: int) -> Iterator[DisplayReplacement]:
    """Yield a single-space replacement for each line break in `text[start:end]`."""
    for match in re.compile(r" ?\r?\n[ \t]*").finditer(text, start, end):
        yield DisplayReplacement(*match.span(), " ")
