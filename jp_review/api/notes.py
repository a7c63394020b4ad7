"""The methods that a conversation and the project have in common."""

from collections.abc import Iterable

from jp_review.anchors.cross_references import CrossReference
from jp_review.anchors.links import parse_link
from jp_review.anchors.targets import Locator, Target
from jp_review.api.entries import Entry
from jp_review.api.warnings import log_warnings, unwrap_result
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.ids import generate_random_id
from jp_review.notes.changes import (
    Add,
    Attach,
    Change,
    Edit,
    Purge,
    Remove,
    Restore,
    Retag,
    Unchanged,
)
from jp_review.notes.filters import Filter
from jp_review.notes.note import Note
from jp_review.notes.record import Record
from jp_review.notes.tags import parse_tag_name
from jp_review.services import note_lists
from jp_review.services.cross_references import CrossReferenceResolver
from jp_review.services.note_lists import NoteList, Problems
from jp_review.services.notes import (
    StorePool,
    build_restore_changes,
    get_default_schema,
    resolve_target,
)
from jp_review.services.search import Hit
from jp_review.services.sharing import share_conversation
from jp_review.services.types import NoteStore, SaveResult, Source

AnyTarget = Target | Entry | Hit | str | None


class Annotatable:
    """Something that takes notes. Every call reads the files again, and sees others' changes."""

    def __init__(self, source: Source, stores: StorePool) -> None:
        self._source, self._stores = source, stores

    @property
    def _store(self) -> NoteStore:
        return self._stores.get_store(self._source)

    def notes(self, filter: Filter | str | None = None) -> NoteList:
        """Return the current notes in transcript order, or those that `filter` selects."""
        return unwrap_result(note_lists.list_conversation_notes(self._store, filter))

    def add(
        self,
        data: Json,
        target: AnyTarget = None,
        *,
        schema: str | None = None,
        id: str | None = None,
        author: str | None = None,
        reply_to: Note | str | None = None,
    ) -> Note | None:
        """Add a note.

        Args:
            data: The note's fields, which must fit `schema`.
            target: A `Target`, an `Entry`, a grep hit or a link; None for the whole conversation.
            schema: By default, the `schema` setting.
            id: Adding the same `id` and content again changes nothing.
            author: By default, the workspace's.
            reply_to: A note, in place of `target`. The new note is on the same text, and is private
                if that note is.

        Returns:
            The note. One that was removed stays removed; for one that was purged, None.

        Raises:
            InvalidInputError: `data` does not fit the schema, or `target` is ambiguous.
            NotFoundError: The target or the schema does not exist.
        """
        schema = schema or get_default_schema(self._source.project)
        note_id = generate_random_id() if id is None else id
        if reply_to is not None and target is not None:
            raise InvalidInputError("A reply is on the text of its note, so it takes no target.")
        replied_id = None if reply_to is None else _split_note(reply_to)[0]
        review = self._save_changes(
            Add(schema, data, self._resolve_target(target), note_id, author, reply_to=replied_id)
        ).review
        return None if note_id in review.known.purged_ids else review.get_note(note_id)

    def edit(
        self,
        note: Note | str,
        *,
        data: Json = Unchanged.DATA,
        merge: dict[str, Json] | None = None,
        target: AnyTarget = None,
    ) -> Note:
        """Replace a note's `data`, `merge` top-level fields into it, or move it to `target`.

        Raises:
            ConflictError: `note` is a `Note`, and has changed since it was read.
        """
        if merge is not None and not isinstance(merge, dict):
            raise InvalidInputError(f"`merge` must be a JSON object, got {type(merge).__name__}.")
        note_id, base = _split_note(note)
        return self._save_note(
            note_id, Edit(note_id, base, data, merge, locator=self._resolve_target(target))
        )

    def tag(self, name: str, *notes: Note | str, author: str | None = None) -> list[Note]:
        """Add the tag `name` to `notes`, and return those that lacked it.

        History attributes the change to `author`. Each note keeps its own author.
        """
        tag = parse_tag_name(name)
        return self._save_notes(Retag(_split_note(note)[0], None, tag, author) for note in notes)

    def untag(self, name: str, *notes: Note | str) -> list[Note]:
        """Remove the tag `name`, and return the notes that had it. An emptied note is removed."""
        return self._save_notes(Retag(_split_note(note)[0], name, None) for note in notes)

    def attach(self, note: Note | str, target: AnyTarget) -> Note:
        """Add `target` to a note as evidence, and return the note.

        A link, an `Entry` or a grep hit can be in another conversation. The note then stores its
        position, and none of its text.
        """
        note_id, _ = _split_note(note)
        link = target.link if isinstance(target, Entry | Hit) else target
        locator: Locator | CrossReference | None
        if isinstance(link, str) and not self._source.matches_id(parse_link(link).conversation):
            locator = CrossReferenceResolver(self._source.project).create_from_link(link)
        elif (locator := self._resolve_target(target)) is None:
            raise InvalidInputError("`target` must be within a conversation, not a whole one.")
        return self._save_note(note_id, Attach(note_id, locator))

    def remove(self, note: Note | str, *, purge: bool = False) -> None:
        """Remove a note, or dismiss one that is set aside. `purge` erases its history too."""
        note_id, base = _split_note(note)
        self._save_changes(Purge(note_id) if purge else Remove(note_id, base))

    def restore(self, note: Note | str) -> Note:
        """Bring back a note that was removed or set aside; given an earlier version, that one."""
        note_id, version = _split_note(note)
        base = self._store.load_state().known.records.get(note_id)
        return self._save_note(note_id, Restore(note_id, version, base))

    def restore_all(self) -> list[Note]:
        """Bring back every note that nobody removed: those set aside, or lost with a file."""
        opened = self._store.load_and_repair()
        log_warnings(opened.notices)
        changes = build_restore_changes(opened.review)
        return self._save_notes(changes) if changes else []

    def share(
        self,
        *notes: Note | str,
        redact: bool | Iterable[str] = True,
        keep_removed: bool = False,
        dry_run: bool = False,
    ) -> list[Note]:
        """Put private notes in the checkout, without their earlier versions.

        A conversation that is not JP's is first copied there, as far as it has come, and redacted.

        Args:
            notes: By default, every current note that can be published.
            redact: False for exact text, or patterns to redact beside secrets and the setting's.
            keep_removed: Whether to publish snapshot text that is no longer in the log.
            dry_run: Only log what would be written and redacted.

        Returns:
            The notes that were put in the checkout.
        """
        note_ids = [_split_note(note)[0] for note in notes]
        result = share_conversation(
            self._store.source, note_ids, redact=redact, keep_removed=keep_removed, dry_run=dry_run
        )
        log_warnings(result.messages)
        return result.notes

    def check(self) -> Problems:
        """Return a message for each detached, invalid, unreadable or lost note. Changes nothing."""
        return unwrap_result(note_lists.check_conversation(self._store))

    def _resolve_target(self, target: AnyTarget) -> Locator | None:
        """Return the locator of `target`, or None for the whole conversation or project."""
        if not isinstance(target, Target | Entry | Hit | str | None):
            raise InvalidInputError(
                "`target` must be a Target, an Entry, a grep hit or a link, "
                f"got {type(target).__name__}."
            )
        locator = resolve_target(
            self._store, target.link if isinstance(target, Entry | Hit) else target
        )
        return target if isinstance(target, Entry) else locator

    def _save_changes(self, *changes: Change) -> SaveResult:
        """Save `changes`, and log the resulting notices and problems as warnings."""
        saved = self._stores.save_changes(self._source, changes)
        log_warnings([*saved.notices, *saved.review.problems])
        return saved

    def _save_note(self, note_id: str, change: Change) -> Note:
        """Save `change`, and return the note `note_id` as it is afterwards."""
        return self._save_changes(change).review.get_note(note_id)

    def _save_notes(self, changes: Iterable[Change]) -> list[Note]:
        """Save `changes`, and return the notes that they did change."""
        saved = self._save_changes(*changes)
        return [saved.review.get_note(line.id) for line in saved.lines]


def _split_note(note: Note | str) -> tuple[str, Record | None]:
    """Return a note's ID, and the version that the caller has read, if it gave a `Note`."""
    return (note, None) if isinstance(note, str) else (note.id, note.record)
