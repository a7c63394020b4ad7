"""Applies a filter to the conversations of the index."""

from collections.abc import Iterator

from jp_review.project import Project
from jp_review.services.conversations import list_conversations
from jp_review.services.results import Progress, WithWarnings
from jp_review.sources.base import ConversationInfo, Source
from jp_review.sources.name_index import sort_listed
lazy from jp_review.reports.filtering.term_filter import TermFilter
lazy from jp_review.reports.index.builder import PartName
lazy from jp_review.reports.index.conversation import IndexedConversation
lazy from jp_review.reports.index.index import Index


def parse_filter(index: Index, text: str) -> TermFilter:
    """Return the filter `text` over the conversations of `index`, or raise `InvalidInputError`."""
    return TermFilter(text, index.iter_conversations, index.project.author if text else "")


def parse_source_filter(
    source: Source, text: str, *, is_being_typed: bool = False
) -> tuple[TermFilter, IndexedConversation]:
    """Return the filter `text` over `source` alone, which is indexed only if a term needs that."""
    conversation = Index(source.project, is_temporary=True).get_conversation(
        source, is_conversation=source.id is not None
    )
    author = source.project.author if text else ""
    return TermFilter(
        text, lambda *_: [conversation], author, is_being_typed=is_being_typed
    ), conversation


def iter_matching(
    index: Index, terms: TermFilter, *parts: PartName
) -> Iterator[IndexedConversation]:
    """Yield the sources that a list of conversations keeps: for no terms, all that hold notes."""
    needed = {*parts, *terms.parts}
    if terms.has_words:
        needed.add("summary")
    for conversation in index.iter_conversations(*needed):
        if terms.is_empty or (
            conversation.listed.is_conversation and terms.matches_conversation(conversation)
        ):
            yield conversation


def select_conversations(
    index: Index, text: str, *parts: PartName
) -> WithWarnings[list[IndexedConversation]]:
    """Return the conversations that match the filter `text`, most recently active first."""
    terms = parse_filter(index, text)
    matching = [
        (c.info, c) for c in iter_matching(index, terms, *parts) if c.listed.is_conversation
    ]
    return WithWarnings(
        [conversation for _, conversation in sort_listed(matching)], [*terms.hints, *index.problems]
    )


def select_sources(
    project: Project, text: str, progress: Progress | None
) -> WithWarnings[list[tuple[ConversationInfo, Source]]]:
    """Like `select_conversations`, for conversations that are to be opened."""
    if not text:
        return list_conversations(project)
    selected, warnings = select_conversations(Index(project, progress), text)
    return WithWarnings(
        [(conversation.info, conversation.source) for conversation in selected], warnings
    )
