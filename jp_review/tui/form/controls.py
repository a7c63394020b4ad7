"""The form's controls. An unedited control returns exactly its initial value."""

from typing import ClassVar

from textual import events
from textual.message import Message

from jp_review.core.exact_json import Json
from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Run, make_ui_run, sum_widths, truncate_runs
from jp_review.schemas.fields import SchemaField
from jp_review.tui.form.text_values import (
    ABSENT,
    JSON_CODEC,
    TEXT_CODECS,
    TextCodec,
    get_placeholder,
)
from jp_review.tui.keys import bindings
from jp_review.tui.keys.keymap import Keymap
from jp_review.tui.widgets.canvas import Canvas, CanvasLine
from jp_review.tui.widgets.text_box import TextBox


def _is_empty(field: SchemaField, stored: Json) -> bool:
    return stored is ABSENT or (stored is None and field.nullable)


def _get_empty_value(field: SchemaField) -> Json:
    """Return the value of an empty control: None or [] if `field` requires it, else ABSENT."""
    if field.required and field.nullable:
        return None
    return [] if field.required and field.is_list else ABSENT


class TextControl(TextBox):
    def __init__(self, field: SchemaField, stored: Json, notation: TextCodec) -> None:
        super().__init__(
            "" if _is_empty(field, stored) else notation.encode(stored),
            placeholder=get_placeholder(field, notation),
            one_line=notation is TEXT_CODECS["number"],
        )
        self._field, self._stored, self._notation = field, stored, notation
        self._initial_text = self.text

    def get_value(self) -> Json:
        """Return the parsed text. Raises `InvalidInputError` if it cannot be parsed."""
        if self.text == self._initial_text and self._stored is not ABSENT:
            return self._stored
        if self.text.strip():
            return self._notation.decode(self.text)
        return _get_empty_value(self._field)

    @property
    def is_empty(self) -> bool:
        return not self.text.strip()


class Options(Canvas, can_focus=True):
    """A single-choice or multiple-choice control."""

    BINDINGS: ClassVar = list(bindings.OPTIONS)

    class Changed(Message):
        pass

    def __init__(self, field: SchemaField, stored: Json, keymap: Keymap) -> None:
        super().__init__()
        self._keymap = keymap
        self._field, self._stored = field, stored
        self._is_multiple = field.control == "choices"
        values = [] if _is_empty(field, stored) else stored if self._is_multiple else [stored]
        self._picked = [
            index for value in values if (index := field.find_option_index(value)) is not None
        ]
        self._initial_picked = list(self._picked)
        self._cursor = self._picked[0] if self._picked else 0
        self._click_regions: list[tuple[int, range]] = []

    def get_value(self) -> Json:
        """Return the picked value or values; if unchanged, exactly the stored value."""
        if self._picked == self._initial_picked and self._stored is not ABSENT:
            return self._stored
        values = [self._field.options[index].value for index in sorted(self._picked)]
        if not values:
            return _get_empty_value(self._field)
        return values if self._is_multiple else values[0]

    @property
    def is_empty(self) -> bool:
        return not self._picked

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        """Wrap the options to `width`, and record their regions for `on_click`."""
        rows: list[list[Run]] = [[]]
        self._click_regions = []
        digits = {position: digit for digit, position in self._field.indexes_by_digit.items()}
        for index, option in enumerate(self._field.options):
            is_picked = index in self._picked
            mark = ("☐☑" if self._is_multiple else "○●")[is_picked]
            role = "picked" if is_picked else ""
            role += " link" if self.has_focus and index == self._cursor and not is_picked else ""
            digit = (
                self._keymap.get_label(f"option_{digits[index]}") + " " if index in digits else ""
            )
            runs = [make_ui_run(digit, "key" if self.has_focus else "marker")]
            runs = truncate_runs(
                [
                    *runs,
                    make_ui_run(f"{mark} {format_single_line(option.title, 60)}", role),
                    make_ui_run("   "),
                ],
                width,
            )
            if rows[-1] and sum_widths(rows[-1] + runs) > width:
                rows.append([])
            self._click_regions.append(
                (len(rows) - 1, range(sum_widths(rows[-1]), sum_widths(rows[-1] + runs)))
            )
            rows[-1] += runs
        return [CanvasLine(runs) for runs in rows]

    def action_pick(self, number: int) -> None:
        """Pick the option of the digit `number`. In a multiple choice, toggle it."""
        if number in self._field.indexes_by_digit:
            self._cursor = self._field.indexes_by_digit[number]
            self._set_picked(not self._is_multiple or self._cursor not in self._picked)

    def action_toggle_option(self) -> None:
        self._set_picked(self._cursor not in self._picked)

    def action_step(self, step: int) -> None:
        """Move by `step` options, wrapping. A single choice also picks the option."""
        if self._picked or self._is_multiple:
            self._cursor = (self._cursor + step) % len(self._field.options)
        if not self._is_multiple:
            self._set_picked(True)
        self.invalidate_lines()

    def _set_picked(self, is_picked: bool) -> None:
        """Pick or clear the option at the cursor."""
        others = [index for index in self._picked if index != self._cursor and self._is_multiple]
        self._picked = [*others, self._cursor] if is_picked else others
        self.invalidate_lines()
        self.post_message(self.Changed())

    def on_click(self, event: events.Click) -> None:
        for index, (row, columns) in enumerate(self._click_regions):
            if row == event.y and event.x in columns:
                self._cursor = index
                self.action_toggle_option()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.invalidate_lines()


FieldControl = TextControl | Options


def create_control(field: SchemaField, stored: Json, keymap: Keymap) -> FieldControl:
    """Return the control for `field`, or a JSON text box if that cannot represent `stored`."""
    if field.options:
        values = stored if field.control == "choices" else [stored]
        if _is_empty(field, stored) or (
            isinstance(values, list)
            and all(field.find_option_index(value) is not None for value in values)
        ):
            return Options(field, stored, keymap)
    notation = TEXT_CODECS.get(field.control, JSON_CODEC)
    return TextControl(
        field,
        stored,
        notation if _is_empty(field, stored) or notation.can_encode(stored) else JSON_CODEC,
    )
