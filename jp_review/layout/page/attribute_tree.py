"""Lays out the keys of an attributes entry as an indented tree, in the style of YAML."""

from typing import NamedTuple

from jp_review.core.exact_json import Json
from jp_review.core.pointers import split_pointer
from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Run, make_ui_run, truncate_runs

_INDENT = "  "
_ITEM_MARKER = "- "


class TreeLabel(NamedTuple):
    """The keys that precede one value."""

    parent_rows: list[list[Run]]
    """A row for each key above the value that the previous value is not under."""
    key_runs: list[Run]
    indent: Run
    """The indentation of a value that starts below its key."""


def build_tree_label(entry: Json, pointer: str, previous_pointer: str, width: int) -> TreeLabel:
    """Return the label of the value at `pointer` in `entry`, which follows `previous_pointer`."""
    root, *keys = split_pointer(pointer)
    previous_keys = split_pointer(previous_pointer)[1:]
    rows: list[list[Run]] = []
    container, margin, max_margin_width = entry[root], _INDENT, width // 3

    def add_row(key_text: str) -> None:
        runs = [make_ui_run(margin[-max_margin_width:], "marker"), make_ui_run(key_text, "label")]
        rows.append(truncate_runs(runs, width))

    for depth, key in enumerate(keys, 1):
        is_new = keys[:depth] != previous_keys[:depth]
        if isinstance(container, list):
            container = container[int(key)]
            margin += _ITEM_MARKER if is_new else _INDENT
            if depth == len(keys):
                add_row("")
        else:
            container = container[key]
            if is_new:
                add_row(f"{format_single_line(key)}  ")
            margin = " " * len(margin) + _INDENT
    indent = make_ui_run(" " * min(len(margin), max_margin_width))
    return TreeLabel(rows[:-1], rows[-1] if rows else [indent], indent)
