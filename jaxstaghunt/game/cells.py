"""A cell, packed into one 32-bit word, so that a turn reads and writes the grid once.

    bits 0-2    content
    bits 3-4    the beams of the turn just played
    bits 5-12   damage: the health that a resource has lost
    bits 13-30  age: turns since the last hit, for a wound, or since the defeat, for sand

The grid is a flat array of words in reading order, padded with wall to a multiple of 32. The first
padding word is `game.outside`, so a look past the edge needs no special case.
"""

from typing import Any, TypeVar

import numpy as np
from jaxtyping import Array, Int

from jaxstaghunt._core import bitsets
from jaxstaghunt.game.constants import FLOOR, STAG, IntLike

Cells = Int[Array, "*cells"]
Words = TypeVar("Words", Array, np.ndarray)

SAND = 4
"""Content of the cell of a defeat. While the resource waits to return, it is `SAND | species`."""

ATTACK_BEAM, PUNISH_BEAM = 8, 16
BEAMS = ATTACK_BEAM | PUNISH_BEAM
BEAM_BITS = {"attack_beams": ATTACK_BEAM, "punish_beams": PUNISH_BEAM}  # By `State`'s accessors.
MAX_AGE = 2**18 - 1


def pack(content: IntLike, damage: IntLike = 0, age: IntLike = 0) -> Any:
    """Build the words of cells that have no beams."""
    return content | damage << 5 | age << 13


def content(cells: Words) -> Words:
    return cells & 7


def species(cells: Words) -> Words:
    """`STAG` or `HARE`, for a resource that stands on the cell or waits to return."""
    return cells & 3


def damage(cells: Words) -> Words:
    return cells >> 5 & 255


def age(cells: Words) -> Words:
    return cells >> 13


def is_resource(cells: Words) -> Words:
    return cells & 6 == STAG


def is_sand(cells: Words) -> Words:
    return cells & SAND != 0


def is_waiting(cells: Words) -> Words:
    """Whether each cell is sand whose resource has yet to return."""
    return content(cells) > SAND


def is_open(cells: Words) -> Words:
    """Whether each cell holds neither a wall nor a resource."""
    return (content(cells) == FLOOR) | is_sand(cells)


def padded(grid: np.ndarray, fill: int | str) -> np.ndarray:
    """Flatten a grid, and lengthen it with `fill` to match the words of a state."""
    size = bitsets.num_words(grid.size + 1) * bitsets.WORD
    return np.pad(grid.ravel(), (0, size - grid.size), constant_values=fill)
