"""The providers of results: the base class, notes and links. Slow methods run in a thread."""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Sequence
from itertools import groupby

from jp_review.anchors.links import Link
from jp_review.anchors.targets import Anchor
from jp_review.core.errors import ReviewError
from jp_review.core.matching import fold_text
from jp_review.core.terms import parse_terms
from jp_review.core.text import truncate_messages
from jp_review.notes.conversation_state import NoteSet
from jp_review.notes.note import Note
from jp_review.services.conversations import find_linked_sources
from jp_review.services.notes import LinkLocator, open_store
from jp_review.services.results import WithWarnings
from jp_review.services.types import IndexedConversation, NoteStore, Source
from jp_review.services.verdicts import build_blind_filter
from jp_review.tui.context import AppContext
from jp_review.tui.notes.items import FILTER_PLACEHOLDER, LISTED_STATUSES, NoteItem
from jp_review.tui.screens.results.item import ResultItem, ResultItemBuilder


def load_notes(conversation: IndexedConversation, store: NoteStore | None) -> NoteSet | None:
    """Return the notes of `conversation`, from `store` if it is displayed, else the index."""
    if store is not None:
        return store.load_state(keep_last_good=True)
    if conversation.note_summary.error:
        raise ReviewError(conversation.note_summary.error)
    return conversation.read_notes()


class ResultProvider:
    title: str
    noun = "result"
    placeholder = "words"
    reloads_on_query = False
    """Whether a new `query` requires reading the conversations again, not only filtering."""
    scope_source: Source | None = None
    is_project_wide = True
    """False while the results are limited to `scope_source`."""

    def __init__(self, context: AppContext) -> None:
        self.context, self.project = context, context.project
        self.query = ""
        self.warnings: list[str] = []
        """What `read_results` has left out since the reader last took these."""
        self.hint = ""
        """What to tell the user about `query`."""

    @property
    def can_switch_scope(self) -> bool:
        return bool(self.scope_source and self.project.directory)

    def switch_scope(self) -> None:
        """Toggle between `scope_source` and all conversations."""
        self.is_project_wide = not self.is_project_wide

    def list_conversations(self) -> WithWarnings[list[IndexedConversation]]:
        """Return the conversations to read, in display order."""
        index = self.context.index
        return WithWarnings(index.list_conversations(), truncate_messages(index.problems, 2))

    def iter_prepared(
        self, conversations: list[IndexedConversation]
    ) -> Generator[IndexedConversation]:
        """Yield each of `conversations` once the index has what `read_results` needs."""
        yield from conversations

    def read_results(
        self, conversation: IndexedConversation, store: NoteStore | None
    ) -> list[ResultItem]:
        """Return the results in `conversation`, unfiltered. `store` is its open one, if any."""
        raise NotImplementedError

    def filter_results(self, results: Iterable[ResultItem]) -> list[ResultItem]:
        """Return the `results` that match `query`, in display order."""
        words = [term.to_word() for term in parse_terms(fold_text(self.query))]

        def matches_words(result: ResultItem) -> bool:
            text = fold_text(
                "\n".join((result.title, result.subject, result.tool, "".join(result.excerpt)))
            )
            return all((word.value in text) != word.is_negated for word in words)

        return list(filter(matches_words, results) if words else results)


