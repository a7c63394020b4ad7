import hashlib

import pytest

from jp_review.core.errors import InvalidInputError, NotFoundError
from jp_review.sources.jp.blocks import EventBlock
from jp_review.sources.jp.models import ModelTimeline
from jp_review.transcript.summaries import summarize_entry
from tests.support.jp import (
    build_transcript,
    encode_base64,
    make_assistant_message,
    make_config_delta,
    make_model_config,
    make_tool_call,
    make_tool_result,
    make_turn_start,
    make_user_message,
)


@pytest.mark.parametrize(
    ("stored", "decoded"),
    [
        ("aGVsbG8=", "hello"),
        ("QR==", "QR=="),
        ("aGVsbG8", "aGVsbG8"),
        ("/w==", "/w=="),
        ("test", "test"),
        ("two words", "two words"),
        ("é", "é"),
        ("", ""),
        ("QUJD=", "QUJD="),
        ("aGk=\n", "aGk=\n"),
    ],
)
def test_only_canonical_base64_of_utf8_is_decoded(stored, decoded):
    transcript = build_transcript({"type": "tool_call_response", "id": "c", "content": stored})
    assert transcript.get_text(0, "/content") == decoded


def test_base64_is_decoded_only_in_argument_and_metadata_values():
    nested = {"type": "tool_call_request", "arguments": {"aGk=": [{"a/b": encode_base64("deep")}]}}
    transcript = build_transcript(
        nested, make_assistant_message("aGk=") | {"metadata": {"k": encode_base64("meta")}}
    )
    assert transcript.decode_entry(0).content == {"/arguments/aGk=/0/a~1b": "deep"}
    assert (transcript.get_text(1, "/message"), transcript.get_text(1, "/metadata/k")) == (
        "aGk=",
        "meta",
    )


def test_results_pair_with_latest_call_batch_in_order():
    transcript = build_transcript(
        *(
            make_tool_call("interrupted"),
            make_user_message("go on"),
            make_tool_call("read"),
            make_tool_call("test"),
            make_tool_call("c", id="x"),
        ),
        *(make_tool_result(text) for text in "1234"),
    )
    assert [transcript.get_tool_name(i) for i in (5, 6, 7, 8)] == [
        "read",
        "test",
        "interrupted",
        None,
    ]


@pytest.mark.parametrize(
    ("entries", "turns"),
    [
        (
            [
                make_config_delta({}),
                make_turn_start(),
                make_user_message("a"),
                make_turn_start(),
                make_user_message("b"),
            ],
            [1, 1, 1, 2, 2],
        ),
        ([make_user_message("a"), make_assistant_message("b"), make_user_message("c")], [1, 1, 1]),
        ([make_user_message("a"), make_turn_start(), make_user_message("b")], [1, 2, 2]),
        ([{"type": "novel"}, make_turn_start(), make_turn_start()], [1, 1, 2]),
    ],
)
def test_entries_get_expected_turn_numbers(entries, turns):
    transcript = build_transcript(*entries)
    assert [transcript.get_turn_number(i) for i in range(len(transcript))] == turns


def test_model_tracks_deltas_aliases_unsets_and_resets():
    aliases = {"providers": {"llm": {"aliases": {"fast": {"provider": "q", "name": "quick"}}}}}
    transcript = build_transcript(
        make_user_message("a"),
        make_config_delta({"assistant": {"model": {"id": {"name": "two"}}}}),
        {"type": "config_delta", "assistant": {"model": {"id": "fast"}}},
        make_config_delta({}) | {"unsets": ["assistant.model.id.provider"]},
        {"type": "config_delta", "op": "reset"},
    )
    models = ModelTimeline(transcript, make_model_config("one") | aliases)
    assert list(map(models.get_model_at, range(5))) == [
        "test/one",
        "test/two",
        "q/quick",
        "quick",
        None,
    ]


