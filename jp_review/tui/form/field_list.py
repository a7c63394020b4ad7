"""The form rows for a schema's fields, and the assembly of their values into note data."""

from collections.abc import Iterator

from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.widget import Widget

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.text import format_single_line
from jp_review.schemas.fields import SchemaField
from jp_review.schemas.schema import EVIDENCE_FIELD, Schema, Violation
from jp_review.tui.form.controls import FieldControl, TextControl, create_control
from jp_review.tui.form.text_values import ABSENT
from jp_review.tui.keys.keymap import Keymap
from jp_review.tui.widgets.canvas import Caption

FieldPath = tuple[str, ...]

_MAX_LABEL_WIDTH = 22


class FieldRow(HorizontalGroup):
    """A label and a control, with the field's description or its error underneath."""

    def __init__(self, field: SchemaField, path: FieldPath, control: FieldControl) -> None:
        super().__init__()
        self.field, self.path = field, path
        self.control = control
        self.label = _create_label(field, path)
        self.error = ""
        self._help = Caption(limit=3)
        self.show_error("")

    def compose(self) -> Iterator[Widget]:
        yield self.label
        yield VerticalGroup(self.control, self._help)

    def show_error(self, error: str) -> None:
        """Store and show `error`. An empty one shows the field's description instead."""
        self.error = error
        description = format_single_line(str(self.field.rules.get("description", "")), 300)
        self._help.set_pieces((f"✗ {error}", "removed") if error else (description, "faint"))


def _create_label(field: SchemaField, path: FieldPath) -> Caption:
    indent = "  " * max(0, len(path) - 1)
    mark = " *" if field.required else ""
    role = "title" if field.control == "group" else "muted"
    return Caption(
        (indent + format_single_line(field.title, 60), role),
        (mark, "warning"),
        limit=2,
        classes="label",
    )


