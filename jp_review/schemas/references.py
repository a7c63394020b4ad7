"""Resolves a schema's references, `allOf` and alternatives into flat rules.

The form, the compatibility check, SQL and statistics all read schemas through this module.
"""

from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote, urldefrag, urljoin

from jp_review.core.exact_json import Json, compute_equality_key
from jp_review.core.pointers import split_pointer

Rules = dict[str, Json]

LOWER_BOUNDS = ("minLength", "minItems", "minProperties", "minContains")
UPPER_BOUNDS = ("maxLength", "maxItems", "maxProperties", "maxContains")
NULL_RULES: Rules = {"type": "null"}

_ROOT_URI = "https://schema.invalid/root"
_MAX_ALTERNATIVES = 500
_REFERENCE_KEYWORDS = ("$ref", "$dynamicRef")
_VALUE_KEYWORDS = ("const", "enum", "default", "examples")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def iter_subschemas(rules: Json) -> Iterator[Rules]:
    """Yield the direct subschemas of `rules`, skipping literal values such as `default`."""
    for key, value in rules.items() if isinstance(rules, dict) else ():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            value = list(value.values())
        if key not in _VALUE_KEYWORDS:
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, dict))


def normalize_nullable(rules: Json) -> None:
    """Rewrite `rules` in place so that two non-standard forms of "or null" accept null.

    They are OpenAPI's `nullable`, and an `enum` without the null that its `type` allows.
    """
    for child in iter_subschemas(rules):
        normalize_nullable(child)
    if not isinstance(rules, dict):
        return
    if rules.get("nullable") is True:
        if combined := [
            key for key in ("$ref", "allOf", "anyOf", "oneOf", "const") if key in rules
        ]:
            rules["anyOf"] = [{key: rules.pop(key) for key in combined}, dict(NULL_RULES)]
        if isinstance(rules.get("type"), str) and rules["type"] != "null":
            rules["type"] = [rules["type"], "null"]
    allows_null = isinstance(rules.get("type"), list) and "null" in rules["type"]
    allows_null |= rules.get("nullable") is True
    if allows_null and isinstance(rules.get("enum"), list) and None not in rules["enum"]:
        rules["enum"].append(None)


def get_json_type(value: Json) -> str:
    """Return the JSON Schema type name of `value`; a whole number is an `integer`."""
    names = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}
    is_integer = compute_equality_key(value).lstrip(b"-").isdigit()
    return names.get(type(value)) or ("integer" if is_integer else "number")


class SchemaResolver:
    """Resolves the subschemas of one document, and caches each result."""

    def __init__(self, document: Json) -> None:
        self._schemas_by_uri: dict[str, Json] = {_ROOT_URI: document}
        self._base_uris: dict[int, str] = {}
        # Keyed by `id(rules)`. Each value references `rules`, so that the ID is not reused.
        self._merged_cache: dict[int, tuple[Rules, Rules]] = {}
        self._alternatives_cache: dict[int, tuple[Json, list[Rules]]] = {}
        self._index_schema(document, _ROOT_URI)

    def _index_schema(self, rules: Json, base: str) -> None:
        """Record the base URI, `$id` and anchors of `rules` and all of its subschemas."""
        if isinstance(rules, dict):
            if isinstance(rules.get("$id"), str):
                uri = _join_uri(base, rules["$id"])
                base = urldefrag(uri).url
                self._schemas_by_uri[uri.rstrip("#")] = rules
            for key in ("$anchor", "$dynamicAnchor"):
                if key in rules:
                    self._schemas_by_uri[f"{base}#{rules[key]}"] = rules
            self._base_uris[id(rules)] = base
            for child in iter_subschemas(rules):
                self._index_schema(child, base)

    def resolve_references(self, rules: Rules) -> list[Json]:
        """Return the targets of `$ref` and `$dynamicRef` in `rules`."""
        base = self._base_uris.get(id(rules), _ROOT_URI)
        references = (rules[key] for key in _REFERENCE_KEYWORDS if isinstance(rules.get(key), str))
        return [self._resolve_uri(_join_uri(base, reference)) for reference in references]

    def _resolve_uri(self, uri: str) -> Json:
        """Return the subschema at `uri` within this document, or None."""
        resource, _, fragment = uri.partition("#")
        if (fragment := unquote(fragment)) and not fragment.startswith("/"):
            return self._schemas_by_uri.get(f"{resource}#{fragment}")
        target = self._schemas_by_uri.get(resource)
        for token in split_pointer(fragment):
            if isinstance(target, list):
                target = dict(enumerate(target)).get(int(token)) if token.isdecimal() else None
            else:
                target = target.get(token) if isinstance(target, dict) else None
        return target

    def merge_rules(self, rules: Json) -> Rules:
        """Return `rules` merged with their reference targets and their `allOf`."""
        if not isinstance(rules, dict):
            return {"not": {}} if rules is False else {}
        if id(rules) not in self._merged_cache:
            result = {k: v for k, v in rules.items() if k not in (*_REFERENCE_KEYWORDS, "allOf")}
            # Cache the partial result first, to terminate recursive references.
            self._merged_cache[id(rules)] = rules, result
            for part in (*self.resolve_references(rules), *_get_list(rules, "allOf")):
                result = _combine_rules(result, self.merge_rules(part))
            self._merged_cache[id(rules)] = rules, result
        return self._merged_cache[id(rules)][1]

    def list_alternatives(self, rules: Json) -> list[Rules]:
        """Return the alternatives of `rules`, each with at most one `type` and one `const`."""
        if id(rules) not in self._alternatives_cache:
            self._alternatives_cache[id(rules)] = rules, []
            self._alternatives_cache[id(rules)] = (
                rules,
                self._expand_alternatives(self.merge_rules(rules)),
            )
        return self._alternatives_cache[id(rules)][1]

    def _expand_alternatives(self, rules: Rules) -> list[Rules]:
        """Expand `anyOf` and `oneOf` into separate rule sets; empty if `rules` allow nothing."""
        if rules.get("not") in ({}, True):
            return []
        # Drop the field's title: an option takes its title only from its own branch.
        results = [{k: v for k, v in rules.items() if k not in ("anyOf", "oneOf", "title")}]
        for key in ("anyOf", "oneOf"):
            if branches := _get_list(rules, key):
                choices = [*self._list_branch_alternatives(branch) for branch in branches]
                unique = list({id(result): result for result in choices}.values())
                combined = (
                    _combine_rules(choice, shared) for shared in results for choice in unique
                )
                results = list(islice(combined, _MAX_ALTERNATIVES))
        return [*_split_alternative(result) for result in results]

    def _list_branch_alternatives(self, branch: Json) -> list[Rules]:
        """Return the alternatives of `branch`; a single `const` keeps the branch's title."""
        alternatives, title = self.list_alternatives(branch), self.merge_rules(branch).get("title")
        is_option = len(alternatives) == 1 and "const" in alternatives[0] and title is not None
        return [alternatives[0] | {"title": title}] if is_option else alternatives


