"""The one network that both actor and critic are: layers for each turn, perhaps a memory, and an output."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxstaghunt.game.constants import Action
from jaxstaghunt.mappo import lookups
from jaxstaghunt.mappo.config import Config, takes_planes
from jaxstaghunt.mappo.inputs import SET_PLANES, Inputs

Memory = Any
"""Arrays with a leading axis of agents, or None for a network that has no memory."""

HE = nn.initializers.he_uniform()


class Network(nn.Module):
    """Runs over `T` turns of `n` agents. Only the recurrent cell takes the turns one by one."""

    architecture: Any
    hidden_sizes: tuple[int, ...]
    channels: tuple[int, ...]
    dtype: str
    output_size: int
    output_gain: float

    @nn.compact
    def __call__(self, memory: Memory, is_first: Bool[Array, "T"], inputs: Inputs) -> tuple[Memory, Array]:
        set_planes = inputs.get(SET_PLANES) if self.architecture != "convolutional" else None
        inputs = {name: inputs[name].astype(self.dtype) for name in sorted(inputs.keys() - {SET_PLANES})}
        if isinstance(self.architecture, nn.RNNCellBase):
            memory, hidden = _recall(
                self.architecture, memory, is_first, _own_inputs(self.architecture, inputs)
            )
        elif isinstance(self.architecture, nn.Module):
            own = _own_inputs(self.architecture, inputs)
            hidden = self.architecture(jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), own))
            hidden = hidden.reshape(*jax.tree.leaves(own)[0].shape[:2], -1)
        else:
            hidden = self._dense_layers(self._convolved(inputs), set_planes)
        if self.architecture == "gru":
            cell = nn.GRUCell(self.hidden_sizes[-1], dtype=self.dtype, name="gru")
            memory, recalled = _recall(cell, memory, is_first, hidden)
            hidden += recalled  # With a path round the cell, reflexes are learnt as fast as without it.
        init = nn.initializers.variance_scaling(self.output_gain**2, "fan_in", "uniform")
        return memory, nn.Dense(self.output_size, kernel_init=init, dtype=jnp.float32, name="output")(hidden)

    @nn.nowrap
    def _convolved(self, inputs: Inputs) -> Inputs:
        if self.architecture != "convolutional" or "planes" not in inputs:
            return inputs
        image = jnp.moveaxis(inputs["planes"], -3, -1)
        for layer, size in enumerate(self.channels):
            image = nn.relu(
                nn.Dense(size, dtype=self.dtype, kernel_init=HE, name=f"conv_{layer}")(_patches(image))
            )
        return inputs | {"planes": image}

    @nn.nowrap
    def _dense_layers(self, inputs: Inputs, set_planes: Array | None) -> Float[Array, "T n H"]:
        """The first layer is a sum over the inputs. That equals one layer on their concatenation, but
        nothing is copied, and an input that the agents have in common is multiplied once.
        """
        first, *rest = self.hidden_sizes
        init = nn.initializers.variance_scaling(2 / len(inputs), "fan_in", "uniform")

        def term(name: str) -> Array:
            product = lookups.dot_general(set_planes) if name == "planes" and set_planes is not None else None
            layer = nn.Dense(first, False, self.dtype, kernel_init=init, dot_general=product, name=name)
            return layer(jax.lax.collapse(inputs[name], 2))

        # Without the barrier, a GPU concatenates the inputs after all, to work out the gradient.
        terms = jax.lax.optimization_barrier([term(name) for name in inputs])
        bias = self.param("bias", nn.initializers.zeros, first, jnp.float32)
        hidden = nn.relu(sum(terms) + bias.astype(self.dtype))
        for layer, size in enumerate(rest):
            hidden = nn.relu(nn.Dense(size, dtype=self.dtype, kernel_init=HE, name=f"hidden_{layer}")(hidden))
        return hidden


def actor(config: Config) -> Network:
    return _network(
        config, len(Action), output_gain=0.01
    )  # A small last layer starts the policy near uniform.


def critic(config: Config) -> Network:
    return _network(config, 1, output_gain=0.1)


def blank_memory(config: Config, num_agents: int) -> Memory:
    if not config.is_recurrent:
        return None
    cell = (
        nn.GRUCell(config.net_hidden_sizes[-1], parent=None)
        if config.net_architecture == "gru"
        else config.net_architecture
    )
    carry = jax.eval_shape(lambda: cell.initialize_carry(jax.random.key(0), (num_agents, 1)))
    return jax.tree.map(jnp.zeros_like, carry)


def _network(config: Config, output_size: int, output_gain: float) -> Network:
    shape = config.net_architecture, config.net_hidden_sizes, config.net_channels, config.net_dtype
    return Network(*shape, output_size, output_gain, parent=None)


def _patches(image: Float[Array, "T n H W C"]) -> Float[Array, "T n H W 9*C"]:
    """Each cell's 3 x 3 neighbourhood, padded with zeros. A dense layer on these is a convolution,
    and on a CPU its gradient is about ten times as fast as that of `nn.Conv`.
    """
    (height, width), padded = image.shape[2:4], jnp.pad(image, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)))
    shifted = [padded[:, :, row : row + height, col : col + width] for row in range(3) for col in range(3)]
    return jnp.concatenate(shifted, axis=-1)


def _own_inputs(module: nn.Module, inputs: Inputs) -> Any:
    """For a user's module: one vector or, if it `takes_planes`, those and a vector of the rest."""
    if not takes_planes(module):
        return _one_vector(inputs)
    planes = jnp.moveaxis(inputs["planes"], -3, -1) if "planes" in inputs else None
    return planes, _one_vector({name: part for name, part in inputs.items() if name != "planes"})


def _one_vector(inputs: Inputs) -> Float[Array, "T n F"]:
    """The planes, channel first, then the rest."""
    parts = [jax.lax.collapse(inputs[name], 2) for name in sorted(inputs, key=lambda name: name != "planes")]
    batch = jnp.broadcast_shapes(*(part.shape[:2] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(part, (*batch, part.shape[2])) for part in parts], axis=2)


def _recall(cell: nn.Module, memory: Memory, is_first: Bool[Array, "T"], inputs: Any) -> tuple[Memory, Array]:
    """Memory is wiped before an episode's first observation, and at no other time."""

    def step(cell: Any, memory: Memory, turn: tuple[Array, Array]) -> tuple[Memory, Array]:
        is_first, inputs = turn
        kept, outputs = cell(jax.tree.map(lambda leaf: jnp.where(is_first, 0, leaf), memory), inputs)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), kept, memory), outputs

    return nn.scan(step, variable_broadcast="params", split_rngs={"params": False})(
        cell, memory, (is_first, inputs)
    )
