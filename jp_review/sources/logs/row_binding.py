"""Assigning each row an ID: that of its snapshot if it has one, else a new one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from jp_review.project import Project
from jp_review.sources.logs import file_identity, origins
from jp_review.sources.logs.identity import RowIdentity, assign_rows
from jp_review.sources.logs.row_file import RowFile, RowLog
from jp_review.sources.logs.row_names import build_row_name
from jp_review.sources.logs.snapshot_index import AnnotatedRun, SnapshotIndex, SnapshotReference
from jp_review.sources.readers.transcript_builder import TranscriptBuilder


class FileMatch(IntEnum):
    """How a file relates to the one that a snapshot was taken from; the closest first."""

    SAME_INODE = 0
    SAME_PATH = 1
    SAME_PATH_IN_CLONE = 2
    EQUAL_CONTENT = 3
    SAME_NAME = 4
    NEWER_FILE = 5
    """The row may have moved there, if it is no longer in its own file."""


class Binding(NamedTuple):
    logs: list[RowLog]
    replaced: dict[str, Path]
    """Maps the ID of each annotated run that its file no longer has to that file."""


class RowBinder:
    """Matches the rows of dataset files to the annotated runs in a `SnapshotIndex`."""

    def __init__(
        self, project: Project, index: SnapshotIndex, read_file: Callable[[Path], RowFile | None]
    ) -> None:
        self._project, self._index, self._read_file = project, index, read_file

    def list_runs(self, row_files: Sequence[RowFile]) -> dict[RowFile, list[AnnotatedRun]]:
        """Return the annotated runs that could be in each file."""
        if not self._index.runs:
            return {file: [] for file in row_files}
        return {file: self._index.find_runs(file.list_lookup_keys()) for file in row_files}

    def bind_rows(self, row_files: Sequence[RowFile]) -> Binding:
        """Return the rows of `row_files` with their final IDs, and the runs that they replaced."""
        runs_by_file = self.list_runs(row_files)
        candidates = [*self._rank_candidates(file, runs) for file, runs in runs_by_file.items()]
        # A row that is still in its own file has not moved, whether or not that file is listed.
        moved_runs = {run for rank, run, _ in candidates if rank[0] == FileMatch.NEWER_FILE}
        own_paths = {path for run in moved_runs for path in self._list_paths(run)}
        for path in sorted(own_paths - {file.path for file in row_files}):
            if file := self._read_file(path):
                candidates += self._rank_candidates(
                    file, self._index.find_runs(file.list_lookup_keys())
                )
        assignment = assign_rows(candidates)
        bound_runs, used_names = set(assignment.values()), set[str]()
        logs: list[RowLog] = []
        replaced = {}
        for file, runs in runs_by_file.items():
            replacements = defaultdict(list)
            for run in runs:
                if run not in bound_runs and (row := self._get_row_in_own_file(run, file)):
                    replaced[run.id] = file.path
                    replacements[file.table.find_replacement(row)].append(run.id)
            has_subagents = any(log.parent for log in file.logs)
            new_ids: dict[str | None, str] = {}
            for position, log in enumerate(file.logs):
                bound_run = assignment.get((file, position))
                if bound_run:
                    name = bound_run.id
                else:
                    name = self._find_unused_name(file, position, used_names)
                used_names.add(name)
                values = asdict(log)
                values.update(id=name, parent=new_ids.get(log.parent, log.parent))
                if has_subagents:
                    values["read_entries"] = partial(
                        _record_with_final_ids, log.read_entries, new_ids
                    )
                logs.append(
                    RowLog(
                        **values,
                        file=file,
                        row_index=position,
                        is_annotated=bound_run is not None,
                        earlier_versions=tuple(replacements.get(position, ())),
                    )
                )
                new_ids[log.id] = name
        return Binding(logs, replaced)

    def _find_unused_name(self, file: RowFile, position: int, used_names: set[str]) -> str:
        """Return an ID for the row at `position` that no snapshot or earlier row has."""
        prefix, row = file.logs[position].prefix, file.table.rows[position]
        occurrence = file.table.occurrences[position]
        name = build_row_name(prefix, row, file.key, occurrence)
        while name in used_names or self._index.find_run(name):
            occurrence += 1
            name = build_row_name(prefix, row, file.key, occurrence)
        return name

    def _rank_candidates(
        self, file: RowFile, runs: list[AnnotatedRun]
    ) -> Iterator[tuple[tuple[int, ...], AnnotatedRun, tuple[RowFile, int]]]:
        """Yield each row of `file` that one of `runs` could be, with how well it fits."""
        for run in runs:
            for claim in run.references:
                match = self._match_file(claim, file)
                row = None if match is None else _get_row(claim, file)
                if match is not None and row and row.fingerprint.messages:
                    # Format 2 published nothing about the file.
                    is_own_file = match != FileMatch.NEWER_FILE or claim.file_key is None
                    for rank, position in file.table.find_candidates(row, is_own_file=is_own_file):
                        yield (match, *rank), run, (file, position)

    def _match_file(self, claim: SnapshotReference, file: RowFile) -> FileMatch | None:
        """Return how `file` relates to the file of `claim`; None if it cannot hold the row."""
        if claim.origin and claim.origin.path:
            return _match_private_file(claim.origin, file, is_key_equal=claim.file_key == file.key)
        if (shared := claim.shared_row) is None:
            return FileMatch.NEWER_FILE
        if shared.file_key == file.key:
            return FileMatch.SAME_PATH_IN_CLONE
        if shared.path is not None:
            return FileMatch.NEWER_FILE
        if shared.file_digest == file.digest:
            return FileMatch.EQUAL_CONTENT
        return FileMatch.SAME_NAME if shared.file_name == file.name_key else None

    def _get_row_in_own_file(self, run: AnnotatedRun, file: RowFile) -> RowIdentity | None:
        """Return the stored identity of `run` if it was taken from `file`, else None."""
        for claim in run.references:
            match = self._match_file(claim, file)
            if match is not None and match <= FileMatch.SAME_PATH_IN_CLONE:
                return _get_row(claim, file)
        return None

    def _list_paths(self, run: AnnotatedRun) -> Iterator[Path]:
        """Yield the files in which `run` was last seen, compressed or not."""
        root = self._project.workspace.parent
        for claim in run.references:
            if claim.origin and claim.origin.path:
                yield from file_identity.list_compression_variants(Path(claim.origin.path))
            elif claim.shared_row and claim.shared_row.path and "\0" not in claim.shared_row.path:
                # A cloned repository must not make us read a file outside it.
                paths = file_identity.list_compression_variants(root / claim.shared_row.path)
                yield from (path for path in map(Path.resolve, paths) if path.is_relative_to(root))


def _record_with_final_ids(
    record: Callable[[], TranscriptBuilder], final_ids: dict[str | None, str]
) -> TranscriptBuilder:
    """Return `record()`, with its calls linked to the final IDs of subagents in the same file."""
    recording = record()
    for entry in recording.entries:
        entry.subagent = final_ids.get(entry.subagent, entry.subagent)
    return recording


def _get_row(claim: SnapshotReference, file: RowFile) -> RowIdentity | None:
    """Return the row identity of `claim`. That of a format 2 snapshot is derived from `file`."""
    if claim.header and (name := claim.format_2_name):
        return file.convert_format_2_row(name, claim.header.labels)
    return claim.row


def _match_private_file(
    origin: origins.Origin, file: RowFile, *, is_key_equal: bool
) -> FileMatch | None:
    """Return how `file` relates to the file of `origin`; None if it cannot hold the row."""
    own_path = Path(origin.path or "")
    if origin.file_id and origin.file_id == file.file_id:
        return FileMatch.SAME_INODE
    if is_key_equal and own_path.parent == file.path.parent:
        return FileMatch.SAME_PATH
    if is_key_equal and file_identity.are_in_one_repository(own_path.parent, file.path.parent):
        return FileMatch.SAME_PATH_IN_CLONE
    # An equal row in a file that predates the snapshot coexisted with the run, so is another run.
    return FileMatch.NEWER_FILE if file.changed_at >= origin.seen_at else None
