"""The parts of an entry: fixed rows, and fields that are laid out one block at a time."""

from collections.abc import Sequence
from functools import cached_property

from jp_review.core.text import format_count
from jp_review.layout.text.diff_styles import DiffCounterpart
from jp_review.layout.text.documents import Document
from jp_review.layout.text.highlighting import Highlighter
from jp_review.layout.text.runs import Row, Run, make_ui_run, sum_widths
from jp_review.layout.text.tables import TableLayout
from jp_review.layout.text.wrapping import build_runs, wrap_runs
from jp_review.transcript.spans import Point

_CLAMP_OVER_BLOCKS, _CLAMP_OVER_CHARACTERS = 300, 30_000
_CLAMP_TO_BLOCKS, _CLAMP_TO_CHARACTERS = 100, 10_000
_MAX_CACHED_BLOCKS = 600


class FixedRows:
    """Rows that show no source text."""

    def __init__(self, *rows: Row) -> None:
        self._rows = list(rows)

    def __len__(self) -> int:
        return 1

    def get_rows(self, block: int) -> list[Row]:
        return self._rows


class FieldRows:
    """The rows of a string field, laid out lazily by block.

    `lead` precedes the first row, and later rows are indented by its width. `label_rows` are
    above the text. A table may exceed `width` by `spare` cells.
    """

    def __init__(
        self,
        point: Point,
        text: str,
        language: str,
        *,
        width: int,
        highlighter: Highlighter,
        lead: tuple[Run, ...] = (),
        label_rows: Sequence[list[Run]] = (),
        base: str = "",
        may_clamp: bool = False,
        spare: int = 0,
        comparison: DiffCounterpart | None = None,
    ) -> None:
        self._point, self._text, self._language = point, text, language
        self._highlighter, self._prefix, self._base_role = highlighter, lead, base
        self._indent = sum_widths(lead)
        self._width = width - self._indent
        self._label_rows, self._may_clamp = label_rows, may_clamp
        self._spare_width, self._comparison = spare, comparison
        self._rows: dict[int, list[Row]] = {}

    @cached_property
    def document(self) -> Document:
        return Document(
            self._text,
            self._language,
            self._highlighter,
            self._base_role,
            width=self._width,
            comparison=self._comparison,
        )

    @cached_property
    def _tables(self) -> TableLayout:
        return TableLayout(self.document, self._width + self._spare_width)

    @cached_property
    def clamp_block(self) -> int | None:
        """The first block that is omitted from a very long message, or None."""
        document = self.document
        is_long = len(document) > _CLAMP_OVER_BLOCKS or len(self._text) > _CLAMP_OVER_CHARACTERS
        if self._may_clamp and is_long:
            block = min(_CLAMP_TO_BLOCKS, document.find_block(_CLAMP_TO_CHARACTERS) + 1)
            return block if block < len(document) else None
        return None

    def __len__(self) -> int:
        return len(self.document) if self.clamp_block is None else self.clamp_block + 1

    def find_block(self, offset: int) -> int:
        """Return the index of the block at `offset`, limited to the last displayed block."""
        return min(self.document.find_block(offset), len(self) - 1)

    def find_paragraph_end(self, block: int) -> int:
        """Return the last block of the hard-wrapped paragraph that contains `block`."""
        starts = self.document.block_starts
        while block + 1 < len(self) and self.document.is_hard_wrapped(
            starts[block], starts[block + 1]
        ):
            block += 1
        return block

    def get_rows(self, block: int) -> list[Row]:
        if block not in self._rows:
            if len(self._rows) > _MAX_CACHED_BLOCKS:
                self._rows = {}
            self._rows[block] = (
                [self._build_clamp_row(block)]
                if block == self.clamp_block
                else self._lay_out_block(block)
            )
        return self._rows[block]

    def _build_clamp_row(self, block: int) -> Row:
        """Return the "N more lines" row that replaces `block` and the blocks after it."""
        start = self.document.block_starts[block]
        line_count = self._text.count("\n", start)
        count, noun = (line_count, "line") if line_count else (len(self._text) - start, "character")
        runs = [
            make_ui_run("▸ ", "fold"),
            make_ui_run(format_count(count, f"more {noun}"), "muted"),
        ]
        point = self._point._replace(offset=start)
        return Row(point.entry, runs, point, is_clamp=True)

    def _lay_out_block(self, block: int) -> list[Row]:
        document = self.document
        start, end, stop = document.get_bounds(block)
        is_code = document.find_fence(start) is not None
        lines = self._tables.lay_out_row(block)
        is_table = lines is not None
        if lines is None:
            lines = self._wrap_block(block, "" if is_code else self._base_role)
        if stop > end:
            lines[0 if is_table and lines[0][-1].end == end else -1].append(
                Run(" ", "newline", 1, end, stop, True)
            )
        rows = [] if block else [Row(self._point.entry, label) for label in self._label_rows]
        for index, runs in enumerate(lines):
            source_runs = [run for run in runs if run.end >= 0]
            is_first = block == index == 0
            prefix = (
                self._prefix if is_first or not self._indent else (make_ui_run(" " * self._indent),)
            )
            point = self._point._replace(offset=source_runs[0].start) if source_runs else None
            row_end = source_runs[-1].end if source_runs else start
            rows.append(Row(self._point.entry, [*prefix, *runs], point, row_end, is_code))
        return rows

    def _wrap_block(self, block: int, base_role: str) -> list[list[Run]]:
        document, text = self.document, self._text
        start, end, _ = document.get_bounds(block)
        runs = build_runs(
            text,
            start,
            end,
            document.get_styles(block),
            base_role,
            document.get_replacements(block),
        )
        indent, hanging_indent = document.get_indents(block)
        indent = min(indent, self._width // 3)
        if prefix := document.get_diff_sign(block) or (
            make_ui_run(" " * indent) if indent else None
        ):
            runs, hanging_indent = [prefix, *runs], hanging_indent + prefix.width
        return wrap_runs(runs, self._width, hanging_indent)


EntryPart = FixedRows | FieldRows
