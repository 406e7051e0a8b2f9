"""Estimates with their 95 % intervals: `Moments` across episodes, and `summarise` across seeds.

`docs/conditions.md` lists the methods, and `tests/analysis/test_coverage.py` simulates each.
"""

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from jaxstaghunt._core.options import ListOf, OrNone, Real, complaint, refuse_unknown, text

Row = dict[str, Any]
Table = Sequence[Mapping[str, Any]]
Estimate = tuple[float | None, list[float] | None]
"""A value and its interval. Either is None if there are too few samples for it."""
Bounds = tuple[float, float]

EVALUATION_SEED = "evaluation_seed"  # The column that says which episodes a run played.
SAMPLE = Real(-1e38, 1e38)
UNBOUNDED = -np.inf, np.inf
# An event adds at most 1 to each of these, which bounds the mean of one that no episode has shown.
COUNTS = (
    "stags", "hares", "joint_hunts", "failed_hunts", "punishments_given", "punishments_received", "victims",
    "hits_per_pair_within", "hits_per_pair_across", "joint_hunts_within", "joint_hunts_across",
    "disallowed_actions",
)  # fmt: skip
NON_NEGATIVE = (
    *COUNTS, "shares_given", "shares_received", "costs", "turns_removed", "turns_frozen", "distance",
    "sustainability", "victim_entropy", "segregation", "episodes", "entropy", "approximate_kl", "critic_loss",
    "turns_waiting", "words", "gifts_given", "gifts_received",
)  # fmt: skip
FRACTIONS = (
    "probability", "share", "equality", "peace", "clipped_fraction", "outgroup_share", "outgroup_chance",
)  # fmt: skip
BOUNDS = {"turn": (1, np.inf), **dict.fromkeys(NON_NEGATIVE, (0, np.inf)), **dict.fromkeys(FRACTIONS, (0, 1))}
UNSEEN = -np.log(0.025)  # With so many events to be expected, one sample in 40 has none.
FEW = 10  # Episodes on the rarer side of a share.


def columns(name: str, estimate: Estimate) -> Row:
    return dict(zip((name, f"{name}_interval"), estimate, strict=True))


def labelled(labels: Mapping[str, Any], results: Row) -> Row:
    """Join labels and results in a row. A label with the name of a result becomes `<name>_setting`."""
    return {f"{name}_setting" if name in results else name: value for name, value in labels.items()} | results


def grouped(rows: Iterable[Mapping[str, Any]], by: Sequence[str]) -> list[tuple[Row, list]]:
    """Return each combination of the columns `by`, in order of appearance, with its rows."""
    groups: dict[str, tuple[Row, list]] = {}
    for row in rows:
        condition = {name: row[name] for name in by}
        groups.setdefault(json.dumps(condition, default=str), (condition, []))[1].append(row)
    return list(groups.values())


# Across seeds


def summarise(
    rows: Table,
    metric: str = "mean_return",
    *,
    by: Sequence[str] | str = (),
    threshold: float | None = None,
    bounds: Sequence[float] | None = None,
) -> list[Row]:
    """Summarise a metric across seeds, with 95 % intervals.

    If the rows have a `<metric>_interval`, they are assumed to share their episodes, and that error widens
    the intervals. This is not assumed if each row has its own `evaluation_seed`, or its own seed in
    `provenance`.

    Args:
        rows: A dict for each seed of each condition.
        metric: The column to summarise. A row in which it is None is left out.
        by: The columns whose values define a condition. By default all rows are one condition.
        threshold: Also report the `share` of seeds whose metric is at least this. Choose it before you see
            the results.
        bounds: The least and the greatest possible value, to which intervals are cut. Those of our own
            metrics are known.

    Returns:
        A row for each condition, with the number of `seeds`, their `values`, and the `mean` and
        `interquartile_mean` with their intervals.
    """
    by, threshold = ListOf(text)("by", by), OrNone(Real())("threshold", threshold)
    for row in rows:
        refuse_unknown([metric, *by], row, "column")
    samples = [SAMPLE(metric, row[metric]) for row in rows if row[metric] is not None]
    possible = bounds_of(metric, samples) if bounds is None else ListOf(Real(*UNBOUNDED))("bounds", bounds)
    if len(possible) != 2 or not all(possible[0] <= sample <= possible[1] for sample in samples):
        raise ValueError(complaint("bounds", f"[low, high], with every {metric} between them", bounds))
    table = []
    for condition, all_runs in grouped(rows, by):
        runs = [run for run in all_runs if run[metric] is not None]
        values = [SAMPLE(metric, run[metric]) for run in runs]
        summary: Row = {"metric": metric, "seeds": len(values)}
        for name, method in ("mean", mean_with_interval), ("interquartile_mean", interquartile_mean):
            summary |= columns(name, _clipped(possible, _with_episode_error(method(values), runs, metric)))
        if threshold is not None:
            summary |= {"threshold": threshold}
            summary |= columns("share", share_with_interval(np.greater_equal(values, threshold)))
        table.append(labelled(condition, summary | {"values": values}))
    return table


