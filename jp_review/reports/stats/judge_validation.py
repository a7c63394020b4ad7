"""Measures a judge's errors against reference labels, and corrects its rate for them."""

import math
from collections.abc import Collection, Iterable
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from jp_review.core.text import format_count
from jp_review.reports.stats.coefficients import compute_wilson_interval
from jp_review.reports.stats.intervals import (
    NORMAL_CRITICAL_VALUE,
    Interval,
    estimate_effective_sample_size,
)
from jp_review.reports.stats.metrics import Observation, group_by_task

MIN_LABELS_PER_CLASS = 20
"""With fewer, the interval of a TPR or TNR of 80% is over 34 percentage points wide."""


class JudgedTrial(NamedTuple):
    """Whether the judge, and the reference if it has labelled the trial, found it positive."""

    task: str
    verdict: bool
    reference: bool | None = None


class Proportion(Struct, frozen=True):
    """`count` of `total` trials, with a 95% interval that is clustered by task."""

    count: int
    total: int
    rate: float
    interval: Interval
    effective_sample_size: float


class CorrectedRate(Struct, frozen=True):
    rate: float
    interval: Interval


class JudgeValidation(Struct, frozen=True):
    """A figure is None if no trial is in its denominator."""

    tpr: Proportion | None
    tnr: Proportion | None
    precision: Proportion | None
    """Among the labelled trials. Unlike TPR and TNR, it depends on their share of positives."""
    raw_rate: Proportion | None
    """The judge's positive rate on the unlabelled trials."""
    corrected_rate: CorrectedRate | None
    """The estimated true rate on the unlabelled trials. `warnings` says why it is None."""
    has_enough_labels: bool
    warnings: list[str]


def validate_judge(trials: Collection[JudgedTrial]) -> JudgeValidation:
    """Return the accuracy of one judge on the labelled `trials`, and its rate on the others.

    The estimates are biased if the labelled trials were chosen by the judge's verdict, or were used
    to tune it.
    """
    tpr = _estimate_proportion(Observation(t.task, t.verdict) for t in trials if t.reference)
    labelled = [trial for trial in trials if trial.reference is not None]
    tnr = _estimate_proportion(
        Observation(t.task, not t.verdict) for t in labelled if not t.reference
    )
    precision = _estimate_proportion(
        Observation(t.task, bool(t.reference)) for t in labelled if t.verdict
    )
    raw_rate = _estimate_proportion(
        Observation(t.task, t.verdict) for t in trials if t.reference is None
    )
    warnings, corrected_rate = [], None
    positive_count, negative_count = tpr.total if tpr else 0, tnr.total if tnr else 0
    has_enough_labels = min(positive_count, negative_count) >= MIN_LABELS_PER_CLASS
    if not has_enough_labels:
        warnings.append(
            f"Too few labels: the reference has {format_count(positive_count, 'positive')} and "
            f"{format_count(negative_count, 'negative')}. Label at least {MIN_LABELS_PER_CLASS} "
            "of each."
        )
    if raw_rate is None:
        warnings.append("No rate is estimated: the judge has no verdict on an unlabelled run.")
    elif tpr and tnr and tpr.rate + tnr.rate <= 1:
        warnings.append(
            "The rate cannot be corrected: the judge is no better than chance on the labels "
            f"(TPR {tpr.rate:.0%}, TNR {tnr.rate:.0%})."
        )
    elif tpr and tnr:
        # Rogan and Gladen's estimator.
        estimate = (raw_rate.rate + tnr.rate - 1) / (tpr.rate + tnr.rate - 1)
        rate, (low, high) = _clip_rate(estimate), _compute_corrected_interval(raw_rate, tpr, tnr)
        corrected_rate = CorrectedRate(rate, (min(low, rate), max(high, rate)))
        if not math.isclose(rate, estimate, abs_tol=1e-9):
            warnings.append(
                f"The corrected rate is clipped to {rate:.0%}: the raw rate, {raw_rate.rate:.0%}, "
                f"is outside the {1 - tnr.rate:.0%} to {tpr.rate:.0%} that the TNR and TPR allow."
            )
    return JudgeValidation(
        tpr, tnr, precision, raw_rate, corrected_rate, has_enough_labels, warnings
    )


def _estimate_proportion(observations: Iterable[Observation]) -> Proportion | None:
    """Return the share of true `observations`, or None if there are none.

    Trials, not tasks, have equal weight: the correction holds only for shares of trials.
    """
    if not (tasks := group_by_task(observations).values()):
        return None
    sizes = list(map(len, tasks))
    count, total = sum(values.count(True) for values in tasks), sum(sizes)
    sample_size = estimate_effective_sample_size(list(map(fmean, tasks)), sizes)
    interval = compute_wilson_interval(count / total, sample_size)
    return Proportion(count, total, count / total, interval, sample_size)


def _compute_corrected_interval(raw_rate: Proportion, tpr: Proportion, tnr: Proportion) -> Interval:
    """Return Lang and Reiczigel's interval, with effective sample sizes in place of counts."""
    z = NORMAL_CRITICAL_VALUE
    raw, raw_variance = _smooth_proportion(raw_rate, z**2)
    sensitivity, sensitivity_variance = _smooth_proportion(tpr, 2)
    specificity, specificity_variance = _smooth_proportion(tnr, 2)
    if (youden_index := sensitivity + specificity - 1) <= 0:
        return 0.0, 1.0
    rate = (raw + specificity - 1) / youden_index
    shift = 2 * z**2 * (rate * sensitivity_variance - (1 - rate) * specificity_variance)
    variance = (
        raw_variance + (1 - rate) ** 2 * specificity_variance + rate**2 * sensitivity_variance
    )
    margin = z * math.sqrt(variance) / youden_index
    return _clip_rate(rate + shift - margin), _clip_rate(rate + shift + margin)


def _smooth_proportion(proportion: Proportion, pseudo_count: float) -> tuple[float, float]:
    """Return the rate and its variance after adding `pseudo_count` trials, half of them true."""
    size = proportion.effective_sample_size
    rate = (size * proportion.rate + pseudo_count / 2) / (size + pseudo_count)
    return rate, rate * (1 - rate) / (size + pseudo_count)


def _clip_rate(rate: float) -> float:
    return min(1.0, max(0.0, rate))
