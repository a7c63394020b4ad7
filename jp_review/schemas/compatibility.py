"""Checks that a new version of a schema accepts all data that the old version accepts."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import starmap

from jp_review.core.exact_json import Json, compute_equality_key, to_text
from jp_review.schemas.references import LOWER_BOUNDS, UPPER_BOUNDS, Rules, SchemaResolver

# Keywords whose strictness cannot be compared: adding or changing one is a breaking change.
_OPAQUE_KEYWORDS = (
    "pattern", "not", "if", "then", "else", "contains", "prefixItems", "propertyNames",
    "patternProperties", "dependentRequired", "dependentSchemas", "unevaluatedProperties",
    "unevaluatedItems", "uniqueItems",
)  # fmt: skip
_JSON_TYPES = ("string", "number", "boolean", "object", "array", "null")
_MAX_BREAKING_CHANGES = 20

BreakingChange = tuple[str, str]
"""A path inside the data, such as `.cost.usd`, and what has become stricter there."""


def list_breaking_changes(old: Json, new: Json) -> list[str]:
    """Describe each way in which `new` is stricter than `old`. New optional fields are allowed."""
    changes = _SchemaComparer(old, new).compare_schemas(old, new)
    return [f"{path[1:] if path[:1] == '.' else 'data' + path}: {text}" for path, text in changes]


class _SchemaComparer:
    """Compares subschemas, memoized by pair. A recursive occurrence of a pair is compatible."""

    def __init__(self, old_document: Json, new_document: Json) -> None:
        self._old, self._new = SchemaResolver(old_document), SchemaResolver(new_document)
        self._changes_by_pair: dict[tuple[int, int], list[BreakingChange]] = {}
        self._equivalent: dict[tuple[int, int], bool] = {}

    def compare_schemas(self, old: Json, new: Json) -> list[BreakingChange]:
        """Return up to `_MAX_BREAKING_CHANGES` ways in which `new` is stricter than `old`."""
        pair = id(old), id(new)
        if pair not in self._changes_by_pair:
            self._changes_by_pair[pair] = []
            changes = (
                *self._compare_alternative(form, new) for form in self._old.list_alternatives(old)
            )
            self._changes_by_pair[pair] = list(dict.fromkeys(changes))[:_MAX_BREAKING_CHANGES]
        return self._changes_by_pair[pair]

    def _compare_alternative(self, old: Rules, new: Json) -> Iterator[BreakingChange]:
        """Yield the breaking changes from alternative `old` to its closest one in `new`."""
        alternatives = self._new.list_alternatives(new)
        if not alternatives:
            yield "", "is no longer allowed"
            return
        for json_type in [old["type"]] if "type" in old else _JSON_TYPES:
            supertype = "number" if json_type == "integer" else json_type
            typed = [r for r in alternatives if r.get("type", json_type) in (json_type, supertype)]
            value = compute_equality_key(old["const"]) if "const" in old else None
            candidates = [
                r for r in typed if "const" not in r or compute_equality_key(r["const"]) == value
            ]
            if candidates:
                yield from min(
                    (list(self._compare_keywords(old, other)) for other in candidates), key=len
                )
            elif json_type == "boolean" and len(typed) > 1:
                continue
            elif "const" in old and any("const" in other for other in alternatives):
                yield "", f"the value {to_text(old['const'])} was removed"
            elif typed:
                yield "", "is newly limited to a list of values"
            else:
                yield "", f"its type no longer allows {json_type}"

    def _compare_keywords(self, old: Rules, new: Rules) -> Iterator[BreakingChange]:
        """Yield a (path, reason) for each constraint that `new` adds or tightens, at any depth."""
        yield from (("", reason) for reason in _compare_bounds(old, new))
        for key in _OPAQUE_KEYWORDS:
            is_harmless = key not in new or (key == "uniqueItems" and not new[key])
            if not is_harmless and not (key in old and self._are_equivalent(old[key], new[key])):
                yield "", f"the rule {key} was added or changed"
        for key in new.get("required", ()):
            if key not in old.get("required", ()):
                yield f".{key}", "is newly required"
        additional = new.get("additionalProperties", True)
        children = [
            (f".{key}", rules, new.get("properties", {}).get(key, additional))
            for key, rules in old.get("properties", {}).items()
        ]
        for key, segment in (("additionalProperties", ".*"), ("items", "[]")):
            children += [(segment, old.get(key, True), new[key])] if key in new else []
        for segment, old_child, new_child in children:
            for path, reason in self.compare_schemas(old_child, new_child):
                yield segment + path, reason

    def _are_equivalent(self, old: Json, new: Json) -> bool:
        """Return whether `old` and `new` are equal, including the targets of their references."""
        pair = id(old), id(new)
        if pair not in self._equivalent:
            self._equivalent[pair] = True
            children = zip(
                _list_children(old, self._old), _list_children(new, self._new), strict=False
            )
            is_equal = compute_equality_key(old) == compute_equality_key(new)
            self._equivalent[pair] = is_equal and all(starmap(self._are_equivalent, children))
        return self._equivalent[pair]


def _list_children(value: Json, resolver: SchemaResolver) -> list[Json]:
    """Return an array's items, or an object's values by key and its reference targets."""
    if isinstance(value, dict):
        return [*(value[key] for key in sorted(value)), *resolver.resolve_references(value)]
    return value if isinstance(value, list) else []


def _compare_bounds(old: Rules, new: Rules) -> Iterator[str]:
    """Yield a reason for each bound or `multipleOf` that is stricter in `new`."""
    for key in LOWER_BOUNDS:
        if new.get(key, 0) > old.get(key, 0):
            yield f"{key} was tightened to {new[key]}"
    for key in UPPER_BOUNDS:
        if key in new and (key not in old or new[key] < old[key]):
            yield f"{key} was tightened to {new[key]}"
    for bound, sign in (("Minimum", 1), ("Maximum", -1)):
        old_limit, new_limit = (
            _compute_bound_key(old, bound, sign),
            _compute_bound_key(new, bound, sign),
        )
        if new_limit is not None and (old_limit is None or new_limit > old_limit):
            yield f"{bound.lower()} was tightened to {new_limit[0] * sign}"
    if "multipleOf" in new:
        step = Decimal(str(new["multipleOf"]))
        if "multipleOf" not in old or Decimal(str(old["multipleOf"])) % step:
            yield f"must newly be a multiple of {step}"


def _compute_bound_key(rules: Rules, bound: str, sign: int) -> tuple[Decimal, bool] | None:
    """Return the numeric `bound` of `rules` as a key that is greater for a tighter bound."""
    keys = ((bound.lower(), False), (f"exclusive{bound}", True))
    limits = [(Decimal(str(rules[key])) * sign, strict) for key, strict in keys if key in rules]
    return max(limits, default=None)
