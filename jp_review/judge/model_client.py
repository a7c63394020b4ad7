"""A judge that is a model behind an API. Only `open_connection` needs pydantic-ai and a key."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

lazy from pydantic_ai import exceptions
lazy from pydantic_ai.direct import model_request
lazy from pydantic_ai.messages import ModelRequest, SystemPromptPart, UserPromptPart
lazy from pydantic_ai.models import Model, ModelRequestParameters
lazy from pydantic_ai.models.anthropic import AnthropicModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.openai import OpenAIChatModel
lazy from pydantic_ai.output import OutputObjectDefinition
lazy from pydantic_ai.providers.anthropic import AnthropicProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider
lazy from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.text import format_single_line
from jp_review.judge.requests import (
    ContextOverflowError,
    RateLimitError,
    Request,
    RequestFailedError,
    Response,
    RunStoppedError,
    TransientError,
)
from jp_review.reports.summary.prices import estimate_cost
from jp_review.transcript.token_usage import ModelCall, TokenUsage

SERVER_KEY_VARIABLE = "JP_REVIEW_API_KEY"
"""The only key that is sent to a `--base-url`, so that a provider's key stays with its provider."""

_PLACEHOLDER_KEY = "not-set"
_MIN_TOKENS_PER_WORD = 0.9


class _Provider(NamedTuple):
    key_variables: tuple[str, ...]
    url_variable: str
    default_url: str


_PROVIDERS = {
    "openai": _Provider(("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "anthropic": _Provider(
        ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    ),
    "google": _Provider(
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    ),
}


class ModelClient:
    """Sends requests to `model`. Any provider outside `_PROVIDERS` is OpenAI-compatible."""

    _model: Model

    def __init__(self, model: str, base_url: str | None, timeout: float) -> None:
        self._provider_name, _, self.name = model.partition(":")
        self._timeout, self._is_custom_server = timeout, base_url is not None
        if base_url is not None:
            self._url, self._key = base_url, os.environ.get(SERVER_KEY_VARIABLE) or _PLACEHOLDER_KEY
        elif provider := _PROVIDERS.get(self._provider_name):
            self._url = os.environ.get(provider.url_variable) or provider.default_url
            self._key = next(filter(None, map(os.environ.get, provider.key_variables)), "")
        else:
            raise InvalidInputError(
                f"The provider “{self._provider_name}” needs --base-url, the URL of its "
                "OpenAI-compatible API.",
                f"Without it, the provider is one of {', '.join(_PROVIDERS)}.",
            )
        self.destination = f"{self.name} at {self._url}"
        self.version_key = model

    def estimate_cost(self, usage: TokenUsage) -> float | None:
        """Return the cost of `usage` in dollars, or None if the model has no known price."""
        # Another server can host a model of the same name, at any price.
        is_priced = self._provider_name in _PROVIDERS
        return estimate_cost(ModelCall(self.name, usage), None) if is_priced else None

    def format_request(self, request: Request) -> str:
        return f"{request.format_system_prompt()}\n\n{request.format_user_prompt()}"

    @asynccontextmanager
    async def open_connection(self) -> AsyncIterator[None]:
        """Create the model that `send_request` uses. Raise if the key or extra is missing."""
        try:
            self._model = self._create_model()
        except ImportError as cause:
            raise InvalidInputError(
                f"--model needs the extra `judge`, which is not installed: {cause}.",
                "Install jp-review again from its directory, as in "
                "`pipx install --force 'path/to/jp-review[judge]'`. --command needs no extra.",
            ) from None
        async with self._model:
            yield

    def _create_model(self) -> Model:
        name, url, key = self.name, self._url, self._key
        if not key:
            variable = _PROVIDERS[self._provider_name].key_variables[0]
            raise InvalidInputError(f"Set {variable} to use {self.version_key}.")
        match self._provider_name:
            case "openai":
                return OpenAIChatModel(name, provider=OpenAIProvider(base_url=url, api_key=key))
            case "anthropic":
                return AnthropicModel(name, provider=AnthropicProvider(base_url=url, api_key=key))
            case "google":
                return GoogleModel(name, provider=GoogleProvider(base_url=url, api_key=key))
        provider = OpenAICompatibleProvider(
            "compatible", base_url=url, api_key=key, profile={"supports_json_schema_output": True}
        )
        return OpenAIChatModel(name, provider=provider)

    async def send_request(self, request: Request, max_tokens: int) -> Response:
        """Send `request` once. Raise `ContextOverflowError` if the server truncated it."""
        prompts = list(filter(None, (request.format_user_prompt(), request.format_rejection())))
        system_prompt = request.format_system_prompt()
        message = ModelRequest([SystemPromptPart(system_prompt), UserPromptPart(prompts)])
        parameters = ModelRequestParameters()
        if self._model.profile.get("supports_json_schema_output"):
            output = OutputObjectDefinition(request.build_answer_schema(), "answer")
            parameters = ModelRequestParameters(
                output_mode="native", output_object=output, prompted_output_template=False
            )
        try:
            response = await model_request(
                self._model,
                [message],
                model_settings={
                    "max_tokens": max_tokens,
                    "max_retries": 0,
                    # `Session` enforces the timeout. This only lifts the SDK's own.
                    "timeout": self._timeout + 10,
                    "cache": {"messages": False},
                },
                model_request_parameters=parameters,
                instrument=False,
            )
        except (exceptions.AgentRunError, exceptions.UserError) as cause:
            raise self._translate_error(cause) from None
        usage = response.usage
        if self._is_custom_server and usage.input_tokens:
            # Some servers truncate a prompt that is too long, and report success.
            word_count = sum(len(text.split()) for text in (system_prompt, *prompts))
            if usage.input_tokens < _MIN_TOKENS_PER_WORD * word_count:
                raise ContextOverflowError(
                    f"The server read only {usage.input_tokens:,} tokens of {word_count:,} words."
                )
        cache_read, cache_write = usage.cache_read_tokens, usage.cache_write_tokens
        uncached = max(0, usage.input_tokens - cache_read - cache_write)
        return Response(
            response.text or "", TokenUsage(uncached, cache_read, cache_write, usage.output_tokens)
        )

    def _translate_error(self, cause: Exception) -> ReviewError:
        """Return the error whose type selects the retry policy, with the API key masked."""
        text = str(cause) if self._key == _PLACEHOLDER_KEY else str(cause).replace(self._key, "…")
        message = f"The request to {self.destination} failed: {format_single_line(text, 300)}"
        match cause:
            case exceptions.ModelContextWindowExceededError():
                return ContextOverflowError(message)
            case exceptions.ModelHTTPError(status_code=413):
                return ContextOverflowError(message)
            case (
                exceptions.ModelAuthenticationError()
                | exceptions.ModelNotFoundError()
                | exceptions.ModelQuotaExceededError()
                | exceptions.UserError()
            ):
                return RunStoppedError(message)
            case exceptions.ModelRateLimitError() | exceptions.ModelOverloadedError():
                return RateLimitError(message, cause.retry_after)
            case (
                exceptions.ModelConnectionError()
                | exceptions.ModelServerError()
                | exceptions.ModelUnavailableError()
                | exceptions.ModelEmptyResponseError()
            ):
                return TransientError(message)
        return RequestFailedError(message)
