"""The index for a program that watches the files, and so checks only what has changed."""

import threading
from collections.abc import Collection, Generator, Iterable, Sequence

from jp_review.project import Project
from jp_review.reports.filtering.completion import complete_term
from jp_review.reports.filtering.term_filter import TermFilter
from jp_review.reports.index.builder import PartName
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.sources.base import Source
from jp_review.sources.name_index import sort_listed


class LiveIndex:
    """Keeps the conversations of `project` until they are invalidated. Thread-safe."""

    def __init__(self, project: Project) -> None:
        self._index, self._list_lock = Index(project), threading.Lock()
        self._conversations: dict[str | None, IndexedConversation] = {}
        self._stale_ids: set[str | None] = set()
        self._is_listed = False

    @property
    def problems(self) -> list[str]:
        return self._index.problems

    def invalidate_conversations(
        self, conversation_ids: Collection[str | None] | None, *, needs_listing: bool = True
    ) -> None:
        """Mark `conversation_ids` as changed; for None, all."""
        self._stale_ids.update(
            list(self._conversations) if conversation_ids is None else conversation_ids
        )
        self._is_listed &= not needs_listing

    def list_conversations(self) -> list[IndexedConversation]:
        """Return every source that can hold notes: the project, then the most recently active."""
        with self._list_lock:
            conversations = self._conversations
            if not self._is_listed and self._index.project.directory:
                self._is_listed = True
                try:
                    listed = self._index.list_conversations()
                except BaseException:
                    self._is_listed = False
                    raise
                for conversation in listed:
                    if conversation.id in conversations:
                        conversation.summaries = conversations[conversation.id].summaries
                ordered = (
                    conversation for _, conversation in sort_listed([(c.info, c) for c in listed])
                )
                conversations = {c.id: c for c in sorted(ordered, key=lambda c: c.id is not None)}
            while self._stale_ids:
                if old := conversations.get(self._stale_ids.pop()):
                    conversations[old.id] = self._index.get_conversation(
                        old.source.copy_without_cache(), is_conversation=old.listed.is_conversation
                    )
            self._conversations = conversations
            return list(conversations.values())

    def get_conversation(self, source: Source) -> IndexedConversation:
        """Return `source`, which need not be listed, as a conversation that is not yet checked."""
        return self._index.get_conversation(source, is_conversation=source.id is not None)

    def iter_updated(
        self, conversations: Sequence[IndexedConversation], parts: Collection[PartName]
    ) -> Generator[IndexedConversation]:
        """Yield `conversations` in order, each once its `parts` are current."""
        return self._index.update_conversations(conversations, parts)

    def parse_filter(
        self,
        text: str,
        *,
        is_blind: bool,
        conversations: Sequence[IndexedConversation] | None = None,
    ) -> TermFilter:
        """Return the filter `text`. Its names are those of `conversations`, or else of all."""

        def load(*parts: PartName) -> Iterable[IndexedConversation]:
            return (
                self.iter_updated(self.list_conversations(), parts)
                if conversations is None
                else conversations
            )

        return TermFilter(
            text, load, self._index.project.author, is_blind=is_blind, is_being_typed=True
        )

    def complete_term(self, text: str, *, is_blind: bool) -> str:
        """Return the rest of the last term of `text`, from what is already indexed."""
        return complete_term(
            text,
            list(self._conversations.values()),
            self._index.project.author if is_blind else None,
        )
