"""The base class of screens: title bar, footer, messages, help, undo, and a docked form or prompt.

The form, the prompt and the picker are imported lazily: each uses Textual's `TextArea`, whose
import would delay the first paint.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

from textual import events, on
from textual.actions import parse as parse_action
from textual.binding import Binding
from textual.dom import DOMNode
from textual.widget import Widget

from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.services.drafts import create_draft
from jp_review.services.types import Draft, FileChanges, ProjectSource, Source
from jp_review.tui.context import AppContext
from jp_review.tui.conversation_view.clipboard import copy_resume_command
from jp_review.tui.conversation_view.view import ConversationView
from jp_review.tui.keys.bindings import SECTIONS
from jp_review.tui.notes.session import NoteSession
from jp_review.tui.widgets.bars import Banner, Footer, FooterText, Heading, Hint, TitleBar
from jp_review.tui.widgets.canvas import remove_after_paint
from jp_review.tui.widgets.focus import FocusRetainingScreen
from jp_review.tui.widgets.host import Choice, KeyQuestion, TextQuestion
from jp_review.tui.widgets.messages import (
    ScreenSettled,
    StateChanged,
    StatusMessage,
    WarningMessage,
)
lazy from jp_review.tui.form.form import NoteForm
lazy from jp_review.tui.widgets.help import Help
lazy from jp_review.tui.widgets.picker import Picker
lazy from jp_review.tui.widgets.prompt import Prompt

_WARNING_TIMEOUT_SECONDS = 4.0


class ReviewScreen(FocusRetainingScreen):
    AUTO_FOCUS = ""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.context = context
        self.views: list[ConversationView] = []
        """The views in the body. The screen forwards changes to them and shows their problems."""
        self.title_bar, self.banner, self.footer = TitleBar(), Banner(), Footer()
        self._docked_widget: NoteForm | Prompt | None = None
        self._focus_before_docking: Widget | None = None
        self._key_question: KeyQuestion | None = None
        self._status_message = ""
        self._warnings: list[str] = []
        self._last_warning_time = 0.0

    # Methods for subclasses to override

    def build_body(self) -> Widget:
        """Return the widget to place between the title bar and the banner."""
        raise NotImplementedError

    def build_heading(self) -> Heading:
        raise NotImplementedError

    def list_hints(self) -> list[Hint]:
        """Return the footer's key hints for the current state, most useful first."""
        raise NotImplementedError

    def build_status_runs(self) -> list[Run]:
        """Return the text for the right of the footer, shown when there is no message."""
        match_counter = self.active_view.finder.hit_status if self.views else ""
        return [make_ui_run(match_counter, "badge")] if match_counter else []

    def list_problems(self) -> list[str]:
        """Return the warnings that stay in the banner until their cause is gone."""
        return [*view.list_problems() for view in self.views]

    def get_tip(self) -> str:
        """Return the tip to show in the demo, or an empty string."""
        return ""

    async def wait_until_loaded(self) -> None:
        """Finish the loading that the first paint deferred. Called before each key is handled."""
        if self.views and self.active_view.state.load_error is None:
            await self.active_view.load_full_transcript()

    def handle_file_changes(self, changes: FileChanges) -> None:
        for view in self.views:
            view.handle_file_changes(changes)

    def reload_notes(self) -> None:
        """Reload notes after an undo, a return from another screen, or a toggle of blind mode."""
        for view in self.views:
            view.reload_notes()

    def handle_schema_change(self) -> None:
        """Update whatever depends on `AppContext.chosen_schema`."""

    # Views and their notes

    @property
    def active_view(self) -> ConversationView:
        """The view that has the focus or opened the form or prompt; by default, the first."""
        focused = self._focus_before_docking if self._docked_widget else self.focused
        ancestors = focused.ancestors if focused else []
        return next((view for view in self.views if view in ancestors), self.views[0])

    def _find_view(self, source: Source) -> ConversationView | None:
        return next((view for view in self.views if view.is_showing(source)), None)

    def find_open_session(self, source: Source) -> NoteSession | None:
        """Return the note session of the view that shows `source`, if there is one."""
        view = self._find_view(source)
        return view.state.session if view else None

    async def load_session(self, source: Source) -> NoteSession:
        """Return the note session of the view that shows `source`, or else open a new one."""
        if view := self._find_view(source):
            return await view.load_session()
        return await NoteSession(
            source.copy_without_cache(), self.context.undo_log.record_step, self.show_warnings
        ).load_notes()

    # Title bar, banner and footer

    def compose(self) -> Iterator[Widget]:
        yield from (self.title_bar, self.build_body(), self.banner, self.footer)

    @property
    def is_live(self) -> bool:
        """False once the screen is being removed. Its workers may still run briefly after that."""
        return self.app.is_running and self in self.app.screen_stack

    @on(StateChanged)
    def update_bars(self) -> None:
        """Update the title bar, banner and footer. Each repaints only if it has changed."""
        docked, question = self._docked_widget, self._key_question
        if not (self.is_live and self.footer.is_mounted) or (docked and not docked.is_attached):
            return
        if question is not None:
            hints = [*question.hints, Hint("Esc", "cancel")]
        else:
            hints = self.build_hints(*docked.list_hint_ids()) if docked else self.list_hints()
        self.title_bar.heading = self.build_heading()
        question_text = question.text if question else ""
        self.footer.text = FooterText(
            question_text, tuple(hints), self._status_message, tuple(self.build_status_runs())
        )
        self.banner.warnings = (*self.list_problems(), *self._warnings)
        self.banner.tip = self.get_tip() if self.context.shows_tips and not docked else ""

    def build_hints(self, *names: str) -> list[Hint]:
        """Return hints for the binding IDs `names` that the focused widget or an ancestor has."""
        descriptions = {
            binding.id: binding.description for binding, _ in self._iter_declared_bindings()
        }
        if "back" in descriptions and len(self.app.screen_stack) == 1:
            descriptions["back"] = "quit"
        return [
            Hint(self.context.keymap.get_hint_label(n), descriptions[n])
            for n in names
            if n in descriptions
        ]

    def _iter_declared_bindings(self) -> Iterator[tuple[Binding, DOMNode]]:
        """Yield (binding, node) for the focused widget and its ancestors, innermost first."""
        for node in self.focused.ancestors_with_self if self.focused else ():
            yield from ((b, node) for b in node.BINDINGS if isinstance(b, Binding) and b.id)

    def show_disabled_reason(self, key: events.Key) -> None:
        """Show why the action bound to `key` is disabled, if its node provides a reason."""
        for binding, node in self._iter_declared_bindings():
            if {key.key, key.character} & set(self.context.keymap.get_keys(binding.id or "")):
                namespace, action, parameters = parse_action(binding.action)
                get_reason = getattr(
                    self if namespace == "screen" else node, "get_disabled_reason", None
                )
                if get_reason and (reason := get_reason(action, parameters)):
                    self.show_status(reason)
                    return

    @on(StatusMessage)
    def _show_posted_message(self, message: StatusMessage) -> None:
        self.show_status(message.text)

    @on(WarningMessage)
    def _show_posted_warning(self, message: WarningMessage) -> None:
        self.show_warnings(message.text)

    def show_status(self, message: str) -> None:
        """Show `message` in the footer until the next key."""
        self._status_message = message
        self.update_bars()

    def show_warnings(self, *messages: str) -> None:
        """Show `messages` in the banner. Keys do not clear them until a timeout has passed."""
        if messages:
            self._warnings = list(dict.fromkeys([*self._warnings[-2:], *messages]))
            self._last_warning_time = time.monotonic()
            self.update_bars()

    def dismiss_warnings(self) -> None:
        self._warnings = []

    def prepare_for_key(self) -> KeyQuestion | None:
        """Clear the message and expired warnings. Remove and return the pending key question."""
        if time.monotonic() - self._last_warning_time > _WARNING_TIMEOUT_SECONDS:
            self.dismiss_warnings()
        question = self._key_question
        self._status_message, self._key_question = "", None
        return question

    # The `Host` protocol

    @property
    def is_busy(self) -> bool:
        return bool(self._docked_widget or self._key_question)

    def prompt_for_key(self, question: KeyQuestion) -> None:
        """Send the next key to `question` instead of the bindings."""
        self._key_question = question

    async def prompt_for_text(self, question: TextQuestion) -> None:
        """Dock a prompt, unless a widget is docked. This does not wait for the answer."""

        async def handle_answer(text: str | None) -> None:
            self._remove_docked_widget()
            await question.on_close(text)

        await self._mount_docked_widget(Prompt(question._replace(on_close=handle_answer)))

    async def open_picker(
        self,
        title: str,
        choices: list[Choice],
        index: int = 0,
        *,
        create: Callable[[str], Choice] | None = None,
    ) -> None:
        await self.app.push_screen(Picker(title, choices, index, create))

    async def open_form(
        self,
        session: NoteSession,
        draft: Draft,
        on_close: Callable[[str | None], None],
        *,
        show_errors: bool = False,
    ) -> None:
        """Dock a form that edits `draft`. On close, call `done` with the note's key or None."""

        def handle_close(key: str | None, message: str) -> None:
            self._remove_docked_widget()
            session.notify_change()
            on_close(key)
            self.show_status(message)

        form = NoteForm(self, session, draft, handle_close)
        self.dismiss_warnings()
        await self._mount_docked_widget(form)
        if show_errors:
            form.show_validation_errors()

    async def _mount_docked_widget(self, widget: NoteForm | Prompt) -> None:
        """Mount `widget` above the banner and focus it, unless another is already docked."""
        if self._docked_widget is None:
            self._docked_widget, self._focus_before_docking = widget, self.focused
            await self.mount(widget, before=self.banner)
            widget.focus_initial_field()

    def _remove_docked_widget(self) -> None:
        """Remove the docked widget and restore the previous focus."""
        if (widget := self._docked_widget) is not None:
            self._docked_widget = None
            remove_after_paint(widget)
            previous, focusable = self._focus_before_docking, self.focus_chain
            self.set_focus(previous if previous in focusable else next(iter(focusable), None))

    def on_descendant_focus(self) -> None:
        """Keep the focus in the docked form or prompt when the user clicks elsewhere."""
        docked, focused = self._docked_widget, self.focused
        if docked and docked.is_mounted and focused and docked not in focused.ancestors:
            docked.focus_initial_field()
        self.update_bars()

    def on_screen_suspend(self) -> None:
        self.post_message(ScreenSettled())

    # Actions available on every screen

    async def action_back(self) -> None:
        """Return to the previous screen, with its notes reloaded before the next key; or quit."""
        if len(self.app.screen_stack) > 1:
            await self.app.pop_screen()
            if isinstance(previous_screen := self.app.screen, ReviewScreen):
                previous_screen.reload_notes()
                for view in previous_screen.views:
                    await view.wait_for_current_notes()
        else:
            self.app.exit()

    async def action_undo(self, step: int) -> None:
        try:
            self.show_status(await self.context.undo_log.apply_step(step, self))
        finally:
            self.reload_notes()

    async def action_annotate_project(self) -> None:
        """Open the form on a note about the project, resuming the last new draft."""
        session = await self.load_session(ProjectSource(self.context.project))
        new_note_drafts = [draft for draft in session.drafts.values() if draft.base is None]
        schema = self.context.resolve_default_schema(session.source.project)
        draft = (
            new_note_drafts[-1] if new_note_drafts else create_draft(schema, None, session.author)
        )
        await self.open_form(session, draft, lambda _: self.reload_notes())

    async def action_copy_resume_command(self) -> None:
        self.show_status(await copy_resume_command(self.app, self.active_view.state))

    async def action_help(self) -> None:
        bindings = [binding for binding, _ in self._iter_declared_bindings()]
        await self.app.push_screen(Help(self.context.keymap, bindings))

    async def action_palette(self) -> None:
        """Open a picker of the commands whose bindings are currently active."""
        active = {entry.binding.id: entry for entry in self.active_bindings.values()}
        names = dict.fromkeys(binding.id or "" for group in SECTIONS.values() for binding in group)

        def build_choice(name: str) -> Choice:
            binding, node = active[name].binding, active[name].node
            keys = make_ui_run(" ".join(self.context.keymap.get_labels(name)), "key")
            run = partial(self.app.run_action, binding.action, node)
            return Choice([make_ui_run(binding.tooltip)], run, [keys])

        await self.open_picker(
            "Commands", [build_choice(n) for n in names if n in active and n != "palette"]
        )
