"""Schemas as pydantic, Zod and OpenAI's strict mode write them."""

import enum
from typing import Literal

import pydantic
import pytest

from jp_review import InvalidInputError
from jp_review.schemas.compatibility import list_breaking_changes
from jp_review.schemas.schema import Schema
from tests.support.driving import run_app

GRADE = {"type": "string", "enum": ["a", "b"]}
NULL = {"type": "null"}
NULLABLE_VARIANTS = [
    {"anyOf": [GRADE, NULL]},
    {"anyOf": [NULL, {"$ref": "#/$defs/My%20Grade"}]},
    {"oneOf": [{"$ref": "#grade"}, {"const": None}]},
    {"anyOf": [{"anyOf": [{"not": {}}, GRADE]}, NULL]},
    {"anyOf": [{"const": "a"}, {"const": "b"}, NULL]},
    {"enum": ["a", None, "b"]},
    {"type": ["string", "null"], "enum": ["a", "b", None]},
    {"type": ["null", "string"], "enum": ["a", "b"]},
    GRADE | {"nullable": True},
    {"allOf": [{"$ref": "urn:rubric#/$defs/My%20Grade"}], "nullable": True},
]


def build_document(field, grade=GRADE):
    shared = {"My Grade": grade | {"$anchor": "grade", "title": "Grade"}}
    return {"$id": "urn:rubric", "$defs": shared, "properties": {"x": field}, "required": ["x"]}


def build_schema(contents):
    return Schema("s", "s", document=contents)


@pytest.mark.parametrize("variant", NULLABLE_VARIANTS, ids=range(len(NULLABLE_VARIANTS)))
def test_nullable_variants_are_equivalent(variant, workspace, conversation):
    registered = workspace.schemas.register("rubric", build_document(variant))
    (field,) = registered.fields
    assert (field.title, field.nullable, [o.title for o in field.options]) == (
        "x",
        True,
        ["a", "b"],
    )
    assert all(
        list_breaking_changes(registered.rules, build_schema(build_document(other)).rules) == []
        for other in NULLABLE_VARIANTS
    )
    assert list_breaking_changes(registered.rules, build_document(GRADE)) == [
        "x: its type no longer allows null"
    ]
    for value in ("a", None):
        conversation.add({"x": value}, schema="rubric")
    assert workspace.query("SELECT x FROM ann_rubric ORDER BY x").rows == [("a",), (None,)]
    assert workspace.stats()[0].groups[0].counts == {"x": {"a": 1, "b": 0}}
    with pytest.raises(InvalidInputError, match="x: must be one of"):
        conversation.add({"x": "z"}, schema="rubric")


@pytest.mark.parametrize("reference", ["#grade", "#/$defs/My%20Grade", "urn:rubric#grade"])
@pytest.mark.parametrize("keyword", ["allOf", "not", "prefixItems"])
def test_breaking_change_is_detected_through_reference(reference, keyword):
    field = {keyword: {"$ref": reference} if keyword == "not" else [{"$ref": reference}]}
    assert list_breaking_changes(build_document(field), build_document(field)) == []
    assert (
        list_breaking_changes(build_document(field), build_document(field, {"enum": ["a"]})) != []
    )


class Grade(enum.Enum):
    GOOD = "good"
    BAD = "bad"


class Cost(pydantic.BaseModel):
    usd: float | None


class Rubric(pydantic.BaseModel):
    style: Grade
    truth: Grade | None = None
    why: str | None = None
    score: float | None
    flaws: list[Literal["slow", "rude"]] = []
    cost: Cost | None = None


async def test_pydantic_model_works_in_form_and_sql(workspace, conversation, configure, cli):
    workspace.schemas.register("rubric", Rubric.model_json_schema())
    configure('schema = "rubric"')
    async with run_app("last", size=(120, 60)) as driver:
        await driver.press_keys("A")
        assert not any(word in driver.text for word in ("JSON", "null", "Grade"))
        await driver.press_keys("1", "tab", "2", "tab", *"why", "tab", "tab", "2", "enter")
    data = {"style": "good", "truth": "bad", "why": "why", "score": None, "flaws": ["rude"]}
    assert conversation.notes()[0].data == data
    assert cli.json("query", f"SELECT {', '.join(data)} FROM ann_rubric") == [data]
    assert ',"[""rude""]"' in cli("export", "--schema", "rubric", "--to", "csv").out


async def test_form_focuses_first_required_field_and_skips_author(conversation):
    async with run_app("last") as driver:
        await driver.press_keys("S", *"quality", "enter", "A", "2", "tab", "1", "tab", "3", "enter")
    assert conversation.notes()[0].data == {
        "annotator": "me",
        "outcome": "fail",
        "score": 1,
        "note": "3",
    }


