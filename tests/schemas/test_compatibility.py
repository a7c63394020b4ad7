import pytest

from jp_review.schemas.compatibility import list_breaking_changes

TEXT, NUMBER, INTEGER = {"type": "string"}, {"type": "number"}, {"type": "integer"}


def wrap_field(field, **rules):
    return {"type": "object", "properties": {"a": field}} | rules


def build_enum(*values):
    return {"oneOf": [{"const": value, "title": value.title()} for value in values]}


def wrap_ref(rules):
    return wrap_field({"$ref": "#/$defs/a"}) | {"$defs": {"a": rules}}


def require_any(*names):
    return wrap_field(TEXT, anyOf=[{"required": [name]} for name in names])


RECURSIVE = wrap_field({"$ref": "#"})
COMPATIBLE_CHANGES = {
    "nothing": (wrap_field(TEXT), wrap_field(TEXT)),
    "a title": (wrap_field(TEXT), wrap_field(TEXT | {"title": "A"})),
    "an optional field": (
        wrap_field(TEXT),
        {"type": "object", "properties": {"a": TEXT, "b": TEXT}},
    ),
    "no longer required": (wrap_field(TEXT, required=["a"]), wrap_field(TEXT)),
    "an enum value more": (wrap_field({"enum": ["x"]}), wrap_field({"enum": ["x", "y"]})),
    "an enum opened": (wrap_field({"enum": ["x"]}), wrap_field(TEXT)),
    "an enum given titles": (wrap_field({"enum": ["x"]}), wrap_field(build_enum("x", "y"))),
    "integer to number": (wrap_field(INTEGER), wrap_field(NUMBER)),
    "nullable": (wrap_field(TEXT), wrap_field({"type": ["string", "null"]})),
    "a looser bound": (wrap_field(NUMBER | {"maximum": 1}), wrap_field(NUMBER | {"maximum": 5})),
    "exclusive to inclusive": (wrap_field({"exclusiveMinimum": 0}), wrap_field({"minimum": 0})),
    "a finer step": (wrap_field({"multipleOf": 0.5}), wrap_field({"multipleOf": 0.1})),
    "moved to $defs": (wrap_field(TEXT), wrap_ref(TEXT)),
    "another alternative": (require_any("a"), require_any("a", "b")),
    "recursive": (RECURSIVE, RECURSIVE | {"title": "Tree"}),
    "a field dropped from an open object": (wrap_field(TEXT), {"type": "object"}),
}
BREAKING_CHANGES = {
    "newly required": (wrap_field(TEXT), wrap_field(TEXT, required=["a"]), "a: is newly required"),
    "an enum value less": (
        wrap_field({"enum": ["x", "y"]}),
        wrap_field({"enum": ["x"]}),
        "y was removed",
    ),
    "a titled value less": (
        wrap_field(build_enum("x", "y")),
        wrap_field(build_enum("y")),
        "x was removed",
    ),
    "an enum imposed": (wrap_field(TEXT), wrap_field({"enum": ["x"]}), "newly limited"),
    "number to integer": (wrap_field(NUMBER), wrap_field(INTEGER), "no longer allows number"),
    "not nullable": (
        wrap_field({"type": ["string", "null"]}),
        wrap_field(TEXT),
        "no longer allows null",
    ),
    "a higher minimum": (
        wrap_field({"minimum": 0}),
        wrap_field({"minimum": 1}),
        "minimum was tightened",
    ),
    "a new maximum": (
        wrap_field(NUMBER),
        wrap_field(NUMBER | {"maximum": 9}),
        "maximum was tightened",
    ),
    "inclusive to exclusive": (
        wrap_field({"maximum": 1}),
        wrap_field({"exclusiveMaximum": 1}),
        "tightened",
    ),
    "a length limit": (wrap_field(TEXT), wrap_field(TEXT | {"maxLength": 9}), "maxLength"),
    "a pattern": (wrap_field(TEXT), wrap_field(TEXT | {"pattern": "^a"}), "pattern"),
    "closed": (wrap_field(TEXT), wrap_field(TEXT, additionalProperties=False), "no longer allowed"),
    "a field dropped from a closed object": (
        wrap_field(TEXT, additionalProperties=False),
        {"type": "object", "additionalProperties": False},
        "a: is no longer allowed",
    ),
    "nested": (wrap_field(wrap_field(NUMBER)), wrap_field(wrap_field(INTEGER)), "a.a: its type"),
    "items": (wrap_field({"items": NUMBER}), wrap_field({"items": TEXT}), "a[]: its type"),
    "behind a $ref": (wrap_ref(NUMBER), wrap_ref(INTEGER), "a: its type"),
    "through allOf": (
        wrap_field(TEXT),
        wrap_field(TEXT, allOf=[{"required": ["a"]}]),
        "newly required",
    ),
    "an alternative less": (require_any("a", "b"), require_any("a"), "a: is newly required"),
}


@pytest.mark.parametrize(("old", "new"), COMPATIBLE_CHANGES.values(), ids=COMPATIBLE_CHANGES)
def test_compatible_change_is_accepted(old, new):
    assert list_breaking_changes(old, new) == []


@pytest.mark.parametrize(("old", "new", "reason"), BREAKING_CHANGES.values(), ids=BREAKING_CHANGES)
def test_breaking_change_is_reported(old, new, reason):
    assert reason in "\n".join(list_breaking_changes(old, new))


def test_all_breaking_changes_are_listed():
    old, new = wrap_field({"enum": [1, 2, 3]}), wrap_field({"enum": [1]}, required=["b"])
    assert len(list_breaking_changes(old, new)) == 3
