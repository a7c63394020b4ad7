"""Finds and describes problems with notes."""

from collections.abc import Iterator

from jp_review.core.errors import ReviewError
from jp_review.notes.conversation_state import ConversationState
from jp_review.notes.note import Note


def format_detached_message(note: Note) -> str:
    return f"Note {note.id} in {note.conversation} is detached: {note.reason}."


def format_set_aside_message(note: Note) -> str:
    location = note.conversation or "the project"
    return f"Note {note.id} in {location} is set aside: this checkout lacks it."


def iter_note_problems(state: ConversationState) -> Iterator[str]:
    """Yield a message for everything in `state` that is unreadable, detached or invalid."""
    yield from state.problems
    yield from map(format_detached_message, state.detached)
    for note_id in sorted(state.known.reintroduced_ids):
        yield (
            f"Note {note_id} in {state.conversation or 'the project'} was purged, and a merge has "
            "brought its text back. Purge it again."
        )
    for note in state.notes:
        subject = f"Note {note.id} in {note.conversation or 'the project'}"
        for reason in filter(None, (evidence.reason for evidence in note.evidence)):
            yield f"{subject} has detached evidence: {reason}."
        try:
            note.schema.validate_data(note.data)
        except ReviewError as error:
            yield f"{subject} is invalid. {error.message}"
        if note.schema.document is None and ":" not in note.schema_id:
            yield f"{subject} has a schema that cannot be read: {note.schema_id}."
