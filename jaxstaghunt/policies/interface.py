"""What a policy is."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt._core import tracing
from jaxstaghunt._core.modes import Version
from jaxstaghunt._core.options import complaint, refuse_unknown
from jaxstaghunt._core.trees import classes_in
from jaxstaghunt.env import Env, check_state
from jaxstaghunt.game.state import State
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.policies import pretrained
from jaxstaghunt.policies.scripted import PLAYERS

NAMES = (*PLAYERS, *pretrained.FOLDERS)


@runtime_checkable
class Policy(Protocol):
    """Chooses every agent's action in one state. Both methods are jittable."""

    def initial_memory(self, env: Env) -> Any:
        """What it knows as an episode starts: any pytree of numeric arrays."""

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
        """The actions, and the memory for the next turn."""


PolicyLike = Policy | Callable[[PRNGKeyArray, Env, State], Int[Array, "N"]] | str
"""A policy that needs no memory can be a plain function, and a built-in player can be its name."""


class Adapted(struct.PyTreeNode):
    """A function, or an object that is no pytree, as a `Policy` that can be an argument of `jit`."""

    start: Callable[[Env], Any] | None
    choose: Callable[..., Any]

    def initial_memory(self, env: Env) -> Any:
        return None if self.start is None else self.start(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
        if self.start is None:
            return self.choose(key, env, state), None
        return self.choose(key, env, state, memory)


class FromObservations(struct.PyTreeNode):
    """A function of what agents see, as a `Policy`."""

    choose: Callable[..., Any]
    start: Any  # The first memory, or a function that makes it.
    encoder: Encoder | None = struct.field(pytree_node=False)

    def initial_memory(self, env: Env) -> Any:
        return jax.tree.map(jnp.asarray, self.start(env) if callable(self.start) else self.start)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
        observation = (self.encoder or env.encoder).observe(env.game, check_state(env.game, state))
        result = self.choose(key, observation, env.action_mask(state), memory)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("act must return (actions, memory), even if the memory is None")
        return result


class UsersPolicy(struct.PyTreeNode):
    """A user's policy, with the classes of its nodes as part of the tree's structure.

    JAX 0.10 ignores a dataclass's class as it compares structures. Without these, `jit` would now and
    again run the program of another player with fields like this one's.
    """

    policy: Policy
    classes: tuple[type, ...] = struct.field(pytree_node=False)
    version: Version | None = None  # A partner in training has one.

    def initial_memory(self, env: Env) -> Any:
        return self.policy.initial_memory(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
        if self.version is None:
            return self.policy.act(key, env, state, memory)
        return tracing.with_nan_marked(self.policy.act, key, env, state, memory)

    def log_probabilities(self, env: Env, state: State, memory: Any) -> tuple[Float[Array, "N 9"], Any]:
        return log_probabilities_of(self.policy, env, state, memory)


def from_observations(act: Callable, initial_memory: Any = None, *, encoder: Encoder | None = None) -> Policy:
    """A policy of the function `act(key, observation, action_mask, memory) -> (actions, memory)`.

    Its arrays have a leading axis of agents. `initial_memory` is a pytree, or a function of the `Env`.
    It sees through `encoder`, or else through the game's.
    """
    if not callable(act):
        raise TypeError(complaint("act", "a function of key, observation, action_mask and memory", act))
    if not isinstance(encoder, Encoder | None):
        raise TypeError(complaint("encoder", "an Encoder, such as env.encoder", encoder))
    return FromObservations(_as_pytree(act), _as_pytree(initial_memory), encoder)


def player(name: str) -> Policy:
    """The built-in player of that name, such as `stag_hunter` or `cooperator-v0`."""
    refuse_unknown([name], NAMES, "player")
    return PLAYERS[name] if name in PLAYERS else pretrained.LOADERS[name]()


def as_policy(policy: PolicyLike) -> Policy:
    """A `Policy` that is a pytree, so that new weights need no new compilation."""
    if isinstance(policy, str):
        return player(policy)
    adapted = _adapted(policy)
    is_ours = type(adapted).__module__.startswith("jaxstaghunt.")
    if is_ours and not isinstance(adapted, Adapted | FromObservations):
        return adapted
    return UsersPolicy(adapted, classes_in(jax.tree.structure(adapted)))


def _adapted(policy: Any) -> Policy:
    if isinstance(policy, Policy):
        is_pytree = not jax.tree_util.all_leaves([policy])
        return policy if is_pytree else Adapted(Partial(policy.initial_memory), Partial(policy.act))
    if not callable(policy):
        allowed = "a player's name, a function, or an object with initial_memory and act"
        raise TypeError(complaint("a policy", allowed, policy))
    return Adapted(None, _as_pytree(policy))


def without_partners(policy: Any) -> Policy:
    """As it plays the seats that it is given: a trained policy leaves its training partners behind."""
    return policy.without_partners() if hasattr(policy, "without_partners") else policy


def log_probabilities_of(policy: Any, env: Env, state: State, memory: Any) -> tuple[Float[Array, "N 9"], Any]:
    if not hasattr(policy, "log_probabilities"):
        raise TypeError("a policy that holds a seat has no method log_probabilities: it only acts")
    return policy.log_probabilities(env, state, memory)


def _as_pytree(value: Any) -> Any:
    return Partial(value) if callable(value) and jax.tree_util.all_leaves([value]) else value
