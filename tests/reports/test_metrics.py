"""Means, pass rates and run comparisons. Reference values: SciPy 1.18 and statsmodels 0.15."""

import itertools
import math
import random

import pytest
from pytest import approx

from jp_review.core.errors import InvalidInputError
from jp_review.reports.stats.intervals import compute_t_critical_value
from jp_review.reports.stats.metrics import Observation, summarize_metric
from jp_review.reports.stats.run_comparison import TaskChange, compare_runs

COSTS_A = [[1.2, 1.6], [0.4], [3.1, 2.5, 2.9], [0.9, 1.1], [2.2]]
COSTS_B = [[1.0], [0.5, 0.3], [2.0, 2.2], [0.7], [1.5, 1.7, 1.3]]


def build_run(tasks, group=None):
    return [Observation(str(i), v, group) for i, values in enumerate(tasks) for v in values]


def build_binary_run(trial_and_pass_counts):
    return build_run([i < passes for i in range(n)] for n, passes in trial_and_pass_counts)


def get_estimate(observations, **options):
    (summary,) = summarize_metric(observations, **options)
    return summary.estimate


def test_t_critical_values_match_scipy():
    expected = {
        1: 12.706204736174694, 2: 4.302652729749462, 3: 3.1824463052837078, 4: 2.7764451051977934,
        9: 2.262157162798205, 30: 2.0422724563012378, 199: 1.9719565442517533,
        10000: 1.960201239890626,
    }  # fmt: skip
    assert {df: compute_t_critical_value(df) for df in expected} == approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("passes", "total", "expected"),
    [
        (0, 5, (0, 0.43448246478317487)),
        (1, 3, (0.06149194472039626, 0.7923403991979523)),
        (21, 50, (0.29375003354711976, 0.5576655823142176)),
        (50, 50, (0.9286524008666412, 1)),
    ],
)
@pytest.mark.parametrize("repeats", [1, 8])
def test_rate_interval_is_wilsons_and_identical_trials_do_not_narrow_it(
    passes, total, expected, repeats
):
    estimate = get_estimate(build_run([task < passes] * repeats for task in range(total)))
    assert (estimate.mean, *estimate.interval) == approx((passes / total, *expected))
    assert (estimate.task_count, estimate.trial_count) == (total, total * repeats)


def test_rate_interval_converges_to_statsmodels_cluster_robust_interval():
    estimate = get_estimate(build_binary_run((4, task % 5) for task in range(400)))
    assert estimate.interval == approx((0.46530901, 0.53469099), abs=2e-4)


def test_numeric_interval_matches_scipy_on_task_means():
    estimate = get_estimate(build_run(COSTS_A))
    assert (estimate.mean, *estimate.interval) == approx((1.5666667, 0.36996479, 2.76336855))


@pytest.mark.parametrize("tasks", [[[2, 3, 4]], [[2.5], [2.5], [2, 3]]])
def test_numeric_interval_is_none_without_a_variance_estimate(tasks):
    assert get_estimate(build_run(tasks)).interval is None


def test_values_between_0_and_1_are_a_rate_only_on_request():
    run = build_run([[0.01], [0.02], [0.9]])
    assert get_estimate(run).interval[0] < 0 < get_estimate(run, is_rate=True).interval[0]


def test_groups_are_summarized_separately_with_one_method():
    first, second = summarize_metric(build_run([[1], [1]], "a") + build_run([[1, 3], [4]], "b"))
    assert (first.group, first.estimate.interval, first.pass_rates) == ("a", None, [])
    assert (second.group, second.estimate.mean, second.pass_rates) == ("b", 3, [])
    assert summarize_metric([]) == []


@pytest.mark.parametrize(("value", "is_rate"), [(math.nan, None), (math.inf, False), (2, True)])
def test_invalid_value_names_its_task(value, is_rate):
    with pytest.raises(InvalidInputError, match=f"task '1' must be .*, got {value}"):
        summarize_metric(build_run([[1], [value]]), is_rate=is_rate)


def test_pass_rates_match_scipy_hypergeometric_with_unequal_trial_counts():
    (summary,) = summarize_metric(build_binary_run([(5, 2), (3, 3), (4, 0), (2, 1), (1, 1)]))
    actual = {
        r.k: (r.pass_at_k.mean, r.pass_hat_k.mean, r.omitted_task_count) for r in summary.pass_rates
    }
    assert [*actual[1], *actual[2], *actual[3], *actual[5]] == approx(
        [0.58, 0.58, 0, 0.675, 0.275, 1, 0.6333333, 0.3333333, 2, 1, 0, 4]
    )
    assert summary.estimate.mean == approx(0.58)


