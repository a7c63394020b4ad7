"""Loads and saves one conversation's notes and drafts, off the UI thread."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from jp_review.anchors.cross_references import CrossReference
from jp_review.core.errors import ConflictError, ReviewError
from jp_review.core.locks import LockTimeoutError
from jp_review.notes.changes import Change, Remove, Restore
from jp_review.notes.conversation_state import ConversationState
from jp_review.notes.history import HistoryLine
from jp_review.notes.note import CrossEvidence, Note
from jp_review.services import drafts
from jp_review.services.types import Draft, Source
from jp_review.services.verdicts import build_blind_filter
from jp_review.tui.notes.items import NoteItem
lazy from jp_review.services.cross_references import CrossReferenceResolver
lazy from jp_review.services.note_transfer import list_related_replaced_runs, move_notes
lazy from jp_review.services.notes import open_store
lazy from jp_review.services.sharing import share_conversation
lazy from jp_review.services.types import ReplacedRun, SaveResult, ShareResult, TransferResult

LOCK_TIMEOUT_SECONDS = 0.25


class SaveDeferredError(ConflictError):
    """Another process holds the lock; the change will be saved in the background."""


class UndoStep(NamedTuple):
    """Saved history `lines`; or, with `draft_id`, a `draft` to swap with that note's draft."""

    source: Source
    label: str
    lines: Sequence[HistoryLine]
    draft_id: str | None = None
    draft: Draft | None = None


