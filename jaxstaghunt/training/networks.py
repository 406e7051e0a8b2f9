"""What the built-in learners' networks share: their options, their inputs, and their first layers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt import channels
from jaxstaghunt._core.lookups import one_hot_product
from jaxstaghunt._core.options import Boolean, Choice, ChoiceOrOwn, Integer, ListOf, option
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import MAX_AGENTS
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import shortcuts
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.onehot import plane_indices
from jaxstaghunt.observations.shortcuts import takes_shortcuts, with_shortcuts

SIZES = ListOf(Integer(1, 16_384))
WITH_MEMORY = "gru", "mingru"
ARCHITECTURE = ChoiceOrOwn(
    ("feedforward", "convolutional", *WITH_MEMORY), "a flax module", lambda own: isinstance(own, nn.Module)
)


class NetworkOptions(struct.PyTreeNode):
    net_architecture: str | nn.Module = option(
        "feedforward",
        ARCHITECTURE,
        "type of the networks; gru and mingru are recurrent, which IQN does not allow",
    )
    net_hidden_sizes: tuple[int, ...] = option(
        (64, 64), SIZES, "units in each dense layer; a GRU is as wide as the last"
    )
    net_channels: tuple[int, ...] = option(
        (16,), SIZES, "filters in each 3 x 3 layer of the convolutional network"
    )
    net_dtype: str = option(
        "float32", Choice("float32", "bfloat16"), "precision in which the hidden layers compute"
    )
    net_orthogonal: bool = option(False, Boolean(), "initialise the weights as orthogonal matrices")
    net_layer_norm: bool = option(
        False, Boolean(), "apply layer normalisation to the input and to each hidden layer's output"
    )
    net_turn_view: bool = option(True, Boolean(), "rotate the network's input so that the agent faces up")
    net_identity: bool = option(False, Boolean(), "add the agent's own id and kind to its input")
    net_neighbours: int | None = option(
        None,
        Integer(0, MAX_AGENTS - 1),
        "show this many of the nearest agents, without ids, so that the policy fits any roster",
    )
    net_shortcuts: bool = option(
        None,
        Boolean(),
        "use the network inputs that a built-in encoder prepares, instead of its flat observation",
        unset="true unless a subclass changes the encoder",
    )
    bootstrap_truncation: bool = option(
        None,
        Boolean(),
        "bootstrap from an episode's last state, as if play went on",
        unset="true unless the encoder shows the turn",
    )

    @property
    def is_recurrent(self) -> bool:
        return self.net_architecture in WITH_MEMORY or isinstance(self.net_architecture, nn.RNNCellBase)


Options = TypeVar("Options", bound=NetworkOptions)


def takes_planes(architecture: str | nn.Module) -> bool:
    return architecture == "convolutional" or bool(getattr(architecture, "takes_planes", False))


def unused_network_options(config: NetworkOptions) -> dict[str, str]:
    unused = {}
    if isinstance(config.net_architecture, nn.Module):
        names = "net_hidden_sizes", "net_orthogonal", "net_layer_norm"
        unused = dict.fromkeys(names, "a net_architecture of your own")
    if config.net_architecture != "convolutional":
        unused["net_channels"] = "a net_architecture that is not convolutional"
    return unused


def with_network_defaults(env: Env, config: Options) -> Options:
    """Check the network's options, and fill in the defaults that depend on the encoder."""
    for name in ("net_hidden_sizes", "net_channels"):
        if not getattr(config, name):
            raise ValueError(f"{name} must list at least one layer")
    if config.net_identity and config.net_neighbours is not None:
        raise ValueError("net_identity ties a network to one roster, so it cannot go with net_neighbours")
    config = config.replace(net_shortcuts=takes_shortcuts(env.encoder, config.net_shortcuts))
    if config.bootstrap_truncation is None:
        return config.replace(bootstrap_truncation=not env.encoder.shows_turn)
    return config


Inputs = dict[str, Array]
"""Vectors `[n, F]`, or `[1, F]` where all `n` agents get the same, and perhaps `planes`, `[n, C, H, W]`."""

SET_PLANES = "set_planes"  # No input of its own, but one-hot `planes` again: the plane that each cell sets.


class WithTold(NamedTuple):
    """A percept, in a game whose rules tell agents anything."""

    seen: PyTree
    told: Float[Array, "*batch n F"]


class View(NamedTuple):
    """All that an actor may know. Here `n` is any group of agents."""

    percept: PyTree
    agent: Int[Array, "*batch n"]
    action_mask: Bool[Array, "*batch n A"]


