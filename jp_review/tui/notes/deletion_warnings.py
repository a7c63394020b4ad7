"""Warnings about deleted shared notes of the displayed conversation."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from textual.dom import DOMNode

from jp_review.notes.conversation_state import ConversationState
from jp_review.services.types import Source
lazy from jp_review.services.notes import report_deleted_notes

_GIT_TIMEOUT_SECONDS = 10


class DeletionWarnings:
    """Runs git in a worker of `owner`, and calls `on_change` when `messages` is up to date."""

    def __init__(self, owner: DOMNode, on_change: Callable[[], None]) -> None:
        self._owner, self._on_change = owner, on_change
        self._conversation_key: object = None
        self._note_ids: frozenset[str] = frozenset()
        self.messages: list[str] = []

    def update_messages(self, source: Source, review: ConversationState) -> None:
        """Query git for a new conversation, or if a change to its notes can alter `messages`."""
        resolver = review.known
        conversation_key = source.key, resolver.has_checkout
        previous_ids, self._note_ids = self._note_ids, frozenset(resolver.authoritative.lines)
        if conversation_key != self._conversation_key:
            self._conversation_key, self.messages = conversation_key, []
        elif not self.messages and previous_ids <= self._note_ids:
            return
        if resolver.has_checkout:
            query: Callable[[], Awaitable[None]] = partial(self._query_git, source)
            self._owner.run_worker(query, group="deleted", exclusive=True)
        else:
            self._owner.workers.cancel_group(self._owner, "deleted")

    async def _query_git(self, source: Source) -> None:
        """Set `messages` to the warnings about deleted notes, and call `_on_change`."""
        self.messages = await asyncio.to_thread(
            report_deleted_notes, [source.copy_without_cache()], _GIT_TIMEOUT_SECONDS
        )
        self._on_change()
