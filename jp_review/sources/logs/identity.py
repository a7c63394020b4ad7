"""Matching annotated runs to the current rows of a file. This module does no I/O.

`docs/agents.md` states the rules. A row is the same run if it has the same messages, no label or
key that differs, and is not one of the run's `similar_rows`. It is a continuation of the run
only if it has the run's position in the run's own file, and the run had no outcome.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec import Struct

from jp_review.sources.readers.fingerprint import RowFingerprint


class SimilarRow(Struct, frozen=True, omit_defaults=True):
    """Rows that start with all the messages of a run, and so could be mistaken for it."""

    digest: str
    message_count: int
    columns: dict[str, str] = {}
    row_count: int = 1


class RowIdentity(Struct, frozen=True, omit_defaults=True):
    """A run's fingerprint, position and similar rows when its snapshot was last written."""

    fingerprint: RowFingerprint
    position: int = 0
    occurrence: int = 0
    """Its index among the rows that equal it."""
    equal_row_count: int = 1
    similar_rows: list[SimilarRow] = []
    is_only_row: bool = False
    shared_features: list[int] = []
    """The indexes in `_list_features` of what another row had too, which so identifies nothing."""


class Candidate(NamedTuple):
    """A row that a run could be. The lowest `rank` fits best."""

    rank: tuple[int, ...]
    position: int


def get_columns(row: RowFingerprint) -> dict[str, str]:
    """Return the keys and the labels of `row` in one mapping."""
    return row.keys | row.labels


