"""Evolution, against closed forms, a general solver and a Markov chain."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from jaxstaghunt import analysis
from jaxstaghunt.analysis import plots, populations
from jaxstaghunt.analysis.signals import information

STAG_HUNT = [[100, 30], [70, 60]]
ROCK_PAPER_SCISSORS = [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]


def table(payoffs, margin=0):
    return [
        {"player": "abcd"[one], "partner": "abcd"[other], "mean_return": value}
        | {"mean_return_interval": [value - margin, value + margin]}
        for (one, other), value in np.ndenumerate(np.float64(payoffs))
    ]


def basins(report):
    return [row["basin"] for row in report["players"]]


def points(report):
    return [
        (np.round(list(row["shares"].values()), 3).tolist(), row["stability"])
        for row in report["rest_points"]
    ]


@pytest.mark.parametrize(
    ("payoffs", "expected", "kinds"),
    [
        (
            [[100, 20], [70, 65]],
            [0.4, 0.6],
            [([1, 0], "stable"), ([0, 1], "stable"), ([0.6, 0.4], "unstable")],
        ),
        ([[3, 0], [5, 1]], [0, 1], [([1, 0], "unstable"), ([0, 1], "stable")]),
        ([[3, 1], [5, 0]], [0, 0], [([1, 0], "unstable"), ([0, 1], "unstable"), ([0.333, 0.667], "stable")]),
        ([[2, 2], [2, 1]], [1, 0], [([1, 0], "neutral"), ([0, 1], "unstable")]),
        ([[2, 1], [2, 1]], [0, 0], [([1, 0], "neutral"), ([0, 1], "neutral")]),
    ],
    ids=["stag hunt", "prisoner's dilemma", "chicken", "weak dominance", "a tie"],
)
def test_two_players(payoffs, expected, kinds):
    report = analysis.evolution(table(payoffs))
    assert [*basins(report), report["mixed"]] == pytest.approx([*expected, 1 - sum(expected)])
    assert points(report) == kinds
    assert populations.basins(np.float64([payoffs]), 1024)[0] == pytest.approx(expected, abs=0.002)


def test_three_conventions_have_the_basins_of_their_closed_form():
    """Convention i wins where a[i] * x[i] is greatest. A uniform mix is three exponentials, so with r = 1 / a
    that has the chance 1 - r[i] / (r[i] + r[j]) - r[i] / (r[i] + r[k]) + r[i] / sum(r).
    """
    report = analysis.evolution(table(np.diag([1, 2, 3])))
    assert basins(report) == pytest.approx([0.1288, 0.3394, 0.5318], abs=0.003)
    assert [kind for _, kind in points(report)] == ["stable"] * 3 + ["saddle"] * 3 + ["unstable"]
    assert points(report)[-1][0] == [0.545, 0.273, 0.182]


def test_a_cycle_ends_in_nobody():
    report = analysis.evolution(table(ROCK_PAPER_SCISSORS))
    assert (basins(report), report["mixed"]) == ([0, 0, 0], 1)
    assert points(report)[-1] == ([0.333, 0.333, 0.333], "neutral")


def test_a_player_that_is_barely_better_than_its_twin_takes_over_in_the_end():
    assert basins(
        analysis.evolution(table([[100, 100, 30], [99.9, 99.9, 29.9], [70, 70, 60]]))
    ) == pytest.approx([0.75, 0, 0.25], abs=0.005)


@settings(max_examples=10)
@given(st.integers(0, 2**31))
def test_destinations_are_those_of_a_general_solver(seed):
    generator = np.random.default_rng(seed)
    payoffs, mixes = generator.normal(size=(4, 4)) + np.eye(4), generator.dirichlet(np.ones(4), 5)

    def flow(_, logs):
        mix = np.exp(logs - logs.max())
        return payoffs @ mix / mix.sum()

    for mix, end in zip(mixes, populations.destinations(payoffs, mixes), strict=True):
        logs = solve_ivp(flow, (0, 2000), np.log(mix), rtol=1e-8, atol=1e-8).y[:, -1]
        assert end == (logs.argmax() if np.diff(np.sort(logs))[-1] > 15 else -1)


def test_fixation_is_that_of_the_markov_chain():
    size, selection, payoffs, chain = 6, 0.05, np.float64([[100, 20], [70, 65]]), np.eye(7)
    for count in range(1, size):
        mutant, resident = (payoffs @ [count, size - count] - payoffs.diagonal()) / (size - 1)
        up = 1 / (1 + np.exp(-selection * (mutant - resident)))
        chain[count, count - 1 : count + 2] = 1 - up, 0, up
    first = analysis.evolution(table(payoffs), population=size, selection=selection)["fixation"][0]
    assert (first["mutant"], first["resident"]) == ("a", "b")
    assert first["probability"] == pytest.approx(np.linalg.matrix_power(chain, 4096)[1, -1])


def test_fixation_without_selection_is_chance_and_strong_selection_does_not_overflow():
    def chances(selection):
        report = analysis.evolution(table([[3, 0], [5, 1]]), population=1000, selection=selection)
        return [row["probability"] for row in report["fixation"]]

    assert (chances(0), chances(1e6)) == (pytest.approx([0.001, 0.001]), [0, 1])


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_egttools_if_that_is_installed(seed):
    egt, generator = pytest.importorskip("egttools"), np.random.default_rng(seed)
    payoffs = generator.uniform(0, 60, (3, 3)) + 40 * np.eye(3)
    report = analysis.evolution(table(payoffs), population=30, selection=0.02)
    game = egt.games.Matrix2PlayerGameHolder(3, payoffs)  # It must outlive what is made of it.
    theirs = egt.analytical.PairwiseComparison(30, game)
    pairs = [(one, other) for one in range(3) for other in range(3) if one != other]
    expected = [theirs.calculate_fixation_probability(*pair, 0.02) for pair in pairs]
    assert [row["probability"] for row in report["fixation"]] == pytest.approx(expected, rel=1e-6, abs=1e-7)

    def flow(_, mix):
        return egt.analytical.replicator_equation(mix / mix.sum(), payoffs)

    for row in report["rest_points"]:
        assert np.abs(flow(0, np.array(list(row["shares"].values())))).max() < 1e-9
    mixes = generator.dirichlet(np.ones(3), 100)
    ends = [solve_ivp(flow, (0, 50), mix, rtol=1e-8, atol=1e-12).y[:, -1] for mix in mixes]
    assert populations.destinations(payoffs, mixes).tolist() == [
        x.argmax() if x.max() > 0.999 else -1 for x in ends
    ]


def test_a_basins_interval_carries_the_error_of_the_payoffs():
    generator, covered = np.random.default_rng(0), 0
    for seed in range(100):
        measured = table(STAG_HUNT + generator.normal(0, 2, (2, 2)), margin=3.92)
        low, high = analysis.evolution(measured, population=2, seed=seed)["players"][0]["basin_interval"]
        covered += low <= 0.5 <= high
    assert 89 <= covered <= 99
    narrow, wide = (analysis.evolution(table(np.eye(3), margin))["players"][0] for margin in (0.05, 0.4))
    assert wide["basin_interval"][0] < narrow["basin_interval"][0] < 1 / 3 < narrow["basin_interval"][1]


def test_a_rest_point_that_the_errors_leave_in_doubt_says_so():
    report = analysis.evolution(table([[100, 30], [99.9, 60]], margin=2))
    assert [row["certainty"] for row in report["rest_points"]] == pytest.approx([0.5, 1, 0.5], abs=0.12)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_the_plot_names_every_player_as_text(size):
    rows = [row | {name: f"${row[name]}$" for name in ("player", "partner")} for row in table(np.eye(size))]
    figure = plots.evolution(analysis.evolution(rows))
    figure.draw_without_rendering()
    texts = " ".join(each.get_text() for each in figure.findobj(lambda each: hasattr(each, "get_text")))
    assert all(rf"\${name}\$" in texts for name in "abcd"[:size])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table(STAG_HUNT)[:3], "the table lacks b beside b"),
        (table(STAG_HUNT) * 2, "the table has a beside a twice"),
        (table([[1]]), "from 2 to 12 players, and the table has 1"),
        ([{"player": "a"}], "a row has no partner"),
        ([row | {"group_size": 4} for row in table(STAG_HUNT)], "these played in groups of 4"),
        (table([[1, 2], [3, np.nan]]), "must be a number"),
        ("table.json", "rows must be the table of crossplay"),
    ],
)
def test_a_bad_table_is_refused(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        analysis.evolution(rows)


def test_information_is_unbiased_for_words_that_mean_nothing_and_exact_for_a_noisy_channel():
    generator = np.random.default_rng(0)
    for chances, bits in ([0.25] * 4, 0), ([0.45, 0.05, 0.05, 0.45], 0.531):
        found = [information(generator.multinomial(20, chances, 32).reshape(32, 2, 2)) for _ in range(200)]
        assert np.mean([value for value, _ in found]) == pytest.approx(bits, abs=0.006 if bits else 0.001)
        assert np.mean([low <= bits <= high for _, (low, high) in found]) > 0.9
