"""The display model of notes: a highlighted span, and a card below it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Row, make_ui_run, truncate_runs
from jp_review.layout.text.wrapping import wrap_text
from jp_review.transcript.spans import Span

_MAX_CARD_ROWS, _MAX_FOCUSED_CARD_ROWS = 2, 12
_MAX_REMARKS_LENGTH = 1500


class NoteCard(NamedTuple):
    tone: str
    """One of the palette's note colours: bad, good, warn, aside or plain."""
    glyph: str
    verdict: str
    remarks: str
    author: str
    is_private: bool = False
    evidence: tuple[str, ...] = ()


class HasCard(Protocol):
    @property
    def card(self) -> NoteCard: ...


class NoteMark:
    """A note's span and its card, which is built lazily as there can be thousands of notes."""

    __slots__ = ("_note", "_rows", "key", "span")

    def __init__(self, key: str, span: Span, note: HasCard) -> None:
        self.key, self.span, self._note = key, span, note
        self._rows: tuple[tuple[int, bool], list[Row]] | None = None

    @property
    def card(self) -> NoteCard:
        return self._note.card

    def get_card_rows(self, width: int, *, is_focused: bool) -> list[Row]:
        if self._rows is None or self._rows[0] != (width, is_focused):
            lines = wrap_text(
                format_card(self.card),
                width,
                hang=2,
                limit=_MAX_FOCUSED_CARD_ROWS if is_focused else _MAX_CARD_ROWS,
            )
            lines += (
                truncate_runs([make_ui_run(f"  ↳ {quote}", "quote")], width)
                for quote in self.card.evidence
            )
            rows = [
                Row(self.span.end.entry, runs, card_key=self.key, card_line=index)
                for index, runs in enumerate(lines)
            ]
            self._rows = (width, is_focused), rows
        return self._rows[1]


class NoteMarkIndex:
    """The marks of a conversation, indexed by entry."""

    def __init__(self, marks: Iterable[NoteMark] = ()) -> None:
        self.ordered = list(marks)
        self._by_entry: defaultdict[int, list[NoteMark]] = defaultdict(list)
        self._multi_entry_marks: list[NoteMark] = []
        self._overlap_cache: dict[int, list[NoteMark]] = {}
        self.end_entries = {point.entry for mark in self.ordered for point in mark.span}
        for mark in self.ordered:
            start, end = mark.span
            (
                self._by_entry[start.entry] if start.entry == end.entry else self._multi_entry_marks
            ).append(mark)

    def get_overlapping(self, entry: int) -> list[NoteMark]:
        """Return the marks whose spans include any part of `entry`."""
        if entry not in self._overlap_cache:
            ranges = [
                m
                for m in self._multi_entry_marks
                if m.span.start.entry <= entry <= m.span.end.entry
            ]
            self._overlap_cache[entry] = ranges + self._by_entry.get(entry, [])
        return self._overlap_cache[entry]


def format_card(card: NoteCard) -> list[tuple[str, str]]:
    """Return the text of `card` as (text, role) pairs."""
    head = f"{card.glyph} {format_single_line(card.verdict, 60)}".rstrip(), f"note.{card.tone}"
    details = (
        (format_single_line(card.remarks, _MAX_REMARKS_LENGTH), "card"),
        (format_single_line(card.author, 40), "muted"),
        ("private" if card.is_private else "", "compacted"),
    )
    pieces = [head]
    for piece in filter(lambda piece: piece[0], details):
        pieces += [(" · " if card.verdict or len(pieces) > 1 else " ", "marker"), piece]
    return pieces
