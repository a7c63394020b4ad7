"""The text, colour and symbol of a verdict. The symbol conveys the tone where colour cannot."""

from typing import NamedTuple

from jp_review.core.exact_json import Json, to_text
from jp_review.core.text import format_single_line
from jp_review.schemas.fields import SchemaField


class Tone(NamedTuple):
    """The style `name` that gives a verdict its colour, and its symbol."""

    name: str
    glyph: str


PLAIN = Tone("plain", "✎")
"""For a note without a verdict."""

_GOOD, _BAD, _UNDECIDED = Tone("good", "✓"), Tone("bad", "✗"), Tone("warn", "?")
_NEUTRAL = Tone("plain", "●")
_TONES = {
    **dict.fromkeys(("wrong", "fail", "bad", "incorrect", "reject"), _BAD),
    **dict.fromkeys(("pass", "good", "correct", "ok", "accept"), _GOOD),
    **dict.fromkeys(("check", "unsure", "partial", "maybe"), _UNDECIDED),
    "keep": Tone("good", "★"),
    "digression": Tone("aside", "↝"),
}
_BINARY_ANSWERS = frozenset({"yes", "no", "true", "false", "y", "n"})
_SEPARATOR = ": "


class Verdict(NamedTuple):
    text: str
    tone: Tone

    def format_label(self, limit: int = 200) -> str:
        """Return the symbol, and the text in at most `limit` characters."""
        return f"{self.tone.glyph} {truncate_verdict(self.text, limit)}"


def build_verdict(field: SchemaField, value: Json) -> Verdict:
    """Return how `value` is displayed. An answer to a yes/no question includes `field.key`."""
    index = field.find_option_index(value)
    title = to_text(value) if index is None else field.options[index].title
    tone = _TONES.get(title.lower(), _NEUTRAL)
    if field.good_indexes and index is not None:
        tone = _GOOD if index in field.good_indexes else tone if tone is _UNDECIDED else _BAD
    is_question = any(option.title.lower() in _BINARY_ANSWERS for option in field.options)
    return Verdict(f"{field.key}{_SEPARATOR}{title}" if is_question else title, tone)


def split_verdict(text: str) -> tuple[str, str]:
    """Return the field-name prefix of `text`, which may be empty, and the value."""
    name, separator, value = text.rpartition(_SEPARATOR)
    return name + separator, value


def truncate_verdict(text: str, limit: int) -> str:
    """Return `text` on one line of at most `limit` characters. The field name is cut first."""
    prefix, value = split_verdict(format_single_line(text))
    name_limit = limit - len(value) - len(_SEPARATOR)
    if prefix and name_limit >= 2:
        return format_single_line(prefix.removesuffix(_SEPARATOR), name_limit) + _SEPARATOR + value
    return format_single_line(text, limit)
