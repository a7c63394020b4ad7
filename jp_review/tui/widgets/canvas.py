"""The base widget. It draws runs of escaped text, so nothing is parsed as markup."""

import re
from typing import NamedTuple

from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from jp_review.layout.text.runs import Run, make_ui_run, sum_widths, truncate_runs
from jp_review.layout.text.wrapping import wrap_text
from jp_review.tui.themes import StripRenderer, get_role_styles


class CanvasLine(NamedTuple):
    """One row of a `Canvas`: its runs, and the role of its background."""

    runs: list[Run]
    background: str = ""


def align_runs(left: list[Run], right: list[Run], width: int) -> list[Run]:
    """Align `left` and `right` to the ends of `width` cells, truncating `left` first."""
    right = truncate_runs(right, width)
    left = truncate_runs(left, max(1, width - sum_widths(right) - 1) if right else width)
    return [*left, make_ui_run(" " * max(0, width - sum_widths(left) - sum_widths(right))), *right]


def parse_key_markup(markup: str, role: str) -> list[tuple[str, str]]:
    """Split `markup` into (text, role) pairs: "key" for text in backticks, otherwise `role`."""
    parts = re.split(r"`(.+?)`", markup)
    return [(text, "key" if index % 2 else role) for index, text in enumerate(parts)]


def remove_after_paint(widget: Widget) -> None:
    """Hide `widget` now and remove it after the next paint, because removal is slow."""
    widget.display = False
    widget.screen.refresh(layout=True)
    widget.screen.call_after_refresh(widget.remove)


class Canvas(Widget):
    """A widget that paints the result of `build_lines`, cached until a resize or `redraw`."""

    def __init__(self, *, classes: str | None = None) -> None:
        super().__init__(classes=classes)
        self.auto_links = False
        self._cached_lines: tuple[Size, list[CanvasLine]] | None = None
        self._strip_renderer: StripRenderer | None = None

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        raise NotImplementedError

    def invalidate_lines(self, *, layout: bool = False) -> None:
        """Discard the cached lines and repaint. Pass `layout` if the height may have changed."""
        self._cached_lines = None
        self.refresh(layout=layout)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.build_lines(width, viewport.height))

    def render_lines(self, crop: Region) -> list[Strip]:
        # The theme or the widget's own style may have changed since the last paint.
        self._strip_renderer = None
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        size = self.size
        if self._cached_lines is None or self._cached_lines[0] != size:
            self._cached_lines = size, self.build_lines(*size)
        self._strip_renderer = self._strip_renderer or get_role_styles(self.app).get_renderer(
            self.rich_style
        )
        runs, background = (
            self._cached_lines[1][y] if y < len(self._cached_lines[1]) else CanvasLine([])
        )
        cells = ((run.text, (background, *run.role.split())) for run in runs)
        return self._strip_renderer.render_strip(cells, size.width, background)


class Caption(Canvas):
    """Wrapped (text, role) pieces, on at most `limit` rows. Its height is 0 while it is empty."""

    def __init__(
        self, *pieces: tuple[str, str], limit: int | None = None, classes: str | None = None
    ) -> None:
        super().__init__(classes=classes)
        self.pieces, self._max_rows = pieces, limit

    def set_pieces(self, *pieces: tuple[str, str]) -> None:
        """Replace the content with (text, role) `pieces`, and repaint if it has changed."""
        if pieces != self.pieces:
            self.pieces = pieces
            self.invalidate_lines(layout=True)

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        if not any(text for text, _ in self.pieces):
            return []
        return [CanvasLine(runs) for runs in wrap_text(self.pieces, width, limit=self._max_rows)]
