"""A judge's accuracy and corrected rate. The Wilson intervals are from statsmodels 0.15."""

import random

import pytest
from pytest import approx

from jp_review.reports.stats.judge_validation import JudgedTrial, validate_judge


def build_trials(positives, negatives, unlabelled):
    """Return one trial per task. Each argument is (positive verdict count, trial count)."""
    classes = {True: positives, False: negatives, None: unlabelled}
    return [
        JudgedTrial(f"{reference}-{index}", index < count, reference)
        for reference, (count, total) in classes.items()
        for index in range(total)
    ]


@pytest.mark.parametrize("repeats", [1, 3])
def test_reference_values_which_identical_trials_do_not_change(repeats):
    result = validate_judge(build_trials((40, 50), (5, 50), (300, 1000)) * repeats)
    figures = result.tpr, result.tnr, result.precision, result.raw_rate, result.corrected_rate
    assert [(figure.rate, *figure.interval) for figure in figures] == [
        approx((0.8, 0.66962894, 0.88756250)),
        approx((0.9, 0.78639769, 0.95652424)),
        approx((40 / 45, 0.76500903, 0.95159528)),
        approx((0.3, 0.27240684, 0.32912386)),
        approx((0.2857, 0.1591, 0.3834), abs=5e-5),
    ]
    assert (result.tpr.count, result.tpr.total) == (40 * repeats, 50 * repeats)
    assert (result.has_enough_labels, result.warnings) == (True, [])


def test_unequal_clusters_converge_to_statsmodels_cluster_robust_interval():
    trials = [JudgedTrial(str(t), i < t % 5) for t in range(400) for i in range(t % 7 + 1)]
    assert validate_judge(trials).raw_rate.interval == approx((0.39575928, 0.46084686), abs=5e-4)


@pytest.mark.parametrize(
    ("counts", "rate", "warning"),
    [
        (((4, 5), (1, 30), (30, 100)), 8 / 23, "Too few labels: the reference has 5 positives and"),
        (((0, 0), (1, 30), (30, 100)), None, "has 0 positives and 30 negatives"),
        (((15, 30), (15, 30), (30, 100)), None, "no better than chance"),
        (((25, 30), (3, 30), (0, 0)), None, "no verdict on an unlabelled run"),
        (((25, 30), (9, 30), (1, 100)), 0, "clipped to 0%"),
        (((20, 30), (1, 30), (99, 100)), 1, "clipped to 100%"),
    ],
)
def test_unreliable_estimate_has_a_warning(counts, rate, warning):
    result = validate_judge(build_trials(*counts))
    assert (result.corrected_rate and result.corrected_rate.rate) == approx(rate)
    assert [warning in message for message in result.warnings] == [True]


def test_interval_is_uninformative_if_smoothing_leaves_the_judge_at_chance():
    assert validate_judge(build_trials((1, 1), (9, 10), (19, 20))).corrected_rate.interval == (0, 1)


def test_no_trials_give_no_figures():
    result = validate_judge([])
    assert (result.tpr, result.precision, result.has_enough_labels) == (None, None, False)


def test_simulated_coverage_of_corrected_rate():
    sample_count, hit_count = random.Random(1).binomialvariate, 0
    for _ in range(400):
        rates = (50, 0.8), (50, 0.1), (200, 0.3 * 0.8 + 0.7 * 0.1)
        trials = build_trials(*((sample_count(total, rate), total) for total, rate in rates))
        low, high = validate_judge(trials).corrected_rate.interval
        hit_count += low <= 0.3 <= high
    assert 0.93 <= hit_count / 400 <= 0.98
