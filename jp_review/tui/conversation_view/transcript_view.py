"""The widget that paints a navigator's viewport and moves its cursor on keys and mouse events."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from textual import events, work
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from jp_review.core.matching import SearchPattern
from jp_review.layout.navigation import motions
from jp_review.layout.navigation.navigator import Navigator
from jp_review.layout.navigation.selection import Selection
from jp_review.layout.page import folds
from jp_review.layout.page.overlays import GUTTER_WIDTH, Decoration, Overlays, compose_row
from jp_review.layout.page.search import SearchQuery
from jp_review.layout.text.runs import Row, make_ui_run
from jp_review.transcript.spans import Point, Span
from jp_review.tui.keys import bindings
from jp_review.tui.themes import RoleStyles, StripRenderer, get_role_styles
from jp_review.tui.widgets.host import Host
from jp_review.tui.widgets.messages import StateChanged, StatusMessage

_WHEEL_ROWS = 3
_MAX_CACHED_STRIPS = 200
_EMPTY_TRANSCRIPT_ROW = Row(
    0, [make_ui_run("No entries yet. They will appear here as they are written.", "muted")]
)


class TranscriptView(Widget, can_focus=True):
    """Shows `navigator`. `on_move` gets the clicked note's key, or None, after each user move."""

    BINDINGS: ClassVar = list(bindings.TRANSCRIPT)

    def __init__(
        self, host: Host, navigator: Navigator, on_move: Callable[[str | None], None]
    ) -> None:
        super().__init__()
        self.auto_links = False
        self._host, self._settings = host, host.context.settings
        self.navigator, self._move_callback = navigator, on_move
        self.search: SearchQuery | None = None
        self.labels: dict[Point, str] = {}
        self.is_following = False
        self._strips: list[Strip] = []
        self._strip_cache: dict[tuple[Row, Decoration], Strip] = {}
        self._strip_cache_key: tuple[int, RoleStyles] | None = None
        self._blank_strip = Strip([])
        self._margin = 0
        self._drag_navigator: Navigator | None = None
        self._is_loading_lexers = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.get_disabled_reason(action, parameters) is None

    def get_disabled_reason(self, action: str, parameters: tuple[object, ...]) -> str | None:
        """Return why `action` is disabled, or None if it is enabled."""
        if action == "swap_ends" and self.navigator.selection is None:
            return "Nothing is selected, and no subagent starts here"
        if action == "shrink" and self.navigator.selection is None:
            return "Nothing is selected"
        has_entries = len(self.navigator.page.transcript) > 0
        return None if has_entries or action == "follow" else "No entries yet"

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        if (
            self._strip_cache_key != (width, get_role_styles(self.app))
            or len(self._strips) != height
        ):
            self._strips = self._build_strips()
        return self._strips[y]

    def redraw_rows(self) -> None:
        """Repaint the lines that have changed."""
        if not self.size:
            return
        previous, self._strips = self._strips, self._build_strips()
        width, changed_regions = self.size.width, []
        for y, strip in enumerate(self._strips):
            if y >= len(previous) or previous[y] is not strip:
                changed_regions.append(Region(0, y, width, 1))
        if changed_regions:
            self.refresh(*changed_regions)

    def fit_navigator(self) -> None:
        """Set the navigator's page width and viewport height from the widget's size."""
        navigator, (width, height) = self.navigator, self.size
        if width and height:
            # Two cells stay free: one for a space that hangs over the edge, one for a line break.
            navigator.page.width = max(
                12, min(width - GUTTER_WIDTH - 2, self._settings.line_length)
            )
            self._margin = max(0, (width - navigator.page.width - GUTTER_WIDTH - 2) // 2)
            navigator.page.spare_width = self._margin
            if height != navigator.height:
                navigator.set_height(height)

    def _build_strips(self) -> list[Strip]:
        """Return one strip for each row of the viewport."""
        self.fit_navigator()
        navigator, styles = self.navigator, get_role_styles(self.app)
        width, height = self.size
        renderer = styles.get_renderer(self.rich_style)
        if self._strip_cache_key != (width, styles) or len(self._strip_cache) > _MAX_CACHED_STRIPS:
            self._strip_cache, self._strip_cache_key = {}, (width, styles)
            self._blank_strip = renderer.render_strip([], width)
        navigator.ensure_cursor_visible()
        rows = navigator.list_visible_rows()
        if not rows:
            notice = self._render_row(
                _EMPTY_TRANSCRIPT_ROW,
                Decoration(((" " * GUTTER_WIDTH, ""),), (), (), ""),
                renderer,
                width,
            )
            return [notice if y == 1 else self._blank_strip for y in range(height)]
        cursor_row = navigator.page.get_row(navigator.page.locate_point(navigator.cursor))
        overlays = Overlays(
            navigator.page, navigator.cursor, cursor_row, navigator.span, self.search, self.labels
        )
        strips = [
            self._render_row(row, overlays.decorate_row(row), renderer, width) for row in rows
        ]
        if navigator.page.highlighter.pending_languages and not self._is_loading_lexers:
            self._is_loading_lexers = True
            self.call_after_refresh(self._load_lexers)
        return strips + [self._blank_strip] * (height - len(strips))

    def _render_row(
        self, row: Row, decoration: Decoration, renderer: StripRenderer, width: int
    ) -> Strip:
        strip = self._strip_cache.get((row, decoration))
        if strip is None:
            line = [
                (" " * self._margin, ("",)),
                *compose_row(row, decoration, self.navigator.page.width + 1),
            ]
            strip = self._strip_cache[row, decoration] = renderer.render_strip(line, width)
        return strip

    @work
    async def _load_lexers(self) -> None:
        """Load the pending syntax lexers in a thread, then repaint with highlighting."""
        page = self.navigator.page
        while page.highlighter.pending_languages:
            await asyncio.to_thread(
                page.highlighter.load_lexer, page.highlighter.pending_languages.pop()
            )
        self._is_loading_lexers = False
        page.clear_layout_cache()
        self.redraw_rows()

    def _notify_move(self, note_key: str | None = None) -> None:
        """Stop following, call `on_move` with `note_key`, and repaint."""
        self.is_following = False
        self._move_callback(note_key)
        self.redraw_rows()

    def show_end(self) -> None:
        if len(self.navigator.page.transcript):
            self.navigator.go_to_end()

    def action_move(self, name: str) -> None:
        """Move the cursor by the motion `name`, a key of `motions.MOTIONS`."""
        if (point := motions.MOTIONS[name](self.navigator.page, self.navigator.cursor)) is not None:
            self.navigator.move_to(point)
        self._notify_move()

    def action_step(self, name: str) -> None:
        """Apply the motion `name`, and scroll the entry that it reaches into view."""
        self.action_move(name)
        self.navigator.show_entry()
        self.redraw_rows()

    def action_jump(self, name: str) -> None:
        """Jump by the motion `name`, and bring the entry there into view."""
        point = motions.MOTIONS[name](self.navigator.page, self.navigator.cursor)
        self.jump_to(point, "Nothing to jump to", opening=name == "partner")
        self.navigator.show_entry()
        self.redraw_rows()

    def action_next_failure(self) -> None:
        pattern = SearchPattern(self._settings.failure_pattern)
        point = motions.find_next_failure(self.navigator.page, self.navigator.cursor, pattern)
        self.jump_to(point, "No failed results", opening=True)

    def jump_to(self, point: Point | None, message: str = "", *, opening: bool = False) -> None:
        """Jump to `point`, unfolding it if `opening`. Show `message` if `point` is None."""
        if point is None:
            self.post_message(StatusMessage(message))
            return
        self.navigator.jump_to(point, opening=opening)
        self._notify_move()

    def select_span(self, span: Span) -> None:
        self.navigator.select_span(span)
        self._notify_move()

    def action_edge(self, side: int) -> None:
        """Jump to the start (`side` < 0) or the end of the transcript."""
        self.navigator.record_jump(self.navigator.position)
        if side < 0:
            self.navigator.move_to(motions.get_entry_start(self.navigator.page, 0))
        else:
            self.navigator.go_to_end()
        self._notify_move()

    def action_rows(self, count: int) -> None:
        """Move the cursor down by `count` rows, or up if it is negative."""
        self.navigator.move_rows(count)
        self._notify_move()

    def action_pages(self, pages: float) -> None:
        """Scroll with the cursor by `pages` viewport heights; negative is up."""
        self.navigator.scroll_with_cursor(round(pages * max(2, self.size.height - 2)))
        self._notify_move()

    def action_retrace(self, step: int) -> None:
        """Go back (`step` < 0) or forward in the jump history."""
        if not self.navigator.traverse_history(step):
            self.post_message(StatusMessage("No earlier place" if step < 0 else "No later place"))
        self._notify_move()

    def action_follow(self) -> None:
        """Toggle following the end. Starting clears the selection and jumps there."""
        is_following = not self.is_following
        if is_following and len(self.navigator.page.transcript):
            self.navigator.selection = None
            self.action_edge(1)
        self.is_following = is_following

    def action_select(self, by_line: bool) -> None:
        self.navigator.start_selection(by_line)
        self._notify_move()

    def action_swap_ends(self) -> None:
        self.navigator.swap_ends()
        self._notify_move()

    def action_grow(self) -> None:
        self.navigator.grow_selection()
        self._notify_move()

    def action_shrink(self) -> None:
        self.navigator.shrink_selection()
        self._notify_move()

    def action_fold(self) -> None:
        self.navigator.toggle_fold()
        self.redraw_rows()

    def action_raw(self) -> None:
        self.navigator.toggle_raw()
        self.redraw_rows()

    def action_fold_all(self, group: str) -> None:
        """Toggle the folds of all tool entries if `group` is "tools", else of reasoning."""
        page = self.navigator.page
        page.folds.toggle_all(
            folds.TOOL_KINDS if group == "tools" else folds.REASONING_KINDS, page.transcript.kinds
        )
        self.redraw_rows()

    def action_only_messages(self) -> None:
        """Toggle showing only messages, and reset the folds of all other entries."""
        page = self.navigator.page
        page.folds.only_messages = not page.folds.only_messages
        kinds = page.transcript.kinds
        page.folds.overrides = {
            entry: fold
            for entry, fold in page.folds.overrides.items()
            if kinds[entry] in folds.MESSAGE_KINDS
        }
        self.redraw_rows()

    def _get_mouse_point(self, event: events.MouseEvent) -> Point | None:
        return self.navigator.get_point_at(event.x - self._margin - GUTTER_WIDTH, event.y)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        rows = self.navigator.list_visible_rows()
        if (
            event.button != 1
            or self._host.is_busy
            or (point := self._get_mouse_point(event)) is None
        ):
            return
        self.navigator.selection, self._drag_navigator = None, self.navigator
        self.navigator.move_without_scrolling(point)
        self.capture_mouse()
        card_key = rows[event.y].card_key if 0 <= event.y < len(rows) else None
        self._notify_move(card_key or self.navigator.page.find_mark_key(point))
        self.post_message(StateChanged())

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag_navigator is not self.navigator or self._host.is_busy:
            return
        navigator = self.navigator
        if navigator.selection is None and self._get_mouse_point(event) not in (
            navigator.cursor,
            None,
        ):
            navigator.selection = Selection(navigator.cursor)
        if not 0 <= event.y < self.size.height:
            navigator.move_rows(1 if event.y > 0 else -1)
        elif (point := self._get_mouse_point(event)) is not None:
            navigator.move_without_scrolling(point)
        if navigator.selection is not None:
            self._notify_move()
            self.post_message(StateChanged())

    def on_mouse_up(self) -> None:
        self._drag_navigator = None
        self.release_mouse()

    def on_click(self, event: events.Click) -> None:
        """A double click folds a header, or selects a word; a triple click, its sentence."""
        if event.chain == 1 or self._host.is_busy or not len(self.navigator.page.transcript):
            return
        if self.navigator.cursor.pointer is None:
            self.action_fold()
        else:
            for _ in range(event.chain - 1):
                self.action_grow()
        self.post_message(StateChanged())

    def on_mouse_scroll_down(self) -> None:
        self._scroll_by(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self._scroll_by(-_WHEEL_ROWS)

    def _scroll_by(self, rows: int) -> None:
        """Scroll the viewport and stop following the end, unless jump labels are shown."""
        if len(self.navigator.page.transcript) and not self.labels:
            self.is_following = False
            self.navigator.scroll_viewport(rows)
            self.redraw_rows()
            self.post_message(StateChanged())
