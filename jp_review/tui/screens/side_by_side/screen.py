"""The screen that shows two conversations, aligned step by step."""

import asyncio
from functools import partial
from typing import ClassVar

from textual import work
from textual.containers import Container, Vertical
from textual.widget import Widget

from jp_review.anchors.cross_references import CrossReference
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.page.differences import DifferenceMarks
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.services.task_grid import TaskGrid
from jp_review.services.types import Source
from jp_review.transcript.alignment import SIDES, Alignment, Side, StepPair
from jp_review.tui.context import AppContext
from jp_review.tui.conversation_view.title_and_hints import format_labels
from jp_review.tui.keys import bindings
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.screens.side_by_side.grid_rows import format_trial_mark
from jp_review.tui.screens.side_by_side.loading import load_task_grid
from jp_review.tui.screens.side_by_side.side_view import SideView
from jp_review.tui.widgets.bars import Heading, Hint
from jp_review.tui.widgets.canvas import Caption


class SideBySideBody(Container):
    BINDINGS: ClassVar = list(bindings.route_to_screen(bindings.SIDE_BY_SIDE))


class SideBySideScreen(ReviewScreen):
    """Shows `source`, which has the focus, beside `other`, at their first difference.

    Args:
        grid: Supplies the outcomes, the other trials and the next task. None loads it on demand.
        citation: The key of a note of `source` and its evidence in `other`, to open at instead.
    """

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012

    def __init__(
        self,
        context: AppContext,
        source: Source,
        other: Source,
        grid: TaskGrid | None = None,
        citation: tuple[str, CrossReference] | None = None,
    ) -> None:
        super().__init__(context)
        self._grid, self._citation = grid, citation
        self._sides = [
            SideView(
                self,
                side_source.copy_without_cache(),
                has_overview=False,
                on_notes_changed=self._handle_notes_change,
                on_move=partial(self._follow_cursor, side),
            )
            for side, side_source in zip(SIDES, (source, other), strict=True)
        ]
        self.views = [*self._sides]
        self._captions = [Caption(limit=1) for _ in SIDES]
        self._alignment: Alignment | None = None
        self._alignment_lock = asyncio.Lock()
        self._needs_initial_position = True
        self._shown_difference: StepPair | None = None
        self._followed_pair: StepPair | None = None
        """The pair at the cursor when the two sides were last brought together."""

    def build_body(self) -> Widget:
        panes = zip(self._captions, self._sides, strict=True)
        return SideBySideBody(*(Vertical(*pane, classes="side") for pane in panes))

    def on_mount(self) -> None:
        self._sides[0].focus_transcript()
        self.update_bars()

    @property
    def _active_side(self) -> Side:
        return SIDES[self.views.index(self.active_view)]

    @property
    def _other_view(self) -> SideView:
        return self._sides[1 - self._active_side]

    # Alignment

    async def wait_until_loaded(self) -> None:
        if not any(view.state.load_error for view in self._sides):
            await self._update_alignment()

    def _handle_notes_change(self) -> None:
        """Mark each side's evidence on the other side, and realign in a worker."""
        for view, other in (self._sides, self._sides[::-1]):
            view.set_citing_items(list(other.state.items.values()))
        self._realign_in_background()

    @work(group="align")
    async def _realign_in_background(self) -> None:
        if all(view.state.session for view in self._sides):
            await self._update_alignment()

    def _get_current_alignment(self) -> Alignment | None:
        """Return the alignment, or None if a transcript has changed since it was computed."""
        transcripts = tuple(view.state.page.transcript for view in self._sides)
        is_current = self._alignment is not None and self._alignment.transcripts == transcripts
        return self._alignment if is_current else None

    async def _update_alignment(self) -> Alignment:
        """Load both sides, align them if stale, and go to a pending initial position."""
        async with self._alignment_lock:
            for view in self._sides:
                await view.load_session()
            while (alignment := self._get_current_alignment()) is None:
                transcripts = [view.state.page.transcript for view in self._sides]
                self._alignment = await asyncio.to_thread(Alignment, *transcripts)
                self._shown_difference = self._followed_pair = None
                self._mark_differences(self._alignment)
            if self._needs_initial_position and self.is_live:
                self._needs_initial_position = False
                self._show_initial_position(alignment)
                self.update_bars()
            return alignment

    def _mark_differences(self, alignment: Alignment) -> None:
        for side, view in zip(SIDES, self._sides, strict=True):
            fields = {
                entry: partial(alignment.compare_fields, pair, side)
                for pair in alignment.differences
                if (entry := pair.entries[side]) is not None
            }
            view.state.page.differences = DifferenceMarks(alignment.transcripts[side], fields)
            view.transcript_view.redraw_rows()
        self.update_bars()

    def _show_initial_position(self, alignment: Alignment) -> None:
        """Show the citation, which is used only once, or else the first difference."""
        citation, self._citation = self._citation, None
        if citation and (item := self._sides[0].state.items.get(citation[0])):
            self._sides[0].show_item(item)
            self._sides[1].show_reference(citation[1])
        elif alignment.differences:
            self._show_difference(alignment, alignment.differences[0])

    def _show_difference(self, alignment: Alignment, pair: StepPair) -> None:
        """Put the steps of `pair` on the same screen row, and unfold them."""
        self._shown_difference = pair
        for side, view in zip(SIDES, self._sides, strict=True):
            if (entry := alignment.find_nearest_entry(pair, side)) is not None:
                view.show_step(entry, is_unfolded=pair.entries[side] is not None)
        cursor = self.active_view.state.navigator.cursor
        self._followed_pair = alignment.find_pair(self._active_side, cursor.entry)

    def _follow_cursor(self, side: Side) -> None:
        """When the cursor of `side` reaches another step, show its counterpart on the same row."""
        view, other = self._sides[side], self._sides[1 - side]
        if view is not self.active_view or (alignment := self._get_current_alignment()) is None:
            return
        pair = alignment.find_pair(side, view.state.navigator.cursor.entry)
        if pair == self._followed_pair:
            return
        self._followed_pair, self._shown_difference = pair, None
        entry = pair and pair.entries[1 - side]
        if entry is not None and not (view.state.target_choice or view.state.focused_item):
            other.follow_step(entry, view.state.navigator.screen_row)

    async def action_next_difference(self, step: int) -> None:
        """Show the next (`step` = 1) or previous (-1) difference, wrapping."""
        alignment = await self._update_alignment()
        differences, cursor = alignment.differences, self.active_view.state.navigator.cursor
        if self._shown_difference in differences:
            index = differences.index(self._shown_difference) + step
            pair = differences[index] if 0 <= index < len(differences) else None
        else:
            pair = alignment.find_adjacent_difference(self._active_side, cursor.entry, step)
        if not differences:
            self.show_status("No step differs")
        else:
            self._show_difference(alignment, pair or differences[0 if step > 0 else -1])

    # The two sides

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """In a notes panel, the key that switches sides returns to the transcript."""
        return action != "switch_side" or not self.active_view.is_in_panel

    def action_switch_side(self) -> None:
        self._other_view.focus_transcript()
        self._move_target_choice()

    def on_descendant_focus(self) -> None:
        self._move_target_choice()

    def _move_target_choice(self) -> None:
        """Continue a choice of evidence on the focused side. A note cannot be re-anchored there."""
        other = self._other_view.state
        if (choice := other.target_choice) is not None:
            other.target_choice = None
            self.active_view.state.target_choice = choice if choice.is_evidence else None

    def show_reference(self, reference: CrossReference) -> bool:
        """Show `reference` on the side without the focus. Return False if it is not in that one."""
        is_cited = self._other_view.state.source.matches_id(reference.conversation)
        if is_cited:
            self._other_view.show_reference(reference)
        return is_cited

    async def _load_grid(self) -> TaskGrid:
        if self._grid is None:
            self._grid = await asyncio.to_thread(load_task_grid, self.context)
        return self._grid

    async def _open_sources(self, sources: dict[SideView, Source]) -> None:
        """Load each source into its view, realign, and go to the first difference."""
        async with self._alignment_lock:
            for view, source in sources.items():
                await view.load_conversation(source)
            self._needs_initial_position = True
        await self._update_alignment()

    async def show_next_partner(self) -> None:
        """Replace the side without the focus by the next trial of the focused side's task."""
        grid, other = await self._load_grid(), self._other_view
        found = grid.find_trial(self.active_view.state.source.id)
        sources = [t.conversation.source for t in (grid.list_partners(*found) if found else ())]
        index = next((i for i, source in enumerate(sources) if other.is_showing(source)), -1)
        if len(sources) <= (index >= 0):
            self.show_status("This task has no other trial")
        else:
            await self._open_sources({other: sources[(index + 1) % len(sources)]})

    async def action_neighbour(self, step: int) -> None:
        """Open the next (`step` = 1) or previous (-1) task of the grid that has several trials."""
        grid = await self._load_grid()
        found, rows = grid.find_trial(self._sides[0].state.source.id), grid.rows[::step]
        later_rows = rows[rows.index(found[0]) + 1 :] if found else rows
        if (row := next((row for row in later_rows if len(row.trials) > 1), None)) is None:
            self.show_status("No more tasks")
            return
        trials = (trial := grid.choose_trial(row)), grid.list_partners(row, trial)[0]
        sources = (trial.conversation.source for trial in trials)
        await self._open_sources(dict(zip(self._sides, sources, strict=True)))

    async def action_browse(self) -> None:
        await self.context.screens.show_notes(self.active_view.state.source)

    # Contents of the bars

    def update_bars(self) -> None:
        super().update_bars()
        if self.is_live and self.footer.is_mounted:
            for view, caption in zip(self._sides, self._captions, strict=True):
                caption.set_pieces(*self._build_caption(view))

    def _build_caption(self, view: SideView) -> list[tuple[str, str]]:
        state, is_active = view.state, view is self.active_view
        labels = {
            name: value for name, value in state.labels.items() if not name.startswith("task")
        }
        outcomes, identifiers = format_labels(labels)
        text = " · ".join([*outcomes[:1], *identifiers, *outcomes[1:]]) or state.title
        pieces = [("▌ " if is_active else "│ ", "pointer" if is_active else "rule")]
        if self._grid and self._grid.metric and (found := self._grid.find_trial(state.source.id)):
            mark = format_trial_mark(found[1], self._grid.metric)
            pieces.append((f"{mark.text} ", mark.role))
        return [*pieces, (format_single_line(text), "title" if is_active else "muted")]

    def build_heading(self) -> Heading:
        heading = self.active_view.build_heading()
        found = self._grid and self._grid.find_trial(self.active_view.state.source.id)
        if not found or "task" not in found[1].conversation.labels:
            return heading
        row = found[0]
        task = f"task {format_single_line(row.task, 40)} {row.status}".strip()
        return heading._replace(details=(task, *heading.details[:1]))

    def build_status_runs(self) -> list[Run]:
        if (runs := super().build_status_runs()) or self._alignment is None:
            return runs
        differences, shown = self._alignment.differences, self._shown_difference
        if shown not in differences:
            return [make_ui_run(format_count(len(differences), "difference"), "muted")]
        position = f"≠ {differences.index(shown) + 1:,} of {len(differences):,}"
        is_here = shown.entries[self._active_side] is not None
        detail = " · only here" if is_here else " · not here"
        return [make_ui_run(position + detail * (shown.relation == "unpaired"), "badge")]

    def list_hints(self) -> list[Hint]:
        view = self.active_view
        state, hints = view.state, view.list_hints()
        if view.is_in_panel:
            return hints
        if state.target_choice or state.navigator.selection or state.focused_item:
            index = 1 if state.target_choice else -1
            return [*hints[:index], *self.build_hints("switch_pane"), *hints[index:]]
        get_label = self.context.keymap.get_label
        return [
            *self.build_hints("next_difference", "switch_pane", "annotate"),
            Hint(get_label("next_conversation"), "next task"),
            Hint(get_label("side_by_side"), "other trial"),
            *self.build_hints("sentence", "fold", "back", "help"),
        ]
