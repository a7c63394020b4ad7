"""Persists the draft of one note, saves the note, and recovers from conflicts."""

from contextlib import suppress

from msgspec.structs import replace

from jp_review.core.errors import ConflictError, NotFoundError, ReviewError
from jp_review.core.ids import generate_random_id
from jp_review.core.text import format_single_line
from jp_review.notes.changes import Change, Restore
from jp_review.services import drafts
from jp_review.services.types import Draft
from jp_review.tui.notes.session import NoteSession, SaveDeferredError


class DraftEditor:
    def __init__(self, session: NoteSession, draft: Draft) -> None:
        self._session = session
        self.draft = self._baseline = draft
        self.is_resumed = draft.id in session.drafts
        self._needs_restore = False

    def update_draft(self, schema_id: str, data: str, unreadable: dict[str, str]) -> None:
        """Replace the draft's contents in memory. `persist_draft` writes it."""
        self.draft = replace(self.draft, schema_id=schema_id, data=data, unreadable=unreadable)

    def set_baseline(self) -> None:
        """Record the current draft as the unedited state."""
        self._baseline = self.draft

    def persist_draft(self) -> bool:
        """Write the draft, or discard it if unedited or purged. Return whether it is stored."""
        is_purged = self.draft.id in self._session.review.known.purged_ids
        if is_purged or not (self.is_resumed or self.draft != self._baseline):
            self._session.discard_draft(self.draft.id)
            return False
        self._session.save_draft(self.draft)
        return True

    async def save_note(self) -> bool:
        """Save the note, and return whether anything changed.

        On a conflict, rebase the draft and raise an error whose hint says what a retry will do.
        """
        session, draft = self._session, self.draft
        if not drafts.has_changes(draft):
            return False
        if draft.base is None and session.review.known.get_history(draft.id).is_removed:
            draft = self._assign_new_id()
        changes: list[Change] = [drafts.convert_to_change(draft)]
        if self._needs_restore and draft.id in session.review.known.set_aside:
            changes.insert(0, Restore(draft.id))
        try:
            label = "the note" if draft.base is None else "the edit"
            lines = await session.save_changes(changes, label, draft)
        except SaveDeferredError:
            raise
        except (ConflictError, NotFoundError) as cause:
            raise type(cause)(cause.message, await self._rebase_draft() or cause.hint) from None
        if draft.id not in session.review.by_id:
            # Another process concurrently saved and then removed this note.
            return await self.save_note()
        return bool(lines)

    async def _rebase_draft(self) -> str:
        """Rebase the draft on the stored state after a conflict. Return a hint, or ""."""
        with suppress(ReviewError):
            await self._session.reload_notes()
        review, draft = self._session.review, self.draft
        stored = review.by_id.get(draft.id)
        if stored is not None and draft.base != stored.record.text.decode():
            self.draft = replace(draft, base=stored.record.text.decode())
            summary = format_single_line(stored.display_text.summary, 120)
            return f"It now says “{summary}”. Save again to replace that."
        if stored is not None or draft.base is None:
            return ""
        if draft.id in review.known.purged_ids:
            return "It was purged, so this text is not kept either."
        if (set_aside := review.known.set_aside.get(draft.id)) is not None:
            # Under a new ID, a merge with the branch that has the note would hold it twice.
            self.draft = replace(draft, base=set_aside.text.decode())
            self._needs_restore = True
            return "Switch back to its branch, or save again to restore it here with your edit."
        self._assign_new_id()
        return "Save again to add yours as a new note."

    def _assign_new_id(self) -> Draft:
        """Turn the draft into a new note with a new ID, and return it."""
        old, self.draft = self.draft, replace(self.draft, id=generate_random_id(), base=None)
        self._session.save_draft(self.draft)
        self._session.discard_draft(old.id)
        return self.draft
