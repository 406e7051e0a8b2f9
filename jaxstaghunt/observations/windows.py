"""Paint the scene once, with a code for each cell, then cut out the square window that each agent sees.

A spot is an index into a window, as a cell is an index into the grid.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PyTree

from jaxstaghunt._core.tuning import materialised
from jaxstaghunt.game import geometry
from jaxstaghunt.game.constants import HARE, STAG, WALL, IntLike
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain

Offsets = tuple[np.ndarray, np.ndarray]
"""For each spot of a window, in reading order: how far ahead it lies, and how far to the right."""


def centred(radius: int) -> Offsets:
    """The offsets of a window with its agent in the middle."""
    down, right = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).astype(np.int32)
    return -down, right


def outwards(radius: int) -> np.ndarray:
    """The spots of a centred window, sorted by Manhattan distance, then row, then column."""
    return np.argsort(np.abs(centred(radius)).sum(axis=0), kind="stable")


def window_cells(game: Game, state: State, offsets: Offsets, up: IntLike = 0) -> Int[Array, "N spots"]:
    """The cells of each agent's window, with the facing `up` at its top: one facing for all, or one each.

    Past the edge they are `game.outside`, which is painted as wall.
    """
    return geometry.cell_from(game, state.cell[:, None], jnp.asarray(up)[..., None], *offsets)


def cut_out(
    game: Game, state: State, scene: Array, offsets: Offsets, up: IntLike = 0
) -> Int[Array, "N spots"]:
    """Gather each agent's window from a painted scene."""
    window = materialised(window_cells(game, state, offsets, up), state.turn)
    return scene.at[window].get(mode="promise_in_bounds", wrap_negative_indices=False)


def within(game: Game, state: State, radius: int) -> Bool[Array, "N H W"]:
    """Mark the cells of each agent's centred window. An agent that is off the grid has none."""
    is_near = geometry.distance(game, state.cell[:, None], jnp.arange(game.outside)) <= radius
    return (state.active[:, None] & is_near).reshape(-1, game.height, game.width)


def paint(state: State, codes: Mapping[str, IntLike], floor: IntLike) -> Int[Array, "cells"]:
    """Paint a flat scene. Each cell gets the first of `codes` that applies to it, or else `floor`."""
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
    for name, code in reversed(list(codes.items())):
        scene = jnp.where(applies[name], code, scene)
    return jnp.astype(scene, jnp.int32)


def resource_health(game: Game, state: State) -> Int[Array, "cells"]:
    """The health of the resource on each cell, or 0."""
    full = paint(state, {"stag": game.stag_health, "hare": game.hare_health}, 0)
    return jnp.maximum(full - Terrain(state).damage, 0)


def with_agents(state: State, scene: Array, codes: IntLike) -> Array:
    """Draw the agents on a flat scene. Those off the grid are drawn nowhere."""
    codes = jnp.asarray(codes, scene.dtype)
    return scene.at[jnp.where(state.active, state.cell, len(scene))].set(codes, mode="drop")


def blanked(state: State, observation: PyTree, blank: int = 0) -> PyTree:
    """Blank the rows of agents that are off the grid, in arrays with a leading agent axis."""
    return jax.tree.map(
        lambda leaf: jnp.where(jnp.expand_dims(state.active, range(1, leaf.ndim)), leaf, blank), observation
    )
