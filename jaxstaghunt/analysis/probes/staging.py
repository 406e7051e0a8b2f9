"""From a script to first states: every way of turning and mirroring it, and every cast of kinds."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Int

from jaxstaghunt.analysis.probes.scripts import Script, Subject
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import FACINGS
from jaxstaghunt.game.maps import as_array
from jaxstaghunt.game.state import State
from jaxstaghunt.memory import fetched

NUM_ORIENTATIONS = 8
MAX_CASTS = 10_000


def bare(env: Env) -> Env:
    """The game without its own map and spawn points, which agents would see on the floor of a scene."""
    return Env(env.id, env.encoder, env.game.replace(map=None, spawn_points=None, random_agent_spawning=True))


def casts(env: Env, actors: Sequence[Subject]) -> Iterator[tuple[str, ...]]:
    """Each assignment of kinds to the actors for which the roster has enough agents."""
    roster = env.game.agent_config
    choices = [[actor.kind] if actor.kind else roster.kind_names for actor in actors]
    if math.prod(map(len, choices)) > MAX_CASTS:
        raise ValueError(
            f"a probe may leave at most {MAX_CASTS:,} combinations of kinds open; give its agents a kind"
        )
    for kinds in itertools.product(*choices):
        if Counter(kinds) <= Counter(roster.kinds):
            yield kinds


def draw_roles(
    env: Env, kinds: Sequence[str], generator: np.random.Generator, episodes: int
) -> Int[np.ndarray, "E N"]:
    """Each agent's number among the actors, in each episode. The numbers past the last do not spawn."""
    lots = generator.random((episodes, env.num_agents))
    roles = np.full(lots.shape, env.num_agents)
    for role, kind in enumerate(kinds):
        is_free = np.equal(env.game.agent_config.kinds, kind) & (roles == env.num_agents)
        roles[np.arange(episodes), np.where(is_free, lots, -1).argmax(axis=1)] = role
    return roles.argsort(axis=1).argsort(axis=1).astype(np.int32)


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


def troupes(env: Env, script: Script) -> list[tuple[tuple[Subject, ...], list[tuple[str, ...]]]]:
    """The subject alone if that is asked for, and with its partners; each with its casts, if it has any."""
    everyone = script.subject, *script.partners
    listed = [everyone[:1], everyone] if script.also_alone and script.partners else [everyone]
    return [(actors, found) for actors in listed if (found := list(casts(env, actors)))]


def obstacle(env: Env, script: Script) -> str | None:
    """Why this game cannot stage the probe."""
    if not rotations(env, script):
        size, grid = f"{len(script.map)} x {len(script.map[0])}", f"{env.game.height} x {env.game.width}"
        return f"the probe {script.name} is {size}, too large for a grid of {grid}"
    if not troupes(env, script):
        wanted = [actor.kind or "any" for actor in (script.subject, *script.partners)]
        roster = list(env.game.agent_config.kinds)
        return f"the probe {script.name} needs the kinds {wanted}, but the game has {roster}"
    return None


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
