"""The schema in which a list item is labelled."""

from functools import cache

from jp_review.core.errors import ReviewError
from jp_review.notes.note import Note
from jp_review.project import Project
from jp_review.schemas.schema import Schema
from jp_review.tui.context import AppContext
from jp_review.tui.screens.results.item import ResultItem


class LabelSchemas:
    """Caches its lookups, so create one for each pass over the list."""

    def __init__(self, context: AppContext) -> None:
        self._get_registry = cache(Project.get_schema_registry)
        self._resolve_entry_schema = cache(context.resolve_default_schema)
        self._resolve_conversation_schema = cache(context.resolve_conversation_schema)

    def get_schema(self, result: ResultItem) -> Schema:
        """Return the schema that a digit key writes. A listed note is answered in its schema."""
        project, item = result.source.project, result.item
        if schema := item and self._get_registry(project).find_latest(item.note.schema.name):
            return schema
        if result.anchor is None:
            return self._resolve_conversation_schema(project)
        return self._resolve_entry_schema(project)

    def find_own_note(self, result: ResultItem) -> Note | None:
        """Return the user's note on `result` in its label schema."""
        if not result.own_notes:
            return None
        if result.item and (note := result.own_notes.get(result.item.note.schema.name)):
            return note
        try:
            return result.own_notes.get(self.get_schema(result).name)
        except ReviewError:
            return None
