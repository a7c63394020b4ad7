"""Opens the notes of a conversation, and builds the changes that take more than one line."""

from collections.abc import Sequence

from jp_review.anchors.targets import Locator, Target
from jp_review.core.errors import InvalidInputError
from jp_review.core.locks import DEFAULT_LOCK_TIMEOUT
from jp_review.notes.changes import Change, Restore
from jp_review.notes.conversation_state import ConversationState
from jp_review.project import Project
from jp_review.sources.base import Source
from jp_review.sources.catalog import drop_deleted_journals
lazy from jp_review.store.bulk_save import count_changed_notes, save_each
lazy from jp_review.store.deleted_notes import report_deleted_notes
lazy from jp_review.store.loader import has_note_files
lazy from jp_review.store.note_store import LinkLocator, NoteStore, SaveResult, parse_link_target

__all__ = [
    "LinkLocator",
    "StorePool",
    "count_changed_notes",
    "has_note_files",
    "report_deleted_notes",
    "save_each",
]  # fmt: skip

_POOL_SIZE = 4


def open_store(source: Source, lock_timeout: float = DEFAULT_LOCK_TIMEOUT) -> NoteStore:
    """Return the object that loads and saves the notes of `source`."""
    return NoteStore(source, lock_timeout)


class StorePool:
    """Keeps the stores that were used last, however many conversations a script goes through."""

    def __init__(self) -> None:
        self._stores: dict[object, NoteStore] = {}
        self._has_saved = False

    def get_store(self, source: Source) -> NoteStore:
        key = source.project, source.id, source.key
        store = (
            self._stores.pop(key) if key in self._stores else NoteStore(source.copy_without_cache())
        )
        self._stores[key] = store
        if len(self._stores) > _POOL_SIZE:
            del self._stores[next(iter(self._stores))]
        return store

    def save_changes(self, source: Source, changes: Sequence[Change]) -> SaveResult:
        """Save in one conversation. The first save also deletes the journals of deleted ones."""
        saved = self.get_store(source).save(changes)
        if not self._has_saved:
            self._has_saved = True
            drop_deleted_journals(source.project)
        return saved


def get_default_schema(project: Project) -> str:
    """Return the `schema` setting as it is spelled. Raise if that schema does not exist."""
    project.get_configured_schema("schema")
    return project.settings.schema


def resolve_target(store: NoteStore, target: Target | str | None) -> Locator | None:
    """Return what locates a `Target` or a link; None for the whole conversation."""
    if target is not None and store.source.id is None:
        raise InvalidInputError("A note on the project takes no target.")
    return parse_link_target(target, store) if isinstance(target, str) else target


def build_restore_changes(review: ConversationState) -> list[Restore]:
    """Return a change for each note that nobody removed: set aside, or lost with a file."""
    known = review.known
    return [
        Restore(note_id, history.latest)
        for note_id, history in known.histories.items()
        if history.latest and note_id not in known.records
        if note_id not in known.purged_ids and note_id not in known.authoritative.unreadable_ids
    ]
