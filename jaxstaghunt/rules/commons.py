"""Prey that breeds."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

import jaxstaghunt as jsh

STAG, HARE = 2, 3  # In `state.grid`.


class Commons(jsh.Rule):
    """A free cell gains prey with a chance of `rate` times the share of its eight neighbours that hold it.

    With `resource_respawn="off"`, a patch that is hunted bare stays bare.
    """

    rate: float = 0.05
    bounds: ClassVar = {"rate": (0, 1)}

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        stags, hares = (self.rate * _share_round(state.grid == species) for species in (STAG, HARE))
        luck = jax.random.uniform(key, state.grid.shape)
        is_born = env.free_cells(state) & (luck < stags + hares)
        return env.edit(state, grid=jnp.where(is_born, jnp.where(luck < stags, STAG, HARE), state.grid))


def _share_round(holds: Array) -> Float[Array, "H W"]:
    """A free cell holds nothing itself, so the sum may include it."""
    padded = jnp.pad(holds, 1).astype(jnp.float32)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 8
