"""The implicit quantile network and what it is shown: for any tau, that quantile of each action's return."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt import channels
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.state import State
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.training.learner import Actors, Experiment
from jaxstaghunt.training.networks import Inputs, Layers, blanked, identity, seen, view_of


class Frame(NamedTuple):
    """One turn as each agent meets it."""

    percept: PyTree
    action_mask: Bool[Array, "*batch A"]
    absence: Float[Array, "*batch 2"]


class Frames(NamedTuple):
    percepts: PyTree  # `[n, F, ...]`, the newest first.
    num_shown: Int[Array, "n"]  # The others are from before this episode.


class Observation(NamedTuple):
    frames: Frames
    agent: Int[Array, "n"]
    action_mask: Bool[Array, "n A"]
    absence: Float[Array, "n 2"]


def frame_of(env: Env, config: Config, state: State) -> Frame:
    view = view_of(env, config, state)
    return Frame(view.percept, view.action_mask, _absence(env, config, state))


def blank_memory(env: Env, config: Config) -> Frames | None:
    """Return empty frames for the turns before the present one."""
    if config.num_frames == 1:
        return None
    percept = _blank_percept.eval_shape(env, config)
    earlier = jax.tree.map(
        lambda leaf: jnp.zeros((env.num_agents, config.num_frames - 1, *leaf.shape[1:]), leaf.dtype), percept
    )
    return Frames(earlier, jnp.zeros(env.num_agents, jnp.int32))


def with_frames(now: Frame, turn: Int[Array, ""], memory: Frames | None) -> tuple[Observation, Frames | None]:
    """Return all that the agents of one environment have to go on, and their next memory."""
    agents = jnp.arange(len(now.action_mask))
    frames = Frames(jax.tree.map(lambda leaf: leaf[:, None], now.percept), jnp.ones_like(agents, jnp.int32))
    if memory is not None:
        percepts = jax.tree.map(lambda *both: jnp.concatenate(both, 1), frames.percepts, memory.percepts)
        frames = Frames(percepts, jnp.where(turn == 0, 0, memory.num_shown) + 1)
        memory = frames._replace(percepts=jax.tree.map(lambda leaf: leaf[:, :-1], percepts))
    return Observation(frames, agents, now.action_mask, now.absence), memory


def network_inputs(env: Env, config: Config, observation: Observation) -> Inputs:
    parts = jax.vmap(partial(seen, env, config), 1, 1)(observation.frames.percepts)
    if config.num_frames > 1:
        parts = blanked(parts, jnp.arange(config.num_frames) < observation.frames.num_shown[:, None])
    if "planes" in parts:  # With frames inside channels, `set_planes` still gives the row of each cell.
        parts["planes"] = parts["planes"].swapaxes(1, 2)
    inputs = {name: jax.lax.collapse(part, 1, 3) for name, part in parts.items()}
    inputs["features"] = jnp.concatenate([inputs["features"], observation.absence], axis=1)
    return inputs | {"identity": identity(env, observation.agent)} if config.net_identity else inputs


@jit
def _blank_percept(env: Env, config: Config) -> PyTree:
    return view_of(env, config, blank_state(env)).percept


def _absence(env: Env, config: Config, state: State) -> Float[Array, "N 2"]:
    """Tell an agent that cannot act how long that will last, and how near the end is.

    Values depend on both, and its view shows neither. An agent that can act is not told, so they cannot
    guide its actions.
    """
    wait = jnp.where(state.active, state.frozen - 1, env.game.respawn_lag - state.turns_away)
    progress = 0 if config.bootstrap_truncation else state.turn / env.game.max_turns
    parts = jnp.broadcast_arrays(jnp.log1p(jnp.maximum(wait, 1)), progress)
    return jnp.where(channels.decides(env, state)[:, None], 0, jnp.stack(parts, axis=1, dtype=jnp.float32))


NUM_COSINES, EMBEDDING_GAIN = 64, 0.01
OUTPUT_GAIN = 0.01  # Most rewards are far below the largest prize, and first values must not hide them.


class Network(Layers):
    is_duelling: bool
    factors: tuple[int, ...]  # It has a head for each, and an action gets the sum of its parts.

    @nn.compact
    def __call__(self, inputs: Inputs, taus: Float[Array, "#T #n Q"]) -> Float[Array, "T n Q A"]:
        hidden = self.hidden(inputs)
        size, cosines = hidden.shape[-1], jnp.cos(jnp.pi * jnp.arange(NUM_COSINES) * taus[..., None])
        # It starts near 1 for every tau, or the fast cosines would drown the differences between actions.
        start: Any = {"kernel_init": self.initialiser(EMBEDDING_GAIN), "bias_init": nn.initializers.ones}
        embedding = nn.relu(nn.Dense(size, dtype=self.dtype, name="embedding", **start)(cosines))
        hidden = self.relu_layer(size, "mixed", hidden[..., None, :] * embedding)
        outputs = self.output_layer(sum(self.factors) + self.is_duelling, OUTPUT_GAIN, hidden)
        if not self.is_duelling:
            return channels.from_heads(outputs, self.factors)
        advantages, value = channels.from_heads(outputs[..., :-1], self.factors), outputs[..., -1:]
        return value + advantages - advantages.mean(axis=-1, keepdims=True)


def network_of(env: Env, config: Config) -> Network:
    return Network.of(config, config.net_duelling, channels.factors(env.channels))


def quantiles(
    env: Env, config: Config, params: PyTree, inputs: Inputs, taus: Array
) -> Float[Array, "T n Q A"]:
    """Return the quantiles of each action's return, in units of the largest prize."""
    return jnp.asarray(network_of(env, config).apply({"params": params}, inputs, taus))


def q_values(env: Env, config: Config, params: PyTree, inputs: Inputs) -> Float[Array, "T n A"]:
    """Return the mean of quantiles at fixed levels. Drawn ones would add noise to the choice of action."""
    taus, widths = _levels(config)
    return jnp.sum(quantiles(env, config, params, inputs, taus) * widths[:, None], axis=2)


def initial_weights(experiment: Experiment, key: PRNGKeyArray) -> Actors:
    env, config = experiment.env, experiment.config

    def one_turn() -> Inputs:
        state = blank_state(env)
        observation, _ = with_frames(frame_of(env, config, state), state.turn, blank_memory(env, config))
        return network_inputs(env, config, observation)

    inputs = jax.tree.map(lambda part: jnp.zeros_like(part)[None], jax.eval_shape(one_turn))
    return Actors(network_of(env, config).initial_params(key, inputs, _levels(config)[0]))


def _levels(config: Config) -> tuple[Float[Array, "1 1 Q"], Float[np.ndarray, "Q"]]:
    """Return the middles and widths of parts of [0, 1]. They narrow at both ends, where rare outcomes lie.

    For a gamble with two outcomes and any odds, the mean is then off by about pi / 2Q standard deviations at
    most. Even parts miss altogether an outcome that is rarer than 1 / 2Q.
    """
    if config.value_quantiles is None:
        edges = np.linspace(0, 1, config.num_quantiles + 1)
    else:
        edges = np.sin(np.linspace(0, np.pi / 2, config.value_quantiles + 1)) ** 2
    middles = (edges[:-1] + edges[1:]) / 2
    return jnp.asarray(middles[None, None], jnp.float32), np.diff(edges).astype(np.float32)
