"""The result provider for a search of all conversations."""

from collections.abc import Generator, Iterable

from jp_review.anchors.targets import Anchor
from jp_review.core.times import parse_instant
from jp_review.reports.filtering.term_filter import TermFilter
from jp_review.services.search import build_endpoint
from jp_review.services.types import IndexedConversation, NoteStore
from jp_review.tui.screens.results.item import ResultItem, ResultItemBuilder, build_excerpt
from jp_review.tui.screens.results.providers import ResultProvider, load_notes


class SearchProvider(ResultProvider):
    """Provides one result for each entry that has every word, and at most one for each step."""

    title = "Search"
    noun = "hit"
    placeholder = "words  re:pattern  failed:  corrected:  command:git  role:user  since:7d  -term"
    reloads_on_query = True
    _terms: TermFilter

    def iter_prepared(
        self, conversations: list[IndexedConversation]
    ) -> Generator[IndexedConversation]:
        index, query = self.context.index, self.query
        terms = index.parse_filter(query, is_blind=self.context.is_blind)
        if query == self.query:
            self._terms, self.hint = terms, " ".join(terms.hints)
            yield from index.iter_updated(conversations, {"entries", *terms.parts})

    def read_results(
        self, conversation: IndexedConversation, store: NoteStore | None
    ) -> list[ResultItem]:
        terms = self._terms
        if terms.is_empty or not terms.matches_context(conversation):
            return []
        self.warnings += conversation.list_unread_data("entries")
        if not (spans := list(terms.entries.iter_spans(conversation))):
            return []
        builder, results = (
            ResultItemBuilder(conversation, load_notes(conversation, store), self.project),
            [],
        )
        for entry, span in spans:
            excerpt = "", "", entry.detail
            if (pointer := span.start.pointer) is not None:
                text, start, end = (
                    entry.fields[pointer],
                    span.start.offset or 0,
                    span.end.offset or 0,
                )
                excerpt = build_excerpt(
                    text[max(0, start - 90) : start], text[start:end], text[end : end + 90]
                )
            results.append(
                ResultItem(
                    builder.source,
                    builder.format_title(parse_instant(entry.timestamp)),
                    entry.event_id,
                    Anchor(build_endpoint(entry, span)),
                    entry.title,
                    excerpt,
                    tool=entry.tool or "",
                    own_notes=builder.get_own_notes(span),
                )
            )
        return results

    def filter_results(self, results: Iterable[ResultItem]) -> list[ResultItem]:
        return list(results)
