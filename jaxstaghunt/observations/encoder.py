"""The interface of encoders, the `Spec` that declares an array, and the default global state."""

import abc
import dataclasses
import math
from collections.abc import Iterable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from jaxstaghunt._core.options import is_traced
from jaxstaghunt._core.tracing import with_usual_promotion
from jaxstaghunt.game.constants import HARE, MAX_HEALTH, MAX_TIMER, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """The shape, dtype and bounds of an array.

    Attributes:
        shape: The array's shape.
        dtype: A NumPy or JAX scalar type.
        low: The least value, as a number or an array that broadcasts to `shape`.
        high: The greatest value, in the same way.
    """

    shape: tuple[int, ...]
    dtype: Any
    low: float | np.ndarray
    high: float | np.ndarray

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)


@with_usual_promotion
class Encoder(abc.ABC):
    """The base class of encoders, which make observations. Pass one as `jsh.make(observation=...)`.

    A subclass needs only `observe` and `spec`, which must be pure and have fixed shapes. An encoder is static
    under `jit`, so it must not change. Make it a frozen dataclass, and equal ones share a compilation.

    Our trainers store what `perceive` gives, a percept, and expand it with `features` and `planes` as needed.

    Attributes:
        shows_turn: Whether an agent can tell how near the end is. If so, trainers do not bootstrap past it.
    """

    shows_turn: ClassVar[bool] = False

    @abc.abstractmethod
    def observe(self, game: Game, state: State) -> PyTree:
        """Compute what each agent sees.

        Args:
            game: The game's parameters, as in `env.game`.
            state: One state of the game.

        Returns:
            An array, or a dict of arrays, with a leading axis of agents.
        """

    @abc.abstractmethod
    def spec(self, game: Game) -> PyTree:
        """Describe one agent's observation.

        Args:
            game: The game's parameters, as in `env.game`.

        Returns:
            A `jsh.Spec` for each array of `observe`, without the axis of agents.
        """

    def flatten(self, game: Game, observation: PyTree) -> Float[Array, "*batch D"]:
        """Turn observations into vectors. By default their arrays are laid end to end.

        Args:
            game: The game's parameters, as in `env.game`.
            observation: Results of `observe`, with any leading axes.

        Returns:
            Float32 vectors with the same leading axes.
        """
        return flattened(self.spec(game), observation)

    def compact(self) -> "Encoder":
        """Make an encoder whose observations take less memory to store.

        Returns:
            An encoder whose `flatten` gives exactly the same vectors. By default it is this one.
        """
        return self

    def global_state(self, game: Game, state: State) -> PyTree:
        """Compute what a central critic sees.

        Args:
            game: The game's parameters, as in `env.game`.
            state: One state of the game.

        Returns:
            An array, or a dict of arrays. By default it has the whole grid and every agent, but not the turn.
        """
        return _overview(game, state)

    def global_spec(self, game: Game) -> PyTree:
        """Describe the global state.

        Args:
            game: The game's parameters, as in `env.game`.

        Returns:
            A `jsh.Spec` for each array of `global_state`.
        """
        return _overview_spec(game)

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        """Find the cells that each agent sees. Define this to draw pictures with a `viewer`.

        Args:
            game: The game's parameters, as in `env.game`.
            state: One state of the game.

        Returns:
            Booleans `[N, H, W]`.
        """
        raise ValueError(f"viewer needs the encoder {type(self).__name__} to define field_of_view")

    # The input stage of networks. A trainer stores the small percept, and expands it only when needed.

    def perceive(self, game: Game, state: State, turn_view: bool) -> PyTree:
        """Compute each agent's percept: its observation in the smallest form that a network can use.

        Args:
            game: The game's parameters, as in `env.game`.
            state: One state of the game.
            turn_view: Whether to rotate each view so that the agent faces up, if the encoder can.

        Returns:
            A pytree of arrays with a leading axis of agents. By default it is the result of `observe`.
        """
        return self.observe(game, state)

    def features(self, game: Game, percept: PyTree) -> Float[Array, "*batch F"]:
        """Expand percepts into a network's input vectors, leaving out what `planes` gives.

        Args:
            game: The game's parameters, as in `env.game`.
            percept: Results of `perceive`, with any leading axes.

        Returns:
            Float vectors with the same leading axes. By default they are those of `flatten`.
        """
        return self.flatten(game, percept)

    def planes(self, game: Game, percept: PyTree) -> Float[Array, "*batch C H W"] | None:
        """Expand percepts into images that a network can convolve.

        Args:
            game: The game's parameters, as in `env.game`.
            percept: Results of `perceive`, with any leading axes.

        Returns:
            Floats `[..., channels, rows, columns]`, or None, the default, if no part is an image.
        """
        return None

    def global_features(self, game: Game, global_state: PyTree) -> Float[Array, "*batch G"]:
        """Expand global states into a central critic's input vectors.

        Args:
            game: The game's parameters, as in `env.game`.
            global_state: Results of `global_state`, with any leading axes.

        Returns:
            Float vectors with the same leading axes.
        """
        if type(self).global_state is Encoder.global_state:
            return _overview_features(game, global_state)
        return flattened(self.global_spec(game), global_state)


