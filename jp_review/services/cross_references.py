"""Creates, resolves and checks evidence that is in another conversation than its note."""

from collections.abc import Iterable
from contextlib import suppress

from jp_review.anchors.cross_references import CrossReference
from jp_review.anchors.links import Link, parse_link
from jp_review.anchors.targets import Locator
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.notes.note import CrossEvidence, Note
from jp_review.notes.target_resolver import locate_annotatable_span
from jp_review.project import Project
from jp_review.services.conversations import ConversationFinder
from jp_review.services.results import WithWarnings
from jp_review.sources.base import Source
from jp_review.store.note_store import LinkLocator, NoteStore
from jp_review.transcript.spans import get_span_text

_UNAVAILABLE_REASON = "the conversation is not on this machine, or not in this project"


def create_cross_reference(store: NoteStore, locator: Locator) -> CrossReference:
    """Return a reference to `locator` in the conversation of `store`.

    A log gets its private snapshot, as it does for a note, so that the reference outlives it.
    """
    source, transcript = store.source, store.source.read_transcript()
    span = locate_annotatable_span(transcript, locator)
    store.run_locked("keep the cited conversation", lambda: source.prepare_save(transcript))
    return CrossReference.from_span(source.id or "", transcript, span)


class CrossReferenceResolver:
    """Finds the conversations that the notes of `project` cite, and resolves references in them."""

    def __init__(self, project: Project) -> None:
        self._finders = [ConversationFinder(project)]
        self._missing_ids: set[str] = set()
        """These are not looked up again, since a failed lookup lists the whole project."""
        if project.from_paths and project.directory:
            # `--from` can name the file of the note's conversation alone.
            self._finders.append(ConversationFinder(project.with_scope(project.directory)))

    def find_source(self, conversation_id: str) -> Source | None:
        """Return the conversation with exactly this ID: a prefix or a title does not match."""
        for finder in () if conversation_id in self._missing_ids else self._finders:
            with suppress(ReviewError):
                source = finder.find_conversation(str(Link(conversation_id)))
                if source.matches_id(conversation_id):
                    return source
        self._missing_ids.add(conversation_id)
        return None

    def create_from_link(self, text: str) -> CrossReference:
        """Return a reference to the target of the link `text`. Raises `InvalidInputError`."""
        conversation_id, address = parse_link(text)
        if address is None:
            raise InvalidInputError("`target` must be a target within a conversation.")
        if (source := self.find_source(conversation_id)) is None:
            raise InvalidInputError(f"Cannot cite {conversation_id}: {_UNAVAILABLE_REASON}.")
        store = NoteStore(source)
        return create_cross_reference(store, LinkLocator(address, store))

    def resolve_reference(self, reference: CrossReference) -> CrossEvidence:
        """Return `reference` with its span and its unredacted text, or why it is detached."""
        if (source := self.find_source(reference.conversation)) is None:
            return CrossEvidence(reference, reason=_UNAVAILABLE_REASON)
        try:
            transcript = source.read_transcript()
            span = reference.locate_span(transcript)
        except ReviewError as error:
            return CrossEvidence(reference, reason=error.message.removesuffix("."))
        return CrossEvidence(reference, span, get_span_text(transcript, span, exportable_only=True))


def check_cross_references(project: Project, notes: Iterable[Note]) -> WithWarnings[list[str]]:
    """Return a message for each detached reference in `notes`.

    An unavailable conversation is only a warning: it may be private to the note's author.
    """
    resolver, problems, warnings = CrossReferenceResolver(project), list[str](), list[str]()
    for note in notes:
        for reference in note.record.cross_references:
            if reason := resolver.resolve_reference(reference).reason:
                (warnings if reason == _UNAVAILABLE_REASON else problems).append(
                    f"Note {note.id} in {note.conversation or 'the project'} has detached evidence "
                    f"in {reference.conversation}: {reason}."
                )
    return WithWarnings(problems, warnings)
