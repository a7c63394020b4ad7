"""Queries OpenCode's database for its sessions. Its credential tables are never read."""

import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from jp_review.core.exact_json import Json
from jp_review.sources.readers import log_files
from jp_review.sources.readers.record_locator import FileChangedError
from jp_review.sources.readers.sqlite_access import open_snapshot

DEFAULT_TITLE_PREFIXES = ("New session - ", "Child session - ")

_REQUIRED_TABLES = ("session", "message", "part")
_NEWER_MESSAGE_TABLE = "session_message"
_READABLE_TABLES = (*_REQUIRED_TABLES, _NEWER_MESSAGE_TABLE)
# The subqueries read only an index.
_LIST_SESSIONS = """
    SELECT id, parent_id, directory, title, time_created, time_updated,
        (SELECT min(time_created) FROM message WHERE session_id = session.id),
        (SELECT max(time_created) FROM message WHERE session_id = session.id)
    FROM session {condition} ORDER BY time_updated DESC, id
"""
_LIST_FIRST_PARTS = """
    SELECT data FROM part WHERE message_id =
        (SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id LIMIT 1)
    ORDER BY id
"""


class SessionRow(NamedTuple):
    """What a listing needs of a session. Times are milliseconds since 1970."""

    id: str
    parent_id: Json
    directory: Json
    title: Json
    created_at: Json
    updated_at: Json
    first_message_at: Json
    last_message_at: Json
    first_parts: list[Json] | None = None
    """The parts of the first message, if `title` is a placeholder."""


def list_sessions(path: Path, session_id: str | None = None) -> list[SessionRow] | None:
    """Return the sessions that have messages, or only `session_id`.

    Return None if `path` is another program's database.
    """
    with open_snapshot(path, _READABLE_TABLES) as connection:
        schemas = _read_table_schemas(connection)
        if not (schemas.keys() >= {*_REQUIRED_TABLES} and "time_updated" in schemas["session"]):
            return None

        def has_messages(session: SessionRow) -> bool:
            query = f"SELECT 1 FROM {_NEWER_MESSAGE_TABLE} WHERE session_id = ? LIMIT 1"
            return session.first_message_at is not None or (
                _NEWER_MESSAGE_TABLE in schemas
                and bool(connection.execute(query, [session.id]).fetchall())
            )

        def add_first_parts(session: SessionRow) -> SessionRow:
            if session.title and not str(session.title).startswith(DEFAULT_TITLE_PREFIXES):
                return session
            rows = connection.execute(_LIST_FIRST_PARTS, [session.id])
            return session._replace(first_parts=[_decode(data, "", []) for (data,) in rows])

        query = _LIST_SESSIONS.format(condition="WHERE id = :id" if session_id else "")
        sessions = (SessionRow(*row) for row in connection.execute(query, {"id": session_id}))
        return list(map(add_first_parts, filter(has_messages, sessions)))


def read_session(path: Path, session_id: str, problems: list[str]) -> dict[str, Json]:
    """Return a session as OpenCode exports it. Rows of a newer table are under `newerMessages`."""
    with open_snapshot(path, _READABLE_TABLES) as connection:

        def select_rows(columns: str, table: str, order: str) -> list[Json]:
            query = f"SELECT {columns} FROM {table} WHERE session_id = ? ORDER BY {order}"
            return connection.execute(query, [session_id]).fetchall()

        query = "SELECT version, revert, parent_id FROM session WHERE id = ?"
        session = connection.execute(query, [session_id]).fetchone()
        message_rows = select_rows("id, data", "message", "time_created, id")
        part_rows = select_rows("id, data, message_id", "part", "id")
        has_newer_table = _NEWER_MESSAGE_TABLE in _read_table_schemas(connection)
        newer_rows = (
            select_rows("id, data, type", _NEWER_MESSAGE_TABLE, "time_created, id")
            if has_newer_table and not message_rows
            else []
        )
    if session is None:
        raise FileChangedError.from_path(path)

    def decode_row(row_id: str, data: Json) -> dict[str, Json]:
        value = _decode(data, f"{path}, row {row_id}", problems)
        return (value if isinstance(value, dict) else {"data": data and str(data)}) | {"id": row_id}

    parts = defaultdict(list)
    for part_id, data, message_id in part_rows:
        parts[message_id].append(decode_row(part_id, data))
    revert = _decode(session[1], f"{path}, the undo state of {session_id}", problems)
    return {
        "info": {"id": session_id, "version": session[0], "revert": revert, "parentID": session[2]},
        "messages": [{"info": decode_row(*row), "parts": parts[row[0]]} for row in message_rows],
        "newerMessages": [decode_row(*row[:2]) | {"type": row[2]} for row in newer_rows],
    }


def _read_table_schemas(connection: sqlite3.Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))


def _decode(data: Json, location: str, problems: list[str]) -> Json:
    """Decode a JSON column value, appending any error at `location` to `problems`."""
    encoded = data if isinstance(data, bytes) else str(data or "").encode()
    return log_files.decode_line(encoded, location, problems)
