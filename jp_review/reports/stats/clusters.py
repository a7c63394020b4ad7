"""Clusters of notes on one target, which are not independent observations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from jp_review.reports.stats.counted_notes import CountedNote
from jp_review.reports.stats.pairing import find_overlapping_pairs


class TargetClusters:
    """Notes share a cluster if their targets are equal, or overlap as paired verdicts do.

    `copies` are the uncounted copies of notes in forks. They link a note's cluster to the notes
    on the same target in the fork.
    """

    def __init__(self, copies: Iterable[CountedNote]) -> None:
        self._copies: defaultdict[object, list[CountedNote]] = defaultdict(list)
        for copy in copies:
            self._copies[copy.identity].append(copy)

    def assign_clusters(self, rows: Sequence[CountedNote]) -> list[object]:
        """Return a cluster ID for each of `rows`."""
        parents: dict[object, object] = {}
        targets: defaultdict[str | None, dict[object, CountedNote]] = defaultdict(dict)

        def find_root(key: object) -> object:
            while (parent := parents.get(key, key)) != key:
                parents[key] = parents.get(parent, parent)
                key = parents[key]
            return key

        def join_clusters(first: CountedNote, second: CountedNote) -> None:
            parents[find_root(_get_target_key(first))] = find_root(_get_target_key(second))

        for row in rows:
            copies = self._copies.get(row.identity, ())
            for copy in copies:
                join_clusters(row, copy)
            for member in (row, *copies):
                if member.reach is not None:
                    targets[member.conversation_id][member.reach] = member
        for distinct in targets.values():
            for pair in find_overlapping_pairs(list(distinct.values())):
                join_clusters(*pair)
        return [find_root(_get_target_key(row)) for row in rows]


def _get_target_key(row: CountedNote) -> object:
    """Return a key for the target of `row`: its `reach`, or its `link` if it is detached."""
    return row.conversation_id, row.reach or row.link


def compute_effective_size(cluster_ids: Iterable[object]) -> float:
    """Return the sample size if the notes of a cluster are perfectly correlated.

    This is Kish's formula with cluster sizes as weights. For equal sizes it is the cluster count.
    """
    sizes = Counter(cluster_ids).values()
    return sum(sizes) ** 2 / sum(size**2 for size in sizes)
