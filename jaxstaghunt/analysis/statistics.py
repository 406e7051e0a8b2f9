"""Estimates with their 95 % intervals. Across training runs, the unit is the seed."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from jaxstaghunt._core.options import ListOf, OrNone, Real, complaint, refuse_unknown, text

Row = dict[str, Any]
Estimate = tuple[float | None, list[float] | None]
"""A value and its interval. Either is None if there are too few samples for it."""
Bounds = tuple[float, float]

EVALUATION_SEED = "evaluation_seed"  # The column that says which episodes a run played.
SAMPLE = Real(-1e38, 1e38)
UNBOUNDED = -np.inf, np.inf
BOUNDS: dict[str, Bounds] = {
    **dict.fromkeys(("probability", "share", "equality", "peace", "clipped_fraction"), (0, 1)),
    **dict.fromkeys(("outgroup_share", "outgroup_chance"), (0, 1)),
    "turn": (1, np.inf),
    **dict.fromkeys(
        (
            "stags", "hares", "joint_hunts", "failed_hunts", "shares_given", "shares_received", "costs",
            "punishments_given", "punishments_received", "turns_removed", "distance", "sustainability",
            "episodes", "entropy", "approximate_kl", "critic_loss", "victims", "victim_entropy",
            "turns_frozen", "hits_per_pair_within", "hits_per_pair_across", "joint_hunts_within",
            "joint_hunts_across", "segregation", "disallowed_actions",
        ),
        (0, np.inf),
    ),
}  # fmt: skip


def bounds_of(metric: str, samples: ArrayLike) -> Bounds:
    """What the metric can be. Samples outside that, such as negative costs, show that it has no bounds."""
    (low, high), values = BOUNDS.get(metric, UNBOUNDED), np.asarray(samples, np.float64)
    return UNBOUNDED if np.any((values < low) | (values > high)) else (low, high)


def within(bounds: Bounds, estimate: Estimate) -> Estimate:
    """The true value is within the bounds, so cutting an interval to them costs no coverage."""
    value, interval = estimate
    return value, interval and np.clip(interval, *bounds).tolist()


def mean_with_interval(samples: ArrayLike) -> Estimate:
    """Student's t interval, for independent samples. Those that are NaN or None are left out."""
    return _trimmed_mean(_defined(samples), 0)


def interquartile_mean_with_interval(samples: ArrayLike) -> Estimate:
    """The mean without the lowest and the highest quarter, each rounded down to whole samples.

    Yuen's interval sees only the samples that are kept, and those may all lie in one of two modes. So it
    is extended to the means of the middle half when its ranks are moved by their own sampling error.
    """
    values = np.sort(_defined(samples))
    mean, interval = _trimmed_mean(values, 0.25)
    if interval is None:
        return mean, None
    shift = stdtrit(values.size - 1, 0.975) * 0.5 / np.sqrt(values.size)
    low, high = (_mean_between(values, 0.25 + each, 0.75 + each) for each in (-shift, shift))
    return mean, [min(interval[0], low), max(interval[1], high)]


def _defined(samples: ArrayLike) -> np.ndarray:
    values = np.asarray(samples, np.float64)
    return values[~np.isnan(values)]


def _mean_between(ordered: np.ndarray, start: float, stop: float) -> float:
    """The mean of the quantiles from `start` to `stop`. Those beyond 0 and 1 are the extreme samples."""
    edges = np.clip([start, *np.arange(1, ordered.size) / ordered.size, stop], start, stop)
    return float(np.average(ordered, weights=np.diff(edges)))


def _trimmed_mean(values: np.ndarray, share: float) -> Estimate:
    """The interval is a t interval on the winsorised variance. With nothing trimmed, it is Student's."""
    cut = int(share * values.size)
    kept = np.sort(values)[cut:-cut] if cut else values
    if not kept.size:
        return None, None
    return t_interval(kept.mean(), values.clip(kept.min(), kept.max()).var() * values.size, kept.size)


def t_interval(mean: float, squares: float, size: int) -> Estimate:
    """`squares` is the sum of the samples' squared distances from their mean."""
    if size < 2:
        return float(mean), None
    margin = stdtrit(size - 1, 0.975) * np.sqrt(squares / (size * (size - 1)))
    return float(mean), [float(mean - margin), float(mean + margin)]


def skewed_interval(mean: float, squares: float, cubes: float, size: int) -> Estimate:
    """Student's interval, lengthened on the side of the long tail where the samples are too few for it.

    Cochran's rule asks for 25 times the squared skewness, which is 25 occurrences of a rare event. With
    fewer, the variance is taken to grow with the mean as the third moment says, as in Wilson's interval.
    """
    value, interval = t_interval(mean, squares, size)
    if interval is None or 25 * cubes**2 <= squares**3 or squares == 0:
        return value, interval
    margin, lean = interval[1] - mean, ndtri(0.975) ** 2 * cubes / (2 * squares * size)
    end = float(mean + lean + np.sign(lean) * math.hypot(lean, margin))
    return value, [min(interval[0], end), max(interval[1], end)]


def mean_of_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates. Their margins add in squares, on each side."""
    mean = float(np.mean([value for value, _ in estimates if value is not None]))
    down, up = np.hypot.reduce(list(map(margins, estimates))) / len(estimates)
    return mean, [mean - float(down), mean + float(up)]


def margins(estimate: Estimate) -> tuple[float, float]:
    """How far an interval reaches down and up. One that is missing reaches nowhere."""
    value, interval = estimate
    return (0.0, 0.0) if value is None or not interval else (value - interval[0], interval[1] - value)


def episode_margins(rows: Sequence[Mapping[str, Any]], metric: str) -> list[tuple[float, float]]:
    """An interval that does not hold its row's value was left there from another quantity."""
    found = (margins((row[metric], row.get(f"{metric}_interval"))) for row in rows)
    return [each if min(each) >= 0 else (0.0, 0.0) for each in found]


