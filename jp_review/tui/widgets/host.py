"""Direct calls from a widget to its screen, for whatever must finish before the next key."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from textual import events

from jp_review.layout.text.runs import Run
from jp_review.services.types import Draft
from jp_review.tui.context import AppContext
from jp_review.tui.notes.session import NoteSession, SessionHost
from jp_review.tui.widgets.bars import Hint


class KeyQuestion(NamedTuple):
    """A question in the footer. The next key goes to `on_answer` instead of its binding."""

    text: str
    hints: list[Hint]
    on_answer: Callable[[events.Key], Awaitable[None]]


class TextQuestion(NamedTuple):
    """A one-line text prompt.

    Attributes:
        prefix: The symbol in front of the input.
        on_close: Called with the text on Enter, or with None on Esc.
        on_change: Called with the text after each edit.
        on_step: Called with -1 or 1 for the keys that move up or down.
        complete: Returns the text to suggest after the given one.
    """

    prefix: str
    on_close: Callable[[str | None], Awaitable[None]]
    on_change: Callable[[str], None] | None = None
    on_step: Callable[[int], None] | None = None
    text: str = ""
    placeholder: str = ""
    complete: Callable[[str], str] | None = None


class Choice(NamedTuple):
    """One row of a picker."""

    runs: list[Run]
    on_select: Callable[[], Awaitable[object]]
    right_runs: Sequence[Run] = ()
    name: str | None = None
    """The text that the filter matches; by default, the text of `runs`."""
    on_edit: Callable[[], Awaitable[object]] | None = None
    matches_prefix: bool = True
    """Whether a prefix of `name` ranks this choice above the one that creates a new name."""


def build_filter_question(
    context: AppContext,
    text: str,
    set_filter: Callable[[str], None],
    on_step: Callable[[int], None],
    placeholder: str = "",
) -> TextQuestion:
    """Return a prompt that calls `set_filter` after each edit, and with "" on Esc."""

    async def handle_close(result: str | None) -> None:
        if result is None:
            set_filter("")

    def complete_term(typed: str) -> str:
        return context.index.complete_term(typed, is_blind=context.is_blind)

    return TextQuestion("/", handle_close, set_filter, on_step, text, placeholder, complete_term)


class Host(SessionHost, Protocol):
    """The part of `ReviewScreen` that widgets and dialogs use."""

    context: AppContext

    @property
    def is_busy(self) -> bool:
        """Whether a form or a question is waiting for the user."""

    @property
    def is_live(self) -> bool:
        """Whether the app is running and the screen is on its stack."""

    def update_bars(self) -> None: ...

    def build_hints(self, *names: str) -> list[Hint]:
        """Return hints for those binding IDs in `names` that the focus chain declares."""

    def dismiss_warnings(self) -> None: ...

    def handle_schema_change(self) -> None:
        """Update whatever depends on `AppContext.chosen_schema`."""

    def prompt_for_key(self, question: KeyQuestion) -> None: ...

    async def prompt_for_text(self, question: TextQuestion) -> None: ...

    async def open_picker(
        self,
        title: str,
        choices: list[Choice],
        index: int = 0,
        *,
        create: Callable[[str], Choice] | None = None,
    ) -> None:
        """Open a picker with row `index` highlighted. `create` builds the choice for a new name."""

    async def open_form(
        self,
        session: NoteSession,
        draft: Draft,
        on_close: Callable[[str | None], None],
        *,
        show_errors: bool = False,
    ) -> None:
        """Open the form on `draft`. `on_close` gets the saved note's or draft's key, or None."""
