"""Chance-corrected agreement coefficients. Each is None if all verdicts are equal."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, pvariance


def compute_cohens_kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Return kappa, or None if `pairs` is empty or all its verdicts are the same."""
    first_counts, second_counts = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    expected = sum(count * second_counts[verdict] for verdict, count in first_counts.items())
    observed, total = sum(a == b for a, b in pairs), len(pairs)
    return None if expected == total**2 else (observed * total - expected) / (total**2 - expected)


def compute_weighted_kappa(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Return Cohen's kappa with quadratic weights for `pairs` of ratings."""
    if len({rating for pair in pairs for rating in pair}) < 2:
        return None
    first_ratings, second_ratings = zip(*pairs, strict=True)
    bias = fmean(first_ratings) - fmean(second_ratings)
    expected = pvariance(first_ratings) + pvariance(second_ratings) + bias**2
    return 1 - fmean((a - b) ** 2 for a, b in pairs) / float(expected)


def compute_krippendorffs_alpha(units: Sequence[Sequence[str | float]]) -> float | None:
    """Return alpha for `units` of two or more verdicts: nominal for labels, else interval."""
    verdicts = [verdict for unit in units for verdict in unit]
    if len(set(verdicts)) < 2:
        return None
    observed = sum(_sum_squared_distances(unit) / (len(unit) - 1) for unit in units)
    return 1 - observed * (len(verdicts) - 1) / _sum_squared_distances(verdicts)


def _sum_squared_distances(verdicts: Sequence[str | float]) -> float:
    """Return the sum of the squared distances of all ordered pairs of `verdicts`."""
    if isinstance(verdicts[0], str):
        return len(verdicts) ** 2 - sum(count**2 for count in Counter(verdicts).values())
    numbers = list(map(float, verdicts))
    mean = fmean(numbers)
    return 2 * len(numbers) * sum((number - mean) ** 2 for number in numbers)


def compute_wilson_interval(rate: float, total: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval of `rate` in `total` independent observations."""
    z = 1.959963984540054
    centre = rate + z**2 / (2 * total)
    half_width = z * (rate * (1 - rate) / total + z**2 / (4 * total**2)) ** 0.5
    scale = 1 + z**2 / total
    return max(0.0, (centre - half_width) / scale), min(1.0, (centre + half_width) / scale)
