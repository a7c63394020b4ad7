"""File reading, and change detection by file signature."""

import marshal
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from jp_review.core.errors import InvalidInputError, StorageError

_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_UNSEARCHED_DIRECTORIES = {".git", ".venv", "node_modules", "__pycache__", "site-packages"}


class FileSignature(NamedTuple):
    """The `stat` fields that change when a file is modified or replaced."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    mode: int

    @classmethod
    def from_stat(cls, status: os.stat_result) -> FileSignature:
        # On Windows, `st_ctime` is when the file was created.
        ctime_ns = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, ctime_ns, status.st_mode)

    @property
    def is_stable(self) -> bool:
        """Whether the file is over one clock tick old, so that a write must change `ctime_ns`."""
        return self.was_stable_at(time.time_ns())

    def was_stable_at(self, instant: int) -> bool:
        """Return whether the file last changed over a tick before `instant`, or in the future."""
        tick = _FINE_TICK_NS if self.ctime_ns % 10**9 else _COARSE_TICK_NS
        return not instant - tick <= self.ctime_ns <= time.time_ns() + tick


class FileContents(NamedTuple):
    data: bytes
    signature: FileSignature | None


@contextmanager
def translate_os_errors(operation: str) -> Iterator[None]:
    """Re-raise an `OSError` as a `StorageError` that starts "Could not {operation}"."""
    try:
        yield
    except OSError as cause:
        suffix = f" ({cause.filename})" if cause.filename else ""
        raise StorageError(f"Could not {operation}: {cause.strerror or cause}{suffix}.") from cause


def get_file_signature(path: Path | str) -> FileSignature | None:
    """Return the signature of `path`, or None if it does not exist."""
    try:
        return FileSignature.from_stat(os.stat(path))  # noqa: PTH116 - a scan passes plain strings, for speed
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as cause:
        raise StorageError(f"Could not read {path}: {cause.strerror}.") from cause


def are_unchanged(signatures: Mapping[str, FileSignature | None]) -> bool:
    """Return whether every path still has its signature, and that signature is stable."""
    return all(
        get_file_signature(path) == expected and (expected is None or expected.is_stable)
        for path, expected in signatures.items()
    )


def read_signatures(paths: Iterable[str], unchanged_since: int | None = None) -> bytes | None:
    """Return the signatures of `paths` in a form to compare; None if one cannot be read.

    With `unchanged_since`, in nanoseconds, also None if a file may have changed since then.
    """
    try:
        signatures = list(map(get_file_signature, paths))
    except StorageError:
        return None
    if unchanged_since and not all(s.was_stable_at(unchanged_since) for s in signatures if s):
        return None
    return marshal.dumps([signature and tuple(signature) for signature in signatures], 2)


def iter_tree(root: Path, *, with_files: bool = True) -> Iterator[str]:
    """Yield `root`, whether it exists or not, and the directories and files below it."""
    yield str(root)
    for parent, directories, file_names in os.walk(root):
        directories[:] = (name for name in directories if name not in _UNSEARCHED_DIRECTORIES)
        yield from (f"{parent}/{name}" for name in directories + file_names * with_files)


def check_readable_file(path: Path, limit: tuple[int, str] | None = None) -> FileSignature | None:
    """Return the signature of `path`, or None if it does not exist.

    Raises if it is not a regular file, since reading could block, or if it exceeds `limit`: a byte
    count and its label for the error message.
    """
    if (signature := get_file_signature(path)) is None:
        return None
    if not stat.S_ISREG(signature.mode):
        raise StorageError(f"{path} is not a regular file.")
    max_bytes, limit_label = limit or (signature.size, "")
    if signature.size > max_bytes:
        raise InvalidInputError(f"{path} is {signature.size:,} bytes; the limit is {limit_label}.")
    return signature


def read_file(path: Path, limit: tuple[int, str] | None = None) -> FileContents:
    """Return the bytes and signature of `path`. A missing file is empty and has no signature."""
    if (signature := check_readable_file(path, limit)) is None:
        return FileContents(b"", None)
    with translate_os_errors("read a file"):
        try:
            with path.open("rb", buffering=0) as file:
                return FileContents(file.read(), signature)
        except FileNotFoundError:
            return FileContents(b"", None)


def read_input_file(path: str, description: str) -> bytes:
    """Read a user-supplied `path`, which must exist and may be a pipe. Errors use `description`."""
    with translate_os_errors(f"read {description}"):
        return Path(path).expanduser().read_bytes()


def format_path(path: Path) -> str:
    """Return `path` from the current directory if it is inside that, else the whole path."""
    with suppress(OSError, ValueError):
        return str(path.relative_to(Path.cwd()))
    return str(path)


def list_directory(directory: Path) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` sorted by name, or [] if it does not exist."""
    with translate_os_errors("list a directory"):
        try:
            with os.scandir(directory) as iterator:
                return sorted(iterator, key=lambda entry: entry.name)
        except FileNotFoundError, NotADirectoryError:
            return []


_PACKAGE_DIRECTORY = Path(__file__).parent.parent

# A directory in a wheel. In a checkout, a symlink to the top-level one, which git may have
# checked out as a plain file.
STYLES_DIRECTORY = (
    _PACKAGE_DIRECTORY / "styles"
    if (_PACKAGE_DIRECTORY / "styles").is_dir()
    else _PACKAGE_DIRECTORY.parent / "styles"
)


def read_creation_time(path: Path) -> int:
    """Return when `path` was created, in nanoseconds; 0 if the file system does not say."""
    if sys.platform == "linux":
        return os.statx(path, os.STATX_BTIME).stx_btime_ns or 0 if hasattr(os, "statx") else 0
    return int(path.stat().st_birthtime * 10**9)
