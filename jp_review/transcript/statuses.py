"""Step statuses, and detection of declined or cancelled calls from their result text."""

import re
from typing import Literal

StepStatus = Literal["succeeded", "failed", "declined", "cancelled"]

# Agents wrap the same sentence in a tag, an error prefix or a header line.
_PREFIX = r"\s*(?:<tool_use_error>|Error: |Exit code \d+\n|Wall time:? [\d.]+ seconds\n)*"
_DECLINED = re.compile(
    _PREFIX + r"(?:The user doesn't want to proceed with this tool use"
    r"|User rejected tool use|Permission for this tool use was denied"
    r"|(?:exec command |patch )?rejected by user"
    r"|\w+ failed\b.{0,400}Rejected\(.{0,20}rejected by user"
    r"|Tool (?:execution|call) (?:was )?(?:skipped|rejected) by (?:the )?user)"
)
_CANCELLED = re.compile(
    _PREFIX + r"(?:Sibling tool call errored|Cancelled: parallel tool call"
    r"|The user doesn't want to take this action right now|\[Request interrupted by user"
    r"|Interrupted by user|aborted by user|aborted\Z"
    r"|Tool (?:execution|call) (?:was )?(?:interrupted|cancelled)\b)"
)
_USER_FEEDBACK = re.compile(
    r"(?s)(?:[Tt]he user said:|following reason for the rejection:)\s*(\S.*?)\s*"
    r"(?:\n\nNote: The user's next message.*|<system-reminder>.*|</tool_use_error>)?\Z"
)


def detect_interruption(result_text: str) -> StepStatus | None:
    """Return `declined` or `cancelled` if a result starts by saying so."""
    if _DECLINED.match(result_text):
        return "declined"
    return "cancelled" if _CANCELLED.match(result_text) else None


def split_user_feedback(result_text: str) -> tuple[str, str]:
    """Return a declined call's result without what the user typed, and those words or ""."""
    match = _DECLINED.match(result_text) and _USER_FEEDBACK.search(result_text)
    if not match:
        return result_text, ""
    return result_text[: match.start(1)].rstrip() + result_text[match.end(1) :], match[1]
