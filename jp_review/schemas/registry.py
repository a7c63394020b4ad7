"""Loads the built-in and registered schemas of a workspace."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from jp_review.core import atomic_writes, exact_json, files
from jp_review.core.errors import InvalidInputError, NotFoundError, ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.schemas.schema import Schema, format_schema_id, split_schema_id

SCHEMA_SIZE_LIMIT = (1 << 20, "1 MiB")

_BUILT_IN_DIRECTORY = Path(__file__).with_name("builtin")
_BUILT_IN_NAMES = ("eval.quality", "review-note")
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")


def _get_built_in_path(name: str, version: int | None) -> Path:
    return _BUILT_IN_DIRECTORY / f"{name}.v{version}.json"


class SchemaRegistry:
    """The schemas of the project at `directory`. `is_current` detects changes to their files."""

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        self.signatures = self._scan_signatures()
        self.external_signatures: dict[str, files.FileSignature | None] = {}
        """The signatures of the requested schema files outside `.jp/schemas`."""
        self._was_stable = all(signature.is_stable for signature in self.signatures.values())
        self._schemas: dict[str, Schema] = {}
        self._errors: dict[str, Callable[[], ReviewError]] = {}

    def _scan_signatures(self) -> dict[str, files.FileSignature]:
        """Return the signature of each file in `.jp/schemas/*/`, by project-relative path."""
        directories = files.list_directory(self.directory / ".jp/schemas") if self.directory else []
        return {
            f".jp/schemas/{directory.name}/{file.name}": signature
            for directory in directories
            for file in files.list_directory(Path(directory.path))
            if not file.name.startswith(".") and (signature := files.get_file_signature(file.path))
        }

    def is_current(self) -> bool:
        """Return whether no schema file has changed since this registry read it."""
        return (
            self._was_stable
            and self._scan_signatures() == self.signatures
            and files.are_unchanged(self.external_signatures.copy())
        )

    @cached_property
    def _versions_by_name(self) -> dict[str, list[int]]:
        versions = {name: set(self._list_built_in_versions(name)) for name in _BUILT_IN_NAMES}
        for name, version in map(split_schema_id, self.signatures):
            if version is not None:
                versions.setdefault(name, set()).add(version)
        return {name: sorted(versions[name]) for name in sorted(versions)}

    def _list_built_in_versions(self, name: str) -> tuple[int, ...]:
        """Return (1, 2), or only (1,) if the project has modified or archived version 1."""
        first_id = format_schema_id(name, 1)
        if first_id.removesuffix(".json") + ".archived" in self.signatures:
            return (1,)
        built_in = exact_json.loads(_get_built_in_path(name, 1).read_bytes())
        return (1, 2) if self.get_by_id(first_id).document == built_in else (1,)

    def list_versions(self, name: str) -> list[Schema]:
        return [
            self.get_by_id(format_schema_id(name, number))
            for number in self._versions_by_name.get(name, ())
        ]

    def list_all_versions(self) -> list[Schema]:
        return [schema for name in self._versions_by_name for schema in self.list_versions(name)]

    def find_latest(self, name: str) -> Schema | None:
        """Return the newest version of `name` that is not archived."""
        return next((s for s in reversed(self.list_versions(name)) if not s.archived), None)

    def list_writable(self) -> list[Schema]:
        """Return the latest unarchived version of each schema, if it could be loaded."""
        latest = map(self.find_latest, self._versions_by_name)
        return [schema for schema in latest if schema and schema.document is not None]

    def list_load_errors(self) -> list[str]:
        return [
            self._errors[s.id]().message for s in self.list_all_versions() if s.id in self._errors
        ]

    def get_schema(self, name: str, version: int | None = None) -> Schema:
        """Return `version` of `name`, by default the latest. Raise if it is missing or invalid."""
        versions = self.list_versions(name)
        if not versions:
            raise self._build_not_found_error(name)
        if version is None:
            return self._require_loaded(self.find_latest(name) or versions[-1])
        for schema in versions:
            if schema.version == version:
                return self._require_loaded(schema)
        raise NotFoundError(f"{name} has no version {version}; its last is {versions[-1].version}.")

    def resolve_name(self, name_or_id: str) -> str:
        """Return the schema name for a name or a schema ID."""
        return (
            name_or_id if name_or_id in self._versions_by_name else self.get_by_id(name_or_id).name
        )

    def get_identity_fields(self, name: str) -> list[str] | None:
        """Return the `x-identity` of the newest version of `name`, preferring unarchived ones."""
        newest = self.find_latest(name) or next(reversed(self.list_versions(name)), None)
        return (newest or self.get_by_id(name)).identity

    def get_by_id(self, schema_id: str) -> Schema:
        """Return the schema `schema_id`. If it cannot be loaded, its `document` is None."""
        if schema_id not in self._schemas:
            schema = Schema(schema_id, *split_schema_id(schema_id))
            try:
                schema = (
                    self._load_by_uri(schema)
                    if _URI.match(schema_id)
                    else self._load_by_path(schema)
                )
            except ReviewError as cause:
                # Store a factory: the exception's traceback would keep a transcript in memory.
                self._errors[schema_id] = partial(type(cause), cause.message, cause.hint)
            self._schemas[schema_id] = schema
        return self._schemas[schema_id]

    def resolve_for_writing(self, name_or_id: str, existing_id: str | None = None) -> Schema:
        """Return the schema for a new note. An archived one is an error, except `existing_id`."""
        if existing_id and name_or_id in (existing_id, split_schema_id(existing_id)[0]):
            return self._require_loaded(self.get_by_id(existing_id))
        is_name = name_or_id in self._versions_by_name
        schema = (
            self.get_schema(name_or_id)
            if is_name
            else self._require_loaded(self.get_by_id(name_or_id))
        )
        if schema.archived:
            raise InvalidInputError(
                f"{schema.name} v{schema.version} is archived, and takes no new notes."
            )
        return schema

    def resolve_for_editing(self, name_or_id: str | None, current_id: str, data: Json) -> Schema:
        """Return the schema for editing a note that uses `current_id`.

        That is `name_or_id` if it names another schema. Otherwise it is the newest unarchived
        version that accepts `data`, or else the current one, even if archived.
        """
        current = self.get_by_id(current_id)
        name_or_id = current_id if name_or_id is None else name_or_id
        if name_or_id != current_id and self.resolve_name(name_or_id) != current.name:
            return self.resolve_for_writing(name_or_id)
        name, version = split_schema_id(current_id)
        newer = [
            schema
            for schema in reversed(self.list_versions(name))
            if (schema.version or 0) > (version or 0) and not schema.archived and schema.document
        ]
        valid = (schema for schema in (*newer, current) if not schema.list_violations(data))
        return next(valid, newer[0] if newer else current)

    def build_extended_document(self, name: str, key: str) -> Json:
        """Return the document of `name` with the field `key` of `review-note` added."""
        document = self.get_schema(name).document
        if (
            not isinstance(get_nested(document, "properties"), dict)
            or key in document["properties"]
        ):
            raise InvalidInputError(f"Cannot add the field {key} to {name}.", "Add it by hand.")
        field = exact_json.loads(_get_built_in_path("review-note", 2).read_bytes())["properties"][
            key
        ]
        return document | {"properties": document["properties"] | {key: field}}

    def install_built_in(self, schema: Schema) -> None:
        """Copy a built-in schema into the workspace, for the first shared note that uses it."""
        if schema.built_in and self.directory is not None:
            built_in = _get_built_in_path(schema.name, schema.version).read_bytes()
            atomic_writes.create_file(self.directory / schema.id, built_in)

    def _load_by_uri(self, schema: Schema) -> Schema:
        """Return the last schema whose `$id` is `schema.id`, or `schema` itself if none is."""
        match = next(
            (s for s in reversed(self.list_all_versions()) if s.get_keyword("$id") == schema.id),
            None,
        )
        return schema if match is None else replace(match, id=schema.id)

    def _load_by_path(self, schema: Schema) -> Schema:
        """Return `schema` with its document; record the signature of an unregistered file."""
        is_archived = schema.id.removesuffix(".json") + ".archived" in self.signatures
        is_registered = schema.id in self.signatures
        built_in = not is_registered and schema.version in (1, 2) and schema.name in _BUILT_IN_NAMES
        path = (
            _get_built_in_path(schema.name, schema.version)
            if built_in
            else self._resolve_path(schema.id)
        )
        if not built_in and not is_registered:
            self.external_signatures[str(path)] = files.get_file_signature(path)
        contents = files.read_file(path, SCHEMA_SIZE_LIMIT)
        if contents.signature is None:
            raise self._build_not_found_error(schema.id)
        document = exact_json.parse_document(contents.data, path)
        return replace(schema, document=document, archived=is_archived, built_in=built_in)

    def _resolve_path(self, schema_id: str) -> Path:
        """Return the file for `schema_id`. Raise if it is outside the project directory."""
        if self.directory is None or not schema_id.endswith(".json") or "\0" in schema_id:
            raise self._build_not_found_error(schema_id)
        path = (self.directory / schema_id).resolve()
        if Path(schema_id).is_absolute() or not path.is_relative_to(self.directory.resolve()):
            raise InvalidInputError(f"The schema {schema_id} is not a path inside the workspace.")
        return path

    def _require_loaded(self, schema: Schema) -> Schema:
        """Return `schema`, or raise the error with which its loading failed."""
        if schema.id in self._errors:
            raise self._errors[schema.id]()
        return schema

    def _build_not_found_error(self, name: str) -> NotFoundError:
        return NotFoundError(
            f"There is no schema {name}.", f"Known: {', '.join(self._versions_by_name)}."
        )
