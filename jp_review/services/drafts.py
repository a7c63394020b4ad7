"""Starting drafts, and reading what a draft would be as a note."""

from msgspec import to_builtins
from msgspec.structs import replace

from jp_review.anchors.resolution import compute_span_key
from jp_review.anchors.targets import Anchor
from jp_review.core import exact_json
from jp_review.core.errors import UnresolvedError
from jp_review.core.ids import generate_random_id
from jp_review.notes.changes import Add, Edit
from jp_review.notes.conversation_state import ConversationState
from jp_review.notes.note import Note
from jp_review.notes.record import Record
from jp_review.schemas.schema import Schema, split_schema_id
from jp_review.store.drafts_and_bookmarks import Draft, discard_draft, load_drafts, save_draft
from jp_review.transcript.spans import Span

__all__ = ["discard_draft", "load_drafts", "save_draft"]


def create_draft(schema: Schema, anchor: Anchor | None, author: str) -> Draft:
    """Return the draft of a new note, with the schema's defaults filled in."""
    data = schema.with_author(schema.build_default_data(), author)
    return move_draft(
        Draft(generate_random_id(), schema.id, exact_json.dumps(data).decode()), anchor
    )


def create_edit_draft(note: Note, review: ConversationState) -> Draft:
    data = exact_json.dumps(note.data).decode()
    schema = review.schemas.resolve_for_editing(None, note.schema_id, note.data)
    draft = Draft(note.id, schema.id, data, base=note.record.text.decode())
    target = note.record.target
    return move_draft(
        draft, Anchor(target, review.known.get_history(note.id).aliases) if target else None
    )


def move_draft(draft: Draft, anchor: Anchor | None) -> Draft:
    if anchor is None:
        return draft
    return replace(draft, target=to_builtins(anchor.address), aliases=dict(anchor.aliases or {}))


def _build_record(draft: Draft) -> Record:
    fields = {"id": draft.id, "target": draft.target, "schema_id": draft.schema_id}
    return Record.parse_json(exact_json.dumps(fields | {"data": exact_json.loads(draft.data)}))


def convert_to_note(draft: Draft, review: ConversationState) -> Note:
    record = _build_record(draft)
    span: Span | None = None
    reason = None
    try:
        span = (
            Anchor(record.target, draft.aliases).locate_span(review.transcript)
            if record.target
            else None
        )
    except UnresolvedError:
        reason = "its text has changed"
    schema = review.schemas.get_by_id(draft.schema_id)
    target_key = span and compute_span_key(review.transcript, span)
    return Note(record, schema, review.conversation, span=span, span_key=target_key, reason=reason)


def has_changes(draft: Draft) -> bool:
    """Return False for an edit that would leave its note as it is."""
    if draft.base is None or draft.unreadable:
        return True
    old, new = Record.parse_json(draft.base.encode()), _build_record(draft)
    same_data = exact_json.dumps_canonical(old.data) == exact_json.dumps_canonical(new.data)
    same_schema = split_schema_id(old.schema_id)[0] == split_schema_id(new.schema_id)[0]
    return not (same_data and same_schema and old.target == new.target)


def convert_to_change(draft: Draft) -> Add | Edit:
    record = _build_record(draft)
    anchor = Anchor(record.target, draft.aliases) if record.target else None
    if draft.base is None:
        return Add(draft.schema_id, record.data, anchor, draft.id)
    base = Record.parse_json(draft.base.encode())
    anchor = None if record.target == base.target else anchor
    return Edit(draft.id, base, record.data, schema=draft.schema_id, locator=anchor)
