import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jp_review import InvalidInputError, Target
from jp_review.core.matching import fold_text
from jp_review.core.text import find_cluster_range
from jp_review.layout.page.search import SearchIndex, SearchQuery
from jp_review.layout.text.documents import Document
from jp_review.layout.text.highlighting import Highlighter
from jp_review.layout.text.segmentation import find_sentences
from jp_review.layout.text.wrapping import build_runs
from jp_review.transcript.spans import get_span_text
from tests.support.jp import build_transcript, make_assistant_message


@pytest.mark.parametrize(
    ("stored", "query_text"),
    [
        ("re\u0301sume\u0301", "résumé"),
        ("résumé", "re\u0301sume\u0301"),
        ("\u1112\u1161\u11ab", "한"),
        ("İstanbul", "istanbul"),
        ("ISPARTA", "ısparta"),
        ("Straße", "strasse"),
        ("ΟΔΟΣ", "οδος"),
        ("10\xa0km", "10 km"),
        ("two\n  lines", "two lines"),
        ("error\x1b[0m: boom", "error: boom"),
        ("a\x1b[31mb", "a␛b"),
        ("a\u202eb", "a‹202E›b"),
    ],
    ids=ascii,
)
def test_search_grep_and_quote_match_normalized_text(jp, workspace, stored, query_text):
    entry = make_assistant_message(f"e\u0301 ({stored})")
    transcript = build_transcript(entry)
    search_index, query = SearchIndex(transcript), SearchQuery(query_text)
    assert [get_span_text(transcript, hit) for hit in search_index.find_hits(query, 0)] == [stored]
    assert search_index.count_hits(query, 0) == 1
    conversation = workspace.conversation(jp.create_conversation([entry]).id)
    assert [hit.match for hit in conversation.grep(query_text, ignore_case=True)] == [stored]
    if stored == stored.lower():
        assert conversation.text_at(Target(quote=query_text)) == stored


@pytest.mark.parametrize(
    "pattern", ["a{99999999999}", "(a{999}){999}", r"(x+x+)+y\b(?!)|(x|xx)+z$"]
)
def test_grep_rejects_catastrophic_pattern(jp, workspace, pattern):
    jp.create_conversation([make_assistant_message("x" * 5000 + "!y z!")])
    with pytest.raises(InvalidInputError, match=r"repeat|too long"):
        list(workspace.grep(pattern))


def test_nested_quantifier_matches_or_times_out(jp, cli):
    jp.create_conversation([make_assistant_message("some words " * 30 + "! 1 failed")])
    try:
        assert cli.json("grep", r"(\w+\s?)+failed")[0]["match"] == "1 failed"
    except AssertionError as error:
        assert "takes too long" in str(error)


@pytest.mark.parametrize(
    "expected",
    [
        ["यह पहला वाक्य है।", "यह दूसरा वाक्य है।"],
        ["هل هذا صحيح؟", "نعم۔", "شكرا"],
        ["Սա է։", "Այո։"],
        ["ሰላም።", "ደህና።"],
        ["Это, т. е. то.", "Второе."],
        ["„Ja.“", "«Non.»", "Is it?", "yes, e.g. `a. B` in f!() or a.B v1.2."],
    ],
)
def test_sentence_splitting_supports_non_latin_scripts(expected):
    document = Document(" ".join(expected), "markdown", Highlighter())
    assert [document.text[start:end] for start, end in find_sentences(document, 0)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("对。「是！」好.行", ["对。", "「是！」", "好.", "行"]),
        (r"| a \| b |日本|", [r"a \| b", "日本"]),
    ],
)
def test_sentence_splitting_handles_cjk_and_tables(text, expected):
    document = Document(text, "markdown", Highlighter())
    assert [text[start:end] for start, end in find_sentences(document, 0)] == expected


CLUSTER_FRAGMENTS = [
    *"a é\u0301\u200d\ufe0f↔©🇩🇪👩\u0600क्षि\u1112\u1161\t\r|",
    "\x1b[31m",
    "\x1b",
    "\U0001f3fd",
]


@given(st.lists(st.sampled_from(CLUSTER_FRAGMENTS), max_size=12).map("".join))
def test_wrapping_and_selection_use_same_cluster_boundaries(text):
    for run in build_runs(text, 0, len(text), [], ""):
        for offset in range(run.start, run.end):
            expected = (run.start, run.end) if run.is_cluster else (offset, offset + 1)
            assert find_cluster_range(text, offset) == expected


@given(
    st.text(
        "aiIE —→é\u0301\u0307\u0338ıİßΣ\xa0\u2003\u212b\u1112\u1161\u11ab\u09c7\u09be", max_size=8
    )
)
def test_fold_matches_reference_implementation(text):
    spaced = text.replace("\xa0", " ").replace("\u2003", " ")
    expected = unicodedata.normalize("NFC", spaced).casefold()
    assert fold_text(text) == expected.replace("i\u0307", "i").replace("ı", "i")
