"""The state of a displayed conversation: its navigator, note items and focused note."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json
from jp_review.layout.navigation.navigator import Navigator
from jp_review.layout.navigation.reloading import replace_transcript
from jp_review.layout.navigation.selection import get_cursor_endpoints
from jp_review.layout.page.note_cards import NoteMark, NoteMarkIndex
from jp_review.layout.page.page import Page
from jp_review.notes.verdict_styles import Verdict
from jp_review.services.conversations import load_bookmark, save_bookmark
from jp_review.services.types import Bookmark, Source
from jp_review.transcript.spans import Span, compute_point_key, expand_turn_span
from jp_review.transcript.transcript import Transcript
from jp_review.tui.conversation_view.bookmarks import (
    create_bookmark,
    find_bookmarked_entry,
    find_first_new_entry,
    restore_bookmark,
)
from jp_review.tui.notes.items import EvidenceItem, NoteItem
from jp_review.tui.notes.session import NoteSession
lazy from jp_review.services.notes import open_store, resolve_target

_FIRST_PAINT_ENTRY_COUNT = 120
_LIVE_TIMEOUT_NANOSECONDS = 10 * 60 * 10**9


def read_initial_entries(source: Source) -> tuple[Transcript, bool]:
    """Return enough entries to paint the bookmarked position, and whether they are all of them."""
    bookmark = load_bookmark(source)
    prefix, is_complete = source.read_prefix(
        (bookmark.entry if bookmark else 0) + _FIRST_PAINT_ENTRY_COUNT
    )
    if is_complete or bookmark is None or find_bookmarked_entry(prefix, bookmark) is not None:
        return prefix, is_complete
    return source.read_transcript(), True


class TargetChoice(NamedTuple):
    """A pending selection of a new target for `item` or, if `is_evidence`, of its evidence."""

    item: NoteItem
    is_evidence: bool
    source: Source
    """The conversation of `item`. Evidence can be chosen in another."""


class ConversationViewState:
    """The model of a `ConversationView`, with the cursor at `link` or else at the bookmark.

    Without `link` or `read_all`, only the entries for the first paint are read. The remainder
    and the notes arrive through `set_transcript` and `update_notes`. `has_overview` says that the
    navigator will be given the summary's opening lines.
    """

    def __init__(
        self,
        source: Source,
        link: str | None = None,
        *,
        read_all: bool = False,
        has_overview: bool = False,
    ) -> None:
        self.source = source
        transcript, self.is_complete = (
            (source.read_transcript(), True) if link or read_all else read_initial_entries(source)
        )
        self.navigator = Navigator(Page(transcript))
        self.title = source.read_info().title
        self._last_growth_time = 0
        self.labels: dict[str, Json] = {}
        self.session: NoteSession | None = None
        self.items: dict[str, NoteItem] = {}
        self.citing_items: list[NoteItem] = []
        """The notes of another conversation whose evidence in this one is marked."""
        self.target_choice: TargetChoice | None = None
        self.load_error: str | None = None
        """The error of the last reload, if it failed and the view is stale."""
        self.note_count = self.set_aside_count = 0
        self.detached_reasons: dict[str, str] = {}
        """The reason why each detached note does not resolve, by note ID."""
        self.own_verdict: Verdict | None = None
        self.is_overview_stale = True
        self._bookmark: Bookmark | None = load_bookmark(source)
        self.may_scroll = link is None and self._bookmark is None
        """False while the cursor is at a link or a bookmark, where the text must not move."""
        if self._bookmark is not None and len(self.page.transcript):
            restore_bookmark(self.navigator, self._bookmark)
            self.navigator.reserves_intro_rows = link is None and has_overview
        self._mark_new_entries()
        if link is not None:
            self._follow_link(link)

    def _mark_new_entries(self) -> None:
        """Record the first entry added since the bookmark, once all entries are loaded."""
        if self._bookmark is not None and self.is_complete:
            self.page.first_new_entry = find_first_new_entry(self.page.transcript, self._bookmark)

    @property
    def subagent_key(self) -> str | None:
        """The key of the subagent started by the call at the cursor; None during a selection."""
        if self.navigator.selection is not None or not len(self.page.transcript):
            return None
        return self.page.transcript.get_subagent_key(self.navigator.cursor.entry)

    @property
    def is_recently_active(self) -> bool:
        """Whether the conversation has grown so recently that its agent may still be running."""
        transcript = self.page.transcript
        # The file's modification time is no evidence: copying an old log updates it.
        last_instant = transcript.get_instant(len(transcript) - 1) if len(transcript) else None
        return (
            time.time_ns() - max(self._last_growth_time, last_instant or 0)
            < _LIVE_TIMEOUT_NANOSECONDS
        )

    @property
    def page(self) -> Page:
        return self.navigator.page

    @property
    def focused_item(self) -> NoteItem | None:
        return self.items.get(self.page.focused_key or "")

    def set_transcript(self, transcript: Transcript) -> None:
        """Replace the transcript with the complete `transcript`, preserving the cursor."""
        if transcript is not self.page.transcript:
            if self.is_complete and len(transcript) > len(self.page.transcript):
                self._last_growth_time = time.time_ns()
            replace_transcript(self.navigator, transcript)
            self.is_overview_stale = True
        if not self.is_complete:
            self.is_complete = True
            self._mark_new_entries()

    def update_notes(
        self, session: NoteSession, conversation_schema: str, *, is_blind: bool
    ) -> None:
        """Adopt the notes of `session`, and the transcript that they were resolved against."""
        review, transcript = session.review, session.review.transcript
        self.set_transcript(transcript)
        self.labels = self.source.read_labels()
        items = session.list_items(is_blind=is_blind)
        self.items = {item.key: item for item in items}
        self.update_marks()
        self.detached_reasons = {note.id: note.reason or "" for note in review.detached}
        self.note_count, self.set_aside_count = len(review.current), len(review.set_aside)
        schema = review.schemas.resolve_name(conversation_schema)
        own_note = review.find_note_by_author(session.author, schema, None)
        self.own_verdict = own_note.display_text.styled_verdict if own_note else None
        if self.focused_item is None:
            self.page.focused_key = None

    def update_marks(self) -> None:
        """Rebuild `page.marks` from the spans of the notes and their evidence."""
        transcript = self.page.transcript
        self.page.marks = NoteMarkIndex(
            [
                NoteMark(key, expand_turn_span(transcript, span), item)
                for key, span, item in self._iter_marked_spans()
            ]
        )

    def _iter_marked_spans(self) -> Iterator[tuple[str, Span, NoteItem | EvidenceItem]]:
        """Yield the key, span and item of each note, then of the evidence that notes cite here."""
        items, citing_items = (
            [item for item in group if item.status not in ("superseded", "set_aside")]
            for group in (self.items.values(), self.citing_items)
        )
        yield from ((item.key, item.span, item) for item in items if item.span)
        for item in items:
            for index, evidence in enumerate(item.note.evidence):
                if evidence.span and not item.is_hidden:
                    yield f"{item.key} evidence {index}", evidence.span, EvidenceItem(item)
        for item in citing_items:
            for index, (reference, *_) in enumerate(item.cross_evidence):
                if self.source.matches_id(reference.conversation) and not item.is_hidden:
                    with suppress(ReviewError):
                        span = reference.locate_span(self.page.transcript)
                        key = f"other {item.key} evidence {index}"
                        yield key, span, EvidenceItem(item, is_from_other_side=True)

    def find_adjacent_item(self, step: int) -> NoteItem | None:
        """Return the next (`step` 1) or previous (-1) note from the focus or cursor, wrapping."""
        items = [self.items[mark.key] for mark in self.page.marks.ordered if mark.key in self.items]
        items.sort(key=lambda item: item.note.span_key or ())
        if not items:
            return None
        if self.focused_item in items:
            return items[(items.index(self.focused_item) + step) % len(items)]
        cursor_key = compute_point_key(self.page.transcript, self.navigator.cursor)
        index = sum(item.note.span_key[0] < cursor_key for item in items if item.note.span_key)
        return items[(index if step > 0 else index - 1) % len(items)]

    def go_to_span(self, span: Span) -> None:
        """Clear the selection, and move the cursor to `span`, opening the folds that hide it."""
        first, last = get_cursor_endpoints(self.page.transcript, span)
        self.navigator.selection = None
        self.page.reveal_point(last)
        self.navigator.jump_to(first)
        self.navigator.scroll_to_span(span)

    def _follow_link(self, link: str) -> None:
        """Go to the target of `link`: select a text range, or else unfold its entry."""
        if (locator := resolve_target(open_store(self.source), link)) is not None:
            span = locator.locate_span(self.page.transcript)
            self.go_to_span(span)
            self.navigator.back_stack = []
            if span.start.offset is not None and span.start != span.end:
                self.navigator.select_span(span)
            else:
                self.navigator.jump_to(self.navigator.cursor, opening=True)

    def store_bookmark(self) -> None:
        """Save the cursor's position if it has changed, ignoring storage errors."""
        if not self.is_complete or not len(self.page.transcript):
            return
        if (bookmark := create_bookmark(self.navigator)) != self._bookmark:
            self._bookmark = bookmark
            with suppress(ReviewError):
                save_bookmark(self.source, bookmark)

    @property
    def can_annotate_selection(self) -> bool:
        span = self.navigator.span
        return span is not None and self.page.transcript.is_annotatable(span.start.entry)
