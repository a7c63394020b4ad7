"""A schema's properties, as the fields that a form or a table can offer."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from jp_review.core.exact_json import Json, compute_equality_key, dumps, to_text
from jp_review.schemas.references import NULL_RULES, Rules, SchemaResolver

ControlType = Literal["choice", "choices", "boolean", "number", "text", "lines", "group", "json"]

_MAX_NESTING = 4
_MAX_NESTED_FIELDS = 100
_CONTROLS_BY_TYPE: dict[str | None, ControlType] = {
    "string": "text",
    "number": "number",
    "integer": "number",
}
_SCALAR_TYPES = ("string", "number", "integer", "boolean")
_LEADING_DIGIT = re.compile(r"[0-9](?![0-9a-zA-Z]|\.[0-9])")
_NUMBER = re.compile(r"[-+]?[0-9.]+")


class FieldOption(NamedTuple):
    value: Json
    title: str


_BOOLEAN_OPTIONS = (FieldOption(True, "yes"), FieldOption(False, "no"))


class SchemaField(Struct, frozen=True, dict=True):
    key: str
    control: ControlType
    rules: Rules
    """The field's own schema, with references followed."""
    required: bool = False
    nullable: bool = False
    scalar_type: str | None = None
    """The one JSON type of its values, or of a list's items, if they are scalars."""
    options: tuple[FieldOption, ...] = ()
    children: tuple[SchemaField, ...] = ()
    is_list: bool = False

    @property
    def title(self) -> str:
        return str(self.rules.get("title") or self.key)

    @property
    def is_author(self) -> bool:
        """Whether the field defaults to the user's name, through `x-default: user`."""
        return self.rules.get("x-default") == "user"

    @property
    def good_values(self) -> list[Json]:
        """The values that `x-good` names."""
        values = self.rules.get("x-good")
        return values if isinstance(values, list) else [] if values is None else [values]

    @cached_property
    def good_indexes(self) -> frozenset[int]:
        """The indexes of `good_values` in `options`."""
        return frozenset(i for i in map(self.find_option_index, self.good_values) if i is not None)

    @cached_property
    def _indexes_by_key(self) -> dict[bytes, int]:
        return {
            compute_equality_key(option.value): index for index, option in enumerate(self.options)
        }

    def find_option_index(self, value: Json) -> int | None:
        """Return the index of `value` in `options`, or None."""
        return self._indexes_by_key.get(compute_equality_key(value))

    def format_value(self, value: Json) -> str:
        """Return a label for `value`, equal only for values that are equal in JSON Schema."""
        if not isinstance(value, str):
            return compute_equality_key(value).decode()
        is_ambiguous = value.encode() in self._indexes_by_key and value[:1] != '"'
        return dumps(value).decode() if is_ambiguous else value

    @cached_property
    def indexes_by_digit(self) -> dict[int, int]:
        """Maps each digit key to an option index. On a numeric scale, a digit is its value."""
        labels = [self.format_value(option.value) for option in self.options]
        digits: dict[int, int] = {}
        for index, label in enumerate(labels):
            if _LEADING_DIGIT.match(label):
                digits.setdefault(int(label[0]), index)
        # On a scale, other numeric options get no digit, since it would differ from their value.
        unassigned = [
            index
            for index, label in enumerate(labels)
            if index not in digits.values() and not (digits and _NUMBER.fullmatch(label))
        ]
        return digits | dict(zip(range(max(digits, default=0) + 1, 10), unassigned, strict=False))


def parse_fields(document: Json) -> list[SchemaField]:
    """Return the top-level fields of `document`, or [] if it does not describe an object."""
    return list(_FieldParser(document).parse_field("", document, True, ()).children)


def flatten_fields(
    fields: Iterable[SchemaField], prefix: str = ""
) -> Iterator[tuple[str, SchemaField]]:
    """Yield every field, nested ones included, with its dotted path."""
    for field in fields:
        yield prefix + field.key, field
        yield from flatten_fields(field.children, f"{prefix}{field.key}.")


