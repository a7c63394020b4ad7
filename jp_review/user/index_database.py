"""The user's SQLite index file. It is disposable, so every failure is handled by replacing it."""

import os
import re
import shutil
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
lazy import tempfile

import msgspec

from jp_review.core.atomic_writes import create_private_directory
from jp_review.core.errors import StorageError
from jp_review.version import __version__

_FILE_NAME = "index.sqlite"
# Raise the number when the indexed rows change without a new release.
_LAYOUT_VERSION = zlib.crc32(f"{__version__} 6".encode()) >> 1
_LOCK_TIMEOUT_SECONDS = 10
_FAILURES = sqlite3.DatabaseError, OSError, msgspec.DecodeError, zlib.error


class IndexDatabase:
    """A connection to the index in `directory`; for None, to a temporary one. Thread-safe."""

    def __init__(self, directory: Path | None) -> None:
        self._directory, self._lock = directory, threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def run_transaction[Result](
        self, operation: Callable[[sqlite3.Connection], Result], *, writes: bool = False
    ) -> Result:
        """Return the result of `operation`, which must accept that any row may be missing.

        After a failure it runs on a new file, and after a second one on a temporary database.
        """
        with self._lock:
            for attempt in range(3):
                try:
                    connection = self._connection = self._connection or self._connect()
                    with connection:
                        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                        return operation(connection)
                except _FAILURES as cause:
                    failure, self._connection = cause, None
                    if attempt or getattr(cause, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
                        self._directory = None
                    _delete_files(self._directory, f"{_FILE_NAME}*")
        raise StorageError(f"Could not write the index: {failure}.") from failure

    def _connect(self) -> sqlite3.Connection:
        """Open the database, creating it if it is new. Raise if another version created it."""
        if path := self._directory and self._directory / _FILE_NAME:
            create_private_directory(path.parent)
            if not path.exists():
                # Closing a descriptor of an open database would release SQLite's locks on it.
                os.close(os.open(path, os.O_CREAT, 0o600))
            elif Path(f"{path}-shm").exists() and not path.stat().st_size:
                # Initializing it would wait for the connections that have the log open.
                raise sqlite3.DatabaseError("the index was emptied")
        connection = sqlite3.connect(
            path or "", timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, connection.close)
        connection.create_function(
            "regexp", 2, lambda pattern, text: bool(re.search(pattern, text))
        )
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) == 0:
            schema = Path(__file__).with_name("index_schema.sql").read_text("utf-8")
            connection.executescript(
                f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema}"
                f"PRAGMA user_version = {_LAYOUT_VERSION}; COMMIT"
            )
            # The cache of version 0.2 has the text of notes, and no purge would reach it.
            _delete_files(self._directory, "???????/")
        elif version != _LAYOUT_VERSION:
            raise sqlite3.DatabaseError(f"the index has the layout {version}")
        return connection

    def truncate_log(self) -> bool:
        """Empty the write-ahead log, which has old versions of rows. Return whether that worked."""
        with self._lock, suppress(sqlite3.Error):
            if self._connection:
                return not self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return False

    def create_scratch_directory(self) -> tempfile.TemporaryDirectory[str]:
        """Return a private directory for a query's files, which `erase_notes` also deletes."""
        self.run_transaction(lambda _: None)
        return tempfile.TemporaryDirectory(
            prefix="query-", dir=self._directory, ignore_cleanup_errors=True
        )


def erase_notes(directory: Path, name: str) -> None:
    """Erase from the index in `directory` the notes of the conversation with the key `name`."""
    _delete_files(directory, "*/")
    if (directory / _FILE_NAME).exists():
        database, statement = (
            IndexDatabase(directory),
            "DELETE FROM parts WHERE name = ? AND part = 'notes'",
        )
        database.run_transaction(lambda db: db.execute(statement, [name]), writes=True)
        if not (database._directory and database.truncate_log()):
            _delete_files(directory, f"{_FILE_NAME}*")


def _delete_files(directory: Path | None, pattern: str) -> None:
    """Delete the files and directories that match the glob `pattern`, and ignore errors."""
    for path in directory.glob(pattern) if directory else ():
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
