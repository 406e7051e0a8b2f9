"""Cell numbers, rows and columns, and the world as seen along a facing."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxstaghunt.game.parameters import Game


def row_col(cell: Array, width: int) -> tuple[Array, Array]:
    # Cell numbers are never negative, so skip the sign handling of `divmod`.
    row = lax.div(cell, jnp.asarray(width, cell.dtype))
    return row, cell - row * width


def cell_from(game: Game, cell: Array, facing: Any, ahead: Any, right: Any) -> Array:
    """The cell that lies so far ahead and to the right of `cell`, or `game.outside`."""
    row, col = row_col(cell, game.width)
    south, east = (facing - 1) * (1 - facing % 2), (2 - facing) * (facing % 2)
    row, col = row + ahead * south + right * east, col + ahead * east - right * south
    inside = (row >= 0) & (row < game.height) & (col >= 0) & (col < game.width)
    return jnp.where(inside, row * game.width + col, game.outside)


def distance(game: Game, cell: Array, other: Array) -> Array:
    """Chebyshev distance: a diagonal step counts as one."""
    (row, col), (other_row, other_col) = row_col(cell, game.width), row_col(other, game.width)
    return jnp.maximum(jnp.abs(row - other_row), jnp.abs(col - other_col))