def check_own_encoder(game: Game, encoder: Encoder, state: State) -> None:
    """Refuse a user's encoder whose arrays are not those that it declares."""
    name = f"observation {type(encoder).__qualname__}"
    seen, global_state = jax.eval_shape(
        lambda *both: (encoder.observe(*both), encoder.global_state(*both)), game, state
    )
    _check_declared(name, seen, "spec, with the agent axis,", encoder.spec(game), [game.num_agents])
    _check_declared(f"the global_state of {name}", global_state, "global_spec", encoder.global_spec(game), [])


def _check_declared(name: str, arrays: PyTree, source: str, specs: PyTree, leading_axes: list[int]) -> None:
    if not all(isinstance(spec, Spec) for spec in jax.tree.leaves(specs)):
        raise TypeError(f"{name} must be declared by a Spec for each array, not by {specs}")
    actual = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", arrays)
    declared = jax.tree.map(lambda spec: f"{jnp.dtype(spec.dtype)}{[*leading_axes, *spec.shape]}", specs)
    if actual != declared:
        raise ValueError(f"{name} gives {actual}, but its {source} says {declared}")


def flattened(specs: PyTree, arrays: PyTree) -> Float[Array, "*batch D"]:
    """Lay arrays end to end as float32 vectors. Their specs tell their own axes from the batch's."""

    def flat(spec: Spec, leaf: Array) -> Array:
        return leaf.reshape(*leaf.shape[: leaf.ndim - len(spec.shape)], spec.size).astype(jnp.float32)

    return jnp.concatenate(jax.tree.leaves(jax.tree.map(flat, specs, arrays)), axis=-1)


def joined(batch: tuple[int, ...], parts: Iterable[Array]) -> Float[Array, "*batch F"]:
    """Lay arrays with the leading axes `batch` end to end as float32 vectors."""
    flat = [part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in parts]
    return jnp.concatenate(flat, axis=-1, dtype=jnp.float32)


def span(values: PyTree, widest: tuple[Any, Any]) -> tuple[Any, Any]:
    """The least and the greatest of some swept parameters, or `widest` while they are traced."""
    if any(map(is_traced, jax.tree.leaves(values))):
        return widest
    known = np.concatenate([np.ravel(each) for each in jax.tree.leaves(values)])
    return known.min().item(), known.max().item()


def most_health(game: Game) -> int:
    """The greatest health of any resource."""
    return span((game.stag_health, game.hare_health), (1, MAX_HEALTH))[1]


def value_range(game: Game) -> tuple[float, float]:
    """The least and the greatest that a cell can be worth to any agent, an empty cell included."""
    least, greatest = span(game.values, (-np.inf, np.inf))
    return min(least, 0), max(greatest, 0)


def _timers(game: Game) -> list[str]:
    return ["attack_cooldown", "beam_cooldown", "turns_away", *["frozen"] * game.freezes]


def _overview(game: Game, state: State) -> dict[str, Array]:
    """The default global state."""
    per_agent = ("position", "facing", "health", *_timers(game), "pending_reward", "spawned")
    planes = {"grid": state.grid.astype(jnp.uint8), "damage": state.damage.astype(jnp.uint8)}
    return planes | {name: getattr(state, name) for name in per_agent}


def _overview_spec(game: Game) -> dict[str, Spec]:
    grid, agents = (game.height, game.width), (game.num_agents,)
    return {
        "grid": Spec(grid, np.uint8, 0, HARE),
        "damage": Spec(grid, np.uint8, 0, most_health(game) - 1),
        "position": Spec((*agents, 2), np.int32, -1, np.array(grid) - 1),
        "facing": Spec(agents, np.int32, 0, 3),
        "health": Spec(agents, np.int32, 0, MAX_HEALTH),
        **{name: Spec(agents, np.int32, 0, MAX_TIMER) for name in _timers(game)},
        "pending_reward": Spec(agents, np.float32, -np.inf, np.inf),
        "spawned": Spec(agents, np.bool_, 0, 1),
    }


def _overview_features(game: Game, overview: dict[str, Array]) -> Float[Array, "*batch G"]:
    """Expand the default global state, with categories one-hot and amounts scaled to about 1."""
    batch = overview["grid"].shape[:-2]
    grid, damage = (overview[name].reshape(*batch, -1) for name in ("grid", "damage"))
    health = jnp.where(grid == STAG, game.stag_health, game.hare_health)
    intact = 1 - damage / health
    planes = [grid == WALL, (grid == STAG) * intact, (grid == HARE) * intact]
    per_agent = [
        jax.nn.one_hot(overview["position"][..., 0], game.height),
        jax.nn.one_hot(overview["position"][..., 1], game.width),
        jax.nn.one_hot(overview["facing"], 4)
        * (overview["spawned"] if game.freezes else overview["health"] > 0)[..., None],
        overview["health"] / game.agent_health,
        overview["attack_cooldown"] / jnp.maximum(game.attack_cooldown, 1),
        overview["beam_cooldown"] / jnp.maximum(game.beam_cooldown, 1),
        overview["turns_away"] / game.respawn_lag,
        overview["pending_reward"] / game.prize,
        overview["spawned"],
    ]
    if game.freezes:
        per_agent.append(overview["frozen"] / game.freeze_duration)
    return joined(batch, planes + per_agent)
