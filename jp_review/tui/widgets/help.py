"""The dialog that lists the current screen's key bindings."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import ClassVar

from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget

from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.tui.keys.bindings import CLOSE, ROWS, SECTIONS
from jp_review.tui.keys.keymap import Keymap
from jp_review.tui.widgets.canvas import Canvas, CanvasLine, Caption, align_runs

_MIN_COLUMN_WIDTH = 48
_MIN_KEY_WIDTH = 10


class KeyTable(Canvas):
    """The form's section of `SECTIONS`, and each section that `bindings` contains, in columns."""

    def __init__(self, keymap: Keymap, bindings: list[Binding]) -> None:
        super().__init__()
        self._keymap = keymap
        active = {(binding.id, binding.tooltip) for binding in bindings}
        self._sections = {
            title: section
            for title, section in SECTIONS.items()
            if title == "Form"
            or all((binding.id, binding.tooltip) in active for binding in section)
        }

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        columns: list[list[list[Run]]] = [[] for _ in range(max(1, width // _MIN_COLUMN_WIDTH))]
        for title, section in self._sections.items():
            # A command without a key is in the palette only.
            rows = [row for row in self._keymap.describe_bindings(section) if row[1]]
            key_width = max([_MIN_KEY_WIDTH, *(len(label) + 2 for _, label, _ in rows)])
            column = min(columns, key=len)
            column.append([make_ui_run(title, "title")])
            for _, label, text in rows:
                column.append([make_ui_run(label.ljust(key_width), "key"), make_ui_run(text)])
            column.append([])
        column_width = width // len(columns)
        return [
            CanvasLine([*align_runs(cell or [], [make_ui_run(" ")], column_width) for cell in row])
            for row in zip_longest(*columns)
        ]


class Help(ModalScreen[None]):
    BINDINGS: ClassVar = [*ROWS, *CLOSE]

    def __init__(self, keymap: Keymap, bindings: list[Binding]) -> None:
        super().__init__()
        self._keymap = keymap
        self._scroll_pane = VerticalScroll(KeyTable(keymap, bindings), can_focus=False)

    def compose(self) -> Iterator[Widget]:
        label = self._keymap.get_label
        instructions = f"  {label('down')} {label('up')} scroll · {label('cancel')} closes"
        title = Caption(("Keys", "title"), (instructions, "muted"))
        yield Vertical(title, self._scroll_pane, classes="dialog")

    def action_rows(self, count: int) -> None:
        self._scroll_pane.scroll_relative(y=count, animate=False, immediate=True)

    def action_pages(self, pages: float) -> None:
        self.action_rows(round(pages * self._scroll_pane.size.height))

    def action_edge(self, side: int) -> None:
        """Scroll to the top (`side` = -1) or the bottom (1)."""
        self.action_rows(side * self._scroll_pane.virtual_size.height)

    async def action_back(self) -> None:
        await self.app.pop_screen()

    action_help = action_back
