"""The left pane of the results screen: verdict counts, tag counts and the result list."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import ClassVar, NamedTuple

from textual.containers import Vertical
from textual.widget import Widget

from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.notes.tags import NO_TAG
from jp_review.tui.keys import bindings
from jp_review.tui.notes.items import NoteItem
from jp_review.tui.widgets.canvas import Caption, align_runs
from jp_review.tui.widgets.row_list import RowList

_MAX_TAG_ROWS = 7
_BAR_WIDTH = 12


class TagRow(NamedTuple):
    tag: str
    note_count: int


class TagPane(Vertical):
    """The tags with their note counts. Hidden while no note has a tag."""

    BINDINGS: ClassVar = list(bindings.route_to_screen(bindings.TAGS))

    def __init__(self, on_select: Callable[[TagRow], Awaitable[None]]) -> None:
        self.list = RowList[TagRow](self._render_row, on_select)
        self.list.has_highlight = False
        super().__init__(self.list)
        self.display = False
        self._pending_tag: str | None = None

    def highlight_tag(self, tag: str) -> None:
        """Highlight `tag` as soon as it appears in the list."""
        self._pending_tag = tag

    def show_tags(self, items: Iterable[NoteItem]) -> None:
        """List the tags of the current, visible notes in `items`, most frequent first.

        Untagged notes come last. The cursor stays on its tag, and the pane is resized to its rows,
        or hidden if there is no tag.
        """
        notes = (item.note for item in items if item.status == "current" and not item.is_hidden)
        counts = Counter(tag for note in notes for tag in note.tags or [NO_TAG])
        sorted_tags = sorted(counts, key=lambda tag: (tag == NO_TAG, -counts[tag], tag))
        cursor_tag = self.list.highlighted_item.tag if self.list.highlighted_item else None
        if self._pending_tag in counts:
            cursor_tag, self._pending_tag = self._pending_tag, None
        index = sorted_tags.index(cursor_tag) if cursor_tag and cursor_tag in counts else None
        self.list.set_items([TagRow(tag, counts[tag]) for tag in sorted_tags], index)
        self.display = bool(counts.keys() - {NO_TAG})
        self.styles.height = min(len(sorted_tags), _MAX_TAG_ROWS)

    def _render_row(self, row: TagRow, width: int) -> list[list[Run]]:
        max_count = max(other.note_count for other in self.list.items)
        is_tag = row.tag != NO_TAG
        name = (
            make_ui_run(f"#{format_single_line(row.tag)}", "label")
            if is_tag
            else make_ui_run("no tag", "faint")
        )
        bar = ("━" * max(1, round(_BAR_WIDTH * row.note_count / max_count))).ljust(_BAR_WIDTH)
        count_runs = [
            make_ui_run(bar, "label" if is_tag else "rule"),
            make_ui_run(f"{row.note_count:>6,}", "muted"),
        ]
        return [align_runs([name], count_runs, width)]

    def on_descendant_blur(self) -> None:
        self.list.has_highlight = False
        self.list.invalidate_lines()


class ListSide(Vertical):
    BINDINGS: ClassVar = [*bindings.route_to_screen(bindings.RESULT_LIST), *bindings.GENERAL]

    def __init__(self, tags: TagPane, results: Widget) -> None:
        super().__init__()
        self.tags, self._results = tags, results
        self.counts = Caption(limit=2)

    def compose(self) -> Iterator[Widget]:
        yield from (self.counts, self.tags, self._results)
