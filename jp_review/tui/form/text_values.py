"""Conversion between field values and the contents of text boxes."""

import re
from collections.abc import Callable
from typing import NamedTuple

from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json, is_number
from jp_review.core.text import escape_json_control_characters
from jp_review.schemas.fields import SchemaField

ABSENT = sentinel("ABSENT")
"""The value of a missing key, as distinct from null."""


class TextCodec(NamedTuple):
    can_encode: Callable[[Json], bool]
    encode: Callable[[Json], str]
    decode: Callable[[str], Json]


def _parse_number(text: str) -> Json:
    """Parse a JSON number, also accepting a leading "+" or "."."""
    # Accept +5 and -.5, which JSON does not allow.
    text = re.sub(r"^\+(?=[\d.])", "", text.strip())
    text = re.sub(r"^(-?)\.", r"\g<1>0.", text)
    try:
        value = exact_json.loads(text)
    except ValueError, RecursionError:
        value = None
    if not is_number(value):
        raise InvalidInputError("must be a number")
    return value


def _is_line_list(value: Json) -> bool:
    """Return whether `value` is a list of non-blank, single-line strings."""
    return isinstance(value, list) and all(
        isinstance(item, str) and item.strip() and len(item.splitlines()) == 1 for item in value
    )


def _format_json(value: Json) -> str:
    compact = exact_json.dumps(value).decode()
    return escape_json_control_characters(
        compact if len(compact) < 60 else exact_json.format_for_display(value)
    )


JSON_CODEC = TextCodec(
    lambda _: True, _format_json, lambda text: exact_json.parse_document(text.encode(), "JSON")
)

TEXT_CODECS = {
    "text": TextCodec(lambda value: isinstance(value, str), str, str),
    "number": TextCodec(is_number, _format_json, _parse_number),
    "lines": TextCodec(
        _is_line_list, "\n".join, lambda text: [x for x in text.split("\n") if x.strip()]
    ),
}


def get_placeholder(field: SchemaField, notation: TextCodec) -> str:
    """Return the input format or the numeric bounds of `field`, or "" for plain text."""
    if notation is JSON_CODEC:
        return "JSON"
    if field.control == "lines":
        return "one per line"
    if field.control != "number":
        return ""
    words = {
        "minimum": "from",
        "exclusiveMinimum": "over",
        "maximum": "up to",
        "exclusiveMaximum": "under",
    }
    bounds = [f"{word} {field.rules[key]}" for key, word in words.items() if key in field.rules]
    return " ".join(["a whole number" if field.scalar_type == "integer" else "a number", *bounds])
