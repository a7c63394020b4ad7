"""A dialog for choosing from a list, with a fuzzy filter."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget

from jp_review.core.matching import filter_fuzzy, fold_text
from jp_review.layout.text.runs import Run
from jp_review.tui.keys import bindings
from jp_review.tui.widgets.canvas import Caption, align_runs
from jp_review.tui.widgets.focus import FocusRetainingScreen
from jp_review.tui.widgets.host import Choice, TextQuestion
from jp_review.tui.widgets.prompt import Prompt
from jp_review.tui.widgets.row_list import RowList


class Picker(ModalScreen[None], FocusRetainingScreen):
    AUTO_FOCUS = ""

    BINDINGS: ClassVar = list(bindings.PICKER)

    def __init__(
        self,
        title: str,
        choices: list[Choice],
        index: int = 0,
        create: Callable[[str], Choice] | None = None,
    ) -> None:
        super().__init__()
        self._create_choice = create
        self._title, self._choices = title, choices
        self._list = RowList[Choice](_render_choice, self._select_choice)
        self._list.can_focus = False
        self._list.set_items(choices, index)
        placeholder = "Type to narrow, or a new name" if create else "Type to narrow"
        self._prompt = Prompt(
            TextQuestion(
                "›",
                self._handle_prompt_close,
                self._filter_choices,
                self._list.action_rows,
                placeholder=placeholder,
            )
        )

    def compose(self) -> Iterator[Widget]:
        self._list.styles.height = len(self._choices) + 1
        yield Vertical(Caption((self._title, "title")), self._prompt, self._list, classes="dialog")

    def on_mount(self) -> None:
        self.set_focus(self._prompt.text_box)

    def on_resize(self) -> None:
        self._list.styles.height = max(2, min(len(self._choices) + 1, self.size.height - 8))

    def _filter_choices(self, text: str) -> None:
        """List the choices that match `text`, exact match first, and offer it as a new name."""
        query = text.strip()
        matches = filter_fuzzy(query, self._choices, _get_choice_name)
        matches = sorted(matches, key=lambda choice: _get_choice_name(choice) != query)
        if self._create_choice and query and query not in map(_get_choice_name, matches):
            # Only a prefix of a name, or of a dot-separated component, outranks the new name.
            prefix = fold_text(f".{query}")
            completions = [
                choice
                for choice in matches
                if choice.matches_prefix and prefix in fold_text(f".{_get_choice_name(choice)}")
            ]
            others = [choice for choice in matches if choice not in completions]
            matches = [*completions, self._create_choice(query), *others]
        self._list.set_items(matches, 0, "Nothing matches.")

    async def action_edit(self) -> None:
        """Close the picker and call the highlighted choice's `on_edit`, if it has one."""
        self._prompt.on_text_area_changed()
        if (choice := self._list.highlighted_item) and choice.on_edit:
            await self.app.pop_screen()
            await choice.on_edit()

    async def _handle_prompt_close(self, text: str | None) -> None:
        await self._select_choice(None if text is None else self._list.highlighted_item)

    async def _select_choice(self, choice: Choice | None) -> None:
        """Close the dialog, and run the callback of `choice` unless it is None."""
        await self.app.pop_screen()
        if choice is not None:
            await choice.on_select()


def _get_choice_name(choice: Choice) -> str:
    return choice.name or "".join(run.text for run in choice.runs)


def _render_choice(choice: Choice, width: int) -> list[list[Run]]:
    return [align_runs(choice.runs, list(choice.right_runs), width)]
