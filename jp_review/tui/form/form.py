"""The note form: its key bindings, validation and life cycle."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import ClassVar

from textual import on
from textual.containers import VerticalGroup
from textual.timer import Timer
from textual.widget import Widget

from jp_review.core import exact_json
from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.text import format_single_line
from jp_review.notes.conversation_state import describe_subject
from jp_review.schemas.schema import Schema, Violation
from jp_review.services import drafts
from jp_review.services.types import Draft
from jp_review.tui.form.controls import Options, TextControl
from jp_review.tui.form.draft_editor import DraftEditor
from jp_review.tui.form.external_editor import run_external_editor
from jp_review.tui.form.field_list import FieldList
from jp_review.tui.form.schema_picker import pick_schema
from jp_review.tui.keys import bindings
from jp_review.tui.notes.items import make_item_key
from jp_review.tui.notes.session import NoteSession, SaveDeferredError
from jp_review.tui.widgets.canvas import Caption, remove_after_paint
from jp_review.tui.widgets.host import Host
from jp_review.tui.widgets.messages import WarningMessage

_AUTOSAVE_DELAY_SECONDS = 0.25


class NoteForm(VerticalGroup):
    """Edits `draft`. `closed` receives a status message after the note's or draft's key, if any."""

    BINDINGS: ClassVar = list(bindings.FORM)

    def __init__(
        self,
        host: Host,
        session: NoteSession,
        draft: Draft,
        closed: Callable[[str | None, str], None],
    ) -> None:
        super().__init__()
        self._host, self._session, self._closed_callback = host, session, closed
        self._keymap = host.context.keymap
        self._schema = session.review.schemas.get_by_id(draft.schema_id)
        self._fields = FieldList(
            self._schema, exact_json.loads(draft.data), draft.unreadable, self._keymap
        )
        self._editor = DraftEditor(session, draft)
        self._update_draft()
        self._editor.set_baseline()
        self._heading, self._error = Caption(limit=1, classes="heading"), Caption(limit=3)
        self._retained_values: dict[str, Json] = {}
        self._timer: Timer | None = None
        self._is_closed = False

    def compose(self) -> Iterator[Widget]:
        self._show_heading()
        yield from (self._heading, self._fields, self._error)

    def _show_heading(self) -> None:
        draft, review = self._editor.draft, self._session.review
        note = drafts.convert_to_note(draft, review)
        verb = "Draft" if self._editor.is_resumed else "Edit note" if draft.base else "New note"
        subject = (
            f"“{format_single_line(note.quote)}”"
            if note.quote
            else describe_subject(note, review.transcript)
        )
        self._heading.set_pieces(
            (verb, "title"),
            (f" · {format_single_line(self._schema.name)} · ", "muted"),
            (subject or f"the whole {note.scope}", "quote"),
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # A click can still focus the form between closing and removal.
        return not self._is_closed

    def list_hint_ids(self) -> list[str]:
        is_on_options = isinstance(self.screen.focused, Options)
        hints = ["option_1", "toggle_option"] if is_on_options else ["form_newline", "form_editor"]
        return ["form_save", "form_next", *hints, "form_schema", "form_leave"]

    def focus_initial_field(self) -> None:
        self.screen.set_focus(self._fields.find_initial_row().control)

    def show_validation_errors(self) -> bool:
        """Show the errors, focus the first invalid field, and return whether there are any."""
        is_valid = self._validate_fields()
        if invalid_row := next((row for row in self._fields.rows if row.error), None):
            self.screen.set_focus(invalid_row.control)
        return not is_valid

    def action_step(self, step: int) -> None:
        """Focus the next (`step` = 1) or previous (-1) field, wrapping."""
        controls: list[Widget | None] = [row.control for row in self._fields.tab_order]
        index = controls.index(self.screen.focused) if self.screen.focused in controls else -step
        self.screen.set_focus(controls[(index + step) % len(controls)])

    def action_newline(self) -> None:
        box = self.screen.focused
        if isinstance(box, TextControl) and not box.is_one_line:
            box.replace("\n", *box.selection, maintain_selection_offset=False)

    def action_editor(self) -> None:
        """Save the draft, then edit the focused text field in the external editor."""
        if isinstance(box := self.screen.focused, TextControl):
            self._save_draft()
            if (text := run_external_editor(self.app, box.text)) is not None:
                box.replace(text, (0, 0), box.document.end, maintain_selection_offset=False)

    async def action_schema(self) -> None:
        project = self._session.source.project
        await pick_schema(self.app, self._host, project, self._schema.name, self._switch_schema)

    async def _switch_schema(self, schema: Schema) -> None:
        """Rebuild the form for `schema`, retaining the values of fields that it lacks."""
        data, errors = self._fields.read_data()
        for field in self._schema.fields:
            self._retained_values.pop(field.key, None)
        self._retained_values |= data if isinstance(data, dict) else {}
        if schema.fields:
            retained, keys = self._retained_values, (field.key for field in schema.fields)
            shared = {key: retained[key] for key in keys if key in retained}
            data = schema.with_author(schema.build_default_data() | shared, self._session.author)
        old, self._schema = self._fields, schema
        self._fields = FieldList(schema, data, old.get_unparsed_texts(errors), self._keymap)
        await self.mount(self._fields, after=old)
        self.focus_initial_field()
        remove_after_paint(old)
        self._show_heading()
        self._handle_change()

    @on(TextControl.Changed)
    @on(Options.Changed)
    def _handle_change(self) -> None:
        """Schedule an autosave of the draft, and validate again if an error is shown."""
        if self._timer is None:
            self._timer = self.set_timer(_AUTOSAVE_DELAY_SECONDS, self._save_draft)
        if any(row.error for row in self._fields.rows):
            self._validate_fields()

    def _update_draft(self) -> None:
        """Copy the fields into the draft in memory."""
        data, errors = self._fields.read_data()
        text = exact_json.dumps(data).decode()
        self._editor.update_draft(self._schema.id, text, self._fields.get_unparsed_texts(errors))

    def _save_draft(self) -> bool:
        """Save the draft if it has changes, and return whether it is retained."""
        self._timer = None
        if self._is_closed:
            return False
        self._update_draft()
        try:
            return self._editor.persist_draft()
        except ReviewError as error:
            self.post_message(WarningMessage(str(error)))
            return True

    def on_unmount(self) -> None:
        """Store the draft if the form is removed while open, as on quitting."""
        # The app is exiting while the form is open.
        if not self._is_closed:
            self._update_draft()
            with suppress(ReviewError):
                self._editor.persist_draft()

    def _validate_fields(self) -> bool:
        """Show the current errors, and return whether the data is valid."""
        data, errors = self._fields.read_data()
        violations = [Violation(path, message) for path, message in errors.items()]
        unassigned = self._fields.show_errors(violations + self._schema.list_violations(data))
        texts = (str(error) if error.path else f"The note {error.message}" for error in unassigned)
        self._error.set_pieces(*((f"✗ {text}  ", "removed") for text in texts))
        return not unassigned and not any(row.error for row in self._fields.rows)

    async def action_save(self) -> None:
        """Save the note, discard its draft and close. An error keeps the form open."""
        self._update_draft()
        try:
            if drafts.has_changes(self._editor.draft) and self.show_validation_errors():
                return
            has_changed = await self._editor.save_note()
        except SaveDeferredError:
            self.action_leave()
            raise
        except ReviewError as error:
            self._error.set_pieces((f"✗ Not saved. {error.message} {error.hint}", "removed"))
            self._save_draft()
            return
        self._is_closed = True
        self._session.discard_draft(self._editor.draft.id)
        self._closed_callback(
            make_item_key(self._editor.draft.id), "Saved" if has_changed else "No change"
        )

    def action_leave(self) -> None:
        """Close without saving the note, and keep any changes as a draft."""
        is_kept, self._is_closed = self._save_draft(), True
        key = make_item_key(self._editor.draft.id, is_draft=True) if is_kept else None
        self._closed_callback(key, "Draft kept" if is_kept else "")
