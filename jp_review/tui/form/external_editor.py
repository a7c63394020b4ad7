"""Editing text in the user's external editor."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from textual.app import App, SuspendNotSupported

from jp_review.core import files
from jp_review.core.errors import InvalidInputError

_DEFAULT_EDITOR = "notepad" if sys.platform == "win32" else "vi"


def build_editor_command(editor: str, path: Path) -> str | list[str]:
    """Return the command that opens `path`; a string on Windows, where "\\" is no escape."""
    if sys.platform == "win32":
        program = f'"{editor}"' if Path(editor).is_file() else editor
        return f'{program} "{path}"'
    return [*shlex.split(editor), str(path)]


def run_external_editor(app: App[object], text: str, file_name: str = "note.md") -> str | None:
    """Return `text` as edited, or None if the editor exits with a non-zero status."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or _DEFAULT_EDITOR
    with (
        tempfile.TemporaryDirectory(prefix="jp-review-") as directory,
        files.translate_os_errors(f"run {editor}"),
    ):
        path = Path(directory, file_name)
        path.write_text(text, "utf-8")
        failure: OSError | None = None
        try:
            command = build_editor_command(editor, path)
            with app.suspend():
                # An exception that propagates out of `suspend` would leave the app suspended.
                try:
                    status = subprocess.call(command)
                except OSError as cause:
                    failure = cause
        except (SuspendNotSupported, ValueError) as cause:
            raise InvalidInputError(f"The editor cannot be started: {editor!r}: {cause}") from None
        if failure is not None:
            raise failure
        return path.read_text("utf-8-sig", "replace").removesuffix("\n") if status == 0 else None
