"""The one network that both actor and critic are: layers for each turn, perhaps a memory, and an output."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import Action
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.training.layers import Layers
from jaxstaghunt.training.views import Inputs

Memory = Any
"""Arrays with a leading axis of agents, or None for a network that has no memory."""


class Network(Layers):
    """Runs over `T` turns of `n` agents. Only the recurrent cell takes the turns one by one."""

    has_residual: bool
    output_size: int
    output_gain: float

    @nn.compact
    def __call__(self, memory: Memory, is_first: Bool[Array, "T"], inputs: Inputs) -> tuple[Memory, Array]:
        if isinstance(self.architecture, nn.RNNCellBase):
            memory, hidden = _recall(self.architecture, memory, is_first, self.own_inputs(inputs))
        else:
            hidden = self.hidden(inputs)
        if self.architecture == "gru":
            init: Any = {"kernel_init": self.initialiser(1)} if self.is_orthogonal else {}
            cell = nn.GRUCell(self.hidden_sizes[-1], dtype=self.dtype, name="gru", **init)
            memory, recalled = _recall(cell, memory, is_first, hidden)
            # With a path round the cell, reflexes are learnt as fast as without a memory.
            hidden = self.normalised(hidden + recalled if self.has_residual else recalled, "gru")
        return memory, self.output_layer(self.output_size, self.output_gain, hidden)


def actor(config: Config) -> Network:
    """A small last layer starts the policy near uniform."""
    return Network.of(config, config.net_gru_residual, len(Action), 0.01)


def critic(config: Config) -> Network:
    return Network.of(config, config.net_gru_residual, 1, 1.0 if config.net_orthogonal else 0.1)


def blank_memory(env: Env, config: Config) -> Memory:
    if not config.is_recurrent:
        return None
    cell = (
        nn.GRUCell(config.net_hidden_sizes[-1], parent=None)
        if config.net_architecture == "gru"
        else config.net_architecture
    )
    carry = jax.eval_shape(lambda: cell.initialize_carry(jax.random.key(0), (env.num_agents, 1)))
    return jax.tree.map(jnp.zeros_like, carry)


def _recall(cell: nn.Module, memory: Memory, is_first: Bool[Array, "T"], inputs: Any) -> tuple[Memory, Array]:
    """Memory is wiped before an episode's first observation, and at no other time."""

    def step(cell: Any, memory: Memory, turn: tuple[Array, Array]) -> tuple[Memory, Array]:
        is_first, inputs = turn
        kept, outputs = cell(jax.tree.map(lambda leaf: jnp.where(is_first, 0, leaf), memory), inputs)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), kept, memory), outputs

    return nn.scan(step, variable_broadcast="params", split_rngs={"params": False})(
        cell, memory, (is_first, inputs)
    )
