"""An index of the private and shared snapshots, grouped by run."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy import platform

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.ids import compute_hashed_id
from jp_review.project import Project
from jp_review.sources.logs import origins
from jp_review.sources.logs.file_identity import are_in_one_repository, compute_file_key
from jp_review.sources.logs.identity import RowIdentity, is_same_run
from jp_review.sources.logs.origins import Origin
from jp_review.sources.logs.row_names import RowName, parse_row_name
from jp_review.sources.logs.snapshots import SharedRow, Snapshot, SnapshotHeader


class SnapshotNames(NamedTuple):
    """The directories of one conversation, under `transcripts`."""

    private: str
    shared: tuple[str, ...]
    """The first is written to. There are more if people shared it under different names."""


class SnapshotReference(NamedTuple):
    """The data of one snapshot that identifies its row. In stored format 2, only its name."""

    name: str
    origin: Origin | None
    """Set for a private snapshot."""
    header: SnapshotHeader | None
    """Set for a shared snapshot of a row, and for a private one of format 2."""

    @property
    def shared_row(self) -> SharedRow | None:
        """The row in the snapshot's header, or None if there is none or it has an origin."""
        return self.header.row if self.header and not self.origin else None

    @property
    def row(self) -> RowIdentity | None:
        """The row's identity from the origin, or else from the header; None if it has none."""
        if self.origin:
            return self.origin.row
        return self.shared_row.identity if self.shared_row else None

    @property
    def format_2_name(self) -> RowName | None:
        """The row's ID when the snapshot was last written."""
        name = parse_row_name(self.name)
        if self.row or not (self.header and name and name.is_format_2):
            return None
        latest = parse_row_name(self.header.grown_to or "") or name
        return latest._replace(occurrence=name.occurrence)

    @property
    def file_key(self) -> str | None:
        if self.origin and self.origin.path:
            return compute_file_key(Path(self.origin.path))
        return self.shared_row.file_key if self.shared_row else None


class AnnotatedRun:
    """A conversation that has a private snapshot, shared ones, or both."""

    def __init__(self, private: SnapshotReference | None, shared: list[SnapshotReference]) -> None:
        self.private, self.shared = private, sorted(shared, key=_get_sort_key)
        self.id = self.shared[0].name if shared or private is None else private.name

    @property
    def references(self) -> list[SnapshotReference]:
        """The references to match rows with. A private one supersedes its shared namesake."""
        private = self.private
        if private is None or not (private.row or private.format_2_name):
            return self.shared
        has_path = bool(private.origin and private.origin.path)
        return [private, *(c for c in self.shared if c.name != private.name or not has_path)]

    @property
    def origin(self) -> Origin | None:
        return self.private.origin if self.private else None

    def list_names(self) -> list[str]:
        """Return the directory names of the run's snapshots."""
        return [reference.name for reference in (self.private, *self.shared) if reference]


def _get_sort_key(reference: SnapshotReference) -> tuple[int, str]:
    name = parse_row_name(reference.name)
    return name.message_count if name else 0, reference.name


def compute_sharer_key(project: Project) -> str:
    """Return a digest of the user's name, host and data directory."""
    return compute_hashed_id(
        os.fsencode(f"{project.author}\n{platform.node()}\n{project.user_directories.data}")
    )


