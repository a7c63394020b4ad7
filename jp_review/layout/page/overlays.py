"""Row decorations: note highlights, search hits, the selection, labels and the cursor."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from rich.cells import cell_len, set_cell_size

from jp_review.layout.page.note_cards import NoteMark
from jp_review.layout.page.page import Page
from jp_review.layout.page.search import SearchQuery
from jp_review.layout.text.runs import NO_SOURCE, Row, Run, sum_widths
from jp_review.transcript.spans import MAX_INDEX, Point, Span, compute_point_key, expand_turn_span

GUTTER_WIDTH = 3


class HighlightLayer(NamedTuple):
    start: int
    end: int
    role: str


class Decoration(NamedTuple):
    """The overlay state of one row. It is hashable, so that painted rows can be cached."""

    gutter: tuple[tuple[str, str], ...]
    layers: tuple[HighlightLayer, ...]
    labels: tuple[tuple[int, str], ...]
    background: str


StyledText = tuple[str, tuple[str, ...]]


class Overlays(Struct):
    page: Page
    cursor: Point | None = None
    cursor_row: Row | None = None
    selection: Span | None = None
    query: SearchQuery | None = None
    labels: dict[Point, str] = {}

    def decorate_row(self, row: Row) -> Decoration:
        """Return the gutter, highlight layers, labels and background to draw over `row`."""
        marks = self.page.marks.get_overlapping(row.entry)
        if row.card_key is not None:
            return self._decorate_card(
                row, next(mark for mark in marks if mark.key == row.card_key)
            )
        covering = [
            (mark, offsets)
            for mark in marks
            if (offsets := self._get_covered_range(row, mark.span))
        ]
        ranges = (self.page.get_differing_fields(row.entry) or {}).get(row.pointer or "", ())
        layers = [HighlightLayer(start, end, "differs") for start, end in ranges]
        layers += self._iter_note_layers(row, covering)
        layers += self._list_hit_layers(row)
        selected = self._get_covered_range(row, self.selection) if self.selection else None
        if selected and row.pointer is not None:
            layers.append(HighlightLayer(*selected, "selection"))
        is_cursor_row = row is self.cursor_row and self.cursor is not None
        if is_cursor_row and self.cursor and row.pointer is not None:
            offset = self.cursor.offset if self.cursor.pointer == row.pointer else None
            offset = (row.point and row.point.offset) or 0 if offset is None else offset
            layers.append(HighlightLayer(offset, offset + 1, "cursor"))
        background = "code" if row.is_code else ""
        if row.pointer is None and not row.is_spacer:
            background = "selection" if selected else "line" if is_cursor_row else ""
        gutter = self._build_gutter([mark for mark, _ in covering], is_cursor_row)
        if self._is_differing_header(row):
            gutter = ("≠", "differs.label"), gutter[1]
        return Decoration(gutter, tuple(layers), self._get_labels(row), background)

    def _is_differing_header(self, row: Row) -> bool:
        """Return whether `row` is the header of an entry or group that differs in a comparison."""
        page = self.page
        if page.differences is None or row.pointer is not None:
            return False
        layout = page.get_layout(row.entry)
        entries = layout.key.grouped_calls or (row.entry,)
        return row is layout[0].get_rows(0)[-1] and any(
            page.get_differing_fields(entry) is not None for entry in entries
        )

    def _decorate_card(self, row: Row, mark: NoteMark) -> Decoration:
        is_focused, tone = mark.key == self.page.focused_key, f"note.{mark.card.tone}"
        corner = "   " if row.card_line else "┗▶ " if is_focused else "┗━ "
        background = f"{'focus' if is_focused else 'tint'}.{mark.card.tone}"
        return Decoration(((corner, tone),), (), (), background)

    def _build_gutter(self, marks: list[NoteMark], has_cursor: bool) -> tuple[tuple[str, str], ...]:
        """Return the gutter: a bar for `marks`, then the cursor sign or the count of overlaps."""
        count = " " if len(marks) < 2 else str(len(marks)) if len(marks) < 10 else "+"
        sign = ("› ", "pointer") if has_cursor else (f"{count} ", "muted")
        if not marks:
            return (" ", ""), sign
        top = next((mark for mark in marks if mark.key == self.page.focused_key), marks[-1])
        return ("┃", f"note.{top.card.tone}"), sign

    def _iter_note_layers(
        self, row: Row, covering: list[tuple[NoteMark, tuple[int, int]]]
    ) -> Iterator[HighlightLayer]:
        """Yield quote highlights from bottom to top: longest first, and the focused one last."""
        quotes = [
            (mark.key == self.page.focused_key, low - high, low, high, mark.card.tone)
            for mark, (low, high) in covering
            if row.pointer is not None
            if (row.entry, row.pointer) in (p[:2] for p in mark.span if p.offset is not None)
        ]
        for is_focused, _, low, high, tone in sorted(quotes):
            yield HighlightLayer(low, high, f"quote.{tone}")
            if is_focused:
                yield HighlightLayer(low, high, "focused")

    def _list_hit_layers(self, row: Row) -> list[HighlightLayer]:
        """Return a highlight layer for each search hit that overlaps `row`."""
        if self.query is None or row.point is None or row.pointer is None:
            return []
        text = self.page.transcript.get_searchable_fields(row.entry).get(row.pointer, "")
        hits, start = self.query.find_hits(text), row.point.offset or 0
        first = bisect_right(hits, start, key=lambda hit: hit[1])
        last = bisect_left(hits, row.end, key=lambda hit: hit[0])
        return [HighlightLayer(*hit, "hit") for hit in hits[first:last]]

    def _get_labels(self, row: Row) -> tuple[tuple[int, str], ...]:
        """Return the (column, text) of each label whose point is in `row`."""
        if not self.labels or row.point is None:
            return ()
        return tuple(
            (row.get_column(point.offset), name)
            for point, name in self.labels.items()
            if point == row.point
            or (point[:2] == row.point[:2] and row.contains_offset(point.offset or 0))
        )

    def _get_covered_range(self, row: Row, span: Span) -> tuple[int, int] | None:
        """Return the offsets of `row` that `span` covers, or (0, LAST) for a covered header."""
        transcript = self.page.transcript
        start, end = expand_turn_span(transcript, span)
        if not start.entry <= row.entry <= end.entry:
            return None
        if row.point is None or row.pointer is None:
            is_folded = self.page.get_fold(row.entry) == "folded"
            from_top = start.entry < row.entry or (start.pointer is None and not row.is_spacer)
            return (0, MAX_INDEX) if from_top or (is_folded and not row.is_spacer) else None
        if start.entry < row.entry < end.entry:
            return 0, MAX_INDEX
        row_rank = compute_point_key(transcript, row.point)
        lower = (
            compute_point_key(transcript, start) if start.entry == row.entry else (row.entry, -1, 0)
        )
        upper = (
            compute_point_key(transcript, end, end=True)
            if end.entry == row.entry
            else (row.entry, MAX_INDEX, 0)
        )
        if not lower[:2] <= row_rank[:2] <= upper[:2]:
            return None
        first = lower[2] if lower[:2] == row_rank[:2] else 0
        last = max(upper[2], first + 1) if upper[:2] == row_rank[:2] else MAX_INDEX
        return (first, last) if first < row.end and last > row_rank[2] else None


def compose_row(row: Row, decoration: Decoration, width: int) -> list[StyledText]:
    """Return the decorated `row` as (text, roles) pairs, with roles from bottom to top."""
    pieces = [piece for run in row.runs for piece in _split_by_layers(run, decoration.layers)]
    pieces.append((" " * (width - sum_widths(row.runs)), ()))
    gutter: list[StyledText] = [(text, (role,)) for text, role in decoration.gutter]
    content = [(text, (decoration.background, *roles)) for text, roles in pieces]
    line = gutter + content
    for column, name in decoration.labels:
        line = _insert_label(line, GUTTER_WIDTH + column, name)
    return line


def _split_by_layers(run: Run, layers: tuple[HighlightLayer, ...]) -> Iterator[StyledText]:
    """Split `run` at the edges of `layers`, and yield each piece with its style roles."""
    overlapping = [layer for layer in layers if layer.start < run.end and layer.end > run.start]
    if run.start == NO_SOURCE or run.is_cluster or not overlapping:
        yield run.text, (run.role, *(layer.role for layer in overlapping))
        return
    edges = {edge for layer in overlapping for edge in layer[:2] if run.start < edge < run.end}
    for low, high in pairwise(sorted({run.start, run.end, *edges})):
        roles = (layer.role for layer in overlapping if layer.start <= low < layer.end)
        yield run.text[low - run.start : high - run.start], (run.role, *roles)


def _insert_label(line: list[StyledText], column: int, label: str) -> list[StyledText]:
    """Overwrite the cells before `column` with `label`, so that the word stays readable."""
    left = max(0, column - len(label))
    result: list[StyledText] = []
    position = 0
    for text, roles in line:
        width = cell_len(text)
        if position + width <= left or position >= left + len(label):
            result.append((text, roles))
        else:
            if position <= left:
                result += [(set_cell_size(text, left - position), roles), (label, ("jump",))]
            covered_width = min(left + len(label) - position, width)
            index = next(i for i in range(len(text) + 1) if cell_len(text[:i]) >= covered_width)
            padding = " " * max(0, width - covered_width - cell_len(text[index:]))
            result.append((padding + text[index:], roles))
        position += width
    return result
