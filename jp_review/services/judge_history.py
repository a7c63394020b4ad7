"""Stores the options of each judge version that the user has run, outside the project."""

import os
from pathlib import Path

import msgspec

from jp_review.core import files
from jp_review.core.atomic_writes import write_private_file
from jp_review.core.errors import StorageError
from jp_review.core.ids import compute_hashed_id
from jp_review.judge.options import JudgeOptions
from jp_review.project import Project


class _JudgeVersion(msgspec.Struct):
    author: str
    options: JudgeOptions


def _get_directory(project: Project) -> Path:
    # Keyed by path: a project's files set its ID, and could select another project's command.
    key = compute_hashed_id(os.fsencode(project.workspace))
    return project.user_directories.state / "judges" / key


def record_judge_options(project: Project, author: str, options: JudgeOptions) -> None:
    path = _get_directory(project) / f"{author.rpartition('@')[2]}.json"
    with files.translate_os_errors("save the judge's options"):
        write_private_file(path, msgspec.json.encode(_JudgeVersion(author, options)))


def find_judge_options(project: Project, author: str | None = None) -> JudgeOptions | None:
    """Return the options of the judge `author` if the user has run it, else those run last."""
    with files.translate_os_errors("read the judge's options"):
        paths = sorted(_get_directory(project).glob("*.json"), key=lambda p: p.stat().st_mtime_ns)
        if not paths:
            return None
        path = next((p for p in paths if (author or "").endswith(f"@{p.stem}")), paths[-1])
        try:
            return msgspec.json.decode(path.read_bytes(), type=_JudgeVersion).options
        except msgspec.DecodeError as cause:
            raise StorageError(f"{path} is damaged: {cause}.", "Delete it.") from None
