"""Reconciles Copilot CLI's token counts: output for each reply, and totals at each shutdown."""

from collections import defaultdict

from msgspec.structs import replace

from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.usage import parse_usage
from jp_review.transcript.token_usage import ModelCall, TokenUsage, sum_usage_by_model

_USAGE_KEYS = {
    "inputTokens": "prompt_tokens",
    "outputTokens": "completion_tokens",
    "cacheReadTokens": "cache_read_tokens",
    "cacheWriteTokens": "cache_write_tokens",
}


def parse_copilot_usage(usage: Json) -> TokenUsage | None:
    """Return the counts in `usage`, whose `inputTokens` includes cached tokens."""
    return parse_usage({name: get_nested(usage, key) for key, name in _USAGE_KEYS.items()})


class ShutdownTotals:
    """Finds what the totals of each shutdown add to the replies that were counted before it."""

    def __init__(self) -> None:
        self.replies: dict[str, ModelCall] = {}
        """The replies since the last shutdown, including those of subagents."""
        self.is_complete = True
        """Whether totals cover every reply so far."""
        self._has_uncovered_replies = False
        self._previous_totals: dict[str, TokenUsage] = {}

    def compute_remainders(self, model_metrics: Json) -> dict[str, TokenUsage]:
        """Return the tokens in `model_metrics` that are not counted yet, by model."""
        totals = {
            model: usage
            for model, metrics in (model_metrics or {}).items()
            if (usage := parse_copilot_usage(get_nested(metrics, "usage")))
        }
        if not totals:
            return {}
        counted = defaultdict(TokenUsage, sum_usage_by_model(self.replies.values()))
        previous = self._previous_totals if self._is_cumulative(totals) else {}
        # A reply can name its model differently, or not at all.
        unmatched_output = sum(u.output for model, u in counted.items() if model not in totals)
        remainders = {}
        for model, total in totals.items():
            remainder = total - previous.get(model, TokenUsage()) - counted[model]
            overlap = min(remainder.output, unmatched_output)
            unmatched_output -= overlap
            remainders[model] = replace(remainder, output=remainder.output - overlap)
        # After a crash, the totals of the resumed process can lack the earlier replies.
        total_output = sum(usage.output for usage in totals.values())
        self._has_uncovered_replies |= total_output < sum(u.output for u in counted.values())
        self.is_complete = not self._has_uncovered_replies
        self.replies, self._previous_totals = {}, totals
        return {model: usage for model, usage in remainders.items() if usage != TokenUsage()}

    def _is_cumulative(self, totals: dict[str, TokenUsage]) -> bool:
        """Return whether `totals` include the previous ones. Older releases reset on resuming."""
        earlier = [*self._previous_totals.values(), *(c.usage for c in self.replies.values())]
        has_all_output = sum(u.output for u in totals.values()) >= sum(u.output for u in earlier)
        return has_all_output and all(
            usage - totals.get(model, TokenUsage()) == TokenUsage()
            for model, usage in self._previous_totals.items()
        )
