"""Atomic file writes: after a crash or a full disk, each file has its old or its new content."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
lazy import fcntl

from jp_review.core.files import FileSignature, get_file_signature, list_directory
from jp_review.core.ids import generate_random_id

# JP ignores names that start with a dot, and deletes those that end in `.tmp`.
_TEMP_PREFIX = ".jp-review-"
_TEMP_SUFFIX = ".new"
_PRIVATE_MODE, _SHARED_MODE = 0o600, 0o644
_REPLACE_RETRY_DELAYS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


class ConcurrentModificationError(Exception):
    """A file changed between reading it and replacing it."""


class FileTransaction:
    """Queues writes, moves and deletions. Nothing is written until `commit`."""

    def __init__(self) -> None:
        self._writes: list[tuple[Path, bytes, int]] = []
        self._moves: list[tuple[Path, Path]] = []
        self._temp_paths: set[Path] = set()
        self._expected_signatures: dict[Path, FileSignature | None] = {}

    def expect_signature(self, path: Path, signature: FileSignature | None) -> None:
        """Make `commit` fail unless `path` still has `signature` (None: it must not exist)."""
        self._expected_signatures[path] = signature

    def write_file(self, path: Path, data: bytes, mode: int) -> None:
        """Queue a write of `data` to `path`, through a temporary file with `mode`."""
        self._temp_paths.add(temporary := _generate_temp_path(path))
        self._writes.append((temporary, data, mode))
        self.move_file(temporary, path)

    def move_file(self, source: Path, destination: Path) -> None:
        """Queue a rename that replaces any file at `destination`."""
        self._moves.append((source, destination))

    def delete_file(self, path: Path) -> None:
        """Queue the deletion of `path`, as a rename to a temporary file."""
        self._temp_paths.add(temporary := _generate_temp_path(path))
        self.move_file(path, temporary)

    def commit(self, before_moving: Callable[[], None] = lambda: None) -> None:
        """Write and sync all temporary files, call `before_moving`, then do the renames.

        Raises `ConcurrentModificationError` if a file no longer has its expected signature.
        """
        try:
            for temporary, data, mode in self._writes:
                _write_new_file(temporary, data, mode)
            before_moving()
            self._apply_moves()
        finally:
            for path in self._temp_paths:
                path.unlink(missing_ok=True)

    def _apply_moves(self) -> None:
        """Verify the signatures, rename in queue order, and sync each destination directory."""
        self._verify_signatures(*self._expected_signatures)
        for directory, moves in groupby(self._moves, key=lambda move: move[1].parent):
            for source, destination in moves:
                self._verify_signatures(source, destination)
                self._expected_signatures.pop(source, None)
                _replace_file(source, destination)
                self._temp_paths.discard(source)
            # Preserve the order of renames across directories after a power failure.
            sync_directory(directory)

    def _verify_signatures(self, *paths: Path) -> None:
        """Raise `ConcurrentModificationError` if a path lost its expected signature."""
        if any(
            path in self._expected_signatures
            and get_file_signature(path) != self._expected_signatures[path]
            for path in paths
        ):
            raise ConcurrentModificationError


def remove_temp_files(directory: Path) -> None:
    """Delete the temporary files that a killed writer left in `directory`. Requires the lock."""
    for entry in list_directory(directory):
        if entry.name.startswith(_TEMP_PREFIX) and entry.name.endswith(_TEMP_SUFFIX):
            Path(entry.path).unlink(missing_ok=True)


def create_file(path: Path, data: bytes) -> bool:
    """Create `path` atomically, or return False if it exists.

    Concurrent writers must hold a lock unless they write the same `data`.
    """
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    transaction = FileTransaction()
    transaction.write_file(path, data, _SHARED_MODE)
    transaction.commit()
    return True


def write_private_file(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` atomically with a file of mode 0600. Sync it to disk if `durable`."""
    create_private_directory(path.parent)
    temporary = _generate_temp_path(path)
    try:
        _write_new_file(temporary, data, _PRIVATE_MODE, durable=durable)
        _replace_file(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_output_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace `path` atomically with `chunks`, keeping the permissions of an existing file."""
    temporary = _generate_temp_path(path)
    try:
        # Keep the temporary file private until it gets the mode of the file that it replaces.
        old_signature = get_file_signature(path)
        temporary.touch(_PRIVATE_MODE if old_signature else 0o666, exist_ok=False)
        with temporary.open("wb") as file:
            file.writelines(chunks)
        if old_signature is not None:
            temporary.chmod(stat.S_IMODE(old_signature.mode))
        _replace_file(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents with mode 0700."""
    if not directory.is_dir():
        create_private_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, ignoring any `OSError`."""
    # Windows and some network file systems cannot sync a directory.
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            _sync_descriptor(descriptor)
        finally:
            os.close(descriptor)


def _replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`. Retry on Windows, where an open reader blocks that."""
    for delay in _REPLACE_RETRY_DELAYS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(delay)
    source.replace(destination)


def _sync_descriptor(descriptor: int) -> None:
    """Flush `descriptor` to disk. On macOS try `F_FULLFSYNC`: `fsync` stops at the drive cache."""
    if sys.platform == "darwin":
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _generate_temp_path(path: Path) -> Path:
    return path.with_name(f"{_TEMP_PREFIX}{generate_random_id()}{_TEMP_SUFFIX}")


def _write_new_file(path: Path, data: bytes, mode: int, *, durable: bool = True) -> None:
    """Create `path`, which must not exist, with `mode`. If `durable`, sync it to disk."""
    with open(path, "xb", opener=partial(os.open, mode=_PRIVATE_MODE)) as file:
        file.write(data)
        file.flush()
        if mode != _PRIVATE_MODE:
            path.chmod(stat.S_IMODE(mode))
        if durable:
            _sync_descriptor(file.fileno())