class SnapshotIndex:
    """Looks up annotated runs. Rereads a snapshot's origin or header only if it has changed."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._roots = origins.get_private_root(project), origins.get_shared_root(project)
        self._root_signatures: dict[str, files.FileSignature | None] = {}
        self._references: dict[
            tuple[bool, str], tuple[files.FileSignature | None, SnapshotReference]
        ] = {}
        self._runs_by_key: dict[object, list[AnnotatedRun]] = {}
        self._runs_by_name: dict[str, AnnotatedRun] = {}
        self.runs: list[AnnotatedRun] = []

    def refresh_snapshots(self) -> None:
        """Scan both snapshot directories, and rebuild the index if anything has changed."""
        self._root_signatures = {str(root): files.get_file_signature(root) for root in self._roots}
        references = {
            (is_private, name): self._load_reference(is_private, name)
            for is_private, root in zip((True, False), self._roots, strict=True)
            for name in origins.list_subdirectory_names(root)
        }
        if references != self._references:
            self._references = references
            self._rebuild_index()

    def refresh_if_changed(self, runs: Iterable[AnnotatedRun] = ()) -> None:
        """Refresh if a snapshot was added or deleted, or if one of `runs` has changed."""
        keys = (
            (reference.origin is not None, reference.name)
            for run in runs
            for reference in run.references
        )
        is_current = self._root_signatures and files.are_unchanged(self._root_signatures)
        if not is_current or any(
            self._load_reference(*key) != self._references.get(key) for key in keys
        ):
            self.refresh_snapshots()

    def find_run(self, name: str) -> AnnotatedRun | None:
        """Return the run that has a snapshot directory called `name`."""
        return self._runs_by_name.get(name)

    def find_runs(self, keys: Iterable[object]) -> list[AnnotatedRun]:
        """Return the runs that have any of `keys`, which are those of `_list_lookup_keys`."""
        return list(dict.fromkeys(run for key in keys for run in self._runs_by_key.get(key, ())))

    def get_snapshot_names(self, conversation_id: str) -> SnapshotNames:
        """Return the directory names that the snapshots of `conversation_id` have or will get."""
        run = self.find_run(conversation_id)
        if run is None:
            return SnapshotNames(conversation_id, (conversation_id,))
        shared = tuple(reference.name for reference in run.shared) or (run.id,)
        if run.private:
            return SnapshotNames(run.private.name, shared)
        is_taken = (True, run.id) in self._references
        return SnapshotNames(self._build_project_name(run.id) if is_taken else run.id, shared)

    def _build_project_name(self, name: str) -> str:
        """Return the private directory name to use if another project's snapshot has `name`."""
        return f"{name}-{self._project.storage_key}"

    def _load_reference(
        self, is_private: bool, name: str
    ) -> tuple[files.FileSignature | None, SnapshotReference]:
        """Return a snapshot's signature (None if too recent to trust) and its reference."""
        directory = f"{self._roots[not is_private]}/{name}"
        signature = files.get_file_signature(
            f"{directory}/{origins.ORIGIN_FILE}" if is_private else directory
        )
        cached_signature, cached_claim = self._references.get((is_private, name), (None, None))
        if cached_claim and signature and cached_signature == signature:
            return signature, cached_claim
        is_settled = signature is not None and signature.is_stable
        origin = origins.read_origin(self._project, name) if is_private else None
        header = None
        if parse_row_name(name) and not (origin and origin.row):
            with suppress(ReviewError):
                header = Snapshot(Path(directory), is_private=is_private).read_header()
        return signature if is_settled else None, SnapshotReference(name, origin, header)

    def _rebuild_index(self) -> None:
        """Pair private with shared snapshots, and rebuild `runs` and the lookup tables."""
        private = {
            name: reference for (is_own, name), (_, reference) in self._references.items() if is_own
        }
        runs = []
        for (is_private, name), (_, shared) in self._references.items():
            if not is_private:
                private_name = self._build_project_name(name)
                if private_name not in private and not self._is_foreign(private.get(name), shared):
                    private_name = name
                runs.append(AnnotatedRun(private.pop(private_name, None), [shared]))
        runs += (AnnotatedRun(reference, []) for reference in private.values())
        self.runs = self._merge_runs(runs)
        self._runs_by_name = {name: run for run in self.runs[::-1] for name in run.list_names()}
        runs_by_key = defaultdict(list)
        for run in self.runs:
            for key in {*_list_lookup_keys(reference) for reference in run.references}:
                runs_by_key[key].append(run)
        self._runs_by_key = runs_by_key

    def _is_foreign(self, private: SnapshotReference | None, shared: SnapshotReference) -> bool:
        """Return whether `private` is of an equal file, at the same path, in another project."""
        origin, row = private and private.origin, shared.shared_row
        if not (origin and origin.path and row and row.path):
            return False
        return not self._is_of_project(origin) and Path(origin.path).exists()

    def _is_of_project(self, origin: Origin) -> bool:
        """Return whether `origin` was annotated in this project, or is in its repository."""
        if origins.get_project_identifiers(self._project).intersection(origin.projects):
            return True
        directory = self._project.workspace.parent
        return bool(origin.path) and are_in_one_repository(Path(origin.path or ""), directory)

    def _merge_runs(self, runs: list[AnnotatedRun]) -> list[AnnotatedRun]:
        """Join the snapshots that different people took of one row, at one length or several."""
        if not any(reference.shared_row for run in runs for reference in run.shared):
            return runs
        user_key = compute_sharer_key(self._project)
        merged: list[list[AnnotatedRun]] = []
        groups_by_key: defaultdict[object, list[list[AnnotatedRun]]] = defaultdict(list)
        for run in sorted(runs, key=_count_messages, reverse=True):
            origin = None if run.shared else run.origin
            is_relevant = origin is None or self._is_of_project(origin)
            keys = list(_list_merge_keys(run)) if is_relevant else []
            groups = (*groups_by_key[key] for key in keys)
            group = next((g for g in groups if _can_join(run, g, user_key)), None)
            if group is None:
                group = []
                merged.append(group)
                for key in keys:
                    groups_by_key[key].append(group)
            group.append(run)
        return [
            AnnotatedRun(
                next((run.private for run in group if run.private), None),
                [*run.shared for run in group],
            )
            for group in merged
        ]


