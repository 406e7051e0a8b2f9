"""Every interval holds the truth about 95 times in 100, on synthetic data whose truth is known.

With 1,000 trials a coverage of 0.95 is measured to 0.014, so a test asks for 0.92. Where an interval is meant
to be tight, it also may not cover too often.
"""

import numpy as np
import pytest
from scipy import stats

from jaxstaghunt.analysis import plots, summarise
from jaxstaghunt.analysis.statistics import (
    Moments,
    Ratio,
    differences,
    mean_of_estimates,
    share_difference_with_interval,
    wilson_interval,
)

TRIALS = 1000
ENOUGH = 0.92


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coverage(intervals, truth):
    low, high = np.transpose(list(intervals))
    return np.mean((low <= truth) & (truth <= high))


def over_episodes(name, samples):
    """An estimate for each column, from two batches of episodes."""
    moments = Moments({name: batch} for batch in np.array_split(samples, 2))
    return [moments.estimate(name, trial) for trial in range(samples.shape[1])]


def over_seeds(values, metric="x", **options):
    """A summary for each line of `values`."""
    rows = [{"trial": trial, metric: value} for trial, line in enumerate(values.tolist()) for value in line]
    return summarise(rows, metric, by="trial", **options)


def split(rng, seeds, chance=0.5):
    """Seeds that take 10 stags with this chance, and else none."""
    return 10 * (rng.random((TRIALS, seeds)) < chance) + rng.normal(0, 0.3, (TRIALS, seeds))


@pytest.mark.parametrize("episodes", [8, 1024])
def test_a_mean_over_episodes(rng, episodes):
    estimates = over_episodes("mean_return", rng.normal(60, 15, (episodes, TRIALS)))
    assert ENOUGH < coverage((interval for _, interval in estimates), 60) < 0.98


@pytest.mark.parametrize("expected", [0.5, 1, 2, 3, 4, 6, 10, 30])
def test_a_count_of_rare_events(rng, expected):
    estimates = over_episodes("stags", rng.poisson(expected / 256, (256, TRIALS)))
    assert coverage((interval for _, interval in estimates), expected / 256) > ENOUGH


@pytest.mark.parametrize("prize", [100, -100])
@pytest.mark.parametrize("expected", [4, 7, 15])
def test_a_return_that_rests_on_a_few_large_rewards(rng, prize, expected):
    returns = rng.normal(5, 2, (256, TRIALS)) + prize * rng.poisson(expected / 256, (256, TRIALS))
    estimates = over_episodes("mean_return", returns)
    assert coverage((interval for _, interval in estimates), 5 + prize * expected / 256) > ENOUGH


@pytest.mark.parametrize("times", [2, 3, 10])
def test_the_turn_of_a_rare_outcome(rng, times):
    estimates = over_episodes("turn", 1 + rng.binomial(8, 0.2, (times, TRIALS)))
    assert coverage((interval for _, interval in estimates), 2.6) > ENOUGH


@pytest.mark.parametrize("share", [0.05, 2 / 3, 0.98])
@pytest.mark.parametrize("with_hits", [3, 10, 40, 200])
def test_a_share_of_hits_that_come_in_bursts(rng, with_hits, share):
    hits = rng.geometric(0.4, (256, TRIALS)) * (rng.random((256, TRIALS)) < with_hits / 256)
    ratios = Moments()
    across = rng.binomial(hits, rng.beta(2 * share, 2 - 2 * share, hits.shape))
    ratios.add({"outgroup_share": Ratio(across, hits)})
    intervals = (ratios.estimate("outgroup_share", trial)[1] for trial in range(TRIALS))
    assert coverage(filter(None, intervals), share) > ENOUGH


def test_a_ratio_of_distances(rng):
    ratios = Moments()
    ratios.add({"segregation": Ratio(rng.gamma(9, 0.6, (64, TRIALS)), rng.gamma(9, 0.4, (64, TRIALS)))})
    assert ENOUGH < coverage((ratios.estimate("segregation", at)[1] for at in range(TRIALS)), 1.5) < 0.98


@pytest.mark.parametrize("trials", [5, 10, 1024])
def test_wilsons_interval_exactly_over_all_chances(trials):
    """A count is discrete, so coverage swings with the chance. It is lowest near 0.18 events in all."""
    chances, counts = np.geomspace(0.01 / trials, 0.5, 400)[:, None], np.arange(trials + 1)
    low, high = np.transpose([wilson_interval(count, trials)[1] for count in counts])
    covered = np.sum(stats.binom.pmf(counts, trials, chances) * (low <= chances) * (chances <= high), axis=1)
    assert (covered.mean() > 0.94, covered.min() > 0.83) == (True, True)


@pytest.mark.parametrize("chances", [(0.5, 0.5), (0.9, 0.1), (0.8, 0.5), (0.05, 0.02), (1, 0.7)])
def test_newcombes_interval_exactly_with_five_seeds(chances):
    def covers(*counts):
        low, high = share_difference_with_interval(*(np.arange(5) < count for count in counts))[1]
        return low <= chances[0] - chances[1] <= high

    weights = {counts: stats.binom.pmf(counts, 5, chances).prod() for counts in np.ndindex(6, 6)}
    assert sum(weight for counts, weight in weights.items() if covers(*counts)) > ENOUGH


