"""What an agent's own network is shown."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.env import Env
from jaxstaghunt.game.actions import action_mask
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import neighbours
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.onehot import set_planes
from jaxstaghunt.observations.shortcuts import with_shortcuts
from jaxstaghunt.training.network_options import NetworkOptions, takes_planes

Inputs = dict[str, Array]
"""Vectors `[n, F]`, or `[1, F]` where all `n` agents get the same, and perhaps `planes`, `[n, C, H, W]`."""

SET_PLANES = "set_planes"  # No input of its own, but one-hot `planes` again: the plane that each cell sets.


class View(NamedTuple):
    """All that an actor may know. Here `n` is any group of agents."""

    percept: Any
    agent: Int[Array, "*batch n"]
    action_mask: Bool[Array, "*batch n 9"]


def encoder_of(env: Env, config: Any) -> Encoder:
    """The one that prepares the networks' inputs. `config` is any learner's."""
    return with_shortcuts(env.encoder) if getattr(config, "net_shortcuts", False) else env.encoder


def view_of(env: Env, config: NetworkOptions, state: State) -> View:
    percept = encoder_of(env, config).perceive(env.game, state, config.net_turn_view)
    return View(percept, jnp.arange(env.num_agents), action_mask(env.game, state))


def actor_inputs(env: Env, config: NetworkOptions, view: View) -> Inputs:
    inputs = seen(env, config, view.percept)
    return inputs | {"identity": identity(env, view.agent)} if config.net_identity else inputs


def seen(env: Env, config: NetworkOptions, percept: Any) -> Inputs:
    encoder = encoder_of(env, config)
    features = neighbours.features(encoder, env.game, percept, config.net_neighbours)
    planes = encoder.planes(env.game, percept)
    if planes is None and takes_planes(config.net_architecture):
        raise ValueError(f"a convolutional net_architecture needs {type(encoder).__name__} to define planes")
    inputs = {"features": features, "planes": planes, SET_PLANES: set_planes(encoder, percept)}
    return {name: part for name, part in inputs.items() if part is not None}


def blanked(inputs: Inputs, is_shown: Bool[Array, "*leading"]) -> Inputs:
    """With nothing in the rows that are not shown."""

    def of_part(name: str, part: Array) -> Array:
        where = jnp.expand_dims(is_shown, range(is_shown.ndim, part.ndim))
        return jnp.where(where, part, -1 if name == SET_PLANES else 0)

    return {name: of_part(name, part) for name, part in inputs.items()}


def identity(env: Env, agent: Int[Array, "n"]) -> Float[Array, "n N+K"]:
    roster = env.game.agent_config
    table = np.hstack([np.eye(env.num_agents), np.eye(len(roster.kind_names))[roster.kind_ids]])
    return jnp.asarray(table, jnp.float32)[agent]
