"""What a policy is."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import jax
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.options import complaint, refuse_unknown
from jaxstaghunt.policies.scripted import PLAYERS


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

    name: str = struct.field(pytree_node=False)
    start: Callable[[Env], Any] | None
    choose: Callable[..., Any]

    def initial_memory(self, env: Env) -> Any:
        return None if self.start is None else self.start(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Any) -> tuple[Int[Array, "N"], Any]:
        if self.start is None:
            return self.choose(key, env, state), None
        return self.choose(key, env, state, memory)


def player(name: str) -> Policy:
    """The built-in player of that name, such as `stag_hunter`."""
    refuse_unknown([name], PLAYERS, "player")
    return PLAYERS[name]


def as_policy(policy: PolicyLike) -> Policy:
    """A `Policy` that is a pytree, so that new weights need no new compilation."""
    if isinstance(policy, str):
        return player(policy)
    static, is_pytree = jax.tree_util.Partial, not jax.tree_util.all_leaves([policy])
    if isinstance(policy, Policy):
        return (
            policy
            if is_pytree
            else Adapted(name_of(policy), static(policy.initial_memory), static(policy.act))
        )
    if not callable(policy):
        raise TypeError(
            complaint(
                "a policy", "a player's name, a function, or an object with initial_memory and act", policy
            )
        )
    return Adapted(name_of(policy), None, policy if is_pytree else static(policy))


def name_of(own: Any) -> str:
    """The name of a user's function, or of the class of a user's object."""
    return own.name if isinstance(own, Adapted) else getattr(own, "__name__", type(own).__name__)
