"""Annotation records. Each keeps its stored JSON text, so that it round-trips exactly."""

import math
from decimal import Decimal

import msgspec
from msgspec import Struct

from jp_review.anchors.addresses import Address, parse_address
from jp_review.anchors.cross_references import CrossReference, parse_cross_reference
from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.notes.tags import extract_tags
from jp_review.schemas.schema import EVIDENCE_FIELD

MAX_DATA_BYTES = 1 << 20
MAX_DATA_DEPTH = 64
MAX_DATA_DIGITS = 4300


class Record(Struct, frozen=True, gc=False):
    """One version of one annotation."""

    id: str
    target: Address | None
    schema_id: str
    text: bytes
    """The whole record as compact JSON, unknown keys included."""
    version: bytes
    """Equal for records with the same content, whatever their key order."""

    @classmethod
    def parse_json(cls, text: bytes) -> Record:
        """Parse the compact JSON `text`. Raise `InvalidInputError` if it is not a valid record."""
        try:
            fields = exact_json.loads(text)
            if not isinstance(fields, dict):
                raise InvalidInputError("it is not an object")
            if "data" not in fields:
                raise InvalidInputError("data: field required")
            for key in ("id", "schema_id"):
                if not isinstance(fields.get(key), str) or not fields[key]:
                    raise InvalidInputError(f"{key}: string should have at least 1 character")
            target = None if fields.get("target") is None else parse_address(fields["target"])
            return cls(
                fields["id"], target, fields["schema_id"], text, exact_json.dumps_canonical(fields)
            )
        except msgspec.ValidationError as error:
            raise InvalidInputError(f"target: {exact_json.describe_msgspec_error(error)}") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInputError(str(error)) from None

    @classmethod
    def from_fields(
        cls, note_id: str, target: Address | None, schema_id: str, data: Json
    ) -> Record:
        target_field = {} if target is None else {"target": target}
        return cls.parse_json(
            exact_json.dumps({"id": note_id, **target_field, "schema_id": schema_id, "data": data})
        )

    def with_fields(self, **changes: Json) -> Record:
        """Return a copy with the keys in `changes` replaced. Other keys keep their exact text."""
        fields = msgspec.json.decode(self.text, type=dict[str, msgspec.Raw])
        return self.parse_json(exact_json.dumps(fields | changes))

    @property
    def fields(self) -> dict[str, Json]:
        """The decoded record. It is decoded on each access, so the caller may mutate it."""
        fields: dict[str, Json] = exact_json.loads(self.text)
        return fields

    @property
    def data(self) -> Json:
        return self.fields["data"]

    @property
    def tags(self) -> list[str]:
        return extract_tags(self.data) if b'"tags"' in self.text else []

    @property
    def evidence(self) -> list[Address]:
        """The items of `data.evidence` that are addresses; a custom schema may store others."""
        return list(filter(None, map(_try_parse_address, self._evidence_items)))

    @property
    def cross_references(self) -> list[CrossReference]:
        """The items of `data.evidence` that are in other conversations."""
        return list(filter(None, map(parse_cross_reference, self._evidence_items)))

    @property
    def _evidence_items(self) -> list[Json]:
        """The unparsed items of the evidence field; empty if it is not a list."""
        stored = get_nested(self.data, EVIDENCE_FIELD) if b'"evidence"' in self.text else None
        return stored if isinstance(stored, list) else []

    def with_evidence(self, addresses: list[Address]) -> Record:
        """Return a copy whose evidence is `addresses`, plus any items that are not addresses."""
        items = [*addresses, *(i for i in self._evidence_items if _try_parse_address(i) is None)]
        return self._with_evidence_items(items)

    def with_cross_references(self, references: list[CrossReference]) -> Record:
        """Return a copy whose cross-references are `references`. Other evidence is kept."""
        others = (item for item in self._evidence_items if parse_cross_reference(item) is None)
        return self._with_evidence_items([*others, *references])

    def _with_evidence_items(self, items: list[Json]) -> Record:
        """Return a copy with `items` as its evidence field, which is removed if empty."""
        data = self.data | {EVIDENCE_FIELD: items}
        return self.with_fields(
            data={k: v for k, v in data.items() if items or k != EVIDENCE_FIELD}
        )


def _try_parse_address(item: Json) -> Address | None:
    try:
        return parse_address(item)
    except msgspec.ValidationError:
        return None


def is_same_version(first: Record | None, second: Record | None) -> bool:
    """Return whether `first` and `second` have equal content, or are both None."""
    return (first and first.version) == (second and second.version)


def check_data(data: Json) -> None:
    """Raise `InvalidInputError` if `data` is not JSON or exceeds a size, depth or digit limit."""
    _check_value(data, MAX_DATA_DEPTH)
    try:
        size = len(exact_json.dumps(data))
    except ValueError as error:
        raise InvalidInputError(f"The data is not JSON: {error}.") from None
    if size > MAX_DATA_BYTES:
        raise InvalidInputError(f"The data is {size:,} bytes; the limit is 1 MiB.")


def _check_value(value: Json, remaining_depth: int) -> None:
    """Raise `InvalidInputError` if `value` is not JSON or exceeds the depth or digit limit."""
    if isinstance(value, dict | list):
        if not remaining_depth:
            raise InvalidInputError(
                f"The data is nested deeper than the limit of {MAX_DATA_DEPTH}."
            )
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise InvalidInputError("The data is not JSON: every key must be a string.")
        for child in value.values() if isinstance(value, dict) else value:
            _check_value(child, remaining_depth - 1)
    elif isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise InvalidInputError(f"The data is not JSON: it holds {value}.")
        if isinstance(value, Decimal) and abs(value.adjusted()) > MAX_DATA_DIGITS:
            raise InvalidInputError(f"The number {value} has more than {MAX_DATA_DIGITS:,} digits.")
    elif not isinstance(value, str | int | None):
        raise InvalidInputError(f"The data is not JSON: it holds a {type(value).__name__}.")
