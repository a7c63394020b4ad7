from hypothesis import given, settings
from hypothesis import strategies as st

from jp_review.anchors.addresses import Endpoint, Quote, Range
from jp_review.anchors.links import Link, parse_link
from jp_review.core.errors import InvalidInputError

delimiter_texts = st.text(alphabet="@:;.=#%/ab~ é\n", min_size=1)
texts = st.text(min_size=1) | delimiter_texts
quotes = st.builds(Quote, exact=texts, prefix=st.none() | texts, suffix=st.none() | texts)
endpoints = st.builds(Endpoint, entry=texts) | st.builds(
    Endpoint,
    entry=texts,
    pointer=texts,
    quote=st.none() | quotes,
    offset=st.none() | st.integers(0, 10**9),
)


def test_link_uses_documented_format():
    address = Endpoint(entry="p7r2x9m", pointer="/message", quote=Quote(exact="hi", prefix="a"))
    assert (
        str(Link("jp-c17013123456", address)) == "jp://jp-c17013123456#p7r2x9m@/message:t=aGk;p=YQ"
    )


@given(st.none() | endpoints | st.builds(Range, start=endpoints, end=endpoints))
def test_every_address_round_trips(address):
    link = Link("jp-c17013123456", address)
    assert parse_link(str(link)) == link


@settings(max_examples=500)
@given(st.text() | st.text(alphabet="@:;.=#%tpso019ab-_/\ud800").map("jp://jp-c1#".__add__))
def test_parse_link_round_trips_or_raises_invalid_input(text):
    try:
        link = parse_link(text)
    except InvalidInputError as error:
        assert "is not a valid link" in error.message
    else:
        assert parse_link(str(link)) == link
