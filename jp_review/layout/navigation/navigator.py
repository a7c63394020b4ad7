"""The cursor, selection and viewport of a page.

The viewport is derived from the cursor and its screen row, so the cursor's line stays fixed when
the layout changes (a fold, a resize, a reload, a new card).
"""

from itertools import islice
from typing import NamedTuple

from jp_review.layout.navigation.motions import get_entry_start, get_last_stop
from jp_review.layout.navigation.selection import (
    Selection,
    contains_span,
    get_cursor_endpoints,
    get_span_between,
    iter_enclosing_units,
)
from jp_review.layout.page.folds import MESSAGE_KINDS, Fold
from jp_review.layout.page.page import IntroLine, Page
from jp_review.layout.text.runs import Row
from jp_review.transcript.spans import Point, Span
from jp_review.transcript.transcript import Transcript

_SCROLL_MARGIN = 3


class NavigatorState(NamedTuple):
    cursor: Point
    screen_row: int
    selection: Selection | None


def _is_strict_superset(transcript: Transcript, outer: Span, inner: Span) -> bool:
    return contains_span(transcript, outer, inner) and not contains_span(transcript, inner, outer)


class Navigator:
    def __init__(self, page: Page, height: int = 24) -> None:
        self.page = page
        self.height = height
        self.cursor = Point(0)
        self.screen_row = 0
        self.selection: Selection | None = None
        self.back_stack: list[NavigatorState] = []
        self.forward_stack: list[NavigatorState] = []
        self.reserves_intro_rows = False
        """Whether blank rows keep the cursor on `screen_row` until `set_intro` is called."""
        self._preferred_column: int | None = None
        if len(page.transcript):
            self.cursor, self.screen_row = get_entry_start(page, 0), _SCROLL_MARGIN

    @property
    def position(self) -> NavigatorState:
        return NavigatorState(self.cursor, self.screen_row, self.selection)

    @position.setter
    def position(self, position: NavigatorState) -> None:
        self.cursor, self.screen_row, self.selection = position

    @property
    def span(self) -> Span | None:
        """The selected span, or None without a selection."""
        if self.selection is None:
            return None
        anchor, by_line, exact, _ = self.selection
        if exact is not None:
            return exact
        between = get_span_between(self.page.transcript, anchor, self.cursor, by_line)
        return between if by_line else self.page.expand_to_units(between)

    @property
    def entry_span(self) -> Span:
        """The span of the whole entry under the cursor."""
        return Span.from_entries(self.cursor.entry, self.cursor.entry)

    def list_visible_rows(self) -> list[Row]:
        """Return the rows on screen, reducing `screen_row` if too few rows precede the cursor."""
        if not len(self.page.transcript):
            return []
        address = self.page.locate_point(self.cursor)
        above = list(islice(self.page.iter_rows(address, -1), max(0, self.screen_row)))
        if self.reserves_intro_rows:
            above += [Row(0, [], is_spacer=True) for _ in range(self.screen_row - len(above))]
        self.screen_row = min(self.screen_row, len(above))
        below = islice(self.page.iter_rows(address, 1), max(0, self.height - self.screen_row - 1))
        rows = [*reversed(above), self.page.get_row(address), *below]
        return rows[max(0, -self.screen_row) :][: self.height]

    @property
    def shows_start(self) -> bool:
        """Whether the viewport reaches the start of the first entry."""
        return self._count_visible_intro_rows() >= 0

    def _count_visible_intro_rows(self) -> int:
        """Return the number of screen rows above the first entry; negative if it is cut off."""
        if not len(self.page.transcript):
            return -1
        above = self.page.iter_rows(self.page.locate_point(self.cursor), -1)
        intro_rows = self.page.get_intro_rows()
        limit = max(0, self.screen_row) + 1
        return self.screen_row - sum(row not in intro_rows for row in islice(above, limit))

    def set_intro(self, lines: list[IntroLine], *, may_scroll: bool) -> None:
        """Replace the page's intro. The text keeps its screen position, unless `may_scroll`."""
        self.list_visible_rows()
        padding = 0 if may_scroll else self._count_visible_intro_rows() - len(lines)
        self.page.intro = [*[lambda width: []] * padding, *lines]
        self.reserves_intro_rows = False
        if may_scroll:
            self._reveal_intro()

    def _reveal_intro(self) -> None:
        """Scroll the intro into view if the cursor is on its first position below it."""
        if self.page.intro and len(self.page.transcript):
            above = self.page.iter_rows(self.page.locate_point(self.cursor), -1)
            rows = list(islice(above, len(self.page.intro) + _SCROLL_MARGIN))
            if all(row.point is None for row in rows) and rows[-1] is self.page.get_intro_rows()[0]:
                self.screen_row = max(self.screen_row, min(len(rows), self.height - 1))

    def move_to(self, point: Point, *, keep_column: bool = False) -> None:
        """Move the cursor to `point`, scrolling minimally; a distant point lands a third down."""
        visible_rows = self.list_visible_rows()
        row = self.page.get_row(self.page.locate_point(point))
        if row in visible_rows:
            self.screen_row = visible_rows.index(row)
        else:
            self.screen_row = self._choose_screen_row(point, visible_rows)
        self._set_cursor(point, keep_column)
        self.clamp_screen_row()

    def _choose_screen_row(self, point: Point, visible_rows: list[Row]) -> int:
        """Return the screen row for an off-screen `point`: the edge if near, else a third down."""
        address = self.page.locate_point(point)
        edges = (1, visible_rows[:1], 0), (-1, visible_rows[-1:], self.height)
        for step, edge_rows, screen_row in edges:
            if any(
                row in edge_rows
                for row in islice(self.page.iter_rows(address, step), _SCROLL_MARGIN * 2)
            ):
                return screen_row
        return self.height // 3

    def _set_cursor(self, point: Point, keep_column: bool = False) -> None:
        """Set the cursor without scrolling, and drop the selection's exact span."""
        self.cursor = point
        self._preferred_column = self._preferred_column if keep_column else None
        if self.selection is not None:
            self.selection = Selection(self.selection.anchor, self.selection.by_line)

    def clamp_screen_row(self, rows_below: int = _SCROLL_MARGIN) -> None:
        """Scroll so that the cursor has a margin above it and `rows_below` rows below it."""
        margin = min(_SCROLL_MARGIN, (self.height - 1) // 2)
        max_row = max(margin, self.height - 1 - min(rows_below, self.height // 2))
        self.screen_row = max(margin, min(self.screen_row, max_row))
        self._reveal_intro()

    def scroll_to_span(self, span: Span, margin: int = _SCROLL_MARGIN) -> None:
        """Scroll so that `span` and its card are visible. The cursor must be on one of its ends."""
        page, address = self.page, self.page.locate_point(self.cursor)
        first, last = (
            page.get_row(page.locate_point(end))
            for end in get_cursor_endpoints(page.transcript, span)
        )
        above, below = (
            list(islice(page.iter_rows(address, step), self.height)) for step in (-1, 1)
        )
        if last in below or last is page.get_row(address):
            distance = below.index(last) + 1 if last in below else 0
            self.screen_row = min(self.screen_row, self.height - 1 - distance - margin)
        if first in above:
            self.screen_row = max(self.screen_row, above.index(first) + 1)
        self.screen_row = max(0, min(self.screen_row, self.height - 1))

    def set_height(self, height: int) -> None:
        """Set the viewport `height`, keeping the cursor's row and the selection visible."""
        is_shrinking, self.height = height < self.height, height
        if self.screen_row >= height:
            self.clamp_screen_row()
        if is_shrinking and (span := self.span or self.page.focused_span):
            self.scroll_to_span(span, margin=1)

    def preview_point(self, point: Point) -> None:
        """Move to `point`, unfolding its entry until `end_preview` is called."""
        self.page.reveal_tool_name(point)
        if not self.page.is_visible(point):
            self.page.folds.previewed_entry = point.entry
        self.move_to(point)

    def end_preview(self) -> None:
        self.page.folds.previewed_entry = None

    def jump_to(self, point: Point, *, opening: bool = False) -> None:
        """Reveal `point`, move to it and record the jump. `opening` also unfolds its entry."""
        self.record_jump(self.position)
        is_folded = self.page.get_fold(point.entry) == "folded"
        self.page.reveal_point(point)
        self.move_to(self.page.resolve_cursor_point(point))
        if opening and is_folded and self.page.transcript.kinds[point.entry] != "turn":
            self._set_fold("open")

    def reveal_span(self, span: Span) -> None:
        """Unfold and select `span`, leaving a third of the screen for the preceding context."""
        page, entry = self.page, span.start.entry
        call = page.transcript.find_step_start(entry)
        if page.transcript.kinds[entry] != "turn":
            for step_entry in {entry, entry if call is None else call}:
                if page.get_fold(step_entry) == "folded":
                    page.folds.overrides[step_entry] = "open"
        first = get_cursor_endpoints(page.transcript, span)[0]
        page.reveal_point(first)
        self.cursor = page.resolve_cursor_point(first)
        self.select_span(span)
        self.screen_row = self.height // 3
        self.scroll_to_span(span)

    def record_jump(self, position: NavigatorState) -> None:
        """Push `position` onto the jump history, which holds at most 100 positions."""
        if self.back_stack[-1:] != [position]:
            self.back_stack = [*self.back_stack[-99:], position]
        self.forward_stack = []

    def traverse_history(self, step: int) -> bool:
        """Move back (`step` < 0) or forward in the jump history. Return whether it moved."""
        source, destination = (
            (self.back_stack, self.forward_stack)
            if step < 0
            else (self.forward_stack, self.back_stack)
        )
        if not source:
            return False
        destination.append(self.position)
        self.position = source.pop()
        self.page.reveal_point(self.cursor)
        self.clamp_screen_row()
        return True

    def go_to_end(self) -> None:
        """Move the cursor to the last stop, and scroll to show the rows below it."""
        self.move_to(get_last_stop(self.page))
        rows_below = sum(
            1 for _ in islice(self.page.iter_rows(self.page.locate_point(self.cursor), 1), 20)
        )
        self.screen_row = self.height
        self.clamp_screen_row(max(_SCROLL_MARGIN, rows_below))

    def move_rows(self, count: int) -> None:
        """Move the cursor by `count` rows, keeping the preferred column."""
        if moved := self._advance_rows(count):
            self.screen_row += moved
        self.clamp_screen_row()

    def _advance_rows(self, count: int) -> int:
        """Move to the first cursor row at least `count` rows away; return the signed distance."""
        address, step = self.page.locate_point(self.cursor), 1 if count > 0 else -1
        if self._preferred_column is None:
            self._preferred_column = self.page.get_row(address).get_column(self.cursor.offset)
        target, moved = None, 0
        for distance, row in enumerate(self.page.iter_rows(address, step), 1):
            if row.point is not None:
                target, moved = row, distance * step
                if distance >= abs(count):
                    break
        if target is not None:
            self._set_cursor(target.get_point_at(self._preferred_column), keep_column=True)
        return moved

    def scroll_with_cursor(self, rows: int) -> None:
        """Scroll by `rows` and move the cursor by the same distance."""
        self.clamp_screen_row()
        moved = self._advance_rows(rows)
        self.screen_row += moved - rows if abs(moved) >= abs(rows) else moved
        self.clamp_screen_row()

    def scroll_viewport(self, rows: int) -> None:
        """Scroll by `rows`. The cursor moves only to stay visible, and never during a selection."""
        if rows > 0 and len(self.list_visible_rows()) < self.height - _SCROLL_MARGIN:
            return
        self.screen_row -= rows
        overshoot = min(self.screen_row, 0) or max(self.screen_row - self.height + 1, 0)
        if overshoot and self.selection is None:
            self.screen_row += self._advance_rows(-overshoot)

    def get_point_at(self, column: int, screen_row: int) -> Point | None:
        """Return the point of the character at or nearest to a screen cell."""
        rows = [(y, row) for y, row in enumerate(self.list_visible_rows()) if row.point is not None]
        if not rows:
            return None
        return min(rows, key=lambda pair: abs(pair[0] - screen_row))[1].get_point_at(column)

    def move_without_scrolling(self, point: Point) -> None:
        """Move the cursor to `point`, which must be on screen."""
        self.screen_row = self.list_visible_rows().index(
            self.page.get_row(self.page.locate_point(point))
        )
        self._set_cursor(point)

    def start_selection(self, by_line: bool) -> None:
        """Start a selection, cancel one of the same mode, or switch its mode, as vim does."""
        if self.selection is None:
            self.cursor = self.page.resolve_cursor_point(self.cursor)
            self.selection = Selection(self.cursor, by_line)
        elif self.selection.by_line == by_line:
            self.selection = None
        else:
            self.selection = Selection(self.selection.anchor, by_line)

    def swap_ends(self) -> None:
        """Swap the cursor and the selection's anchor, revealing the anchor if it is hidden."""
        if (selection := self.selection) is not None:
            cursor = self.cursor
            self.page.reveal_point(selection.anchor)
            self.move_to(selection.anchor)
            self.selection = selection._replace(anchor=cursor)

    def select_span(
        self, span: Span, grown_from: tuple[Selection | None, Point] | None = None
    ) -> None:
        """Select exactly `span`. `grown_from` is the state that `shrink_selection` restores."""
        first, last = get_cursor_endpoints(self.page.transcript, span)
        if span.end.offset is None:
            # The far end of a whole field, entry or turn may be pages away.
            is_inside = contains_span(self.page.transcript, span, self._cursor_span)
            cursor = self.cursor if is_inside else first
            first, last = last, cursor
        self.page.reveal_point(last)
        self.move_to(self.page.resolve_cursor_point(last))
        self.selection = Selection(first, exact=span, grown_from=grown_from)

    @property
    def _cursor_span(self) -> Span:
        return get_span_between(self.page.transcript, self.cursor, self.cursor, False)

    def grow_selection(self) -> None:
        """Select the smallest text unit that strictly contains the selection."""
        transcript, current = self.page.transcript, self.span
        origin = self.cursor if current is None else get_cursor_endpoints(transcript, current)[0]
        for unit in iter_enclosing_units(self.page, origin):
            if current is None or _is_strict_superset(transcript, unit, current):
                self.select_span(unit, (self.selection, self.cursor))
                return

    def shrink_selection(self) -> None:
        """Undo the last `grow_selection`, or else select the largest unit inside the selection."""
        transcript, current = self.page.transcript, self.span
        if self.selection is None or current is None:
            return
        if self.selection.grown_from is not None:
            selection, cursor = self.selection.grown_from
            self.move_to(cursor)
            self.selection = selection
            return
        units = iter_enclosing_units(self.page, self.cursor)
        if inner := [unit for unit in units if _is_strict_superset(transcript, current, unit)]:
            self.select_span(inner[-1])

    def toggle_fold(self) -> None:
        """Open or fold the cursor's entry; a turn header is left unchanged."""
        entry, page = self.cursor.entry, self.page
        is_closed = (
            page.get_fold(entry) == "folded"
            or page.get_row(page.locate_point(self.cursor)).is_clamp
        )
        if page.transcript.kinds[entry] != "turn":
            # A group of calls expands into its steps, which stay folded.
            should_open = is_closed and not page.grouping.get_collapsed_calls(entry)
            self._set_fold("open" if should_open else "folded")

    def ensure_cursor_visible(self) -> None:
        """Move the cursor off an entry that folding has hidden, or reveal it during a selection."""
        if len(self.page.transcript) and self.page.grouping.is_hidden(self.cursor.entry):
            if self.selection is None:
                self.cursor = self.page.resolve_cursor_point(self.cursor)
            else:
                self.page.reveal_point(self.cursor)

    def toggle_raw(self) -> None:
        """Switch the cursor's entry between its raw fields and its formatted view."""
        is_raw = self.page.get_fold(self.cursor.entry) == "raw"
        kind = self.page.transcript.kinds[self.cursor.entry]
        self._set_fold("raw" if not is_raw else "folded" if kind == "turn" else "open")

    def _set_fold(self, fold: Fold) -> None:
        """Fold the cursor's entry as `fold`, reset its step's folds, keep the cursor visible."""
        page, entry = self.page, self.cursor.entry
        if page.transcript.kinds[entry] == "call":
            # Drop the overrides of the step's other entries, so that they inherit the call's fold.
            step_of = page.transcript.find_step_start
            page.folds.overrides = {
                e: f for e, f in page.folds.overrides.items() if step_of(e) != entry
            }
        page.folds.overrides[entry] = fold
        if self.selection is None and not page.is_visible(self.cursor):
            self.cursor = Point(entry)
        is_message = page.transcript.kinds[entry] in MESSAGE_KINDS
        if is_message and self.cursor.pointer is None and not self.selection:
            self.cursor = get_entry_start(page, entry)
        self.ensure_cursor_visible()
        if fold != "folded":
            self.show_entry()

    def show_entry(self) -> None:
        """Scroll so that the cursor's entry, or turn, gets up to half of the screen."""
        entry = self.cursor.entry
        is_turn = self.page.transcript.kinds[entry] == "turn"
        below = islice(self.page.iter_rows(self.page.locate_point(self.cursor), 1), self.height)
        step_entries = entry, self.page.transcript.paired_entries.get(entry)
        self.clamp_screen_row(
            max(_SCROLL_MARGIN, sum(is_turn or row.entry in step_entries for row in below))
        )