def _join_uri(base: str, reference: str) -> str:
    # `urljoin` leaves a bare fragment alone under a scheme that it does not know, such as `urn`.
    return base + reference if reference.startswith("#") else urljoin(base, reference)


def _get_list(rules: Rules, key: str) -> list[Json]:
    value = rules.get(key)
    return value if isinstance(value, list) else []


def _list_types(rules: Rules) -> list[Json]:
    return _get_list(rules, "type") or [rules["type"]]


def _split_alternative(rules: Rules) -> Iterator[Rules]:
    """Yield one alternative for each value that `rules` enumerates, or else for each type."""
    if "const" in rules or "enum" in rules:
        base = {key: value for key, value in rules.items() if key != "enum"}
        for value in [rules["const"]] if "const" in rules else _get_list(rules, "enum"):
            value_type = get_json_type(value)
            matching_types = {value_type, "number"} if value_type == "integer" else {value_type}
            if "type" not in rules or any(name in _list_types(rules) for name in matching_types):
                yield NULL_RULES if value is None else base | {"const": value, "type": value_type}
    elif "type" in rules:
        for name in filter(None, _list_types(rules)):
            yield NULL_RULES if name == "null" else rules | {"type": name}
    else:
        yield rules


def _combine_rules(first: Rules, second: Rules) -> Rules:
    """Return rules that require both `first` and `second`. For other keywords, `first` wins."""
    merged = second | first
    for key in first.keys() & second.keys():
        left, right = first[key], second[key]
        if key == "type":
            first_types, second_types = (
                [
                    *([name, "integer"] if name == "number" else [name])
                    for name in _list_types(rules)
                ]
                for rules in (first, second)
            )
            shared = [name for name in first_types if name in second_types]
            merged[key] = [t for t in shared if t != "integer" or "number" not in shared] or [""]
        elif type(left) is not type(right) and not _are_numbers(left, right):
            continue
        elif key == "required" and isinstance(left, list):
            merged[key] = left + [name for name in right if name not in left]
        elif key == "enum" and isinstance(left, list):
            right_keys = set(map(compute_equality_key, right))
            merged[key] = [value for value in left if compute_equality_key(value) in right_keys]
        elif key == "properties" and isinstance(left, dict):
            common = (name for name in left if name in right and left[name] is not right[name])
            merged[key] = left | right | {n: {"allOf": [left[n], right[n]]} for n in common}
        elif key == "items" and left is not right:
            merged[key] = {"allOf": [left, right]}
        elif key in (*LOWER_BOUNDS, "minimum", "exclusiveMinimum") and _are_numbers(left, right):
            merged[key] = max(left, right)
        elif key in (*UPPER_BOUNDS, "maximum", "exclusiveMaximum") and _are_numbers(left, right):
            merged[key] = min(left, right)
    return merged


def _are_numbers(*values: Json) -> bool:
    return all(get_json_type(value) in ("integer", "number") for value in values)
