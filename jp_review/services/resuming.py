"""Formats the shell command that resumes an agent's session."""

import os
import shlex
from pathlib import Path

from jp_review.sources.base import Source


def format_resume_command(source: Source) -> str | None:
    """Return a POSIX shell command that resumes `source`, or None if its agent has none.

    It starts with `cd` if the session's directory exists and is not the current one.
    """
    if (command := source.build_resume_command()) is None:
        return None
    # Quoting does not stop a terminal from interpreting a pasted control character.
    if not (line := shlex.join(command.arguments)).isprintable():
        return None
    directory = Path(command.directory or "")
    if not (str(directory).isprintable() and directory.is_absolute() and directory.is_dir()):
        return line
    return line if directory.samefile(os.curdir) else f"cd {shlex.quote(str(directory))} && {line}"
