"""The layers with which every built-in network starts."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.training import lookups
from jaxstaghunt.training.network_options import NetworkOptions, takes_planes
from jaxstaghunt.training.views import SET_PLANES, Inputs

RELU_GAIN = 2**0.5


class Layers(nn.Module):
    """A subclass calls these from its compact method. Inputs have two leading axes, `T` and `n`."""

    architecture: Any
    hidden_sizes: tuple[int, ...]
    channels: tuple[int, ...]
    dtype: str
    is_orthogonal: bool
    has_layer_norm: bool

    @classmethod
    def of(cls, config: NetworkOptions, *fields: Any) -> Any:
        """`fields` are those that the subclass adds."""
        shape = config.net_architecture, config.net_hidden_sizes, config.net_channels, config.net_dtype
        return cls(*shape, config.net_orthogonal, config.net_layer_norm, *fields, parent=None)

    @nn.nowrap
    def initial_params(self, key: PRNGKeyArray, *arguments: Any) -> Any:
        variables = self.init(key, *arguments)
        if others := sorted(variables.keys() - {"params"}):
            raise ValueError(f"net_architecture may keep no variables but params, and it keeps {others}")
        return variables["params"]

    @nn.nowrap
    def hidden(self, inputs: Inputs) -> Float[Array, "T n H"]:
        """For an architecture that is not a recurrent cell of the user's."""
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
    def own_inputs(self, inputs: Inputs) -> Any:
        """For a user's module: one vector or, if it `takes_planes`, those and a vector of the rest."""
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
        """It equals one layer on their concatenation, but nothing is copied, and an input that the agents
        have in common is multiplied once.
        """
        init = nn.initializers.variance_scaling(2 / len(inputs), "fan_in", "uniform")

        def term(name: str) -> Array:
            product = lookups.dot_general(set_planes) if name == "planes" and set_planes is not None else None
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
    """The planes, channel first, then the rest."""
    parts = [jax.lax.collapse(inputs[name], 2) for name in sorted(inputs, key=lambda name: name != "planes")]
    batch = jnp.broadcast_shapes(*(part.shape[:2] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(part, (*batch, part.shape[2])) for part in parts], axis=2)