def test_pass_rates_are_unbiased_over_all_outcomes():
    pass_at_3 = pass_hat_3 = 0
    for outcome in itertools.product([0, 1], repeat=5):
        probability = math.prod(0.3 if passed else 0.7 for passed in outcome)
        rates = summarize_metric(build_run([outcome]), max_k=3)[0].pass_rates[-1]
        pass_at_3 += probability * rates.pass_at_k.mean
        pass_hat_3 += probability * rates.pass_hat_k.mean
    assert (pass_at_3, pass_hat_3) == approx((1 - 0.7**3, 0.3**3))


def test_numeric_comparison_matches_scipy_paired_t_test():
    result = compare_runs(build_run(COSTS_A), build_run(COSTS_B), is_higher_better=False)
    assert (result.a.mean, result.b.mean, result.difference, *result.interval) == approx(
        (1.5666667, 1.14, -0.4266667, -0.80305451, -0.05027882)
    )
    assert ([change.task for change in result.fixed], result.regressed) == (list("2403"), [])
    assert result.conclusion == (
        "B is better than A: B minus A is -0.427 on 5 paired tasks "
        "(95% interval -0.803 to -0.0503)."
    )


def test_binary_comparison_is_bonett_price_and_excludes_unpaired_tasks():
    pairs = [(0, 1)] * 12 + [(1, 0)] * 4 + [(1, 1)] * 20 + [(0, 0)] * 14
    run_a, run_b = (build_run([pair[side]] for pair in pairs) for side in (0, 1))
    result = compare_runs([*run_a, Observation("old", 1)], [Observation("new", 0), *run_b[::-1]])
    assert (result.a.mean, result.b.mean, result.difference, *result.interval) == approx(
        (0.48, 0.64, 0.16, -0.00050195691, 0.30819426)
    )
    assert (len(result.fixed), result.regressed[0]) == (12, TaskChange("12", 1, 0))
    assert (result.only_in_a, result.only_in_b, result.is_significant) == (["old"], ["new"], False)
    assert result.conclusion.startswith("The data cannot tell A and B apart: B minus A is +16.0 ")


def test_rate_comparison_converges_to_scipy_paired_t_test():
    run_a = build_binary_run((4, task % 5) for task in range(400))
    run_b = build_binary_run((4, task % 5 if task % 3 else task % 4 + 1) for task in range(400))
    assert compare_runs(run_a, run_b).interval == approx((0.0154956, 0.0682544), abs=1.2e-3)
    assert compare_runs(run_b, run_a).conclusion.startswith("B is worse than A")


@pytest.mark.parametrize(
    ("tasks_a", "tasks_b"),
    [([[0]] * 3, [[1]] * 3), ([[0] * 50], [[1] * 50]), ([[2], [5]], [[3], [6]])],
)
def test_few_tasks_cannot_tell_runs_apart(tasks_a, tasks_b):
    result = compare_runs(build_run(tasks_a), build_run(tasks_b))
    assert (result.difference, result.is_significant) == (1, False)
    assert result.conclusion.startswith("The data cannot tell A and B apart")


def test_rounding_error_is_not_a_change():
    result = compare_runs(build_run([[0.1] * 3] * 9), build_run([[0.1]] * 9))
    assert (result.regressed, result.fixed, result.is_significant) == ([], [], False)


def test_runs_without_common_tasks_have_no_difference():
    result = compare_runs(build_run([[1]]), [])
    assert (result.difference, result.only_in_a) == (None, ["0"])
    assert "no task in common" in result.conclusion


@pytest.mark.parametrize(("task_count", "rate"), [(5, 0.5), (10, 0.03), (30, 0.95)])
def test_simulated_coverage_with_correlated_trials(task_count, rate):
    generator, mean_hits, difference_hits = random.Random(1), 0, 0

    def sample_run(task_rates):
        counts = [generator.randint(1, 6) for _ in task_rates]
        return build_binary_run(
            (n, generator.binomialvariate(n, p)) for n, p in zip(counts, task_rates, strict=True)
        )

    for _ in range(400):
        rates = [generator.betavariate(rate, 1 - rate) for _ in range(task_count)]
        result = compare_runs(sample_run(rates), sample_run([p / 2 for p in rates]))
        mean_hits += result.a.interval[0] <= rate <= result.a.interval[1]
        difference_hits += result.interval[0] <= -rate / 2 <= result.interval[1]
    assert min(mean_hits, difference_hits) / 400 >= 0.92
