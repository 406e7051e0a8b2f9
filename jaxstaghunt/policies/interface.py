"""What a policy is."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.actions import action_mask
from jaxstaghunt.game.state import State

Policy = Callable[[PRNGKeyArray, Env, State], Int[Array, "N"]]
"""A jittable function that chooses every agent's action in one state. It may be a callable pytree."""


def random_policy(key: PRNGKeyArray, env: Env, state: State) -> Int[Array, "N"]:
    """Each agent picks uniformly among its allowed actions."""
    return jax.random.categorical(key, jnp.where(action_mask(env.game, state), 0.0, -jnp.inf))


def as_pytree(policy: Policy) -> Policy:
    """A policy that can be an argument of `jit`, so that new weights need no new compilation."""
    return jax.tree_util.Partial(policy) if jax.tree_util.all_leaves([policy]) else policy
