"""The labels `run` and `task`, by which conversations are grouped and paired.

They are no part of a row's fingerprint, so renaming a file changes no identity.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from jp_review.core.exact_json import Json
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_files import strip_compression_suffix

RUN_LABEL, TASK_LABEL = "run", "task"

_INNER_SUFFIXES = (".traj", ".atif", ".atif-e")


@lru_cache(maxsize=64)
def get_file_stem(path: Path) -> str:
    """Return the name of `path` without the suffixes of its format and its compression."""
    stem = Path(strip_compression_suffix(path).stem)
    return decode_name(stem.stem if stem.suffix in _INNER_SUFFIXES else stem.name)


def decode_name(name: str) -> str:
    """Return the file name `name` as valid Unicode."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def build_run_labels(run: Json, task: Json = None) -> dict[str, Json]:
    """Return the two labels, without `task` if it is None."""
    return {RUN_LABEL: run} if task is None else {RUN_LABEL: run, TASK_LABEL: task}


class RunNameIndex:
    """Gives distinct names to the listed runs that are named after equally named paths."""

    def __init__(self) -> None:
        self._paths_by_name: defaultdict[str, set[Path]] = defaultdict(set)
        self._qualified_names: dict[Path, str] = {}

    def add_logs(self, logs: Iterable[Log]) -> None:
        """Index the run names of `logs`, and requalify every name that several paths share."""
        runs = {log.run_path: log.labels.get(RUN_LABEL) for log in logs}
        for path, name in runs.items():
            if path is not None and isinstance(name, str):
                self._paths_by_name[name].add(path)
        qualified_names: dict[Path, str] = {}
        for name, paths in self._paths_by_name.items():
            if len(paths) > 1:
                qualified_names |= _qualify_name(name, paths)
        self._qualified_names = qualified_names

    def qualify_labels(self, log: Log) -> dict[str, Json]:
        """Return the labels of `log`, with a `run` that no other listed path has."""
        name = self._qualified_names.get(log.run_path) if log.run_path else None
        return log.labels | {RUN_LABEL: name} if name and RUN_LABEL in log.labels else log.labels


def _qualify_name(name: str, paths: set[Path]) -> dict[Path, str]:
    """Return `name` for each of `paths`, after as few parent directories as make it unique.

    If two are in one directory, the complete file names replace `name`.
    """
    has_siblings = len({path.parent for path in paths}) < len(paths)
    parts = {path: (*path.parent.parts[1:], path.name if has_siblings else name) for path in paths}
    part_count = 1
    while len({each[-part_count:] for each in parts.values()}) < len(paths):
        part_count += 1
    return {path: decode_name("/".join(each[-part_count:])) for path, each in parts.items()}
