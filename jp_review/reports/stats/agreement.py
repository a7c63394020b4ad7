"""Inter-rater agreement, for pairs of authors and for all authors together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from msgspec import Struct

from jp_review.core import pointers
from jp_review.core.exact_json import Json, is_number
from jp_review.reports.stats.coefficients import (
    compute_cohens_kappa,
    compute_krippendorffs_alpha,
    compute_weighted_kappa,
)
from jp_review.reports.stats.counted_notes import CountedNote
from jp_review.reports.stats.pairing import match_verdicts, select_latest_per_target
from jp_review.schemas.fields import SchemaField


class Disagreement(Struct, frozen=True):
    link: str | None
    verdicts: tuple[str, str]


class Agreement(Struct, frozen=True):
    """The agreement of two authors on one field.

    `confusion[a][b]` counts the pairs in which the first author chose `a` and the second `b`.
    """

    field: str
    authors: tuple[str, str]
    pairs: int
    unpaired: int
    """The number of these authors' verdicts that are in no pair."""
    agreement: float
    kappa: float | None
    weighted_kappa: float | None
    confusion: dict[str, dict[str, int]]
    disagreements: list[Disagreement]


class Reliability(Struct, frozen=True):
    """The agreement of all authors. `places` counts the targets that at least two judged."""

    field: str
    authors: list[str]
    places: int
    unpaired: int
    alpha: float | None


def supports_agreement(field: SchemaField) -> bool:
    """Return whether `field` is categorical or an integer rating."""
    is_rating = field.scalar_type == "integer" and not field.is_list
    return is_rating or field.control in ("choice", "choices", "boolean")


class VerdictComparison:
    """Compares the authors' current verdicts in the field at `path`."""

    def __init__(self, rows: Iterable[CountedNote], path: str, field: SchemaField) -> None:
        self._path, self._field = path, field
        self._is_scale = field.scalar_type in ("integer", "number") and not field.is_list
        self._by_author: defaultdict[str, list[CountedNote]] = defaultdict(list)
        judged = (row for row in rows if row.judge and self._is_verdict(row))
        for row in select_latest_per_target(judged):
            self._by_author[row.judge or ""].append(row)

    def _get_value(self, row: CountedNote) -> Json:
        return pointers.get_field_value(row.data, self._path)

    def _is_verdict(self, row: CountedNote) -> bool:
        """Return whether `row` is current and has a usable value in the field."""
        value = self._get_value(row)
        is_valid = is_number(value) and abs(value) < 1e100 if self._is_scale else value is not None
        return is_valid and row.status == "current"

    def _format_label(self, row: CountedNote) -> str:
        """Return the field's value in `row` as a category. A list becomes a sorted set."""
        value = self._get_value(row)
        if self._field.is_list and isinstance(value, list):
            return "{" + ", ".join(sorted(set(map(self._field.format_value, value)))) + "}"
        return self._field.format_value(value)

    def _match_verdicts(self, authors: Sequence[str]) -> tuple[list[list[CountedNote]], int]:
        """Return the groups of `authors`' verdicts on one target, and the unmatched count."""
        rows = [row for author in authors for row in self._by_author[author]]
        groups = match_verdicts(rows)
        paired = {row.identity for unit in groups for row in unit}
        return groups, len({row.identity for row in rows} - paired)

    def compute_pairwise_agreement(self) -> list[Agreement]:
        """Return the agreement of each pair of authors that judged a common target."""
        conversation_ids = {
            author: {row.conversation_id for row in rows}
            for author, rows in self._by_author.items()
        }
        agreements = (
            self._compute_agreement((first, second))
            for first, second in combinations(sorted(conversation_ids), 2)
            if conversation_ids[first] & conversation_ids[second]
        )
        return list(filter(None, agreements))

    def list_pairs(
        self, authors: tuple[str, str]
    ) -> list[tuple[tuple[str, str], list[CountedNote]]]:
        """Return the labels and the two notes of each matched pair of verdicts by `authors`."""
        return [
            ((self._format_label(a), self._format_label(b)), [a, b])
            for a, b in self._match_verdicts(authors)[0]
        ]

    def compute_reliability(self) -> Reliability | None:
        """Return Krippendorff's alpha for all authors, or None if there are fewer than two."""
        authors = sorted(self._by_author)
        if len(authors) < 2:
            return None
        groups, unpaired = self._match_verdicts(authors)
        get_verdict = self._get_number if self._is_scale else self._format_label
        alpha = compute_krippendorffs_alpha([[get_verdict(row) for row in unit] for unit in groups])
        return Reliability(self._path, authors, len(groups), unpaired, alpha)

    def _get_number(self, row: CountedNote) -> float:
        return float(self._get_value(row))

    def _compute_agreement(self, authors: tuple[str, str]) -> Agreement | None:
        """Return the agreement of two `authors`, or None if no verdicts pair up."""
        rows, unpaired = self._match_verdicts(authors)
        if not rows:
            return None
        pairs = [(self._format_label(first), self._format_label(second)) for first, second in rows]
        counts = Counter(pairs)
        used_labels = {label for pair in counts for label in pair}
        option_labels = [self._field.format_value(option.value) for option in self._field.options]
        ordered = [*option_labels, *sorted(used_labels)]
        if self._is_scale:
            ordered = sorted(used_labels, key=float)
        labels = [label for label in dict.fromkeys(ordered) if label in used_labels]
        numbers = (
            [(self._get_number(a), self._get_number(b)) for a, b in rows] if self._is_scale else []
        )
        return Agreement(
            self._path,
            authors,
            len(pairs),
            unpaired,
            sum(first == second for first, second in pairs) / len(pairs),
            compute_cohens_kappa(pairs),
            compute_weighted_kappa(numbers),
            {first: {second: counts[first, second] for second in labels} for first in labels},
            [
                Disagreement(unit[0].link, pair)
                for unit, pair in zip(rows, pairs, strict=True)
                if pair[0] != pair[1]
            ],
        )