class NoteSession:
    """The notes and drafts of `source`. Call `load_notes` first.

    `record_undo` receives each undo step, and `warn` any warnings. The `on_change` attribute is
    called on the UI thread when the notes or the transcript have changed.
    """

    def __init__(
        self, source: Source, record_undo: Callable[[UndoStep], None], warn: Callable[..., None]
    ) -> None:
        self.source, self.store = source, open_store(source, LOCK_TIMEOUT_SECONDS)
        self.on_change: Callable[[], None] | None = None
        self.drafts: dict[str, Draft] = {}
        self.replaced_runs: list[ReplacedRun] = []
        """This run if its row has changed, else the annotated runs that it has replaced."""
        self.cross_evidence: dict[CrossReference, CrossEvidence] = {}
        """The resolved evidence of its notes in other conversations."""
        self._record_undo, self._warn = record_undo, warn
        self._store_lock = asyncio.Lock()
        self._review: ConversationState | None = None
        self._item_cache: dict[int, NoteItem] = {}
        self._deferred_save: asyncio.Task[None] | None = None

    @property
    def review(self) -> ConversationState:
        """The loaded notes and transcript. `load_notes` must have finished."""
        assert self._review is not None, "open the session first"
        return self._review

    @property
    def author(self) -> str:
        return self.source.project.author

    @cached_property
    def resolver(self) -> CrossReferenceResolver:
        return CrossReferenceResolver(self.source.project)

    async def _resolve_cross_evidence(self, review: ConversationState) -> bool:
        """Update `cross_evidence` for the notes of `review`, and return whether it has changed."""
        references = {*(e.reference for e in note.cross_evidence) for note in review.notes}
        previous = self.cross_evidence
        if references or previous:
            self.cross_evidence = await asyncio.to_thread(
                lambda: {each: self.resolver.resolve_reference(each) for each in references}
            )
        return self.cross_evidence != previous

    async def load_notes(self) -> NoteSession:
        """Load the notes and drafts, repairing an interrupted save, and return `self`."""

        def read_files() -> tuple[SaveResult, list[Draft], str]:
            # The first access to `author` runs git, so it also belongs in the thread.
            result = self.store.load_and_repair()
            self.replaced_runs = list_related_replaced_runs(self.source)
            return result, drafts.load_drafts(self.source), self.author

        async with self._store_lock:
            result, loaded_drafts, _ = await asyncio.to_thread(read_files)
            self.drafts = {draft.id: draft for draft in loaded_drafts}
            await self._resolve_cross_evidence(result.review)
            self._set_review(result.review, result.notices)
        return self

    def reload_drafts(self) -> None:
        """Reread the drafts, which another screen's session may have changed."""
        self.drafts = {draft.id: draft for draft in drafts.load_drafts(self.source)}

    async def reload_notes(self) -> None:
        """Reread the notes and cross evidence, not the drafts. Notify only on a change."""
        async with self._store_lock:
            review = await asyncio.to_thread(self.store.load_state, keep_last_good=True)
            self.replaced_runs = await asyncio.to_thread(list_related_replaced_runs, self.source)
            if await self._resolve_cross_evidence(review) or review is not self._review:
                self._set_review(review)

    @property
    def has_deferred_save(self) -> bool:
        return self._deferred_save is not None and not self._deferred_save.done()

    async def save_changes(
        self, changes: Sequence[Change], label: str | None, draft: Draft | None = None
    ) -> list[HistoryLine]:
        """Save `changes` as an undo step named `label`, if given, and return the history lines.

        Raises:
            SaveDeferredError: The lock is held, or an earlier save is deferred. The save continues
                in the background, and `draft` stays on disk until then in case the user quits.
        """
        if not self.has_deferred_save:
            with suppress(LockTimeoutError):
                return await self._save_now(changes, label)
        if draft is not None:
            self.swap_draft(draft.id, draft)
        deferred = self._retry_save(self._deferred_save, changes, label, draft)
        # Not a worker, which would be cancelled with its screen.
        self._deferred_save = asyncio.create_task(deferred)
        raise SaveDeferredError(
            "Waiting for another jp-review to finish writing; it will be saved then."
        )

    async def _retry_save(
        self,
        previous_save: asyncio.Task[None] | None,
        changes: Sequence[Change],
        label: str | None,
        draft: Draft | None,
    ) -> None:
        """Await `previous_save`, then retry saving `changes` until the lock is acquired."""
        if previous_save is not None:
            await previous_save
        # Discarding or rewriting the draft cancels the save.
        while draft is None or self.drafts.get(draft.id) == draft:
            try:
                await self._save_now(changes, label)
                self._warn("The wait is over: saved.")
                if draft is not None and self.drafts.get(draft.id) == draft:
                    self.discard_draft(draft.id)
            except LockTimeoutError:
                continue
            except ReviewError as error:
                self._warn(f"Not saved. {error}")
            break
        self.notify_change()

    async def _save_now(self, changes: Sequence[Change], label: str | None) -> list[HistoryLine]:
        """Save once, adopt the new state, and record an undo step unless `label` is None."""
        async with self._store_lock:
            review, lines, notices = await asyncio.to_thread(self.store.save, changes)
            if lines and label is not None:
                self._record_undo(UndoStep(self.source.copy_without_cache(), label, lines))
            await self._resolve_cross_evidence(review)
            self._set_review(review, notices)
        return lines

    async def delete_item(self, item: NoteItem) -> None:
        """Remove the note or discard the draft of `item`, as an undo step."""
        if item.draft is None:
            await self.save_changes([Remove(item.note.id, item.note.record)], "the deletion")
        else:
            step = UndoStep(self.source.copy_without_cache(), "the deletion", [], item.note.id)
            self._record_undo(step._replace(draft=self.swap_draft(item.note.id, None)))

    async def share_item(self, item: NoteItem, *, dry_run: bool = False) -> ShareResult:
        """Share a private note. This is not undoable, because its text would stay in history."""
        share = partial(share_conversation, dry_run=dry_run, lock_timeout=LOCK_TIMEOUT_SECONDS)
        result = await asyncio.to_thread(share, self.source, [item.note.id])
        await self.reload_notes()
        return result

    async def transfer_notes(self, run: ReplacedRun) -> TransferResult:
        """Move the notes of `run` to its replacement. Each of the two saves is an undo step."""
        assert run.replacement is not None
        steps: list[UndoStep] = []
        notices: list[str] = []

        def add_step(source: Source, lines: list[HistoryLine]) -> None:
            if lines:
                steps.append(UndoStep(source.copy_without_cache(), "the move of the notes", lines))

        stores = (
            open_store(run.source.copy_without_cache(), LOCK_TIMEOUT_SECONDS),
            open_store(run.replacement.copy_without_cache(), LOCK_TIMEOUT_SECONDS),
        )
        try:
            return await asyncio.to_thread(move_notes, *stores, notices, add_step)
        finally:
            self._warn(*notices)
            for step in steps:
                self._record_undo(step)
            await self.reload_notes()

    async def restore_item(self, item: NoteItem) -> None:
        await self.save_changes([Restore(item.note.id)], "the restore")

    def get_edit_draft(self, item: NoteItem) -> Draft:
        """Return the stored draft of `item`, or else a new draft that edits its note."""
        return self.drafts.get(item.note.id) or drafts.create_edit_draft(item.note, self.review)

    def save_draft(self, draft: Draft) -> None:
        self.drafts[draft.id] = draft
        drafts.save_draft(self.source, draft)

    def discard_draft(self, note_id: str) -> None:
        if self.drafts.pop(note_id, None) is not None:
            drafts.discard_draft(self.source, note_id)

    def swap_draft(self, note_id: str, draft: Draft | None) -> Draft | None:
        """Replace the draft of `note_id`, or discard it for None. Return the previous draft."""
        previous = self.drafts.get(note_id)
        if draft is None:
            self.discard_draft(note_id)
        else:
            self.save_draft(draft)
        self.notify_change()
        return previous

    def notify_change(self) -> None:
        if self.on_change is not None:
            self.on_change()

    def list_items(self, *, is_blind: bool) -> list[NoteItem]:
        """Return the drafts, then the notes in transcript order, reusing unchanged notes' items."""
        review, draft_items = self.review, []
        for draft in self.drafts.values():
            with suppress(ReviewError):
                note = drafts.convert_to_note(draft, review)
                draft_items.append(
                    NoteItem(note, self.author, _get_turn_number(review, note), draft=draft)
                )
        notes = review.notes + review.set_aside
        note_items = build_note_items(
            review, notes, self.author, is_blind, self._item_cache, self.cross_evidence
        )
        self._item_cache = {id(item.note): item for item in note_items}
        return draft_items + note_items

    def _set_review(self, review: ConversationState, notices: Sequence[str] = ()) -> None:
        """Adopt `review`, discard the drafts of purged notes, and report `notices`."""
        self._review = review
        for note_id in self.drafts.keys() & review.known.purged_ids:
            self.discard_draft(note_id)
        self.notify_change()
        self._warn(*notices)


