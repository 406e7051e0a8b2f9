"""A group is the agents that share their networks. Weights have a leading axis of groups.

Agents go through the networks in blocks of equal size, each of one group, under one `vmap`. So the
program is the same whatever the groups' number and sizes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PyTree

from jaxstaghunt._core.indexing import merged, put, take


def group_ids(parameter_sharing: str, kinds: Sequence[str]) -> np.ndarray:
    """Return each agent's group."""
    labels: dict[str, Sequence] = {"all": [0] * len(kinds), "kind": kinds, "none": range(len(kinds))}
    return np.unique(labels[parameter_sharing], return_inverse=True)[1]


def in_other_roster(parameter_sharing: str, trained: Sequence[str], kinds: Sequence[str]) -> np.ndarray:
    """Return, for each agent of `kinds`, the group of the roster `trained` whose networks it takes.

    One group serves all, kinds go by their names, and separate agents are taken in turn.
    """
    ids = group_ids(parameter_sharing, trained)
    if parameter_sharing != "kind" or not ids.any():
        return np.resize(ids, len(kinds))
    if not set(kinds) <= set(trained):
        raise ValueError(f"the policy has weights for the kinds {list(trained)}, not {list(kinds)}")
    return ids[[trained.index(kind) for kind in kinds]]


def stand_ins(parameter_sharing: str, kinds: Sequence[str], partner_seats: Sequence[int]) -> np.ndarray:
    """Map each group to itself if it has a learner, else to the first learner's of its kind, or of any."""
    ids = group_ids(parameter_sharing, kinds)
    learners = [agent for agent in range(len(kinds)) if agent not in partner_seats]

    def nearest(agent: int) -> int:
        return min(learners, key=lambda other: (ids[other] != ids[agent], kinds[other] != kinds[agent]))

    return ids[[nearest(agent) for agent in np.unique(ids, return_index=True)[1]]]


class Blocks(NamedTuple):
    """The blocks of one environment. A group has a seat for as many members as can spawn at once."""

    ids: np.ndarray  # Each agent's group.
    capacity: int  # Upper bound on spawned agents.

    @property
    def seats(self) -> np.ndarray:
        """The number of seats that each group has."""
        return np.minimum(np.bincount(self.ids), self.capacity)

    @property
    def groups(self) -> np.ndarray:
        """Each block's group."""
        return np.repeat(np.arange(len(self.seats)), self.seats // np.gcd.reduce(self.seats))

    def agents(self, spawned: Bool[Array, "*batch N"]) -> Int[Array | np.ndarray, "*#batch B n"]:
        """Return the agent in each seat of each block. Those that spawned come first, so all are seated."""
        count, shape = len(self.ids), (len(self.groups), -1)
        if self.seats.sum() == count:
            return np.argsort(self.ids, kind="stable").reshape(shape)
        order = (2 * jnp.asarray(self.ids, jnp.int32) + ~spawned) * count + jnp.arange(count)
        ranks = jnp.sum(order[..., None] > order[..., None, :], axis=-1)
        in_order = np.sort(self.ids)
        seated = np.flatnonzero(np.arange(count) - np.searchsorted(in_order, in_order) < self.capacity)
        agents = jnp.sum((ranks[..., None, :] == seated[:, None]) * jnp.arange(count), axis=-1)
        return agents.reshape(*spawned.shape[:-1], *shape)


def map_to_agents(
    blocks: Blocks, spawned: Bool[Array, "E N"], function: Callable, parts: tuple, unseated: PyTree
) -> PyTree:
    """Call `function(params, agents, shared)` for each block of each environment.

    `parts` holds those three for all: with leading axes `[B]`, `[E, N]` and `[E]`. The result is `[E, N]`.
    An agent with no seat keeps its part of `unseated`.
    """
    (num_envs, num_agents), (params, agents, shared) = spawned.shape, parts
    rows = (blocks.agents(spawned) + num_agents * np.arange(num_envs)[:, None, None]).swapaxes(0, 1)
    # Blocks are the outer axis, as a batched matrix product wants its inputs.
    of_block = jax.vmap(function, (None, 0, 0))
    results = jax.vmap(of_block, (0, 0, None))(params, take(merged(agents, 2), rows), shared)
    return jax.tree.map(
        lambda old, new: put(merged(old, 2), rows.ravel(), merged(new, 3)).reshape(old.shape),
        unseated,
        results,
    )
