"""The user's own verdict on a target, and blind mode, which hides other people's until then."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from jp_review.anchors.targets import Anchor
from jp_review.core import exact_json
from jp_review.core.exact_json import Json
from jp_review.notes.conversation_state import ConversationState, NoteSet
from jp_review.notes.note import Note
from jp_review.schemas.schema import Schema
from jp_review.services.drafts import create_draft, create_edit_draft
from jp_review.store.drafts_and_bookmarks import Draft
from jp_review.transcript.spans import Span


def build_verdict_draft(
    review: ConversationState,
    drafts: Mapping[str, Draft],
    author: str,
    schema: Schema,
    span: Span | None,
    values: dict[str, Json],
) -> Draft:
    """Return a draft of the note by `author` on `span`, new if there is none, with `values` set."""
    if (note := review.find_note_by_author(author, schema.name, span)) is None:
        if span is not None:
            review.transcript.require_annotatable(span.start.entry)
        draft = create_draft(schema, span and Anchor.from_span(review.transcript, span), author)
    else:
        draft = drafts.get(note.id) or create_edit_draft(note, review)
    data = exact_json.loads(draft.data) | values
    return replace(draft, schema_id=schema.id, data=exact_json.dumps(data).decode())


def build_blind_filter(review: NoteSet, author: str) -> Callable[[Note], bool]:
    """Return a test for notes to hide: others', on a target that `author` has not judged."""
    judged_targets = {
        note.span_key
        for note in review.current
        if note.judge == author and note.display_text.verdict is not None
    }
    return lambda note: (
        note.judge != author and (note.span_key not in judged_targets or bool(note.reason))
    )
