"""Installs and runs the git merge driver for annotation files."""

import shlex
import subprocess
import sys
from pathlib import Path

from jp_review.core import files
from jp_review.core.atomic_writes import write_output_file
from jp_review.core.errors import StorageError
from jp_review.notes.git_merge import merge_annotations
from jp_review.project import Project
from jp_review.store.note_files import ANCHORED_FILENAME, GENERAL_FILENAME, HISTORY_FILENAME

_ATTRIBUTES = (
    f"{ANCHORED_FILENAME} merge=jp-review",
    f"{GENERAL_FILENAME} merge=jp-review",
    f"{HISTORY_FILENAME} merge=union",
)


def install_merge_driver(project: Project, subdirectory: str = "") -> list[str]:
    """Install the merge driver in this clone, and return a description of each change made.

    `.gitattributes` is written to `subdirectory` of `.jp`.
    """
    directory = project.workspace.parent
    if _run_git(directory, "rev-parse", "--git-dir").returncode:
        raise StorageError(f"{directory} is not in a git repository.", "Run `git init` first.")
    # The interpreter's path is absolute, since git often runs with another PATH. -P keeps the
    # repository's own files out of the import path.
    driver = f"{shlex.quote(sys.executable)} -P -m jp_review git-merge %O %A %B"
    changed = []
    for key, value in (("name", "jp-review annotations"), ("driver", driver)):
        key = f"merge.jp-review.{key}"
        if _run_git(directory, "config", "--local", key).stdout.strip() != value:
            if (result := _run_git(directory, "config", "--local", key, value)).returncode:
                raise StorageError(f"git could not set {key}: {result.stderr.strip()}")
            changed.append(f"git config {key}")
    path = project.workspace / subdirectory / ".gitattributes"
    if path.is_symlink():
        raise StorageError(f"{path} is a symbolic link, which git does not follow.")
    contents = files.read_file(path).data
    if missing_lines := [
        line for line in map(str.encode, _ATTRIBUTES) if line not in contents.splitlines()
    ]:
        with files.translate_os_errors("set up git"):
            path.parent.mkdir(parents=True, exist_ok=True)
            prefix = contents + b"\n" if contents and not contents.endswith(b"\n") else contents
            write_output_file(path, [prefix, *(line + b"\n" for line in missing_lines)])
        changed.append(str(path.relative_to(directory)))
    return changed


def merge_files(base: str, ours: str, theirs: str) -> None:
    """Merge the files at the three paths, and write the result to `ours`, as git requires."""
    merged = merge_annotations(
        *(files.read_input_file(path, "a file to merge") for path in (base, ours, theirs))
    )
    with files.translate_os_errors("write the merged file"):
        Path(ours).write_bytes(merged)


def _run_git(directory: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run git in `directory` and capture its output. A nonzero exit status does not raise."""
    with files.translate_os_errors("run git"):
        return subprocess.run(
            ["git", *arguments], cwd=directory, capture_output=True, text=True, check=False
        )
