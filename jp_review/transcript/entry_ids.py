"""Stored and derived entry IDs, and lookup of entries by ID."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache

from jp_review.core.errors import UnresolvedError
from jp_review.core.ids import compute_hashed_id
from jp_review.core.times import parse_instant
from jp_review.transcript.entries import EntryHead

# For each ID that a note targets, the derived ID that its entry had at the time.
Aliases = Mapping[str, str]


@lru_cache(maxsize=1 << 14)
def derive_id(identity: tuple[str, str, str, str]) -> str:
    """Hash an `EntryHead.identity`. The result is independent of the timestamp's format."""
    entry_type, timestamp, call_id, response_kind = identity
    instant = parse_instant(timestamp)
    time_key = timestamp if instant is None else str(instant)
    return compute_hashed_id("\n".join((entry_type, time_key, call_id, response_kind)).encode())


class EntryIds:
    """Maps between entry indexes and IDs.

    A stem is the hash of an entry's identity. Entries whose stems collide ("twins" in the manual)
    get a `~` suffix that is derived from their content.
    """

    def __init__(self, heads: Sequence[EntryHead], get_content: Callable[[int], bytes]) -> None:
        self._heads, self._get_content = heads, get_content
        self._collision_indexes: dict[str, dict[str, int]] = {}
        self._collision_ids: dict[int, str] = {}

    @cached_property
    def _indexes_by_stored_id(self) -> dict[str | None, list[int]]:
        return _group_indexes([head.stored_id for head in self._heads])

    @cached_property
    def _stems(self) -> list[str]:
        """The derived ID of each entry, before collisions are resolved."""
        return [derive_id(head.identity) for head in self._heads]

    @cached_property
    def _indexes_by_stem(self) -> dict[str | None, list[int]]:
        return _group_indexes(self._stems)

    def get_id(self, index: int) -> str:
        """Return the entry's stored ID if it is unique, else its derived ID."""
        stored = self._heads[index].stored_id
        return (
            stored
            if stored and len(self._indexes_by_stored_id[stored]) == 1
            else self.get_derived_id(index)
        )

    def get_derived_id(self, index: int) -> str:
        """Return the ID computed from the entry's identity, made unique if it collides."""
        stem = self._stems[index]
        if self._indexes_by_stem[stem] == [index] == self._indexes_by_stored_id.get(stem, [index]):
            return stem
        self._index_collisions(stem)
        return self._collision_ids[index]

    def build_aliases(self, *indexes: int) -> dict[str, str]:
        """Map the ID of each entry in `indexes` to its derived ID."""
        return {self.get_id(index): self.get_derived_id(index) for index in indexes}

    def find_index(self, entry_id: str, aliases: Aliases | None = None) -> int:
        """Return the index of the entry with `entry_id`, or raise `UnresolvedError`.

        A derived ID in `aliases` takes precedence, because JP can strip, replace or copy stored
        IDs.
        """
        stored_matches = self._indexes_by_stored_id.get(entry_id, [])
        derived = aliases.get(entry_id) if aliases else None
        if len(stored_matches) == 1 and derived is None:
            return stored_matches[0]
        if len(stored_matches) > 1 and derived is None:
            raise UnresolvedError(f"two entries share the ID {entry_id}")
        stem, has_suffix, _ = (derived or entry_id).partition("~")
        entries = self._indexes_by_stem.get(stem, [])
        if not has_suffix and len(entries) == 1:
            return entries[0]
        if (
            has_suffix
            and (index := self._index_collisions(stem).get(derived or entry_id)) is not None
        ):
            return index
        # JP leaves a copied ID on the first of the entries that have it, which may be the copy.
        is_copy = not has_suffix and len(entries) > 1 and entry_id != stem
        if len(stored_matches) == 1 and not is_copy:
            return stored_matches[0]
        if entries:
            raise UnresolvedError(f"entry {entry_id} can no longer be told from its twins")
        raise UnresolvedError(f"no entry has the ID {entry_id}")

    def _index_collisions(self, stem: str) -> dict[str, int]:
        """Map every suffixed ID of the entries that share `stem` to its entry index."""
        if stem not in self._collision_indexes:
            group = self._indexes_by_stem.get(stem, [])
            indexes = {f"{stem}~{n}of{len(group)}": index for n, index in enumerate(group, 1)}
            digests = [compute_hashed_id(self._get_content(index)) for index in group]
            for digest, positions in _group_indexes(digests).items():
                for number, position in enumerate(positions, 1):
                    index = group[position]
                    entry_id = f"{stem}~{digest}"
                    if len(positions) > 1:
                        # Identical content: disambiguate by order and by the preceding entry.
                        previous = self._stems[index - 1] if index else ""
                        entry_id += f"~{number}of{len(positions)}{previous}"
                    indexes[entry_id], self._collision_ids[index] = index, entry_id
            self._collision_indexes[stem] = indexes
        return self._collision_indexes[stem]


def _group_indexes(keys: Sequence[str | None]) -> dict[str | None, list[int]]:
    indexes = defaultdict(list)
    for index, key in enumerate(keys):
        indexes[key].append(index)
    return dict(indexes)
