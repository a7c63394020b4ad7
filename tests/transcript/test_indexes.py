"""Word indexes may return false positives, but never false negatives."""

from hypothesis import given
from hypothesis import strategies as st

from jp_review.transcript.word_index import WordIndex

TEXTS = st.lists(st.text("abÉ1 \n", max_size=12), max_size=50)


@given(TEXTS, st.text("abÉ1 \n", min_size=1, max_size=6).filter(str.strip))
def test_word_index_has_no_false_negatives(texts, quote):
    expected = {entry for entry, text in enumerate(texts) if quote in text}
    assert expected <= WordIndex(texts).find_candidates(quote)
