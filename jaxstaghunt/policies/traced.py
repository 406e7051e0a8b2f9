"""Users' policies as they are now: traced for play, or with a version for training. See `tracing`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt._core import tracing
from jaxstaghunt._core.dice import Seed, as_key, dice_of
from jaxstaghunt.env import Env, as_integers, blank_state
from jaxstaghunt.game.state import State
from jaxstaghunt.policies.interface import Policy, UsersPolicy


class _TracedPolicy(struct.PyTreeNode):
    """A user's policy as it was traced for one game. Nothing static is left of it but what it computes."""

    leaves: list
    start: tracing.Traced
    choose: tracing.Traced

    def initial_memory(self, env: Env) -> Any:
        """In the dtypes that `act` leaves, as a loop needs: a sum may start as 0 and go on as a float."""
        memory, kept = self.start(self.leaves, env), self.choose.results[1]
        return jax.tree.map(lambda leaf, like: jax.lax.convert_element_type(leaf, like.dtype), memory, kept)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
        return self.choose(self.leaves, dice_of(key).seed, env, state, memory)


def traced_for(policy: Any, env: Env, example: State | None = None) -> Any:
    """The policy with each user's policy in it as that is now, for this game and states like the example."""

    def traced(own: Any) -> _TracedPolicy:
        state = tracing.shapes_of(blank_state, env) if example is None else example
        start = tracing.traced(_first_memory, own.policy, env)
        choose = tracing.traced(_choice, own.policy, tracing.SEED, env, state, start.results)
        before, after = _memory_layout(start.results), _memory_layout(choose.results[1])
        if before != after:
            raise TypeError(f"act must keep its memory as initial_memory made it, {before}, not {after}")
        if jax.tree.map(jnp.result_type, start.results) != jax.tree.map(jnp.result_type, choose.results[1]):
            choose = tracing.traced(_choice, own.policy, tracing.SEED, env, state, choose.results[1])
        return _TracedPolicy(jax.tree.leaves(own.policy), start, choose)

    return _map_users(traced, policy)


def with_versions(name: str, policy: Any, env: Env) -> Any:
    """The policy with a version of what each user's policy in it now computes in this game."""

    def versioned(own: UsersPolicy) -> UsersPolicy:
        state = tracing.shapes_of(blank_state, env)
        memory = tracing.shapes_of(_first_memory, own.policy, env)
        examples = own.policy, tracing.SEED, env, state, memory
        return own.replace(version=tracing.version(name, _first_memory_and_choice, *examples))

    return _map_users(versioned, policy)


def _map_users(function: Callable[[UsersPolicy], Any], policy: Any) -> Any:
    def is_users(node: Any) -> bool:
        return isinstance(node, UsersPolicy)

    if not any(map(is_users, jax.tree.leaves(policy, is_leaf=is_users))):
        return policy
    return jax.tree.map(lambda node: function(node) if is_users(node) else node, policy, is_leaf=is_users)


def _first_memory(policy: Policy, env: Env) -> Any:
    return policy.initial_memory(env)


def _choice(policy: Policy, seed: Seed, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
    actions, memory = policy.act(as_key(seed), env, state, memory)
    return as_integers("a policy's actions", actions, (env.num_agents,)), memory


def _first_memory_and_choice(policy: Policy, seed: Seed, env: Env, state: State, memory: Any) -> Any:
    return _first_memory(policy, env), _choice(policy, seed, env, state, memory)


def _memory_layout(memory: Any) -> Any:
    return jax.tree.map(lambda leaf: f"an array {list(leaf.shape)}", memory)
