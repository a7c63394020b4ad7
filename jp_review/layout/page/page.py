"""A transcript as a sequence of rows, which are laid out lazily."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jp_review.core.text import find_cluster_range
from jp_review.layout.page.differences import DifferenceMarks
from jp_review.layout.page.entries import EntryLayout, LayoutKey
from jp_review.layout.page.folds import Fold, FoldState
from jp_review.layout.page.grouping import EntryGrouping
from jp_review.layout.page.note_cards import NoteMark, NoteMarkIndex
from jp_review.layout.text.highlighting import Highlighter
from jp_review.layout.text.runs import DisplayReplacement, Row, Run
from jp_review.transcript.entries import TOOL_NAME_POINTER
from jp_review.transcript.spans import Point, Span, compute_point_key
from jp_review.transcript.transcript import Transcript
lazy from jp_review.transcript.alignment import FieldRanges

_MAX_CACHED_LAYOUTS = 150
_MAX_LOOKBEHIND = 200
_MAX_CACHED_CARD_ENTRIES = 64

type IntroLine = Callable[[int], list[Run]]
"""Renders one row above the first entry, for a given width."""


class RowAddress(NamedTuple):
    """A row's address. There are no row numbers: the total height is never computed."""

    entry: int
    part: int
    block: int
    row: int


