"""Counts each model call of a Codex thread once. Codex reports most of them several times."""

from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.sources.readers.usage import add_price_details, parse_usage
from jp_review.transcript.token_usage import TokenUsage


class UsageCounter:
    """Counts a turn's `token_usage_record`s if it has any, else its `token_count` events."""

    def __init__(self, builder: TranscriptBuilder) -> None:
        self._builder = builder
        self._total = TokenUsage()
        self.settings: Json = None
        """The thread's latest settings, which have its `service_tier`."""
        self._call_count = 0
        self._counted_keys: list[str] = []
        self._has_records = self._is_total_inherited = False

    def start_turn(self) -> None:
        self._counted_keys, self._has_records = [], False

    def expect_inherited_total(self) -> None:
        """Ignore counts until the next model output: a fork first repeats its parent's total."""
        self._is_total_inherited = True

    def record_model_output(self) -> None:
        """Record that the model has replied, so that the total is no longer inherited."""
        self._is_total_inherited = False

    def skip_inherited(self, payload: Json) -> None:
        """Adopt the total in `payload` as the baseline, without counting it as usage."""
        self._total = parse_usage(get_nested(payload, "info", "total_token_usage")) or self._total

    def add_record(self, record: Json) -> None:
        """Record one call's usage, replacing the calls counted from totals in this turn."""
        for key in self._counted_keys:
            self._builder.model_calls.pop(key, None)
        self._counted_keys, self._has_records = [], True
        key = get_nested(record, "response_id") or self._create_key()
        self._record_call(str(key), parse_usage(get_nested(record, "usage")))

    def add_count(self, info: Json) -> None:
        """Count the call behind a `token_count` event. An unchanged total means no call."""
        previous, total = self._total, parse_usage(get_nested(info, "total_token_usage"))
        if total is None or total == previous:
            return
        self._total = total
        if not (self._has_records or self._is_total_inherited):
            # The total starts again when a thread is resumed by some versions.
            increase = total - previous if total.output >= previous.output else total
            self._counted_keys.append(key := self._create_key())
            self._record_call(key, parse_usage(get_nested(info, "last_token_usage")) or increase)

    def _record_call(self, key: str, usage: TokenUsage | None) -> None:
        """Record `usage` under `key`, with the price details of the current settings."""
        self._builder.record_usage(key, usage)
        if call := self._builder.model_calls.get(key):
            self._builder.model_calls[key] = add_price_details(call, self.settings)

    def _create_key(self) -> str:
        self._call_count += 1
        return f"call {self._call_count}"
