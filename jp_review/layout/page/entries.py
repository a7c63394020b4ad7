"""The layout of one entry: a header part and one part for each field."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import PurePosixPath

from msgspec import Struct

from jp_review.core.exact_json import Json, dumps
from jp_review.core.pointers import iter_leaves
from jp_review.core.text import format_single_line
from jp_review.layout.page.attribute_tree import build_tree_label
from jp_review.layout.page.fields import EntryPart, FieldRows, FixedRows
from jp_review.layout.page.folds import MESSAGE_KINDS, Fold
from jp_review.layout.page.headers import build_group_header, build_header
from jp_review.layout.text.diff_styles import DiffCounterpart
from jp_review.layout.text.highlighting import Highlighter
from jp_review.layout.text.runs import Row, Run, make_ui_run, sum_widths, truncate_runs
from jp_review.transcript.edits import PATCH_PATTERN, iter_replacement_pointers
from jp_review.transcript.entries import PROSE_FIELDS, extract_content, format_field_name
from jp_review.transcript.spans import Point
from jp_review.transcript.steps import ToolStep, get_step_file
from jp_review.transcript.transcript import Transcript

_INDENT = make_ui_run("  ")


def detect_field_language(transcript: Transcript, entry: int, pointer: str) -> str:
    """Return the `Document` language for the field of `entry` at `pointer`."""
    kind = transcript.kinds[entry]
    argument = transcript.get_text(entry, pointer) if kind == "call" else ""
    if PATCH_PATTERN.search(argument):
        return "patch"
    if "\n" in argument:
        return (
            PurePosixPath(get_step_file(transcript, entry) or "").suffix.removeprefix(".").lower()
        )
    return "markdown" if pointer in PROSE_FIELDS and kind not in ("result", "context") else "output"


class LayoutKey(Struct, frozen=True):
    """The inputs of an entry's layout other than the entry itself; its cache key."""

    fold: Fold
    width: int
    badge: str
    is_new: bool
    follows_open: bool
    spare_width: int = 0
    grouped_calls: tuple[int, ...] = ()
    """The calls that are collapsed into this row, if there are several."""
    shows_tool_name: bool = False
    differing_pointers: frozenset[str] = frozenset()


