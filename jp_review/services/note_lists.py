"""Lists and checks the notes of one conversation, or of all."""

from collections.abc import Iterable

from msgspec.structs import replace

from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.text import truncate_messages
from jp_review.notes.conversation_state import NoteSet
from jp_review.notes.filters import Filter
from jp_review.notes.note import Note
from jp_review.notes.validation import (
    format_detached_message,
    format_set_aside_message,
    iter_note_problems,
)
from jp_review.project import Project
from jp_review.schemas.registry import SchemaRegistry
from jp_review.services.cross_references import check_cross_references
from jp_review.services.note_transfer import describe_earlier_versions
from jp_review.services.results import Progress, WithWarnings
from jp_review.services.selection import iter_matching, parse_filter, parse_source_filter
from jp_review.store.deleted_notes import report_deleted_notes
from jp_review.store.note_store import NoteStore, format_set_aside_summary
lazy from jp_review.reports.filtering.notes import ListedNote
lazy from jp_review.reports.filtering.term_filter import TermFilter
lazy from jp_review.reports.index.conversation import IndexedConversation
lazy from jp_review.reports.index.index import Index


class NoteList(list[Note]):
    """A list of notes that also counts the matching ones that it hides."""

    superseded_count = 0
    detached_count = 0
    set_aside_count = 0

    def __init__(self) -> None:
        self.titles: dict[str | None, str] = {}
        """The title of each conversation that has one of the notes."""

    def to_json(self) -> dict[str, Json]:
        return {
            "annotations": [note.to_json() for note in self],
            "superseded_count": self.superseded_count,
            "detached_count": self.detached_count,
            "set_aside_count": self.set_aside_count,
        }


class Problems(list[str]):
    """What `check` found wrong. Notes set aside are listed apart, since branches make them."""

    def __init__(self, problems: Iterable[str] = (), set_aside: Iterable[str] = ()) -> None:
        super().__init__(problems)
        self.set_aside = list(set_aside)


def validate_filter(only: Filter | str | None, schemas: SchemaRegistry) -> Filter:
    """Return `only` as a `Filter`. Raise if it names a schema that does not exist."""
    if not isinstance(
        only := Filter(terms=only) if isinstance(only, str) else only or Filter(), Filter
    ):
        raise InvalidInputError(f"`filter` must be a Filter or text, got {type(only).__name__}.")
    if only.schema is not None and not set(only.schema) & {"/", ":"}:
        schemas.get_schema(only.schema)
    return only


class NoteSelector:
    """Collects in `notes` those that `only` and its parsed `terms` show, and counts the hidden."""

    def __init__(self, only: Filter, terms: TermFilter) -> None:
        self.only = replace(only, history=True) if terms.has_status else only
        self.terms, self.notes, self._warnings = terms, NoteList(), list(terms.hints)

    def filter_notes(
        self, conversation: IndexedConversation, note_set: NoteSet, notes: Iterable[Note]
    ) -> list[Note]:
        """Return those of `notes` that match the terms."""
        if self.terms.is_empty:
            return list(notes)
        author = conversation.project.author
        items = [ListedNote(note, author, note_set.get_context(note).tool) for note in notes]
        return [item.note for item in self.terms.select_notes(conversation, items)]

    def add_notes(self, conversation: IndexedConversation, note_set: NoteSet) -> list[Note]:
        """Add the notes of `note_set` that are shown, and return them."""
        only, notes = self.only, self.notes
        candidates = self.filter_notes(conversation, note_set, only.iter_candidates(note_set))
        statuses = [note.status for note in candidates]
        self._warnings += note_set.problems
        if "detached" in statuses:
            self._warnings += (
                format_detached_message(note) for note in candidates if note.status == "detached"
            )
        notes.superseded_count += statuses.count("superseded")
        notes.detached_count += statuses.count("detached")
        notes.set_aside_count += statuses.count("set_aside")
        shown_statuses = set(filter(only.matches_status, set(statuses)))
        shown = [note for note in candidates if note.status in shown_statuses]
        notes += shown
        notes.titles[conversation.id] = conversation.info.title
        return self._sort_notes(shown)

    def _sort_notes[Notes: list[Note]](self, notes: Notes) -> Notes:
        """Sort `notes` in place, newest first, if history is listed. Return them."""
        if self.only.history:
            notes.sort(key=lambda note: note.changed_at or note.written_at or 0, reverse=True)
        return notes

    def build_result(self) -> WithWarnings[NoteList]:
        """Return all the notes that were added, and the warnings about the hidden ones."""
        count = 0 if self.only.matches_status("set_aside") else self.notes.set_aside_count
        return WithWarnings(
            self._sort_notes(self.notes),
            self._warnings + [format_set_aside_summary(count)] * bool(count),
        )


