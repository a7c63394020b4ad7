"""Preserves the cursor, selection and folds when the transcript is reloaded."""

from jp_review.core.text import find_cluster_range
from jp_review.layout.navigation.navigator import Navigator, NavigatorState
from jp_review.layout.navigation.selection import Selection
from jp_review.transcript.spans import Point, Span
from jp_review.transcript.transcript import Transcript

_CONTEXT_LENGTH = 40


def replace_transcript(navigator: Navigator, new: Transcript) -> None:
    """Replace the transcript of `navigator` with `new`, mapping all positions to it."""
    page, old = navigator.page, navigator.page.transcript
    mapper = _PositionMapper(old, new)
    page.transcript = new
    page.clear_layout_cache()
    page.folds.reindex_entries(lambda entry: new.map_entry_index(old, entry))
    page.first_new_entry = (
        None if page.first_new_entry is None else new.map_entry_index(old, page.first_new_entry)
    )
    if len(old) and len(new):
        navigator.position = mapper.map_position(navigator.position)
        navigator.back_stack = [mapper.map_position(position) for position in navigator.back_stack]
        navigator.forward_stack = [
            mapper.map_position(position) for position in navigator.forward_stack
        ]
    else:
        navigator.position, navigator.back_stack, navigator.forward_stack = (
            Navigator(page).position,
            [],
            [],
        )


class _PositionMapper:
    """Maps positions in the `old` transcript to the `new` one."""

    def __init__(self, old: Transcript, new: Transcript) -> None:
        self._old, self._new = old, new

    def map_position(self, position: NavigatorState) -> NavigatorState:
        """Return `position` in the new transcript, without the selection if its text changed."""
        cursor = self._map_point(position.cursor)
        selection = position.selection and cursor and self._map_selection(position.selection)
        return NavigatorState(
            cursor or self._find_nearest_point(position.cursor),
            position.screen_row,
            selection or None,
        )

    def _map_selection(self, selection: Selection) -> Selection | None:
        """Return `selection` in the new transcript, or None if a point of it cannot be mapped."""
        anchor = self._map_point(selection.anchor)
        if selection.exact is None:
            return anchor and Selection(anchor, selection.by_line)
        start, end = map(self._map_point, selection.exact)
        return anchor and start and end and Selection(anchor, exact=Span(start, end))

    def _map_point(self, point: Point) -> Point | None:
        """Return `point` in the new transcript, or None if its text cannot be identified."""
        entry = self._new.map_entry_index(self._old, point.entry)
        if entry is None or point.pointer is None:
            return None if entry is None else Point(entry)
        old_text = self._old.get_text(point.entry, point.pointer)
        new_text = self._new.decode_entry(entry).strings.get(point.pointer)
        if new_text is None or point.offset is None or new_text.startswith(old_text):
            return None if new_text is None else point._replace(entry=entry)
        # The field was edited: search for the text around `point`.
        context_start = max(0, point.offset - _CONTEXT_LENGTH)
        context = old_text[context_start : point.offset + _CONTEXT_LENGTH]
        if new_text.count(context) != 1:
            return None
        return Point(entry, point.pointer, new_text.index(context) + point.offset - context_start)

    def _find_nearest_point(self, point: Point) -> Point:
        """Return an approximate position for a `point` that `_map_point` cannot map."""
        entry = self._new.map_entry_index(self._old, point.entry)
        if entry is None:
            earlier = (
                self._new.map_entry_index(self._old, old) for old in reversed(range(point.entry))
            )
            return Point(next((index for index in earlier if index is not None), 0))
        text = self._new.decode_entry(entry).strings.get(point.pointer or "")
        if not text or point.offset is None:
            return Point(entry)
        return Point(
            entry, point.pointer, find_cluster_range(text, min(point.offset, len(text) - 1))[0]
        )
