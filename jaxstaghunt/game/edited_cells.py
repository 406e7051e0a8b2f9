"""The part of an edit that concerns the grid."""

from collections.abc import Mapping

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxstaghunt.game import bitsets, cells
from jaxstaghunt.game.constants import FLOOR, HARE, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State

FIELDS = "grid", "damage", "turns_ago", "wounded_by", "sand", *cells.BEAM_BITS


def wanted_grid(state: State, given: Mapping[str, Array]) -> Int[Array, "cells"]:
    """Flat, and as if no agent stood in the way."""
    old = _shown(state.words)
    grid = _flat(state, given["grid"], WALL) if "grid" in given else old
    return jnp.where((grid >= FLOOR) & (grid <= HARE), grid, old)


def edit(game: Game, state: State, given: Mapping[str, Array]) -> State:
    """What is new on a cell starts afresh, and a wound that deepens counts as a new hit."""
    words, planes = state.words, {name: _flat(state, plane) for name, plane in given.items()}
    grid = wanted_grid(state, given).at[state.cell].set(jnp.where(state.active, FLOOR, WALL))
    is_same = grid == _shown(words)
    old_damage, old_age = (jnp.where(is_same, part(words), 0) for part in (cells.damage, cells.age))

    deepest = jnp.maximum(jnp.where(grid == STAG, game.stag_health, game.hare_health) - 1, old_damage)
    damage = jnp.where(grid >= STAG, jnp.clip(planes.get("damage", old_damage), 0, deepest), 0)
    is_sand = planes.get("sand", cells.is_sand(words)) & (grid == FLOOR)
    content = jnp.where(is_sand, cells.SAND | jnp.where(is_same, cells.content(words), 0), grid)
    age = jnp.clip(planes.get("turns_ago", jnp.where(damage > old_damage, 0, old_age)), 0, cells.MAX_AGE)
    beams = sum(planes.get(name, words & bit != 0) * bit for name, bit in cells.BEAM_BITS.items())
    words = cells.pack(content, damage, jnp.where(is_sand | (damage > 0), age, 0)) | jnp.where(
        grid == WALL, 0, beams
    )
    if state.attackers is None:
        return state.replace(words=words)

    # As in play, any healing clears the list.
    kept = jnp.where((is_same & (damage >= old_damage))[:, None], state.attackers, 0)
    attackers = bitsets.pack(planes["wounded_by"]) if "wounded_by" in planes else kept
    return state.replace(words=words, attackers=jnp.where(damage[:, None] > 0, attackers, 0))


def _shown(words: cells.Cells) -> Int[Array, "cells"]:
    return jnp.where(cells.is_sand(words), FLOOR, cells.content(words))


def _flat(state: State, plane: Array, fill: int = 0) -> Array:
    flat = plane.reshape(-1, *plane.shape[2:])
    padding = [(0, len(state.words) - len(flat)), *[(0, 0)] * (flat.ndim - 1)]
    return jnp.pad(flat, padding, constant_values=fill)