class NotesProvider(ResultProvider):
    """Provides the notes of `scope_source`, or of all conversations if it is None.

    `cases` restricts the results to these (conversation ID, note ID) pairs.
    """

    noun = "note"
    placeholder = FILTER_PLACEHOLDER

    def __init__(
        self,
        context: AppContext,
        scope_source: Source | None = None,
        cases: Collection[tuple[str | None, str]] | None = None,
        title: str = "All conversations",
    ) -> None:
        super().__init__(context)
        self.scope_source, self.is_project_wide = scope_source, scope_source is None
        self._cases, self._project_title = None if cases is None else set(cases), title
        self._source_title = scope_source.read_info().title if scope_source else title
        self.title = self._source_title
        self._conversations: dict[str | None, IndexedConversation] = {}

    def switch_scope(self) -> None:
        """Toggle the scope, and update `title` to match."""
        super().switch_scope()
        self.title = self._project_title if self.is_project_wide else self._source_title

    def list_conversations(self) -> WithWarnings[list[IndexedConversation]]:
        """Return the conversations in scope, and keep them for `filter_results`."""
        if self.scope_source is not None and not self.is_project_wide:
            conversations, warnings = (
                [self.context.index.get_conversation(self.scope_source)],
                list[str](),
            )
        else:
            conversations, warnings = super().list_conversations()
            case_ids = {conversation_id for conversation_id, _ in self._cases or ()}
            conversations = [
                c
                for c in conversations
                if c.listed.has_notes and (self._cases is None or c.id in case_ids)
            ]
        self._conversations = {conversation.id: conversation for conversation in conversations}
        return WithWarnings(conversations, warnings)

    def iter_prepared(
        self, conversations: list[IndexedConversation]
    ) -> Generator[IndexedConversation]:
        # After a label, only the displayed conversation is read again, and its store has the notes.
        return self.context.index.iter_updated(
            conversations, ["notes"] if conversations[1:] else []
        )

    def read_results(
        self, conversation: IndexedConversation, store: NoteStore | None
    ) -> list[ResultItem]:
        """Return the existing notes, then the set-aside notes, then the removed notes."""
        if (note_set := load_notes(conversation, store)) is None:
            return []
        builder, author = (
            ResultItemBuilder(conversation, note_set, self.project),
            self.project.author,
        )
        notes, earlier = note_set.notes + note_set.set_aside, defaultdict[str, list[Note]](list)
        for note in list(note_set.iter_history())[len(notes) :]:
            earlier[note.id].append(note)
        notes += (versions[0] for versions in earlier.values() if versions[0].status == "removed")
        is_hidden = (
            build_blind_filter(note_set, author) if self.context.is_blind else lambda _: False
        )
        results = []
        for note in notes:
            if self._cases is None or (note.conversation, note.id) in self._cases:
                turn, tool, subject, aliases = note_set.get_context(note)
                results.append(
                    ResultItem(
                        builder.source,
                        builder.title,
                        note.id,
                        Anchor(note.record.target, aliases) if note.record.target else None,
                        subject,
                        item=NoteItem(
                            note, author, turn, is_hidden=is_hidden(note), tool_name=tool
                        ),
                        earlier_versions=earlier[note.id],
                        problem=note.reason,
                        own_notes={} if note.reason else builder.get_own_notes(note.span_key),
                    )
                )
        return results

    def filter_results(self, results: Iterable[ResultItem]) -> list[ResultItem]:
        """Return the notes that match `query`, and set `hint`. An invalid one matches none."""
        conversations, selected = self._conversations, list[ResultItem]()
        try:
            terms = self.context.index.parse_filter(
                self.query,
                is_blind=self.context.is_blind,
                conversations=list(conversations.values()),
            )
            for conversation_id, group in groupby(results, key=lambda result: result.source.id):
                by_item = {
                    r.item: r
                    for r in group
                    if r.item and (terms.has_status or r.item.status in LISTED_STATUSES)
                }
                if conversation := conversations.get(conversation_id):
                    selected += (
                        by_item[item] for item in terms.select_notes(conversation, by_item)
                    )
        except ReviewError as error:
            self.hint = error.message
            return []
        self.hint = " ".join(terms.hints)
        return selected


class LinksProvider(ResultProvider):
    """Provides one result for each of `links`, in the order given."""

    title = "Links"

    def __init__(self, context: AppContext, links: Sequence[Link]) -> None:
        super().__init__(context)
        self._links = links
        self._link_indexes_by_id: dict[str | None, list[int]] = {}

    def list_conversations(self) -> WithWarnings[list[IndexedConversation]]:
        """Return each linked conversation once, and index the links for `read_results`."""
        sources = find_linked_sources(self.project, list(self._links))
        link_indexes: defaultdict[str | None, list[int]] = defaultdict(list)
        for link_index, source in enumerate(sources):
            link_indexes[source.id].append(link_index)
        self._link_indexes_by_id = link_indexes
        distinct = {source.id: source for source in sources}.values()
        return WithWarnings(list(map(self.context.index.get_conversation, distinct)), [])

    def read_results(
        self, conversation: IndexedConversation, store: NoteStore | None
    ) -> list[ResultItem]:
        """Return a result per link, even an unresolved one. Call `list_conversations` first."""
        store = store or open_store(conversation.source.copy_without_cache())
        state = store.load_state(keep_last_good=True)
        builder, results = ResultItemBuilder(conversation, state, self.project), []
        for link_index in self._link_indexes_by_id[store.source.id]:
            address = self._links[link_index].address
            try:
                span = (
                    LinkLocator(address, store).locate_span(state.transcript) if address else None
                )
                results.append(builder.build_item(state.transcript, span, link_index))
            except ReviewError as error:
                source, title = builder.source, builder.title
                results.append(
                    ResultItem(source, title, link_index, None, "not found", problem=error.message)
                )
        return results

    def filter_results(self, results: Iterable[ResultItem]) -> list[ResultItem]:
        return sorted(super().filter_results(results), key=lambda result: int(str(result.key)))
