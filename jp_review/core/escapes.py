"""Finds JSON embedded in text, and decodes its escape sequences."""

import re
from collections.abc import Iterator

from jp_review.core.exact_json import loads

# A line of compact JSON; indented JSON; or a patch that a script holds in a string.
_EMBEDDED_JSON = re.compile(
    r'^(?:\{ ?"[^"\n]{0,200}" ?:|\[ ?[{"]).*'
    r"|^[{\[]\r?\n[ \t]+[{\"](?:.*\n)*?(?:[}\]]|.*\Z)"
    r"|\*\*\* Begin Patch\\n.*?\*\*\* End Patch",
    re.MULTILINE,
)
_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    r'|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|\\r\\n|\\["\\/nrt]'
)
_SOURCE_CODE_FENCE = re.compile(r"```[a-z]")


def find_json_ranges(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each JSON region. Fenced source code has none."""
    if _SOURCE_CODE_FENCE.match(text) and not text.startswith('```json\n{"'):
        return []
    if text.startswith(("{", "[")) or "\n{" in text or "\n[" in text or "Patch\\n" in text:
        return [match.span() for match in _EMBEDDED_JSON.finditer(text)]
    return []


def iter_escapes(text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and decoded text of each escape sequence in `text[start:end]`."""
    for match in _ESCAPE.finditer(text, start, end):
        yield *match.span(), loads(f'"{match[0]}"')
