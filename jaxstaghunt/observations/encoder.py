"""The interface that every encoder shares."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import overview
from jaxstaghunt.observations.specs import Spec


@dataclasses.dataclass(frozen=True)
class Encoder(abc.ABC):
    """A pure function of the state with fixed shapes. A frozen dataclass, since it is static under `jit`.

    A subclass needs only `observe` and `spec`.
    """

    shows_turn: ClassVar[bool] = False
    """Whether an agent can tell how near the end is. If so, trainers do not bootstrap past the end."""

    @abc.abstractmethod
    def observe(self, game: Game, state: State) -> Any:
        """An array, or a dict of arrays, with a leading agent axis."""

    @abc.abstractmethod
    def spec(self, game: Game) -> Any:
        """A `Spec` for each array of one agent's observation."""

    def flatten(self, game: Game, observation: Any) -> Float[Array, "*batch D"]:
        """Observations as float vectors, under any leading axes."""

        def flat(spec: Spec, leaf: Array) -> Array:
            return leaf.reshape(*leaf.shape[: leaf.ndim - len(spec.shape)], spec.size).astype(jnp.float32)

        return jnp.concatenate(jax.tree.leaves(jax.tree.map(flat, self.spec(game), observation)), axis=-1)

    def global_state(self, game: Game, state: State) -> Any:
        """What a central critic sees."""
        return overview.observe(state)

    def global_spec(self, game: Game) -> Any:
        return overview.spec(game)

    # The input stage of networks. A trainer stores the percept, and makes features of it when needed.

    def perceive(self, game: Game, state: State, turn_view: bool) -> Any:
        """Each agent's observation in its smallest form, turned to its facing if asked and able."""
        return self.observe(game, state)

    def features(self, game: Game, percept: Any) -> Float[Array, "*batch F"]:
        """Percepts as a network should take them."""
        return self.flatten(game, percept)

    def global_features(self, game: Game, global_state: Any) -> Float[Array, "*batch G"]:
        """Global states as a network should take them."""
        return overview.features(game, global_state)
