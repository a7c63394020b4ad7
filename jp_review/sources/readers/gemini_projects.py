"""Finds the working directory of each of Gemini CLI's project directories."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import log_files

_SHA_256_LENGTH = 64
_SAMPLE_FILE_COUNT, _SAMPLE_BYTES, _SAMPLE_PATH_COUNT = 3, 1 << 15, 5
_ABSOLUTE_PATH = rb'(?:path|directory)": ?("(?:/|[A-Za-z]:)(?:[^"\\]|\\.)*")'

_paths_by_hash: dict[str, str] = {}
"""The known inverses of the hash with which older releases name a project's directory."""


def register_paths(paths: Iterable[Path]) -> None:
    """Make `paths` and their ancestors known as possible working directories."""
    for path in paths:
        for candidate in map(str, (path, *path.parents)):
            _paths_by_hash[hashlib.sha256(os.fsencode(candidate)).hexdigest()] = candidate


def find_working_directory(project_directory: Path) -> str | None:
    """Return the directory whose sessions are in `project_directory`, which is in `tmp`."""
    name = project_directory.name
    with suppress(ReviewError):
        if marker := files.read_file(project_directory / ".project_root").data.strip():
            return os.fsdecode(marker)
        if len(name) == _SHA_256_LENGTH:
            if name not in _paths_by_hash:
                register_paths(_iter_logged_paths(project_directory))
            return _paths_by_hash.get(name)
        registry = files.read_file(project_directory.parent.with_name("projects.json")).data
        names_by_path = get_nested(log_files.decode_line(registry, "", []), "projects")
        if isinstance(names_by_path, dict):
            return next((path for path, other in names_by_path.items() if other == name), None)
    return None


def _iter_logged_paths(project_directory: Path) -> Iterator[Path]:
    """Yield some absolute paths from the tool calls of the sessions in `project_directory`."""
    for entry in files.list_directory(project_directory / "chats")[-_SAMPLE_FILE_COUNT:]:
        if entry.is_file():
            with log_files.open_log(Path(entry.path)) as file:
                matches = re.finditer(_ABSOLUTE_PATH, file.read_bytes(_SAMPLE_BYTES))
            paths = (log_files.decode_line(match[1], "", []) for match in matches)
            yield from map(Path, islice(filter(None, paths), _SAMPLE_PATH_COUNT))
