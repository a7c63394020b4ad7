"""Embeds arbitrary text in Markdown, so that none of it is parsed as markup."""

import re

from jp_review.core.text import escape_control_characters, format_single_line

_SPECIAL_CHARACTERS = re.compile(
    r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]|(?<=^\d)[.)]|(?<=^\d\d)[.)]"
)
_BACKTICK_RUN = re.compile(r"`+")


def format_code_block(text: str, language: str = "text") -> str:
    """Return `text` in a fence that is longer than any run of backticks in it."""
    fence = _build_delimiter(text, 3)
    return f"{fence}{language}\n{escape_control_characters(text).rstrip()}\n{fence}"


def format_code_span(text: str, max_length: int = 400) -> str:
    """Return `text` on one line, between runs of backticks that are longer than any in it."""
    line = format_single_line(text, max_length) or " "
    delimiter = _build_delimiter(line, 1)
    padding = " " if "`" in line else ""
    return f"{delimiter}{padding}{line}{padding}{delimiter}"


def _build_delimiter(text: str, min_length: int) -> str:
    """Return at least `min_length` backticks, more than any run of them in `text`."""
    return "`" * max([min_length, *(len(run) + 1 for run in _BACKTICK_RUN.findall(text))])


def escape_line(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    return _escape_markup(format_single_line(text))


def format_paragraphs(text: str) -> str:
    """Return `text` as escaped paragraphs, with its line breaks."""
    paragraphs = (paragraph.splitlines() for paragraph in re.split(r"\n\s*\n", text))
    return "\n\n".join(
        "  \n".join(_escape_markup(line.strip()) for line in lines) for lines in paragraphs
    )


def _escape_markup(line: str) -> str:
    return _SPECIAL_CHARACTERS.sub(r"\\\g<0>", line)
