"""Selects the line of a command's output that says most about its result."""

import re

from jp_review.core.text import COLOUR_CODE

_TAIL_LENGTH = 4000
_RESULT_LOOKBACK_LINES = 12
_TRAILING_MARKUP = re.compile(r"(?:</(?:output|stdout|stderr)>|\s*<timestamp>.*</timestamp>)+\s*\Z")
_REMINDER = re.compile(r"(?s)<system-reminder>.*?</system-reminder>")
_NOISE = re.compile(
    r"Shell cwd was reset|\(\w+ completed with no output\)|Wall time:? \d|Chunk ID: "
    r"|(?:Process|Script) (?:running with|completed|exited with code 0)|(?:real|user|sys)\s+\d"
    r"|(?:\[[\w:-]+\] )?(?:Finished|Done) in \d|\[[\w:-]+\] \$ |npm notice|hint: |Output:\Z"
    r"|g?make(?:\[\d+\])?: (?:Leaving|Entering) directory|</?[\w-]+>\Z|```|\?\s.*\[no test files\]"
)
_RESULT = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing|files? changed)\b|^test result: |^Found \d+ "
    r"|^\d+ (?:issues?|errors?)\b|^(?:fatal|error|\w*Error)\b.*: "
)


def select_result_line(output: str) -> str:
    """Return a line near the end of `output` that states a result, else its last with content.

    Closing brackets, rules and the agent's own notices have no content. Output that ends in a
    closing bracket is code or data, which its first line describes better.
    """
    tail = _list_lines(_TRAILING_MARKUP.sub("", output[-_TAIL_LENGTH:]))
    results = (line for line in reversed(tail[-_RESULT_LOOKBACK_LINES:]) if _RESULT.search(line))
    if result := next(results, None):
        return result.strip("= ")
    is_structured = bool(tail) and not tail[-1].strip(")]},;")
    candidates = _list_lines(output[:_TAIL_LENGTH]) if is_structured else reversed(tail)
    return next((line for line in candidates if any(map(str.isalnum, line))), "".join(tail[-1:]))


def _list_lines(text: str) -> list[str]:
    """Return the stripped lines of `text`, without blank lines and notices."""
    lines = map(str.strip, re.sub(COLOUR_CODE, "", _REMINDER.sub("", text)).splitlines())
    return [line for line in lines if line and not _NOISE.match(line)]
