"""From a script to first states: every way of turning and mirroring it."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from jaxstaghunt._core.memory import fetched
from jaxstaghunt.analysis.probes.scripts import Script, Subject
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import FACINGS
from jaxstaghunt.game.maps import as_array
from jaxstaghunt.game.state import State

NUM_ORIENTATIONS = 8


def bare(env: Env) -> Env:
    """The game without its own map and spawn points, which agents would see on the floor of a scene."""
    return dataclasses.replace(
        env, game=env.game.replace(map=None, spawn_points=None, random_agent_spawning=True)
    )


def stage(env: Env, script: Script, actors: Sequence[Subject]) -> State:
    """The scene in eight orientations, with the actors as the first agents.

    Where it fits the grid only one way round, the four orientations that fit come twice.
    """
    orientations = [(turn, is_mirrored) for turn in rotations(env, script) for is_mirrored in (False, True)]
    states = fetched([env.from_dict(_snapshot(env, script, actors, *each)) for each in orientations])
    return jax.tree.map(lambda *leaves: np.stack(leaves), *states * (NUM_ORIENTATIONS // len(states)))


def rotations(env: Env, script: Script) -> list[int]:
    """The quarter turns with which the scene fits the grid."""
    size, grid = as_array(script.map).shape, (env.game.height, env.game.width)
    return [turn for turn in range(4) if np.all(np.roll(size, turn) <= grid)]


def _snapshot(env: Env, script: Script, actors: Sequence[Subject], turn: int, is_mirrored: bool) -> dict:
    """Mirrored left to right, then turned clockwise, and padded with wall round the middle of the grid."""

    def oriented(plane: np.ndarray, fill: object) -> np.ndarray:
        plane = np.rot90(np.fliplr(plane) if is_mirrored else plane, -turn)
        spare = np.subtract((env.game.height, env.game.width), plane.shape)
        return np.pad(plane, [(each // 2, each - each // 2) for each in spare], constant_values=fill)  # type: ignore[call-overload]

    marks = as_array(script.map)
    origins = oriented(np.arange(marks.size).reshape(marks.shape), -1)
    agents: list[dict | None] = [None] * env.num_agents
    for role, actor in enumerate(actors):
        ((row, col),) = np.argwhere(origins == actor.row * marks.shape[1] + actor.col)
        facing = FACINGS.index(actor.facing) * (-1 if is_mirrored else 1) + turn
        agents[role] = {"row": row, "col": col, "facing": FACINGS[facing % 4]}
    return {"grid": list(map("".join, oriented(marks, "W"))), "agents": agents}
