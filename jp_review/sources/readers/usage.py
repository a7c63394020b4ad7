"""Parses the token counts of each API."""

from functools import partial

from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.transcript.token_usage import ModelCall, TokenUsage

_MAX_COUNT = 2**53

# Anthropic and Inspect count cached input separately. The other APIs count it within the input.
_SEPARATE_READS = ("cache_read_input_tokens", "input_tokens_cache_read")
_SEPARATE_WRITES = ("cache_creation_input_tokens", "input_tokens_cache_write")
_INCLUDED_READS = (
    "cached_input_tokens", "cached_tokens", "cache_read_tokens",
    "prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens",
)  # fmt: skip
_INCLUDED_WRITES = (
    "cache_write_input_tokens",
    "cache_write_tokens",
    "extra.cache_creation_input_tokens",
)


def _read_count(usage: Json, *paths: str) -> int:
    """Return the first positive count at one of the dotted `paths` in `usage`, or 0."""
    for path in paths if isinstance(usage, dict) else ():
        value = get_nested(usage, *path.split(".")) if "." in path else usage.get(path)
        if type(value) is int and 0 < value < _MAX_COUNT:
            return value
    return 0


def add_price_details(call: ModelCall, usage: Json) -> ModelCall:
    """Return `call` with the fields of `usage` that affect its price, besides the token counts."""
    context = {
        key: value
        for key in ("speed", "service_tier")
        if isinstance(value := get_nested(usage, key), str) and value != "standard"
    }
    return call._replace(
        cache_write_1h=_read_count(usage, "cache_creation.ephemeral_1h_input_tokens"),
        web_search_count=_read_count(usage, "server_tool_use.web_search_requests"),
        price_context=context or None,
    )


def parse_usage(usage: Json) -> TokenUsage | None:
    """Return the counts in a usage object of any supported API; None if it has none."""
    if not usage:
        return None
    read_count = partial(_read_count, usage)
    input_count = read_count("prompt_tokens", "input_tokens")
    output = read_count("completion_tokens", "output_tokens")
    cache_read = read_count(*_SEPARATE_READS, *_INCLUDED_READS)
    cache_write = read_count(*_SEPARATE_WRITES, *_INCLUDED_WRITES)
    is_included = (
        read_count("prompt_tokens", *_INCLUDED_READS, *_INCLUDED_WRITES)
        or read_count("total_tokens") == input_count + output
    )
    uncached = max(0, input_count - cache_read - cache_write) if is_included else input_count
    result = TokenUsage(uncached, cache_read, cache_write, output)
    return result if result != TokenUsage() else None


def parse_total_usage(totals: Json) -> TokenUsage | None:
    """Return the counts in an object whose keys are those of `parse_usage` after `total_`."""
    items = totals.items() if isinstance(totals, dict) else ()
    return parse_usage({key.removeprefix("total_"): value for key, value in items})
