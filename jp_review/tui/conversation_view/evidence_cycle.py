"""The order in which one key visits the evidence of a note."""

from jp_review.anchors.cross_references import CrossReference
from jp_review.layout.navigation.navigator import Navigator
from jp_review.layout.navigation.selection import get_cursor_endpoints
from jp_review.transcript.spans import Point, Span
from jp_review.tui.notes.items import NoteItem


class EvidenceCycle:
    """Visits the evidence in other conversations, then that in the note's own, then its target."""

    def __init__(self) -> None:
        # Showing a cross-reference does not move the cursor, so the cursor cannot identify it.
        self._last_reference: tuple[str, Point, CrossReference] | None = None

    def advance_location(self, navigator: Navigator, item: NoteItem) -> Span | CrossReference:
        """Return the location of `item` that follows the one that is shown."""
        page, cursor, last = navigator.page, navigator.cursor, self._last_reference
        references = [evidence.reference for evidence in item.cross_evidence if evidence.span]
        spans = [span for span in (*(e.span for e in item.note.evidence), item.span) if span]
        starts = (get_cursor_endpoints(page.transcript, span)[0] for span in spans)
        points = list(map(page.resolve_cursor_point, starts))
        if last and last[:2] == (item.key, cursor) and last[2] in references:
            index = references.index(last[2]) + 1
        else:
            index = len(references) + points.index(cursor) + 1 if cursor in points else 0
        locations: list[Span | CrossReference] = [*references, *spans]
        if references and index == len(locations) - 1 and cursor in points[-1:]:
            # The cursor has not left the last span.
            index = 0
        location = locations[index % len(locations)]
        self._last_reference = None if isinstance(location, Span) else (item.key, cursor, location)
        return location
