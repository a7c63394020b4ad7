"""Timestamps, as nanoseconds since 1970."""

import re
import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)
_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d)(?:\.(\d{1,9})\d*)?(?:[Zz]|([+-]\d\d:\d\d))?"
)


def parse_instant(text: object) -> int | None:
    """Parse a timestamp in JP's format or RFC 3339. Return None for anything else."""
    match = _TIMESTAMP.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        return None
    date_time, fraction, zone = match.groups()
    try:
        seconds = int(datetime.fromisoformat(date_time + (zone or "Z")).timestamp())
    except ValueError:
        return None
    return seconds * 10**9 + (int(fraction.ljust(9, "0")) if fraction else 0)


def parse_iso_time(text: object) -> int | None:
    """Parse a timestamp in any ISO 8601 form, in UTC by default. Return None if it is invalid."""
    if (instant := parse_instant(text)) is not None or not isinstance(text, str):
        return instant
    try:
        parsed = datetime.fromisoformat(text.strip().removesuffix(" UTC"))
    except ValueError:
        return None
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // _MICROSECOND * 1000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + _MICROSECOND * (instant // 1000)


def format_rfc3339(instant: int) -> str:
    return _format_utc(instant, "T") + "Z"


def format_naive_utc(instant: int) -> str:
    return _format_utc(instant, " ")


def _format_utc(instant: int, separator: str) -> str:
    return (_NAIVE_EPOCH + _MICROSECOND * (instant // 1000)).isoformat(separator, "microseconds")


def format_local_time(instant: int | None, pattern: str = "%Y-%m-%d %H:%M") -> str:
    """Format `instant` in the local time zone. Return "" if it is None or out of range."""
    try:
        return "" if instant is None else time.strftime(pattern, time.localtime(instant // 10**9))
    except OverflowError, ValueError, OSError:
        return ""
