"""Notes as rows: JSON Lines, CSV and Parquet."""

import csv
import io
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from jp_review.core.exact_json import Json, dumps
from jp_review.core.text import (
    escape_control_characters,
    escape_json_control_characters,
    format_count,
)
from jp_review.reports.columns import FieldColumn, assign_column_names, quote_literal
from jp_review.reports.exports.provenance import PROVENANCE_COLUMNS
from jp_review.reports.rows import NOTE_COLUMNS, ExportedNotes, encode_json_lines
from jp_review.transcript.spans import get_span_context, get_span_text
from jp_review.transcript.steps import get_step_file
lazy from jp_review.reports.sql import build_scan_query, open_database

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\n", "＝", "＋", "－", "＠")
_SEPARATOR = "|"
_MAY_START_A_FORMULA = re.compile(rf"\| *[{re.escape(''.join(_FORMULA_STARTS))}]")
_NEVER_TEXT = ("TIMESTAMP", "INTEGER", "BIGINT", "DOUBLE")
_BOOLEANS = {True: "true", False: "false"}
_EXCEL_CELL = 32_767
_SAFE_RECORD_LENGTH = _EXCEL_CELL // 16
_CONTEXT_KEYS = ("turn", "event_type", "tool", "model", "origin")


def render_jsonl(exports: Iterable[ExportedNotes]) -> Iterator[str]:
    """Yield the rows of `list`, each with its text and what surrounds it."""
    for _, context, notes in exports:
        for note in notes:
            row = context.build_note_row(note)
            context_fields = {key: row.get(key) for key in _CONTEXT_KEYS} | context.provenance
            if note.span is not None:
                before, after = get_span_context(context.transcript, note.span, 500)
                context_fields["file"] = get_step_file(context.transcript, note.span.start.entry)
                context_fields |= {
                    "before": before,
                    "text": get_span_text(context.transcript, note.span, exportable_only=True),
                    "after": after,
                }
            if note.evidence:
                context_fields["evidence"] = [
                    item.span and get_span_text(context.transcript, item.span, exportable_only=True)
                    for item in note.evidence
                ]
            if note.cross_evidence:
                context_fields["cross_evidence"] = [
                    {"link": item.reference.link, "text": item.text} for item in note.cross_evidence
                ]
            yield (
                escape_json_control_characters(
                    dumps(note.to_json() | {"context": context_fields}).decode()
                )
                + "\n"
            )


class NoteTable:
    """The context columns, the typed fields, then the conversation's `PROVENANCE_COLUMNS`.

    Schemas that share a field share its column.
    """

    def __init__(self, columns: dict[str, list[FieldColumn]]) -> None:
        fields = list(dict.fromkeys(column for own in columns.values() for column in own))
        self.types = NOTE_COLUMNS | {"status": "VARCHAR"}
        names = dict(
            zip(fields, assign_column_names((f.path for f in fields), self.types), strict=True)
        )
        self.types |= {name: column.sql_type for column, name in names.items()}
        # A schema's field keeps its name if it is also that of a provenance column.
        taken_names = {name.lower() for name in self.types}
        preferred_names = (
            f"conversation_{k}" if k in taken_names else k for k in PROVENANCE_COLUMNS
        )
        unique_names = assign_column_names(preferred_names, taken_names)
        self._provenance_names = dict(zip(PROVENANCE_COLUMNS, unique_names, strict=True))
        self.types |= {
            self._provenance_names[k]: sql_type for k, sql_type in PROVENANCE_COLUMNS.items()
        }
        self._by_schema = {key: [(names[c], c) for c in own] for key, own in columns.items()}

    def build_rows(self, exported: ExportedNotes) -> Iterator[dict[str, Json]]:
        """Yield a row for each note: its context, provenance and schema columns."""
        provenance = {
            self._provenance_names[key]: dumps(value).decode() if isinstance(value, dict) else value
            for key, value in exported.context.provenance.items()
        }
        for note in exported.notes:
            data, columns = note.data, self._by_schema.get(note.schema.name, ())
            yield (
                exported.context.build_note_row(note)
                | provenance
                | {name: c.read_value(data)[0] for name, c in columns}
            )

    def render_csv(self, exports: Iterable[ExportedNotes], warnings: list[str]) -> Iterator[str]:
        """Yield the header and the rows. Append to `warnings` if cells are too long."""
        yield _format_csv_lines([list(map(_escape_cell, self.types))])
        too_long = 0
        for exported in exports:
            columns = zip(
                *(map(row.get, self.types) for row in self.build_rows(exported)), strict=True
            )
            rows = list(
                zip(*map(_escape_column, columns, self.types.values(), strict=False), strict=True)
            )
            texts = [dumps(exported.context.provenance), *(n.record.text for n in exported.notes)]
            if max(map(len, texts)) > _SAFE_RECORD_LENGTH:
                too_long += sum(map(_is_too_long, chain.from_iterable(rows)))
            yield _format_csv_lines(rows)
        if too_long:
            warnings.append(
                f"{format_count(too_long, 'cell')} over {_EXCEL_CELL:,} characters, which Excel "
                "cannot "
                "hold. The file is whole; Parquet and JSON Lines have no such limit."
            )

    def render_parquet(
        self, exports: Iterable[ExportedNotes], observe: Callable[[str], str]
    ) -> bytes:
        """Return a Parquet file. Each row passes through `observe` as a JSON line."""

        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            rows, result, longest = directory / "rows.jsonl", directory / "notes.parquet", 0
            with rows.open("wb") as file:
                for exported in exports:
                    for row in self.build_rows(exported):
                        longest = max(
                            longest, file.write(observe(encode_json_lines([row]).decode()).encode())
                        )
            with open_database(directory, directory) as database:
                select = build_scan_query([str(rows)], self.types, longest)
                database.execute(
                    f"COPY ({select}) TO {quote_literal(str(result))} (FORMAT parquet)"
                )
            return result.read_bytes()


def _format_csv_lines(rows: Iterable[Sequence[Json]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _is_too_long(cell: Json) -> bool:
    """Return whether `cell` exceeds Excel's limit, which is in UTF-16 code units."""
    is_long = isinstance(cell, str) and len(cell) > _EXCEL_CELL // 2
    return is_long and len(cell.encode("utf-16-le")) > 2 * _EXCEL_CELL


def _escape_column(column: Sequence[Json], sql_type: str) -> Iterable[Json]:
    """Return the cells of `column` made safe for CSV. Most columns need no change."""
    if sql_type in _NEVER_TEXT:
        return column
    if sql_type == "BOOLEAN":
        return map(_BOOLEANS.get, column)
    if sql_type in ("VARCHAR", "JSON"):
        together = _SEPARATOR + _SEPARATOR.join(filter(None, column))
        if together.isprintable() and not _MAY_START_A_FORMULA.search(together):
            return column
    return [None if value is None else _escape_cell(value) for value in column]


def _escape_cell(value: Json) -> Json:
    """Return `value` as text, with an apostrophe before what a spreadsheet would evaluate."""
    if not isinstance(value, str):
        value = dumps(value).decode()
    text = escape_control_characters(value)
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text
