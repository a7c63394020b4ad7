"""Adding and archiving schema versions."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jp_review.core import atomic_writes, exact_json, files, locks
from jp_review.core.errors import ConflictError, InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.schemas.compatibility import list_breaking_changes
from jp_review.schemas.fields import flatten_fields
from jp_review.schemas.references import LOWER_BOUNDS, UPPER_BOUNDS, SchemaResolver
from jp_review.schemas.registry import SCHEMA_SIZE_LIMIT, SchemaRegistry
from jp_review.schemas.schema import COLUMN_TYPES, Schema, format_schema_id, format_view_name

_SCHEMA_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_MAX_LISTED_NOTES = 5
_RESERVED_ON_WINDOWS = re.compile(r"(?i)(?:con|prn|aux|nul|com[0-9]|lpt[0-9])(?:\..*)?|.*\.")
# Where the APIs of OpenAI and Anthropic keep the schema, in a response format or a tool.
_WRAPPER_KEYS = (
    "response_format", "format", "json_schema", "function", "schema", "parameters", "input_schema",
)  # fmt: skip
_CONSTRAINT_KEYWORDS = (
    "type", "properties", "required", "enum", "const", "anyOf", "oneOf", "items", "not", "if",
    "additionalProperties", "patternProperties", "propertyNames", "dependentRequired",
    "dependentSchemas", "prefixItems", "contains", "pattern", "minimum", "maximum",
    "exclusiveMinimum", "exclusiveMaximum", "multipleOf", *LOWER_BOUNDS, *UPPER_BOUNDS,
)  # fmt: skip


class StoredNote(NamedTuple):
    """An existing note, which a new schema version must still accept."""

    name: str
    schema: Schema
    data: Json


type _NoteLister = Callable[[], Iterable[StoredNote]]


def register_schema(
    directory: Path,
    registry: SchemaRegistry,
    name: str,
    document: Json,
    identity: Sequence[str] | None,
    promote: Mapping[str, str],
    stored_notes: _NoteLister,
) -> Schema:
    """Store `document` as the next version of `name`, or return the latest if it is identical.

    Raises `InvalidInputError` if it is not backward compatible or rejects one of `stored_notes`.
    """
    _check_name(registry, name)
    versions = registry.list_versions(name)
    latest = registry.get_schema(name, versions[-1].version) if versions else None
    document = _apply_extension_keywords(_unwrap_document(document), latest, identity, promote)
    data = exact_json.format_indented(exact_json.dumps(document))
    max_bytes, limit_label = SCHEMA_SIZE_LIMIT
    if len(data) > max_bytes:
        raise InvalidInputError(f"The schema is {len(data):,} bytes; the limit is {limit_label}.")
    version = (latest.version or 0) + 1 if latest else 1
    schema = Schema(format_schema_id(name, version), name, version, document)
    _validate_schema(schema)
    if latest is not None:
        if exact_json.dumps_canonical(latest.document) != exact_json.dumps_canonical(document):
            _require_compatible(latest, schema, stored_notes)
        elif not latest.archived:
            return latest
    with files.translate_os_errors("store the schema"):
        (directory / ".jp").mkdir(exist_ok=True)
        with locks.acquire_lock(directory / ".jp" / locks.LOCK_FILE_NAME):
            if latest is not None:
                registry.install_built_in(latest)
            if not atomic_writes.create_file(directory / schema.id, data):
                raise ConflictError(f"{name} v{version} was registered by someone else just now.")
    return schema


def archive_schema(
    directory: Path, registry: SchemaRegistry, name: str, version: int | None
) -> list[Schema]:
    """Archive `version` of `name`, or all versions if None, by creating marker files."""
    requested = registry.get_schema(name, version)
    selected = registry.list_versions(name) if version is None else [requested]
    with files.translate_os_errors("archive the schema"):
        for schema in registry.list_versions(name):
            registry.install_built_in(schema)
        for schema in selected:
            atomic_writes.create_file((directory / schema.id).with_suffix(".archived"), b"")
    return [SchemaRegistry(directory).get_by_id(schema.id) for schema in selected]


def _check_name(registry: SchemaRegistry, name: str) -> None:
    """Raise `InvalidInputError` if `name` is malformed, reserved or clashes as an SQL view."""
    if not _SCHEMA_NAME.fullmatch(name):
        raise InvalidInputError(
            f"“{name}” cannot name a schema.", "Use letters, digits, dots, dashes and underscores."
        )
    if _RESERVED_ON_WINDOWS.fullmatch(name) and not registry.list_versions(name):
        raise InvalidInputError(f"“{name}” cannot name a schema: it is reserved on Windows.")
    views = {format_view_name(name), f"{format_view_name(name)}_history"}
    for other in {schema.name for schema in registry.list_all_versions()} - {name}:
        if clash := views & {format_view_name(other), f"{format_view_name(other)}_history"}:
            raise InvalidInputError(f"{name} and {other} would share the SQL view {min(clash)}.")


def _unwrap_document(document: Json) -> Json:
    """Return the schema inside an OpenAI or Anthropic wrapper, or `document` if it has none."""
    while isinstance(document, dict) and not {"properties", "$ref"} & document.keys():
        candidates = (document[key] for key in _WRAPPER_KEYS if isinstance(document.get(key), dict))
        if (schema := next(candidates, None)) is None:
            break
        document = schema
    return document


def _apply_extension_keywords(
    document: Json, base: Schema | None, identity: Sequence[str] | None, promote: Mapping[str, str]
) -> Json:
    """Return `document` with `x-identity` and `x-promote` from the arguments or from `base`."""
    if not isinstance(document, dict):
        raise InvalidInputError(f"A schema must be a JSON object, got {type(document).__name__}.")
    inherited = {key: base.get_keyword(key) for key in ("x-identity", "x-promote")} if base else {}
    missing = {k: v for k, v in inherited.items() if v is not None and k not in document}
    document = document | missing
    if identity is not None:
        document["x-identity"] = list(identity)
    for path, specification in promote.items():
        column_type, *flags = specification.split(":")
        if unknown := set(flags) - {"identity", "bloom"}:
            hint = "After the type there can be :identity, and :bloom, which changes nothing."
            raise InvalidInputError(f"{path} cannot be promoted with “{min(unknown)}”.", hint)
        draft = Schema("", "", document=document)
        document["x-promote"] = draft.promoted | {path: column_type}
        if "identity" in flags:
            document["x-identity"] = list(dict.fromkeys([*(draft.identity or ()), path]))
    return document


def _validate_schema(schema: Schema) -> None:
    """Raise `InvalidInputError` if `schema` is invalid, unconstrained or misuses `x-` keys."""
    schema.validator  # noqa: B018 - building the validator is what checks the document
    rules = SchemaResolver(schema.rules).merge_rules(schema.rules)
    if not any(rules.get(key) not in (None, {}, []) for key in _CONSTRAINT_KEYWORDS):
        raise InvalidInputError(
            "The schema constrains nothing, so it would accept any note.",
            "List its fields under `properties`. `jp-review schema get review-note` is an example.",
        )
    if schema.get_keyword("x-identity") is not None and schema.identity is None:
        raise InvalidInputError("x-identity must be a list of field names.")
    for path, field in flatten_fields(schema.fields):
        for value in field.good_values:
            if field.find_option_index(value) is None:
                options = ", ".join(exact_json.dumps(o.value).decode() for o in field.options)
                raise InvalidInputError(
                    f"x-good of {path} is {exact_json.dumps(value).decode()}, "
                    "which is not one of its values.",
                    f"It has: {options}." if options else "x-good needs an enum or a boolean.",
                )
    field_keys = {field.key for field in schema.fields}
    for path in (*(schema.identity or ()), *schema.promoted):
        if field_keys and path not in field_keys and path.split(".")[0] not in field_keys:
            raise InvalidInputError(
                f"The schema has no field {path}.", f"It has: {', '.join(sorted(field_keys))}."
            )
    for path, column_type in schema.promoted.items():
        if column_type not in COLUMN_TYPES:
            raise InvalidInputError(
                f"{path} cannot be promoted as “{column_type}”.", f"Use {', '.join(COLUMN_TYPES)}."
            )


def _require_compatible(old: Schema, new: Schema, list_notes: _NoteLister) -> None:
    """Raise if `new` is stricter than `old`, or rejects a stored note that is now valid."""
    if not (reasons := list_breaking_changes(old.rules, new.rules)):
        reasons = [
            f"the stored note {note.name}: {violations[0]}"
            for note in list_notes()
            if note.schema.name == new.name
            and (violations := new.list_violations(note.data))
            and not note.schema.list_violations(note.data)
        ]
        if (excess := len(reasons) - _MAX_LISTED_NOTES) > 0:
            reasons[_MAX_LISTED_NOTES:] = [f"and {excess} more stored notes"]
    if reasons:
        raise InvalidInputError(
            f"This is not backward compatible with {old.name} v{old.version}:",
            "".join(f"  {reason}\n" for reason in reasons) + "Register it under a new name.",
        )
