"""Converts between a navigator's position and a `Bookmark`."""

from jp_review.core.text import find_cluster_range
from jp_review.layout.navigation.navigator import Navigator
from jp_review.services.types import Bookmark
from jp_review.transcript.spans import Point
from jp_review.transcript.transcript import Transcript


def create_bookmark(navigator: Navigator) -> Bookmark:
    """Return a bookmark of the cursor, without storing it. There must be an entry."""
    page, (entry, pointer, offset) = navigator.page, navigator.cursor
    heads = page.transcript.heads
    is_open = page.get_fold(entry) in ("open", "raw")
    return Bookmark(
        entry,
        heads[entry].identity,
        pointer,
        offset,
        navigator.screen_row,
        is_open,
        len(heads),
        heads[-1].identity,
    )


def find_first_new_entry(transcript: Transcript, bookmark: Bookmark) -> int | None:
    """Return the index of the first entry added since `bookmark` was saved, or None."""
    last_seen = _find_entry(transcript, bookmark.entries_seen - 1, bookmark.last_seen)
    return last_seen + 1 if last_seen is not None and last_seen + 1 < len(transcript) else None


def find_bookmarked_entry(transcript: Transcript, bookmark: Bookmark) -> int | None:
    return _find_entry(transcript, bookmark.entry, bookmark.identity)


def restore_bookmark(navigator: Navigator, bookmark: Bookmark) -> None:
    """Move `navigator` to `bookmark`, unless its entry no longer exists."""
    page, transcript = navigator.page, navigator.page.transcript
    entry = find_bookmarked_entry(transcript, bookmark)
    if entry is None:
        return
    text = transcript.decode_entry(entry).strings.get(bookmark.pointer or "", "")
    point = Point(entry)
    if bookmark.offset is not None and 0 <= bookmark.offset < len(text):
        point = Point(entry, bookmark.pointer, find_cluster_range(text, bookmark.offset)[0])
    if bookmark.is_open:
        page.folds.overrides[entry] = "open"
        page.reveal_point(point)
    is_on_text = point.pointer is not None and page.is_visible(point)
    navigator.cursor = point if is_on_text else page.resolve_cursor_point(point)
    navigator.screen_row = max(0, bookmark.screen_row)


def _find_entry(
    transcript: Transcript, expected_index: int, identity: tuple[str, str, str, str]
) -> int | None:
    """Return the index of the entry with `identity`, trying `expected_index` first."""
    heads = transcript.heads
    if 0 <= expected_index < len(heads) and heads[expected_index].identity == identity:
        return expected_index
    return next((index for index, head in enumerate(heads) if head.identity == identity), None)
