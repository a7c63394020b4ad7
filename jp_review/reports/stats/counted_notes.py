"""Loads the fields of indexed notes that statistics need."""

from collections.abc import Iterable

import msgspec

from jp_review.core import exact_json
from jp_review.core.exact_json import Json
from jp_review.notes.filters import Filter
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.notes import NoteEncoding
from jp_review.transcript.spans import SpanBounds


class CountedNote(msgspec.Struct, gc=False):
    id: str
    schema: str
    schema_id: str
    status: str
    data: Json
    conversation_id: str | None = None
    origin: str | None = None
    author: str | None = None
    judge: str | None = None
    changed: int | None = None
    reach: SpanBounds | None = None
    tool: str | None = None
    model: str | None = None
    agent: str | None = None
    link: str | None = None
    is_copy: bool = False
    """Set if the note is counted in another conversation."""
    groups: dict[str, str | None] = {}
    """The value in its conversation of each label that the notes are grouped by."""

    @property
    def identity(self) -> tuple[str | None, str]:
        """A key that is equal for a note and its copies in forks."""
        return self.origin or self.conversation_id, self.id

    @property
    def recency(self) -> tuple[int, bool, bool]:
        """A sort key by change time, in which an original ranks above its unedited copy."""
        return self.changed or 0, self.origin is None, self.status == "current"


_decode = msgspec.json.Decoder(CountedNote).decode_lines


def mark_copies(rows: list[CountedNote]) -> None:
    """Set `is_copy` on all but the latest edit of a note, and give the copies its data."""
    copied_identities = {row.identity for row in rows if row.origin}
    related = [row for row in rows if row.identity in copied_identities]
    related.sort(key=lambda row: row.recency)
    latest = {row.identity: row for row in related}
    for row in related:
        if row.conversation_id != (source := latest[row.identity]).conversation_id:
            row.data, row.status, row.is_copy = source.data, source.status, True


def load_counted_notes(conversations: list[IndexedConversation], only: Filter) -> list[CountedNote]:
    """Return the notes that match `only`. Copies in forks take the data of the latest edit."""

    def read_notes(
        encoding: NoteEncoding, owners: Iterable[IndexedConversation]
    ) -> list[CountedNote]:
        return [*_decode(data) for owner in owners for data in owner.read_note_data(encoding)]

    rows = read_notes(NoteEncoding.CURRENT_ROWS, conversations)
    origins = {row.origin for row in rows if row.origin}
    rows += read_notes(
        NoteEncoding.PAST_ROWS,
        (c for c in conversations if c.id in origins or not only.is_for_current),
    )
    mark_copies(rows)
    notes = [row for row in rows if only.matches_status(row.status)]
    for row in notes:
        row.data = exact_json.loads(row.data)
    return [
        row
        for row in notes
        if only.matches_values((row.schema, row.schema_id), row.author, row.data)
    ]
