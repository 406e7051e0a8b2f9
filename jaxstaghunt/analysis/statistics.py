"""Estimates with their 95 % intervals. Across training runs, the unit is the seed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from jaxstaghunt.options import ListOf, OrNone, Real, refuse_unknown, text

Row = dict[str, Any]
Estimate = tuple[float | None, list[float] | None]
"""A value and its interval. Either is None if there are too few samples for it."""


def mean_with_interval(samples: ArrayLike) -> Estimate:
    """Student's t interval, for independent samples. Those that are NaN or None are left out."""
    return _trimmed_mean(samples, 0)


def interquartile_mean_with_interval(samples: ArrayLike) -> Estimate:
    """The mean without the lowest and the highest quarter, each rounded down to whole samples."""
    return _trimmed_mean(samples, 0.25)


def _trimmed_mean(samples: ArrayLike, share: float) -> Estimate:
    """The interval is a t interval on the winsorised variance. With nothing trimmed, it is Student's."""
    values = np.asarray(samples, np.float64)
    values = values[~np.isnan(values)]
    cut = int(share * values.size)
    kept = np.sort(values)[cut:-cut] if cut else values
    if kept.size < 2:
        return float(kept[0]) if kept.size else None, None
    squares = values.clip(kept.min(), kept.max()).var() * values.size
    mean, error = float(kept.mean()), np.sqrt(squares / (kept.size * (kept.size - 1)))
    margin = float(stdtrit(kept.size - 1, 0.975) * error)
    return mean, [mean - margin, mean + margin]


def share_with_interval(successes: ArrayLike) -> Estimate:
    """Wilson's interval, which stays sensible when all succeed or none do."""
    flags = np.asarray(successes, bool)
    if not flags.size:
        return None, None
    share, weight = float(flags.mean()), float(ndtri(0.975)) ** 2 / flags.size
    centre = (share + weight / 2) / (1 + weight)
    margin = (weight * (share * (1 - share) + weight / 4)) ** 0.5 / (1 + weight)
    return share, [centre - margin if share > 0 else 0.0, centre + margin if share < 1 else 1.0]


def columns(name: str, estimate: Estimate) -> Row:
    return dict(zip((name, f"{name}_interval"), estimate, strict=True))


def means(samples: Mapping[str, ArrayLike]) -> Row:
    """Each name's mean, and its `<name>_interval`."""
    rows = (columns(name, mean_with_interval(values)) for name, values in samples.items())
    return {name: value for row in rows for name, value in row.items()}


def summarise(
    rows: Sequence[Mapping[str, Any]],
    metric: str = "mean_return",
    *,
    by: Sequence[str] | str = (),
    threshold: float | None = None,
) -> list[Row]:
    """From a row for each seed to a row for each condition, which is a combination of the columns `by`.

    With a `threshold`, it adds the `share` of seeds whose `metric` reaches it. Fix that beforehand.
    """
    by, threshold = ListOf(text)("by", by), OrNone(Real())("threshold", threshold)
    for row in rows:
        refuse_unknown([metric, *by], row, "column")
    table = []
    for condition, members in grouped(rows, by):
        values = [Real(-1e38, 1e38)(metric, row[metric]) for row in members if row[metric] is not None]
        summary = condition | {"metric": metric, "seeds": len(values)}
        summary |= columns("mean", mean_with_interval(values))
        summary |= columns("interquartile_mean", interquartile_mean_with_interval(values))
        if threshold is not None:
            summary |= {"threshold": threshold}
            summary |= columns("share", share_with_interval(np.greater_equal(values, threshold)))
        table.append(summary | {"values": values})
    return table


def grouped(rows: Iterable[Mapping[str, Any]], by: Sequence[str]) -> list[tuple[Row, list]]:
    """Each combination of the columns `by`, in order of appearance, with its rows."""
    groups: dict[str, tuple[Row, list]] = {}
    for row in rows:
        condition = {name: row[name] for name in by}
        groups.setdefault(json.dumps(condition, default=str), (condition, []))[1].append(row)
    return list(groups.values())