def test_a_suites_score_with_scenarios_of_unequal_noise_and_a_skewed_one(rng):
    scores = [rng.normal(0.5, spread, (64, TRIALS)) for spread in (0.02, 0.1, 0.3)]
    scores.append(5.0 * rng.poisson(0.1, (64, TRIALS)))
    trials = zip(*(over_episodes("score", each) for each in scores), strict=True)
    assert ENOUGH < coverage((mean_of_estimates(each)[1] for each in trials), 0.5) < 0.98


@pytest.mark.parametrize("seeds", [2, 3, 5, 20])
def test_the_mean_and_the_interquartile_mean_of_seeds(rng, seeds):
    rows = over_seeds(rng.normal(size=(TRIALS, seeds)))
    assert ENOUGH < coverage((row["mean_interval"] for row in rows), 0) < 0.98
    assert ENOUGH < coverage((row["interquartile_mean_interval"] for row in rows), 0) < 0.995


@pytest.mark.parametrize(("seeds", "chance"), [(5, 0.5), (6, 0.6), (10, 0.7), (20, 0.72)])
def test_seeds_that_split_into_two_modes(rng, seeds, chance):
    rows = over_seeds(split(rng, seeds, chance), threshold=5)
    middle = stats.trim_mean(split(rng, 1000, chance).ravel(), 0.25)
    for name, truth in {"mean": 10 * chance, "interquartile_mean": middle, "share": chance}.items():
        assert coverage((row[f"{name}_interval"] for row in rows), truth) > ENOUGH, name


def test_only_the_share_allows_for_a_mode_that_no_seed_has_found(rng):
    """A third of these trials have all five seeds in the upper mode."""
    rows = over_seeds(split(rng, 5, 0.8), threshold=5)
    assert coverage((row["share_interval"] for row in rows), 0.8) > ENOUGH
    assert coverage((row["mean_interval"] for row in rows if row["share"] < 1), 8) > ENOUGH
    assert coverage((row["mean_interval"] for row in rows if row["share"] == 1), 8) == 0


def test_a_difference_of_conditions_of_unequal_size_and_spread_or_with_split_seeds(rng):
    steady = over_seeds(rng.normal(0, 0.3, (TRIALS, 8)))
    for values in (rng.normal(5, 3, (TRIALS, 4)), split(rng, 5)):
        pairs = zip(over_seeds(values), steady, strict=True)
        rows = (differences([other | {"name": "b"}, one | {"name": "a"}])[0] for one, other in pairs)
        assert ENOUGH < coverage((row["difference_interval"] for row in rows), 5) < 0.98


def played(name, episodes, has_own_episodes):
    """A row for each trial and run, from samples of `[episode, trial, run]`."""
    moments = Moments([{name: episodes}])
    return [
        {"trial": trial, "run": run}
        | ({"evaluation_seed": run} if has_own_episodes else {})
        | moments.means(trial, run)
        for trial, run in np.ndindex(episodes.shape[1:])
    ]


def returns_of_five_runs(rng, trials, has_own_episodes):
    """Most of a return is the luck of its grid, which runs share if they play the same episodes."""
    grids = rng.normal(0, 15, (64, trials, 5 if has_own_episodes else 1))
    returns = rng.normal(60, 0.3, (trials, 5)) + grids + rng.normal(0, 3, (64, trials, 5))
    return played("mean_return", returns, has_own_episodes)


@pytest.mark.parametrize("has_own_episodes", [True, False])
def test_an_interval_across_seeds_carries_the_luck_of_the_episodes(rng, has_own_episodes):
    rows = summarise(returns_of_five_runs(rng, TRIALS, has_own_episodes), by="trial")
    for name in ("mean_interval", "interquartile_mean_interval"):
        assert ENOUGH < coverage((row[name] for row in rows), 60) < 0.99


@pytest.mark.parametrize("expected", [1, 3, 10])
def test_an_event_that_is_rare_in_all_seeds(rng, expected):
    rows = played("stags", rng.poisson(expected / 320, (64, TRIALS, 5)), True)
    summaries = summarise(rows, "stags", by="trial")
    assert coverage((row["mean_interval"] for row in summaries), expected / 320) > ENOUGH
    never = summarise(played("stags", np.zeros((64, 1, 5)), True), "stags")[0] | {"name": "never"}
    gaps = (differences([never, row | {"name": "seldom"}])[0] for row in summaries)
    assert coverage((row["difference_interval"] for row in gaps), expected / 320) > ENOUGH


@pytest.mark.parametrize("has_own_episodes", [True, False])
def test_the_band_of_a_curve(rng, has_own_episodes):
    """Each point is a trial. The curve is averaged in bins of one point."""
    bands = []
    for _ in range(TRIALS // 100):
        rows = returns_of_five_runs(rng, 100, has_own_episodes)
        figure = plots.learning_curves([{"steps": row.pop("trial")} | row for row in rows], "mean_return")
        steps, ends = figure.axes[0].collections[0].get_paths()[0].vertices.T
        bands += [(ends[steps == step].min(), ends[steps == step].max()) for step in range(100)]
    assert ENOUGH < coverage(bands, 60) < 0.99
