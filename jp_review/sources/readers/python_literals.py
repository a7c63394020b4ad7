"""Parses the `repr` of nested Python and NumPy values, which data frames write to CSV cells.

Nothing is evaluated: the text is tokenized, and any name that is not in `_CONSTANTS` is an error.
"""

import codecs
import re
from collections.abc import Iterator

from jp_review.core.exact_json import Json, check_depth

# Commas, colons and NumPy's wrappers carry no information, so they are skipped like spaces.
_TOKEN = re.compile(
    r"""(?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
    r"|(?P<skipped>[\s,:]+|dtype=(?:\w+|'[^']*')|shape=\([\d, ]*\))"
    r"|(?P<wrapper>(?:array|np\.\w+)\()"
    r"|(?P<opening>[\[{(])|(?P<closing>[\]})])"
    r"|(?P<number>-?\d+(?P<fraction>\.\d*(?:e[-+]?\d+)?|e[-+]?\d+)?)"
    r"|(?P<name>[\w.]+|.)",
    re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})""")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONSTANTS = {"None": None, "nan": None, "True": True, "False": False}
_CLOSING_BRACKETS = {"[": "]", "{": "}", "(": ")"}


def parse_python_literal(text: str) -> Json:
    """Return the value of `text`. Raises `ValueError` if it is not one complete literal."""
    try:
        (value,) = _parse_items(_TOKEN.finditer(text), None)
        check_depth(value)
    except RecursionError:
        raise ValueError("the literal is nested too deeply") from None
    return value


def _parse_items(tokens: Iterator[re.Match[str]], closing_bracket: str | None) -> list[Json]:
    """Parse the values up to `closing_bracket`; for None, up to the end of the text."""
    items: list[Json] = []
    for token in tokens:
        text = token[0]
        match token.lastgroup:
            case "skipped":
                continue
            case "string":
                items.append(_ESCAPE.sub(_decode_escape, text[1:-1]))
            case "number":
                items.append(float(text) if token["fraction"] else int(text))
            case "name" if text in _CONSTANTS:
                items.append(_CONSTANTS[text])
            case "wrapper":
                (value,) = _parse_items(tokens, ")")
                items.append(value)
            case "opening":
                values = _parse_items(tokens, _CLOSING_BRACKETS[text])
                pairs = zip(map(str, values[::2]), values[1::2], strict=True)
                items.append(dict(pairs) if text == "{" else values)
            case "closing" if text == closing_bracket:
                return items
            case _:
                raise ValueError(f"unexpected {text!r} at offset {token.start()}")
    if closing_bracket is not None:
        raise ValueError(f"{closing_bracket!r} is missing")
    return items


def _decode_escape(escape: re.Match[str]) -> str:
    """Decode a Python escape sequence, replacing a surrogate with U+FFFD."""
    return _SURROGATE.sub("\ufffd", codecs.decode(escape[0], "unicode_escape"))