class Page:
    def __init__(self, transcript: Transcript, width: int = 80) -> None:
        self.transcript = transcript
        self.width = width
        self.spare_width = 0
        """Cells to the right of the text, which a table may use."""
        self.folds = FoldState()
        self.marks = NoteMarkIndex()
        self.differences: DifferenceMarks | None = None
        self.focused_key: str | None = None
        self.first_new_entry: int | None = None
        self.intro: Sequence[IntroLine] = ()
        """The rows above the first entry. The cursor skips them."""
        self._intro_cache: tuple[object, list[Row]] = None, []
        self._named_calls: set[str] = set()
        """The call IDs whose tool name has a row of its own, so that it can be selected."""
        self.highlighter = Highlighter()
        self._layouts: dict[int, EntryLayout] = {}
        self._cards: dict[int, tuple[object, Mapping[tuple[int, int] | None, list[Row]]]] = {}
        """By entry: the cache key of its cards, and the card rows below each (part, block)."""
        self._grouping = EntryGrouping(transcript, self.folds, self.marks)

    @property
    def grouping(self) -> EntryGrouping:
        cached = self._grouping
        if cached.transcript is not self.transcript or cached.marks is not self.marks:
            self._grouping = EntryGrouping(self.transcript, self.folds, self.marks)
        return self._grouping

    def clear_layout_cache(self) -> None:
        self._layouts, self._cards = {}, {}

    @property
    def focused_span(self) -> Span | None:
        """The span of the focused note, or None if no note on the page has the focus."""
        if not self.focused_key:
            return None
        return next(
            (mark.span for mark in self.marks.ordered if mark.key == self.focused_key), None
        )

    def get_differing_fields(self, entry: int) -> FieldRanges | None:
        """Return None if `entry` does not differ, or the marks are for an earlier transcript."""
        marks = self.differences
        return marks.get_fields(entry) if marks and marks.transcript is self.transcript else None

    def get_fold(self, entry: int) -> Fold:
        return self.grouping.get_fold(entry)

    def get_layout(self, entry: int) -> EntryLayout:
        """Return the cached layout of `entry`, rebuilding it if its `LayoutKey` has changed."""
        fold = self.get_fold(entry)
        mark_count = self._count_marks(entry) if fold == "folded" else 0
        badge = f"✎ {mark_count}" if mark_count else ""
        grouping, above = self.grouping, max(0, entry - 1)
        while above and entry - above < _MAX_LOOKBEHIND and grouping.is_hidden(above):
            above -= 1
        follows_open = self.get_fold(above) != "folded" or self.transcript.kinds[above] == "turn"
        is_new = self.first_new_entry is not None and above < self.first_new_entry <= entry
        calls = grouping.get_collapsed_calls(entry)
        shows_name = bool(self._named_calls) and self._get_call_id(entry) in self._named_calls
        differing = frozenset(self.get_differing_fields(entry) or ())
        key = LayoutKey(
            fold,
            self.width,
            badge,
            is_new,
            follows_open,
            self.spare_width,
            calls,
            shows_name,
            differing,
        )
        layout = self._layouts.get(entry)
        if layout is None or layout.key != key:
            if len(self._layouts) > _MAX_CACHED_LAYOUTS:
                self.clear_layout_cache()
            layout = self._layouts[entry] = EntryLayout(
                self.transcript, entry, key, self.highlighter
            )
        return layout

    def _count_marks(self, entry: int) -> int:
        """Count the marks that start or end in `entry`."""
        marks = self.marks.get_overlapping(entry)
        return sum(entry in (m.span.start.entry, m.span.end.entry) for m in marks) if marks else 0

    def locate_point(self, point: Point) -> RowAddress:
        """Return the address of the row that shows `point`, or represents it if it is hidden."""
        if (entry := self.grouping.get_representative(point.entry)) != point.entry:
            point = Point(entry)
        layout = self.get_layout(point.entry)
        part = block = 0
        if (field := layout.get_field(point.pointer)) is not None:
            part, block = (
                layout.part_indexes[point.pointer or ""],
                field.find_block(point.offset or 0),
            )
        rows = self._get_block_rows(layout, RowAddress(point.entry, part, block, 0))
        stops = [i for i, row in enumerate(rows) if row.point is not None]
        if not stops:
            return self.locate_point(Point(point.entry, next(iter(layout.part_indexes)), 0))
        row = next((i for i in stops if rows[i].contains_offset(point.offset or 0)), stops[-1])
        return RowAddress(point.entry, part, block, row)

    def get_row(self, address: RowAddress) -> Row:
        return self._get_block_rows(self.get_layout(address.entry), address)[address.row]

    def resolve_cursor_point(self, point: Point) -> Point:
        """Return the valid cursor position for `point`: its unit, or its representative row."""
        row = self.get_row(self.locate_point(point))
        if point.pointer is not None and self.is_visible(point):
            return point._replace(offset=point.offset and self.get_unit_at(point).start)
        return row.get_point_at(0) if row.point and row.pointer else row.point or point

    def get_unit_at(self, point: Point) -> DisplayReplacement:
        """Return the range that is displayed as one character at `point`, which is in a field."""
        assert point.pointer is not None
        field = self.get_layout(point.entry).get_field(point.pointer)
        if field is not None:
            return field.document.get_unit_at(point.offset or 0)
        text = self.transcript.get_text(point.entry, point.pointer)
        start, end = find_cluster_range(text, point.offset or 0)
        return DisplayReplacement(start, end, text[start:end])

    def expand_to_units(self, span: Span) -> Span:
        """Return `span` expanded so that it does not split an escape shown as one character."""
        start, end = span
        if start.offset is not None:
            start = start._replace(offset=self.get_unit_at(start).start)
        if end.offset:
            end = end._replace(offset=self.get_unit_at(end._replace(offset=end.offset - 1)).end)
        return Span(start, end)

    def find_mark_key(self, point: Point) -> str | None:
        """Return the key of the innermost note whose quote contains `point`."""
        point_rank, quotes = compute_point_key(self.transcript, point), []
        for mark in self.marks.get_overlapping(point.entry):
            if mark.span.start.offset is not None:
                start = compute_point_key(self.transcript, mark.span.start)
                if (
                    start
                    <= point_rank
                    < compute_point_key(self.transcript, mark.span.end, end=True)
                ):
                    quotes.append((start, mark.key))
        return max(quotes)[1] if quotes else None

    def is_visible(self, point: Point) -> bool:
        """Return whether the page displays `point`, regardless of the scroll position."""
        if self.grouping.is_hidden(point.entry):
            return False
        if point.pointer is None:
            return True
        is_on_a_row = self.get_row(self.locate_point(point)).pointer == point.pointer
        return is_on_a_row and (point.offset is None or bool(self.get_unit_at(point).text))

    def reveal_point(self, point: Point) -> None:
        """Unfold the entry of `point` as far as is needed to display it."""
        self.reveal_tool_name(point)
        for fold in ("open", "raw"):
            if not self.is_visible(point):
                self.folds.overrides[point.entry] = fold

    def reveal_tool_name(self, point: Point) -> None:
        """If `point` is in a call's tool name, show that as a field while the call is open."""
        if point.pointer == TOOL_NAME_POINTER and (call_id := self._get_call_id(point.entry)):
            self._named_calls.add(call_id)

    def _get_call_id(self, entry: int) -> str | None:
        """Return an ID that is stable across reloads, or None if `entry` is not a call."""
        is_call = self.transcript.kinds[entry] == "call"
        return " ".join(self.transcript.heads[entry].identity) if is_call else None

    def iter_blocks(self, start: RowAddress, step: int) -> Iterator[tuple[int, int, int]]:
        """Yield (entry, part, block) from `start`, forwards (`step` 1) or backwards (-1)."""
        first_part: int | None = start.part
        first_block: int | None = start.block
        for entry in _make_index_range(start.entry, len(self.transcript), step):
            if self.grouping.is_hidden(entry):
                continue
            layout = self.get_layout(entry)
            for part in _make_index_range(first_part, len(layout), step):
                for block in _make_index_range(first_block, len(layout[part]), step):
                    yield entry, part, block
                first_block = None
            first_part = None

    def iter_rows(self, start: RowAddress, step: int) -> Iterator[Row]:
        """Yield the rows after (`step` 1) or before (-1) `start`, nearest first."""
        first: int | None = start.row + step
        for entry, part, block in self.iter_blocks(start, step):
            rows = self._get_block_rows(self.get_layout(entry), RowAddress(entry, part, block, 0))
            yield from (rows[row] for row in _make_index_range(first, len(rows), step))
            first = None
        if step < 0:
            yield from reversed(self.get_intro_rows())

    def get_intro_rows(self) -> list[Row]:
        if self._intro_cache[0] != (key := (self.intro, self.width)):
            rows = [Row(0, line(self.width), is_spacer=True) for line in self.intro]
            self._intro_cache = key, rows
        return self._intro_cache[1]

    def _get_block_rows(self, layout: EntryLayout, address: RowAddress) -> list[Row]:
        """Return the rows of the block at `address`, followed by those of its cards."""
        rows = layout[address.part].get_rows(address.block)
        if not (marks := self.marks.get_overlapping(address.entry)):
            return rows
        cache_key = layout, self.marks, self.focused_key, self.width
        cached = self._cards.get(address.entry)
        if cached is None or cached[0] != cache_key:
            cards: defaultdict[tuple[int, int] | None, list[Row]] = defaultdict(list)
            for mark in (mark for mark in marks if mark.span.end.entry == address.entry):
                is_focused = mark.key == self.focused_key
                cards[_find_card_block(layout, mark)] += mark.get_card_rows(
                    self.width, is_focused=is_focused
                )
            if len(self._cards) >= _MAX_CACHED_CARD_ENTRIES:
                self._cards = {}
            cached = self._cards[address.entry] = cache_key, cards
        return [*rows, *cached[1].get((address.part, address.block), ())]


def _find_card_block(layout: EntryLayout, mark: NoteMark) -> tuple[int, int] | None:
    """Return the (part, block) below which the card of `mark` is shown, or None if hidden."""
    end = mark.span.end
    if (field := layout.get_field(end.pointer)) is not None:
        last = len(field.document.text) if end.offset is None else max(0, end.offset - 1)
        return layout.part_indexes[end.pointer or ""], field.find_paragraph_end(
            field.find_block(last)
        )
    if end.pointer is not None and layout.key.fold == "folded":
        # A folded entry shows a count instead of cards for the notes on its fields.
        return None
    return len(layout) - 1, len(layout[len(layout) - 1]) - 1


def _make_index_range(first: int | None, length: int, step: int) -> range:
    """Return the indexes below `length` in direction `step`, from `first` if it is given."""
    if step > 0:
        return range(first or 0, length)
    return range(length - 1 if first is None else first, -1, -1)
