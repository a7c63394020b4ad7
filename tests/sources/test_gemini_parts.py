"""Parsing of Gemini's `{role, parts}` content."""

import pytest

from jp_review.sources.readers.gemini_parts import (
    GeminiContentWriter,
    is_gemini_content,
    parse_gemini_usage,
)
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.transcript.token_usage import TokenUsage


def build_transcript(*contents):
    builder = TranscriptBuilder()
    writer = GeminiContentWriter(builder)
    for index, (role, *parts) in enumerate(contents):
        builder.begin_record(index)
        writer.add_content({"role": role, "parts": parts})
    return builder.build_transcript("messages", None)


@pytest.mark.parametrize(
    ("call_key", "result_key", "null_fields"),
    [
        ("functionCall", "functionResponse", {}),
        ("function_call", "function_response", {"text": None, "thought": None, "file_data": None}),
    ],
)
def test_results_without_ids_pair_by_name_and_order(call_key, result_key, null_fields):
    calls = [("get", "a", None), ("put", "b", "call-1"), ("get", "c", None)]
    results = [("put", {"error": "b"}), ("get", {"output": "a"}), ("get", {"result": "c"})]
    transcript = build_transcript(
        ("user", null_fields | {"text": "Go"}),
        (
            "model",
            null_fields | {"text": "Plan", "thought": True},
            *(
                null_fields | {call_key: {"id": i, "name": n, "args": {"k": k}}}
                for n, k, i in calls
            ),
        ),
        ("user", *(null_fields | {result_key: {"name": n, "response": r}} for n, r in results)),
    )
    assert transcript.kinds == ["turn", "user", "reasoning", *["call"] * 3, *["result"] * 3]
    paired_results = [transcript.paired_entries[index] for index in (3, 4, 5)]
    assert [transcript.get_text(index, "/content") for index in paired_results] == ["a", "b", "c"]
    assert list(map(transcript.is_error, paired_results)) == [False, True, False]


def test_media_is_a_placeholder_and_an_unknown_part_is_kept():
    transcript = build_transcript(
        ("user", {"text": "See"}, {"inline_data": {"mime_type": "image/png", "data": "AAAA"}}),
        ("model", {"text": "", "thoughtSignature": "x"}, {"futurePart": {"a": 1}, "text": None}),
    )
    assert transcript.kinds == ["turn", "user", "other"]
    assert transcript.get_text(1, "/content") == "See\n\n[image]"
    assert transcript.entries[2].fields == {"record": {"futurePart": {"a": 1}}}


def test_typed_parts_of_other_apis_are_not_gemini_content():
    assert is_gemini_content({"role": "user", "parts": [{"text": "a"}]})
    assert not is_gemini_content({"role": "user", "parts": [{"type": "text", "text": "a"}]})


@pytest.mark.parametrize(("total", "output"), [(135, 35), (130, 30)])
def test_output_tokens_count_thoughts_once(total, output):
    counts = {"prompt": 100, "cachedContent": 60, "candidates": 30, "thoughts": 5, "total": total}
    metadata = {f"{name}TokenCount": count for name, count in counts.items()}
    assert parse_gemini_usage(metadata) == TokenUsage(40, 60, 0, output)
