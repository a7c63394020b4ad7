"""Segmentation of a document into words, sentences and paragraphs."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from jp_review.core.text import COLOUR_CODE, compile_unicode_pattern, expand_to_clusters
from jp_review.layout.text.documents import Document
from jp_review.layout.text.markdown import find_cell_separators, find_content_start

_HAN = r"\p{Han}"
_KANA = r"\p{Hiragana}", r"\p{Katakana}"
_WORD = (
    rf"(?V1){COLOUR_CODE}(*SKIP)(*FAIL)"
    + "".join(rf"|(?:(?={script})\X)+" for script in (_HAN, *_KANA))
    + rf"|(?:(?=[\w--[{_HAN}{''.join(_KANA)}]])\X)+|(?:(?=[^\w\s])(?!{COLOUR_CODE})\X)+"
)
_TERMINATOR = r"[\p{SB=STerm}\p{SB=ATerm}…]"
_CLOSERS = r"(?:[\p{Pe}\p{Pf}\"'*_]|\p{Pi}(?=\s|\Z))*+"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
# Unicode's sentence boundaries (UAX #29), tailored for technical text: code and abbreviations
# contain none, and ASCII punctuation must precede a space, so that `a.B` and `f!()` are not split.
_SENTENCE_END = (
    r"`[^`\n]{1,200}`"
    r"|\b(?:e\.g|i\.e|vs|cf|approx|Mr|Mrs|Ms|Dr|\p{Lu})\.(?=\s)"
    r"|(?P<end>[\x85\u2028\u2029]"
    rf"|{_TERMINATOR}++(?<=[.…．]){_CLOSERS}(?=\s++(?!\p{{SB=Lower}})|\s+[a-z]+[_(.:/]|{_UNSPACED})"
    rf"|{_TERMINATOR}++(?<=[!?]){_CLOSERS}(?=\s|{_UNSPACED})"
    rf"|{_TERMINATOR}++(?<![.…．!?]){_CLOSERS}(?!\s*\p{{SB=SContinue}}))"
)
# A hard-wrapped paragraph continues in the next line if this one ends mid-sentence.
_SOFT_BREAK = (
    rf"(?!{_TERMINATOR})[^\s:;|]\r?\n[ \t]*(?:[\p{{Ll}}\p{{Lo}}(`]|\p{{Lu}}\p{{Ll}}*,? \p{{Ll}})"
)
_MIN_SOFT_BREAK_COLUMN = 50
_MAX_JOINED_LINES = 40


class TextRange(NamedTuple):
    start: int
    end: int


def find_words(document: Document, block: int) -> list[TextRange]:
    start, end, _ = document.get_bounds(block)
    matches = compile_unicode_pattern(_WORD).finditer(document.text[start:end])
    return [TextRange(start + word.start(), start + word.end()) for word in matches]


def find_sentences(document: Document, block: int) -> list[TextRange]:
    """Return the sentences that overlap `block`. A code line or a table cell is one sentence."""
    text, (start, end, _) = document.text, document.get_bounds(block)
    if not document.is_prose(start):
        fence = document.find_fence(start)
        return (
            []
            if fence and start not in fence.body
            else list(_iter_trimmed_ranges(text, [start, end]))
        )
    if text.startswith("|", find_content_start(text, start, end)):
        pipes = find_cell_separators(text, start, end)
        cells = (
            *_iter_trimmed_ranges(text, [left + 1, right])
            for left, right in pairwise([*pipes, end])
        )
        return [cell for cell in cells if text[cell.start : cell.end].strip("-:")]
    first = last = block
    while block - first < _MAX_JOINED_LINES and first and _has_continuation(document, first - 1):
        first -= 1
    while last - block < _MAX_JOINED_LINES and _has_continuation(document, last):
        last += 1
    low, high = (
        find_content_start(text, *document.get_bounds(first)[:2]),
        document.get_bounds(last)[1],
    )
    ends = (
        match.end()
        for match in compile_unicode_pattern(_SENTENCE_END).finditer(text, low, high)
        if match["end"]
    )
    return [
        s for s in _iter_trimmed_ranges(text, [low, *ends, high]) if s.start < end and s.end > start
    ]


def _has_continuation(document: Document, block: int) -> bool:
    """Return whether `block` ends in a sentence that continues in the next block."""
    start, end, stop = document.get_bounds(block)
    return (
        end - start >= _MIN_SOFT_BREAK_COLUMN
        and not document.text.startswith("#", start)
        and bool(compile_unicode_pattern(_SOFT_BREAK).match(document.text, end - 1))
        and document.is_prose(start)
        and document.is_prose(stop)
    )


def _iter_trimmed_ranges(text: str, offsets: list[int]) -> Iterator[TextRange]:
    """Yield the non-blank ranges between consecutive `offsets`, without outer whitespace."""
    for start, end in pairwise(offsets):
        piece = text[start:end]
        if stripped := piece.strip():
            start += len(piece) - len(piece.lstrip())
            yield TextRange(*expand_to_clusters(text, start, start + len(stripped)))


def find_paragraphs(document: Document, block: int) -> list[TextRange]:
    """Return the paragraph that contains `block` as a list, which is empty for a blank block."""
    text, (start, end, _) = document.text, document.get_bounds(block)
    if not text[start:end].strip():
        return []
    gaps = document.paragraph_gaps
    index = bisect_right(gaps, start, key=lambda gap: gap[0])
    low = gaps[index - 1][1] if index else 0
    high = gaps[index][0] if index < len(gaps) else len(text)
    return list(_iter_trimmed_ranges(text, [low, high]))
