"""Estimates the cost of model calls at list prices, from the data bundled with `genai-prices`."""

import re
from datetime import UTC, datetime
from functools import lru_cache

lazy from genai_prices.data_snapshot import get_snapshot
lazy from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, Usage

from jp_review.core.times import parse_instant, to_datetime
from jp_review.transcript.token_usage import ModelCall

_BEDROCK_MODEL = re.compile(r"(?:[a-z]+\.)?(?:anthropic|amazon|meta)\.")


def estimate_cost(call: ModelCall, default_time: int | None) -> float | None:
    """Return the price of `call` in US dollars, or None if its model has no known price.

    The prices are those at the call's timestamp, else at `default_time`, else the current ones.
    """
    if not call.model or (model := _find_model(call.model)) is None:
        return None
    time = parse_instant(call.timestamp) or default_time
    prices = model.get_prices(to_datetime(time) if time else datetime.now(UTC), call.price_context)
    if call.is_total:
        # A tier applies to one large request, not to the sum of many.
        prices = ModelPrice(
            **{k: v.base if isinstance(v, TieredPrices) else v for k, v in vars(prices).items()}
        )
    usage = Usage(
        # The library's `input_tokens` includes cached input, and selects the tier.
        input_tokens=call.usage.total_input,
        cache_read_tokens=call.usage.cache_read,
        cache_write_tokens=call.usage.cache_write,
        cache_write_1h_tokens=min(call.cache_write_1h, call.usage.cache_write),
        output_tokens=call.usage.output,
        web_searches=call.web_search_count,
    )
    return float(prices.calc_price(usage)["total_price"])


@lru_cache(maxsize=256)
def _find_model(name: str) -> ModelInfo | None:
    """Return the price table's entry for the model `name`, or None if it has none."""
    # With `litellm`, the library takes the provider from a prefix such as `openai/`.
    provider = "aws" if _BEDROCK_MODEL.match(name) else "litellm"
    try:
        return get_snapshot().find_provider_model(name, None, provider, None)[1]
    except LookupError:
        return None
