"""The options of a judge. They come from the user alone, never from a project's files."""

import math
from urllib.parse import urlsplit

from msgspec import Struct

from jp_review.core.errors import InvalidInputError

DEFAULT_CONCURRENCY = 8
DEFAULT_TIMEOUT_SECONDS = 300.0
_MAX_TIMEOUT_SECONDS = 86_400
_MIN_CONTEXT_TOKENS = 1024


class ClientOptions(Struct, frozen=True, kw_only=True):
    """Where requests go, and their limits. Exactly one of `model` and `command` is set."""

    model: str | None = None
    """`PROVIDER:NAME`."""
    base_url: str | None = None
    command: str | None = None
    """A program and its arguments, quoted as in a shell but run without one."""
    concurrency: int = DEFAULT_CONCURRENCY
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    """The timeout of one request, in seconds."""
    max_cost: float | None = None
    """In US dollars."""
    context_tokens: int | None = None
    """The size of the context window. By default, the server reports an overflow."""

    def __post_init__(self) -> None:
        if bool(self.model) == bool(self.command):
            raise InvalidInputError("Give either --model PROVIDER:NAME or --command PROGRAM.")
        if self.model and not all(self.model.partition(":")):
            raise InvalidInputError(f"--model takes PROVIDER:NAME, got “{self.model}”.")
        if self.base_url is not None and not self.model:
            raise InvalidInputError("--base-url needs --model.")
        if self.base_url is not None and not _is_http_url(self.base_url):
            raise InvalidInputError(f"--base-url takes an http(s) URL, got “{self.base_url}”.")
        require_minimum("--concurrency", self.concurrency, 1)
        require_minimum("--max-cost", self.max_cost, 0)
        require_minimum("--context-tokens", self.context_tokens, _MIN_CONTEXT_TOKENS)
        if not 0 < self.timeout <= _MAX_TIMEOUT_SECONDS:
            raise InvalidInputError(
                f"--timeout must be above 0 and at most {_MAX_TIMEOUT_SECONDS}, got {self.timeout}."
            )


class JudgeOptions(Struct, frozen=True, kw_only=True):
    """A client, and everything that determines the version of the rubric."""

    client: ClientOptions
    schema: str | None = None
    """By default, the `conversation_schema` setting."""
    instructions: str = ""
    include: tuple[str, ...] = ()
    """The paths of the labels and attributes that the judge sees."""
    examples: int = 0

    def __post_init__(self) -> None:
        require_minimum("--examples", self.examples, 0)


def require_minimum(option: str, value: float | None, minimum: int) -> None:
    """Raise `InvalidInputError` unless `value` is None, or finite and at least `minimum`."""
    if value is not None and not (math.isfinite(value) and value >= minimum):
        raise InvalidInputError(f"{option} must be at least {minimum}, got {value}.")


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
