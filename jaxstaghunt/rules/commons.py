"""Prey that breeds."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

import jaxstaghunt as jsh

STAG, HARE = 2, 3  # In `state.grid`.


class Commons(jsh.Rule):
    """Prey breeds: in each turn, a free cell may gain a stag or a hare from its eight neighbours.

        P(the cell gains a species) = rate * (neighbours that hold that species) / 8

    With `resource_respawn="off"`, a patch that is hunted bare stays bare.

    Attributes:
        rate: The probability of a birth on a cell that is surrounded by prey, from 0 to 1.
    """

    rate: float = 0.05
    bounds: ClassVar = {"rate": (0, 1)}

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        grid = state.grid.ravel()  # A CPU is much faster on one long row than on many short ones.
        stags, hares = (
            self.rate / 8 * _count_neighbours(grid == each, env.game.width) for each in (STAG, HARE)
        )
        roll = jax.random.uniform(key, grid.shape)
        is_born = env.free_cells(state).ravel() & (roll < stags + hares)
        grid = jnp.where(is_born, jnp.where(roll < stags, STAG, HARE), grid)
        return env.edit(state, grid=grid.reshape(state.grid.shape))


def _count_neighbours(holds: Array, width: int) -> Int[Array, "cells"]:
    """Count over each cell's 3 x 3 square. Only free cells matter, and they add nothing themselves."""
    col, padded = np.arange(len(holds)) % width, jnp.pad(holds.astype(jnp.int32), width + 1)
    columns = padded[: -2 * width] + padded[width:-width] + padded[2 * width :]
    return columns[:-2] * (col > 0) + columns[1:-1] + columns[2:] * (col < width - 1)
