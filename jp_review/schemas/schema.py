"""JSON Schemas for annotation data, and what jp-review reads from them."""

import copy
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

from msgspec import Struct
lazy import jsonschema_rs

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json, to_text
from jp_review.core.text import format_single_line
from jp_review.schemas.fields import SchemaField, collect_defaults, parse_fields
from jp_review.schemas.references import normalize_nullable

COLUMN_TYPES = {"str": "VARCHAR", "f64": "DOUBLE", "i64": "BIGINT", "bool": "BOOLEAN"}

TAGS_FIELD, EVIDENCE_FIELD = "tags", "evidence"

_SCHEMA_ID = re.compile(r"\.jp/schemas/([^/]+)/v([1-9][0-9]{0,8})\.json")


class MissingFieldError(InvalidInputError):
    """A schema lacks the `tags` or `evidence` field, which `schema extend` can add."""

    def __init__(self, schema: str, key: str) -> None:
        hint = f"`jp-review schema extend {schema} {key}` registers a version that has."
        super().__init__(f"The schema {schema} has no {key}.", hint)
        self.schema, self.key = schema, key


class Violation(NamedTuple):
    path: tuple[str, ...]
    message: str

    def __str__(self) -> str:
        return f"{'.'.join(self.path) or 'data'}: {self.message}"


def format_schema_id(name: str, version: int) -> str:
    return f".jp/schemas/{name}/v{version}.json"


def split_schema_id(schema_id: str) -> tuple[str, int | None]:
    """Return the name and version in `schema_id`, or (`schema_id`, None) if it has neither."""
    match = _SCHEMA_ID.fullmatch(schema_id)
    return (match[1], int(match[2])) if match else (schema_id, None)


def format_view_name(name: str) -> str:
    """Return the name of the SQL view for the schema `name`."""
    return "ann_" + re.sub(r"[^a-z0-9]", "_", name.lower())


