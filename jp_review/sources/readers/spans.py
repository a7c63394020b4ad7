"""The span that the trace readers produce, whatever its container and conventions."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from jp_review.core.exact_json import Json, to_text
from jp_review.core.times import parse_iso_time
from jp_review.sources.readers.log_files import decode_json
from jp_review.transcript.token_usage import TokenUsage

type Score = str | int | float
type SpanKind = Literal["model", "tool", "agent", "other"]

_NUMBER = re.compile(r"\d{1,20}(\.\d+)?")
_MAX_EPOCH_NANOSECONDS = 10**20
_MAX_TOKEN_COUNT = 2**53
_MAX_ENCODING_LAYERS = 3
_PARAMETER_NAMES = (
    "temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "max_output_tokens",
    "frequency_penalty", "presence_penalty", "seed", "reasoning_effort",
)  # fmt: skip


class Span(Struct, kw_only=True, eq=False):
    """One span or observation. Times are in nanoseconds since 1970, and 0 if unknown."""

    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    """For a tool span, the tool's name."""
    kind: SpanKind = "other"
    start: int = 0
    end: int = 0
    conversation_id: str = ""
    error: str | None = None
    """The status message of a failed span, which can be empty. None if it did not fail."""
    input: Json = None
    """The request of a model call, or the arguments of a tool, as recorded."""
    output: Json = None
    system_prompt: Json = None
    call_id: str = ""
    """The ID of a tool call, or of a model's response."""
    model: str = ""
    usage: TokenUsage | None = None
    attributes: dict[str, Json] = {}
    """Descriptive values from an allowlist. These are exported."""
    parameters: dict[str, Json] = {}
    """The request's sampling parameters. Any other configuration may hold credentials."""
    scores: list[tuple[str, Score]] = []
    """The name and the value of each evaluation of its trace."""
    content_hint: str = ""
    """The sentence that names the setting with which its instrumentation records content."""

    @property
    def key(self) -> tuple[str, str]:
        return self.trace_id, self.id


def get_first_value(values: Json, *keys: str) -> Json:
    """Return the value of the first of `keys` that is neither null nor "" in `values`."""
    if isinstance(values, dict):
        for key in keys:
            if (value := values.get(key)) is not None and value != "":
                return value
    return None


def get_first_text(values: Json, *keys: str) -> str:
    """Return the result of `get_first_value` as text, or "" in place of None."""
    value = get_first_value(values, *keys)
    return "" if value is None else to_text(value)


def select_parameters(values: Json, prefix: str = "") -> dict[str, Json]:
    """Return the sampling parameters in `values`, whose keys start with `prefix`."""
    pairs = ((name, get_first_value(values, prefix + name)) for name in _PARAMETER_NAMES)
    return {name: value for name, value in pairs if isinstance(value, str | int | float)}


def iter_objects(values: Json) -> Iterable[dict[str, Json]]:
    """Return the items of `values` that are objects; none if it is not an array."""
    return (v for v in values if isinstance(v, dict)) if isinstance(values, list) else ()


def decode_embedded_json(value: Json) -> Json:
    """Return the array, object or string that `value` encodes as JSON text, else `value`."""
    with suppress(ValueError):
        for _ in range(_MAX_ENCODING_LAYERS):
            if not (isinstance(value, str) and value.startswith(("[", "{", '"'))):
                break
            value = decode_json(value)[0]
    return value


def parse_span_time(value: Json) -> int:
    """Parse ISO 8601, `[seconds, nanoseconds]`, or a count of s, ms, µs or ns. 0 if invalid."""
    if isinstance(value, str):
        if (match := _NUMBER.fullmatch(value)) is None:
            return max(0, parse_iso_time(value) or 0)
        value = float(value) if match[1] else int(value)
    elif isinstance(value, list) and list(map(type, value)) == [int, int]:
        value = value[0] * 10**9 + value[1]
    if type(value) not in (int, float) or not 0 < value < _MAX_EPOCH_NANOSECONDS:
        return 0
    scales = (10**9, 10**6, 10**3, 1)
    return int(next(value * s for s in scales if value * s < _MAX_EPOCH_NANOSECONDS))


def read_token_count(values: Json, *keys: str) -> int:
    """Return the first positive count under `keys`, or 0. Exporters also write counts as text."""
    for key in keys:
        value = get_first_value(values, key)
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            value = float(value)
        if type(value) in (int, float) and 0 < value < _MAX_TOKEN_COUNT:
            return int(value)
    return 0