def _with_episode_error(estimate: Estimate, runs: Table, metric: str) -> Estimate:
    """Add the runs' mean margins across episodes, where the spread of the runs cannot show that error.

    That is so if they may have played the same episodes, or if they all agree, as when none saw a rare event.
    """
    value, interval = estimate
    spread_shows_it = have_own_episodes(runs) and len({run[metric] for run in runs}) > 1
    if value is None or interval is None or spread_shows_it:
        return estimate
    of_episodes = np.mean([margins_in(run, metric) for run in runs], axis=0)
    return value, _reaching(value, [margins(estimate), of_episodes])


def have_own_episodes(runs: Table) -> bool:
    """Tell whether these rows, one for each run, say that no two of the runs played the same episodes."""
    return len(set(map(evaluation_seed_of, runs)) - {None}) == len(runs)


def evaluation_seed_of(run: Mapping[str, Any]) -> int | None:
    return run.get(EVALUATION_SEED, run.get("provenance", {}).get("seed"))


def differences(summaries: Table) -> list[Row]:
    """Return a row for each pair of named rows of `summarise`: the later one less the earlier."""
    return [_difference(later, earlier) for earlier, later in itertools.combinations(summaries, 2)]


def _difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> Row:
    values, metric = (one["values"], other["values"]), one["metric"]
    difference, interval = difference_with_interval(*values)
    if difference is not None and interval:
        # Welch's interval takes the mean of seeds that all agree to be exact, so their own margins are added.
        ours, theirs = (
            margins_in(each, "mean") if np.ptp(each["values"]) == 0 else (0, 0) for each in (one, other)
        )
        interval = _reaching(difference, [margins((difference, interval)), ours, theirs[::-1]])
    low, high = bounds_of(metric, np.concatenate(values))
    row = {"name": one["name"], "versus": other["name"], "metric": metric}
    row |= columns("difference", _clipped((low - high, high - low), (difference, interval)))
    if "threshold" in one:
        successes = (np.greater_equal(each, one["threshold"]) for each in values)
        row |= columns("share_difference", share_difference_with_interval(*successes))
    return row


# Across episodes


class Ratio(NamedTuple):
    """Samples of a ratio of means. The mean of each episode's own ratio would be biased."""

    top: np.ndarray
    bottom: np.ndarray


Samples = Mapping[str, ArrayLike | Ratio]
"""Arrays of one shape, with a leading axis of episodes. NaN stands where a value is undefined."""


