"""The game's vocabulary, and the limits that keep its packed fields safe."""

import enum

import numpy as np
from jaxtyping import Array

IntLike = Array | np.ndarray | int

MAX_SIDE = 512
MAX_AGENTS = 256
MAX_HEALTH = 255
MAX_TIMER = 100_000
MAX_TURNS = 1_000_000_000
MAX_BEAM = 32
MAX_PATCHES = 1024

FACINGS = ("north", "east", "south", "west")
FLOOR, WALL, STAG, HARE = 0, 1, 2, 3  # The codes of `State.grid`.


class Action(enum.IntEnum):
    """The nine moves, as the integers 0 to 8. Directions are relative to the way that the agent faces.

    `ATTACK` takes one health from each hare in its beam, and from each stag if the agent has `can_hunt`.
    `PUNISH` takes one health from the agents in its beam.
    """

    NOOP = 0
    FORWARD = 1
    BACKWARD = 2
    STEP_LEFT = 3
    STEP_RIGHT = 4
    TURN_LEFT = 5
    TURN_RIGHT = 6
    ATTACK = 7
    PUNISH = 8
