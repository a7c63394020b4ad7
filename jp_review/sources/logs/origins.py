"""The locations of snapshots, and the record of where each private snapshot came from."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from jp_review.core import atomic_writes, files
from jp_review.core.errors import ReviewError
from jp_review.project import Project
from jp_review.sources.logs.identity import RowIdentity

LOGS_KEY = "logs"
"""Replaces the project key in the paths of a log's journal, drafts and bookmarks."""

ORIGIN_FILE = "origin.json"


class Origin(Struct, frozen=True, omit_defaults=True):
    """The contents of `origin.json`: a private snapshot's log, and the projects that list it."""

    path: str | None = None
    working_directory: str | None = msgspec.field(default=None, name="folder")
    """The agent's working directory."""
    projects: list[str] = []
    """The directories and keys of the projects in which it was annotated."""
    row: RowIdentity | None = None
    file_id: str | None = None
    file_name: str | None = None
    file_digest: str | None = None
    """`file_name` and `file_digest` are as in `SharedRow`; set for a file outside the project."""
    seen_at: int = 0
    """When the row was first found at `path`, in nanoseconds."""
    is_replaced: bool = False
    """Whether the file was last seen without this conversation."""
    patterns: list[str] = []
    """The `--redact` patterns that it was shared with. They apply to every later share."""


def get_private_root(project: Project) -> Path:
    """Return the directory of private snapshots. All projects use it, as any may open a log."""
    return project.user_directories.data / "transcripts"


def get_shared_root(project: Project) -> Path:
    """Return the directory of shared snapshots, in the checkout."""
    return project.workspace / "transcripts"


def list_subdirectory_names(directory: Path) -> list[str]:
    """Return the names of the subdirectories of `directory`, excluding symbolic links."""
    return [
        entry.name
        for entry in files.list_directory(directory)
        if entry.is_dir(follow_symlinks=False)
    ]


def read_origin(project: Project, snapshot_name: str) -> Origin:
    """Return the origin of a private snapshot; an empty one if it is missing or invalid."""
    with suppress(ValueError, ReviewError):
        data = files.read_file(get_private_root(project) / snapshot_name / ORIGIN_FILE).data
        return msgspec.json.decode(data, type=Origin)
    return Origin()


def write_origin(project: Project, snapshot_name: str, origin: Origin) -> None:
    """Write the origin file of the private snapshot, unless it already holds `origin`."""
    if origin != read_origin(project, snapshot_name):
        file = get_private_root(project) / snapshot_name / ORIGIN_FILE
        atomic_writes.write_private_file(file, msgspec.json.encode(origin))


def get_project_identifiers(project: Project) -> set[str]:
    """Return the values that identify `project` in `Origin.projects`.

    The key is equal in every clone, and the directory survives `jp init`, which changes the key.
    """
    return {project.storage_key, to_storable_path(project.directory or Path())}


def to_storable_path(path: Path) -> str:
    """Return `path` as valid Unicode, with undecodable bytes replaced."""
    return bytes(path).decode(errors="replace")
