"""The widget that shows a `TextQuestion`."""

from collections.abc import Iterator
from typing import ClassVar

from textual.containers import Horizontal
from textual.widget import Widget

from jp_review.core.text import escape_control_characters
from jp_review.tui.keys import bindings
from jp_review.tui.widgets.canvas import Caption
from jp_review.tui.widgets.host import TextQuestion
from jp_review.tui.widgets.text_box import TextBox


class Prompt(Horizontal):
    BINDINGS: ClassVar = list(bindings.PROMPT)

    def __init__(self, question: TextQuestion) -> None:
        super().__init__()
        self._question, self._reported_text = question, question.text
        self.text_box = TextBox(question.text, placeholder=question.placeholder, one_line=True)

    def compose(self) -> Iterator[Widget]:
        yield Caption((self._question.prefix, "key"))
        yield self.text_box

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.display

    def focus_initial_field(self) -> None:
        self.screen.set_focus(self.text_box)

    def list_hint_ids(self) -> list[str]:
        return [
            "prompt_accept",
            *["prompt_complete"] * bool(self.text_box.suggestion),
            "prompt_cancel",
        ]

    def on_text_area_changed(self) -> None:
        """Report new text to `on_change`, once, and update the suggestion."""
        if self._question.on_change and self.display and self.text_box.text != self._reported_text:
            self._reported_text = self.text_box.text
            self._question.on_change(self._reported_text)
            if self._question.complete and self.text_box.cursor_at_end_of_text:
                self.text_box.suggestion = escape_control_characters(
                    self._question.complete(self._reported_text)
                ).replace("\n", " ")

    def on_text_area_selection_changed(self) -> None:
        if not self.text_box.cursor_at_end_of_text:
            self.text_box.suggestion = ""

    def action_complete(self) -> None:
        self.on_text_area_changed()
        self.text_box.insert(self.text_box.suggestion)

    def action_step(self, step: int) -> None:
        """Report any pending edit, then pass `step` to the question's `on_step`."""
        # The `TextArea.Changed` message for the last key may still be queued.
        self.on_text_area_changed()
        if self._question.on_step:
            self._question.on_step(step)

    async def action_accept(self) -> None:
        self.on_text_area_changed()
        await self._question.on_close(self.text_box.text)

    async def action_cancel(self) -> None:
        await self._question.on_close(None)
