"""Token counts of model calls, by kind and by model."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple


class TokenUsage(Struct, frozen=True):
    """The four kinds of token, which do not overlap and have different prices."""

    input: int = 0
    """Input that was neither read from a cache nor written to one."""
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    """Reasoning included."""

    @property
    def total_input(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def __add__(self, other: TokenUsage) -> TokenUsage:
        return TokenUsage(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
        )

    def __sub__(self, other: TokenUsage) -> TokenUsage:
        """Subtract each count, clamping at zero."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return TokenUsage(*(max(0, first - second) for first, second in pairs))


class ModelCall(NamedTuple):
    """The tokens of one request, or of all requests to a model where a log has only totals."""

    model: str
    """Empty if the log does not say."""
    usage: TokenUsage
    timestamp: str | None = None
    is_total: bool = False
    """Whether it sums several requests, so that no long-context price tier applies."""
    cache_write_1h: int = 0
    """The part of `usage.cache_write` that is cached for an hour, at a higher price."""
    web_search_count: int = 0
    price_context: dict[str, str] | None = None
    """The request's `speed` or `service_tier`, which select other prices."""


def sum_usage_by_model(calls: Iterable[ModelCall]) -> dict[str, TokenUsage]:
    totals: dict[str, TokenUsage] = {}
    for call in calls:
        totals[call.model] = totals.get(call.model, TokenUsage()) + call.usage
    return totals
