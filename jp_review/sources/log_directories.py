"""The directories in which the agents keep the logs of every project."""

import os
import sys
from pathlib import Path

from jp_review.project import Project
lazy from jp_review.sources.readers.reader import load_readers


def list_file_system_roots() -> list[Path]:
    if sys.platform == "win32":
        return list(map(Path, os.listdrives()))
    return [Path("/")]


def list_all_log_directories(project: Project) -> list[Path]:
    """Return the log directories of the agents that `project` lists, whatever project they have."""
    readers = (reader for reader in load_readers() if project.is_agent_enabled(reader.agent))
    return [
        *reader.list_log_directories(project.user_directories, list_file_system_roots())
        for reader in readers
    ]
