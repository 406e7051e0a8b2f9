"""Agents of one kind share their networks. These functions cut the agent axis by kind, and mend it."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxstaghunt.env import Env


def members(env: Env) -> list[np.ndarray]:
    """The ids of each kind's agents."""
    roster = env.game.agent_config
    return [np.flatnonzero(roster.kind_ids == kind) for kind in range(len(roster.kind_names))]


def split(env: Env, tree: Any, axis: int) -> list[Any]:
    """One tree for each kind, with only its agents along `axis`."""
    groups = members(env)
    if len(groups) == 1:
        return [tree]
    return [jax.tree.map(lambda leaf, ids=ids: jnp.take(leaf, ids, axis), tree) for ids in groups]


def join(env: Env, arrays: Sequence[jax.Array], axis: int) -> jax.Array:
    """One array for each kind, put back together in id order."""
    if len(arrays) == 1:
        return arrays[0]
    return jnp.take(jnp.concatenate(arrays, axis), np.argsort(np.concatenate(members(env))), axis)
