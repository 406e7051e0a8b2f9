"""The part of an edit that concerns the grid."""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxstaghunt._core.tuning import materialised
from jaxstaghunt.game import bitsets, cells
from jaxstaghunt.game.constants import FLOOR, HARE, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State

FIELDS = "grid", "damage", "turns_ago", "wounded_by", "sand", *cells.BEAM_BITS


def wanted_grid(state: State, given: Mapping[str, Array]) -> Int[Array, "H*W"]:
    """Flat, and as if no agent stood in the way."""
    grid = given.get("grid", state.grid).ravel()
    return jnp.where((grid >= FLOOR) & (grid <= HARE), grid, state.grid.ravel())


def edit(game: Game, state: State, given: Mapping[str, Array]) -> State:
    """What is new on a cell starts afresh, and a wound that deepens counts as a new hit."""
    words = state.words[: game.outside]
    planes = {
        name: materialised(lax.collapse(given[name], 0, 2), state.turn) for name in given if name != "grid"
    }
    grid = wanted_grid(state, given).at[state.cell].set(FLOOR, mode="drop")
    is_same = grid == state.grid.ravel()
    old_damage, old_age = (jnp.where(is_same, part(words), 0) for part in (cells.damage, cells.age))

    deepest = jnp.maximum(jnp.where(grid == STAG, game.stag_health, game.hare_health) - 1, old_damage)
    damage = jnp.where(grid >= STAG, jnp.clip(planes.get("damage", old_damage), 0, deepest), 0)
    is_sand = planes.get("sand", cells.is_sand(words)) & (grid == FLOOR)
    content = jnp.where(is_sand, cells.SAND | jnp.where(is_same, cells.content(words), 0), grid)
    age = jnp.clip(planes.get("turns_ago", jnp.where(damage > old_damage, 0, old_age)), 0, cells.MAX_AGE)
    beams = sum(planes.get(name, words & bit != 0) * bit for name, bit in cells.BEAM_BITS.items())
    words = cells.pack(content, damage, jnp.where(is_sand | (damage > 0), age, 0))
    words = materialised(words | jnp.where(grid == WALL, 0, beams), state.turn)
    state = state.replace(words=state.words.at[: game.outside].set(words))
    if state.attackers is None:
        return state

    # As in play, any healing clears the list.
    kept = jnp.where((is_same & (damage >= old_damage))[:, None], state.attackers[: game.outside], 0)
    attackers = bitsets.pack(planes["wounded_by"]) if "wounded_by" in planes else kept
    return state.replace(
        attackers=state.attackers.at[: game.outside].set(jnp.where(damage[:, None] > 0, attackers, 0))
    )