def encoder_of(env: Env, config: object) -> Encoder:
    """Return the encoder that prepares the networks' inputs. `config` is any learner's."""
    return with_shortcuts(env.encoder) if getattr(config, "net_shortcuts", False) else env.encoder


def view_of(env: Env, config: NetworkOptions, state: State) -> View:
    percept = encoder_of(env, config).perceive(env.game, state, config.net_turn_view)
    if (told := channels.told(env, state)) is not None:
        percept = WithTold(percept, told)
    return View(percept, jnp.arange(env.num_agents), channels.action_mask(env, state))


def actor_inputs(env: Env, config: NetworkOptions, view: View) -> Inputs:
    inputs = seen(env, config, view.percept)
    return inputs | {"identity": identity(env, view.agent)} if config.net_identity else inputs


def input_vectors(env: Env, config: NetworkOptions, state: State) -> Float[Array, "N F"]:
    """Return all of each actor's inputs as one vector."""
    inputs = actor_inputs(env, config, view_of(env, config, state))
    return _one_vector(
        {name: jnp.float32(part)[None] for name, part in inputs.items() if name != SET_PLANES}
    )[0]


def seen(env: Env, config: NetworkOptions, percept: PyTree) -> Inputs:
    if isinstance(percept, WithTold):
        return seen(env, config, percept.seen) | {"told": percept.told}
    encoder = encoder_of(env, config)
    features = shortcuts.features(encoder, env.game, percept, config.net_neighbours)
    planes = encoder.planes(env.game, percept)
    if planes is None and takes_planes(config.net_architecture):
        raise ValueError(f"a convolutional net_architecture needs {type(encoder).__name__} to define planes")
    inputs = {"features": features, "planes": planes, SET_PLANES: plane_indices(encoder, percept)}
    return {name: part for name, part in inputs.items() if part is not None}


def blanked(inputs: Inputs, is_shown: Bool[Array, "*leading"]) -> Inputs:
    """Empty the rows that are not shown."""

    def of_part(name: str, part: Array) -> Array:
        where = jnp.expand_dims(is_shown, range(is_shown.ndim, part.ndim))
        return jnp.where(where, part, -1 if name == SET_PLANES else 0)

    return {name: of_part(name, part) for name, part in inputs.items()}


def identity(env: Env, agent: Int[Array, "n"]) -> Float[Array, "n N+K"]:
    roster = env.game.agent_config
    table = np.hstack([np.eye(env.num_agents), np.eye(len(roster.kind_names))[roster.kind_ids]])
    return jnp.asarray(table, jnp.float32)[agent]


RELU_GAIN = 2**0.5


