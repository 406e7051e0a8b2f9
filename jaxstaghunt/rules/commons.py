"""Prey that breeds."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

import jaxstaghunt as jsh

STAG, HARE = 2, 3  # In `state.grid`.


class Commons(jsh.Rule):
    """A free cell gains prey with a chance of `rate` times the share of its eight neighbours that hold it.

    With `resource_respawn="off"`, a patch that is hunted bare stays bare.
    """

    rate: float = 0.05
    bounds: ClassVar = {"rate": (0, 1)}

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        grid = state.grid.ravel()  # A CPU is much faster on one long row than on many short ones.
        stags, hares = (self.rate / 8 * _count_round(grid == each, env.game.width) for each in (STAG, HARE))
        luck = jax.random.uniform(key, grid.shape)
        is_born = env.free_cells(state).ravel() & (luck < stags + hares)
        grid = jnp.where(is_born, jnp.where(luck < stags, STAG, HARE), grid)
        return env.edit(state, grid=grid.reshape(state.grid.shape))


def _count_round(holds: Array, width: int) -> Int[Array, "cells"]:
    """Over the 3 x 3 square, since a free cell holds nothing itself."""
    col, tall = np.arange(len(holds)) % width, jnp.pad(holds.astype(jnp.int32), width + 1)
    columns = tall[: -2 * width] + tall[width:-width] + tall[2 * width :]
    return columns[:-2] * (col > 0) + columns[1:-1] + columns[2:] * (col < width - 1)
