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
    """`T` turns of a device's `E` environments, for each of the `N` seats, whoever held it."""

    advantage: PerSample  # By GAE. Like the next two, it is in units of the game's largest value or cost.
    value: PerSample
    reward: PerSample  # The one that is learnt from.
    action: Int[Array, "T E N"]
    action_mask: Bool[Array, "T E N A"]
    spawned: Bool[Array, "T E N"]  # The agent was in the episode.
    counts: Bool[Array, "T E N"]  # A learner held the seat, and its action counted.
    first: Bool[Array, "T E N"]  # The turn began an episode.


class Auxiliary(abc.ABC):
    """A linear head on the actor's last hidden layer, and its loss. Make it a frozen dataclass."""

    @abc.abstractmethod
    def size(self, env: Env) -> int:
        """Return how many numbers the head predicts."""

    @abc.abstractmethod
    def targets(self, rollout: Rollout) -> tuple[PyTree, Bool[Array, "T E N"]]:
        """Return what to predict, in arrays with the leading axes `[T, E, N]`, and where it counts."""

    @abc.abstractmethod
    def loss(self, prediction: Float[Array, "size"], target: PyTree) -> Float[Array, ""]:
        """Return the loss of one agent's prediction in one turn."""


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