class SessionHost(Protocol):
    """The part of a screen that provides note sessions and shows messages."""

    def find_open_session(self, source: Source) -> NoteSession | None:
        """Return the session of the view that displays `source`, if it is loaded."""

    async def load_session(self, source: Source) -> NoteSession:
        """Return the session of the view that displays `source`, or else a new session."""

    def show_status(self, message: str) -> None: ...

    def show_warnings(self, *messages: str) -> None: ...


def build_note_items(
    review: ConversationState,
    notes: Iterable[Note],
    author: str,
    is_blind: bool,
    item_cache: dict[int, NoteItem],
    cross_evidence: Mapping[CrossReference, CrossEvidence] = frozendict(),
) -> list[NoteItem]:
    """Return an item for each of `notes`, reusing those in `item_cache`, keyed by `id(note)`.

    With `is_blind`, others' notes are hidden until `author` has a verdict on the same target.
    """
    blind_filter = build_blind_filter(review, author) if is_blind else None
    items = []
    for note in notes:
        is_hidden = blind_filter is not None and blind_filter(note)
        item = item_cache.get(id(note))
        cited = [
            cross_evidence.get(evidence.reference, evidence) for evidence in note.cross_evidence
        ]
        if item is None or (item.is_hidden, item.cross_evidence) != (is_hidden, cited):
            turn = _get_turn_number(review, note)
            tool = review.transcript.get_tool_name(note.span.start.entry) if note.span else None
            item = NoteItem(
                note, author, turn, is_hidden=is_hidden, tool_name=tool, cross_evidence=cited
            )
        items.append(item)
    return items


def _get_turn_number(review: ConversationState, note: Note) -> int | None:
    return review.transcript.get_turn_number(note.span.start.entry) if note.span else None
