"""Watching the file system for changes to conversations, notes and schemas."""

import os
import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

lazy import watchfiles

from jp_review.core import files
from jp_review.core.errors import StorageError
from jp_review.project import Project
from jp_review.sources.base import LOCAL_COPY_MARKER, Source
from jp_review.sources.catalog import iterate_formats

_STEP_MS = 15
_DEBOUNCE_MS = 100
_ROOT_CHECK_MS = 400
# SQLite commits to a write-ahead log beside the database, and indexes it in shared memory.
_WAL_SUFFIX, _WAL_INDEX_SUFFIX = "-wal", "-shm"


class FileChanges(NamedTuple):
    """The conversations that one batch of file system events affects."""

    conversation_ids: frozenset[str] = frozenset()
    affects_all: bool = False
    """Whether any conversation may be affected, as by a schema, a project note or a new root."""
    transcript_ids: frozenset[str] = frozenset()
    """The IDs of the conversations whose transcript files, and not only notes, have changed."""

    def has_changed(self, conversation_id: str | None) -> bool:
        return self.affects_all or conversation_id in self.conversation_ids


def watch_project(
    project: Project,
    open_source: Source | None,
    stop_event: threading.Event,
    other_sources: Sequence[Source] = (),
) -> Iterator[FileChanges]:
    """Yield each batch of changes to `project` or `open_source`, until `stop_event` is set.

    `other_sources` are watched too. The caller may append to it at any time.
    """

    def list_sources() -> list[Source]:
        return [*filter(None, [open_source]), *other_sources]

    def get_root_inodes() -> dict[Path, int]:
        roots = [*source_format.list_watched_paths() for source_format in iterate_formats(project)]
        roots += [project.workspace] if project.directory else []
        roots += [
            project.journal_directory,
            *(*source.list_watched_paths() for source in list_sources()),
        ]
        roots += [Path(f"{root}{_WAL_SUFFIX}") for root in roots if root.is_file()]
        return {
            root: signature.inode for root in roots if (signature := files.get_file_signature(root))
        }

    is_polling = _needs_polling()
    while not stop_event.is_set():
        try:
            for paths in (_poll_changes if is_polling else _watch_events)(
                get_root_inodes, stop_event
            ):
                changes = (
                    _classify_paths(project, list_sources(), paths)
                    if paths
                    else FileChanges(affects_all=True)
                )
                if changes.affects_all or changes.conversation_ids:
                    yield changes
        except FileNotFoundError, StorageError:
            stop_event.wait(_ROOT_CHECK_MS / 1000)
        except OSError, RuntimeError:
            # The operating system's limit on watches was reached.
            is_polling = True
            stop_event.wait(_ROOT_CHECK_MS / 1000)


def _needs_polling() -> bool:
    """Return whether watchfiles would poll. Its poller misses a second write within a second."""
    if setting := os.environ.get("WATCHFILES_FORCE_POLLING"):
        return setting.lower() not in ("false", "disable", "disabled")
    return "microsoft" in platform.uname().release.lower()


def _poll_changes(
    get_root_inodes: Callable[[], dict[Path, int]], stop_event: threading.Event
) -> Iterator[list[Path]]:
    """Yield changed paths as `_watch_events` does, by comparing file signatures at an interval."""

    def scan_signatures() -> set[tuple[str, files.FileSignature | None]]:
        roots = get_root_inodes()
        directories = (*os.walk(root) for root in roots)
        paths = [f"{directory}/{name}" for directory, _, names in directories for name in names]
        paths += (str(root) for root in roots if root.is_file())
        return {(path, files.get_file_signature(path)) for path in paths if _is_watched(path)}

    previous = scan_signatures()
    yield []
    while not stop_event.wait(_ROOT_CHECK_MS / 1000):
        current = scan_signatures()
        unsettled = {
            (path, signature)
            for path, signature in current
            if signature and not signature.is_stable
        }
        if changed_paths := [Path(path) for path, _ in previous ^ current]:
            yield changed_paths
        previous = current - unsettled


def _is_watched(path: str) -> bool:
    """Return False for jp-review's own lock and temporary files, and for a WAL index."""
    return not (Path(path).name.startswith(".jp-review") or path.endswith(_WAL_INDEX_SUFFIX))


def _watch_events(
    get_root_inodes: Callable[[], dict[Path, int]], stop_event: threading.Event
) -> Iterator[list[Path]]:
    """Yield batches of changed paths, and return when the watches must be recreated.

    The first batch is empty, which means that anything may have changed before the watch began.
    """
    roots = get_root_inodes()
    batches = watchfiles.watch(
        *roots,
        watch_filter=lambda _, path: _is_watched(path),
        step=_STEP_MS,
        debounce=_DEBOUNCE_MS,
        rust_timeout=_ROOT_CHECK_MS,
        yield_on_timeout=True,
        stop_event=stop_event,
        force_polling=False,
        ignore_permission_denied=True,
    )
    for batch_index, batch in enumerate(batches):
        if batch_index == 0:
            yield []
        elif batch:
            yield [Path(path) for _, path in batch]
        # Restart, since a directory that moves into a newly created one may get no watch.
        added = (Path(path) for change, path in batch if change == watchfiles.Change.added)
        # A root that is deleted and created again can get the same inode, but loses its watch.
        deleted = (Path(path) for change, path in batch if change == watchfiles.Change.deleted)
        if (
            get_root_inodes() != roots
            or any(_is_top_level_directory(path, roots) for path in added)
            or not roots.keys().isdisjoint(deleted)
        ):
            return


def _is_top_level_directory(path: Path, roots: dict[Path, int]) -> bool:
    """Return whether `path` is a directory in a root, or a hidden one two levels below a root."""
    is_hidden_grandchild = path.name.startswith(".") and path.parent.parent in roots
    return (path.parent in roots or is_hidden_grandchild) and path.is_dir()


def _classify_paths(project: Project, sources: list[Source], paths: list[Path]) -> FileChanges:
    """Return the conversations that the changes to `paths` affect."""
    conversations, transcripts, affects_all = set(), set(), False
    for path in {Path(str(path).removesuffix(_WAL_SUFFIX)) for path in paths}:
        owner_ids = {
            *source_format.get_affected_ids(path) for source_format in iterate_formats(project)
        }
        if path.parent.parent == project.journal_directory:
            owner_ids.add(path.parent.name)
        for source in sources:
            if source.id and not {path, path.parent}.isdisjoint(source.list_watched_paths()):
                owner_ids.add(source.id)
        conversations |= owner_ids
        is_note_file = path.name.startswith("annotations") or path.name == LOCAL_COPY_MARKER
        if not is_note_file:
            transcripts |= owner_ids
        is_project_wide = is_note_file or "schemas" in path.parts[-3:]
        affects_all |= "project" in owner_ids or (not owner_ids and is_project_wide)
    return FileChanges(frozenset(conversations), affects_all, frozenset(transcripts))
