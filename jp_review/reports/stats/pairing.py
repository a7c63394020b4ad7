"""Matches the verdicts of different authors that are on the same target."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, product

from jp_review.reports.stats.counted_notes import CountedNote
from jp_review.transcript.spans import SpanBounds

_MIN_OVERLAP = 0.5
# The lowest positive score, so that a whole entry matches a part of it only as a last resort.
_WHOLE_ENTRY_SCORE = 1e-9


def select_latest_per_target(rows: Iterable[CountedNote]) -> list[CountedNote]:
    """Return each author's latest note on each target, oldest first."""
    ordered = sorted(rows, key=lambda row: row.recency)
    return list({(row.judge, row.conversation_id, row.reach): row for row in ordered}.values())


def match_verdicts(rows: Iterable[CountedNote]) -> list[list[CountedNote]]:
    """Return groups of two or more verdicts on one target, each sorted by author."""
    by_conversation = defaultdict(list)
    for row in rows:
        by_conversation[row.conversation_id].append(row)
    candidates = [*_match_within_conversation(notes) for notes in by_conversation.values()]
    # A note that forks repeat counts once, in its largest unit.
    candidates.sort(key=lambda unit: (-len(unit), sum(row.is_copy for row in unit)))
    counted: set[object] = set()
    kept = []
    for unit in candidates:
        if len(uncounted := [row for row in unit if row.identity not in counted]) > 1:
            counted.update(row.identity for row in uncounted)
            kept.append(sorted(uncounted, key=lambda row: row.judge or ""))
    return kept


def _match_within_conversation(rows: list[CountedNote]) -> list[list[CountedNote]]:
    """Group the `rows` of one conversation greedily, starting with the largest overlap."""
    scored = [(score, a, b) for a, b in _iter_candidate_pairs(rows) if (score := _score_pair(a, b))]
    scored.sort(
        key=lambda pair: (pair[0], sorted([pair[1].recency, pair[2].recency])), reverse=True
    )
    unit_of = {id(row): [row] for row in rows}
    for _, first, second in scored:
        left, right = unit_of[id(first)], unit_of[id(second)]
        if left is not right and all(_score_pair(a, b) for a, b in product(left, right)):
            left += right
            unit_of |= {id(row): left for row in right}
    return list({id(unit): unit for unit in unit_of.values()}.values())


def find_overlapping_pairs(rows: list[CountedNote]) -> Iterator[tuple[CountedNote, CountedNote]]:
    """Yield the pairs of one conversation's `rows` that are on the same target, by any authors."""
    return (
        pair
        for pair in _iter_candidate_pairs(rows)
        if _measure_overlap(pair[0].reach, pair[1].reach)
    )


def _iter_candidate_pairs(rows: list[CountedNote]) -> Iterator[tuple[CountedNote, CountedNote]]:
    """Yield the pairs of `rows` that share an entry or are both on the whole conversation."""
    yield from combinations([row for row in rows if row.reach is None], 2)
    anchored = sorted(((row.reach, row) for row in rows if row.reach), key=lambda pair: pair[0])
    for index, (reach, row) in enumerate(anchored):
        for later in range(index + 1, len(anchored)):
            if anchored[later][0].first_entry > reach.last_entry:
                break
            yield row, anchored[later][1]


def _score_pair(first: CountedNote, second: CountedNote) -> float:
    """Return the overlap of the two notes' targets, or 0 if they have the same author."""
    return 0 if first.judge == second.judge else _measure_overlap(first.reach, second.reach)


def _measure_overlap(a: SpanBounds | None, b: SpanBounds | None) -> float:
    """Return 0 for different targets, up to 1 for equal ones."""
    if a is None or b is None or a == b:
        return float(a == b)
    if (a.last_entry, a.end) <= b[:2] or (b.last_entry, b.end) <= a[:2]:
        return 0
    if a.first_entry == a.last_entry == b.first_entry == b.last_entry:
        if a.is_whole or b.is_whole:
            return _WHOLE_ENTRY_SCORE
        shared = min(a.end, b.end) - max(a.start, b.start)
        is_sufficient = shared >= _MIN_OVERLAP * min(a.end - a.start, b.end - b.start)
        return is_sufficient * shared / (max(a.end, b.end) - min(a.start, b.start))
    shared = min(a.last_entry, b.last_entry) - max(a.first_entry, b.first_entry) + 1
    covered = max(a.last_entry, b.last_entry) - min(a.first_entry, b.first_entry) + 1
    return shared / (covered + 1) if shared >= _MIN_OVERLAP * covered else 0
