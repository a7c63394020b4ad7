import random

import pytest

from jp_review.transcript.alignment import SIDES, Alignment
from tests.support.jp import (
    build_transcript,
    make_assistant_message,
    make_tool_call,
    make_tool_result,
)


def align_calls(first, second):
    """Align two lists of calls, each a tool's one-letter name followed by its argument."""
    return Alignment(
        *(
            build_transcript(*(make_tool_call(c[0], f"c{i}", x=c[1:]) for i, c in enumerate(calls)))
            for calls in (first, second)
        )
    )


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a1 b1", "a1 b1", []),
        ("", "", []),
        ("a1", "", [((0, None), "unpaired")]),
        ("a1 b1 c1", "a1 b2 c1", [((1, 1), "content")]),
        ("a1 c1", "a1 b1 c1", [((None, 1), "unpaired")]),
        ("a1 c1", "b1 c1", [((0, 0), "name")]),
        ("a1 c1", "a1 b1 c2", [((None, 1), "unpaired"), ((1, 2), "content")]),
        ("a1 a1", "a1 a1 a1", [((None, 2), "unpaired")]),
    ],
)
def test_differences(first, second, expected):
    assert align_calls(first.split(), second.split()).differences == expected


def test_every_call_is_paired_once_and_first_difference_ends_common_prefix():
    rng = random.Random(1)
    for _ in range(100):
        calls = [rng.choices(["a1", "a2", "b1", "c1"], k=rng.randrange(9)) for _ in SIDES]
        pairs = align_calls(*calls).pairs
        for side in SIDES:
            entries = [pair.entries[side] for pair in pairs if pair.entries[side] is not None]
            assert entries == list(range(len(calls[side])))
        expected = [a == b for a, b in zip(*calls, strict=False)]
        actual = [pair.relation == "same" for pair in pairs]
        assert [*actual, False].index(False) == [*expected, False].index(False)


def test_call_id_key_order_and_number_format_do_not_differ():
    calls = make_tool_call(id="x", a=1, b="t"), make_tool_call(id="y", b="t", a=1.0)
    assert Alignment(*map(build_transcript, calls)).differences == []


def test_text_differs_only_if_no_call_does():
    def build_trial(greeting, argument, result):
        call = make_tool_call(x=argument)
        return build_transcript(make_assistant_message(greeting), call, make_tool_result(result))

    first = build_trial("Hi", 1, "yes")
    assert Alignment(first, build_trial("Hello", 2, "no")).differences == [((1, 1), "content")]
    differences = Alignment(first, build_trial("Hello", 1, "no")).differences
    assert [pair.entries for pair in differences] == [(0, 0), (2, 2)]


def test_compare_fields_marks_words_and_values():
    first = make_tool_call(command="git push origin main", count=1, same="x", flag=True, extra="ab")
    second = make_tool_call(command="git push origin next", count=2, same="x", flag=1)
    alignment = Alignment(build_transcript(first), build_transcript(second))
    assert alignment.compare_fields(alignment.differences[0], 0) == {
        "/arguments/command": [(16, 20)],
        "/arguments/count": [],
        "/arguments/flag": [],
        "/arguments/extra": [(0, 2)],
    }


def test_adjacent_difference_includes_calls_of_the_other_side():
    alignment = align_calls(["a1", "c1", "d1"], ["a1", "b1", "c1", "d2"])
    unpaired, changed = alignment.differences
    assert alignment.find_nearest_entry(unpaired, 0) == 1
    following = [alignment.find_adjacent_difference(0, entry, 1) for entry in range(3)]
    preceding = [alignment.find_adjacent_difference(0, entry, -1) for entry in range(3)]
    assert (following, preceding) == ([unpaired, changed, None], [None, unpaired, unpaired])
