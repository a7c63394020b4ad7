"""The screen that summarizes a conversation, with the evidence of the highlighted line."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

from textual.containers import Container
from textual.widget import Widget

from jp_review.core.text import format_count, format_single_line
from jp_review.layout.page.headers import build_diff_size_runs
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.reports.summary.builder import SummaryBuilder
from jp_review.reports.summary.lines import SummaryLine, list_sections
from jp_review.transcript.changed_files import FileEdit
from jp_review.tui.context import AppContext
from jp_review.tui.conversation_view.overview import render_summary_line
from jp_review.tui.keys import bindings
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.summary_details import (
    DetailLine,
    iter_edit_diff_lines,
    iter_entry_lines,
    iter_file_diff_lines,
)
from jp_review.tui.widgets.bars import Heading, Hint
from jp_review.tui.widgets.canvas import align_runs
from jp_review.tui.widgets.row_list import RowList


class SummaryRow(NamedTuple):
    content: SummaryLine | FileEdit
    heading: str = ""
    """The title of the section that this row starts."""


class TwoPanes(Container):
    BINDINGS: ClassVar = [*bindings.route_to_screen(bindings.SUMMARY), *bindings.GENERAL]


class SummaryScreen(ReviewScreen):
    """Shows the conversation as it was when the screen was opened, and does not reload."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]  # noqa: RUF012

    def __init__(
        self, context: AppContext, builder: SummaryBuilder, go_to_entry: Callable[[int], None]
    ) -> None:
        super().__init__(context)
        self._builder, self._go_to_entry = builder, go_to_entry
        self._heading = _build_heading(builder)
        self.list = RowList[SummaryRow](
            _render_row,
            self._go_to_evidence,
            on_move=self._show_detail,
            render_header=_render_heading,
        )
        self.list.add_class("list-side")
        self._detail_pane = RowList[DetailLine](
            lambda line, width: line(width),
            lambda _: self._go_to_evidence(self.list.highlighted_item),
        )
        self._detail_pane.add_class("detail-side")
        self.list.set_items(list(_iter_rows(builder)), 0, "Nothing has happened yet.")

    def build_body(self) -> Widget:
        return TwoPanes(self.list, self._detail_pane)

    def on_mount(self) -> None:
        self.set_focus(self.list)
        if self.list.highlighted_item:
            self._show_detail(self.list.highlighted_item)
        self.update_bars()

    def on_unmount(self) -> None:
        # Release the transcripts now: a closed screen stays in memory until garbage collection.
        del self._builder, self._go_to_entry
        self.list.items = self._detail_pane.items = ()

    def _show_detail(self, row: SummaryRow) -> None:
        self._detail_pane.has_highlight = False
        self._detail_pane.set_items(list(self._iter_detail_lines(row.content)), 0)

    def _iter_detail_lines(self, content: SummaryLine | FileEdit) -> Iterator[DetailLine]:
        if isinstance(content, FileEdit):
            yield from iter_edit_diff_lines(content)
        elif content.paths:
            for file in self._builder.files:
                if file.path in content.paths:
                    yield from iter_file_diff_lines(file)
        elif content.link:
            member, entry = self._builder.locations[content.link]
            if entry < len(member.transcript):
                yield from iter_entry_lines(member.transcript, entry)

    async def _go_to_evidence(self, row: SummaryRow | None) -> None:
        """Close the screen and go to the entry of `row`, or open its subagent on top."""
        content = row.content if row else SummaryLine("", "")
        builder, go_to_entry = self._builder, self._go_to_entry
        link = builder.link_step(content.step) if isinstance(content, FileEdit) else content.link
        if link is None:
            self.show_status("No entry to go to")
            return
        member, entry = builder.locations[link]
        if member is builder.root:
            await self.action_back()
            go_to_entry(entry)
        else:
            await self.context.screens.show_conversation(member.source, link)

    def action_switch_pane(self) -> None:
        self._detail_pane.has_highlight = self.focused is self.list
        self._detail_pane.invalidate_lines()
        self.set_focus(self._detail_pane if self.focused is self.list else self.list)

    def build_heading(self) -> Heading:
        return self._heading

    def list_hints(self) -> list[Hint]:
        open_hint = Hint(self.context.keymap.get_label("open"), "go to the evidence")
        return [open_hint, *self.build_hints("switch_pane", "back", "help")]


def _build_heading(builder: SummaryBuilder) -> Heading:
    summary = builder.summary
    counts = (
        (len(summary.failures), "failure", "error"),
        (len(summary.corrections), "correction", "warning"),
    )
    badges = tuple(make_ui_run(format_count(n, noun), role) for n, noun, role in counts if n)
    return Heading(summary.title, ("summary",), badges)


def _iter_rows(builder: SummaryBuilder) -> Iterator[SummaryRow]:
    """Yield the lines of each section, then the edits of each file."""
    branch_link = builder.branch.link if builder.branch else None
    for title, lines in list_sections(builder.summary, branch_link).items():
        yield from (SummaryRow(line, "" if index else title) for index, line in enumerate(lines))
    for file in builder.files:
        title = f"Edits of {format_single_line(file.path)}"
        yield from (
            SummaryRow(edit, "" if index else title) for index, edit in enumerate(file.edits)
        )


def _render_heading(row: SummaryRow) -> list[list[Run]]:
    return [[], [make_ui_run(row.heading, "label")]] if row.heading else []


def _render_row(row: SummaryRow, width: int) -> list[list[Run]]:
    if isinstance(edit := row.content, SummaryLine):
        return [render_summary_line(edit, width)]
    turn_number = edit.step.transcript.get_turn_number(edit.step.call)
    location = make_ui_run(f"{edit.origin.label} · turn {turn_number}", "muted")
    failure_marker = [make_ui_run("  ✗ failed", "error")] if edit.step.has_failed else []
    size = (
        build_diff_size_runs(edit.size)
        if edit.is_applied
        else [make_ui_run("not applied", "faint")]
    )
    return [align_runs([location, *failure_marker], size, width)]