class FieldList(VerticalScroll, can_focus=False, inherit_bindings=False):
    """The rows of a form. Keys that the schema lacks get JSON boxes, so that none is dropped."""

    def __init__(
        self, schema: Schema, data: Json, unreadable: dict[str, str], keymap: Keymap
    ) -> None:
        super().__init__()
        self._data, self._keymap = data, keymap
        self._rows: dict[FieldPath, FieldRow] = {}
        self._groups: dict[FieldPath, SchemaField] = {}
        if schema.fields and isinstance(data, dict):
            # Evidence is edited in the transcript, so the form passes it through unchanged.
            excluded_keys = {EVIDENCE_FIELD} if schema.supports_field(EVIDENCE_FIELD) else set()
            fields = [field for field in schema.fields if field.key not in excluded_keys]
            editable = {key: value for key, value in data.items() if key not in excluded_keys}
            self._widgets = list(self._build_widgets(fields, (), editable))
        else:
            self._widgets = [
                self._add_row(SchemaField("data", "json", {"title": "Data"}, True), (), data)
            ]
        for row in self.rows:
            text = unreadable.get("/".join(row.path))
            if text and isinstance(row.control, TextControl):
                row.control.text = text
        width = max(sum(len(text) for text, _ in row.label.pieces) for row in self.rows)
        for row in self.rows:
            row.label.styles.width = min(width, _MAX_LABEL_WIDTH) + 2

    @property
    def rows(self) -> list[FieldRow]:
        return list(self._rows.values())

    @property
    def tab_order(self) -> list[FieldRow]:
        """The rows that Tab visits, which exclude a prefilled author field."""
        rows = [row for row in self.rows if row.control.is_empty or not row.field.is_author]
        return rows or self.rows

    def find_initial_row(self) -> FieldRow:
        """Return the first empty required row, else the first text row, else the first row."""
        rows = self.tab_order
        missing = [row for row in rows if self._is_required(row) and row.control.is_empty]
        texts = [row for row in rows if row.field.control == "text"]
        return (missing or texts or rows)[0]

    def _is_required(self, row: FieldRow) -> bool:
        """Return whether the field of `row` and all its enclosing groups are required."""
        groups = (self._groups[row.path[:depth]] for depth in range(1, len(row.path)))
        return row.field.required and all(group.required for group in groups)

    def compose(self) -> Iterator[Widget]:
        yield from self._widgets

    def _add_row(self, field: SchemaField, path: FieldPath, stored: Json) -> FieldRow:
        self._rows[path] = FieldRow(field, path, create_control(field, stored, self._keymap))
        return self._rows[path]

    def _build_widgets(
        self, fields: list[SchemaField], path: FieldPath, data: dict[str, Json]
    ) -> Iterator[Widget]:
        """Yield and register the rows of `fields`, then JSON rows for other keys of `data`."""
        known_keys = {field.key for field in fields}
        for field in [
            *fields,
            *(SchemaField(key, "json", {}) for key in data if key not in known_keys),
        ]:
            field_path, stored = (*path, field.key), data.get(field.key, ABSENT)
            is_empty = stored is ABSENT or (stored is None and field.nullable)
            if field.control == "group" and (is_empty or isinstance(stored, dict)):
                self._groups[field_path] = field
                yield _create_label(field, field_path)
                yield from self._build_widgets(
                    list(field.children), field_path, {} if is_empty else stored
                )
            else:
                yield self._add_row(field, field_path, stored)

    def read_data(self) -> tuple[Json, dict[FieldPath, str]]:
        """Return the form's data, and the error message of each field that cannot be parsed."""
        values: dict[FieldPath, Json] = {}
        errors: dict[FieldPath, str] = {}
        for path, row in self._rows.items():
            try:
                values[path] = row.control.get_value()
            except InvalidInputError as error:
                errors[path] = error.message
        if () in self._rows:
            data = values.get((), self._data)
            return data if data is not ABSENT else {}, errors
        return self._assemble_object((), self._data, values), errors

    def _assemble_object(
        self, path: FieldPath, stored: dict[str, Json], values: dict[FieldPath, Json]
    ) -> dict[str, Json]:
        """Return `stored` updated with the `values` under `path`, preserving the key order."""
        data = dict(stored)
        for field_path in (*self._rows, *self._groups):
            if field_path[:-1] != path:
                continue
            key = field_path[-1]
            value = values.get(field_path, ABSENT)
            if field_path in self._groups:
                value = self._get_group_value(field_path, stored.get(key, ABSENT), values)
            if value is ABSENT:
                data.pop(key, None)
            else:
                data[key] = value
        return data

    def _get_group_value(
        self, path: FieldPath, stored: Json, values: dict[FieldPath, Json]
    ) -> Json:
        """Return the object at `path`; or None or ABSENT, as its field allows, if it is empty."""
        field = self._groups[path]
        value = self._assemble_object(path, stored if isinstance(stored, dict) else {}, values)
        rows = (row for field_path, row in self._rows.items() if field_path[: len(path)] == path)
        if value == stored or not all(row.control.is_empty for row in rows):
            return value
        if stored is None or (field.required and field.nullable):
            return None
        return value if field.required else ABSENT

    def get_unparsed_texts(self, errors: dict[FieldPath, str]) -> dict[str, str]:
        """Return the text of each box in `errors`, keyed by its slash-separated path."""
        boxes = {"/".join(path): self._rows[path].control for path in errors}
        return {name: box.text for name, box in boxes.items() if isinstance(box, TextControl)}

    def show_errors(self, violations: list[Violation]) -> list[Violation]:
        """Show each of `violations` at its field, and return those that have no field."""
        errors: dict[FieldPath, str] = {}
        unassigned = []
        for violation in violations:
            path = violation.path
            prefixes = (path[:depth] for depth in range(len(path), -1, -1))
            row_path = next((prefix for prefix in prefixes if prefix in self._rows), None)
            if row_path is None:
                unassigned.append(violation)
            else:
                message = violation.message if row_path == path else str(violation)
                errors.setdefault(row_path, message)
        for path, row in self._rows.items():
            row.show_error(errors.get(path, ""))
        return unassigned
