"""Adds many notes at once. All are checked before any is written."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from jp_review.anchors.target_validation import coerce_integer, describe_pydantic_error
from jp_review.anchors.targets import Target
from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.ids import generate_random_id
from jp_review.core.times import parse_iso_time
from jp_review.notes.changes import Add, Change, Edit, Import
from jp_review.notes.note import Note
from jp_review.notes.record import Record, check_data
from jp_review.project import Project
from jp_review.services.conversations import ConversationFinder
from jp_review.services.notes import StorePool, get_default_schema, resolve_target
from jp_review.services.results import Progress, WithWarnings, attach_to_errors
from jp_review.sources.base import ProjectSource, Source
from jp_review.store.note_store import LinkLocator

# What `list` and `export` add to a record.
_ROW_KEYS = {"conversation", "scope", "status", "by", "at", "link", "private", "context"}


def _parse_name(value: object) -> object:
    """Return a name as text or None: spreadsheets save an ID as a number, and none as ""."""
    value = coerce_integer(value)
    return str(value) if type(value) is int else None if value == "" else value


def _parse_time_field(value: object) -> int | None:
    if value is None or value == "":
        return None
    if (instant := parse_iso_time(value)) is None:
        raise ValueError(f"{value!r} is not a time such as 2026-05-29T08:00:00Z")
    return instant


Name = Annotated[str | None, BeforeValidator(_parse_name)]


class BatchLine(BaseModel):
    """What a line says beside its target options, or beside its record if it is a listed row."""

    model_config = ConfigDict(strict=True, frozen=True)

    data: Json
    conversation: Name = None
    link: Name = None
    project: bool | None = None
    scope: str | None = None
    status: str | None = None
    schema_name: Name = Field(default=None, alias="schema")
    id: Name = None
    author: Name = None
    by: Name = None
    at: Annotated[int | None, BeforeValidator(_parse_time_field)] = None
    private: bool | None = None

    @model_validator(mode="after")
    def _require_location(self) -> Self:
        if not (self.conversation or self.link or self.project or self.scope == "project"):
            raise ValueError('it needs `conversation`, `link`, or `"project": true`')
        return self

    @property
    def conversation_name(self) -> str | None:
        name = self.conversation or self.link
        return name and re.sub(r"^(jp://[^#]*)#.*", r"\1", name)


_LINE_KEYS = {"data", "conversation", "link", "project", "schema", "id", "author", "at"}


def _parse_rows(data: bytes) -> Iterator[tuple[str, Json]]:
    """Yield each row with its position, from JSON Lines, an array, or `jq` and `list` output."""
    data = exact_json.strip_bom(data)
    if data.lstrip().startswith(b"["):
        yield from _tag_row_positions(exact_json.parse_document(data, "The batch"))
        return
    is_indented = data.lstrip().partition(b"\n")[0].strip() == b"{"
    number = 1
    for text in re.split(rb"\n(?=\{)" if is_indented else rb"\r\n?|\n", data):
        if text.strip():
            row = exact_json.parse_document(text.rstrip(), "The batch", first_line=number)
            is_listing = isinstance(row, dict) and "data" not in row
            if is_listing and isinstance(row.get("annotations"), list):
                yield from _tag_row_positions(row["annotations"])
            else:
                yield f"Line {number}", row
        number += text.count(b"\n") + 1


def _tag_row_positions(rows: Iterable[Json]) -> Iterator[tuple[str, Json]]:
    return ((f"Row {number}", row) for number, row in enumerate(rows, 1))


class BatchWriter:
    """Writes one batch. `schema` and `author` are for the rows that name none.

    With `replaces`, a row whose ID exists edits that note, instead of conflicting with it.
    """

    def __init__(
        self,
        project: Project,
        stores: StorePool,
        schema: str | None,
        author: str | None,
        replaces: bool = False,
    ) -> None:
        self._replaces = replaces
        self._existing_ids: dict[Source, set[str]] = {}
        self._project, self._stores, self._finder = project, stores, ConversationFinder(project)
        self._schema, self._author = schema, author or project.author
        self._sources_by_name: dict[str | None, Source] = {}
        self._sources_by_key: dict[Path, Source] = {}

    def add_rows(
        self, rows: Iterable[Json] | bytes, progress: Progress | None
    ) -> WithWarnings[list[Note]]:
        """Save `rows`, and return the notes that changed. An error names its row."""
        changes: defaultdict[Source, list[Change]] = defaultdict(list)
        positions: dict[int, str] = {}
        for position, row in (
            _parse_rows(rows) if isinstance(rows, bytes) else _tag_row_positions(rows)
        ):
            try:
                line = _validate_row(row)
                source = self._find_source(line.conversation_name)
                if line.status != "removed":
                    build_change = self._build_import if "schema_id" in row else self._build_add
                    change: Change = self._convert_to_edit(
                        build_change(row, line, source), line, source
                    )
                    changes[source].append(change)
                    positions[id(change)] = position
            except ReviewError as cause:
                raise _add_position(position, cause) from None
        with attach_to_errors([]) as warnings:
            try:
                return WithWarnings(self._save_changes(changes, progress, warnings), warnings)
            except ReviewError as cause:
                raise _add_position(positions.get(id(cause.failed_change)), cause) from None

    def _convert_to_edit(self, change: Add | Import, line: BatchLine, source: Source) -> Change:
        """Return an edit with the content of `change` if it replaces a note, or else `change`."""
        if not self._replaces or line.id is None:
            return change
        if source not in self._existing_ids:
            state = self._stores.get_store(source).load_state()
            self._existing_ids[source] = set(state.known.records)
        if line.id not in self._existing_ids[source]:
            return change
        schema = (
            change.record.schema_id
            if isinstance(change, Import)
            else line.schema_name or self._schema
        )
        return Edit(line.id, data=line.data, schema=schema, locator=change.locator)

    def _save_changes(
        self, changes: dict[Source, list[Change]], progress: Progress | None, warnings: list[str]
    ) -> list[Note]:
        # A single save is all or nothing by itself.
        for source in changes if len(changes) > 1 else ():
            self._stores.get_store(source).save(changes[source], dry_run=True)
        added: list[Note] = []
        for done_count, source in enumerate(changes, 1):
            saved = self._stores.save_changes(source, changes[source])
            added += (saved.review.get_note(line.id) for line in saved.lines)
            warnings += (*saved.notices, *saved.review.problems)
            if progress:
                progress(done_count, len(changes))
        return added

    def _find_source(self, name: str | None) -> Source:
        """Return the conversation `name`, or the project; one object for all its names."""
        if name not in self._sources_by_name:
            finder = self._finder
            source = finder.find_in_first_listing(name) if name else ProjectSource(self._project)
            self._sources_by_name[name] = self._sources_by_key.setdefault(source.key, source)
        return self._sources_by_name[name]

    @cached_property
    def _default_schema(self) -> str:
        return self._schema or get_default_schema(self._project)

    def _build_add(self, row: Mapping[str, Json], line: BatchLine, source: Source) -> Add:
        """Return the change for a row that has target options or a link."""
        if row.get("quote") == "":
            raise InvalidInputError("The quote is empty.")
        options = {k: row[k] for k in Target.__struct_fields__ if row.get(k) not in (None, "")}
        is_link = (line.conversation or "").startswith("jp://")
        link = line.link or (line.conversation if is_link else None)
        if options and link and "#" in link:
            raise InvalidInputError("Give a link or a target, not both.")
        target = Target(**options) if options else link
        locator = resolve_target(self._stores.get_store(source), target)
        schema, author = line.schema_name or self._default_schema, line.author or self._author
        return Add(schema, line.data, locator, line.id or generate_random_id(), author, at=line.at)

    def _build_import(self, row: Mapping[str, Json], line: BatchLine, source: Source) -> Import:
        """Return the change for a row that `list` or `export` wrote."""
        check_data(line.data)
        fields = {key: value for key, value in row.items() if key not in {*_ROW_KEYS, "author"}}
        record = Record.parse_json(
            exact_json.dumps({"id": None} | fields | {"id": line.id or generate_random_id()})
        )
        author = line.by or line.author or (None if "by" in row else self._author)
        # A row that knows neither its author nor its time was made by hand, and stays so.
        at = time.time_ns() if line.at is None and (author or "at" not in row) else line.at
        locator = (
            LinkLocator(record.target, self._stores.get_store(source)) if record.target else None
        )
        return Import(record, locator, author, at, private=bool(line.private))


def _add_position(position: str | None, cause: ReviewError) -> ReviewError:
    return type(cause)(f"{position}: {cause.message}", cause.hint) if position else cause


def _validate_row(row: Json) -> BatchLine:
    if not isinstance(row, Mapping):
        raise InvalidInputError("It must be an object with `data`.")
    known = {*_LINE_KEYS, *Target.__struct_fields__}
    if "schema_id" not in row and (unknown := [key for key in row if key not in known]):
        hint = f"Known: {', '.join(sorted(known))}."
        raise InvalidInputError(f"`{unknown[0]}` is not a known key.", hint)
    try:
        return BatchLine.model_validate(dict(row))
    except ValidationError as cause:
        raise InvalidInputError(f"{describe_pydantic_error(cause)}.") from None
