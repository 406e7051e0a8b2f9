"""Paint the scene once, then cut out the square that each agent sees."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt._core.tuning import materialised
from jaxstaghunt.game import geometry
from jaxstaghunt.game.constants import HARE, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain

Offsets = tuple[np.ndarray, np.ndarray]
"""For each spot of a window, in reading order: how far ahead it lies, and how far to the right."""


def centred(radius: int) -> Offsets:
    down, right = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).astype(np.int32)
    return -down, right


def outwards(radius: int) -> np.ndarray:
    """The spots of a centred window by Manhattan distance, then row, then column."""
    return np.argsort(np.abs(centred(radius)).sum(axis=0), kind="stable")


def window_cells(game: Game, state: State, offsets: Offsets, up: Any = 0) -> Int[Array, "N spots"]:
    """The cells of each agent's window, in which ahead is the facing `up`: one for all, or one each.

    Past the edge they are `game.outside`, which is painted as wall.
    """
    return geometry.cell_from(game, state.cell[:, None], jnp.asarray(up)[..., None], *offsets)


def cut_out(game: Game, state: State, scene: Array, offsets: Offsets, up: Any = 0) -> Int[Array, "N spots"]:
    """Each agent's window of a painted scene."""
    window = materialised(window_cells(game, state, offsets, up), state.turn)
    return scene.at[window].get(mode="promise_in_bounds", wrap_negative_indices=False)


def within(game: Game, state: State, radius: int) -> Bool[Array, "N H W"]:
    """The cells of each agent's centred window. One that is off the grid has none."""
    is_near = geometry.distance(game, state.cell[:, None], jnp.arange(game.outside)) <= radius
    return (state.active[:, None] & is_near).reshape(-1, game.height, game.width)


def paint(state: State, looks: Mapping[str, Any], floor: Any) -> Int[Array, "cells"]:
    """A flat scene. Each cell gets the first of `looks` that applies to it, or else `floor`."""
    terrain = Terrain(state)
    applies = {
        "wall": terrain.holds(WALL),
        "wounded_stag": terrain.holds(STAG) & (terrain.damage > 0),
        "stag": terrain.holds(STAG),
        "hare": terrain.holds(HARE),
        "punish_beam": terrain.in_punish_beam,
        "attack_beam": terrain.in_attack_beam,
        "sand": terrain.is_sand,
    }
    scene = floor
    for name, look in reversed(list(looks.items())):
        scene = jnp.where(applies[name], look, scene)
    return scene.astype(jnp.int32)


def resource_health(game: Game, state: State) -> Int[Array, "cells"]:
    """The health of the resource on each cell, or 0."""
    full = paint(state, {"stag": game.stag_health, "hare": game.hare_health}, 0)
    return jnp.maximum(full - Terrain(state).damage, 0)


def with_agents(state: State, scene: Array, looks: Any) -> Array:
    """Draw the agents on a flat scene. Those off the grid are drawn nowhere."""
    looks = jnp.asarray(looks, scene.dtype)
    return scene.at[jnp.where(state.active, state.cell, len(scene))].set(looks, mode="drop")


def blanked(state: State, observation: Any, blank: Any = 0) -> Any:
    """An array or dict of arrays with a leading agent axis, blank for agents that are off the grid."""
    return jax.tree.map(
        lambda leaf: jnp.where(jnp.expand_dims(state.active, range(1, leaf.ndim)), leaf, blank), observation
    )
