"""The interface that every encoder shares."""

import abc
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.reset import new_episode
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import overview
from jaxstaghunt.observations.specs import Spec


class Encoder(abc.ABC):
    """A pure function of the state with fixed shapes. A subclass needs only `observe` and `spec`.

    It is static under `jit`, so it must not change. Make it a frozen dataclass, and equal ones will
    share a compilation.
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


def check_own_encoder(game: Game, encoder: Encoder) -> None:
    """Refuse a user's encoder that `jit` cannot take, or whose arrays are not those that it declares."""
    name = type(encoder).__qualname__
    try:
        hash(encoder)
    except TypeError:
        raise TypeError(
            f"observation {name} must be hashable: use a frozen dataclass, with tuples for lists"
        ) from None
    seen = jax.eval_shape(lambda game: encoder.observe(game, new_episode(game, jax.random.key(0))), game)
    actual = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", seen)
    declared = jax.tree.map(
        lambda spec: f"{jnp.dtype(spec.dtype)}{[game.num_agents, *spec.shape]}", encoder.spec(game)
    )
    if actual != declared:
        raise ValueError(
            f"observation {name} gives {actual}, but its spec, with the agent axis, says {declared}"
        )
