"""Means over episodes with their intervals, gathered a batch at a time so that no episode is kept."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxstaghunt.analysis.statistics import Estimate, Row, bounds_of, columns, t_interval, within

Samples = Mapping[str, ArrayLike]
"""Arrays of one shape, with a leading axis of episodes. NaN stands where a value is undefined."""


class Moments:
    def __init__(self, batches: Iterable[Samples] = ()) -> None:
        self._names: list[str] = []
        self._size: Any = 0
        self._total: Any = 0.0
        self._squares: Any = 0.0  # Of the distances from the mean.
        self._extremes: Any = np.inf, -np.inf
        for samples in batches:
            self.add(samples)

    def add(self, samples: Samples) -> None:
        """By the formula of Chan, Golub and LeVeque, which stays exact where the spread is small."""
        self._names, values = list(samples), np.stack(list(samples.values()), axis=1, dtype=np.float64)
        size, total = np.sum(~np.isnan(values), axis=0), np.nansum(values, axis=0)
        mean = total / np.maximum(size, 1)
        shift = mean - self._total / np.maximum(self._size, 1)
        between = shift**2 * size * self._size / np.maximum(size + self._size, 1)
        self._squares += np.nansum((values - mean) ** 2, axis=0) + between
        self._size, self._total = self._size + size, self._total + total
        self._extremes = (
            np.fmin(self._extremes[0], np.fmin.reduce(values)),
            np.fmax(self._extremes[1], np.fmax.reduce(values)),
        )

    def estimate(self, name: str, *index: int) -> Estimate:
        at = self._names.index(name), *index
        if (size := int(self._size[at])) == 0:
            return None, None
        estimate = t_interval(self._total[at] / size, self._squares[at], size)
        return within(bounds_of(name, [extreme[at] for extreme in self._extremes]), estimate)

    def means(self, *index: int) -> Row:
        """Each name's mean, and its `<name>_interval`."""
        rows = (columns(name, self.estimate(name, *index)) for name in self._names)
        return {name: value for row in rows for name, value in row.items()}


def means(samples: Samples) -> Row:
    return Moments([samples]).means()
