import pytest
from msgspec import to_builtins

from jp_review.anchors.addresses import Endpoint, Quote, Range
from jp_review.anchors.resolution import build_address, resolve_address
from jp_review.anchors.targets import Target
from jp_review.core.errors import ReviewError, UnresolvedError
from jp_review.transcript.spans import Span, get_span_text
from tests.support.jp import SAMPLE_ENTRIES, build_transcript, make_assistant_message


def build_message(text):
    return build_transcript(make_assistant_message(text) | {"event_id": "e"})


def build_endpoint(exact, offset=None, **context):
    return Endpoint(
        entry="e", pointer="/message", quote=Quote(exact=exact, **context), offset=offset
    )


@pytest.mark.parametrize(
    ("text", "address", "start"),
    [
        ("one two", build_endpoint("two"), 4),
        ("ab ab", build_endpoint("ab", prefix=" "), 3),
        ("ab ab", build_endpoint("ab", suffix=" "), 0),
        ("ab ab ab", build_endpoint("ab", offset=4), 3),
        ("one two", build_endpoint("two", offset=0), 4),
        ("one two", Endpoint(entry="e", pointer="/message", offset=7), 7),
    ],
)
def test_resolve_returns_start_offset(text, address, start):
    assert resolve_address(build_message(text), address).start.offset == start


@pytest.mark.parametrize(
    ("text", "address", "reason"),
    [
        ("aaa", build_endpoint("aa"), "several places"),
        ("cafe\u0301", build_endpoint("café"), "quoted text has changed"),
        ("one two", build_endpoint("three", offset=4), "quoted text has changed"),
        ("one two", build_endpoint("two", prefix="zero "), "around the quote"),
        ("one", Endpoint(entry="e", pointer="/message", offset=4), "past the end"),
        ("one", Endpoint(entry="e", pointer="/nothing"), "no text at"),
        ("one", Endpoint(entry="f"), "no entry has"),
        ("one two", Range(start=build_endpoint("two"), end=build_endpoint("one")), "ends before"),
    ],
)
def test_resolve_raises_with_reason(text, address, reason):
    with pytest.raises(UnresolvedError, match=reason):
        resolve_address(build_message(text), address)


def test_unique_quote_has_no_context():
    address = build_address(build_message("one two three"), Span.from_offsets(0, "/message", 4, 7))
    assert to_builtins(address) == {"entry": "e", "pointer": "/message", "quote": {"exact": "two"}}


def test_changed_quote_does_not_resolve_to_duplicate():
    address = build_address(
        build_message("a red door and a red car"), Span.from_offsets(0, "/message", 17, 20)
    )
    with pytest.raises(UnresolvedError):
        resolve_address(build_message("a red door and a blue car"), address)


def test_address_round_trips_among_identical_lines():
    text, span = "same line\n" * 500, Span.from_offsets(0, "/message", 2990, 2999)
    assert resolve_address(build_message(text), build_address(build_message(text), span)) == span


@pytest.mark.parametrize(
    ("target", "text"),
    [
        (Target(quote="all tests pass"), "all tests pass"),
        (Target(quote="line.  It\u00a0is"), "line.\n\nIt is"),
        (Target(quote="red", occurrence=2, entry="@6"), "red"),
        (Target(entry="@4", pointer="/arguments/package"), "parser"),
        (Target(entry="@4"), "parser\n\ntables"),
        (Target(range="@8..@9"), "Show me the failure.\n\nsrc/table.rs"),
        (Target(range="2026-04-10T17:00:09Z..2026-04-10T17:00:10Z"), "No such pattern: zebra"),
        (Target(range="1775840410000000000..1775840411000000000"), "That did not work."),
        (
            Target(turn=2),
            "Show me the failure.\n\nsrc/table.rs\n\nNo such pattern: zebra\n\nThat did not work.",
        ),
    ],
)
def test_target_selects_expected_text(target, text):
    transcript = build_transcript(*SAMPLE_ENTRIES)
    assert get_span_text(transcript, target.locate_span(transcript)) == text


def test_quote_matches_other_normalization_form():
    transcript = build_message("un cafe\u0301 noir")
    assert (
        get_span_text(transcript, Target(quote="café noir").locate_span(transcript))
        == "cafe\u0301 noir"
    )


def test_quote_expands_to_grapheme_cluster():
    transcript = build_message("go 👨‍👩‍👧 now")
    assert get_span_text(transcript, Target(quote="👩").locate_span(transcript)) == "👨‍👩‍👧"


def test_ambiguous_quote_lists_overlapping_matches():
    with pytest.raises(ReviewError, match=r"(?s)occurs 2 times.*1\. @1 /message  «aa»a.*2\. "):
        Target(quote="aa").locate_span(build_message("aaa"))