def _has_conflicting_values(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    """Return whether `first` and `second` have different values for a common key."""
    return any(second.get(name, value) != value for name, value in first.items())


def _matches_similar_row(row: RowFingerprint, similar: SimilarRow) -> bool:
    """Return whether `row` is one of `similar`, perhaps grown or with more columns."""
    has_columns = similar.columns.items() <= get_columns(row).items()
    return has_columns and row.hash_messages(similar.message_count) == similar.digest


def _is_continued_by(run: RowIdentity, row: RowFingerprint) -> bool:
    """Return whether `row` continues `run`: it appends messages, and `run` had no labels."""
    old = run.fingerprint
    is_longer = len(row.messages) > len(old.messages) and row.messages.startswith(old.messages)
    return is_longer and not old.labels and not _has_conflicting_values(old.keys, row.keys)


def is_same_run(first: RowIdentity, second: RowIdentity) -> bool:
    """Return whether two people's snapshots from one file are of one row. `first` is not longer."""
    old, new = first.fingerprint, second.fingerprint
    if any(_matches_similar_row(new, similar) for similar in first.similar_rows):
        return False
    if old.messages != new.messages:
        return first.position == second.position and _is_continued_by(first, new)
    if any(_matches_similar_row(old, similar) for similar in second.similar_rows):
        return False
    has_conflict = _has_conflicting_values(get_columns(old), get_columns(new))
    return first.occurrence == second.occurrence and not has_conflict


class RowTable:
    """The fingerprints of one file's rows, indexed for matching."""

    def __init__(self, rows: Sequence[RowFingerprint]) -> None:
        self.rows = rows
        self.positions_by_messages: defaultdict[bytes, list[int]] = defaultdict(list)
        self.occurrences: list[int] = []
        """For each row, its index among the rows that equal it."""
        self._equal_row_counts: Counter[object] = Counter()
        for position, row in enumerate(rows):
            self.positions_by_messages[row.messages].append(position)
            self.occurrences.append(self._equal_row_counts[key := _get_equality_key(row)])
            self._equal_row_counts[key] += 1

    @cached_property
    def _column_names(self) -> set[str]:
        return {name for row in self.rows for name in get_columns(row)}

    @cached_property
    def _sorted_messages(self) -> list[bytes]:
        return sorted(self.positions_by_messages)

    def _iter_rows_starting_with(self, messages: bytes) -> Iterator[RowFingerprint]:
        """Yield the rows whose concatenated message digests start with `messages`."""
        successors = islice(
            self._sorted_messages, bisect_left(self._sorted_messages, messages), None
        )
        for longer in takewhile(lambda other: other.startswith(messages), successors):
            yield from (self.rows[position] for position in self.positions_by_messages[longer])

    def _matches_columns(self, run: RowFingerprint, row: RowFingerprint) -> bool:
        """Return whether `row` has the columns of `run`, except those dropped from the file.

        A label may be missing only if keys identify the row, as for a trajectory that was moved
        away from its reward file.
        """
        columns, has_keys = get_columns(row), bool(run.keys) and run.keys == row.keys
        return all(
            columns.get(name) == value
            or (name not in self._column_names and (has_keys or name in run.keys))
            for name, value in get_columns(run).items()
        )

    def build_row_identity(self, position: int) -> RowIdentity:
        """Return the identity to store for the row at `position`, to recognize it later."""
        run = self.rows[position]
        key = _get_equality_key(run)
        similar_counts = Counter(
            (row.hash_messages(), row.message_count, frozendict(get_columns(row)))
            for row in self._iter_rows_starting_with(run.messages)
            if _get_equality_key(row) != key and self._matches_columns(run, row)
            if row.messages == run.messages or not run.labels
        )
        similar_rows = [
            SimilarRow(digest, message_count, dict(columns), row_count)
            for (digest, message_count, columns), row_count in similar_counts.items()
        ]
        equal_row_count = self._equal_row_counts[key]
        features = enumerate(_list_features(run))
        shared = [i for i, feature in features if len(self._positions_by_feature[feature]) > 1]
        occurrence, is_only_row = self.occurrences[position], len(self.rows) == 1
        return RowIdentity(
            run, position, occurrence, equal_row_count, similar_rows, is_only_row, shared
        )

    def _is_known_similar_row(self, run: RowIdentity, row: RowFingerprint) -> bool:
        """Return whether `row` matches `run.similar_rows`, and no such row has been added."""
        for similar in run.similar_rows:
            if _matches_similar_row(row, similar):
                rows = self._iter_rows_starting_with(run.fingerprint.messages)
                earlier_count = sum(
                    other.row_count
                    for other in run.similar_rows
                    if other is similar
                    or (
                        other.message_count >= similar.message_count
                        and similar.columns.items() <= other.columns.items()
                    )
                )
                if sum(_matches_similar_row(other, similar) for other in rows) <= earlier_count:
                    return True
        return False

    def find_candidates(self, run: RowIdentity, *, is_own_file: bool) -> list[Candidate]:
        """Return the rows that could be `run`. `is_own_file` says that it came from this file."""
        fingerprint, candidates = run.fingerprint, []
        for position in self.positions_by_messages.get(fingerprint.messages, ()):
            row = self.rows[position]
            # Only in its own file is it known which rows had an outcome already.
            fits_labels = is_own_file or row.labels.keys() <= fingerprint.labels.keys()
            if (
                fits_labels
                and self._matches_columns(fingerprint, row)
                and not self._is_known_similar_row(run, row)
            ):
                rank = (
                    row.attributes != fingerprint.attributes,
                    not is_own_file or position != run.position,
                    get_columns(row) != get_columns(fingerprint),
                    self.occurrences[position] != run.occurrence,
                    abs(position - run.position),
                )
                candidates.append(Candidate(rank, position))
        may_have_grown = is_own_file and len(candidates) < run.equal_row_count
        if may_have_grown and 0 <= run.position < len(self.rows):
            row = self.rows[run.position]
            is_longer = _is_continued_by(run, row) and self._matches_columns(fingerprint, row)
            if is_longer and not self._is_known_similar_row(run, row):
                candidates.append(Candidate((0, 0, 1, 1, 0), run.position))
        return candidates

    @cached_property
    def _positions_by_feature(self) -> dict[object, list[int]]:
        positions = defaultdict(list)
        for position, row in enumerate(self.rows):
            for feature in set(_list_features(row)):
                positions[feature].append(position)
        return positions

    def find_replacement(self, run: RowIdentity) -> int | None:
        """Return the position of an edit or a rerun of `run`, if a feature identifies one."""
        if len(self.rows) == 1 and run.is_only_row:
            return 0
        shared = set(run.shared_features)
        features = {f for i, f in enumerate(_list_features(run.fingerprint)) if i not in shared}
        position_lists = (self._positions_by_feature.get(feature, ()) for feature in features)
        scores = Counter(positions[0] for positions in position_lists if len(positions) == 1)
        for position, _ in scores.most_common():
            row = self.rows[position]
            is_other_task = _has_conflicting_values(run.fingerprint.keys, row.keys)
            if not is_other_task and not self._is_known_similar_row(run, row):
                return position
        return None


def _get_equality_key(row: RowFingerprint) -> object:
    return row.messages, frozendict(row.keys), frozendict(row.labels)


def _list_features(row: RowFingerprint) -> list[object]:
    """Return the values that can identify `row`: each message digest, and its keys together."""
    return [*row.list_message_digests(), *([frozendict(row.keys)] if row.keys else [])]


def assign_rows[Run, Row](candidates: Iterable[tuple[tuple[int, ...], Run, Row]]) -> dict[Row, Run]:
    """Pair runs with rows, each at most once, lowest rank first."""
    assignment: dict[Row, Run] = {}
    assigned_runs: set[Run] = set()
    for _, run, row in sorted(candidates, key=lambda candidate: candidate[0]):
        if row not in assignment and run not in assigned_runs:
            assignment[row] = run
            assigned_runs.add(run)
    return assignment