def collect_defaults(fields: Iterable[SchemaField]) -> dict[str, Json]:
    """Return the default values of `fields` by key. A required nullable field defaults to null."""
    defaults = {}
    for field in fields:
        if field.rules.get("default") is not None:
            defaults[field.key] = field.rules["default"]
        elif field.nullable:
            if field.required:
                defaults[field.key] = None
        elif nested := collect_defaults(field.children):
            defaults[field.key] = nested
    return defaults


class _FieldParser:
    """Builds fields from a schema. Recursive or very large objects get the `json` control."""

    def __init__(self, document: Json) -> None:
        self._resolver = SchemaResolver(document)
        self._remaining_field_count = _MAX_NESTED_FIELDS

    def parse_field(
        self, key: str, schema: Json, required: bool, ancestors: tuple[Json, ...]
    ) -> SchemaField:
        """Build the form field for property `key`. `ancestors` are the enclosing `properties`."""
        alternatives = self._resolver.list_alternatives(schema)
        non_null = [item for item in alternatives if item is not NULL_RULES]
        rules = (non_null[0] if len(non_null) == 1 else {}) | self._resolver.merge_rules(schema)
        # A title from a reference names the shared type, not this field.
        rules["title"] = schema.get("title") if isinstance(schema, dict) else None
        type_name, options = _find_common_type(non_null), _list_options(non_null)
        nullable = len(non_null) < len(alternatives)
        control = _CONTROLS_BY_TYPE.get(type_name, "json")
        field = SchemaField(key, control, rules, required, nullable, _to_scalar_type(type_name))
        if options:
            return replace(field, control="choice", options=options)
        if type_name == "boolean":
            return replace(field, control="boolean", options=_BOOLEAN_OPTIONS)
        if type_name == "array" and len(non_null) == 1:
            return self._parse_list_field(field, non_null[0].get("items"))
        children = self._parse_children(rules, ancestors)
        return replace(field, control="group", children=children) if children else field

    def _parse_list_field(self, field: SchemaField, items: Json) -> SchemaField:
        """Return `field` as a list field, with the control that suits the schema `items`."""
        non_null = [
            item for item in self._resolver.list_alternatives(items) if item is not NULL_RULES
        ]
        type_name, options = _find_common_type(non_null), _list_options(non_null)
        control: ControlType = (
            "choices" if options else "lines" if type_name == "string" else "json"
        )
        return replace(
            field,
            control=control,
            options=options,
            scalar_type=_to_scalar_type(type_name),
            is_list=True,
        )

    def _parse_children(self, rules: Rules, ancestors: tuple[Json, ...]) -> tuple[SchemaField, ...]:
        """Parse `properties`, using up the field budget; empty on a cycle or past a limit."""
        properties, required = rules.get("properties"), rules.get("required")
        if not isinstance(properties, dict) or any(properties is outer for outer in ancestors):
            return ()
        if ancestors:
            if len(ancestors) > _MAX_NESTING or len(properties) > self._remaining_field_count:
                return ()
            self._remaining_field_count -= len(properties)
        required = required if isinstance(required, list) else []
        return tuple(
            self.parse_field(key, child, key in required, (*ancestors, properties))
            for key, child in properties.items()
        )


def _find_common_type(alternatives: list[Rules]) -> str | None:
    """Return the one type of all `alternatives`, or None. Integers count as numbers."""
    types = {str(item.get("type")) for item in alternatives}
    return "number" if types == {"integer", "number"} else types.pop() if len(types) == 1 else None


def _to_scalar_type(type_name: str | None) -> str | None:
    return type_name if type_name in _SCALAR_TYPES else None


def _list_options(alternatives: list[Rules]) -> tuple[FieldOption, ...]:
    """Return an option for each distinct `const`; empty if any alternative has no `const`."""
    if not all("const" in rules for rules in alternatives):
        return ()
    options = (FieldOption(r["const"], to_text(r.get("title", r["const"]))) for r in alternatives)
    return tuple({compute_equality_key(option.value): option for option in options}.values())
