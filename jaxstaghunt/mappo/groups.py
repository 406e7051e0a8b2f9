"""A group is the agents that share their networks. Weights have a leading axis of groups.

Groups of equal size form a cohort, which runs under one `vmap`. So nothing is padded, and a program
for thirty separate learners is no longer than one for two.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.config import Config


def group_ids(env: Env, config: Config) -> np.ndarray:
    """Each agent's group."""
    return groups_under(config.parameter_sharing, env.game.agent_config.kinds)


def groups_under(parameter_sharing: str, kinds: Sequence[str]) -> np.ndarray:
    labels: Any = {"all": [0] * len(kinds), "kind": kinds, "none": range(len(kinds))}[parameter_sharing]
    return np.unique(labels, return_inverse=True)[1]


def map_to_groups(ids: np.ndarray, function: Callable, of_groups: Any, of_agents: Any, axis: int) -> Any:
    """Call `function(its part of of_groups, its members' part of of_agents)` for each group, and stack."""
    return _in_order(_map(ids, function, of_groups, of_agents, axis), [groups for groups, _ in _cohorts(ids)])


def map_to_agents(ids: np.ndarray, function: Callable, of_groups: Any, of_agents: Any) -> Any:
    """The same, where `of_agents` and the results have a leading axis of agents."""
    results = jax.tree.map(
        lambda leaf: jax.lax.collapse(leaf, 0, 2), _map(ids, function, of_groups, of_agents, 0)
    )
    return _in_order(results, [members.ravel() for _, members in _cohorts(ids)])


def _cohorts(ids: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each size: the groups of that size, and a row with the members of each."""
    sizes = np.bincount(ids)
    cohorts = [np.flatnonzero(sizes == size) for size in dict.fromkeys(sizes)]
    return [(groups, np.stack([np.flatnonzero(ids == group) for group in groups])) for groups in cohorts]


def _map(ids: np.ndarray, function: Callable, of_groups: Any, of_agents: Any, axis: int) -> list[Any]:
    def of_cohort(groups: np.ndarray, members: np.ndarray) -> Any:
        theirs = jax.tree.map(lambda leaf: jnp.moveaxis(_take(leaf, members, axis), axis, 0), of_agents)
        return jax.vmap(function)(jax.tree.map(lambda leaf: _take(leaf, groups, 0), of_groups), theirs)

    return [of_cohort(*cohort) for cohort in _cohorts(ids)]


def _in_order(results: Sequence[Any], labels: Sequence[np.ndarray]) -> Any:
    order = np.argsort(np.concatenate(labels))
    return jax.tree.map(lambda *leaves: _take(jnp.concatenate(leaves), order, 0), *results)


def _take(array: jax.Array, indices: np.ndarray, axis: int) -> jax.Array:
    """`jnp.take`, but with no gather where the indices are consecutive, as they usually are."""
    if np.any(np.diff(indices.ravel()) != 1):
        return jnp.take(array, indices, axis, mode="clip")
    part = jax.lax.slice_in_dim(array, indices.min(), indices.max() + 1, axis=axis)
    return part.reshape(*array.shape[:axis], *indices.shape, *array.shape[axis + 1 :])
