"""What a user writes to have a learner of their own, and what it is given."""

import abc
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt.acting.interface import Memory


class Batch(NamedTuple):
    """The experience that `Learner.update` learns from: `T` turns of `E` environments with `N` agents.

    Attributes:
        observation: Each agent's observation before the turn, as a vector.
        action_mask: The actions that were allowed.
        action: The actions that were sampled.
        reward: The rewards that the option `reward` gives, divided by the game's largest reward or cost.
        next_observation: The observation after the turn, before any reset.
        ended: Whether the turn was its episode's last.
        counts: Whether the agent has the weights being updated, and could act. Learn from these samples.
        first: Whether the turn began an episode.
        log_probability: The log-probability with which the action was sampled.
        progress: The fraction of the run's updates that is done, which is the same in all turns.
        memory: Each agent's memory before the turn, with the leading axes `[T, E, N]`.
        global_state: The global state before the turn, as a vector, or None without `sees_global_state`.
        next_global_state: The same after the turn, before any reset.
    """

    observation: Float[Array, "T E N D"]
    action_mask: Bool[Array, "T E N A"]
    action: Int[Array, "T E N"]
    reward: Float[Array, "T E N"]
    next_observation: Float[Array, "T E N D"]
    ended: Bool[Array, "T E N"]
    counts: Bool[Array, "T E N"]
    first: Bool[Array, "T E N"]
    log_probability: Float[Array, "T E N"]
    progress: Float[Array, "T"]
    memory: Memory
    global_state: Float[Array, "T E G"] | None
    next_global_state: Float[Array, "T E G"] | None


class Update(NamedTuple):
    """What `Learner.update` may return in place of the bare weights, to log numbers of its own.

    Attributes:
        weights: The new weights.
        metrics: A dict from names to single numbers, which are added to the run's metrics.
    """

    weights: PyTree
    metrics: Mapping[str, ArrayLike]


class Learner(abc.ABC):
    """The base class of your own algorithm. Pass one as `custom.train(env, learner=...)`.

    Define `initial_weights`, `update`, and either `logits` or, for a policy with a memory, `act`. All must be
    pure and jittable. A learner is static under `jit`, so make it a frozen dataclass. Each set of agents that
    share networks has its own weights, and its own call of `update`.

    Attributes:
        prepared_inputs: Set it to get the inputs of our own networks, rotated so that the agent faces up, in
            place of flat observations. The options `net_turn_view`, `net_identity` and `net_neighbours` then
            apply.
        sees_global_state: Set it to get the global state in each batch, and its size as a third argument of
            `initial_weights`.
        bootstraps: Set it if you bootstrap from an episode's last state. Shared rewards that are pending then
            stay unpaid, so that they count once.
        uses_every_device: Set it to train on several devices. Each device's `update` gets its own
            environments, and must sum its gradients with `custom.total`.
    """

    prepared_inputs: ClassVar[bool] = False
    sees_global_state: ClassVar[bool] = False
    bootstraps: ClassVar[bool] = False
    uses_every_device: ClassVar[bool] = False

    @abc.abstractmethod
    def initial_weights(self, key: PRNGKeyArray, observation_size: int) -> PyTree:
        """Create the weights of one set of agents.

        Args:
            key: A JAX random key.
            observation_size: The length of an observation vector.

        Returns:
            Any pytree of finite arrays. It may include an optimiser's state.
        """

    def initial_memory(self) -> Memory:
        """Create the memory with which one agent starts each episode.

        Returns:
            Any pytree of numeric arrays. By default there is no memory.
        """
        return None

    def logits(self, weights: PyTree, observation: Float[Array, "D"]) -> Float[Array, "A"]:
        """Compute one agent's policy, for a learner without a memory.

        Args:
            weights: The agent's weights.
            observation: Its observation vector.

        Returns:
            A logit for each action. The trainer masks them, and samples an action.
        """
        raise TypeError(f"{type(self).__name__} must define logits or act")

    def act(self, weights: PyTree, observation: Float[Array, "D"], memory: Memory) -> tuple[Array, Memory]:
        """Compute one agent's policy and its next memory. By default it calls `logits`.

        Args:
            weights: The agent's weights.
            observation: Its observation vector.
            memory: Its memory before this turn.

        Returns:
            A logit for each action, and the memory for the next turn.
        """
        return self.logits(weights, observation), memory

    @abc.abstractmethod
    def update(self, key: PRNGKeyArray, weights: PyTree, batch: Batch) -> PyTree | Update:
        """Learn from one rollout.

        Args:
            key: A JAX random key.
            weights: The weights of one set of agents, with which they played the rollout.
            batch: The rollout, as a `custom.Batch`.

        Returns:
            The new weights, or a `custom.Update` with the weights and metrics.
        """