def _list_lookup_keys(reference: SnapshotReference) -> Iterator[object]:
    """Yield the keys by which a file or one of its rows finds `reference`."""
    yield "file key", reference.file_key
    if reference.origin and reference.origin.file_id:
        yield "file ID", reference.origin.file_id
    if reference.row:
        yield "messages", reference.row.fingerprint.messages
    if reference.shared_row and not reference.shared_row.identity.fingerprint.labels:
        yield "file name", reference.shared_row.file_name
    if name := reference.format_2_name:
        yield "format 2", name.prefix


def _get_longest_row(run: AnnotatedRun) -> RowIdentity | None:
    """Return the row with the most messages among the references of `run`, or None."""
    rows = (reference.row for reference in run.references if reference.row)
    return max(rows, key=lambda row: row.fingerprint.message_count, default=None)


def _count_messages(run: AnnotatedRun) -> int:
    """Return the message count of the longest row of `run`, or 0 if it has no row."""
    row = _get_longest_row(run)
    return row.fingerprint.message_count if row else 0


def _list_merge_keys(run: AnnotatedRun) -> Iterator[object]:
    """Yield keys of which two snapshots of one row have at least one in common."""
    if (row := _get_longest_row(run)) is None:
        return
    file_keys = [reference.file_key for reference in run.references]
    for reference in (run.private, *run.shared):
        if reference and reference.origin and reference.origin.path:
            file_keys += (reference.origin.file_name, reference.origin.file_digest)
        elif reference and reference.shared_row and reference.shared_row.path is None:
            file_keys += (reference.shared_row.file_name, reference.shared_row.file_digest)
    for file_key in dict.fromkeys(filter(None, file_keys)):
        yield file_key, row.fingerprint.messages
        yield file_key, row.position, row.fingerprint.hash_messages(1)


def _list_sharers(run: AnnotatedRun, user_key: str) -> set[str]:
    """Return the keys of the people who shared `run`, or `user_key` if nobody has."""
    return {reference.shared_row.sharer for reference in run.shared if reference.shared_row} or {
        user_key
    }


def _can_join(run: AnnotatedRun, group: list[AnnotatedRun], user_key: str) -> bool:
    """Return whether `run` and `group` are different people's snapshots of one row.

    Two snapshots by one person are of different rows, since that person's file had both.
    """
    sharers = _list_sharers(run, user_key)
    for other in group:
        if (run.private and other.private) or sharers & _list_sharers(other, user_key):
            return False
    row, longest_row = _get_longest_row(run), _get_longest_row(group[0])
    return row is not None and longest_row is not None and is_same_run(row, longest_row)
