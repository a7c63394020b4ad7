"""A string field, split into blocks that can be styled and wrapped independently."""

import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from operator import sub
from typing import NamedTuple

from jp_review.core.escapes import find_json_ranges
from jp_review.core.text import find_cluster_range
from jp_review.layout.text import markdown, replacements
from jp_review.layout.text.diff_styles import (
    DiffCounterpart,
    compute_edit_styles,
    compute_patch_styles,
)
from jp_review.layout.text.highlighting import Highlighter
from jp_review.layout.text.runs import DisplayReplacement, Run, StyledRange, make_ui_run

# Bounds the layout work of a single key press.
_MAX_BLOCK_LENGTH = 4000
_HIGHLIGHT_BLOCKS = 60
_HIGHLIGHT_CHARACTERS = 12_000
_MIN_WRAPPED_LINE_LENGTH = 33
_MAX_LIST_ITEM_LINES = 8
_TABLE_ROW = re.compile(r"[ \t]*\|.*\|[ \t]*")
_FENCE = re.compile(r"\n[ \t]*(`{3,}|~{3,})([^`\n]*)(?=\n|\Z)")
_PARAGRAPH_GAP = re.compile(r"\n(?:[ \t\r]*\n)+")
_JSON_KEY = re.compile(r'\s*"(?:[^"\\]|\\.){0,200}"(?= ?:)')


class CodeFence(NamedTuple):
    """A code block. `start` and `end` include the fence lines; `body` does not."""

    start: int
    end: int
    body: range
    language: str


def find_code_fences(text: str) -> list[CodeFence]:
    """Return the fenced code blocks of `text`. An unclosed one extends to the end."""
    blocks: list[CodeFence] = []
    opening: re.Match[str] | None = None

    def close_fence(body_end: int, end: int) -> None:
        assert opening is not None
        language = "".join(opening[2].lower().replace(",", " ").split()[:1])
        blocks.append(CodeFence(opening.start(), end, range(opening.end(), body_end), language))

    # With a newline prepended, every match starts at its line's offset in `text`.
    for line in _FENCE.finditer("\n" + text) if "```" in text or "~~~" in text else ():
        if opening is None:
            opening = line
        elif line[1].startswith(opening[1]) and not line[2].strip():
            close_fence(line.start(), line.end() - 1)
            opening = None
    if opening is not None:
        close_fence(len(text), len(text))
    return blocks


