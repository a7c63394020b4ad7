"""A parsed filter. Each term is about a conversation, an entry or a note.

A list of one kind tests the terms of the other kinds on what is related to its item: see
`docs/filters.md`.
"""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.matching import SearchPattern, fold_name
from jp_review.core.pointers import get_field_value
from jp_review.core.splits import get_split
from jp_review.core.terms import Term, compare_value, parse_terms
from jp_review.reports.filtering.entries import ENTRY_TERMS, EntryQuery, complete_value
from jp_review.reports.filtering.notes import NOTE_TERMS, STATUSES, ListedNote
from jp_review.reports.index.builder import PartName
from jp_review.reports.index.conversation import IndexedConversation

type ConversationLoader = Callable[[*tuple[PartName, ...]], Iterable[IndexedConversation]]
"""Returns the conversations in scope, with the given parts indexed."""

CONVERSATION_TERMS: dict[str, Callable[[IndexedConversation], Iterable[str]]] = {
    "agent": lambda conversation: [conversation.info.agent],
    "project": lambda conversation: [conversation.listed.project_directory or ""],
    "branch": lambda conversation: conversation.summary.branches,
}
"""The names of a conversation that each term looks in."""

FIGURES: dict[str, Callable[[IndexedConversation], Json]] = {
    "turns": lambda conversation: conversation.summary.turns,
    "entries": lambda conversation: conversation.summary.entries,
    "failures": lambda conversation: conversation.summary.failures,
    "steps": lambda conversation: conversation.summary.steps,
    "duration": lambda conversation: conversation.compute_totals().duration,
    "cost": lambda conversation: conversation.compute_totals().cost,
    "stale_checks": lambda conversation: conversation.compute_totals().stale_checks,
    "task": lambda conversation: conversation.task,
    "split": lambda conversation: get_split(conversation.task),
    "notes": lambda conversation: conversation.note_summary.notes,
}
"""What comparisons can name besides labels, attributes and the fields of notes."""

TERM_NAMES = (*ENTRY_TERMS, *CONVERSATION_TERMS, "since", "until", *NOTE_TERMS, "re")

_TERMS_BY_PART: dict[PartName, tuple[str, ...]] = {
    "summary": ("branch",),
    "entries": ENTRY_TERMS,
    "notes": NOTE_TERMS,
}


