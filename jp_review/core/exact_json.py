"""Lossless JSON: preserves integers of any size, long decimals and key order."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from jp_review.core.errors import InvalidInputError

Json = Any

_UTF8_CHUNK_SIZE = 1 << 16
# A fixed limit, because Python's recursion limit varies by version and by operation.
_MAX_DEPTH = 200
MAX_DEPTH_MESSAGE = f"it is nested deeper than {_MAX_DEPTH} levels"
_CONTAINERS = (dict, list)
_MAX_INTEGER_DIGITS = 30


def _parse_float(literal: str) -> float | Decimal:
    """Return a float if it round-trips to `literal`, else a Decimal."""
    number = float(literal)
    try:
        return number if repr(number) == literal else Decimal(literal)
    except InvalidOperation:
        raise msgspec.ValidationError(f"the number {literal[:30]} is out of range") from None


_decode = msgspec.json.Decoder(float_hook=_parse_float).decode
dumps = msgspec.json.Encoder(decimal_format="number").encode
dumps_canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
_decode_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def loads(text: bytes | str | msgspec.Raw) -> Json:
    """Parse JSON, rejecting values that are nested deeper than `_MAX_DEPTH`."""
    value = _decode(text)
    if len(text) > 2 * _MAX_DEPTH:
        check_depth(value)
    return value


def check_depth(value: Json) -> None:
    """Raise `RecursionError` if `value` is nested deeper than `_MAX_DEPTH`."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(_MAX_DEPTH):
        if not level:
            return
        groups = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for items in groups for child in items if isinstance(child, _CONTAINERS)]
    if level:
        raise RecursionError(MAX_DEPTH_MESSAGE)


def is_number(value: Json) -> bool:
    """Return whether `value` is an int, float or Decimal; a bool is not a number."""
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def compute_equality_key(value: Json) -> bytes:
    """Return JSON text that is identical for values equal in JSON Schema, such as 1 and 1.0."""
    return dumps_canonical(value if isinstance(value, str | int) else _normalize_numbers(value))


def _normalize_numbers(value: Json) -> Json:
    """Return `value` with integral numbers as ints, and other numbers without trailing zeros."""
    if isinstance(value, dict):
        return {key: _normalize_numbers(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_normalize_numbers, value))
    if not isinstance(value, float | Decimal) or not (number := Decimal(str(value))).is_finite():
        return value
    if number.adjusted() < _MAX_INTEGER_DIGITS and number == number.to_integral_value():
        return int(number)
    sign, digits, exponent = number.as_tuple()
    zero_count = len(digits) - len("".join(map(str, digits)).rstrip("0"))
    return Decimal((sign, digits[: len(digits) - zero_count], int(exponent) + zero_count))


def format_compact(text: bytes | msgspec.Raw) -> bytes:
    return msgspec.json.format(text, indent=-1)


def format_indented(text: bytes) -> bytes:
    """Return JSON `text` indented as JP does it, with every literal unchanged."""
    return msgspec.json.format(text, indent=2) + b"\n"


def to_text(value: Json) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def strip_bom(data: bytes) -> bytes:
    return data.removeprefix(codecs.BOM_UTF8)


def parse_document(data: bytes, source: object, first_line: int = 1) -> Json:
    """Decode JSON `data`. An `InvalidInputError` names `source`, the line and the column."""
    with _translate_decode_errors(data, source, first_line) as text:
        return loads(text)


def split_array(data: bytes, source: object) -> list[msgspec.Raw]:
    """Return the items of the JSON array `data`, undecoded and uncopied. Errors name `source`."""
    with _translate_decode_errors(data, source) as text:
        return _decode_raw_items(text)


def describe_msgspec_error(error: msgspec.ValidationError) -> str:
    reason = str(error).replace("`", "").replace(" - at $.", " at ")
    return reason[0].lower() + reason[1:]


def iter_json_lines(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each non-blank line of `data`, stripped, with its 1-based line number."""
    for line_number, line in enumerate(strip_bom(data).split(b"\n"), 1):
        if stripped := line.strip():
            yield line_number, stripped


@contextmanager
def _translate_decode_errors(data: bytes, source: object, first_line: int = 1) -> Iterator[bytes]:
    """Yield `data` without a BOM, and turn decoding errors into `InvalidInputError`."""
    data = strip_bom(data)

    def build_error(offset: int, cause: str) -> InvalidInputError:
        line_start = data.rfind(b"\n", 0, offset) + 1
        if data.startswith((b"<<<<<<<", b"=======", b">>>>>>>"), line_start):
            cause = "git conflict markers"
        elif data.startswith((b"```", b"//", b"/*", b"#"), offset):
            cause = "JSON has no comments or Markdown fences; remove this one"
        line = data.count(b"\n", 0, offset) + first_line
        column = len(data[line_start:offset].decode(errors="replace")) + 1
        return InvalidInputError(f"{source}, line {line}, column {column}: {cause}")

    if (offset := _find_invalid_utf8(data)) is not None:
        raise build_error(offset, "not UTF-8 text; save the file as UTF-8")
    try:
        yield data
    except msgspec.ValidationError as cause:
        raise build_error(0, describe_msgspec_error(cause)) from None
    except msgspec.DecodeError as cause:
        if match := re.search(r"malformed: (.*) \(byte (\d+)\)", str(cause)):
            reason = match[1].replace("unexpected end of hex escape", "lone surrogate escape")
            if data.startswith((b"NaN", b"Infinity"), int(match[2])):
                reason = "JSON has no NaN or Infinity; write null"
            raise build_error(int(match[2]), f"not valid JSON ({reason})") from None
        reason = "the JSON is cut off" if data.strip() else "it is empty"
        raise build_error(len(data), reason) from None
    except UnicodeDecodeError:
        raise build_error(len(data), "the JSON is cut off") from None
    except RecursionError:
        raise InvalidInputError(f"{source} is nested too deeply") from None


def _find_invalid_utf8(data: bytes) -> int | None:
    """Return the approximate offset of the first invalid UTF-8 sequence, or None."""
    # Decode in chunks: with one emoji, a single str would take four bytes per character.
    decoder = codecs.getincrementaldecoder("utf-8")()
    for start in range(0, len(data), _UTF8_CHUNK_SIZE):
        try:
            decoder.decode(data[start : start + _UTF8_CHUNK_SIZE])
        except UnicodeDecodeError as error:
            return start + error.start
    return None


def format_for_display(value: object) -> str:
    """Return `value` as indented JSON, encoding unsupported types with `str`."""
    encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
    return format_indented(encoder.encode(value)).decode().removesuffix("\n")
