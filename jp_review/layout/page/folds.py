"""The fold state of entries."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from jp_review.transcript.entries import EntryKind

Fold = Literal["folded", "clamped", "open", "raw"]

TOOL_KINDS: frozenset[EntryKind] = frozenset({"call", "result", "inquiry"})
REASONING_KINDS: frozenset[EntryKind] = frozenset({"reasoning"})
MESSAGE_KINDS: frozenset[EntryKind] = frozenset({"user", "assistant"})


class FoldState(Struct):
    open_kinds: set[EntryKind] = set()
    overrides: dict[int, Fold] = {}
    only_messages: bool = False
    previewed_entry: int | None = None
    """The entry that is temporarily open while a search is typed."""

    def get_fold(self, entry: int, kind: EntryKind) -> Fold:
        if entry == self.previewed_entry:
            return "open"
        if entry in self.overrides:
            return self.overrides[entry]
        return (
            "clamped" if kind in MESSAGE_KINDS else "open" if kind in self.open_kinds else "folded"
        )

    def toggle_all(self, group: frozenset[EntryKind], kinds: list[EntryKind]) -> None:
        """Fold all entries of the kinds in `group` if any is open; otherwise open them all."""
        overrides = {entry: fold for entry, fold in self.overrides.items() if kinds[entry] in group}
        is_any_open = bool(self.open_kinds & group) or bool(set(overrides.values()) - {"folded"})
        self.open_kinds = self.open_kinds - group if is_any_open else self.open_kinds | group
        self.overrides = {
            entry: fold for entry, fold in self.overrides.items() if entry not in overrides
        }

    def reindex_entries(self, map_entry: Callable[[int], int | None]) -> None:
        """Translate entry indexes with `map_entry` after a reload, dropping removed entries."""
        moved = ((map_entry(entry), fold) for entry, fold in self.overrides.items())
        self.overrides = {entry: fold for entry, fold in moved if entry is not None}
        self.previewed_entry = (
            None if self.previewed_entry is None else map_entry(self.previewed_entry)
        )
