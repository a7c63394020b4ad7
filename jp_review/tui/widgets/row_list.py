"""A virtualized list, which renders only the visible items."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import ClassVar

from textual import events

from jp_review.layout.text.runs import Run, make_ui_run, truncate_runs
from jp_review.layout.text.wrapping import wrap_text
from jp_review.tui.keys import bindings
from jp_review.tui.widgets.canvas import Canvas, CanvasLine, parse_key_markup
from jp_review.tui.widgets.messages import StateChanged


class RowList[Item](Canvas, can_focus=True):
    """A list of items with one highlighted.

    Args:
        render_item: Returns the rows of an item, given the available width.
        on_select: Called on Enter or a double click.
        on_move: Called when the user moves the highlight.
        gap: The number of blank rows after each item.
        render_header: Returns rows that precede an item and are never highlighted.
    """

    BINDINGS: ClassVar = list(bindings.LIST)

    def __init__(
        self,
        render_item: Callable[[Item, int], list[list[Run]]],
        on_select: Callable[[Item], Awaitable[None]],
        *,
        on_move: Callable[[Item], None] | None = None,
        gap: int = 0,
        render_header: Callable[[Item], list[list[Run]]] = lambda item: [],
    ) -> None:
        super().__init__()
        self._render_item, self._select_callback, self._move_callback = (
            render_item,
            on_select,
            on_move,
        )
        self._gap, self._render_header = gap, render_header
        self.items: Sequence[Item] = ()
        self.index = 0
        self.has_highlight = True
        """False while no item is highlighted; the next move then highlights the one at `index`."""
        self.empty_text = ""
        self._top_index = 0
        self._item_index_by_row: list[int] = []

    @property
    def highlighted_item(self) -> Item | None:
        """The item at `index`, or None if the list is empty or its highlight is off."""
        return self.items[self.index] if self.items and self.has_highlight else None

    def set_items(
        self, items: Sequence[Item], index: int | None = None, empty_text: str = ""
    ) -> None:
        """Replace the items and highlight `index`; None keeps the current index."""
        self.items, self.empty_text = items, empty_text
        self.index = max(0, min(self.index if index is None else index, len(items) - 1))
        self.invalidate_lines()

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        """Scroll the item at `index` into view, and record each row's item for clicks."""
        if not self.items:
            rows = wrap_text(parse_key_markup(self.empty_text, "muted"), width - 4)
            return [CanvasLine([]), *(CanvasLine([make_ui_run("  "), *runs]) for runs in rows)]
        get_lines = cache(partial(self._build_item_lines, width))

        def find_top_index(last_index: int) -> int:
            """Return the first index of a full viewport that ends with `last_index`."""
            top, free_rows = last_index, height + self._gap - len(get_lines(last_index))
            while top > 0 and (free_rows := free_rows - len(get_lines(top - 1))) >= 0:
                top -= 1
            return top

        self._top_index = max(
            find_top_index(self.index),
            min(self._top_index, self.index, find_top_index(len(self.items) - 1)),
        )
        lines: list[CanvasLine] = []
        self._item_index_by_row = []
        for index in range(self._top_index, len(self.items)):
            lines += get_lines(index)
            self._item_index_by_row += [index] * len(get_lines(index))
            if len(lines) >= height:
                break
        return lines

    def _build_item_lines(self, width: int, index: int) -> list[CanvasLine]:
        is_current = index == self.index and self.has_highlight
        pointer = make_ui_run("▌ " if is_current else "  ", "pointer")
        background = "line" if is_current else ""
        rows = self._render_item(self.items[index], width - 3)
        lines = [CanvasLine([pointer, *runs], background) for runs in rows]
        header = [
            CanvasLine([make_ui_run("  "), *truncate_runs(runs, width - 3)])
            for runs in self._render_header(self.items[index])
        ]
        return header + lines + [CanvasLine([])] * self._gap

    def move_to(self, index: int) -> None:
        """Highlight `index`, clamped to the list, and call `on_move`."""
        self.has_highlight = True
        self.set_items(self.items, index, self.empty_text)
        if self._move_callback and self.items:
            self._move_callback(self.items[self.index])

    def action_rows(self, count: int) -> None:
        """Move the highlight by `count` items, or stay at `index` if it was off."""
        self.move_to(self.index + count * self.has_highlight)

    def action_pages(self, pages: float) -> None:
        self.action_rows(round(pages * max(2, len(set(self._item_index_by_row)))))

    def action_edge(self, side: int) -> None:
        self.move_to(0 if side < 0 else len(self.items))

    async def action_choose(self) -> None:
        """Pass the highlighted item to the select callback, if the list has the focus."""
        # A double click can arrive after a key has opened something else, or closed this screen.
        if not self.is_attached:
            return
        has_focus = self.app.focused is self if self.can_focus else self.screen.is_active
        if has_focus and (item := self.highlighted_item) is not None:
            await self._select_callback(item)

    def on_click(self, event: events.Click) -> None:
        if 0 <= event.y < len(self._item_index_by_row):
            self.move_to(self._item_index_by_row[event.y])
            if event.chain > 1:
                self.app.call_later(self.app.run_action, "choose", self)
            self.post_message(StateChanged())

    def on_mouse_scroll_down(self) -> None:
        self.action_rows(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_rows(-1)
