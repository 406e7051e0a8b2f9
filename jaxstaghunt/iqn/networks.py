"""The implicit quantile network: for any tau, that quantile of each action's discounted return."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import blank_state
from jaxstaghunt.game.constants import Action
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.iqn.inputs import blank_memory, frame_of, network_inputs, with_frames
from jaxstaghunt.training.layers import Layers
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.views import Inputs

NUM_COSINES, EMBEDDING_GAIN = 64, 0.01
OUTPUT_GAIN = 0.01  # Most rewards are far below the largest prize, and first values must not hide them.


class Weights(NamedTuple):
    actor: Any  # The online network.


class Network(Layers):
    is_duelling: bool

    @nn.compact
    def __call__(self, inputs: Inputs, taus: Float[Array, "#T #n Q"]) -> Float[Array, "T n Q 9"]:
        hidden = self.hidden(inputs)
        size, cosines = hidden.shape[-1], jnp.cos(jnp.pi * jnp.arange(NUM_COSINES) * taus[..., None])
        # It starts near 1 for every tau, or the fast cosines would drown the differences between actions.
        start: Any = {"kernel_init": self.initialiser(EMBEDDING_GAIN), "bias_init": nn.initializers.ones}
        embedding = nn.relu(nn.Dense(size, dtype=self.dtype, name="embedding", **start)(cosines))
        hidden = self.relu_layer(size, "mixed", hidden[..., None, :] * embedding)
        outputs = self.output_layer(len(Action) + self.is_duelling, OUTPUT_GAIN, hidden)
        if not self.is_duelling:
            return outputs
        advantages, value = outputs[..., :-1], outputs[..., -1:]
        return value + advantages - advantages.mean(axis=-1, keepdims=True)


def quantiles(config: Config, params: Any, inputs: Inputs, taus: Array) -> Float[Array, "T n Q 9"]:
    """In units of the largest prize."""
    return Network.of(config, config.net_duelling).apply({"params": params}, inputs, taus)


def q_values(config: Config, params: Any, inputs: Inputs) -> Float[Array, "T n 9"]:
    """The mean return, from quantiles at fixed levels. Drawn ones would add noise to the choice of action."""
    taus, widths = _levels(config)
    return jnp.sum(quantiles(config, params, inputs, taus) * widths[:, None], axis=2)


def initial_weights(experiment: Experiment, key: PRNGKeyArray) -> Weights:
    env, config = experiment.env, experiment.config

    def one_turn() -> Inputs:
        state = blank_state(env)
        observation, _ = with_frames(frame_of(env, config, state), state.turn, blank_memory(env, config))
        return network_inputs(env, config, observation)

    inputs = jax.tree.map(lambda part: jnp.zeros_like(part)[None], jax.eval_shape(one_turn))
    return Weights(Network.of(config, config.net_duelling).initial_params(key, inputs, _levels(config)[0]))


def _levels(config: Config) -> tuple[Float[Array, "1 1 Q"], Float[np.ndarray, "Q"]]:
    """The middles and the widths of parts of [0, 1]. Parts narrow towards both ends, where rare outcomes lie.

    For a gamble with two outcomes and any odds, the mean is then off by about pi / 2Q standard deviations at
    most. Even parts miss altogether an outcome that is rarer than 1 / 2Q.
    """
    if config.value_quantiles is None:
        edges = np.linspace(0, 1, config.num_quantiles + 1)
    else:
        edges = np.sin(np.linspace(0, np.pi / 2, config.value_quantiles + 1)) ** 2
    middles = (edges[:-1] + edges[1:]) / 2
    return jnp.asarray(middles[None, None], jnp.float32), np.diff(edges).astype(np.float32)