class Schema(Struct, frozen=True, dict=True):
    """One version of a schema. `document` is None where this workspace does not know it."""

    id: str
    name: str
    version: int | None = None
    document: Json = None
    archived: bool = False
    built_in: bool = False
    """True until the first note copies it into the workspace."""

    def to_json(self) -> dict[str, Json]:
        """Return the schema's metadata, without its document."""
        return {
            "name": self.name,
            "version": self.version,
            "schema_id": self.id,
            "archived": self.archived,
            "fields": [field.key for field in self.fields],
            "identity": self.identity,
            "promoted": self.promoted,
        }

    def get_keyword(self, key: str) -> Json:
        """Return the value of the top-level keyword `key`, or None."""
        return self.document.get(key) if isinstance(self.document, dict) else None

    @property
    def identity(self) -> list[str] | None:
        """The field names in `x-identity`, or None if the schema has no such list."""
        fields = self.get_keyword("x-identity")
        return [str(name) for name in fields] if isinstance(fields, list) else None

    @property
    def promoted(self) -> dict[str, str]:
        """The SQL column type of each field path in `x-promote`."""
        paths = self.get_keyword("x-promote")
        return {path: str(kind) for path, kind in paths.items()} if isinstance(paths, dict) else {}

    @cached_property
    def fields(self) -> list[SchemaField]:
        return parse_fields(self.rules)

    @cached_property
    def rules(self) -> Json:
        """A copy of `document` after `normalize_nullable`, used for validation and fields."""
        rules = copy.deepcopy(self.document)
        normalize_nullable(rules)
        return rules

    @cached_property
    def verdict(self) -> SchemaField | None:
        """The first enum, or else the first boolean: the field that the digit keys set."""
        choices = [f for kind in ("choice", "boolean") for f in self.fields if f.control == kind]
        return min(choices, key=lambda field: len(field.options) <= 1, default=None)

    @cached_property
    def author_field(self) -> str | None:
        """The key of the first top-level field with `x-default: user`, or None."""
        return next((field.key for field in self.fields if field.is_author), None)

    def supports_field(self, key: str) -> bool:
        """Return whether `key` (`tags` or `evidence`) is a list field of the built-in type."""
        item_type = "string" if key == TAGS_FIELD else None
        return any(f.key == key and f.is_list and f.scalar_type == item_type for f in self.fields)

    def build_default_data(self) -> dict[str, Json]:
        """Return the initial form data of a new note."""
        return collect_defaults(self.fields)

    def with_author(self, data: Json, author: str) -> Json:
        """Return `data` with `author` in each missing `x-default: "user"` field."""
        if not isinstance(data, dict):
            return data
        return data | {f.key: author for f in self.fields if f.is_author and f.key not in data}

    @cached_property
    def validator(self) -> jsonschema_rs.Draft202012Validator:
        """The compiled validator. Raises `InvalidInputError` if the schema is invalid."""
        try:
            return jsonschema_rs.Draft202012Validator(self.rules, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as cause:
            reason = getattr(cause, "message", cause)
            hint = "References must point inside the schema: nothing is fetched."
            path = "/".join(map(str, getattr(cause, "instance_path", ())))
            if path.endswith("type") and "anyOf" in str(reason):
                reason = "a type is object, array, string, number, integer, boolean or null"
            raise InvalidInputError(
                f"{self.name} is not a usable JSON Schema{path and f' at {path}'}: {reason}",
                hint if "retriev" in str(reason).lower() else "",
            ) from None

    def list_violations(self, data: Json) -> list[Violation]:
        """Return the rules that `data` breaks; empty if the schema's document is missing."""
        if self.document is None or self.validator.is_valid(data):
            return []
        return [*_iter_violations(error) for error in self.validator.iter_errors(data)]

    def validate_data(self, data: Json) -> None:
        """Raise `InvalidInputError` if `data` violates the schema."""
        if violations := self.list_violations(data):
            reasons = "; ".join(map(str, violations))
            raise InvalidInputError(f"The data does not fit {self.name}. {reasons}.")


class SchemaLookup(Protocol):
    """The schemas of a workspace."""

    def get_by_id(self, schema_id: str) -> Schema:
        """Return the schema `schema_id`. If it cannot be loaded, its `document` is None."""

    def resolve_name(self, name_or_id: str) -> str: ...

    def find_latest(self, name: str) -> Schema | None: ...

    def get_identity_fields(self, name: str) -> list[str] | None: ...

    def resolve_for_writing(self, name_or_id: str, existing_id: str | None = None) -> Schema: ...

    def resolve_for_editing(
        self, name_or_id: str | None, current_id: str, data: Json
    ) -> Schema: ...


def _iter_violations(error: jsonschema_rs.ValidationError) -> Iterator[Violation]:
    """Translate a validator `error` into violations with short messages."""
    path = tuple(map(str, error.instance_path))
    kind, detail = error.kind.name, error.kind.as_dict()
    context = detail.get("context", ())
    # Ignore the null branch of a union: its error only says that the value is not null.
    branches = [branch[0] for branch in context if branch and not _is_null_branch_error(branch[0])]
    kinds = {branch.kind.name for branch in branches}
    if kind == "required":
        yield Violation((*path, detail["property"]), "is required")
    elif kind == "additionalProperties":
        yield from (Violation((*path, key), "is not a known field") for key in detail["unexpected"])
    elif kind == "enum":
        yield Violation(path, _format_enum_message(detail["options"]))
    elif matching := [str(number) for number, errors in enumerate(context, 1) if not errors]:
        count = "two" if len(matching) == 2 else len(matching)
        numbers = " and ".join(matching)
        message = f"matches {count} of the alternatives ({numbers}), and must match only one"
        yield Violation(path, message)
    elif len(branches) == 1:
        (branch_errors,) = (branch for branch in context if not _is_null_branch_error(branch[0]))
        yield from (*_iter_violations(inner) for inner in branch_errors)
    elif kinds == {"required"}:
        names = (branch.kind.as_dict()["property"] for branch in branches)
        yield Violation(path, f"needs {' or '.join(names)}")
    elif kinds == {"const"}:
        yield Violation(
            path, _format_enum_message([b.kind.as_dict()["expected_value"] for b in branches])
        )
    elif branches:
        reasons = (item.message for branch in branches for item in _iter_violations(branch))
        yield Violation(path, ", and ".join(dict.fromkeys(reasons)))
    else:
        # The message opens with the value, which may be huge; its end says what was expected.
        message = error.message
        short = message if len(message) < 160 else f"{message[:60]}…{message[-90:]}"
        yield Violation(path, format_single_line(short))


def _is_null_branch_error(error: jsonschema_rs.ValidationError) -> bool:
    """Return whether `error` is from a null branch, or from Zod's `not: {}` for "absent"."""
    return error.kind.as_dict() in ({"types": ["null"]}, {"expected_value": None}, {"schema": {}})


def _format_enum_message(options: list[Json]) -> str:
    return f"must be one of {format_single_line(', '.join(map(to_text, options)))}"
