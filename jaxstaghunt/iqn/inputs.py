"""What a Q-network is shown: the agent's latest percepts and, while it cannot act, how long that lasts."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core.modes import jit
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.state import State
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.training.views import Inputs, blanked, identity, seen, view_of


class Frame(NamedTuple):
    """One turn as each agent meets it."""

    percept: Any
    action_mask: Bool[Array, "*batch 9"]
    absence: Float[Array, "*batch 2"]


class Frames(NamedTuple):
    percepts: Any  # `[n, F, ...]`, the newest first.
    num_shown: Int[Array, "n"]  # The others are from before this episode.


class Observation(NamedTuple):
    frames: Frames
    agent: Int[Array, "n"]
    action_mask: Bool[Array, "n 9"]
    absence: Float[Array, "n 2"]


def frame_of(env: Env, config: Config, state: State) -> Frame:
    view = view_of(env, config, state)
    return Frame(view.percept, view.action_mask, _absence(env, config, state))


def blank_memory(env: Env, config: Config) -> Frames | None:
    """The frames before the present one."""
    if config.num_frames == 1:
        return None
    percept = _blank_percept.eval_shape(env, config)
    earlier = jax.tree.map(
        lambda leaf: jnp.zeros((env.num_agents, config.num_frames - 1, *leaf.shape[1:]), leaf.dtype), percept
    )
    return Frames(earlier, jnp.zeros(env.num_agents, jnp.int32))


def with_frames(now: Frame, turn: Int[Array, ""], memory: Frames | None) -> tuple[Observation, Frames | None]:
    """All that the agents of one environment have to go on, and their next memory."""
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
def _blank_percept(env: Env, config: Config) -> Any:
    return view_of(env, config, blank_state(env)).percept


def _absence(env: Env, config: Config, state: State) -> Float[Array, "N 2"]:
    """Views do not show how long a removal or a freezing has yet to last, nor, if blank, how near the end is.

    Values depend on both. An agent that can act is told neither, so they cannot guide its actions.
    """
    wait = jnp.where(state.active, state.frozen - 1, env.game.respawn_lag - state.turns_away)
    progress = 0 if config.bootstrap_truncation else state.turn / env.game.max_turns
    parts = jnp.broadcast_arrays(jnp.log1p(jnp.maximum(wait, 1)), progress)
    return jnp.where(state.can_act[:, None], 0, jnp.stack(parts, axis=1, dtype=jnp.float32))
