"""Where things are: cell numbers, and the floor plan and spawn points that all episodes of a game share.

Cells are numbered in reading order. What all episodes share is worked out in NumPy, at trace time.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxstaghunt.game import cells, maps
from jaxstaghunt.game.constants import IntLike
from jaxstaghunt.game.parameters import Game


def row_col(cell: Array, width: int) -> tuple[Array, Array]:
    # Cell numbers are never negative, so skip the sign handling of `divmod`.
    row = lax.div(cell, jnp.asarray(width, cell.dtype))
    return row, cell - row * width


def cell_from(game: Game, cell: Array, facing: IntLike, ahead: IntLike, right: IntLike) -> Array:
    """The cell that lies so far ahead and to the right of `cell`, or `game.outside`."""
    row, col = row_col(cell, game.width)
    south, east = (facing - 1) * (1 - facing % 2), (2 - facing) * (facing % 2)
    row, col = row + ahead * south + right * east, col + ahead * east - right * south
    inside = (row >= 0) & (row < game.height) & (col >= 0) & (col < game.width)
    return jnp.where(inside, row * game.width + col, game.outside)


def distance(game: Game, cell: Array, other: Array) -> Array:
    """The Chebyshev distance between cells, in which a diagonal step counts as one."""
    (row, col), (other_row, other_col) = row_col(cell, game.width), row_col(other, game.width)
    return jnp.maximum(jnp.abs(row - other_row), jnp.abs(col - other_col))


def plan(game: Game) -> np.ndarray:
    """The map character of each cell, with `P` on every declared spawn point."""
    if game.map:
        characters = maps.as_array(game.map)
    else:
        characters = np.full((game.height, game.width), "W")
        characters[1:-1, 1:-1] = " "
    characters[characters == "."] = " "
    characters[characters == "A"] = "P"
    for row, col in game.spawn_points or ():
        if row >= game.height or col >= game.width or characters[row, col] != " ":
            raise ValueError(
                f"spawn_points: [{row}, {col}] must be listed once, "
                f"and be a free floor cell of the {game.height} x {game.width} grid"
            )
        characters[row, col] = "P"
    return characters.ravel()


def spawn_cells(game: Game) -> np.ndarray:
    """The cells on which agents may appear: the declared ones in their order, else all free floor."""
    if game.spawn_points:
        return np.array([row * game.width + col for row, col in game.spawn_points])
    characters = plan(game)
    return np.flatnonzero(characters == ("P" if "P" in characters else " "))


def fixed_cells(game: Game) -> np.ndarray:
    """The cell of the k-th spawned agent under fixed spawning."""
    allowed = spawn_cells(game)
    return allowed if "P" in plan(game) else _spread(game, allowed, game.num_agents_to_spawn)


def padded_plan(game: Game) -> np.ndarray:
    """The plan, lengthened with wall to match the words of a state."""
    return cells.padded(plan(game), "W")


def pillars(game: Game) -> np.ndarray:
    """The cells that `wall_density` may fill. No two touch, so the floor stays connected."""
    if game.map:
        return np.zeros(0, int)
    floor = np.flatnonzero(plan(game) == " ")
    even = floor[(floor // game.width % 2 == 0) & (floor % game.width % 2 == 0)]
    return even if game.random_agent_spawning else np.setdiff1d(even, fixed_cells(game))


def _spread(game: Game, floor: np.ndarray, count: int) -> np.ndarray:
    """Cut the floor into `count` blocks, in rows, and take the free cell nearest each centre."""
    points = np.stack(np.divmod(floor, game.width), axis=1)
    corner, size = points.min(0) - 0.5, np.ptp(points, axis=0) + 1
    num_bands = int(np.clip(round(np.sqrt(count * size[0] / size[1])), 1, count))
    taken: list[int] = []
    for index, band in enumerate(np.array_split(np.arange(count), num_bands)):
        for place in range(len(band)):
            centre = corner + size * [(index + 0.5) / num_bands, (place + 0.5) / len(band)]
            distances = np.square(points - centre).sum(1)
            distances[taken] = np.inf
            taken.append(int(distances.argmin()))
    return floor[taken]