class TermFilter:
    """The terms in `text`, all of which must match.

    Args:
        load_conversations: Called only to learn whether a term names a label or a field.
        author: The user, for `by:me`.
        is_blind: Whether only the user's own notes count for a conversation.
        is_being_typed: Whether a term without a value is ignored, and not an error.
    """

    def __init__(
        self,
        text: str,
        load_conversations: ConversationLoader,
        author: str,
        *,
        is_blind: bool = False,
        is_being_typed: bool = False,
    ) -> None:
        self._author, self._is_blind = author, is_blind
        self.hints: list[str] = []
        """A message for each term that looks like a filter, but is searched as text."""
        self._named, self._comparisons, self._words = list[Term](), list[Term](), list[Term]()
        self._load_conversations = cache(lambda *parts: list(load_conversations(*parts)))
        self._note_fields: set[str] = set()
        self.parts: set[PartName] = set()
        """The parts that matching reads."""
        for term in parse_terms(text):
            self._add_term(term, is_being_typed)
        self._patterns = [
            (
                SearchPattern(
                    term.value, ignore_case=term.value == term.value.lower(), literal=not term.name
                ),
                term.is_negated,
            )
            for term in self._words
        ]
        self.entries = EntryQuery(self._named, self._patterns)
        self._note_terms = [term for term in self._named if term.name in NOTE_TERMS]
        self.has_status = any(term.name == "status" and not term.is_negated for term in self._named)
        self.is_empty = not (self._named or self._comparisons or self._words)
        self.has_words = bool(self._words)
        self.has_only_words = all(not (term.name or term.is_negated) for term in parse_terms(text))

    def _add_term(self, term: Term, is_being_typed: bool) -> None:
        """File `term` as a named term, a comparison or a word. Raise if it is invalid."""
        is_named = term.operator == ":" and term.name in TERM_NAMES
        if not (is_named or (term.name and self._is_known_name(term.name))):
            if term.name and term.value:
                self.hints.append(
                    f"“{term.name}” is no filter, label or field, so “{term.to_word().value}” is "
                    "searched as text."
                )
            self._words.append(term.to_word())
        elif not term.value and term.name not in ("failed", "corrected"):
            if not is_being_typed:
                raise InvalidInputError(f"The term “{term.name}{term.operator}” has no value.")
        elif not is_named:
            self._comparisons.append(term)
        elif term.name == "re":
            self._words.append(term)
        else:
            if term.name == "status":
                complete_value("status", fold_name(term.value).replace("-", "_"), STATUSES)
            self._named.append(term)
            self.parts.update(part for part, names in _TERMS_BY_PART.items() if term.name in names)

    def _is_known_name(self, path: str) -> bool:
        """Return whether `path` is a note field, label, figure or attribute of any conversation.

        This also records which parts a comparison on it reads.
        """
        names, conversations = {path, path.partition(".")[0]}, self._load_conversations("notes")
        schemas = (
            *project.get_schema_registry().list_writable()
            for project in {c.project for c in conversations}
        )
        if path in FIGURES:
            self.parts |= {"summary", "notes"}
        if any(names & c.note_summary.fields for c in conversations) or any(
            field.key in names for schema in schemas for field in schema.fields
        ):
            self._note_fields.add(path)
            has_labels = any(conversation.labels for conversation in conversations)
            self.parts |= {"notes", "summary"} if has_labels else {"notes"}
            return True
        if any(not names.isdisjoint(conversation.labels) for conversation in conversations):
            return True
        self.parts.add("summary")
        return path in FIGURES or any(
            names & c.summary.attribute_names for c in self._load_conversations("summary")
        )

    def _read_value(self, conversation: IndexedConversation, path: str) -> Json:
        """Return the label, figure or attribute `path` of `conversation`, or None."""
        # Only rows have attributes, and they have labels too. Others need not be indexed for this.
        is_only_in_notes = path in self._note_fields and not (
            path in FIGURES or conversation.labels
        )
        return None if is_only_in_notes else read_conversation_value(conversation, path)

    def _matches_names(self, conversation: IndexedConversation) -> bool:
        """Return whether `conversation` meets the `agent:`, `project:` and `branch:` terms."""
        return all(
            any(
                fold_name(term.value) in fold_name(name)
                for name in CONVERSATION_TERMS[term.name](conversation)
            )
            != term.is_negated
            for term in self._named
            if term.name in CONVERSATION_TERMS
        )

    def matches_context(self, conversation: IndexedConversation) -> bool:
        """Return whether `conversation` meets the terms about conversations and about notes.

        One note must meet all the terms about notes, and no note may meet a negated one.
        """
        if not self._matches_names(conversation):
            return False
        note_terms = list(self._note_terms)
        for term in self._comparisons:
            value = self._read_value(conversation, term.name)
            if value is None and term.name in self._note_fields:
                note_terms.append(term)
            elif compare_value(value, term.operator, term.value) == term.is_negated:
                return False
        if not note_terms:
            return True
        stored = conversation.read_notes()
        versions = (
            () if stored is None else stored.iter_history() if self.has_status else stored.current
        )
        notes = [
            ListedNote(note, self._author)
            for note in versions
            if not self._is_blind or note.judge == self._author
        ]
        required = [term for term in note_terms if not term.is_negated]
        if ("tag", ":", "none", False) in required:
            required.remove(Term("tag", ":", "none"))
            if any(item.note.tags for item in notes):
                return False
        return (
            not required
            or any(all(_matches_note_term(item, term) for term in required) for item in notes)
        ) and not any(
            _matches_note_term(item, term)
            for term in note_terms
            if term.is_negated
            for item in notes
        )

    def matches_conversation(self, conversation: IndexedConversation) -> bool:
        """Return whether `conversation` is in a list of conversations. Words match its title."""
        info = conversation.info

        def has_word(word: str) -> bool:
            if word in fold_name(f"{info.title} {info.id}"):
                return True
            # Whole names only: fragments of tool names would match nearly every conversation.
            tools = conversation.summary.tools if "summary" in conversation.summaries else ()
            return any(word in (tool, tool.rpartition("__")[2]) for tool in tools)

        return (
            self.entries.matches_time(info.last_active)
            and self._matches_words(info.title, has_word)
            and self.matches_context(conversation)
            and self.entries.matches_conversation(conversation)
        )

    def _matches_words(self, text: str, has_word: Callable[[str], bool]) -> bool:
        """Return whether each `re:` term matches `text`, and `has_word` holds for each word."""
        return all(
            (bool(pattern.find_matches(text)) if term.name else has_word(fold_name(term.value)))
            != is_negated
            for term, (pattern, is_negated) in zip(self._words, self._patterns, strict=True)
        )

    def select_notes[Item: ListedNote](
        self, conversation: IndexedConversation, items: Collection[Item]
    ) -> list[Item]:
        """Return those of `items`, which are in `conversation`, that are in a list of notes.

        A term about entries must hold for one of a note's entries. For a note on the whole
        conversation, it means what it does in a list of conversations.
        """
        if self.is_empty or not items or not self._matches_names(conversation):
            return list(items) if self.is_empty else []
        select_indexes = cache(lambda: self.entries.select_indexes(conversation))
        matches_whole = cache(lambda: self.entries.matches_conversation(conversation))
        read_value: Callable[[str], Any] = cache(lambda path: self._read_value(conversation, path))

        def matches_comparison(item: Item, term: Term) -> bool:
            value = None if item.is_hidden else get_field_value(item.note.data, term.name)
            return compare_value(
                read_value(term.name) if value is None else value, term.operator, term.value
            )

        def matches_item(item: Item) -> bool:
            span = item.note.span
            return (
                self.entries.matches_time(item.note.written_at)
                and all(item.matches_term(term) != term.is_negated for term in self._note_terms)
                and all(
                    matches_comparison(item, term) != term.is_negated for term in self._comparisons
                )
                and (
                    not self._words
                    or self._matches_words(item.search_text, item.folded_text.__contains__)
                )
                and (
                    not self.entries.terms
                    or (
                        not select_indexes().isdisjoint(range(span.start.entry, span.end.entry + 1))
                        if span
                        else matches_whole()
                    )
                )
            )

        return list(filter(matches_item, items))


def _matches_note_term(item: ListedNote, term: Term) -> bool:
    """Return whether `item` meets a note term or a comparison, regardless of its negation."""
    if term.operator == ":" and term.name in NOTE_TERMS:
        return item.matches_term(term)
    return compare_value(get_field_value(item.note.data, term.name), term.operator, term.value)


def read_conversation_value(conversation: IndexedConversation, path: str) -> Json:
    """Return the label of `conversation` at the dotted `path`, else its figure or attribute."""
    if (value := get_field_value(conversation.labels, path)) is not None:
        return value
    if path in FIGURES:
        return FIGURES[path](conversation)
    is_attribute = not conversation.summary.attribute_names.isdisjoint(
        (path, path.partition(".")[0])
    )
    return get_field_value(conversation.read_attributes(), path) if is_attribute else None
