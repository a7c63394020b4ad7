"""95% confidence intervals from one value per task. Tasks are assumed to be independent."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist, fmean

from jp_review.reports.stats.coefficients import compute_wilson_interval

Interval = tuple[float, float]

_CONFIDENCE = 0.95
NORMAL_CRITICAL_VALUE = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)

# The smallest sample for which a two-sided sign test can reject at the 5% level.
_MIN_CONSTANT_SAMPLE_SIZE = 6
_NEWTON_TOLERANCE = 1e-10


def compute_t_interval(values: Sequence[float]) -> Interval | None:
    """Return Student's t interval for the mean of `values`.

    Return None if there is one value, or a few equal ones: their variance is then unknown.
    """
    count, mean = len(values), fmean(values)
    if count < _MIN_CONSTANT_SAMPLE_SIZE and all(math.isclose(value, mean) for value in values):
        return None
    standard_error = math.dist(values, [mean] * count) / math.sqrt(count * (count - 1))
    margin = compute_t_critical_value(count - 1) * standard_error
    return mean - margin, mean + margin


@cache
def compute_t_critical_value(degrees_of_freedom: int) -> float:
    """Return the 97.5th percentile of Student's t distribution, by Newton's method."""
    exponent = (degrees_of_freedom + 1) / 2
    peak_density = math.exp(math.lgamma(exponent) - math.lgamma(degrees_of_freedom / 2))
    peak_density /= math.sqrt(degrees_of_freedom * math.pi)
    # The distribution function is concave here, so the iteration converges from below.
    value, step = NORMAL_CRITICAL_VALUE, math.inf
    while step > _NEWTON_TOLERANCE:
        density = peak_density * (1 + value**2 / degrees_of_freedom) ** -exponent
        step = (_CONFIDENCE - _compute_t_probability(value, degrees_of_freedom)) / (2 * density)
        value += step
    return value


def _compute_t_probability(value: float, degrees_of_freedom: int) -> float:
    """Return P(|T| < `value`), by the finite series for integer `degrees_of_freedom`."""
    angle = math.atan(value / math.sqrt(degrees_of_freedom))
    cosine, parity = math.cos(angle), degrees_of_freedom % 2
    total, term = 0.0, math.sin(angle) * cosine**parity
    for power in range(parity, degrees_of_freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 * (angle + total) / math.pi if parity else total


def compute_rate_interval(task_rates: Sequence[float]) -> Interval:
    """Return the Wilson interval for the mean of `task_rates`, at their effective sample size."""
    sample_size = estimate_effective_sample_size(task_rates, [1] * len(task_rates))
    return compute_wilson_interval(fmean(task_rates), sample_size)


def estimate_effective_sample_size(task_rates: Sequence[float], weights: Sequence[int]) -> float:
    """Return how many independent binary trials are as precise as the weighted mean rate.

    The variance between tasks is estimated with two pseudo-tasks, of rates 0 and 1. A task's trials
    therefore count as one until the data shows otherwise, which preserves coverage with few tasks
    and with rates near 0 or 1. With one binary trial per task, the result is the task count.
    """
    mean_weight = fmean(weights)
    padded_rates, padded_weights = [*task_rates, 0, 1], [*weights, mean_weight, mean_weight]
    rate = fmean(padded_rates, padded_weights)
    variance = fmean([(r - rate) ** 2 for r in padded_rates], [w**2 for w in padded_weights])
    kish_size = sum(weights) ** 2 / math.sumprod(weights, weights)
    return kish_size * rate * (1 - rate) / variance


def compute_rate_difference_interval(differences: Sequence[float]) -> Interval:
    """Return an interval for the mean of paired `differences` of rates, each in -1..1.

    This is the Wald interval with two pseudo-tasks, of differences -1 and 1. With one binary trial
    per task, it is Bonett and Price's interval for paired proportions.
    """
    padded = [*differences, -1, 1]
    centre = fmean(padded)
    margin = NORMAL_CRITICAL_VALUE * math.dist(padded, [centre] * len(padded)) / len(padded)
    return max(-1.0, centre - margin), min(1.0, centre + margin)
