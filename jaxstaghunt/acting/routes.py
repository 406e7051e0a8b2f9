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
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Int

from jaxstaghunt.game.actions import QUARTER_TURNS
from jaxstaghunt.game.beams import Shape
from jaxstaghunt.game.constants import WALL, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain

TURN, NO_WAY = 8, 2**30
MOVES = list(Action)[Action.FORWARD : Action.ATTACK]
STEPS = {move.name for move in MOVES} - {"TURN_LEFT", "TURN_RIGHT"}
STEPS_A_CHECK = 5  # Checking whether a search has ended costs more than a step of it.

Ways = Int[Array, "N cells"]
Poses = list[Ways]
"""For each facing, each agent's way to stand so on each cell."""


def ways_to_stand(game: Game, state: State) -> Poses:
    """A breadth-first search from every agent at once. The others are taken to stay where they are."""
    is_here = state.cell[:, None] == np.arange(game.outside)
    is_free = Terrain(state).is_open[: game.outside] & ~is_here.any(axis=0)
    dtype = jnp.int16 if 4 * game.outside * TURN < _no_way(jnp.int16) else jnp.int32  # Narrow is faster.
    none = jnp.array(_no_way(dtype), dtype)
    here = [jnp.where(is_here & (state.facing[:, None] == facing), 0, none) for facing in range(4)]

    def widened(poses: Poses) -> Poses:
        return list(map(jnp.minimum, poses, _after_a_move(game, is_free, poses, lambda _: TURN)))

    def steps_from(ways: Ways) -> Poses:
        return [_carried(game, ways + TURN, heading, is_free) for heading in range(4)]

    def further(known: list[Ways]) -> list[Ways]:
        return [jax.lax.fori_loop(0, STEPS_A_CHECK, lambda _, ways: least([ways, *steps_from(ways)]), *known)]

    found = _after_a_move(game, is_free, here, lambda action: TURN + action)
    if game.simplified_movement and STEPS.isdisjoint(game.disabled_actions or ()):
        # Any facing allows any step, so one plane finds the ways to the cells. Only the last turns are left.
        (nearest,) = _settled(further, [least(found)], is_here.any())
        found = list(map(jnp.minimum, found, steps_from(nearest)))
    found = _settled(widened, found, is_here.any())
    return [jnp.where(ways < none, ways.astype(jnp.int32), NO_WAY) for ways in map(jnp.minimum, here, found)]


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


def prey_in_the_way(
    game: Game, state: State, poses: Poses, is_goal: Bool[Array, "N cells"], is_prey: Bool[Array, "cells"]
) -> Bool[Array, "N cells"]:
    """For each agent, the first prey on the ways to its goals that cross the fewest of `is_prey`."""
    is_here = state.cell[:, None] == np.arange(game.outside)
    may_enter = is_here | is_prey | (Terrain(state).is_open[: game.outside] & ~is_here.any(axis=0))

    def of_neighbours(values: Ways, may_enter: Array) -> Ways:
        return least([_carried(game, values, heading, may_enter) for heading in range(4)])

    def widened(known: list[Ways]) -> list[Ways]:
        return [jnp.minimum(known[0], of_neighbours(known[0], may_enter) + is_prey)]

    (crossings,) = _settled(widened, [jnp.where(is_goal, 0, jnp.int32(NO_WAY))], is_goal.any())
    fewest = jnp.min(crossings, axis=1, where=is_here, initial=NO_WAY, keepdims=True)
    return (of_neighbours(least(poses), is_prey) < NO_WAY) & (crossings == fewest) & (fewest < NO_WAY)


def first_step(ways: Ways, is_goal: Bool[Array, "#N cells"]) -> Int[Array, "N"]:
    """Step towards the nearest goal. An agent that is there, or cannot get there, waits."""
    return jnp.min(ways, axis=1, where=is_goal, initial=NO_WAY) % TURN


def least(ways: list[Ways]) -> Ways:
    return functools.reduce(jnp.minimum, ways)


def _settled(widened: Callable[[list], list], start: list[Ways], is_needed: Array) -> list[Ways]:
    """Apply `widened` until that changes nothing."""

    def widen(search: tuple[list[Ways], Array]) -> tuple[list[Ways], Array]:
        wider = widened(search[0])
        return wider, jnp.any(functools.reduce(jnp.logical_or, map(jnp.not_equal, wider, search[0])))

    return jax.lax.while_loop(lambda search: search[1], widen, (start, is_needed))[0]


def _after_a_move(game: Game, is_free: Array, poses: Poses, cost: Callable[[int], int]) -> Poses:
    arrivals: list[list[Ways]] = [[jnp.full_like(ways, _no_way(ways.dtype))] for ways in poses]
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
    """Move each cell's way on to its neighbour in the direction of `heading`."""
    row, col = np.divmod(np.arange(game.outside), game.width)
    is_far_edge = (row == game.height - 1, col == 0, row == 0, col == game.width - 1)[heading]
    offset = (-game.width, 1, game.width, -1)[heading]
    none = np.array(_no_way(ways.dtype), ways.dtype)
    return jnp.where(
        may_enter & ~is_far_edge, jax.lax.pad(ways, none, [(0, 0, 0), (offset, -offset, 0)]), none
    )


def _no_way(dtype: DTypeLike) -> int:
    """Return `NO_WAY`, or as much of it as leaves room in this dtype to add a turn."""
    return min(NO_WAY, 2 ** (jnp.iinfo(dtype).bits - 2))
