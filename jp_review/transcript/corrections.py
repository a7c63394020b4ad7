"""Finds where the user corrected the agent: interruptions, declined calls and mid-turn messages.

A reader needs only the common entry fields:

- `interrupted`: a context entry whose `source` is in `INTERRUPTION_SOURCES`, or a cancelled result
  whose text names the user.
- `declined`: a result with the status `declined`, logged or detected from its text.
- `typed`: a prompt that follows the agent's output within one turn, or that has the logged status
  `typed`.
"""

import re
from typing import Literal

from jp_review.transcript.statuses import detect_interruption
from jp_review.transcript.steps import get_status
from jp_review.transcript.transcript import Transcript

Correction = Literal["interrupted", "declined", "typed"]

PARENT_AGENT = "Parent agent"
"""The `author` of a prompt that another agent wrote."""
INTERRUPTION_SOURCES = frozenset({"interrupted", "turn_aborted"})

_AGENT_KINDS = frozenset({"assistant", "reasoning", "call", "result"})
_USER_CANCELLATION = re.compile(r"(?i)\b(?:by (?:the )?user|the user doesn't|user cancelled)\b")
_SCAN_LENGTH = 200


def get_correction(transcript: Transcript, entry: int) -> Correction | None:
    """Return how the user corrected the agent at the index `entry`, or None.

    An agent can log one interruption in several entries. Only the first is reported.
    """
    if transcript.kinds[entry] == "user":
        return "typed" if _is_typed_mid_turn(transcript, entry) else None
    correction = _classify_entry(transcript, entry)
    if correction == "interrupted":
        for earlier in reversed(range(entry)):
            if transcript.kinds[earlier] not in ("result", "context", "other"):
                break
            if _classify_entry(transcript, earlier):
                return None
    return correction


def _classify_entry(transcript: Transcript, entry: int) -> Correction | None:
    """Return whether the index `entry` records an interruption or a declined call."""
    kind = transcript.kinds[entry]
    if kind == "context":
        source = transcript.decode_entry(entry).value.get("source")
        return "interrupted" if isinstance(source, str) and source in INTERRUPTION_SOURCES else None
    if kind != "result":
        return None
    text = transcript.decode_entry(entry).text
    if not (transcript.get_logged_status(entry) or detect_interruption(text)):
        return None
    match get_status(transcript, entry):
        case "declined":
            return "declined"
        case "cancelled" if _USER_CANCELLATION.search(text, 0, _SCAN_LENGTH):
            return "interrupted"
    return None


def _is_typed_mid_turn(transcript: Transcript, entry: int) -> bool:
    """Return whether the user typed `entry` after the agent had begun the turn."""
    if transcript.get_speaker(entry) == PARENT_AGENT:
        return False
    if transcript.get_logged_status(entry) == "typed":
        return True
    start = transcript.get_turn_range(transcript.get_turn_number(entry)).start
    # Without turn markers, every prompt would seem to be in the first turn.
    return transcript.kinds[start] == "turn" and any(
        transcript.kinds[earlier] in _AGENT_KINDS for earlier in reversed(range(start, entry))
    )
