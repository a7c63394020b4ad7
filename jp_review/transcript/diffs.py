"""Differences between texts: by line, and by word."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple
lazy from difflib import SequenceMatcher

_CONTEXT_LINES = 3
# Comparing takes quadratic time at worst. Past these sizes, texts are compared in parts.
_MAX_LINES = 3000
_MAX_WORDS = 600
_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)

IndexRange = tuple[int, int]
ChangedRanges = tuple[IndexRange, IndexRange]


class Hunk(NamedTuple):
    start: int | None
    """The number of its first line before the change, from 1; None if that is not known."""
    lines: tuple[str, ...]
    """Each starts with a space, `-` or `+`."""

    def get_side(self, sign: str) -> list[str]:
        """Return the lines before (`sign` is "-") or after ("+") the change, without prefixes."""
        return [line[1:] for line in self.lines if line[0] in (sign, " ")]


class DiffSize(NamedTuple):
    added: int
    removed: int
    is_lower_bound: bool = False
    """Whether `removed` is a lower bound, because an overwritten file's text is unknown."""

    def __str__(self) -> str:
        if self.is_lower_bound:
            return f"+{self.added:,} −{f'{self.removed:,}+' if self.removed else ''}?"
        return f"+{self.added:,} −{self.removed:,}"


def sum_diff_sizes(sizes: Iterable[DiffSize]) -> DiffSize:
    added, removed, unknown = map(sum, zip(DiffSize(0, 0), *sizes, strict=True))
    return DiffSize(added, removed, bool(unknown))


def measure_diff(hunks: Iterable[Hunk]) -> DiffSize:
    signs = [line[0] for hunk in hunks for line in hunk.lines]
    return DiffSize(signs.count("+"), signs.count("-"))


def split_lines(text: str) -> list[str]:
    """Split `text` at LF only, without an empty item after a final newline."""
    return text.removesuffix("\n").split("\n") if text else []


def find_changed_ranges(
    old: Sequence[str], new: Sequence[str], limit: int = _MAX_LINES
) -> list[ChangedRanges]:
    """Return each range of `old` that differs, paired with the range of `new` that replaces it.

    Sequences longer than `limit` are split at a common item and compared in parts.
    """
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[~i] != new[~i]), shortest - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    old_core, new_core = old[head:old_end], new[head:new_end]
    is_long = max(len(old_core), len(new_core)) > limit
    if is_long and (middle := _find_split_point(old_core, new_core)):
        old_split, new_split = head + middle[0], head + middle[1]
        first_half = find_changed_ranges(old[:old_split], new[:new_split], limit)
        second_half = find_changed_ranges(old[old_split:], new[new_split:], limit)
        return first_half + _shift_ranges(second_half, old_split, new_split)
    if is_long or not (old_core and new_core):
        return [((head, old_end), (head, new_end))] if old_core or new_core else []
    matcher = SequenceMatcher(None, old_core, new_core, autojunk=len(new_core) > _MAX_WORDS)
    ranges = [((a, b), (c, d)) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]
    return _shift_ranges(ranges, head, head)


def _shift_ranges(ranges: list[ChangedRanges], old_by: int, new_by: int) -> list[ChangedRanges]:
    return [((a + old_by, b + old_by), (c + new_by, d + new_by)) for (a, b), (c, d) in ranges]


def _find_split_point(old: Sequence[str], new: Sequence[str]) -> tuple[int, int] | None:
    """Return the indexes in `old` and `new` of the middle item among those unique in both."""
    old_counts, new_counts = Counter(old), Counter(new)
    unique = [item for item, count in old_counts.items() if count == new_counts[item] == 1]
    if not unique:
        return None
    middle = unique[len(unique) // 2]
    return old.index(middle), new.index(middle)


def diff_texts(old: str, new: str) -> list[Hunk]:
    """Diff by line; a change to the final newline alone is a change to the last line."""
    before, after = split_lines(old), split_lines(new)
    if before == after and old != new:
        # Only the line break at the end differs.
        return [Hunk(len(before), (f"-{before[-1]}", f"+{after[-1]}"))]
    return diff_lines(before, after)


def diff_lines(old: Sequence[str], new: Sequence[str], first_line: int = 1) -> list[Hunk]:
    """Return the hunks that turn `old` into `new`, numbering lines from `first_line`."""
    groups: list[tuple[int, list[ChangedRanges]]] = []
    previous_end = 0
    for (old_start, old_end), added in find_changed_ranges(old, new):
        if not groups or old_start - previous_end > 2 * _CONTEXT_LINES:
            group: list[ChangedRanges] = []
            groups.append((max(0, old_start - _CONTEXT_LINES), group))
        group.append(((old_start, old_end), added))
        previous_end = old_end
    hunks = []
    for start, group in groups:
        position, lines = start, []
        for (old_start, old_end), (new_start, new_end) in group:
            lines += [f" {line}" for line in old[position:old_start]]
            lines += [f"-{line}" for line in old[old_start:old_end]]
            lines += [f"+{line}" for line in new[new_start:new_end]]
            position = old_end
        lines += [f" {line}" for line in old[position : position + _CONTEXT_LINES]]
        hunks.append(Hunk(start + first_line, tuple(lines)))
    return hunks


def parse_hunks(text: str) -> Iterator[Hunk]:
    """Yield the hunks of the unified diff in `text`. A truncated hunk has no `start`."""
    lines = iter(text.split("\n"))
    for header in filter(None, map(_HUNK_HEADER.match, lines)):
        old_count, new_count = (int(count or 1) for count in header.groups()[1:])
        start, body = int(header[1]) + (old_count == 0), []
        while (old_count > 0 or new_count > 0) and (line := next(lines, None)) is not None:
            if (line := line or " ")[0] in " -+":
                body.append(line)
                old_count, new_count = old_count - (line[0] != "+"), new_count - (line[0] != "-")
        yield Hunk(start if old_count == new_count == 0 else None, tuple(body))


def format_unified_diff(hunks: Iterable[Hunk]) -> str:
    def format_header(hunk: Hunk) -> str:
        return "@@" if hunk.start is None else f"@@ line {hunk.start}"

    return "\n".join(line for hunk in hunks for line in (format_header(hunk), *hunk.lines))


@lru_cache(maxsize=16)  # Called with the same texts for each line of a change.
def diff_words(old: str, new: str) -> tuple[list[IndexRange], list[IndexRange]]:
    """Return the character ranges of the words removed from `old` and added in `new`.

    Both lists are empty if under a third of the shorter text is unchanged.
    """
    if not (old and new):
        return [], []
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    old_offsets = [0, *accumulate(map(len, old_words))]
    new_offsets = [0, *accumulate(map(len, new_words))]
    ranges = find_changed_ranges(old_words, new_words, _MAX_WORDS)
    removed = [(old_offsets[start], old_offsets[end]) for (start, end), _ in ranges if start < end]
    added = [(new_offsets[start], new_offsets[end]) for _, (start, end) in ranges if start < end]
    removed_text = "".join(old[start:end] for start, end in removed)
    old_size, new_size, removed_size = (len("".join(t.split())) for t in (old, new, removed_text))
    is_rewritten = (old_size - removed_size) * 3 < min(old_size, new_size)
    return ([], []) if is_rewritten else (removed, added)
