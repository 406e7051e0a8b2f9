import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxstaghunt.analysis import summarise
from jaxstaghunt.analysis.metrics import equality
from jaxstaghunt.analysis.moments import Moments, means
from jaxstaghunt.analysis.statistics import (
    difference_with_interval,
    interquartile_mean_with_interval,
    mean_with_interval,
    share_difference_with_interval,
    share_with_interval,
)


def test_the_interval_is_students():
    mean, interval = mean_with_interval([1, 2, 3, 6])
    assert (mean, interval) == (3, pytest.approx([-0.4374, 6.4374], abs=1e-4))


def test_undefined_samples_are_left_out():
    assert mean_with_interval([np.nan, 2, None]) == (2, None)
    assert mean_with_interval([np.nan]) == share_with_interval([]) == (None, None)


def test_the_interquartile_mean_ignores_an_outlier_at_each_end():
    # Winsorised: 2 2 3 7 7, whose squares sum to 26.8. The error is sqrt(26.8 / 6), and t(2) is 4.3027.
    mean, interval = interquartile_mean_with_interval([900, 2, 3, 7, -50])
    assert (mean, interval) == (4, pytest.approx([-5.0934, 13.0934], abs=1e-3))


def test_both_intervals_cover_the_truth_about_95_times_in_100_with_five_seeds():
    samples = np.random.default_rng(0).normal(size=(2000, 5))
    for estimate in (mean_with_interval, interquartile_mean_with_interval):
        covered = [low < 0 < high for _, (low, high) in map(estimate, samples)]
        assert 0.93 < np.mean(covered) < 0.97


@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_the_interval_of_a_share_is_wilsons(flags):
    expected = stats.binomtest(sum(flags), len(flags)).proportion_ci(method="wilson")
    assert share_with_interval(flags) == (pytest.approx(np.mean(flags)), pytest.approx(list(expected)))


def test_a_summary_has_a_row_for_each_condition_and_counts_seeds():
    rows = [
        {"hidden": hidden, "stags": stags}
        for hidden, stags in [([], 9), (["id"], 0), ([], 5), ([], 1), (["id"], None)]
    ]
    shown, hidden = summarise(rows, "stags", by="hidden", threshold=5)
    assert (shown["hidden"], shown["seeds"], shown["mean"], shown["values"]) == ([], 3, 5, [9, 5, 1])
    assert (shown["share"], shown["share_interval"]) == (2 / 3, pytest.approx([0.2077, 0.9385], abs=1e-4))
    assert (hidden["seeds"], hidden["mean"], hidden["mean_interval"], hidden["share"]) == (1, 0, None, 0)
    with pytest.raises(ValueError, match="unknown column 'stag'; did you mean 'stags'"):
        summarise(rows, "stag")


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ([5, 5, 5], 1),
        ([0, 0, 0], 1),
        ([-2, -2, -2], 1),
        ([9, 0, 0], 1 / 3),
        ([1, np.nan, 3], 0.75),
        ([-1, np.nan, -3], 0.75),
        ([-4, 4, np.nan], 0.5),
        ([7, np.nan, np.nan], 1),
    ],
)
def test_equality(returns, expected):
    assert equality(np.array([returns], float)) == pytest.approx([expected])


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=8).filter(any))
def test_equality_is_the_formula_in_the_manual(returns):
    gaps = sum(abs(one - other) for one in returns for other in returns)
    expected = 1 - gaps / (2 * len(returns) * sum(map(abs, returns)))
    assert equality(np.array([returns])) == pytest.approx([expected])
    assert 0 < expected <= 1


def test_an_interval_keeps_within_what_is_possible():
    rows = [dict.fromkeys(("stags", "probability", "mean_return", "gap"), value) for value in (0.05, 0.95)]
    intervals = {name: summarise(rows, name)[0]["mean_interval"] for name in rows[0]}
    wide = pytest.approx(6.2178, abs=1e-4)
    assert (intervals["stags"], intervals["probability"]) == ([0, wide], [0, 1])
    assert intervals["mean_return"] == intervals["gap"] == [pytest.approx(-5.2178, abs=1e-4), wide]
    assert summarise(rows, "gap", bounds=[-1, 1])[0]["interquartile_mean_interval"] == [-1, 1]
    assert means({"hares": [0, 0, 3]})["hares_interval"][0] == 0
    assert means({"costs": [0, 0, -3]})["costs_interval"][0] < -3  # A cost may be set below 0.
    with pytest.raises(ValueError, match=r"bounds must be \[low, high\], with every gap between"):
        summarise(rows, "gap", bounds=[0, 0.5])


def test_a_difference_has_welchs_interval():
    first, second = [1, 2, 3, 4.5], [0, 10, 3]
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert difference_with_interval(first, second) == (
        pytest.approx(-1.70833, abs=1e-5),
        pytest.approx(list(expected)),
    )
    assert [difference_with_interval([3, 3], other) for other in ([1, 1], [1], [])] == [
        (2, [2, 2]),
        (2, None),
        (None, None),
    ]


def test_a_difference_of_shares_has_newcombes_interval():
    # 56 of 70 against 48 of 80 is the first example of Newcombe (1998).
    difference, interval = share_difference_with_interval(np.arange(70) < 56, np.arange(80) < 48)
    assert [difference, *interval] == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


@given(
    st.lists(st.lists(st.floats(-10, 10) | st.just(np.nan), min_size=1, max_size=5), min_size=1, max_size=4)
)
def test_batches_give_the_estimate_of_all_their_samples_together(batches):
    far_from_zero = [np.add(batch, 1e9) for batch in batches]
    mean, interval = mean_with_interval(np.concatenate(far_from_zero))
    assert Moments({"x": batch} for batch in far_from_zero).estimate("x") == (
        pytest.approx(mean, abs=1e-4),
        pytest.approx(interval, abs=1e-4),
    )
