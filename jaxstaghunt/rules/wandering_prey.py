"""Prey that moves."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

import jaxstaghunt as jsh

STAG, HARE = 2, 3  # In `state.grid`.
STEPS = (-1, 0), (0, 1), (1, 0), (0, -1)  # Each is two places from its opposite.


class WanderingPrey(jsh.Rule):
    """Each turn, with its species' chance, prey steps to a free cell beside it, and keeps its wounds."""

    stag_chance: float = 0.2
    hare_chance: float = 0.2
    bounds: ClassVar = {"stag_chance": (0, 1), "hare_chance": (0, 1)}

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        luck, is_free = jax.random.uniform(key, state.grid.shape), env.free_cells(state)
        chance = (state.grid == STAG) * self.stag_chance + (state.grid == HARE) * self.hare_chance
        # Prey picks a free cell, and each free cell picks one of those that picked it. The two then swap.
        wish = _pick([_beyond(is_free, way) for way in range(4)], luck, chance)
        taken = _pick([_beyond(wish, way) == 1 + (way + 2) % 4 for way in range(4)], luck, 1)
        swaps = [(taken == 1 + way) | (_beyond(taken, way) == 1 + (way + 2) % 4) for way in range(4)]
        offsets = sum(
            swap * (row * env.game.width + col) for swap, (row, col) in zip(swaps, STEPS, strict=True)
        )
        source = jnp.arange(luck.size).reshape(luck.shape) + offsets
        planes = state.grid, state.damage, state.turns_ago, state.wounded_by
        grid, damage, turns_ago, wounded_by = (jax.lax.collapse(plane, 0, 2)[source] for plane in planes)
        return env.edit(state, grid=grid, damage=damage, turns_ago=turns_ago, wounded_by=wounded_by)


def _beyond(plane: Array, way: int) -> Array:
    """What lies one step that way from each cell, or 0 past the edge."""
    (row, col), (height, width) = STEPS[way], plane.shape
    return jnp.pad(plane, 1)[1 + row : 1 + row + height, 1 + col : 1 + col + width]


def _pick(options: list[Array], luck: Array, chance: Array | float) -> Array:
    """With this chance, one of the options that hold, counted from 1. Otherwise 0."""
    passed = [chance * sum(options[:way]) <= luck * sum(options) for way in range(4)]
    return jnp.where((luck < chance) & (sum(options) > 0), sum(passed), 0)
