"""Helpers that run git and simulate teammates."""

import subprocess

from jp_review import Filter, Workspace
from jp_review.project import Project
from jp_review.user.directories import UserDirectories


def run_git(directory, *arguments, check=True):
    """Run git in `directory` and return its stdout. With `check`, assert that it succeeded."""
    process = subprocess.run(
        ["git", *map(str, arguments)], cwd=directory, capture_output=True, text=True
    )
    assert not (check and process.returncode), process.stdout + process.stderr
    return process.stdout


def commit_all(directory):
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-q", "--allow-empty", "-m", "Review")


def open_as_teammate(project, name="other"):
    """Return a `Workspace` for the author `name`, with separate user directories and no JP data."""
    return Workspace(
        Project(project, UserDirectories.from_environment().with_root(project.parent / name), name)
    )


def list_note_ids(note_source, **filters):
    """Return the sorted IDs of the notes of a workspace or conversation that match `filters`."""
    return sorted(note.id for note in note_source.notes(Filter(**filters)))
