"""Round patches of resources, for the start of an episode."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, UInt32

from jaxstaghunt._core.dice import Rolls
from jaxstaghunt._core.tuning import short_scan, varying_like
from jaxstaghunt.game import bitsets, geometry
from jaxstaghunt.game.parameters import Game

Flags = Bool[Array, "cells"]

SLACK = 1e-6  # In float32, the square of sqrt(2) is a little under 2.


def draw_patches(game: Game, rolls: Rolls, is_floor: Flags) -> Flags:
    """The floor that they cover. A centre is uniform among the cells that fit, and left out if none does."""
    rows, cols = geometry.row_col(jnp.arange(len(is_floor)), game.width)

    def add_patch(so_far: tuple[Flags, Flags], roll: UInt32[Array, ""]) -> tuple[tuple[Flags, Flags], None]:
        fits, is_covered = so_far
        centre, found = bitsets.draw(bitsets.pack(fits), roll)
        row, col = geometry.row_col(centre, game.width)
        squares = (rows - row) ** 2 + (cols - col) ** 2
        fits &= squares >= game.patch_distance**2 * (1 - SLACK)
        return (fits, is_covered | found & (squares <= game.patch_radius**2 * (1 + SLACK))), None

    start = varying_like((is_floor, jnp.zeros_like(is_floor)), rolls[0])
    return short_scan(add_patch, start, rolls)[0][1] & is_floor
