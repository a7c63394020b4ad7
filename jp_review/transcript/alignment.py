"""Aligns the steps of two transcripts, and finds where they differ."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from jp_review.core.exact_json import Json, compute_equality_key
from jp_review.core.pointers import iter_leaves
from jp_review.transcript.diffs import IndexRange, diff_words, find_changed_ranges
from jp_review.transcript.entries import extract_content
from jp_review.transcript.transcript import Transcript

type Side = Literal[0, 1]
type IndexPair = tuple[int | None, int | None]
type FieldRanges = dict[str, list[IndexRange]]
"""By pointer, the character ranges of a field that differ; none for a value that is not text."""

SIDES: tuple[Side, Side] = (0, 1)
_MESSAGE_KINDS = ("user", "assistant", "context")


class StepPair(NamedTuple):
    """A step of each transcript, or a step of one and None."""

    entries: IndexPair
    relation: Literal["same", "content", "name", "unpaired"]
    """`content` if the tool or the speaker is the same, and `name` if that differs too."""


class _Step(NamedTuple):
    entry: int
    name: str
    content_key: str


class Alignment:
    """The tool calls of `transcripts` in pairs. If no call differs, also results and messages.

    Two trials rarely word a message alike, so text would otherwise hide the first differing call.
    """

    def __init__(self, *transcripts: Transcript) -> None:
        self.transcripts = transcripts
        self.pairs = _align_steps(transcripts, ("call",))
        if all(pair.relation == "same" for pair in self.pairs):
            self.pairs = _align_steps(transcripts, ("call", "result", *_MESSAGE_KINDS))
        self.differences = [pair for pair in self.pairs if pair.relation != "same"]
        self._pairs_by_entry = [{pair.entries[side]: pair for pair in self.pairs} for side in SIDES]
        self._nearest_entries = list(map(self._map_nearest_entries, SIDES))

    def find_pair(self, side: Side, entry: int) -> StepPair | None:
        """Return the pair that has `entry` on `side`, or else has the call that it answers."""
        pairs = self._pairs_by_entry[side]
        step = entry if entry in pairs else self.transcripts[side].find_call(entry)
        return None if step is None else pairs.get(step)

    def find_nearest_entry(self, pair: StepPair, side: Side) -> int | None:
        """Return the entry of `pair` on `side`; else the next step there, else the last entry."""
        return self._nearest_entries[side][pair]

    def _map_nearest_entries(self, side: Side) -> dict[StepPair, int | None]:
        """Map each pair to its entry on `side`, or else the next paired entry, or the last."""
        entry_count, entries = len(self.transcripts[side]), {}
        nearest = entry_count - 1 if entry_count else None
        for pair in reversed(self.pairs):
            nearest = entries[pair] = nearest if pair.entries[side] is None else pair.entries[side]
        return entries

    def find_adjacent_difference(self, side: Side, entry: int, step: int) -> StepPair | None:
        """Return the nearest difference after (`step` 1) or before (-1) `entry` on `side`."""
        for pair in self.differences[::step]:
            nearest = self.find_nearest_entry(pair, side)
            # An unpaired step of the other side precedes its nearest entry.
            if (
                nearest is not None
                and (nearest - (pair.entries[side] is None) / 2 - entry) * step > 0
            ):
                return pair
        return None

    def compare_fields(self, pair: StepPair, side: Side) -> FieldRanges:
        """Return the fields of the entry on `side` that the other entry lacks or has otherwise."""
        if pair.relation != "content":
            return {}
        leaves = [
            dict(iter_leaves(extract_content(transcript.decode_entry(entry).value)))
            for transcript, entry in zip(self.transcripts, pair.entries, strict=True)
            if entry is not None
        ]
        own, other = leaves[side], leaves[1 - side]
        return {
            pointer: _compare_values(value, other.get(pointer))
            for pointer, value in own.items()
            if pointer not in other
            or compute_equality_key(value) != compute_equality_key(other[pointer])
        }


def _compare_values(value: Json, other: Json) -> list[IndexRange]:
    """Return the ranges of the words of `value` that `other` lacks; all if it is rewritten."""
    if not isinstance(value, str):
        return []
    removed, added = diff_words(value, other) if isinstance(other, str) else ([], [])
    return removed if removed or added else [(0, len(value))]


def _list_steps(transcript: Transcript, kinds: Sequence[str]) -> list[_Step]:
    """Return a step for each entry of one of `kinds` that is not abandoned."""
    steps = []
    for entry, kind in enumerate(transcript.kinds):
        if kind in kinds and not transcript.is_abandoned(entry):
            name = f"{kind} {transcript.get_tool_name(entry) or ''}"
            content = extract_content(transcript.decode_entry(entry).value)
            steps.append(_Step(entry, name, compute_equality_key([name, content]).decode()))
    return steps


def _align_steps(transcripts: Sequence[Transcript], kinds: Sequence[str]) -> list[StepPair]:
    """Pair equal steps; between those, steps with equal names; and the remainder in order."""
    first, second = (_list_steps(transcript, kinds) for transcript in transcripts)
    return [
        _create_pair(*steps)
        for block in _iter_blocks(first, second, "content_key")
        for name_block in _iter_blocks(*block, "name")
        for steps in zip_longest(*name_block)
    ]


def _iter_blocks(
    first: list[_Step], second: list[_Step], field: str
) -> Iterator[tuple[list[_Step], list[_Step]]]:
    """Yield slices of both lists, in which `field` alternately is equal and differs."""
    first_keys, second_keys = ([getattr(s, field) for s in steps] for steps in (first, second))
    first_index = second_index = 0
    for (first_start, first_end), (second_start, second_end) in find_changed_ranges(
        first_keys, second_keys
    ):
        yield first[first_index:first_start], second[second_index:second_start]
        yield first[first_start:first_end], second[second_start:second_end]
        first_index, second_index = first_end, second_end
    yield first[first_index:], second[second_index:]


def _create_pair(first: _Step | None, second: _Step | None) -> StepPair:
    entries = first.entry if first else None, second.entry if second else None
    if first is None or second is None:
        return StepPair(entries, "unpaired")
    if first.content_key == second.content_key:
        return StepPair(entries, "same")
    return StepPair(entries, "content" if first.name == second.name else "name")