class Layers(nn.Module):
    """The first layers of a network. A subclass calls them from its compact method.

    Inputs have two leading axes, `T` and `n`.
    """

    architecture: str | nn.Module
    hidden_sizes: tuple[int, ...]
    channels: tuple[int, ...]
    dtype: str
    is_orthogonal: bool
    has_layer_norm: bool

    @classmethod
    def of(cls, config: NetworkOptions, *fields: Any) -> Self:
        """Build a network from its options, and from the `fields` that the subclass adds."""
        shape = config.net_architecture, config.net_hidden_sizes, config.net_channels, config.net_dtype
        return cls(*shape, config.net_orthogonal, config.net_layer_norm, *fields, parent=None)

    @nn.nowrap
    def initial_params(self, key: PRNGKeyArray, *arguments: PyTree) -> PyTree:
        variables = self.init(key, *arguments)
        if others := sorted(variables.keys() - {"params"}):
            raise ValueError(f"net_architecture may keep no variables but params, and it keeps {others}")
        return variables["params"]

    @nn.nowrap
    def hidden(self, inputs: Inputs) -> Float[Array, "T n H"]:
        """Run the hidden layers of any architecture but a recurrent cell of the user's."""
        if isinstance(self.architecture, nn.Module):
            own = self.own_inputs(inputs)
            hidden = self.architecture(jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), own))
            return hidden.reshape(*jax.tree.leaves(own)[0].shape[:2], -1)
        set_planes = inputs.get(SET_PLANES) if self.architecture != "convolutional" else None
        inputs, (first, *rest) = self._convolved(self._cast(inputs)), self.hidden_sizes
        if self.is_orthogonal or self.has_layer_norm:  # Both are defined on the whole vector.
            hidden = self.relu_layer(first, "first", self.normalised(_one_vector(inputs), "input"))
        else:
            hidden = nn.relu(self._sum_over_inputs(first, inputs, set_planes))
        for layer, size in enumerate(rest):
            hidden = self.relu_layer(size, f"hidden_{layer}", hidden)
        return hidden

    @nn.nowrap
    def own_inputs(self, inputs: Inputs) -> PyTree:
        """Give a user's module one vector or, if it `takes_planes`, those and a vector of the rest."""
        inputs = self._cast(inputs)
        if not takes_planes(self.architecture):
            return _one_vector(inputs)
        planes = jnp.moveaxis(inputs["planes"], -3, -1) if "planes" in inputs else None
        return planes, _one_vector({name: part for name, part in inputs.items() if name != "planes"})

    @nn.nowrap
    def relu_layer(self, size: int, name: str, inputs: Array) -> Array:
        layer = nn.Dense(size, dtype=self.dtype, kernel_init=self.initialiser(RELU_GAIN), name=name)
        return self.normalised(nn.relu(layer(inputs)), name)

    @nn.nowrap
    def output_layer(self, size: int, gain: float, hidden: Array) -> Array:
        return nn.Dense(size, kernel_init=self.initialiser(gain), dtype=jnp.float32, name="output")(hidden)

    @nn.nowrap
    def normalised(self, values: Array, name: str) -> Array:
        if not self.has_layer_norm:
            return values
        return nn.LayerNorm(1e-5, self.dtype, name=f"{name}_norm")(values)

    @nn.nowrap
    def initialiser(self, gain: float) -> Callable:
        if self.is_orthogonal:
            return nn.initializers.orthogonal(gain)
        return nn.initializers.variance_scaling(gain**2, "fan_in", "uniform")

    @nn.nowrap
    def _cast(self, inputs: Inputs) -> Inputs:
        return {name: inputs[name].astype(self.dtype) for name in sorted(inputs.keys() - {SET_PLANES})}

    @nn.nowrap
    def _convolved(self, inputs: Inputs) -> Inputs:
        if self.architecture != "convolutional" or "planes" not in inputs:
            return inputs
        image = jnp.moveaxis(inputs["planes"], -3, -1)
        for layer, size in enumerate(self.channels):
            image = self.relu_layer(size, f"conv_{layer}", _patches(image))
        return inputs | {"planes": image}

    @nn.nowrap
    def _sum_over_inputs(self, size: int, inputs: Inputs, set_planes: Array | None) -> Float[Array, "T n H"]:
        """Sum a dense layer on each input. That equals one layer on their concatenation, but nothing is
        copied, and an input that the agents have in common is multiplied once.
        """
        init = nn.initializers.variance_scaling(2 / len(inputs), "fan_in", "uniform")

        def term(name: str) -> Array:
            product = _as_lookups(set_planes) if name == "planes" and set_planes is not None else None
            layer = nn.Dense(size, False, self.dtype, kernel_init=init, dot_general=product, name=name)
            return layer(jax.lax.collapse(inputs[name], 2))

        # Without the barrier, a GPU concatenates the inputs after all, to work out the gradient.
        terms = jax.lax.optimization_barrier([term(name) for name in inputs])
        return sum(terms) + self.param("bias", nn.initializers.zeros, size, jnp.float32).astype(self.dtype)


def _patches(image: Float[Array, "T n H W C"]) -> Float[Array, "T n H W 9*C"]:
    """Each cell's 3 x 3 neighbourhood, padded with zeros. A dense layer on these is a convolution,
    and on a CPU its gradient is about ten times as fast as that of `nn.Conv`.
    """
    (height, width), padded = image.shape[2:4], jnp.pad(image, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)))
    shifted = [padded[:, :, row : row + height, col : col + width] for row in range(3) for col in range(3)]
    return jnp.concatenate(shifted, axis=-1)


def _one_vector(inputs: Inputs) -> Float[Array, "T n F"]:
    """Concatenate the planes, channel first, and then the rest."""
    parts = [jax.lax.collapse(inputs[name], 2) for name in sorted(inputs, key=lambda name: name != "planes")]
    batch = jnp.broadcast_shapes(*(part.shape[:2] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(part, (*batch, part.shape[2])) for part in parts], axis=2)


def _as_lookups(set_planes: Array) -> Callable[..., Array]:
    """Return a `dot_general` for `nn.Dense` on one-hot planes, which reads only `set_planes`."""
    return lambda _planes, kernel, *_, **__: one_hot_product(set_planes, kernel)
