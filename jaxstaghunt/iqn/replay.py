"""The replay buffer: a ring of rows for each environment, so it is sharded as they are.

A row is one turn. The view that an episode ends with gets a row of its own, to bootstrap from. Returns
and stacked frames are put together from neighbouring rows as they are sampled.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree, UInt32

from jaxstaghunt._core.indexing import merged, take, with_axis
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.iqn.losses import n_step_return
from jaxstaghunt.iqn.networks import Frame, Frames, Observation
from jaxstaghunt.training.tasks import Task


class Row(NamedTuple):
    frame: Frame
    action: Int[Array, "*batch N"]
    reward: Float[Array, "*batch N"]
    learns: Bool[Array, "*batch N"]  # A learner that spawned, though removed or frozen. None in a last view.
    turn: Int[Array, "*batch"]
    is_last_view: Bool[Array, "*batch"]
    task: Task


class Replay(NamedTuple):
    rows: Row  # `[E, C, ...]`
    cursor: Int[Array, "E"]  # Where the next row goes.


class Samples(NamedTuple):
    env: Int[Array, "*batch"]
    row: Int[Array, "*batch"]
    agent: Int[Array, "*batch"]
    counts: Bool[Array, "*batch"]  # False if the environment has nothing for the group.


class Transition(NamedTuple):
    """One sample. Its observations are those of a group of one agent."""

    observation: Observation
    action: Int[Array, ""]
    n_step_return: Float[Array, ""]
    discount: Float[Array, ""]  # Of the value of the next observation.
    next_observation: Observation
    task: Task


def empty(like: Row, length: int) -> Replay:
    """Return one environment's buffer. Nobody `learns` in a blank row, so none is sampled."""
    return Replay(jax.tree.map(lambda leaf: jnp.zeros((length, *leaf.shape), leaf.dtype), like), jnp.int32(0))


def added(replay: Replay, turns: Row, last_views: Row) -> Replay:
    """Add `T` turns of one environment, each followed by its last view if it ended an episode."""
    length, ended = len(replay.rows.turn), last_views.is_last_view
    ends = replay.cursor + jnp.cumsum(1 + ended, dtype=jnp.int32)
    of_turns, of_last_views = (ends - 1 - ended) % length, jnp.where(ended, (ends - 1) % length, length)

    def store(old: Array, turn: Array, last_view: Array) -> Array:
        return old.at[of_turns].set(turn).at[of_last_views].set(last_view, mode="drop")

    return Replay(jax.tree.map(store, replay.rows, turns, last_views), ends[-1] % length)


def sample(
    config: Config, groups: np.ndarray, replay: Replay, rolls: UInt32[Array, "*steps G B 2"]
) -> Samples:
    """Draw batches. Each is spread evenly over the environments, so the number of devices changes nothing.

    Within an environment, it is uniform over the group's transitions that are whole.
    """
    (num_envs, length, num_agents), size = replay.rows.learns.shape, rolls.shape[-2]
    age = (replay.cursor[:, None] - 1 - jnp.arange(length)) % length
    is_whole = (age >= config.n_step) & (age <= length - config.num_frames)
    by_group = np.argsort(groups, kind="stable")
    is_eligible = (replay.rows.learns & is_whole[..., None]).swapaxes(1, 2)[:, by_group]
    before = jnp.pad(jnp.cumsum(is_eligible.ravel(), dtype=jnp.int32), (1, 0))

    env = _environments(rolls[..., 0], size, num_envs)
    edges = np.pad(np.cumsum(np.bincount(groups)), (1, 0))[:, None]
    first, end = (before[(env * num_agents + edge) * length] for edge in (edges[:-1], edges[1:]))
    rank = first + (rolls[..., 1] >> 1).astype(jnp.int32) % jnp.maximum(end - first, 1)
    seat, row = jnp.divmod(jnp.searchsorted(before, rank, side="right") - 1, length)
    return Samples(env, row, jnp.asarray(by_group, jnp.int32)[seat % num_agents], end > first)


def transition(config: Config, replay: Replay, env: Array, row: Array, agent: Array) -> Transition:
    """Put together one agent's transition. It stops short of `n_step` at the end of an episode."""
    _, length, num_agents = replay.rows.learns.shape
    rows = replay.rows

    def of_env(part: PyTree, row: Array) -> PyTree:
        return take(merged(part, 2), env * length + row % length)

    def of_agent(part: PyTree, row: Array) -> PyTree:
        return take(merged(part, 3), (env * length + row % length) * num_agents + agent)

    def observation(row: Array) -> Observation:
        percepts = of_agent(rows.frame.percept, row - jnp.arange(config.num_frames))
        rest = of_agent((rows.frame.action_mask, rows.frame.absence), row)
        alone = Observation(Frames(percepts, of_env(rows.turn, row) + 1), agent, *rest)
        return with_axis(alone)

    ahead = row + jnp.arange(config.n_step)
    ends = of_env(rows.is_last_view, ahead + 1)
    num_steps = jnp.where(ends.any(), ends.argmax() + 1, config.n_step)
    return Transition(
        observation(row),
        of_agent(rows.action, row),
        n_step_return(of_agent(rows.reward, ahead), num_steps, config.discount),
        config.discount**num_steps * (config.bootstrap_truncation | ~ends.any()),
        observation(row + num_steps),
        of_env(rows.task, row),
    )


def _environments(rolls: UInt32[Array, "*batch B"], size: int, num_envs: int) -> Int[Array, "*batch B"]:
    """floor((j + u) * num_envs / size) for sample j and a uniform u, in whole numbers."""
    whole, rest = np.divmod(np.arange(size) * num_envs, size)
    common = np.gcd(size, num_envs)  # In lowest terms, they are the same on any number of devices.
    offset = (rolls >> 1).astype(jnp.int32) % int(num_envs // common)
    return whole.astype(np.int32) + ((rest // common).astype(np.int32) + offset) // int(size // common)
