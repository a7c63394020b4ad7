"""Shortens the paths and commands of an agent that worked in a known directory."""

import re
from functools import lru_cache

_DIRECTORY_CHANGE = re.compile(
    r"""\A(?:\s*(?:cd|pushd|Set-Location)(?: /d| -Path| -LiteralPath)? +"""
    r"""(?:"[^"]*"|'[^']*'|(?:\\ |[^\s;&|])+)[ \t]*(?:&&|;|\r?\n)\s*)+(?=\S)"""
)
_WINDOWS_DRIVE = re.compile(r"(?:\\\\\?\\)?([A-Za-z]):(?=[\\/])")


@lru_cache(maxsize=32)
def _compile_directory_pattern(directory: str) -> re.Pattern[str]:
    """Return a pattern for `directory` at the start of a path. Group 1 is a following separator.

    A Windows directory matches in any case, with either separator, and as Git Bash spells it.
    """
    body, separator = re.escape(directory.rstrip("/")), "/"
    if drive := _WINDOWS_DRIVE.match(directory):
        parts, separator = re.findall(r"[^\\/]+", directory[drive.end() :]), r"[\\/]+"
        body = f"(?i:{separator.join([f'(?:{drive[1]}:|/{drive[1]})', *map(re.escape, parts)])})"
    end = r"""[\s"'`;&|)]|\Z"""
    return re.compile(rf"""(?<![^\s"'`=(<>]){body}(?:({separator})(?!{end})|[\\/]?(?={end}))""")


def shorten_paths(text: str, directory: str | None) -> str:
    """Return `text` with each path in `directory` made relative to it."""
    if not directory or not directory.strip("/"):
        return text
    return _compile_directory_pattern(directory).sub(lambda match: "" if match[1] else ".", text)


def shorten_command(command: str, directory: str | None) -> str:
    """Return `command` without leading `cd` commands, and with paths relative to `directory`."""
    return shorten_paths(_DIRECTORY_CHANGE.sub("", command), directory)
