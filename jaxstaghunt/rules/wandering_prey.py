"""Prey that moves."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

import jaxstaghunt as jsh

STAG, HARE = 2, 3  # In `state.grid`.


class WanderingPrey(jsh.Rule):
    """Prey moves: in each turn it may step to a free cell beside it, and it keeps its wounds.

    Attributes:
        stag_chance: The probability that a stag tries to move in a turn.
        hare_chance: The same for a hare.
    """

    stag_chance: float = 0.2
    hare_chance: float = 0.2
    bounds: ClassVar = {"stag_chance": (0, 1), "hare_chance": (0, 1)}

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        grid, is_free, width = state.grid.ravel(), env.free_cells(state).ravel(), env.game.width
        roll, (row, col) = jax.random.uniform(key, grid.shape), np.divmod(np.arange(len(grid)), width)
        chance = (grid == STAG) * self.stag_chance + (grid == HARE) * self.hare_chance
        # Each way has a code, whose negative is the way back, a step in cells, and where it stays inside.
        ways = [(1, width, row < row[-1]), (-1, -width, row > 0), (2, 1, col < col[-1]), (-2, -1, col > 0)]
        # Prey picks a free cell, and each free cell picks one of those that picked it. The two then swap.
        wanted = _pick({way: _shifted(is_free, step) & fits for way, step, fits in ways}, roll, chance, state)
        accepted = _pick({way: _shifted(wanted, step) == -way for way, step, _ in ways}, roll, 1, state)

        def moved(plane: Array) -> Array:
            old = new = plane.reshape(len(grid), -1)
            for way, step, _ in ways:
                new = jnp.where(
                    ((accepted == way) | (_shifted(accepted, step) == -way))[:, None],
                    _shifted(old, step),
                    new,
                )
            return new.reshape(plane.shape)

        names = "grid", "damage", "turns_ago", "wounded_by"
        return env.edit(state, strict=False, **{name: moved(getattr(state, name)) for name in names})


def _shifted(cells: Array, step: int) -> Array:
    """What lies `step` cells further on in reading order, or 0 past the ends."""
    return jnp.pad(cells, [(abs(step), abs(step)), (0, 0)][: cells.ndim])[abs(step) + step :][: len(cells)]


def _pick(options: dict[int, Array], roll: Array, chance: Array | float, state: jsh.State) -> Array:
    """With this chance, pick one of the ways whose option holds. Otherwise give 0."""
    picked, left = jnp.int8(0), roll * sum(options.values())
    for way, holds in options.items():
        picked, left = jnp.where(holds & (left >= 0) & (left < chance), way, picked), left - chance * holds
    # This writes nothing, but makes a CPU work out the result once, and not for each reader.
    return picked.at[len(picked) + state.turn].set(0, mode="drop")
