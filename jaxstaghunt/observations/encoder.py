"""The interface that every encoder shares."""

import abc
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxstaghunt._core.modes import with_usual_promotion
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import overview
from jaxstaghunt.observations.specs import Spec


@with_usual_promotion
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
        return flattened(self.spec(game), observation)

    def compact(self) -> "Encoder":
        """An encoder with smaller observations, whose `flatten` gives exactly what this one's does."""
        return self

    def global_state(self, game: Game, state: State) -> Any:
        """What a central critic sees."""
        return overview.observe(game, state)

    def global_spec(self, game: Game) -> Any:
        return overview.spec(game)

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        """The cells that each agent sees. Only pictures need this."""
        raise ValueError(f"viewer needs the encoder {type(self).__name__} to define field_of_view")

    # The input stage of networks. A trainer stores the percept, and expands it only when needed.

    def perceive(self, game: Game, state: State, turn_view: bool) -> Any:
        """Each agent's observation in its smallest form, turned to its facing if asked and able."""
        return self.observe(game, state)

    def features(self, game: Game, percept: Any) -> Float[Array, "*batch F"]:
        """Percepts as a network should take them, but for what is in `planes`."""
        return self.flatten(game, percept)

    def planes(self, game: Game, percept: Any) -> Float[Array, "*batch C H W"] | None:
        """The part of the percepts that is a picture, which a network can convolve."""
        return None

    def global_features(self, game: Game, global_state: Any) -> Float[Array, "*batch G"]:
        """Global states as a network should take them."""
        if type(self).global_state is Encoder.global_state:
            return overview.features(game, global_state)
        return flattened(self.global_spec(game), global_state)


def check_own_encoder(game: Game, encoder: Encoder, state: State) -> None:
    """Refuse a user's encoder whose arrays are not those that it declares."""
    name = f"observation {type(encoder).__qualname__}"
    seen, overall = jax.eval_shape(
        lambda *both: (encoder.observe(*both), encoder.global_state(*both)), game, state
    )
    _check_declared(name, seen, "spec, with the agent axis,", encoder.spec(game), [game.num_agents])
    _check_declared(f"the global_state of {name}", overall, "global_spec", encoder.global_spec(game), [])


def _check_declared(name: str, arrays: Any, source: str, specs: Any, leading_axes: list[int]) -> None:
    if not all(isinstance(spec, Spec) for spec in jax.tree.leaves(specs)):
        raise TypeError(f"{name} must be declared by a Spec for each array, not by {specs}")
    actual = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", arrays)
    declared = jax.tree.map(lambda spec: f"{jnp.dtype(spec.dtype)}{[*leading_axes, *spec.shape]}", specs)
    if actual != declared:
        raise ValueError(f"{name} gives {actual}, but its {source} says {declared}")


def flattened(specs: Any, arrays: Any) -> Float[Array, "*batch D"]:
    def flat(spec: Spec, leaf: Array) -> Array:
        return leaf.reshape(*leaf.shape[: leaf.ndim - len(spec.shape)], spec.size).astype(jnp.float32)

    return jnp.concatenate(jax.tree.leaves(jax.tree.map(flat, specs, arrays)), axis=-1)
