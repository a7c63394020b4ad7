"""Sends the requests of one run, within its limits on concurrency, rate, time and cost."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.judge.command_client import CommandClient
from jp_review.judge.model_client import ModelClient
from jp_review.judge.options import ClientOptions
from jp_review.judge.requests import (
    Client,
    ContextOverflowError,
    InvalidAnswerError,
    RateLimitError,
    Request,
    RequestFailedError,
    Response,
    RunStoppedError,
    TransientError,
)
from jp_review.transcript.token_usage import TokenUsage

_MAX_ANSWER_ATTEMPTS = 3
_MAX_TRANSIENT_ATTEMPTS = 3
_MAX_RATE_LIMIT_ATTEMPTS = 10
_MAX_CONSECUTIVE_FAILURES = 20
_INITIAL_BACKOFF_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 60
_MAX_RETRY_AFTER_SECONDS = 600
_MAX_OUTPUT_TOKENS = 8192
_ESTIMATED_OUTPUT_TOKENS = 500
_CODE_FENCE = re.compile(r"\A\s*```(?:json)?\s*(.*?)\s*```\s*\Z", re.DOTALL)


class Session:
    def __init__(self, options: ClientOptions) -> None:
        self.options = options
        self.client: Client = (
            ModelClient(options.model, options.base_url, options.timeout)
            if options.model
            else CommandClient(options.command or "")
        )
        self.usage = TokenUsage()
        self.cost = self.client.estimate_cost(self.usage)
        """The price of `usage` in US dollars, or None if it is unknown."""
        if options.max_cost is not None and self.cost is None:
            raise InvalidInputError(
                f"--max-cost cannot be enforced: {self.client.name} has no known price.",
                "Limit the run with --sample instead.",
            )
        self._max_tokens = _MAX_OUTPUT_TOKENS
        if options.context_tokens:
            self._max_tokens = min(_MAX_OUTPUT_TOKENS, options.context_tokens // 4)
        self._committed_cost = 0.0
        """`cost`, plus the highest price of each request that is in flight or was not answered."""
        self._active_count = self._consecutive_failures = 0
        self._paused_until = 0.0

    def format_estimate(self, input_tokens: list[int]) -> str:
        """Return the estimated tokens and cost of requests with these `input_tokens`."""
        cost = self.estimate_cost(input_tokens)
        price = "an unknown price" if cost is None else f"about {format_cost(cost)}"
        return f"about {sum(input_tokens):,} input tokens, at {price}"

    def estimate_cost(self, input_tokens: list[int]) -> float | None:
        """Return the dollars for one request per item of `input_tokens`; None if unpriced."""
        usages = (TokenUsage(count, output=_ESTIMATED_OUTPUT_TOKENS) for count in input_tokens)
        costs = (self.client.estimate_cost(usage) or 0.0 for usage in usages)
        return None if self.cost is None else sum(costs)

    @asynccontextmanager
    async def open_connection(self) -> AsyncIterator[None]:
        """Allow requests in the current event loop."""
        self._semaphore = asyncio.Semaphore(self.options.concurrency)
        self._request_finished = asyncio.Event()
        async with self.client.open_connection():
            yield

    async def fetch_answer[Value](
        self, request: Request, parse_answer: Callable[[dict[str, Json]], Value]
    ) -> Value:
        """Return the parsed answer to `request`, asking again if it raises `InvalidAnswerError`.

        Raises:
            NotJudgedError: No valid answer was given.
            RunStoppedError: No further request should be sent.
        """
        for _ in range(_MAX_ANSWER_ATTEMPTS):
            response = await self._send_with_retries(request)
            try:
                return parse_answer(_decode_answer(response.text))
            except InvalidAnswerError as error:
                request = replace(request, rejection=error.message)
        raise InvalidAnswerError(
            f"{_MAX_ANSWER_ATTEMPTS} answers were rejected. {request.rejection}"
        )

    async def _send_with_retries(self, request: Request) -> Response:
        """Send `request` within the concurrency limit. Consecutive failures stop the run."""
        limit = self.options.context_tokens
        if limit and (tokens := request.estimate_tokens()) + self._max_tokens > limit:
            raise ContextOverflowError(
                f"A request of about {tokens:,} tokens exceeds --context-tokens {limit:,}."
            )
        async with self._semaphore:
            try:
                response = await self._retry_transient_errors(request)
            except RequestFailedError as error:
                self._consecutive_failures += 1
                if self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                    raise RunStoppedError(
                        f"{_MAX_CONSECUTIVE_FAILURES} consecutive requests failed. {error.message}"
                    ) from None
                raise
        self._consecutive_failures = 0
        return response

    async def _retry_transient_errors(self, request: Request) -> Response:
        """Send `request`, retrying with backoff. A rate limit pauses all requests."""
        rate_limit_count = failure_count = 0
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            try:
                return await self._send_within_budget(request)
            except RateLimitError as error:
                rate_limit_count += 1
                delay = error.retry_after or _compute_backoff(rate_limit_count)
                if delay > _MAX_RETRY_AFTER_SECONDS:
                    raise RunStoppedError(f"Rate limited for {delay:,.0f} s. {error}") from None
                if rate_limit_count == _MAX_RATE_LIMIT_ATTEMPTS:
                    raise
                # The limit is the account's, so every request waits.
                self._paused_until = max(self._paused_until, time.monotonic() + delay)
            except TransientError:
                failure_count += 1
                if failure_count == _MAX_TRANSIENT_ATTEMPTS:
                    raise
                await asyncio.sleep(_compute_backoff(failure_count))

    async def _send_within_budget(self, request: Request) -> Response:
        """Reserve the cost of `request`, send it once, and add to `usage` and `cost`."""
        reserved_cost = await self._reserve_cost(request)
        self._active_count += 1
        cost = 0.0
        try:
            async with asyncio.timeout(self.options.timeout):
                response = await self.client.send_request(request, self._max_tokens)
            cost = self.client.estimate_cost(response.usage) or 0.0
            self.usage += response.usage
            self.cost = None if self.cost is None else self.cost + cost
            cost = cost or reserved_cost  # The server reported no usage.
            return response
        except TimeoutError:
            cost = reserved_cost  # The provider may still bill the request.
            raise TransientError(f"No answer within --timeout {self.options.timeout:g}.") from None
        finally:
            self._active_count -= 1
            self._committed_cost += cost - reserved_cost
            self._request_finished.set()

    async def _reserve_cost(self, request: Request) -> float:
        """Wait until the highest price of `request` fits `max_cost`, then reserve and return it."""
        if (max_cost := self.options.max_cost) is None:
            return 0.0
        usage = TokenUsage(request.estimate_tokens(), output=self._max_tokens)
        cost = self.client.estimate_cost(usage) or 0.0
        while self._committed_cost + cost > max_cost:
            if not self._active_count:
                raise RunStoppedError(
                    f"The next request can cost {format_cost(cost)}, which would exceed "
                    f"--max-cost {max_cost:g}."
                )
            self._request_finished.clear()
            await self._request_finished.wait()
        self._committed_cost += cost
        return cost


def format_cost(dollars: float) -> str:
    return f"${dollars:,.{4 if 0 < dollars < 0.1 else 2}f}"


def _compute_backoff(attempt_count: int) -> float:
    """Return the delay in seconds after `attempt_count` failed attempts."""
    return min(_MAX_BACKOFF_SECONDS, _INITIAL_BACKOFF_SECONDS * 2.0 ** (attempt_count - 1))


def _decode_answer(text: str) -> dict[str, Json]:
    """Parse `text`, without its code fence, as an object whose `data` is an object."""
    try:
        data = _CODE_FENCE.sub(r"\1", text).encode(errors="replace")
        answer = exact_json.parse_document(data, "The answer")
    except InvalidInputError as cause:
        raise InvalidAnswerError(cause.message) from None
    if not isinstance(answer, dict) or not isinstance(answer.get("data"), dict):
        raise InvalidAnswerError("The answer must be an object whose `data` is an object.")
    return answer
