"""The keys that write, judge, edit and delete the notes of one `ConversationView`."""

import asyncio
from typing import ClassVar, Protocol

from textual import events
from textual.containers import Horizontal
from textual.widget import Widget

from jp_review.anchors.cross_references import CrossReference
from jp_review.anchors.resolution import compute_span_key
from jp_review.anchors.targets import Anchor
from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.text import format_count, format_single_line
from jp_review.notes.changes import Attach, Edit
from jp_review.notes.note import Note
from jp_review.notes.verdict_styles import build_verdict, truncate_verdict
from jp_review.project import Project
from jp_review.schemas.schema import Schema
from jp_review.services import drafts
from jp_review.services.types import Draft
from jp_review.services.verdicts import build_verdict_draft
from jp_review.transcript.spans import Span
from jp_review.tui.conversation_view.clipboard import copy_notes, copy_span
from jp_review.tui.conversation_view.state import ConversationViewState, TargetChoice
from jp_review.tui.conversation_view.transcript_view import TranscriptView
from jp_review.tui.dialogs.schema_extension import run_with_schema_extension
from jp_review.tui.dialogs.sharing import confirm_and_share
from jp_review.tui.keys import bindings
from jp_review.tui.notes.items import NoteItem, make_item_key
from jp_review.tui.notes.session import NoteSession
from jp_review.tui.widgets.bars import Hint
from jp_review.tui.widgets.host import Host, KeyQuestion
from jp_review.tui.widgets.messages import StatusMessage
lazy from jp_review.services.cross_references import create_cross_reference
lazy from jp_review.services.types import ReplacedRun
lazy from jp_review.tui.dialogs.tagging import TagTarget, prompt_for_tag
lazy from jp_review.tui.form.schema_picker import pick_schema

_NOTE_ACTIONS = ("edit", "delete", "reanchor", "check", "share", "evidence")
_ENTRY_ACTIONS = ("annotate", "copy")


class AnnotatedView(Protocol):
    """The part of `ConversationView` that `Annotator` uses."""

    state: ConversationViewState
    transcript_view: TranscriptView

    async def load_session(self) -> NoteSession: ...

    def reload_notes(self) -> None: ...

    def focus_note(self, key: str | None) -> None: ...

    def show_item(self, item: NoteItem) -> None: ...


