"""The shape, dtype and bounds of an array, and the bounds that follow from a game's parameters."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from jaxstaghunt._core.options import is_traced
from jaxstaghunt.game.constants import MAX_HEALTH
from jaxstaghunt.game.parameters import Game


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """`low` and `high` are inclusive, and broadcast to `shape`."""

    shape: tuple[int, ...]
    dtype: Any
    low: float | np.ndarray
    high: float | np.ndarray

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def span(values: Any, widest: tuple[Any, Any]) -> tuple[Any, Any]:
    """The least and the greatest of some swept parameters. While they are traced, any value may come."""
    if any(map(is_traced, jax.tree.leaves(values))):
        return widest
    known = np.concatenate([np.ravel(each) for each in jax.tree.leaves(values)])
    return known.min().item(), known.max().item()


def most_health(game: Game) -> int:
    """Of any resource."""
    return span((game.stag_health, game.hare_health), (1, MAX_HEALTH))[1]


def value_range(game: Game) -> tuple[float, float]:
    """Of what a cell can be worth to any agent, an empty one included."""
    least, greatest = span(game.values, (-np.inf, np.inf))
    return min(least, 0), max(greatest, 0)
