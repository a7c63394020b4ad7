"""Lock files that exist only while they are held, so that git never sees one."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jp_review.core.errors import ConflictError
from jp_review.core.files import get_file_signature

LOCK_FILE_NAME = ".jp-review.lock"
DEFAULT_LOCK_TIMEOUT = 60.0
_IS_WINDOWS = sys.platform == "win32"


class LockTimeoutError(ConflictError):
    """Another process held a lock for longer than the timeout."""


if sys.platform == "win32":
    import msvcrt

    def _lock_descriptor(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock_descriptor(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _try_lock(path: Path) -> Iterator[bool]:
    """Try once to lock `path`, and yield whether it succeeded."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
    try:
        _lock_descriptor(descriptor)
        # The previous holder may have unlinked the opened file, which makes this lock invalid.
        signature = get_file_signature(path)
        is_held = signature is not None and signature.inode == os.fstat(descriptor).st_ino
    except BlockingIOError, PermissionError:
        is_held = False
    try:
        yield is_held
    finally:
        # Windows cannot unlink an open file, so there it is safe to close it first.
        if _IS_WINDOWS:
            os.close(descriptor)
        if is_held:
            with suppress(OSError):
                path.unlink()
        if not _IS_WINDOWS:
            os.close(descriptor)


@contextmanager
def acquire_lock(path: Path, timeout: float = DEFAULT_LOCK_TIMEOUT) -> Iterator[None]:
    """Hold the lock file `path`. Raise `LockTimeoutError` after waiting `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with _try_lock(path) as is_held:
            if is_held:
                yield
                return
        time.sleep(0.004)
    raise LockTimeoutError(
        f"Timed out after {timeout:g} s waiting for lock {path}. Nothing was written."
    )
