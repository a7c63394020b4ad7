"""Selects notes by schema, author, data, tag and status."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal, InvalidOperation

from msgspec import Struct

from jp_review.core import pointers
from jp_review.core.exact_json import Json, compute_equality_key, is_number, to_text
from jp_review.notes.conversation_state import NoteSet
from jp_review.notes.note import Note
from jp_review.notes.tags import extract_tags, has_tag


class Filter(Struct, frozen=True):
    """Which notes to return. By default: the current ones.

    `schema` is a name (any version) or a `schema_id`. `where` maps fields of the data (dotted for
    nested ones) to values; a list matches if it holds the value. `history` adds superseded,
    removed, detached and set-aside notes and earlier versions. `detached` and `set_aside` return
    only those. `tag` is a name, or `none` for notes without any. `terms` is a filter in the
    language of `--filter`.
    """

    schema: str | None = None
    author: str | None = None
    where: Mapping[str, Json] = {}
    history: bool = False
    detached: bool = False
    set_aside: bool = False
    tag: str | None = None
    terms: str = ""

    def matches_values(self, schemas: Iterable[str], author: str | None, data: Json) -> bool:
        """Return whether a note with these values matches. `schemas` has its schema name and ID."""
        return (
            (self.schema is None or self.schema in schemas)
            and self.author in (None, author)
            and (self.tag is None or has_tag(extract_tags(data), self.tag))
            and all(
                matches_value(pointers.get_field_value(data, key), v)
                for key, v in self.where.items()
            )
        )

    def matches_note(self, note: Note) -> bool:
        """Return whether `note` matches, regardless of its status."""
        data = note.data if self.where or self.tag else None
        return self.matches_values((note.schema.name, note.schema_id), note.by, data)

    def matches_status(self, status: str) -> bool:
        """Return whether notes with `status` are selected."""
        if self.detached or self.set_aside:
            return {"detached": self.detached, "set_aside": self.set_aside}.get(status, False)
        return self.history or status == "current"

    @property
    def is_for_current(self) -> bool:
        """Whether the filter selects only notes with the status `current`."""
        return not (self.history or self.detached or self.set_aside)

    def iter_candidates(self, note_set: NoteSet) -> Iterator[Note]:
        """Return the matching notes of any status, so that the hidden ones can be counted."""
        notes = note_set.iter_history() if self.history else (*note_set.notes, *note_set.set_aside)
        matches_all = not self.where and {self.schema, self.author, self.tag} == {None}
        return iter(notes) if matches_all else filter(self.matches_note, notes)


def matches_value(value: Json, expected: Json) -> bool:
    """Return whether `value` equals `expected` as text, JSON or number, or has such an item."""
    if to_text(value) == to_text(expected) or compute_equality_key(value) == compute_equality_key(
        expected
    ):
        return True
    if isinstance(value, list):
        return any(matches_value(item, expected) for item in value)
    if not is_number(value):
        return False
    try:
        return Decimal(str(value)) == Decimal(to_text(expected))
    except InvalidOperation:
        return False