@pytest.mark.parametrize(
    ("values", "digits"),
    [
        ([0, 1, 2, 3], {0: 0, 1: 1, 2: 2, 3: 3}),
        (["3", "2", "1"], {3: "3", 2: "2", 1: "1"}),
        ([-1, 0, 1.0, 10, "n/a", None], {0: 0, 1: 1.0, 2: "n/a"}),
        (["0 - none", "1 - some"], {0: "0 - none", 1: "1 - some"}),
        ([0.5, 10, "3d"], {1: 0.5, 2: 10, 3: "3d"}),
    ],
)
def test_digit_keys_map_to_scale_values(values, digits):
    field = build_schema({"properties": {"x": {"enum": values}}}).verdict
    assert {
        digit: field.options[index].value for digit, index in field.indexes_by_digit.items()
    } == digits


async def test_app_accepts_zero_based_scale(workspace, conversation, configure):
    workspace.schemas.register("scale", {"properties": {"x": {"enum": [0, 1, 2, 3]}}})
    configure('schema = "scale"\nconversation_schema = "scale"')
    async with run_app("last") as driver:
        await driver.press_keys("s", "s", "2", "s", "d", "0", "=", "3", "i", "0", "enter")
    assert [note.data["x"] for note in conversation.notes()] == [0, 2, 0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"name": "r", "strict": True, "schema": inner},
        lambda inner: {"type": "json_schema", "json_schema": {"name": "r", "schema": inner}},
        lambda inner: {"type": "function", "function": {"name": "r", "parameters": inner}},
        lambda inner: {"name": "r", "input_schema": inner},
    ],
)
def test_register_unwraps_api_wrapper(workspace, wrap):
    document = build_document(GRADE)
    assert workspace.schemas.register("r", wrap(document)).document == build_document(GRADE)


@pytest.mark.parametrize(
    "empty_schema", [{}, {"title": "x"}, {"verdict": "wrong"}, {"properties": {}}]
)
def test_register_rejects_schema_without_constraints(workspace, empty_schema):
    with pytest.raises(InvalidInputError, match="constrains nothing"):
        workspace.schemas.register("r", empty_schema)


async def test_edit_upgrades_note_to_latest_valid_version(workspace, conversation):
    workspace.schemas.register("r", {"properties": {"x": GRADE}})
    for name in "123":
        conversation.add({"x": "a"}, conversation.entries()[int(name)], schema="r", id=name)
    workspace.schemas.register("r", {"properties": {"x": {"enum": ["a", "b", "c"]}}})
    async with run_app("last") as driver:
        await driver.press_keys("m", "i", "3", "enter", "m", "i", "enter")
    conversation.edit("3", merge={"x": "c"})
    assert [(n.data["x"], n.schema.version) for n in conversation.notes()] == [
        ("c", 2),
        ("a", 1),
        ("c", 2),
    ]


def test_one_of_violation_reports_multiple_matches():
    alternatives = build_schema({"oneOf": [{"required": [name]} for name in "xyz"]})
    assert "matches two" in alternatives.list_violations({"x": 1, "y": 1})[0].message
    assert alternatives.list_violations({})[0].message == "needs x or y or z"


def test_promote_accepts_flags(jp, cli):
    rubric = '{"properties": {"annotator": {"type": "string"}, "a:b": {}}}'
    flags = ("--promote", "annotator:str:identity", "--promote", "a:b:i64:bloom")
    row = cli.json("schema", "register", "r", "--json-schema", rubric, *flags)
    assert (row["identity"], row["promoted"]) == (["annotator"], {"annotator": "str", "a:b": "i64"})


def build_reference_chain(link):
    levels = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(30)}
    return {"$defs": levels | {"d30": GRADE}, "properties": {"x": {"$ref": "#/$defs/d0"}}}


@pytest.mark.parametrize(
    "recursive_schema",
    [
        {"properties": {name: {"$ref": "#"} for name in "abcdef"}},
        build_reference_chain(lambda inner: {"properties": dict.fromkeys("abcdef", inner)}),
        build_reference_chain(lambda inner: {"allOf": [inner, inner]}),
        build_reference_chain(lambda inner: {"anyOf": [inner, inner]}),
    ],
    ids=["itself", "properties", "allOf", "anyOf"],
)
def test_recursive_references_yield_bounded_field_count(workspace, recursive_schema):
    def count_fields(fields):
        return sum(1 + count_fields(field.children) for field in fields)

    assert count_fields(workspace.schemas.register("r", recursive_schema).fields) < 110
    assert workspace.schemas.register("r", recursive_schema | {"title": "Again"}).version == 2


def test_stats_merge_equal_json_values(workspace, conversation, cli):
    workspace.schemas.register("r", {"properties": {"x": {"enum": [1, "1", True]}}}, identity=["x"])
    for value in ("1", "1.0", "1.00", '"1"', "true"):
        cli("add", "last", "--schema", "r", "--data", f'{{"x": {value}}}')
    assert workspace.stats()[0].groups[0].counts["x"] == {"1": 1, '"1"': 1, "true": 1}