def list_conversation_notes(store: NoteStore, only: Filter | str | None) -> WithWarnings[NoteList]:
    """Return the notes of `store` that `only` shows, after renaming any malformed file."""
    only = validate_filter(only, store.source.project.get_schema_registry())
    opened = store.load_and_repair()
    terms, conversation = parse_source_filter(store.source, only.terms)
    selector = NoteSelector(only, terms)
    selector.add_notes(conversation, opened.review)
    notes, warnings = selector.build_result()
    return WithWarnings(
        notes, [*opened.notices, *warnings, *describe_earlier_versions(store.source)]
    )


def list_project_notes(
    project: Project, only: Filter | str | None, progress: Progress | None
) -> WithWarnings[NoteList]:
    """Return the notes of the project and all its conversations."""
    only, index = validate_filter(only, project.get_schema_registry()), Index(project, progress)
    selector, skipped = NoteSelector(only, parse_filter(index, only.terms)), list[str]()
    for conversation in index.iter_conversations("notes"):
        if note_set := conversation.read_notes():
            selector.add_notes(conversation, note_set)
        elif conversation.note_summary.error:
            skipped.append(f"Skipped: {conversation.note_summary.error}")
    notes, warnings = selector.build_result()
    return WithWarnings(
        notes, [*index.problems, *skipped, *warnings, *truncate_messages(index.replaced_runs)]
    )


def list_stored_notes(project: Project, progress: Progress | None) -> WithWarnings[list[Note]]:
    """Return every note that a schema's next version must accept, superseded ones included."""
    index = Index(project, progress)
    conversations = list(index.iter_conversations("notes"))
    notes = [
        *note_set.notes for conversation in conversations if (note_set := conversation.read_notes())
    ]
    errors = filter(None, (conversation.note_summary.error for conversation in conversations))
    return WithWarnings(notes, [*index.problems, *(f"Skipped: {error}" for error in errors)])


def check_conversation(store: NoteStore) -> WithWarnings[Problems]:
    """Return the detached, invalid, unreadable and lost notes of `store`. Changes nothing."""
    try:
        review = store.load_state()
    except ReviewError as cause:
        return WithWarnings(Problems([cause.message]), [])
    deleted = report_deleted_notes([store.source])
    problems = [*iter_note_problems(review), *deleted, *describe_earlier_versions(store.source)]
    detached, warnings = check_cross_references(store.source.project, review.notes)
    set_aside = map(format_set_aside_message, review.set_aside)
    return WithWarnings(Problems([*problems, *detached], set_aside), warnings)


def check_project(
    project: Project, terms: str, progress: Progress | None
) -> WithWarnings[Problems]:
    """Like `check_conversation`, for the schemas and the conversations that match `terms`."""
    problems, index = (
        Problems(project.get_schema_registry().list_load_errors()),
        Index(project, progress),
    )
    term_filter = parse_filter(index, terms)
    conversations = list(iter_matching(index, term_filter, "notes", "summary"))
    for conversation in conversations:
        notes = conversation.note_summary
        problems += (
            [error] if (error := notes.error or conversation.summary.error) else notes.faults
        )
        problems.set_aside += notes.set_aside
    note_sets = filter(None, (conversation.read_notes() for conversation in conversations))
    detached, unavailable = check_cross_references(project, (*each.notes for each in note_sets))
    problems += detached
    warnings = [*term_filter.hints, *index.problems, *unavailable]
    if project.from_paths:
        problems += index.replaced_runs
    else:
        # The project lists such a run itself, so its notes are valid.
        warnings += truncate_messages(index.replaced_runs)
    sources = (conversation.source for conversation in conversations)
    problems += report_deleted_notes(
        [source for source in sources if source.project.directory == project.directory]
    )
    return WithWarnings(problems, warnings)