def have_own_episodes(rows: Sequence[Mapping[str, Any]]) -> bool:
    """Whether these rows, one for each run, say that no two of the runs played the same episodes."""
    seeds = {row.get(EVALUATION_SEED, row.get("provenance", {}).get("seed")) for row in rows}
    return len(seeds - {None}) == len(rows)


def with_luck(estimate: Estimate, values: ArrayLike, luck: ArrayLike, are_independent: bool) -> Estimate:
    """An interval across runs, with the luck of the episodes added where the runs' spread cannot show it.

    That is so if they may have played the same episodes, or if they all agree, as when none saw a rare
    event. `luck` holds the margins of each run's interval across its episodes.
    """
    value, interval = estimate
    if value is None or interval is None or (are_independent and np.ptp(values) > 0):
        return estimate
    down, up = np.hypot(margins(estimate), np.asarray(luck).mean(axis=0)).tolist()
    return value, [value - down, value + up]


def mean_across_runs(
    rows: Sequence[Mapping[str, Any]], metric: str, method: Callable = mean_with_interval
) -> Estimate:
    """From a row for each run. `method` gives an estimate from samples."""
    rows = [row for row in rows if row[metric] is not None]
    values = [row[metric] for row in rows]
    estimate = method(values)
    return with_luck(estimate, values, episode_margins(rows, metric), have_own_episodes(rows))


def difference_with_interval(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Welch's interval for the first mean less the second. It does not take their variances to be equal."""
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


def share_difference_with_interval(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Newcombe's interval for the first share less the second, from Wilson's for each."""
    (one, ours), (other, theirs) = share_with_interval(first), share_with_interval(second)
    if one is None or other is None or not ours or not theirs:
        return None, None
    down, up = math.hypot(one - ours[0], theirs[1] - other), math.hypot(ours[1] - one, other - theirs[0])
    return one - other, [one - other - down, one - other + up]


def share_with_interval(successes: ArrayLike) -> Estimate:
    flags = np.asarray(successes, bool)
    return wilson_interval(int(flags.sum()), flags.size) if flags.size else (None, None)


def wilson_interval(successes: float, trials: float) -> Estimate:
    """It stays sensible when all succeed or none do."""
    share, weight = successes / trials, float(ndtri(0.975)) ** 2 / trials
    centre = (share + weight / 2) / (1 + weight)
    margin = (weight * (share * (1 - share) + weight / 4)) ** 0.5 / (1 + weight)
    return share, [centre - margin if share > 0 else 0.0, centre + margin if share < 1 else 1.0]


def columns(name: str, estimate: Estimate) -> Row:
    return dict(zip((name, f"{name}_interval"), estimate, strict=True))


def labelled(labels: Mapping[str, Any], results: Mapping[str, Any]) -> Row:
    """One row of both. A label that has the name of a result gets the column `<name>_setting`."""
    return {f"{name}_setting" if name in results else name: value for name, value in labels.items()} | dict(
        results
    )


def summarise(
    rows: Sequence[Mapping[str, Any]],
    metric: str = "mean_return",
    *,
    by: Sequence[str] | str = (),
    threshold: float | None = None,
    bounds: Sequence[float] | None = None,
) -> list[Row]:
    """From a row for each seed to a row for each condition, which is a combination of the columns `by`.

    With a `threshold`, it adds the `share` of seeds whose `metric` reaches it. Fix that beforehand.
    Intervals keep within `bounds`, the least and the greatest that is possible. Our own metrics need none.
    Rows with a `<metric>_interval` are taken to share their episodes, whose luck then widens the intervals,
    unless each has its own `evaluation_seed`, or its own seed in `provenance`.
    """
    by, threshold = ListOf(text)("by", by), OrNone(Real())("threshold", threshold)
    for row in rows:
        refuse_unknown([metric, *by], row, "column")
    possible = _possible(bounds, metric, [row[metric] for row in rows if row[metric] is not None])
    table = []
    for condition, members in grouped(rows, by):
        values = [SAMPLE(metric, row[metric]) for row in members if row[metric] is not None]
        summary: Row = {"metric": metric, "seeds": len(values)}
        summary |= columns("mean", within(possible, mean_across_runs(members, metric)))
        middle = mean_across_runs(members, metric, interquartile_mean_with_interval)
        summary |= columns("interquartile_mean", within(possible, middle))
        if threshold is not None:
            summary |= {"threshold": threshold}
            summary |= columns("share", share_with_interval(np.greater_equal(values, threshold)))
        table.append(labelled(condition, summary | {"values": values}))
    return table


def _possible(bounds: Any, metric: str, samples: list) -> Bounds:
    values = [SAMPLE(metric, sample) for sample in samples]
    if bounds is None:
        return bounds_of(metric, values)
    given = ListOf(Real(*UNBOUNDED))("bounds", bounds)
    if len(given) != 2 or not all(given[0] <= value <= given[1] for value in values):
        raise ValueError(complaint("bounds", f"[low, high], with every {metric} between them", bounds))
    return given


def grouped(rows: Iterable[Mapping[str, Any]], by: Sequence[str]) -> list[tuple[Row, list]]:
    """Each combination of the columns `by`, in order of appearance, with its rows."""
    groups: dict[str, tuple[Row, list]] = {}
    for row in rows:
        condition = {name: row[name] for name in by}
        groups.setdefault(json.dumps(condition, default=str), (condition, []))[1].append(row)
    return list(groups.values())
