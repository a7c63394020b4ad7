"""Grapheme clusters, and escaping of untrusted text for the terminal."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from unicodedata import iter_graphemes

lazy import regex  # Takes 10 ms, and only searches and word motions need it.

COLOUR_CODE = r"\x1b\[[0-9;]{0,40}m"

# A regex character class: one cell wide, and never in a cluster with each other.
SINGLE_CELL_CHARACTERS = (
    r" -~\xa1-\xac\xae-\u024f\u0391-\u03a1\u03a3-\u03c9\u0410-\u044f\u2010-\u2027"
    r"\u2190-\u21ff\u2500-\u259f✗✓★✎●◌"
)

_COLOUR_CODE_PATTERN = re.compile(COLOUR_CODE)
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_PRINTABLE_ASCII = bytes(range(0x20, 0x7F)) + b"\t\n"
_CLUSTER_SCAN_LIMIT = 512
_SEGMENT_RANGE = attrgetter("start", "end")


def format_placeholder(character: str) -> str:
    """Return a printable placeholder for `character`, such as ␛ or ‹202E›."""
    code = ord(character)
    if code < 0x20:
        return chr(0x2400 + code)
    return "␡" if code == 0x7F else f"‹{code:04X}›"


def strip_printable_ascii(utf8: bytes) -> str:
    """Return `utf8` decoded, without printable ASCII, tabs and line feeds.

    The result is usually short, so scanning it is much faster than scanning the full text.
    """
    return utf8.translate(None, _PRINTABLE_ASCII).decode(errors="surrogatepass")


def _has_control_characters(text: str) -> bool:
    return bool(
        _CONTROL_CHARACTER.search(strip_printable_ascii(text.encode(errors="surrogatepass")))
    )


def escape_control_characters(text: str) -> str:
    """Return `text` with placeholders for control characters, except line feeds and tabs."""
    if text.isprintable() or not _has_control_characters(text):
        return text
    return _CONTROL_CHARACTER.sub(
        lambda match: format_placeholder(match[0]), text.replace("\r\n", "\n")
    )


def escape_json_control_characters(text: str) -> str:
    """Return equivalent JSON `text` with control characters as Unicode escape sequences."""
    if not _has_control_characters(text):
        return text
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def format_single_line(text: str, limit: int = 200) -> str:
    """Return `text` as one terminal-safe line, truncated to `limit` characters."""
    if len(text) <= limit and text.isprintable() and "  " not in text:
        return text.strip()
    prefix = text[: limit * 4]
    prefix = _COLOUR_CODE_PATTERN.sub("", prefix) if "\x1b" in prefix else prefix
    line = " ".join(escape_control_characters(prefix).split())
    is_truncated = len(line) > limit or len(text) > limit * 4
    return line[: limit - 1].rstrip() + "…" if is_truncated else line


def format_count(count: int, noun: str, many: str = "") -> str:
    """Return, for example, "1 note" or "1,200 notes". `many` is an irregular plural."""
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def truncate_messages(messages: Sequence[str], limit: int = 5) -> list[str]:
    """Return the first `limit` messages, and a line that counts the omitted ones."""
    excess = len(messages) - limit
    return [*messages[:limit], f"And {excess:,} more like that."] if excess > 0 else [*messages]


@lru_cache(maxsize=64)
def compile_unicode_pattern(pattern: str) -> regex.Pattern[str]:
    """Compile `pattern` with the `regex` module. Raise `ValueError` if it is invalid."""
    try:
        return regex.compile(pattern)
    except regex.error as cause:
        raise ValueError(str(cause)) from None


def iter_clusters(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the range of each grapheme cluster or ANSI colour code in `text[start:end]`."""
    for code in _COLOUR_CODE_PATTERN.finditer(text, start, end):
        yield from map(_SEGMENT_RANGE, iter_graphemes(text, start, code.start()))
        yield code.span()
        start = code.end()
    yield from map(_SEGMENT_RANGE, iter_graphemes(text, start, end))


def find_cluster_range(text: str, offset: int) -> tuple[int, int]:
    """Return the start and end of the cluster that contains `offset`."""
    if offset >= len(text):
        return len(text), len(text)
    context = text[max(0, offset - 44) : offset + 2]
    if context.isascii() and "\x1b" not in context and "\r" not in context:
        return offset, offset + 1
    # Regional indicators pair up from the start of their run, so scan from a known boundary.
    floor = max(0, offset - _CLUSTER_SCAN_LIMIT)
    start = max(text.rfind(" ", floor, offset), text.rfind("\n", floor, offset + 1) - 1, floor)
    while start and ("\U0001f1e6" <= text[start] <= "\U0001f1ff" or text[start] == "\n"):
        start -= 1
    return next(
        span
        for span in iter_clusters(text, start, offset + _CLUSTER_SCAN_LIMIT)
        if span[1] > offset
    )


def expand_to_clusters(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the non-empty range from `start` to `end`, widened to cluster boundaries."""
    return find_cluster_range(text, start)[0], find_cluster_range(text, end - 1)[1]


def find_line_range(text: str, offset: int) -> tuple[int, int]:
    """Return the start and end of the line that contains `offset`, without its line break."""
    start = text.rfind("\n", 0, offset) + 1
    end = text.find("\n", offset)
    if end < 0:
        return start, len(text)
    return start, end - 1 if text.endswith("\r", start, end) else end
