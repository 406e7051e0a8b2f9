"""Paint the scene once, then cut out the square round each agent."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxstaghunt.game import geometry
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State


def window_cells(game: Game, state: State, radius: int, up: Any) -> Int[Array, "N V*V"]:
    """The cells of each agent's window in reading order, with the facing `up` at its top.

    Index any flat array of the grid with them. Past the edge they are `game.outside`, which is wall.
    """
    down, right = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).astype(np.int32)
    return geometry.cell_from(game, state.cell[:, None], up[:, None], -down, right)


def first_that_applies(layers: list[tuple[Any, Any]], otherwise: Any) -> Array:
    """Paint pairs of a value and where it applies, the first on top."""
    for value, applies in reversed(layers):
        otherwise = jnp.where(applies, value, otherwise)
    return otherwise


def with_agents(state: State, scene: Array, looks: Array) -> Array:
    """Draw the agents on a flat scene. Those off the grid are drawn nowhere."""
    return scene.at[jnp.where(state.active, state.cell, len(scene))].set(looks, mode="drop")


def nearest(
    present: Bool[Array, "N V*V"], count: int
) -> tuple[Int[Array, "N count"], Bool[Array, "N count"]]:
    """The spots of a window where something is present, from the centre outwards, and which were found."""
    side = math.isqrt(present.shape[-1])
    distance = np.abs(np.indices((side, side)) - side // 2).sum(axis=0).ravel()
    rank = np.argsort(np.argsort(distance, kind="stable"))
    nearness, spots = lax.top_k(jnp.where(present, (rank.size - rank).astype(np.float32), 0), count)
    return spots, nearness > 0
