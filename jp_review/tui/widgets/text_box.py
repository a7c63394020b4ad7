"""The text input of prompts and of the form."""

from dataclasses import replace
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult

from jp_review.core.text import escape_control_characters


class TextBox(TextArea):
    """A `TextArea` that escapes control characters in both initial and inserted text."""

    # Priority bindings, like the app's: otherwise Backspace is handled before earlier characters.
    BINDINGS: ClassVar = [
        replace(binding, priority=True)
        for binding in TextArea.BINDINGS
        if isinstance(binding, Binding)
    ]

    def __init__(self, text: str = "", *, placeholder: str = "", one_line: bool = False) -> None:
        super().__init__(
            escape_control_characters(text),
            compact=True,
            soft_wrap=not one_line,
            highlight_cursor_line=False,
            placeholder=Content(escape_control_characters(placeholder)),
        )
        self.cursor_blink = False
        self.is_one_line = one_line

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Until the next layout, the mouse can still be over a box that has been removed.
        # `TextArea` raises `ValueError` when it wraps its placeholder to a width of 0.
        if not self.is_attached or self.content_size.width < 1:
            return [Strip.blank(crop.width)] * crop.height
        return super().render_lines(crop)

    def edit(self, edit: Edit) -> EditResult:
        # A terminal pastes line breaks as carriage returns.
        text = edit.text.replace("\r\n", "\n").replace("\r", "\n")
        edit.text = escape_control_characters(text.replace("\n", " ") if self.is_one_line else text)
        return super().edit(edit)
