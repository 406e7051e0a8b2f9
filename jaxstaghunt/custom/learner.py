"""The least that a user must write to have a learner."""

import abc
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray


class Batch(NamedTuple):
    """`T` turns of `E` environments, as each of the `N` agents met them."""

    observation: Float[Array, "T E N D"]
    action_mask: Bool[Array, "T E N 9"]
    action: Int[Array, "T E N"]
    reward: Float[Array, "T E N"]  # In units of the game's largest value or cost.
    next_observation: Float[Array, "T E N D"]  # Before any reset.
    ended: Bool[Array, "T E N"]  # This turn was the episode's last.
    counts: Bool[Array, "T E N"]  # The agent has these weights, and its action counted.


class Learner(abc.ABC):
    """Three pure functions. It is static under `jit`, so make it a frozen dataclass of its settings.

    Each set of agents that share networks has its own `weights`: any pytree of finite arrays, which may
    hold an optimiser's state too.
    """

    @abc.abstractmethod
    def initial_weights(self, key: PRNGKeyArray, observation_size: int) -> Any: ...

    @abc.abstractmethod
    def logits(self, weights: Any, observation: Float[Array, "D"]) -> Float[Array, "9"]:
        """For one agent's flat observation. It samples from their softmax over its allowed actions."""

    @abc.abstractmethod
    def update(self, key: PRNGKeyArray, weights: Any, batch: Batch) -> Any:
        """The weights after learning from a rollout that they played."""
