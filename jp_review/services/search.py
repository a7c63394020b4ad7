"""Searches the indexed text of conversations for every match of a pattern."""

from collections.abc import Iterator

from msgspec import Struct

from jp_review.anchors.addresses import Endpoint
from jp_review.anchors.links import Link
from jp_review.anchors.resolution import build_quote
from jp_review.core.matching import SearchPattern
from jp_review.core.text import find_line_range
from jp_review.core.times import format_rfc3339
from jp_review.project import Project
from jp_review.services.results import Progress, WithWarnings
from jp_review.services.selection import parse_filter, parse_source_filter
from jp_review.sources.base import Source
from jp_review.transcript.spans import Span
lazy from jp_review.reports.filtering.entries import EntryFilter, iter_matches
lazy from jp_review.reports.filtering.term_filter import TermFilter
lazy from jp_review.reports.index.conversation import IndexedConversation
lazy from jp_review.reports.index.entries import IndexedEntry
lazy from jp_review.reports.index.index import Index

_CONTEXT_LENGTH = 120


class Hit(Struct, frozen=True):
    """A match in decoded text. `link` can be passed to `add` as a target."""

    conversation: str
    event_id: str
    position: int
    turn: int
    pointer: str
    before: str
    match: str
    after: str
    link: str
    project: str | None
    """The directory of the conversation's project."""
    at: str
    """The time of the entry, or else of the conversation's last activity, in RFC 3339."""


def get_terms(only: EntryFilter | str | None) -> str:
    """Return `only` as the text of a filter."""
    return only.to_terms() if isinstance(only, EntryFilter) else only or ""


def iter_project_hits(
    project: Project,
    pattern: SearchPattern,
    only: EntryFilter | str | None,
    progress: Progress | None,
) -> Iterator[Hit | str]:
    """Yield every match in every conversation, and each warning as it arises."""
    index = Index(project, progress)
    terms = parse_filter(index, get_terms(only))
    yield from terms.hints
    for conversation in index.iter_conversations("entries", *terms.parts):
        yield from conversation.list_unread_data("entries")
        yield from _iter_hits(conversation, pattern, terms, with_copied=False)
    yield from index.problems


def find_conversation_hits(
    source: Source, pattern: SearchPattern, only: EntryFilter | str | None
) -> WithWarnings[list[Hit]]:
    """Return every match in one conversation, the history that it copied included."""
    terms, conversation = parse_source_filter(source, get_terms(only))
    if conversation.list_unread_data("entries"):
        # This raises the error, if there is one.
        source.read_transcript()
    return WithWarnings(
        list(_iter_hits(conversation, pattern, terms, with_copied=True)), terms.hints
    )


def select_entry_indexes(source: Source, text: str) -> WithWarnings[set[int]]:
    """Return the indexes of the entries of `source` that match the filter `text`."""
    terms, conversation = parse_source_filter(source, text)
    entries = (
        terms.entries.select_entries(conversation, with_copied=True)
        if terms.matches_context(conversation)
        else []
    )
    return WithWarnings({entry.position - 1 for entry in entries}, terms.hints)


def _iter_hits(
    conversation: IndexedConversation,
    pattern: SearchPattern,
    terms: TermFilter,
    *,
    with_copied: bool,
) -> Iterator[Hit]:
    """Yield the matches of `pattern`. An empty one has those of `terms`, as in the app."""
    if not terms.matches_context(conversation):
        return
    if not pattern.source:
        for entry, span in terms.entries.iter_spans(conversation, with_copied=with_copied):
            yield _build_hit(conversation, entry, span)
        return
    for entry in terms.entries.select_entries(conversation, pattern, with_copied=with_copied):
        for span in iter_matches(entry, pattern):
            yield _build_hit(conversation, entry, span)


def build_endpoint(entry: IndexedEntry, span: Span) -> Endpoint:
    """Return the address of `span`, which is all of `entry` or a part of one field."""
    if (pointer := span.start.pointer) is None:
        return Endpoint(entry.event_id)
    quote = build_quote(entry.fields[pointer], span.start.offset or 0, span.end.offset or 0)
    return Endpoint(entry=entry.event_id, pointer=pointer, quote=quote)


def _build_hit(conversation: IndexedConversation, entry: IndexedEntry, span: Span) -> Hit:
    """Return the hit for `span`, with its line as context; for a whole entry, its summary."""
    if (pointer := span.start.pointer) is None:
        pieces = " · ".join(filter(None, (entry.title, entry.detail))), "", ""
    else:
        text, start, end = entry.fields[pointer], span.start.offset or 0, span.end.offset or 0
        before_start = max(find_line_range(text, start)[0], start - _CONTEXT_LENGTH)
        after_end = min(find_line_range(text, end - 1)[1], end + _CONTEXT_LENGTH)
        pieces = text[before_start:start], text[start:end], text[end:after_end]
    link = Link(conversation.id or "", build_endpoint(entry, span))
    time = (
        f"{entry.timestamp.replace(' ', 'T')}Z"
        if entry.timestamp
        else format_rfc3339(conversation.info.last_active)
    )
    location = link.conversation, entry.event_id, entry.position, entry.turn, pointer or ""
    return Hit(*location, *pieces, str(link), conversation.listed.project_directory, time)