class Moments:
    """Running means over episodes, which are added a batch at a time so that none need be kept."""

    def __init__(self, batches: Iterable[Samples] = ()) -> None:
        self._names: list[str] = []
        self._size = np.zeros((), int)
        self._total = self._squares = self._cubes = np.zeros(())  # Powers are of distances from the mean.
        self._least = self._greatest = np.full((), np.nan)
        self._ratio_sums: dict[str, np.ndarray] = {}
        for samples in batches:
            self.add(samples)

    def add(self, samples: Samples) -> None:
        """Add a batch. An episode counts for a ratio if both parts are defined, and the bottom is above 0."""
        plain = {}
        for name, each in samples.items():
            if isinstance(each, Ratio):
                counts = ~np.isnan(each.top) & (each.bottom > 0)
                x, y = np.where(counts, each, 0.0)
                sums = np.sum([counts, x, y, x * x, x * y, y * y], axis=1)
                self._ratio_sums[name] = self._ratio_sums.get(name, 0) + sums
            else:
                plain[name] = each
        if plain:
            self._names = list(plain)
            self._merge(np.stack(list(plain.values()), axis=1, dtype=np.float64))

    def means(self, *index: int) -> Row:
        """Return each name's mean and its `<name>_interval`, at this index of any further axes."""
        estimates = (columns(name, self.estimate(name, *index)) for name in (*self._names, *self._ratio_sums))
        return {key: value for each in estimates for key, value in each.items()}

    def estimate(self, name: str, *index: int) -> Estimate:
        if name in self._ratio_sums:
            return _ratio_interval(name, *(sums[index] for sums in self._ratio_sums[name]))
        at = self._names.index(name), *index
        if (size := int(self._size[at])) == 0:
            return None, None
        mean, least, greatest = self._total[at] / size, self._least[at], self._greatest[at]
        estimate = _skewed_interval(mean, self._squares[at], self._cubes[at], size)
        # A rare outcome's few turns may agree by chance, and a rare event may not have come.
        if size > 1 and least == greatest and (name == "turn" or (name in COUNTS and mean == 0)):
            estimate = float(mean), [mean - UNSEEN / size, mean + UNSEEN / size]
        return _clipped(bounds_of(name, [least, greatest]), estimate)

    def _merge(self, values: np.ndarray) -> None:
        """The formulas of Chan, Golub and LeVeque, and of Pébay, stay exact for a small spread."""
        size, total = np.sum(~np.isnan(values), axis=0), np.nansum(values, axis=0)
        mean, both = total / np.maximum(size, 1), np.maximum(size + self._size, 1)
        shift = mean - self._total / np.maximum(self._size, 1)
        squares, cubes = (np.nansum((values - mean) ** power, axis=0) for power in (2, 3))
        between = shift**2 * size * self._size / both
        skew = between * (self._size - size) + 3 * (self._size * squares - size * self._squares)
        self._cubes = self._cubes + (cubes + shift / both * skew)
        self._squares = self._squares + (squares + between)
        self._size, self._total = self._size + size, self._total + total
        self._least = np.fmin(self._least, np.fmin.reduce(values))
        self._greatest = np.fmax(self._greatest, np.fmax.reduce(values))


def means(samples: Samples) -> Row:
    """Return the mean of each name's samples, with its `<name>_interval`."""
    return Moments([samples]).means()


def _skewed_interval(mean: float, squares: float, cubes: float, size: int) -> Estimate:
    """Return Student's interval, lengthened on the side of the long tail where the samples are too few.

    Cochran's rule asks for 25 times the squared skewness, which is 25 occurrences of a rare event. With
    fewer, the variance is taken to grow with the mean as the third moment says, as in Wilson's interval.
    """
    value, interval = _t_interval(mean, squares, size)
    if interval is None or 25 * cubes**2 <= squares**3 or squares == 0:
        return value, interval
    margin, lean = interval[1] - mean, ndtri(0.975) ** 2 * cubes / (2 * squares * size)
    end = float(mean + lean + np.sign(lean) * math.hypot(lean, margin))
    return value, [min(interval[0], end), max(interval[1], end)]


def _ratio_interval(name: str, size: float, x: float, y: float, xx: float, xy: float, yy: float) -> Estimate:
    """Return a t interval on `x - ratio * y`, from sums over episodes. This is the delta method.

    A share with few events on one side also gets Wilson's interval, since their spread may well be 0.
    """
    if not size:
        return None, None
    ratio = x / y
    squares = max(xx - 2 * ratio * xy + ratio**2 * yy, 0) / (y / size) ** 2
    value, interval = _t_interval(ratio, squares, int(size))
    effective = y**2 / yy  # Kish's number of episodes, if all events of one fall on the same side.
    if interval and name == "outgroup_share" and min(ratio, 1 - ratio) * effective < FEW:
        ends = [*interval, *(wilson_interval(ratio * effective, effective)[1] or ())]
        interval = [min(ends), max(ends)]
    return _clipped(bounds_of(name, [ratio]), (value, interval))


# The textbook intervals


def mean_with_interval(samples: ArrayLike, trim: float = 0) -> Estimate:
    """Return Student's interval or, with a share to `trim` from each end, Yuen's. NaN is left out."""
    values = np.asarray(samples, np.float64)
    values = values[~np.isnan(values)]
    cut = int(trim * values.size)
    kept = np.sort(values)[cut:-cut] if cut else values
    if not kept.size:
        return None, None
    return _t_interval(kept.mean(), values.clip(kept.min(), kept.max()).var() * values.size, kept.size)


def interquartile_mean(samples: Sequence[float]) -> Estimate:
    """Return the mean without the lowest and the highest quarter, each rounded down to whole samples.

    Yuen's interval sees only the samples that are kept, and those may all lie in one of two modes. So it
    is extended to the means of the middle half when its ranks are moved by their own sampling error.
    """
    values, size = np.sort(samples), len(samples)
    mean, interval = mean_with_interval(values, trim=0.25)
    if interval is None:
        return mean, None

    def mean_between(start: float, stop: float) -> float:
        """Quantiles beyond 0 and 1 are the extreme samples."""
        edges = np.clip([start, *np.arange(1, size) / size, stop], start, stop)
        return float(np.average(values, weights=np.diff(edges)))

    shift = stdtrit(size - 1, 0.975) * 0.5 / np.sqrt(size)
    low, high = (mean_between(0.25 + each, 0.75 + each) for each in (-shift, shift))
    return mean, [min(interval[0], low), max(interval[1], high)]


