import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxstaghunt.analysis import summarise
from jaxstaghunt.analysis.evaluation import equality
from jaxstaghunt.analysis.statistics import (
    Moments,
    difference_with_interval,
    interquartile_mean,
    mean_with_interval,
    means,
    share_difference_with_interval,
    share_with_interval,
)


def test_the_interval_is_students():
    mean, interval = mean_with_interval([1, 2, 3, 6])
    assert (mean, interval) == (3, pytest.approx([-0.4374, 6.4374], abs=1e-4))


def test_undefined_samples_are_left_out():
    assert mean_with_interval([np.nan, 2, None]) == (2, None)
    assert mean_with_interval([np.nan]) == share_with_interval([]) == (None, None)


def test_the_interquartile_mean_ignores_an_outlier_at_each_end_and_its_interval_only_among_many_seeds():
    assert interquartile_mean([900, 2, 3, 7, -50]) == (4, [-50, 900])
    # Winsorised: 1 1 2 2, whose squares sum to 1. The error is sqrt(1 / 2), and t(1) is 12.706.
    assert interquartile_mean([0, 1, 2, 3]) == (
        1.5,
        pytest.approx([-7.4846, 10.4846], abs=1e-3),
    )
    # The ranks move by 100 times t(99) / 20, which is 9.92.
    many = interquartile_mean([-1e6, *range(1, 99), 1e6])
    assert many == (49.5, pytest.approx([38.9, 60.1], abs=0.7))


def test_an_event_that_came_once_or_never_may_well_be_commoner():
    never, once = (means({"stags": np.arange(1000) < times})["stags_interval"] for times in (0, 1))
    # The exact Poisson limits are 3.69 and 5.57 events.
    assert (never, once) == (pytest.approx([0, 0.00369], abs=1e-5), pytest.approx([0, 0.0056], abs=1e-4))
    common = np.arange(1000) < 30
    assert means({"stags": common})["stags_interval"] == pytest.approx(mean_with_interval(common)[1])


def test_runs_that_may_share_their_episodes_get_the_luck_of_those_as_well():
    rows = [{"x": x, "x_interval": [x - 4, x + 4]} for x in 3 / 12.7062 * np.array([-1, 1])]

    def upper(extra):
        return summarise([row | extra(at) for at, row in enumerate(rows)], "x")[0]["mean_interval"][1]

    alike = [lambda at: {}, lambda at: {"seed": at}, lambda at: {"evaluation_seed": 7}]
    apart = [lambda at: {"evaluation_seed": at}, lambda at: {"provenance": {"seed": at}}]
    assert list(map(upper, alike + apart)) == pytest.approx([5, 5, 5, 3, 3], abs=1e-4)


def test_a_condition_with_the_name_of_a_column_of_the_summary_gets_its_own():
    rows = [{"threshold": level, "x": 1} for level in (7, 8)]
    summaries = summarise(rows, "x", by="threshold", threshold=0)
    assert [(row["threshold_setting"], row["threshold"]) for row in summaries] == [(7, 0), (8, 0)]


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
    mean, interval = Moments([{"x": np.concatenate(far_from_zero)}]).estimate("x")
    assert mean == pytest.approx(mean_with_interval(np.concatenate(far_from_zero))[0], abs=1e-4)
    assert Moments({"x": batch} for batch in far_from_zero).estimate("x") == (
        pytest.approx(mean, abs=1e-4),
        pytest.approx(interval, abs=1e-4),
    )
