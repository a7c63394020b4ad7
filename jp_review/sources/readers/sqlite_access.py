"""Reads another program's SQLite database, including its WAL, and creates or changes no file."""

import atexit
import os
import sqlite3
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

from jp_review.core import files
from jp_review.core.errors import InvalidInputError
from jp_review.sources.readers.record_locator import FileChangedError

_BUSY_TIMEOUT_SECONDS = 2
_READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_TRANSACTION)

_mutex = threading.RLock()
_wal_connections: dict[Path, tuple[object, sqlite3.Connection]] = {}
"""By database: the inodes of its files, and a connection.

A connection is kept because SQLite, as root, calls `fchown` on a WAL that it opens. The watcher
would report that as a change, and each read would cause another.
"""


def get_wal_path(path: Path) -> Path:
    """Return the path of the WAL, which is beside the target of a symbolic link."""
    return Path(f"{path.resolve()}-wal")


@contextmanager
def open_snapshot(path: Path, table_names: Collection[str]) -> Iterator[sqlite3.Connection]:
    """Yield a connection in a read transaction, which can read only the tables `table_names`.

    Raises:
        FileChangedError: A writer started during the transaction and modified `path`.
        InvalidInputError: SQLite cannot read `path`.
    """
    with _mutex:
        signature = files.get_file_signature(path)
        is_immutable = True
        try:
            connection = _get_wal_connection(path, signature)
            is_immutable = connection is None
            # Even in read-only mode, SQLite would create a missing WAL and leave it behind.
            connection = connection or _connect(path, "immutable=1")
            with closing(connection) if is_immutable else connection:
                connection.set_authorizer(partial(_authorize_read, table_names))
                connection.execute("BEGIN")
                yield connection
        except sqlite3.Error as cause:
            if not is_immutable or files.get_file_signature(path) == signature:
                raise InvalidInputError(f"{path} cannot be read: {cause}.") from None
        if is_immutable and files.get_file_signature(path) != signature:
            raise FileChangedError.from_path(path)


def _get_wal_connection(
    path: Path, signature: files.FileSignature | None
) -> sqlite3.Connection | None:
    """Return the connection that reads `path` with its WAL; None if it has no WAL."""
    wal_path = get_wal_path(path)
    wal = files.get_file_signature(wal_path)
    wal_index = files.get_file_signature(f"{str(wal_path).removesuffix('wal')}shm")
    # Without a WAL index there is no writer, and a connection does not notice changes.
    wal_version = (wal.size, wal.mtime_ns) if wal and not wal_index else None
    identity = [file and file.inode for file in (signature, wal, wal_index)], wal_version
    if path in _wal_connections and _wal_connections[path][0] != identity:
        _wal_connections.pop(path)[1].close()
    if wal is None or signature is None or not signature.size:
        return None
    if path not in _wal_connections:
        if wal_index:
            connection = _connect(path, "mode=ro&readonly_shm=1")
        else:
            # In exclusive mode the index is built in memory. This VFS takes no file locks.
            vfs = "win32-none" if sys.platform == "win32" else "unix-none"
            connection = _connect(path, f"mode=ro&vfs={vfs}")
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
        _wal_connections[path] = identity, connection
    return _wal_connections[path][1]


@atexit.register
def _close_wal_connections() -> None:
    with _mutex:
        while _wal_connections:
            _wal_connections.popitem()[1][1].close()


def _connect(path: Path, parameters: str) -> sqlite3.Connection:
    """Connect with the URI query `parameters`, in autocommit, with no checkpoint on close."""
    # `Path.as_uri` imports `urllib.request`, which takes longer than listing the sessions.
    encoded_path = quote(os.fsencode(path.absolute().as_posix()), safe="/:")
    connection = sqlite3.connect(
        f"file:///{encoded_path.removeprefix('/')}?{parameters}",
        timeout=_BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, True)
    connection.text_factory = partial(bytes.decode, errors="replace")
    return connection


def _authorize_read(
    table_names: Collection[str], action: int, table_name: str | None, *_: str | None
) -> int:
    """SQLite authorizer that permits only reads of `table_names` and `sqlite_master`."""
    is_allowed = action in _READ_ACTIONS or (
        action == sqlite3.SQLITE_READ and table_name in (*table_names, "sqlite_master")
    )
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY
