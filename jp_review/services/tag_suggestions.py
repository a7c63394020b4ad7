"""Suggests tags for the user's untagged notes, and builds the saves for those accepted."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from jp_review.core.errors import NotFoundError, ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.text import format_count, format_single_line, truncate_messages
from jp_review.judge.background import run_cancellable
from jp_review.judge.options import ClientOptions
from jp_review.judge.requests import PromptEntry
from jp_review.judge.session import Session
from jp_review.judge.tag_suggestions import TagSuggester
from jp_review.notes.changes import Change, Retag
from jp_review.notes.filters import Filter
from jp_review.notes.note import Note
from jp_review.notes.tags import NO_TAG, RESOLVED_TAG, parse_tag_name
from jp_review.project import Project
from jp_review.redaction.redactor import Redactor
from jp_review.redaction.transcripts import redact_transcript
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.schemas.schema import TAGS_FIELD
from jp_review.services.note_lists import NoteSelector
from jp_review.services.results import Progress, WithWarnings
from jp_review.services.selection import parse_filter
from jp_review.sources.base import Source
from jp_review.store.bulk_save import SaveJob

_MAX_QUOTE_LENGTH = 400


class TagSuggestion(NamedTuple):
    """A proposed tag for `notes`. To rename it, use `_replace(name=…)`."""

    name: str
    description: str
    notes: list[Note]
    model: str
    """History attributes the tag to this model or program."""
    sources: dict[str | None, Source]
    """The source of each note, by conversation ID."""

    def to_json(self) -> dict[str, Json]:
        notes = [note.to_json() for note in self.notes]
        return {"name": self.name, "description": self.description, "notes": notes}


class TagSuggestionPlan:
    """The redacted text of the user's untagged notes that match `terms`. Creating it sends nothing.

    Raises:
        NotFoundError: There is no such note.
    """

    def __init__(
        self, project: Project, options: ClientOptions, terms: str, progress: Progress | None
    ) -> None:
        self._session, self._progress = Session(options), progress
        self._notes: dict[str, Note] = {}
        self._sources: dict[str | None, Source] = {}
        self.cancel_event = threading.Event()
        index = Index(project, progress)
        selector = NoteSelector(Filter(tag=NO_TAG), parse_filter(index, terms))
        self.warnings = list(selector.terms.hints)
        entries, tags = list[PromptEntry](), set[str]()
        for conversation in list(index.iter_conversations("notes")):
            tags.update(conversation.note_summary.tags.get(project.author, ()))
            note_set = conversation.read_notes()
            notes = selector.add_notes(conversation, note_set) if note_set else ()
            own_notes = [n for n in notes if n.judge == project.author and n.display_text.remarks]
            try:
                entries += self._add_notes(conversation, own_notes)
            except ReviewError as error:
                self.warnings.append(f"Skipped: {error.message}")
        self.warnings = list(dict.fromkeys([*self.warnings, *index.problems]))
        if not entries:
            raise NotFoundError("You have no untagged note with text.", "\n".join(self.warnings))
        names = sorted(tags - {RESOLVED_TAG})
        names = Redactor(project.build_redaction_policy(), names).redact_value(names)
        self._suggester = TagSuggester(self._session, entries, names)

    def _add_notes(self, conversation: IndexedConversation, notes: list[Note]) -> list[PromptEntry]:
        """Register those of `notes` that can take a tag, and return their prompt entries."""
        registry, taggable = conversation.project.get_schema_registry(), []
        for note in notes:
            if (registry.find_latest(note.schema.name) or note.schema).supports_field(TAGS_FIELD):
                taggable.append(note)
            else:
                self.warnings.append(f"Skipped the notes in {note.schema.name}: it has no tags.")
        if not taggable:
            return []
        # A note can repeat a part of a secret that is recognizable only in the transcript.
        transcript = conversation.source.copy_without_cache().read_transcript()
        _, redactor = redact_transcript(conversation.project.build_redaction_policy(), transcript)
        self._sources[conversation.id], entries = conversation.source, []
        for note in taggable:
            # Configuration and metadata can hold secrets that no rule recognizes.
            is_quotable = note.span and all(
                transcript.is_exportable(point.entry, point.pointer or "") for point in note.span
            )
            texts = [note.display_text.summary, note.quote if is_quotable else None]
            text, quote = redactor.redact_value(texts, is_excerpt=True)
            text += f"\nOn: {format_single_line(quote, _MAX_QUOTE_LENGTH)}" if quote else ""
            entries.append(PromptEntry(f"n{len(self._notes) + 1}", "note", text))
            self._notes[entries[-1].id] = note
        return entries

    def format_summary(self) -> str:
        estimate = self._session.format_estimate(self._suggester.estimate_input_tokens())
        return (
            f"This sends {format_count(len(self._notes), 'note')} and their quotes, redacted, to "
            f"{self._session.client.destination}: {estimate}."
        )

    def format_prompt(self) -> str:
        return self._session.client.format_request(self._suggester.build_proposal_request())

    def fetch_suggestions(self) -> WithWarnings[list[TagSuggestion]]:
        """Send the requests, and return the groups that have notes, largest first."""
        suggester = self._suggester
        run_cancellable(suggester.fetch_groups(self._progress), self.cancel_event)
        groups = defaultdict(list)
        for entry_id, note in self._notes.items():
            groups[suggester.assignments.get(entry_id, NO_TAG)].append(note)
        warnings = truncate_messages(list(dict.fromkeys(suggester.problems)))
        if unassigned := groups.pop(NO_TAG, None):
            warnings.append(f"{format_count(len(unassigned), 'note')} got no suggestion.")
        model = self._session.client.name
        suggestions = [
            TagSuggestion(name, suggester.descriptions[name], notes, model, self._sources)
            for name, notes in sorted(groups.items(), key=lambda item: -len(item[1]))
        ]
        return WithWarnings(suggestions, warnings)


def build_tagging_jobs(accepted: Iterable[TagSuggestion]) -> list[SaveJob]:
    """Return one save for each conversation that has a note in `accepted`."""
    changes: defaultdict[Source, list[Change]] = defaultdict(list)
    for suggestion in accepted:
        name = parse_tag_name(suggestion.name)
        for note in suggestion.notes:
            change = Retag(note.id, None, name, suggestion.model)
            changes[suggestion.sources[note.conversation]].append(change)
    return [SaveJob(*item) for item in changes.items()]