class Annotator(Horizontal):
    """The bindings that change notes. They are active while one of `panes` has the focus."""

    BINDINGS: ClassVar = list(bindings.ANNOTATOR)

    def __init__(self, host: Host, view: AnnotatedView, *panes: Widget) -> None:
        super().__init__(*panes)
        self._host, self._view, self._load_session = host, view, view.load_session
        self._get_key_label = host.context.keymap.get_label
        self._checked_item: NoteItem | None = None
        """The note whose span `action_check` selected. A verdict there uses its schema."""

    @property
    def _state(self) -> ConversationViewState:
        return self._view.state

    @property
    def _project(self) -> Project:
        """The conversation's own project, which holds its schemas."""
        return self._state.source.project

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.get_disabled_reason(action, parameters) is None

    def get_disabled_reason(self, action: str, parameters: tuple[object, ...]) -> str | None:
        """Return why `action` is disabled, or None if it is enabled."""
        state = self._state
        if action in _NOTE_ACTIONS:
            if state.focused_item is None:
                return f"No note has the focus; {self._get_key_label('next_note')} goes to the next"
            return state.focused_item.get_disabled_reason(action)
        if action == "carry" and not self._list_movable_runs():
            return "No notes are on an earlier version of this row"
        if action == "tag" and state.navigator.selection is None:
            focused = state.focused_item
            return (
                focused.get_disabled_reason(action)
                if focused
                else "Select some text, or focus a note"
            )
        if action == "verdict" and (
            state.navigator.selection is None or state.target_choice is not None
        ):
            return (
                f"Select some text first, or press {self._get_key_label('judge')} for the "
                "conversation"
            )
        if (action, parameters) == ("verdict", (0,)) and 0 not in self._get_verdicts_by_digit():
            return "There is no verdict 0"
        return (
            "No entries yet"
            if action in _ENTRY_ACTIONS and not len(state.page.transcript)
            else None
        )

    def _resolve_schema(self, span: Span | None) -> Schema:
        """Return the checked note's schema if that note is on `span`, or else the default."""
        context, checked = self._host.context, self._checked_item
        if checked is None or checked.span != span or checked.key not in self._state.items:
            return context.resolve_default_schema(self._project)
        checked_schema = self._project.get_schema_registry().find_latest(checked.note.schema.name)
        return checked_schema or context.resolve_default_schema(self._project)

    def _get_verdicts_by_digit(self, schema: Schema | None = None) -> dict[int, str]:
        """Return the verdict text of each digit in `schema`, by default the selection's schema."""
        try:
            field = (schema or self._resolve_schema(self._state.navigator.span)).verdict
        except ReviewError:
            return {}
        if field is None:
            return {}
        return {
            digit: build_verdict(field, field.options[index].value).text
            for digit, index in field.indexes_by_digit.items()
        }

    def build_verdict_hints(self, schema: Schema | None = None) -> list[Hint]:
        """Return a hint per verdict digit of `schema`, by default the selection's schema."""
        verdicts = self._get_verdicts_by_digit(schema).items()
        return [
            Hint(self._get_key_label(f"verdict_{digit}"), truncate_verdict(text, 22))
            for digit, text in verdicts
        ]

    async def action_annotate(self) -> None:
        """Open the form on the selection, else the focused draft, else the cursor's entry."""
        await self._load_session()
        focused, navigator = self._state.focused_item, self._state.navigator
        if navigator.selection is None and focused is not None and focused.draft is not None:
            await self.action_edit()
        else:
            await self.annotate_span(navigator.span or navigator.entry_span)

    async def action_annotate_conversation(self) -> None:
        await self.annotate_span(None)

    async def annotate_span(self, span: Span | None, schema: Schema | None = None) -> None:
        """Open the form on `span` (None: the conversation), resuming a new note's draft there."""
        session = await self._load_session()
        span_key = span and compute_span_key(self._state.page.transcript, span)
        draft = drafts.create_draft(
            schema or self._resolve_schema(span), self._build_anchor(span), session.author
        )
        for item in self._state.items.values():
            is_on_span = item.note.span_key == span_key and not item.note.reason
            if is_on_span and item.draft and item.draft.base is None:
                draft = item.draft
        await self._open_form(draft)

    async def action_verdict(self, digit: int) -> None:
        """Save the verdict `digit` on the selection, if there is one."""
        await self._load_session()
        if (span := self._state.navigator.span) is not None:
            await self.set_verdict(self._resolve_schema(span), span, digit)

    def action_judge(self, schema: Schema | None = None) -> None:
        """Prompt for a verdict digit for the whole conversation."""
        schema = schema or self._host.context.resolve_conversation_schema(self._project)
        if not (hints := self.build_verdict_hints(schema)):
            raise InvalidInputError(f"{schema.name} has no list of verdicts to choose from.")
        digits = {self._get_key_label(f"verdict_{digit}"): digit for digit in range(10)}

        async def handle_answer(event: events.Key) -> None:
            if (key := event.character or event.key) in digits:
                await self.set_verdict(schema, None, digits[key])
            elif event.key != "escape":
                self._show_status("No verdict was saved")

        self._host.prompt_for_key(KeyQuestion("This conversation:", hints, handle_answer))

    async def set_verdict(self, schema: Schema, span: Span | None, digit: int) -> Note | None:
        """Save the verdict `digit` on `span`, updating the user's note there if there is one.

        Return the note, or None if nothing was saved. The form opens instead if the schema
        requires more fields or the note has a draft.
        """
        session, field = await self._load_session(), schema.verdict
        if field is None or digit not in field.indexes_by_digit:
            self._show_status(f"{format_single_line(schema.name)} has no verdict {digit}")
            return None
        option = field.options[field.indexes_by_digit[digit]]
        review, values = session.review, {field.key: option.value}
        draft = build_verdict_draft(review, session.drafts, session.author, schema, span, values)
        if schema.list_violations(exact_json.loads(draft.data)) or draft.id in session.drafts:
            await self._open_form(draft, show_errors=True)
            return None
        text = build_verdict(field, option.value).text
        undo_label = f"the verdict “{truncate_verdict(text, 30)}”"
        await session.save_changes([drafts.convert_to_change(draft)], undo_label, draft)
        self._focus_saved_note(make_item_key(draft.id))
        self._show_status(f"Saved: {text}")
        return session.review.by_id.get(draft.id)

    async def action_tag(self) -> None:
        """Prompt for a tag for the user's note on the selection, or else the focused note."""
        session, state = await self._load_session(), self._state
        if (span := state.navigator.span) is not None:
            schema = self._host.context.resolve_default_schema(self._project)
            note = session.review.find_note_by_author(session.author, schema.name, span)
        else:
            note = state.focused_item.note if state.focused_item else None

        def handle_tagged(message: str) -> None:
            own_note = span and session.review.find_note_by_author(
                session.author, schema.name, span
            )
            self._focus_saved_note(make_item_key(own_note.id) if own_note else None)
            self._show_status(message)

        visible_tags = [*item.note.tags for item in state.items.values() if not item.is_hidden]
        target = TagTarget(state.source, note, self._build_anchor(span))
        await prompt_for_tag(self._host, [target], handle_tagged, visible_tags)

    async def action_choose_schema(self) -> None:
        context = self._host.context

        async def set_schema(schema: Schema) -> None:
            context.chosen_schema, self._checked_item = schema.name, None
            self._host.handle_schema_change()
            self._view.reload_notes()
            self._show_status(f"New notes use {schema.name}")

        current = context.chosen_schema or context.settings.schema
        await pick_schema(self.app, self._host, self._project, current, set_schema)

    async def action_edit(self) -> None:
        if (item := self._state.focused_item) is not None:
            self._view.show_item(item)
            await self._open_form((await self._load_session()).get_edit_draft(item))

    async def action_delete(self) -> None:
        if (item := self._state.focused_item) is not None:
            await self.delete_item(item)

    async def delete_item(self, item: NoteItem) -> None:
        await (await self._load_session()).delete_item(item)
        self._show_status(f"Deleted · {self._get_key_label('undo')} brings it back")

    async def action_share(self) -> None:
        if (item := self._state.focused_item) is not None:
            await self.share_item(item)

    async def share_item(self, item: NoteItem) -> None:
        """Ask for confirmation, then share the private note of `item`."""
        await confirm_and_share(self._host, await self._load_session(), item, self._show_status)

    def _list_movable_runs(self) -> list[ReplacedRun]:
        """Return the replaced runs that have a replacement to move their notes to."""
        session = self._state.session
        return [run for run in session.replaced_runs if run.replacement] if session else []

    async def action_carry(self) -> None:
        """Move the notes of replaced runs to their replacements, as one undo step."""
        session = await self._load_session()
        with self._host.context.undo_log.group_steps():
            results = [await session.transfer_notes(run) for run in self._list_movable_runs()]
        message = f"Moved {format_count(sum(len(result.carried) for result in results), 'note')}"
        if left_count := sum(len(result.left) for result in results):
            message += f"; {left_count:,} did not resolve and stayed"
        self._show_status(message)

    def _show_status(self, message: str) -> None:
        self.post_message(StatusMessage(message))

    def action_check(self) -> None:
        """Select the focused note's target, so that the user can judge it under the same schema."""
        item = self._state.focused_item
        if item is None or item.note.reason is not None:
            self._show_status("A detached note has no place to select")
        elif item.span is None:
            self.action_judge(
                self._project.get_schema_registry().find_latest(item.note.schema.name)
            )
        else:
            self._checked_item = item
            self.screen.set_focus(self._view.transcript_view)
            self._state.navigator.select_span(item.span)
            self._view.transcript_view.redraw_rows()

    def action_reanchor(self) -> None:
        self._start_target_choice(is_evidence=False)

    def start_reanchor(self) -> None:
        """Clear the selection, which is the note's old target, and start choosing a new one."""
        self._state.navigator.selection = None
        self.action_reanchor()

    def action_evidence(self) -> None:
        self._start_target_choice(is_evidence=True)

    def _start_target_choice(self, *, is_evidence: bool) -> None:
        """Start choosing evidence, or else a new target, for the focused note."""
        if (item := self._state.focused_item) is not None:
            self._state.target_choice = TargetChoice(item, is_evidence, self._state.source)
            self.screen.set_focus(self._view.transcript_view)

    async def finish_target_choice(self, choice: TargetChoice) -> None:
        """Re-anchor `choice.item` to the selection or entry, or toggle that as evidence."""
        own_session, navigator, item = (
            await self._load_session(),
            self._state.navigator,
            choice.item,
        )
        session = await self._host.load_session(choice.source)
        if not len(self._state.page.transcript):
            self._state.target_choice = None
            self._show_status("No entries yet")
            return
        anchor = self._build_anchor(navigator.span or navigator.entry_span)
        assert anchor is not None

        async def toggle_evidence() -> None:
            locator: Anchor | CrossReference = anchor
            if session is not own_session:
                locator = await asyncio.to_thread(create_cross_reference, own_session.store, anchor)
            await session.save_changes(
                [Attach(item.note.id, locator, toggles=True)], "the evidence"
            )
            old_count, new_count = (
                len(note.evidence) + len(note.cross_evidence)
                for note in (item.note, session.review.get_note(item.note.id))
            )
            was_added = new_count > old_count
            self._end_target_choice(
                item, "Attached as evidence" if was_added else "No longer evidence"
            )

        if choice.is_evidence:
            await run_with_schema_extension(self._host, choice.source.project, toggle_evidence)
            return
        if item.draft is not None:
            session.swap_draft(item.note.id, drafts.move_draft(item.draft, anchor))
        else:
            await session.save_changes(
                [Edit(item.note.id, item.note.record, locator=anchor)], "the move"
            )
        self._end_target_choice(item, "Re-anchored")

    def _end_target_choice(self, item: NoteItem, message: str) -> None:
        self._state.target_choice = None
        self._focus_saved_note(item.key)
        self._view.transcript_view.redraw_rows()
        self._show_status(message)

    async def action_copy(self, kind: str) -> None:
        """Copy the notes if `kind` is "notes", a link if it is "link", or else the text."""
        await self._load_session()
        if kind == "notes":
            confirmation, *warnings = await copy_notes(self.app, self._state)
            self._host.show_warnings(*warnings)
            self._show_status(confirmation)
        else:
            self._show_status(copy_span(self.app, self._state, kind))
        self._view.transcript_view.redraw_rows()

    def _build_anchor(self, span: Span | None) -> Anchor | None:
        """Return the anchor of `span`, or None for None. Raise if its entry is not annotatable."""
        if span is None:
            return None
        self._state.page.transcript.require_annotatable(span.start.entry)
        return Anchor.from_span(self._state.page.transcript, span)

    async def _open_form(self, draft: Draft, *, show_errors: bool = False) -> None:
        """Stop following the transcript's end, and open the form on `draft`."""
        self._view.transcript_view.is_following = False
        session, on_close = await self._load_session(), self._focus_saved_note
        await self._host.open_form(session, draft, on_close, show_errors=show_errors)

    def _focus_saved_note(self, key: str | None) -> None:
        """Clear the selection and focus the note `key`, if given, for the next key to act on."""
        if key is not None:
            self._state.navigator.selection = self._checked_item = None
            self._view.focus_note(key)
