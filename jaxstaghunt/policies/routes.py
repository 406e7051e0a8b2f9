"""Shortest ways round walls, resources and agents.

A *way* is one number: the turns that it takes, times `TURN`, plus its first action. So the least of
several is the shortest, and says how to start.
"""

import functools
from collections import defaultdict
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt.game.actions import QUARTER_TURNS
from jaxstaghunt.game.beams import Shape
from jaxstaghunt.game.constants import WALL, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.game.terrain import Terrain

TURN, NO_WAY = 8, 2**30
MOVES = list(Action)[Action.FORWARD : Action.ATTACK]

Ways = Int[Array, "N cells"]
Poses = list[Ways]
"""For each facing, each agent's way to stand so on each cell."""


def ways_to_stand(game: Game, state: State) -> Poses:
    """A breadth-first search from every agent at once. The others are taken to stay where they are."""
    is_here = state.cell[:, None] == np.arange(game.outside)
    is_free = Terrain(state).is_open[: game.outside] & ~is_here.any(axis=0)
    here = [jnp.where(is_here & (state.facing[:, None] == facing), 0, NO_WAY) for facing in range(4)]

    def widen(search: tuple[Poses, Array]) -> tuple[Poses, Array]:
        known = search[0]
        wider = list(map(jnp.minimum, known, _after_a_move(game, is_free, known, lambda _: TURN)))
        return wider, jnp.any(sum(map(jnp.not_equal, wider, known)))

    first = _after_a_move(game, is_free, here, lambda action: TURN + action)
    found, _ = jax.lax.while_loop(lambda search: search[1], widen, (first, state.active.any()))
    return list(map(jnp.minimum, here, found))


def ways_to_aim(game: Game, state: State, poses: Poses, shape: Shape) -> Ways:
    """Each agent's way to have each cell in a beam of this shape. It is 0 where the beam would go now."""
    lets_through = ~Terrain(state).holds(WALL)[: game.outside]

    @functools.cache
    def along_beam(facing: int, lane: int, distance: int) -> Ways:
        """A beam runs sideways to its lane, and then forward. A box has no cells beside the agent."""
        if distance:
            return _carried(game, along_beam(facing, lane, distance - 1), facing, lets_through)
        if side := int(np.sign(lane)):
            is_clear = lets_through if (lane, 0) in shape else jnp.ones_like(lets_through)
            return _carried(game, along_beam(facing, lane - side, 0), (facing + side) % 4, is_clear)
        return poses[facing]

    return least([along_beam(facing, *spot) for facing in range(4) for spot in sorted(shape)])


def first_step(ways: Ways, is_goal: Bool[Array, "#N cells"]) -> Int[Array, "N"]:
    """Towards the nearest goal. An agent that is there, or cannot get there, waits."""
    return jnp.min(ways, axis=1, where=is_goal, initial=NO_WAY) % TURN


def least(ways: list[Ways]) -> Ways:
    return functools.reduce(jnp.minimum, ways)


def _after_a_move(game: Game, is_free: Array, poses: Poses, cost: Callable[[int], int]) -> Poses:
    arrivals: list[list[Ways]] = [[jnp.full_like(ways, NO_WAY)] for ways in poses]
    steps = defaultdict(list)
    for action in (move for move in MOVES if move.name not in (game.disabled_actions or ())):
        for facing, ways in enumerate(poses):
            heading = (facing + QUARTER_TURNS[action]) % 4
            if action in (Action.TURN_LEFT, Action.TURN_RIGHT):
                arrivals[heading].append(ways + cost(action.value))
            else:
                ends_facing = heading if game.simplified_movement else facing
                steps[heading, ends_facing].append(ways + cost(action.value))
    for (heading, ends_facing), ways_there in steps.items():
        arrivals[ends_facing].append(_carried(game, least(ways_there), heading, is_free))
    return list(map(least, arrivals))


def _carried(game: Game, ways: Ways, heading: int, may_enter: Bool[Array, "cells"]) -> Ways:
    """Each cell's way, moved on to its neighbour."""
    row, col = np.divmod(np.arange(game.outside), game.width)
    is_far_edge = (row == game.height - 1, col == 0, row == 0, col == game.width - 1)[heading]
    offset = (-game.width, 1, game.width, -1)[heading]
    moved = jax.lax.pad(ways, np.array(NO_WAY, ways.dtype), [(0, 0, 0), (offset, -offset, 0)])
    return jnp.where(may_enter & ~is_far_edge, moved, NO_WAY)
