"""One side of the side-by-side screen."""

from jp_review.anchors.cross_references import CrossReference
from jp_review.transcript.spans import Point
from jp_review.tui.conversation_view.view import ConversationView
from jp_review.tui.notes.items import NoteItem


class SideView(ConversationView):
    """A conversation that the screen positions according to the other side."""

    def show_step(self, entry: int, *, is_unfolded: bool) -> None:
        """Move the cursor to `entry`, at a fixed screen row so that two views line up."""
        navigator = self.state.navigator
        self.transcript_view.fit_navigator()
        self.transcript_view.is_following, navigator.selection = False, None
        point = Point(entry) if is_unfolded else navigator.page.resolve_cursor_point(Point(entry))
        navigator.jump_to(point, opening=is_unfolded)
        navigator.screen_row = navigator.height // 4
        self.focus_note(None)
        self.transcript_view.redraw_rows()

    def show_reference(self, reference: CrossReference) -> None:
        """Move the cursor to `reference`, which another conversation's note cites."""
        self.transcript_view.fit_navigator()
        self.transcript_view.is_following = False
        self.state.go_to_span(reference.locate_span(self.state.page.transcript))
        self.transcript_view.redraw_rows()

    def set_citing_items(self, items: list[NoteItem]) -> None:
        """Mark the evidence that `items`, the notes of another conversation, have in this one."""
        if (citing_items := [i for i in items if i.cross_evidence]) != self.state.citing_items:
            self.state.citing_items = citing_items
            self.state.update_marks()
            self.transcript_view.redraw_rows()

    def follow_step(self, entry: int, screen_row: int) -> None:
        """Show `entry` on `screen_row`, unless a selection or following the end would be lost."""
        navigator = self.state.navigator
        if navigator.selection is None and not self.transcript_view.is_following:
            navigator.move_to(navigator.page.resolve_cursor_point(Point(entry)))
            navigator.screen_row = min(screen_row, navigator.height - 1)
            self.transcript_view.redraw_rows()
