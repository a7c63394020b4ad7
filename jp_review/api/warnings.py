"""Logs the warnings that services return on the `jp_review` logger."""

import logging
from collections.abc import Iterable

from jp_review.core.text import escape_control_characters
from jp_review.services.results import WithWarnings

_logger = logging.getLogger("jp_review")


def log_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        _logger.warning("%s", escape_control_characters(message))


def unwrap_result[Value](result: WithWarnings[Value]) -> Value:
    """Log the warnings of `result`, and return its value."""
    log_warnings(result.warnings)
    return result.value
