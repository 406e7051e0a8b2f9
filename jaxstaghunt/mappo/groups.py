"""A group is the agents that share their networks. Weights have a leading axis of groups.

Agents go through the networks in blocks of equal size, each of one group, under one `vmap`. So the
program is the same whatever the groups' number and sizes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.config import Config


def group_ids(env: Env, config: Config) -> np.ndarray:
    """Each agent's group."""
    return groups_under(config.parameter_sharing, env.game.agent_config.kinds)


def groups_under(parameter_sharing: str, kinds: Sequence[str]) -> np.ndarray:
    labels: Any = {"all": [0] * len(kinds), "kind": kinds, "none": range(len(kinds))}[parameter_sharing]
    return np.unique(labels, return_inverse=True)[1]


class Seating(NamedTuple):
    """The blocks of one environment. A group has a seat for as many members as can spawn at once."""

    ids: np.ndarray  # Each agent's group.
    capacity: int  # Upper bound on spawned agents.

    @property
    def seats(self) -> np.ndarray:
        """How many each group has."""
        return np.minimum(np.bincount(self.ids), self.capacity)

    @property
    def groups(self) -> np.ndarray:
        """Each block's group."""
        return np.repeat(np.arange(len(self.seats)), self.seats // np.gcd.reduce(self.seats))

    def agents(self, spawned: Bool[Array, "*batch N"]) -> Int[Any, "*#batch B n"]:
        """Who has each seat of each block. Agents that spawned come first, and so all are seated."""
        count, shape = len(self.ids), (len(self.groups), -1)
        if self.seats.sum() == count:
            return np.argsort(self.ids, kind="stable").reshape(shape)
        order = (2 * jnp.asarray(self.ids, jnp.int32) + ~spawned) * count + jnp.arange(count)
        ranks = jnp.sum(order[..., None] > order[..., None, :], axis=-1)
        firsts = np.searchsorted(np.sort(self.ids), np.arange(len(self.seats)))
        seated = np.concatenate([first + np.arange(seats) for first, seats in zip(firsts, self.seats, strict=True)])
        agents = jnp.sum((ranks[..., None, :] == seated[:, None]) * jnp.arange(count), axis=-1)
        return agents.reshape(*spawned.shape[:-1], *shape)


def map_to_agents(
    agents: Int[Any, "*#E B n"], function: Callable, of_blocks: Any, of_agents: Any, of_envs: Any, unseated: Any
) -> Any:
    """Call `function(a block's part, its agents' part, an environment's part)` for each block of each environment.

    `of_agents`, `unseated` and the result are `[E, N, ...]`. An agent with no seat keeps its row of `unseated`.
    """
    num_envs, num_agents = jax.tree.leaves(of_agents)[0].shape[:2]
    rows = (agents + num_agents * np.arange(num_envs)[:, None, None]).swapaxes(0, 1)  # [B, E, n]

    def unseat(old: Array, new: Array) -> Array:
        old, new = merged(old, 2), merged(new, 3)
        is_everyone = isinstance(rows, np.ndarray)
        flat = take(new, np.argsort(rows.ravel())) if is_everyone else old.at[rows.ravel()].set(new, unique_indices=True)
        return flat.reshape(num_envs, num_agents, *flat.shape[1:])

    of_block = jax.vmap(function, (None, 0, 0))
    results = jax.vmap(of_block, (0, 0, None))(of_blocks, take(merged(of_agents, 2), rows), of_envs)
    return jax.tree.map(unseat, unseated, results)


def merged(tree: Any, axes: int) -> Any:
    """With so many leading axes as one."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, axes), tree)


def take(tree: Any, rows: Any) -> Any:
    """Rows of each leaf, with no gather where they are known to be all of them in order."""

    def of_leaf(leaf: Array) -> Array:
        if isinstance(rows, np.ndarray) and np.array_equal(rows.ravel(), np.arange(len(leaf))):
            return leaf.reshape(*rows.shape, *leaf.shape[1:])
        flat = jnp.reshape(leaf, (len(leaf), math.prod(leaf.shape[1:])))  # A CPU copies long rows faster.
        taken = flat.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return taken.reshape((*np.shape(rows), *leaf.shape[1:]))

    return jax.tree.map(of_leaf, tree)


def sum_by_group(groups: Int[Any, "B"], num_groups: int, values: Float[Array, "B ..."]) -> Float[Array, "G ..."]:
    """`segment_sum` as a matrix product, which is faster than a scatter and gives the same bits each time."""
    if isinstance(groups, np.ndarray) and np.array_equal(groups, np.arange(num_groups)):
        return values
    members = jax.nn.one_hot(groups, num_groups, dtype=values.dtype, axis=0)
    return jnp.tensordot(members, values, 1, precision="highest")
