"""The views of a query. DuckDB reads their rows from files that are written from the index."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

import duckdb
import orjson

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import dumps
from jp_review.core.text import format_count
from jp_review.project import Project
from jp_review.reports.columns import (
    FieldColumn,
    assign_column_names,
    merge_schema_columns,
    quote_identifier,
    quote_literal,
)
from jp_review.reports.conversation_rows import (
    CONVERSATION_COLUMNS,
    build_conversation_row,
    describe_omitted_notes,
)
from jp_review.reports.filtering.term_filter import ConversationLoader
from jp_review.reports.index.notes import NoteEncoding
from jp_review.reports.rows import EVENT_COLUMNS, NOTE_COLUMNS
from jp_review.reports.sql import QueryResult, build_scan_query, execute_query, format_null_columns
from jp_review.schemas.schema import format_view_name
from jp_review.transcript.entries import TOOL_NAME_POINTER

# These are most of the data, so they are written only for a query that turns out to read them.
_LARGE_COLUMNS = {"events": "text", "conversations": "attributes"}
_MISSING_COLUMN = "jp-review has not loaded this column"


class QueryRunner:
    """Runs `sql`. Only the views that it names are filled; the others exist to be listed."""

    def __init__(
        self, project: Project, load_conversations: ConversationLoader, sql: str, scratch: Path
    ) -> None:
        self._project, self._sql, self._scratch = project, sql, scratch
        self._load_conversations = cache(lambda *parts: list(load_conversations(*parts)))
        self._words = set(re.findall(r"\w+", sql.lower()))
        self._write_notes = cache(self._write_note_file)
        self.warnings: list[str] = []

    def run_query(self) -> QueryResult:
        """Return the result. A query that reads an unloaded large column is run again with it."""
        try:
            return execute_query(self._sql, self._scratch, self._create_views)
        except InvalidInputError as error:
            if _MISSING_COLUMN not in error.message or self._words.issuperset(
                _LARGE_COLUMNS.values()
            ):
                raise
        self._words.update(_LARGE_COLUMNS.values())
        return self.run_query()

    def _create_views(self, database: duckdb.DuckDBPyConnection) -> None:
        def create_view(
            name: str, columns: dict[str, str], build_select: Callable[[], str]
        ) -> None:
            if name not in self._words:
                body = (
                    f"SELECT {format_null_columns(columns)} WHERE error('Write the name {name} out "
                    "in the query.')"
                )
            elif (large := _LARGE_COLUMNS.get(name)) and large not in self._words:
                body = (
                    f"SELECT * REPLACE (error('{_MISSING_COLUMN}')::{columns[large]} AS {large}) "
                    f"FROM ({build_select()})"
                )
            else:
                body = build_select()
            database.execute(f"CREATE VIEW IF NOT EXISTS {quote_identifier(name)} AS {body}")

        create_view(
            "conversations",
            CONVERSATION_COLUMNS,
            partial(
                self._scan_lines,
                "conversations",
                CONVERSATION_COLUMNS,
                self._iter_conversation_lines,
            ),
        )
        create_view(
            "events",
            EVENT_COLUMNS,
            partial(self._scan_lines, "events", EVENT_COLUMNS, self._iter_event_lines),
        )
        others = (
            {c.project for c in self._load_conversations("notes")}
            if self._project.all_projects
            else ()
        )
        registries = (project.get_schema_registry() for project in (self._project, *others))
        schema_columns = merge_schema_columns(registries)
        current = [NoteEncoding.CURRENT_ROWS]
        for suffix, encodings in (("", current), ("_history", [*current, NoteEncoding.PAST_ROWS])):
            context = NOTE_COLUMNS | ({"status": "VARCHAR"} if suffix else {})
            tagged = context | {"tags": "VARCHAR[]"}
            create_view(
                f"annotations{suffix}", tagged, partial(self._scan_notes, encodings, tagged)
            )
            for name, columns in schema_columns.items():
                fields = dict(
                    zip(
                        assign_column_names((column.path for column in columns), context),
                        columns,
                        strict=True,
                    )
                )
                types = context | {title: column.sql_type for title, column in fields.items()}
                create_view(
                    format_view_name(name) + suffix,
                    types,
                    partial(self._select_schema_notes, name, encodings, context, fields),
                )

    def _write_file(self, name: str, chunks: Iterable[bytes]) -> tuple[str, int]:
        """Write JSON Lines. Return the path, and a length that no line exceeds."""
        max_length = 0
        with (self._scratch / name).open("wb") as file:
            for chunk in chunks:
                file.write(chunk)
                max_length = (
                    max(max_length, *map(len, chunk.split(b"\n")))
                    if len(chunk) > 1 << 20
                    else max_length
                )
        return file.name, max_length

    def _scan_lines(
        self, name: str, columns: dict[str, str], iter_lines: Callable[[], Iterator[bytes]]
    ) -> str:
        path, max_length = self._write_file(name, iter_lines())
        return build_scan_query([path], columns, max_length)

    def _iter_conversation_lines(self) -> Iterator[bytes]:
        """Yield each row of `conversations` as a JSON line, and add to `warnings`."""
        conversations = self._load_conversations("summary", "notes")
        self.warnings += describe_omitted_notes(conversations)
        for conversation in conversations:
            if conversation.listed.is_conversation:
                self.warnings += conversation.list_unread_data("summary")
                row = build_conversation_row(conversation)
                attributes = conversation.read_attributes() if "attributes" in self._words else {}
                row |= {
                    "labels": dumps(row["labels"]).decode(),
                    "attributes": dumps(attributes).decode(),
                }
                yield orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)

    def _iter_event_lines(self) -> Iterator[bytes]:
        """Yield each row of `events` as a JSON line, and add to `warnings`."""
        has_text = "text" in self._words
        select = (
            f"SELECT record, kind, {'fields' if has_text else 'NULL'} FROM entries JOIN contents "
            "USING (id)"
        )
        for conversation in self._load_conversations("entries"):
            self.warnings += conversation.list_unread_data("entries")
            for record, kind, fields in conversation.select_rows(
                "entries", select, "NOT is_copied"
            ):
                if has_text:
                    texts = (
                        text
                        for pointer, text in orjson.loads(fields).items()
                        if (kind, pointer) != ("call", TOOL_NAME_POINTER)
                    )
                    record = b'%b,"text":%b}' % (record[:-1], orjson.dumps("\n".join(texts)))
                yield record + b"\n"

    def _write_note_file(self, encoding: NoteEncoding) -> tuple[str, int]:
        """Write the rows in `encoding` with `_write_file`, and add to `warnings`."""
        conversations = self._load_conversations("notes")
        self.warnings += describe_omitted_notes(conversations)
        return self._write_file(
            encoding.name,
            (*conversation.read_note_data(encoding) for conversation in conversations),
        )

    def _scan_notes(self, encodings: list[NoteEncoding], columns: dict[str, str]) -> str:
        paths, max_lengths = zip(*map(self._write_notes, encodings), strict=True)
        return build_scan_query(list(paths), columns, max(max_lengths))

    def _select_schema_notes(
        self,
        name: str,
        encodings: list[NoteEncoding],
        context: dict[str, str],
        fields: dict[str, FieldColumn],
    ) -> str:
        """Return the SELECT of the view of the schema `name`, and warn of mistyped values."""
        keys = {column.build_key(name): title for title, column in fields.items()}
        summaries = [
            c.note_summary for c in self._load_conversations("notes") if c.listed.has_notes
        ]
        for key, title in keys.items():
            if count := sum(
                summary.mistyped.get(f"{encoding} {key}", 0)
                for summary in summaries
                for encoding in encodings
            ):
                self.warnings.append(
                    f"{format_view_name(name)}.{title} is NULL for "
                    f"{format_count(count, 'stored value')} of the wrong type."
                )
        stored = (
            context
            | {"schema": "VARCHAR"}
            | {key: fields[title].sql_type for key, title in keys.items()}
        )
        select = [
            *map(quote_identifier, context),
            *(
                f"{quote_identifier(key)} AS {quote_identifier(title)}"
                for key, title in keys.items()
            ),
        ]
        return (
            f"SELECT {', '.join(select)} FROM ({self._scan_notes(encodings, stored)}) WHERE "
            f'"schema" = {quote_literal(name)}'
        )
