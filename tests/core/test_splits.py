import pytest

from jp_review.core.splits import get_split


# The first byte of each SHA-256, from `sha256sum`: 5f, 6b, d4, 4e, b7, 4a and e3.
@pytest.mark.parametrize(
    ("task", "expected"),
    {
        "0": "dev", "1": "dev", "2": "test", "3": "dev", "airline-7": "test", "é": "dev", "": "test"
    }.items(),
)  # fmt: skip
def test_split_is_fixed(task, expected):
    assert get_split(task) == expected


def test_splits_are_balanced_for_sequential_ids_with_lone_surrogates():
    assert 950 < [get_split(f"\ud800{number}") for number in range(2000)].count("dev") < 1050
