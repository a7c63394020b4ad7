"""Renaming a tag on 1,000 notes, in a project of 1,000 conversations."""

import itertools
import os
import shutil
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks import baselines, data
from benchmarks.app import PROGRAM, start_app, time_until_text
from benchmarks.commands import time_call
from benchmarks.report import measure_median, print_timing
from jp_review import Workspace

_IDLE_WAIT_SECONDS = 15


def measure_renaming(project: Path) -> None:
    """Time tag renames in several configurations. This modifies `project` permanently."""
    bare = project.with_name("bare")
    shutil.copytree(project, bare, ignore=shutil.ignore_patterns("annotations*", ".id"))
    _measure_rename(bare, _add_tagged_notes(bare, 1000), "one in each conversation, and no others")
    tag = _measure_rename(
        project, _add_tagged_notes(project, 1000), "one in each conversation, among 100,000"
    )
    tag = _measure_rename(project, tag, "the same, cold", is_warm=False)
    _measure_app_rename(project, tag)
    _measure_rename(project, _add_tagged_notes(project, 10), "in 10 conversations, among 100,000")
    for directory in (project / ".jp/conversations").iterdir():
        data.add_local_copy(directory)
    _measure_rename(project, tag, "one in each, among 100,000, with user-local copies")


def _add_tagged_notes(project: Path, conversation_count: int) -> str:
    """Add 1,000 notes with a new tag to `conversation_count` conversations; return the tag."""
    workspace, tag = Workspace(project), f"in-{conversation_count}"
    workspace.add_batch(
        {"conversation": conversation.id, "entry": "@10", "data": {"tags": [tag]}}
        for conversation in workspace.conversations()[:conversation_count]
        for _ in range(1000 // conversation_count)
    )
    return tag


def _warm_cache(project: Path) -> None:
    # The cache does not trust a file that has only just been written.
    time.sleep(0.1)
    Workspace(project).tags()


def _measure_rename(project: Path, tag: str, description: str, *, is_warm: bool = True) -> str:
    """Time three renames of `tag`, and return its final name."""
    names, times = [tag, *(f"{tag}-{number}" for number in range(3))], []
    run = partial(subprocess.run, cwd=project, check=True, capture_output=True)
    for old, new in itertools.pairwise(names):
        if is_warm:
            _warm_cache(project)
        # Flush pending writes, so that they are not timed.
        os.sync()
        times.append(time_call(partial(run, [PROGRAM, "tag", "rename", old, new])))
    empty = measure_median(baselines.time_empty_app_start)
    print_timing(
        f"`tag rename` of 1,000 notes, {description}", statistics.median(times), empty_app=empty
    )
    return names[-1]


def _measure_app_rename(project: Path, tag: str) -> None:
    _warm_cache(project)
    with start_app(project) as terminal:
        terminal.wait_for("1,000 conversations")
        time_until_text(terminal, "@", f"#{tag}")
        time.sleep(_IDLE_WAIT_SECONDS)
        time_until_text(terminal, "\t", "rename or merge")
        time_until_text(terminal, "rrenamed", "+ renamed")
        os.sync()
        print_timing("App: that rename", time_until_text(terminal, "\r", "Renamed to"))
        time.sleep(_IDLE_WAIT_SECONDS)
        print_timing("App: undo it", time_until_text(terminal, "u", "Undid"))
