"""Incremental loading of a provider's results, in batches of conversations."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Generator, Iterator
from contextlib import aclosing, closing
from itertools import chain

from jp_review.core.errors import ReviewError
from jp_review.core.matching import PatternTimeoutError
from jp_review.core.text import truncate_messages
from jp_review.services.types import IndexedConversation, NoteStore, Source
from jp_review.tui.screens.batches import iter_batches
from jp_review.tui.screens.results.item import ResultItem
from jp_review.tui.screens.results.providers import ResultProvider

MAX_HITS = 5000


class ResultReader:
    def __init__(
        self, provider: ResultProvider, find_open_store: Callable[[Source], NoteStore | None]
    ) -> None:
        self.provider, self._find_open_store = provider, find_open_store
        self._results_by_id: dict[str | None, list[ResultItem]] = {}
        self._fresh_ids: set[str | None] = set()
        self._reported_warnings: set[str] = set()
        self.progress = "reading…"
        self.is_truncated = False

    @property
    def results(self) -> Iterator[ResultItem]:
        return chain.from_iterable(self._results_by_id.values())

    def invalidate_conversations(
        self, conversation_ids: Collection[str | None] | None = None
    ) -> None:
        """Mark `conversation_ids`, or all conversations if it is None, as stale."""
        self._fresh_ids = (
            set() if conversation_ids is None else self._fresh_ids - set(conversation_ids)
        )
        self.progress = "reading…"

    def clear_results(self) -> None:
        """Discard all results, and mark every conversation to be read again."""
        self._results_by_id = {}
        self.invalidate_conversations()

    async def read_batches(self) -> AsyncIterator[list[str]]:
        """Read the stale conversations. After each batch, yield the warnings that are new."""
        conversations, warnings = await asyncio.to_thread(self.provider.list_conversations)
        self._results_by_id = {c.id: self._results_by_id.get(c.id, []) for c in conversations}
        pending = [
            conversation for conversation in conversations if conversation.id not in self._fresh_ids
        ]
        done_count, self.is_truncated = len(conversations) - len(pending), False
        async with aclosing(iter_batches(self._iter_results(pending))) as batches:
            async for batch in batches:
                for conversation_id, results in batch:
                    self._fresh_ids.add(conversation_id)
                    self._results_by_id[conversation_id] = (
                        results if isinstance(results, list) else []
                    )
                    warnings += [] if isinstance(results, list) else [f"Skipped: {results.message}"]
                done_count += len(batch)
                warnings += (
                    self.provider.warnings.pop() for _ in range(len(self.provider.warnings))
                )
                self.progress = f"reading {done_count:,} of {len(conversations):,}"
                yield truncate_messages(
                    [warning for warning in warnings if warning not in self._reported_warnings], 2
                )
                self._reported_warnings.update(warnings)
        self.is_truncated = done_count < len(conversations)

    def _iter_results(
        self, conversations: list[IndexedConversation]
    ) -> Generator[tuple[str | None, list[ResultItem] | ReviewError]]:
        """Yield the results of each of `conversations`. A search stops after `MAX_HITS`."""
        provider, count = (
            self.provider,
            sum(
                len(self._results_by_id[name])
                for name in self._fresh_ids & self._results_by_id.keys()
            ),
        )
        with closing(provider.iter_prepared(conversations)) as prepared:
            for conversation in prepared:
                if provider.reloads_on_query and count >= MAX_HITS:
                    return
                try:
                    results = provider.read_results(
                        conversation, self._find_open_store(conversation.source)
                    )
                except PatternTimeoutError:
                    raise
                except ReviewError as error:
                    yield conversation.id, error
                else:
                    count += len(results)
                    yield conversation.id, results