class Document:
    """A text with its blocks, styles and display replacements.

    `language` is "markdown", "output" (tool output), "raw", or a programming language. Hard-wrapped
    paragraphs that are wider than `width` are joined for rewrapping.
    """

    def __init__(
        self,
        text: str,
        language: str,
        highlighter: Highlighter,
        base: str = "",
        *,
        width: int = sys.maxsize,
        comparison: DiffCounterpart | None = None,
    ) -> None:
        self.text, self.base_role = text, base
        self._language, self._highlighter, self._comparison = language, highlighter, comparison
        self._highlighted: dict[int, list[StyledRange]] = {}
        self._replacements: dict[int, list[DisplayReplacement]] = {}
        self.is_markdown = language == "markdown"
        if self.is_markdown or (
            language == "output" and not text.startswith(("diff --git", "--- "))
        ):
            self.fences = find_code_fences(text)
        else:
            language = {"output": "diff", "raw": ""}.get(language, language)
            self.fences = [CodeFence(0, len(text), range(len(text)), language)]
        self._json_ranges = find_json_ranges(text) if self._language in ("output", "patch") else []
        self.json_depths = {
            start: depth
            for json_range in self._json_ranges
            for start, depth in replacements.find_json_line_breaks(text, *json_range).items()
        }
        """The JSON nesting depth of each block that starts inside a source line, by offset."""
        lines = _list_line_starts(text)
        lines = sorted({*lines, *self.json_depths}) if self.json_depths else lines
        self.block_starts = _split_long_blocks(
            text, self._join_wrapped_lines(lines, width) if self.is_markdown else lines
        )

    def _join_wrapped_lines(self, line_starts: list[int], width: int) -> list[int]:
        """Return `line_starts` without the continuations of paragraphs wider than `width`."""
        starts, paragraph = line_starts[:1], [0]
        for start, next_start in pairwise([*line_starts, len(self.text)]):
            if self.is_hard_wrapped(start, next_start):
                paragraph.append(next_start)
                continue
            if len(paragraph) > 1 and max(b - a for a, b in pairwise(paragraph)) - 1 <= width:
                starts += paragraph[1:]
            starts += [next_start] if next_start < len(self.text) else []
            paragraph = [next_start]
        return starts

    def is_hard_wrapped(self, start: int, next_start: int) -> bool:
        """Return whether the prose line at `start` continues in the line at `next_start`."""
        return (
            next_start - start > _MIN_WRAPPED_LINE_LENGTH
            and replacements.is_soft_break(self.text, start, next_start)
            and self.is_prose(start)
            and self.is_prose(next_start)
        )

    def get_indents(self, block: int) -> tuple[int, int]:
        """Return the cells to insert before `block`, and the further indent of its later rows."""
        text, (start, end, _) = self.text, self.get_bounds(block)
        prefix = text[start : markdown.find_content_start(text, start, end)]
        hang = len(prefix.expandtabs(4))
        if not self.is_prose(start):
            return 2 * self.json_depths.get(start, 0), hang + 2
        if marker_width := markdown.measure_list_marker(text, start, end):
            return 0, marker_width
        is_plain = start < end and not (prefix.strip() or text[start] in "|<")
        return max(0, self._measure_open_list_item(block) - hang) if is_plain else 0, hang

    def _measure_open_list_item(self, block: int) -> int:
        """Return the marker width of the list item that the line `block` continues, or 0."""
        for earlier in reversed(range(max(0, block - _MAX_LIST_ITEM_LINES), block)):
            start, end, _ = self.get_bounds(earlier)
            line = self.text[start:end].strip()
            if not line or line[0] in "#>|<" or not self.is_prose(start):
                break
            if width := markdown.measure_list_marker(self.text, start, end):
                return width
        return 0

    def is_table_row(self, block: int) -> bool:
        if not 0 <= block < len(self):
            return False
        start, end, _ = self.get_bounds(block)
        return bool(_TABLE_ROW.fullmatch(self.text, start, end) and self.is_prose(start))

    def get_replacements(self, block: int) -> list[DisplayReplacement]:
        """Return the sorted, disjoint replacements of `block`, aligned to grapheme clusters.

        A block that would be entirely hidden is replaced by a space.
        """
        if block not in self._replacements:
            text, (start, end, _) = self.text, self.get_bounds(block)
            units: list[DisplayReplacement] = []
            for unit in sorted(self._iter_replacement_candidates(block, start, end)):
                is_aligned = all(
                    find_cluster_range(text, offset)[0] == offset for offset in unit[:2]
                )
                if is_aligned and (not units or units[-1].end <= unit.start):
                    units.append(unit)
            hidden_length = sum(unit.end - unit.start for unit in units if not unit.text)
            is_blank = hidden_length == self.get_bounds(block)[2] - start
            if is_blank:
                units = [DisplayReplacement(start, end, " ")] if units else []
            self._replacements[block] = units
        return self._replacements[block]

    def _iter_replacement_candidates(
        self, block: int, start: int, end: int
    ) -> Iterator[DisplayReplacement]:
        """Yield replacements for terminal controls, table padding, soft breaks and escapes."""
        if self._language in ("output", "markdown"):
            yield from replacements.hide_terminal_controls(self.text, start, end)
        if self.is_table_row(block):
            yield from replacements.collapse_table_padding(self.text, start, end)
        elif self.is_markdown:
            yield from replacements.replace_soft_breaks(self.text, start, end)
        for low, high in self._find_json_ranges(start, end):
            # An escape sequence that a block boundary splits is displayed verbatim.
            origin = max(low, start)
            before = self.text[max(low, origin - 64) : origin]
            is_mid_escape = (len(before) - len(before.rstrip("\\"))) % 2
            yield from replacements.decode_escapes(
                self.text, origin + is_mid_escape, min(high, end)
            )

    def _find_json_ranges(self, start: int, end: int) -> list[tuple[int, int]]:
        """Return at most the first two JSON ranges that overlap `start` to `end`."""
        first = bisect_right(self._json_ranges, start, key=lambda bounds: bounds[1])
        return [bounds for bounds in self._json_ranges[first : first + 2] if bounds[0] < end]

    def get_unit_at(self, offset: int) -> DisplayReplacement:
        """Return the replacement or grapheme cluster at `offset`: one cursor position."""
        units = self.get_replacements(self.find_block(offset))
        index = bisect_right(units, offset, key=lambda unit: unit.start) - 1
        if index >= 0 and offset < units[index].end:
            return units[index]
        start, end = find_cluster_range(self.text, offset)
        return DisplayReplacement(start, end, self.text[start:end])

    @cached_property
    def _edit_styles(self) -> list[StyledRange]:
        return compute_edit_styles(self.text, self._comparison) if self._comparison else []

    def get_diff_sign(self, block: int) -> Run | None:
        """Return the "+", "−" or blank prefix of `block`, or None if the text is not an edit."""
        if self._comparison is None:
            return None
        side = self._comparison.side
        is_changed = bool(self._select_block_styles(self._edit_styles, block))
        return make_ui_run(f"{'+' if side == 'added' else '−'} " if is_changed else "  ", side)

    def _select_block_styles(self, styles: list[StyledRange], block: int) -> list[StyledRange]:
        start, _, stop = self.get_bounds(block)
        first = bisect_right(styles, start, key=lambda style: style.end)
        return styles[first : bisect_left(styles, stop, key=lambda style: style.start)]

    def __len__(self) -> int:
        return len(self.block_starts)

    def find_block(self, offset: int) -> int:
        return bisect_right(self.block_starts, offset) - 1

    def get_bounds(self, block: int) -> tuple[int, int, int]:
        """Return the start of `block`, the end of its text, and the end of its line break."""
        start = self.block_starts[block]
        stop = self.block_starts[block + 1] if block + 1 < len(self) else len(self.text)
        if not self.text.endswith("\n", start, stop):
            return start, stop, stop
        return start, stop - (2 if self.text.endswith("\r\n", start, stop) else 1), stop

    def find_fence(self, offset: int) -> CodeFence | None:
        """Return the fenced code block that contains `offset`, or None."""
        index = bisect_right(self.fences, offset, key=lambda fence: fence.start) - 1
        return self.fences[index] if index >= 0 and offset < self.fences[index].end else None

    @cached_property
    def paragraph_gaps(self) -> list[tuple[int, int]]:
        """The ranges of the blank lines between paragraphs."""
        return [gap.span() for gap in _PARAGRAPH_GAP.finditer(self.text)]

    def is_prose(self, offset: int) -> bool:
        """Return whether `offset` is in Markdown text outside any code fence."""
        return self.is_markdown and self.find_fence(offset) is None

    def get_styles(self, block: int) -> list[StyledRange]:
        text, (start, end, _) = self.text, self.get_bounds(block)
        fence = self.find_fence(start)
        if self._comparison is not None:
            return self._select_block_styles(self._edit_styles, block) or [
                StyledRange(start, end, "muted")
            ]
        if self._has_colour_codes and (coloured := markdown.compute_ansi_styles(text, start, end)):
            return coloured
        if self._language == "output" and self._find_json_ranges(start, end):
            key = _JSON_KEY.match(text, start, end)
            return [StyledRange(start, key.end(), "label")] if key else []
        if fence is None:
            return (
                markdown.compute_line_styles(text, start, end, self.base_role)
                if self.is_markdown
                else []
            )
        if start not in fence.body:
            return [StyledRange(start, end, "marker")]
        if fence.language in ("diff", "patch"):
            return compute_patch_styles(text, self.block_starts, block)
        return (
            self._select_block_styles(self._highlight_code(block, fence), block)
            if fence.language
            else []
        )

    @cached_property
    def _has_colour_codes(self) -> bool:
        return "\x1b[" in self.text

    def _highlight_code(self, block: int, fence: CodeFence) -> list[StyledRange]:
        """Return the syntax styles of the chunk of `fence` that contains `block`, cached."""
        origin = self.find_block(fence.body.start)
        first = block - (block - origin) % _HIGHLIGHT_BLOCKS
        last = min(first + _HIGHLIGHT_BLOCKS - 1, self.find_block(fence.body.stop - 1))
        if self.get_bounds(last)[2] - self.block_starts[first] > _HIGHLIGHT_CHARACTERS:
            first = last = block
        if first not in self._highlighted:
            bounds = self.block_starts[first], self.get_bounds(last)[2]
            styles = self._highlighter.highlight_range(fence.language, self.text, *bounds)
            if styles is None:
                return []
            self._highlighted[first] = styles
        return self._highlighted[first]


def _list_line_starts(text: str) -> list[int]:
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n")[:-1])]
    return starts[:-1] if len(starts) > 1 and starts[-1] == len(text) else starts


def _split_long_blocks(text: str, starts: list[int]) -> list[int]:
    """Return `starts` with extra offsets that split blocks over the maximum length."""
    ends = [*starts[1:], len(text)]
    if max(map(sub, ends, starts, strict=False)) <= _MAX_BLOCK_LENGTH:
        return starts
    return [*_split_block(text, start, end) for start, end in zip(starts, ends, strict=True)]


def _split_block(text: str, start: int, end: int) -> list[int]:
    """Return the start offsets of the chunks of a block, preferring sentence and word breaks."""
    starts = [start]
    while end - start > _MAX_BLOCK_LENGTH + 2:
        low, high = start + _MAX_BLOCK_LENGTH // 2, start + _MAX_BLOCK_LENGTH
        sentence, space = text.rfind(". ", low, high) + 2, text.rfind(" ", low, high) + 1
        start = find_cluster_range(text, sentence if sentence > low else space or high)[0]
        starts.append(start)
    return starts
