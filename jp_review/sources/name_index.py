"""Sorting conversations, and looking them up by ID or title."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from jp_review.anchors.links import extract_conversation_name
from jp_review.core.matching import fold_text
from jp_review.sources.base import ConversationInfo, Source

_MIN_PREFIX_LENGTH = 4

type ListedSources = list[tuple[ConversationInfo, Source]]


def sort_by_last_activity(sources: list[Source]) -> ListedSources:
    """Return `sources` with their metadata, in the order of `sort_listed`."""
    return sort_listed([(source.read_info(), source) for source in sources])


def sort_listed[Item](
    pairs: list[tuple[ConversationInfo, Item]],
) -> list[tuple[ConversationInfo, Item]]:
    """Return `pairs`, most recently active first.

    The rows of one file keep their order, and each subagent follows its parent.
    """

    def get_sort_key(pair: tuple[ConversationInfo, Item]) -> tuple[int, str, int, str]:
        info, _ = pair
        return info.last_active, info.path or "", -info.position, info.id

    ids = {info.id for info, _ in pairs}
    children: defaultdict[str | None, list[tuple[ConversationInfo, Item]]] = defaultdict(list)
    for pair in sorted(pairs, key=get_sort_key, reverse=True):
        children[pair[0].parent if pair[0].parent in ids else None].append(pair)
    ordered, stack = [], children.pop(None, [])[::-1]
    while stack:
        ordered.append(stack.pop())
        stack += children.pop(ordered[-1][0].id, ())
    # Any remaining logs have a cycle of parents.
    return ordered + [*siblings for siblings in children.values()]


class ConversationNameIndex:
    """Looks up one format's conversations by name. Reads each title at most once."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources = sources
        self._by_id: defaultdict[str | None, list[Source]] = defaultdict(list)
        for source in sources:
            self._by_id[source.id].append(source)

    @cached_property
    def _sorted_sources(self) -> ListedSources:
        return sort_by_last_activity(self.sources)

    @cached_property
    def _by_exact_name(self) -> dict[str | None, ListedSources]:
        """The conversations by title and by `own_id`, in order of last activity."""
        pairs_by_name = defaultdict(list)
        for info, source in self._sorted_sources:
            for name in {info.title, info.own_id}:
                pairs_by_name[name].append((info, source))
        return pairs_by_name

    @cached_property
    def _folded_titles(self) -> list[str]:
        return [fold_text(info.title) for info, _ in self._sorted_sources]

    def has_id(self, name: str) -> bool:
        return name in self._by_id

    def find_matches(self, name: str) -> ListedSources:
        """Return the matches of `name` as an ID, `last` or a whole title, else as a part of one."""
        conversation_id = extract_conversation_name(name)
        id_matches = self._by_id.get(conversation_id) or [
            source for source in self.sources if source.matches_id(conversation_id)
        ]
        if id_matches:
            return sort_by_last_activity(id_matches)
        if name == "last":
            active = [
                (info, source) for info, source in self._sorted_sources if not info.is_archived
            ]
            top_level = [(info, source) for info, source in active if info.parent is None]
            return (top_level or active)[:1]

        def matches_id_prefix(info: ConversationInfo) -> bool:
            ids = () if info.agent == "jp" else (info.id, info.own_id or "")
            return len(name) >= _MIN_PREFIX_LENGTH and any(full.startswith(name) for full in ids)

        folded_name = fold_text(name)
        return self._by_exact_name.get(name) or [
            (info, source)
            for (info, source), title in zip(self._sorted_sources, self._folded_titles, strict=True)
            if folded_name in title or matches_id_prefix(info)
        ]


class SourceCache:
    """Caches listed sources by ID, so that opening many does not list the project each time."""

    def __init__(self) -> None:
        self._by_id: defaultdict[str | None, dict[Path, Source]] = defaultdict(dict)

    def add_sources(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._by_id[source.id][source.key] = source

    def get_source(self, name: str) -> Source | None:
        """Return the source for the ID or link `name`, unless it is ambiguous or out of date."""
        matches = list(self._by_id.get(extract_conversation_name(name), {}).values())
        return matches[0] if len(matches) == 1 and matches[0].is_listing_current() else None
