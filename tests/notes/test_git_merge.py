import json

import pytest

from jp_review.core.errors import InvalidInputError
from jp_review.notes.git_merge import merge_annotations


def encode_file(**notes):
    return json.dumps([{"id": k, "schema_id": "s", "data": v} for k, v in notes.items()]).encode()


def merge_and_decode(*files):
    return {record["id"]: record["data"] for record in json.loads(merge_annotations(*files))}


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        (b"", encode_file(a=1), encode_file(b=2), {"a": 1, "b": 2}),
        (encode_file(a=1), encode_file(a=1), encode_file(a=2), {"a": 2}),
        (encode_file(a=1), encode_file(a=2), encode_file(a=2), {"a": 2}),
        (encode_file(a=1), encode_file(), encode_file(a=1), {}),
        (encode_file(a=1), encode_file(a=1), encode_file(), {}),
        (encode_file(a=1), encode_file(), encode_file(a=2), {"a": 2}),
        (encode_file(a=1), encode_file(a=2), encode_file(), {"a": 2}),
    ],
)
def test_three_way_merge(base, ours, theirs, expected):
    assert merge_and_decode(base, ours, theirs) == expected


def test_split_id_is_deterministic():
    result = merge_and_decode(encode_file(a=1), encode_file(a=2), encode_file(a=3))
    (new_id,) = result.keys() - {"a"}
    assert result == {"a": 2, new_id: 3}
    assert new_id in merge_and_decode(encode_file(a=1), encode_file(a=4), encode_file(a=3))


def test_merge_preserves_unreadable_records_and_exact_numbers():
    theirs = b'[7, {"id": "b", "schema_id": "s", "data": 0.10000000000000000001}]'
    result = merge_annotations(b"", encode_file(a=1), theirs)
    assert b"0.10000000000000000001" in result
    assert 7 in json.loads(result)


def test_merge_rejects_malformed_file():
    with pytest.raises(InvalidInputError, match="their file"):
        merge_annotations(b"", encode_file(a=1), b"[{")


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 1, "b": 2}, {"a": 2, "b": 2}),
        ({"a": 1, "b": 1}, {"b": 1}, {"a": 1, "b": 1, "c": None}, {"b": 1, "c": None}),
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 2, "b": 2}, {"a": 2, "b": 2}),
        ({"g": {"a": 1}}, {"g": {"a": 2}}, {"g": {"a": 1, "b": 2}}, {"g": {"a": 2, "b": 2}}),
        ({"tags": ["x", "y"]}, {"tags": ["y", "z"]}, {"tags": ["x"]}, {"tags": ["z"]}),
        ({"a": 1}, {"a": 1, "tags": ["x"]}, {"a": 1, "tags": ["x"], "b": 1}, None),
        (
            {"a": 1, "tags": ["x", "y"]},
            {"a": 1, "tags": ["x"]},
            {"a": 1, "tags": ["y"]},
            {"a": 1},
        ),
        (
            {"a": 1, "evidence": [{"entry": "e"}]},
            {"a": 1},
            {"a": 1, "evidence": [{"entry": "e"}, {"entry": "f"}]},
            {"a": 1, "evidence": [{"entry": "f"}]},
        ),
    ],
)
def test_edits_of_different_fields_merge(base, ours, theirs, expected):
    for first, second in ((ours, theirs), (theirs, ours)):
        assert merge_and_decode(
            encode_file(a=base), encode_file(a=first), encode_file(a=second)
        ) == {"a": expected or theirs}


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ({"a": 1}, {"a": 2}, {"a": 3}),
        ({"a": 1, "b": 1}, {"b": 1}, {"a": 2, "b": 1}),
        ({"a": [1]}, {"a": [1, 2]}, {"a": [1, 3]}),
        ({"a": 0}, {"a": 1}, {"a": True}),
        # Together, the two removals would leave an empty note.
        ({"a": 1, "b": 1}, {"a": 1}, {"b": 1}),
    ],
)
def test_conflicting_edits_split(base, ours, theirs):
    assert list(
        merge_and_decode(encode_file(a=base), encode_file(a=ours), encode_file(a=theirs)).values()
    ) == [ours, theirs]


def encode_record(schema="s/v1", entry="e", **data):
    record = {"id": "a", "target": {"entry": entry}, "schema_id": f".jp/schemas/{schema}.json"}
    return json.dumps([record | {"data": data}]).encode()


def test_merge_takes_new_target_newest_schema_version_and_exact_numbers():
    ours = encode_record("s/v10", x=0.5, y=1).replace(b"0.5", b"0.10000000000000000001")
    result = merge_annotations(encode_record(y=1), ours, encode_record("s/v9", "f", y=2))
    assert b"0.10000000000000000001" in result
    assert json.loads(result) == json.loads(encode_record("s/v10", "f", x=0.1, y=2))


def test_change_of_schema_conflicts_with_edit():
    result = merge_annotations(
        encode_record(y=1), encode_record("other/v1", y=1), encode_record(y=1, x=2)
    )
    assert len(json.loads(result)) == 2
