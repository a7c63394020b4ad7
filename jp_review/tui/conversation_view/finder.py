"""Navigation by text search, sentence label, entry number or outline."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from textual import events

from jp_review.anchors.targets import find_entry
from jp_review.core.matching import SearchPattern
from jp_review.layout.navigation.navigator import NavigatorState
from jp_review.layout.navigation.outline import OutlineItem, iter_outline_items
from jp_review.layout.navigation.sentence_labels import assign_sentence_labels
from jp_review.layout.page.search import SearchIndex, SearchQuery
from jp_review.layout.text.runs import make_ui_run
from jp_review.transcript.spans import Point, Span
from jp_review.tui.conversation_view.transcript_view import TranscriptView
from jp_review.tui.widgets.host import Choice, Host, KeyQuestion, TextQuestion
from jp_review.tui.widgets.messages import StateChanged, StatusMessage

_NO_MATCH = "no match"
_SLICE_SECONDS = 0.001
_OUTLINE_STYLES = {
    "turn": ("", "title"),
    "edit": ("  ✎ ", "tool"),
    "request": ("  ▍", "user"),
    "error": ("  ✗ ", "removed"),
    "suspect": ("  ? ", "warning"),
}


class TranscriptFinder:
    """The search state of `view`. `ConversationView.action_find` runs the actions."""

    def __init__(self, host: Host, view: TranscriptView) -> None:
        self._host, self._view = host, view
        self._search_index: SearchIndex | None = None
        self._last_query: SearchQuery | None = None
        self._hit_counts: tuple[SearchQuery, SearchIndex, list[int]] | None = None
        self.hit_status = ""
        """The search status for the footer, such as "3 of 17"."""

    @property
    def has_searched(self) -> bool:
        return self._last_query is not None

    @property
    def has_hits(self) -> bool:
        """Whether a search is highlighted and has not reported "No match"."""
        return self._view.search is not None and self.hit_status != _NO_MATCH

    @property
    def search_index(self) -> SearchIndex:
        """The index of the current transcript. A rebuild also clears the hit counts."""
        transcript = self._view.navigator.page.transcript
        if self._search_index is None or self._search_index.transcript is not transcript:
            self._search_index, self._hit_counts = SearchIndex(transcript), None
        return self._search_index

    def release_index(self) -> None:
        """Free the search index's decoded text before the next transcript version is loaded."""
        self._search_index = self._hit_counts = None

    def clear_no_match(self) -> None:
        if self.hit_status == _NO_MATCH:
            self.hit_status = ""

    def clear_search(self) -> None:
        """Cancel the running search, and remove the highlights and hit status."""
        self._cancel_search()
        self._view.search, self.hit_status = None, ""

    async def action_search(self) -> None:
        """Push the position on the back stack, prompt for a query, and start indexing."""
        navigator = self._view.navigator
        # The origin is stored on `back_stack`, whose positions a reload remaps.
        navigator.back_stack.append(navigator.position)
        await self._host.prompt_for_text(
            TextQuestion("/", self._finish_search, on_change=self._preview_search)
        )
        self._start_worker(self._index_all_entries)

    def _get_search_origin(self) -> NavigatorState:
        navigator = self._view.navigator
        return navigator.back_stack[-1] if navigator.back_stack else navigator.position

    def _preview_search(self, text: str) -> None:
        """Restart the incremental search for `text` from where the prompt was opened."""
        self.clear_search()
        self._view.navigator.end_preview()
        self._view.navigator.position = self._get_search_origin()
        if text:
            self._view.search = SearchQuery(text)
            self._start_worker(partial(self._preview_first_hit, self._view.search))
        self._view.redraw_rows()

    async def _finish_search(self, text: str | None) -> None:
        """Jump to the next hit for `text`, or for the last query if it is "". None cancels."""
        navigator = self._view.navigator
        self._cancel_search()
        navigator.end_preview()
        if navigator.back_stack:
            navigator.position = navigator.back_stack.pop()
        if text:
            self._last_query = SearchQuery(text)
        if text is None or self._last_query is None:
            self.clear_search()
            self._view.redraw_rows()
        else:
            await self.action_next_hit(1)

    async def action_previous_hit(self) -> None:
        await self.action_next_hit(-1)

    async def action_next_hit(self, step: int = 1) -> None:
        """Jump to the next (`step` = 1) or previous (-1) hit of the last query."""
        query = self._view.search = self._last_query
        assert query is not None
        self._cancel_search()
        hit = await self._find_hit(query, step)
        self._view.jump_to(hit and hit.start, "No match")
        self._start_worker(partial(self._update_hit_status, query, hit))

    def _start_worker(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` in a worker, cancelling the previous one."""
        task: Callable[[], Awaitable[None]] = partial(_suppress_cancellation, work)
        self._view.run_worker(task, group="search", exclusive=True)

    def _cancel_search(self) -> None:
        self._view.workers.cancel_group(self._view, "search")

    async def _index_all_entries(self) -> None:
        search_index = self.search_index
        entries = range(len(search_index.transcript))
        await _consume_in_slices(map(search_index.index_entry, entries), keep=False)

    async def _find_hit(self, query: SearchQuery, step: int) -> Span | None:
        """Return the next (`step` 1) or previous (-1) hit, restarting if the transcript reloads."""
        while len((search_index := self.search_index).transcript):
            scan = search_index.scan_entries(query, self._view.navigator.cursor, step)
            hit = next(filter(None, await _consume_in_slices(_iter_until_hit(scan))), None)
            if search_index.transcript is self._view.navigator.page.transcript:
                return hit
        return None

    async def _preview_first_hit(self, query: SearchQuery) -> None:
        if (hit := await self._find_hit(query, 1)) is not None:
            self._view.navigator.preview_point(hit.start)
            self._view.redraw_rows()
        await self._update_hit_status(query, hit)

    async def _update_hit_status(self, query: SearchQuery, hit: Span | None) -> None:
        """Set `hit_status` to the position of `hit` among all hits for `query`."""
        search_index = self.search_index
        if hit is None:
            self.hit_status = _NO_MATCH
        else:
            if self._hit_counts is None or self._hit_counts[:2] != (query, search_index):
                counts = (
                    search_index.count_hits(query, entry)
                    for entry in range(len(search_index.transcript))
                )
                self._hit_counts = query, search_index, await _consume_in_slices(counts)
            entry, entry_counts = hit.start.entry, self._hit_counts[2]
            entry_hits = search_index.find_hits(query, entry) if entry < len(entry_counts) else []
            hit_index = entry_hits.index(hit) if hit in entry_hits else 0
            hit_index += sum(entry_counts[:entry])
            self.hit_status = f"{hit_index + 1:,} of {sum(entry_counts):,}"
        self._view.post_message(StateChanged())

    async def action_label(self) -> None:
        """Label the visible sentences with letters, and prompt for one."""
        navigator = self._view.navigator
        self._prompt_for_label(
            assign_sentence_labels(navigator.page, navigator.list_visible_rows())
        )

    def _prompt_for_label(self, labels: dict[str, tuple[Point, Span]]) -> None:
        """Show `labels`, and narrow them with each key until one sentence is selected."""
        view = self._view
        view.labels = {point: name for name, (point, _) in labels.items()}
        view.redraw_rows()
        transcript = view.navigator.page.transcript

        async def handle_key(event: events.Key) -> None:
            letter = event.character or " "
            remaining = {name[1:]: target for name, target in labels.items() if name[0] == letter}
            if not remaining or view.navigator.page.transcript is not transcript:
                self._prompt_for_label({})
                self._view.post_message(
                    StatusMessage("" if event.key == "escape" else "No such label")
                )
            elif "" in remaining:
                self._prompt_for_label({})
                _, span = remaining[""]
                view.select_span(span)
            else:
                self._prompt_for_label(remaining)

        if labels:
            self._host.prompt_for_key(KeyQuestion("Type a sentence's label", [], handle_key))

    async def action_go_to_entry(self) -> None:
        """Prompt for an entry's number or ID, and jump to it."""

        async def go_to_entry(text: str | None) -> None:
            if name := (text or "").strip():
                page = self._view.navigator.page
                entry = find_entry(page.transcript, f"@{name}" if name.isdigit() else name)
                self._view.jump_to(Point(entry), opening=True)

        placeholder = f"1 to {len(self._view.navigator.page.transcript)}, or an ID"
        await self._host.prompt_for_text(TextQuestion(":", go_to_entry, placeholder=placeholder))

    async def action_outline(self) -> None:
        navigator = self._view.navigator
        transcript = navigator.page.transcript
        failure_pattern = SearchPattern(self._host.context.settings.failure_pattern)
        items = await _consume_in_slices(iter_outline_items(transcript, failure_pattern))

        async def go_to_item(item: OutlineItem) -> None:
            entry = navigator.page.transcript.map_entry_index(transcript, item.entry)
            point = None if entry is None else Point(entry)
            self._view.jump_to(point, "That entry is gone", opening=True)

        def build_choice(item: OutlineItem) -> Choice:
            prefix, role = _OUTLINE_STYLES[item.kind]
            title = make_ui_run(prefix + item.title, role)
            detail = make_ui_run(f"  {item.detail}", "muted")
            number = make_ui_run(f"@{item.entry + 1}", "marker")
            return Choice([title, detail], partial(go_to_item, item), [number])

        current_index = sum(item.entry <= navigator.cursor.entry for item in items) - 1
        await self._host.open_picker("Outline", list(map(build_choice, items)), current_index)


async def _suppress_cancellation(work: Callable[[], Awaitable[None]]) -> None:
    # A worker keeps its error, whose frames would keep a whole transcript in memory.
    with suppress(asyncio.CancelledError):
        await work()


def _iter_until_hit(scan: Iterable[Span | None]) -> Iterator[Span | None]:
    """Yield the items of `scan`, up to and including the first that is not None."""
    for hit in scan:
        yield hit
        if hit is not None:
            return


async def _consume_in_slices[T](iterable: Iterable[T], *, keep: bool = True) -> list[T]:
    """Exhaust `iterable`, yielding to the event loop regularly. Return its values if `keep`."""
    results, pause_at = [], time.perf_counter() + _SLICE_SECONDS
    for result in iterable:
        if keep:
            results.append(result)
        if time.perf_counter() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.perf_counter() + _SLICE_SECONDS
    return results