def _t_interval(mean: float, squares: float, size: int) -> Estimate:
    """`squares` is the sum of the samples' squared distances from their mean."""
    if size < 2:
        return float(mean), None
    margin = stdtrit(size - 1, 0.975) * np.sqrt(squares / (size * (size - 1)))
    return float(mean), [float(mean - margin), float(mean + margin)]


def difference_with_interval(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Return Welch's interval for the first mean less the second. Their variances need not be equal."""
    one, other = np.asarray(first, np.float64), np.asarray(second, np.float64)
    difference = float(one.mean() - other.mean()) if one.size and other.size else None
    if difference is None or min(one.size, other.size) < 2:
        return difference, None
    sizes = np.array([one.size, other.size])
    variances = np.array([one.var(ddof=1), other.var(ddof=1)]) / sizes
    if not variances.any():
        return difference, [difference, difference]
    freedom = variances.sum() ** 2 / np.sum(variances**2 / (sizes - 1))
    margin = float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
    return difference, [difference - margin, difference + margin]


def wilson_interval(successes: float, trials: float) -> Estimate:
    """Return a share with Wilson's interval, which stays sensible when all succeed or none do."""
    share, weight = successes / trials, float(ndtri(0.975)) ** 2 / trials
    centre = (share + weight / 2) / (1 + weight)
    margin = (weight * (share * (1 - share) + weight / 4)) ** 0.5 / (1 + weight)
    return share, [centre - margin if share > 0 else 0.0, centre + margin if share < 1 else 1.0]


def share_with_interval(successes: ArrayLike) -> Estimate:
    flags = np.asarray(successes, bool)
    return wilson_interval(int(flags.sum()), flags.size) if flags.size else (None, None)


def share_difference_with_interval(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Return Newcombe's interval for the first share less the second, from Wilson's for each."""
    return difference_of_estimates(share_with_interval(first), share_with_interval(second))


def mean_of_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the mean of independent estimates."""
    mean = float(np.mean([value for value, _ in estimates if value is not None]))
    return mean, _reaching(mean, np.divide(list(map(margins, estimates)), len(estimates)))


def sum_of_estimates(estimates: Sequence[Estimate], plus: float = 0) -> Estimate:
    """Return the sum of independent estimates and an exact number."""
    total = plus + sum(value for value, _ in estimates if value is not None)
    return total, _reaching(total, list(map(margins, estimates)))


def difference_of_estimates(one: Estimate, other: Estimate) -> Estimate:
    """Return the first of two independent estimates less the second. It has an interval only if both do."""
    if one[0] is None or other[0] is None:
        return None, None
    interval = _reaching(one[0] - other[0], [margins(one), margins(other)[::-1]])
    return one[0] - other[0], interval if one[1] and other[1] else None


# Margins and bounds


def margins(estimate: Estimate) -> tuple[float, float]:
    """Return how far an interval reaches down and up. One that is missing reaches nowhere."""
    value, interval = estimate
    return (0.0, 0.0) if value is None or not interval else (value - interval[0], interval[1] - value)


def margins_in(row: Mapping[str, Any], name: str) -> tuple[float, float]:
    """Return a column's margins. An interval that does not hold its value is left from another quantity."""
    found = margins((row[name], row.get(f"{name}_interval")))
    return found if min(found) >= 0 else (0.0, 0.0)


def _reaching(value: float, errors: ArrayLike) -> list[float]:
    """Return the interval round a value from the margins of independent errors, which add in squares."""
    down, up = np.hypot.reduce(errors).tolist()
    return [value - down, value + up]


def bounds_of(metric: str, samples: ArrayLike) -> Bounds:
    """Return what the metric can be. Samples outside that, such as negative costs, show it has no bounds."""
    (low, high), values = BOUNDS.get(metric, UNBOUNDED), np.asarray(samples, np.float64)
    return UNBOUNDED if np.any((values < low) | (values > high)) else (low, high)


def _clipped(bounds: Bounds, estimate: Estimate) -> Estimate:
    """The true value is within the bounds, so cutting an interval to them costs no coverage."""
    value, interval = estimate
    return value, interval and np.clip(interval, *bounds).tolist()