def test_every_entry_kind_has_summary():
    transcript = build_transcript(
        make_config_delta(make_model_config("x")),
        make_tool_call("edit", path="a.rs", force=True),
        make_tool_result("```diff\n--- a\n+++ b\n@@ -1 +1,2 @@\n-x\n+y\n+z\n```"),
        {"type": "inquiry_request", "id": "q", "question": {"text": "Apply?\n\nthe patch"}},
        {"type": "inquiry_response", "id": "q", "outcome": "cancelled", "reason": "no"},
        make_config_delta(make_model_config("y")) | {"unsets": ["style"]},
        {"type": "compaction", "from_turn": 0, "to_turn": 2, "summary": {"summary": "So far"}},
        {"type": "chat_response", "data": {"score": 3}},
        {"type": "chat_response"},
        {"type": "from_the_future", "mood": "calm"},
    )
    assert [str(summarize_entry(transcript, i)) for i in range(len(transcript))] == [
        "Starting configuration",
        "edit · a.rs · force=true",
        "edit · a.rs · --- a +++ b @@ -1 +1,2 @@ -x +y +z",
        "Question · Apply?",
        "Answer · cancelled",
        "Configuration · assistant.model.id, unset style",
        "Compaction · turns 1–3 · So far",
        'Assistant · {"data":{"score":3}}',
        "Assistant",
        "from_the_future · calm",
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'[\n{"type": "x", "a": "\\udc00 and more"}]', r"line 2, column \d+: .*surrogate"),
        (b'[\n{"type": "x",\n"a": "cut', r"line 3, column 10: the JSON is cut off"),
        (b'[\n{"type": "\xff"}]', r"line 2, column 11: not UTF-8"),
        (b"[\n<<<<<<< HEAD\n]", r"line 2, column 1: git conflict markers"),
        (b"{}", r"line 1, column 1: expected array, got object"),
        (b'[{"type": "x"}, 3]', r"entry 2"),
        pytest.param(b"[" * 2_000_000, r"nested too deeply", id="deep"),
    ],
)
def test_invalid_stream_error_reports_position(data, message):
    with pytest.raises(InvalidInputError, match=f"events.json.*{message}"):
        EventBlock.from_bytes(data)


def test_derived_id_matches_documented_algorithm():
    digest = hashlib.sha256(b"tool_call_request\n1775840400500000000\nc1\n").digest()
    derived = build_transcript(make_tool_call()).ids.get_id(0)
    assert int(derived, 36) == int.from_bytes(digest[:8]) % 36**7
    assert len(derived) == 7


def test_derived_id_ignores_timestamp_format_and_content():
    first = build_transcript(make_assistant_message("a") | {"timestamp": "2026-04-10 17:04:20.5"})
    second = build_transcript(
        make_assistant_message("b") | {"timestamp": "2026-04-10T19:04:20.500+02:00"}
    )
    assert first.ids.get_id(0) == second.ids.get_id(0)


def build_colliding_entries(*texts):
    return build_transcript(
        *(make_assistant_message(text) | {"timestamp": "2026-04-10 17:04:20.5"} for text in texts)
    )


@pytest.mark.parametrize(
    ("before", "index", "after", "expected"),
    [
        ("ab", 1, "ab", 1),
        ("ab", 1, "ba", 0),
        ("ab", 1, "b", 0),
        ("ab", 1, "cab", 2),
        ("ab", 1, "ac", None),
        ("ab", 1, "a", None),
        ("aa", 1, "aa", 1),
        ("aa", 1, "a", None),
        ("aa", 0, "aaa", None),
        ("a", 0, "ba", None),
    ],
)
def test_colliding_id_resolves_exactly_or_raises(before, index, after, expected):
    name = build_colliding_entries(*before).ids.get_id(index)
    if expected is None:
        with pytest.raises(NotFoundError):
            build_colliding_entries(*after).ids.find_index(name)
    else:
        assert build_colliding_entries(*after).ids.find_index(name) == expected


def test_colliding_id_resolves_by_ordinal_suffix():
    stem = build_colliding_entries("a").ids.get_id(0)
    assert build_colliding_entries("a", "b").ids.find_index(f"{stem}~2of2") == 1
