"""Parses the filter language: words, `name:value` terms and comparisons."""

import operator
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json, is_number, to_text

_QUOTED = re.compile(r""""(?:[^"]|"")*"|(?<![^\s:=<>-])'[^']*'(?!\S)""")
_TOKEN = re.compile(rf"(?:{_QUOTED.pattern}|\S)+")
_PARTS = re.compile(
    r"""(?s)(-(?=[^-]))?(?:("[^"]+"|\w[\w./-]*)(:(?![:/]/?)|:(?=/[^/])|[<>!]=|[<>]|=(?!=)))?(.*)"""
)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhdw])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
BOOLEANS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


class Term(NamedTuple):
    """`name`, `operator` and `value` as in `tool:bash` or `reward<1`. A word has only a value."""

    name: str
    operator: str
    value: str
    is_negated: bool = False

    def to_word(self) -> Term:
        return Term("", "", self.name + self.operator + self.value, self.is_negated)


def parse_terms(text: str) -> list[Term]:
    """Split `text` into terms.

    Quotes group words, and make `-` and operators literal. So does a second `-`, as in `--force`.
    A backslash, an apostrophe inside a word, or a doubled `"` inside quotes, is literal.
    """
    terms = []
    for token in _TOKEN.findall(text):
        match = _PARTS.fullmatch(token)
        assert match
        negation, name, comparison, value = (
            _QUOTED.sub(_remove_quotes, part) for part in match.groups("")
        )
        if name or value:
            terms.append(Term(name, comparison, value, bool(negation)))
    return terms


def _remove_quotes(match: re.Match[str]) -> str:
    return match[0][1:-1].replace('""', '"') if match[0][0] == '"' else match[0][1:-1]


def quote_value(value: str) -> str:
    """Return `value` as it is written in a term."""
    return value if re.fullmatch(r"\w[\w.-]*", value) else f'"{value.replace('"', '""')}"'


def parse_time_bound(term: Term) -> int:
    """Return in nanoseconds the instant of a `since:` or `until:` term. Dates are local.

    `until:` includes the whole of its day or month.
    """
    if (seconds := _parse_duration(term.value)) is not None:
        return time.time_ns() - int(seconds * 10**9)
    named_days = {"today": date.today(), "yesterday": date.today() - timedelta(days=1)}
    text, is_month = (
        str(named_days.get(term.value, term.value)),
        bool(re.fullmatch(r"\d{4}-\d\d", term.value)),
    )
    with suppress(ValueError, OverflowError, OSError):
        start = datetime.fromisoformat(f"{text}-01" if is_month else text)
        if term.name == "until" and len(text) <= len("2027-01-31"):
            start = (
                (start + timedelta(days=31)).replace(day=1)
                if is_month
                else start + timedelta(days=1)
            )
        return int(start.timestamp() * 10**6) * 1000
    raise InvalidInputError(
        f"`{term.name}:` takes a date such as 2027-01-31 or an age such as 7d, got “{term.value}”."
    )


def _parse_duration(text: str) -> Decimal | None:
    match = _DURATION.fullmatch(text)
    return Decimal(match[1]) * _UNIT_SECONDS[match[2]] if match else None


def compare_value(value: Json, comparison: str, expected: str) -> bool:
    """Return whether `value`, or an item of it, stands in the relation `comparison` to `expected`.

    Numbers, and text that spells one, compare as numbers. A missing value matches nothing.
    """
    if value is None:
        return comparison in (":", "=") and expected == "null"
    if comparison == "!=":
        return not compare_value(value, "=", expected)
    if isinstance(value, list) and any(compare_value(item, comparison, expected) for item in value):
        return True
    number = _to_number(value)
    bound = _to_number(
        BOOLEANS.get(expected.lower(), expected) if isinstance(value, bool) else expected
    )
    if bound is None and is_number(value):
        bound = _parse_duration(expected)
    if comparison not in _ORDERINGS:
        return to_text(value) == expected or (number is not None and number == bound)
    if number is not None and bound is not None:
        return _ORDERINGS[comparison](number, bound)
    return (
        isinstance(value, str)
        and number is bound is None
        and _ORDERINGS[comparison](value, expected)
    )


def _to_number(value: Json) -> Decimal | None:
    """Return a number, a boolean or numeric text as a finite `Decimal`; otherwise None."""
    with suppress(InvalidOperation):
        if isinstance(value, bool | str) or is_number(value):
            number = Decimal(value if isinstance(value, bool) else str(value))
            return number if number.is_finite() else None
    return None
