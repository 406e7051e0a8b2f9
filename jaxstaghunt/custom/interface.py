"""What a user writes to have a learner of their own, and what it is given."""

import abc
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt.acting.interface import Memory


class Batch(NamedTuple):
    """`T` turns of `E` environments, as each of the `N` agents met them."""

    observation: Float[Array, "T E N D"]
    action_mask: Bool[Array, "T E N A"]
    action: Int[Array, "T E N"]
    reward: Float[Array, "T E N"]  # In units of the game's largest value or cost.
    next_observation: Float[Array, "T E N D"]  # Before any reset.
    ended: Bool[Array, "T E N"]  # This turn was the episode's last.
    counts: Bool[Array, "T E N"]  # The agent has these weights, and its action counted.
    first: Bool[Array, "T E N"]  # This turn began an episode.
    log_probability: Float[Array, "T E N"]  # Of the action, as it was sampled.
    progress: Float[Array, "T"]  # The share of the run's updates that is done. It is the same in all turns.
    memory: Memory  # Before each turn, with the leading axes `[T, E, N]`.
    global_state: Float[Array, "T E G"] | None
    next_global_state: Float[Array, "T E G"] | None  # Before any reset.


class Update(NamedTuple):
    """What `update` may return in place of the bare weights, to log numbers of its own."""

    weights: PyTree
    metrics: Mapping[str, ArrayLike]


class Learner(abc.ABC):
    """First weights, `act` and `update`. It is static under `jit`, so make it a frozen dataclass.

    Each set of agents that share networks has its own `weights`: any pytree of finite arrays, which may
    hold an optimiser's state too. Without a memory, define `logits` in place of `act`.
    """

    prepared_inputs: ClassVar[bool] = False
    """Its observation is what our networks get, in which forward is up, and it takes their `net_` options."""
    sees_global_state: ClassVar[bool] = False
    """A batch has the global state, and `initial_weights` gets its size as a third argument."""
    bootstraps: ClassVar[bool] = False
    """It values what would follow an episode's last turn, whose shares therefore stay pending."""
    uses_every_device: ClassVar[bool] = False
    """Each device's `update` gets its own environments, and adds up its gradients with `total`."""

    @abc.abstractmethod
    def initial_weights(self, key: PRNGKeyArray, observation_size: int) -> PyTree:
        """Return the first weights of one set of agents."""

    def initial_memory(self) -> Memory:
        """Return what one agent knows as an episode starts: any pytree of numeric arrays."""
        return None

    def logits(self, weights: PyTree, observation: Float[Array, "D"]) -> Float[Array, "A"]:
        """Return logits for one agent's flat observation. It samples from those of its allowed actions."""
        raise TypeError(f"{type(self).__name__} must define logits or act")

    def act(self, weights: PyTree, observation: Float[Array, "D"], memory: Memory) -> tuple[Array, Memory]:
        """Return one agent's logits, and its memory for the next turn."""
        return self.logits(weights, observation), memory

    @abc.abstractmethod
    def update(self, key: PRNGKeyArray, weights: PyTree, batch: Batch) -> PyTree | Update:
        """Return the weights after learning from a rollout that they played."""
