"""The typed columns that a schema's fields become."""

import math
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from jp_review.core import pointers
from jp_review.core.exact_json import Json, compute_equality_key, is_number
from jp_review.core.ids import compute_hashed_id
from jp_review.schemas.registry import SchemaRegistry
from jp_review.schemas.schema import COLUMN_TYPES

_FROM_JSON_TYPE = {"string": "str", "number": "f64", "integer": "i64", "boolean": "bool"}


class FieldColumn(NamedTuple):
    path: str
    kind: str
    """A key of `COLUMN_TYPES`, or `label` for the values of an enum that mixes types."""
    is_list: bool = False

    @property
    def sql_type(self) -> str:
        return COLUMN_TYPES.get(self.kind, "VARCHAR") + "[]" * self.is_list

    def build_key(self, schema_name: str) -> str:
        """Return the column's key in an indexed row. Unlike a path, it is unique in any case."""
        return _hash_column(schema_name, self)

    def read_value(self, data: Json) -> tuple[Json, bool]:
        """Return the column's value in `data`, and whether the stored one had the wrong type."""
        value = pointers.get_field_value(data, self.path)
        if value is None:
            return None, False
        if not self.is_list:
            typed = _convert_value(value, self.kind)
        else:
            items = (
                [_convert_value(item, self.kind) for item in value]
                if isinstance(value, list)
                else None
            )
            typed = items if items is not None and items.count(None) == value.count(None) else None
        return typed, typed is None


@cache
def _hash_column(schema_name: str, column: FieldColumn) -> str:
    return compute_hashed_id(ascii((schema_name, *column)).encode())


def _convert_value(value: Json, kind: str) -> Json:
    """Return `value` as a value of the column type `kind`, or None if it has another type."""
    if kind == "label":
        return value if isinstance(value, str | None) else compute_equality_key(value).decode()
    if kind in ("str", "bool"):
        return value if isinstance(value, str if kind == "str" else bool) else None
    if not is_number(value):
        return None
    if kind == "i64":
        return int(value) if -(2**63) <= value < 2**63 and value == int(value) else None
    number = float(Decimal(value))
    return number if math.isfinite(number) else None


def map_schema_columns(registry: SchemaRegistry) -> dict[str, list[FieldColumn]]:
    """Return the fields of all versions of each live schema, typed by the newest version."""
    columns_by_name = {}
    for latest in registry.list_writable():
        columns: dict[str, FieldColumn] = {}
        for schema in registry.list_versions(latest.name):
            for field in schema.fields:
                if field.scalar_type or field.options:
                    kind = _FROM_JSON_TYPE.get(field.scalar_type or "", "label")
                    columns[field.key] = FieldColumn(field.key, kind, field.is_list)
            promoted = schema.promoted.items()
            columns |= {
                path: FieldColumn(path, kind) for path, kind in promoted if kind in COLUMN_TYPES
            }
        columns_by_name[latest.name] = list(columns.values())
    return columns_by_name


def merge_schema_columns(registries: Iterable[SchemaRegistry]) -> dict[str, list[FieldColumn]]:
    """Return the columns of several projects' schemas. A field with two types gives two columns."""
    merged: dict[str, list[FieldColumn]] = {}
    for registry in registries:
        for name, columns in map_schema_columns(registry).items():
            merged[name] = list(dict.fromkeys([*merged.get(name, ()), *columns]))
    return merged


def assign_column_names(paths: Iterable[str], reserved_names: Iterable[str]) -> list[str]:
    """Return a name for each of `paths` that no other column has, ignoring case."""
    used, names = set(reserved_names), []
    for path in paths:
        name = path.replace(".", "_").replace("\0", "_")
        while not name or name.lower() in used:
            name = f"field_{name}"
        used.add(name.lower())
        names.append(name)
    return names


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
