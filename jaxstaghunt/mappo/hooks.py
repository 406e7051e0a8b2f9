"""Where a user changes PPO: the advantages that actors learn from, and a head that predicts something more.

A hook is static under `jit`, apart from its `float` fields. Those become leaves, so a sweep compiles once.
"""

import abc
import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core.options import Real
from jaxstaghunt.acting.interface import Memory
from jaxstaghunt.env import Env
from jaxstaghunt.rule import swept_fields

Hook = TypeVar("Hook")
PerSample = Float[Array, "T E N"]


class Rollout(NamedTuple):
    """The experience of one update, which your own `advantage` function or `mappo.Auxiliary` is given.

    It has `T` turns of one device's `E` environments for all `N` agents, partners included. Rewards, values
    and advantages are divided by the game's largest reward or cost.

    Attributes:
        advantage: The advantages by GAE.
        value: The critic's values.
        reward: The rewards that the option `reward` gives.
        action: The actions that were chosen.
        action_mask: The actions that were allowed.
        spawned: Whether the agent was in the episode.
        counts: Whether a learner held the seat and could act. Only these samples train an actor.
        first: Whether the turn began an episode.
    """

    advantage: PerSample
    value: PerSample
    reward: PerSample
    action: Int[Array, "T E N"]
    action_mask: Bool[Array, "T E N A"]
    spawned: Bool[Array, "T E N"]
    counts: Bool[Array, "T E N"]
    first: Bool[Array, "T E N"]


class Auxiliary(abc.ABC):
    """The base class of auxiliary losses. Pass one as `mappo.train(auxiliary=...)`.

    It adds a linear head to the actor's last hidden layer. The head's loss, times `auxiliary_weight`, is
    added to the actor's. Make a subclass a frozen dataclass, and its `float` fields are swept.
    """

    @abc.abstractmethod
    def size(self, env: Env) -> int:
        """Give the size of the head.

        Args:
            env: The environment.

        Returns:
            How many numbers the head predicts for one agent in one turn.
        """

    @abc.abstractmethod
    def targets(self, rollout: Rollout) -> tuple[PyTree, Bool[Array, "T E N"]]:
        """Compute what the head should predict.

        Args:
            rollout: The experience of this update.

        Returns:
            A pytree of targets with the leading axes `[T, E, N]`, and booleans `[T, E, N]` that mark which of
            them count.
        """

    @abc.abstractmethod
    def loss(self, prediction: Float[Array, "size"], target: PyTree) -> Float[Array, ""]:
        """Compute the loss of one agent's prediction in one turn.

        Args:
            prediction: The head's `size` outputs.
            target: That sample's part of `targets`.

        Returns:
            One number.
        """


def example_rollout(turns: int, envs: int, env: Env) -> Rollout:
    """Return a placeholder, on whose shapes to trace a user's function."""
    numbers, flags, actions = (
        jnp.zeros((turns, envs, env.num_agents), each) for each in (jnp.float32, bool, jnp.int32)
    )
    masks = jnp.zeros((*flags.shape, env.num_actions), bool)
    return Rollout(numbers, numbers, numbers, actions, masks, flags, flags, flags)


def without_numbers(name: str, hook: Hook) -> tuple[Hook, dict[str, Array]]:
    """Split a hook into its static part and its `float` fields."""
    fields = swept_fields(hook) if dataclasses.is_dataclass(hook) else []
    numbers = {at: jnp.float32(Real()(f"{name}.{at}", getattr(hook, at))) for at in fields}
    return with_numbers(hook, dict.fromkeys(fields)), numbers


def with_numbers(hook: Hook, numbers: Mapping[str, Array | None]) -> Hook:
    """Copy a hook with other values. Its `__post_init__` is not run again, since they may be traced."""
    changed = copy.copy(hook) if numbers else hook
    for name, value in numbers.items():
        object.__setattr__(changed, name, value)
    return changed


def first_memory(advantage: Any, env: Env) -> Memory:
    """Return what an advantage knows of one environment as training starts."""
    memory = advantage.initial_memory(env) if hasattr(advantage, "initial_memory") else None
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), memory)


def advantages(advantage: Callable, rollout: Rollout, memory: Memory) -> tuple[PerSample, Memory]:
    """Call an advantage, and check what it gives."""
    result = (
        advantage(rollout, memory) if hasattr(advantage, "initial_memory") else (advantage(rollout), None)
    )
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError("advantage has an initial_memory, so it must return (advantages, memory)")
    values, kept = jnp.asarray(result[0], jnp.float32), jax.tree.map(jnp.asarray, result[1])
    if values.shape != rollout.advantage.shape:
        raise ValueError(f"advantage must return the shape {rollout.advantage.shape}, not {values.shape}")
    before, after = (
        jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", each) for each in (memory, kept)
    )
    if before != after:
        raise TypeError(f"advantage must keep its memory as it was given, {before}, not {after}")
    return values, kept


def targets(auxiliary: Auxiliary, rollout: Rollout) -> tuple[PyTree, Bool[Array, "T E N"]]:
    """Call an auxiliary's `targets`, and check them. One that does not count becomes 0, as it may be NaN."""
    result, shape = auxiliary.targets(rollout), rollout.counts.shape
    is_pair = isinstance(result, tuple) and len(result) == 2 and jnp.shape(result[1]) == shape
    if not is_pair or any(jnp.shape(leaf)[:3] != shape for leaf in jax.tree.leaves(result[0])):
        raise TypeError(f"auxiliary's targets must return (targets, counts), with the leading axes {shape}")
    counts = jnp.logical_and(result[1], rollout.counts)

    def blanked(leaf: Array) -> Array:
        return jnp.where(jnp.expand_dims(counts, range(3, leaf.ndim)), leaf, jnp.zeros_like(leaf))

    return jax.tree.map(blanked, result[0]), counts


def auxiliary_losses(
    auxiliary: Auxiliary, predictions: Float[Array, "S size"], wanted: PyTree
) -> Float[Array, "S"]:
    losses = jax.vmap(auxiliary.loss)(predictions, wanted)
    if jnp.shape(losses) != (len(predictions),):
        raise ValueError(f"auxiliary's loss must return one number, not the shape {jnp.shape(losses)[1:]}")
    return losses