class EntryLayout:
    """The parts of one entry, built lazily because a configuration entry has thousands."""

    def __init__(
        self, transcript: Transcript, entry: int, key: LayoutKey, highlighter: Highlighter
    ) -> None:
        self.key = key
        self._transcript, self._entry, self._highlighter = transcript, entry, highlighter
        self._kind = transcript.kinds[entry]
        self._leaves: list[tuple[str, Json]] = []
        if key.fold != "folded":
            value = transcript.decode_entry(entry).value
            if key.fold != "raw":
                value = extract_content(value, with_name=key.shows_tool_name)
            self._leaves = [(pointer, leaf) for pointer, leaf in iter_leaves(value) if pointer]
        self.part_indexes = {
            pointer: index
            for index, (pointer, value) in enumerate(self._leaves, 1)
            if value and pointer in transcript.decode_entry(entry).strings
        }
        """The part index of each field whose text is displayed, by pointer."""
        self._parts: dict[int, EntryPart] = {}

    def __len__(self) -> int:
        return 1 + len(self._leaves)

    def __getitem__(self, index: int) -> EntryPart:
        if index not in self._parts:
            self._parts[index] = self._build_part(index)
        return self._parts[index]

    def get_pointer(self, part: int) -> str | None:
        """Return the pointer of the field that `part` shows, or None for part 0, the header."""
        return self._leaves[part - 1][0] if part else None

    def get_field(self, pointer: str | None) -> FieldRows | None:
        """Return the rows of the text field at `pointer`, or None if there are none."""
        part = self[self.part_indexes[pointer]] if pointer in self.part_indexes else None
        return part if isinstance(part, FieldRows) else None

    def _build_part(self, index: int) -> EntryPart:
        """Build the header for `index` 0, and the rows of one field for any other."""
        if index == 0:
            return self._build_header()
        if self._kind == "attributes" and self.key.fold != "raw":
            previous_pointer = self.get_pointer(index - 1) or ""
            return self._build_attribute_part(*self._leaves[index - 1], previous_pointer)
        return self._build_field_part(*self._leaves[index - 1])

    def _build_header(self) -> FixedRows:
        key, entry = self.key, self._entry
        if key.grouped_calls:
            runs = build_group_header(self._transcript, key.grouped_calls, key.width)
        else:
            width = key.width + (key.spare_width if self._kind == "call" else 0)
            runs = build_header(self._transcript, entry, key.fold, width, key.badge)
        # The cursor skips the header of a message that has text.
        is_stop = self._kind not in MESSAGE_KINDS or not self.part_indexes
        return FixedRows(
            *self._iter_spacer_rows(), Row(entry, runs, Point(entry) if is_stop else None)
        )

    def _iter_spacer_rows(self) -> Iterator[Row]:
        """Yield the blank row and the "new since" rule above the header, each if it applies."""
        entry, key = self._entry, self.key
        is_compact = key.fold == "folded" and self._kind not in (*MESSAGE_KINDS, "turn")
        if entry == 0 or key.follows_open or not is_compact:
            yield Row(entry, [], is_spacer=True)
        if self.key.is_new:
            rule = make_ui_run("━━ new since you were here ".ljust(self.key.width, "━"), "new")
            yield Row(entry, truncate_runs([rule], self.key.width), is_spacer=True)

    def _build_field_part(self, pointer: str, value: Json) -> EntryPart:
        key, entry = self.key, self._entry
        is_body = key.fold != "raw" and pointer in PROSE_FIELDS
        name = format_single_line(pointer if key.fold == "raw" else format_field_name(pointer))
        is_differing = pointer in key.differing_pointers
        name_run = make_ui_run(f"{name}  ", "differs.label" if is_differing else "label")
        label = truncate_runs([_INDENT, name_run], key.width)
        if pointer not in self.part_indexes:
            role = "differs" if is_differing else "code.number"
            return FixedRows(self._build_literal_row(label, value, role))
        if key.fold != "raw" and (step_field := self._build_step_field(pointer, value, label)):
            return step_field
        is_message = is_body and self._kind in MESSAGE_KINDS
        is_short = "\n" not in value and sum_widths(label) < key.width // 3
        lead = () if is_message else (_INDENT,) if is_body else (_INDENT, _INDENT)
        return FieldRows(
            Point(entry, pointer),
            value,
            "raw" if key.fold == "raw" else detect_field_language(self._transcript, entry, pointer),
            width=key.width,
            highlighter=self._highlighter,
            lead=tuple(label) if is_short and not is_body else lead,
            label_rows=() if is_short or is_body else [label],
            base="reasoning" if self._kind == "reasoning" else "",
            may_clamp=key.fold == "clamped",
            spare=key.spare_width,
        )

    def _build_literal_row(self, label: list[Run], value: Json, role: str = "code.number") -> Row:
        """Return the row of a `value` that has no text to select, such as a number."""
        literal = make_ui_run(format_single_line(dumps(value).decode()), role)
        return Row(self._entry, truncate_runs([*label, literal], self.key.width))

    def _build_attribute_part(self, pointer: str, value: Json, previous_pointer: str) -> EntryPart:
        entry, width = self._entry, self.key.width
        parent_rows, key_runs, indent = build_tree_label(
            self._transcript.decode_entry(entry).value, pointer, previous_pointer, width
        )
        if pointer not in self.part_indexes:
            rows = (Row(entry, runs) for runs in parent_rows)
            return FixedRows(*rows, self._build_literal_row(key_runs, value))
        key_width = sum_widths(key_runs)
        is_inline = key_width <= indent.width or (
            "\n" not in value and (key_width < width // 4 or key_width + len(value) < width)
        )
        return FieldRows(
            Point(entry, pointer),
            value,
            "output",
            width=width,
            highlighter=self._highlighter,
            lead=tuple(key_runs) if is_inline else (indent,),
            label_rows=parent_rows if is_inline else [*parent_rows, key_runs],
        )

    def _build_step_field(self, pointer: str, text: str, label: list[Run]) -> FieldRows | None:
        """Return the rows of a command or of one side of an edit; None for any other field."""
        if self._kind != "call":
            return None
        step = self._step
        make_rows = partial(
            FieldRows,
            Point(self._entry, pointer),
            text,
            width=self.key.width,
            highlighter=self._highlighter,
        )
        if text == step.command and not step.edits:
            return make_rows("bash", lead=(_INDENT, make_ui_run("$ ", "tool")))
        if (comparison := self._comparisons.get(pointer)) is None:
            return None
        # If the call has several edits, label the removed side of each.
        edit_count = sum(other.side == "removed" for other in self._comparisons.values())
        has_label = edit_count > 1 and comparison.side == "removed"
        label_rows = [label] if has_label else []
        return make_rows("", lead=(_INDENT,), label_rows=label_rows, comparison=comparison)

    @cached_property
    def _step(self) -> ToolStep:
        return ToolStep(self._transcript, self._entry)

    @cached_property
    def _comparisons(self) -> dict[str, DiffCounterpart]:
        """The text to diff each edit argument of the call against, by pointer."""
        step, arguments = self._step, self._transcript.decode_entry(self._entry).content
        comparisons = {}
        for old, new in iter_replacement_pointers(step.tool, arguments):
            comparisons[old] = DiffCounterpart("removed", arguments[new])
            comparisons[new] = DiffCounterpart("added", arguments[old])
        if (
            content_pointer := f"/arguments/{step.tool.content_argument}"
        ) in arguments and step.edits:
            comparisons[content_pointer] = DiffCounterpart("added", step.edits[0].old_content or "")
        return comparisons
