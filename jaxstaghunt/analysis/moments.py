"""Means over episodes with their intervals, gathered a batch at a time so that no episode is kept."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxstaghunt.analysis.statistics import (
    Estimate,
    Row,
    bounds_of,
    columns,
    skewed_interval,
    t_interval,
    wilson_interval,
    within,
)

Samples = Mapping[str, ArrayLike]
"""Arrays of one shape, with a leading axis of episodes. NaN stands where a value is undefined."""

# An event adds at most 1 to each of these, which bounds the mean of one that no episode has shown.
COUNTS = (
    "stags", "hares", "joint_hunts", "failed_hunts", "punishments_given", "punishments_received", "victims",
    "hits_per_pair_within", "hits_per_pair_across", "joint_hunts_within", "joint_hunts_across",
    "disallowed_actions",
)  # fmt: skip
UNSEEN = -np.log(0.025)  # With so many events to be expected, one sample in 40 has none.
SHARES = ("outgroup_share",)  # Ratios of a count to one that includes it.
FEW = 10  # Episodes on the rarer side of a share.


class Ratio(NamedTuple):
    """Samples of a ratio of means. The mean of each episode's own ratio would be biased."""

    top: np.ndarray
    bottom: np.ndarray


def divided(total: Any, count: Any) -> np.ndarray:
    """NaN where the count is 0."""
    return np.asarray(total, np.float64) / np.where(count > 0, count, np.nan)


class Moments:
    def __init__(self, batches: Iterable[Samples] = ()) -> None:
        self._names: list[str] = []
        self._size: Any = 0
        self._total: Any = 0.0
        self._squares: Any = 0.0  # Of the distances from the mean.
        self._cubes: Any = 0.0
        self._extremes: Any = np.inf, -np.inf
        for samples in batches:
            self.add(samples)

    def add(self, samples: Samples) -> None:
        """By the formulas of Chan, Golub and LeVeque, and of Pébay. They stay exact for a small spread."""
        self._names, values = list(samples), np.stack(list(samples.values()), axis=1, dtype=np.float64)
        size, total = np.sum(~np.isnan(values), axis=0), np.nansum(values, axis=0)
        mean = total / np.maximum(size, 1)
        shift = mean - self._total / np.maximum(self._size, 1)
        squares, both = np.nansum((values - mean) ** 2, axis=0), np.maximum(size + self._size, 1)
        between = shift**2 * size * self._size / both
        self._cubes += np.nansum((values - mean) ** 3, axis=0) + shift / both * (
            between * (self._size - size) + 3 * (self._size * squares - size * self._squares)
        )
        self._squares += squares + between
        self._size, self._total = self._size + size, self._total + total
        self._extremes = (
            np.fmin(self._extremes[0], np.fmin.reduce(values)),
            np.fmax(self._extremes[1], np.fmax.reduce(values)),
        )

    def estimate(self, name: str, *index: int) -> Estimate:
        at = self._names.index(name), *index
        if (size := int(self._size[at])) == 0:
            return None, None
        mean, (least, greatest) = self._total[at] / size, (extreme[at] for extreme in self._extremes)
        estimate = skewed_interval(mean, self._squares[at], self._cubes[at], size)
        # A rare outcome's few turns may agree by chance, and a rare event may not have come.
        if size > 1 and least == greatest and (name == "turn" or (name in COUNTS and mean == 0)):
            estimate = float(mean), [mean - UNSEEN / size, mean + UNSEEN / size]
        return within(bounds_of(name, [least, greatest]), estimate)

    def means(self, *index: int) -> Row:
        """Each name's mean, and its `<name>_interval`."""
        return _as_row({name: self.estimate(name, *index) for name in self._names})


class Ratios:
    """Like `Moments`. The interval is a t interval on `top - ratio * bottom`: the delta method.

    A share with few events on one side also gets Wilson's, since their spread may well be 0.
    """

    def __init__(self) -> None:
        self._sums: dict[str, Any] = {}

    def add(self, samples: Mapping[str, Ratio]) -> None:
        """An episode counts if both parts are defined, and the bottom is above 0."""
        for name, ratio in samples.items():
            counts = ~np.isnan(ratio.top) & (ratio.bottom > 0)
            x, y = np.where(counts, ratio, 0.0)
            self._sums[name] = self._sums.get(name, 0) + np.sum([counts, x, y, x * x, x * y, y * y], axis=1)

    def estimate(self, name: str, *index: int) -> Estimate:
        size, x, y, xx, xy, yy = self._sums[name][:, *index]
        if not size:
            return None, None
        ratio = x / y
        squares = max(xx - 2 * ratio * xy + ratio**2 * yy, 0) / (y / size) ** 2
        value, interval = t_interval(ratio, squares, int(size))
        effective = y**2 / yy  # Kish's number of episodes, if all events of one fall on the same side.
        if interval and name in SHARES and min(ratio, 1 - ratio) * effective < FEW:
            ends = [*interval, *(wilson_interval(ratio * effective, effective)[1] or ())]
            interval = [min(ends), max(ends)]
        return within(bounds_of(name, [ratio]), (value, interval))

    def means(self, *index: int) -> Row:
        return _as_row({name: self.estimate(name, *index) for name in self._sums})


def _as_row(estimates: Mapping[str, Estimate]) -> Row:
    return {key: value for name, each in estimates.items() for key, value in columns(name, each).items()}


def means(samples: Samples) -> Row:
    return Moments([samples]).means()
