"""What the actor and the critic are shown."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.env import Env
from jaxstaghunt.game.actions import action_mask
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo.config import Config, takes_planes
from jaxstaghunt.observations.onehot import set_planes
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.tasks import Task, task_features, with_task

Inputs = dict[str, Array]
"""Vectors `[n, F]`, or `[1, F]` where all `n` agents get the same, and perhaps `planes`, `[n, C, H, W]`."""

SET_PLANES = "set_planes"  # No input of its own, but one-hot `planes` again: the plane that each cell sets.


class View(NamedTuple):
    """All that an actor may know. Here `n` is any group of agents."""

    percept: Any
    agent: Int[Array, "*batch n"]
    action_mask: Bool[Array, "*batch n 9"]


class CriticInputs(NamedTuple):
    """What the agents of an environment have in common. An actor's network is shown none of it."""

    turn: Int[Array, "*batch"]
    task: Task
    central: dict[str, Any]  # For a central critic: the `global_state`, and perhaps `task_features`.
    frozen: Int[Array, "*batch N"] | None = None  # Views do not show how long a freezing has yet to last.


def view_of(env: Env, config: Config, state: State) -> View:
    percept = env.encoder.perceive(env.game, state, config.net_turn_view)
    return View(percept, jnp.arange(env.num_agents), action_mask(env.game, state))


def look(experiment: Experiment, state: State, task: Task) -> tuple[View, CriticInputs]:
    env, config, central = with_task(experiment.env, task), experiment.config, {}
    if config.critic == "central":
        central["global_state"] = env.encoder.global_state(env.game, state)
        if task:
            central["task_features"] = task_features(experiment.setup.tasks, task)
    return view_of(env, config, state), CriticInputs(state.turn, task, central, state.frozen_for)


def actor_inputs(env: Env, config: Config, view: View) -> Inputs:
    inputs = _seen(env, config, view)
    return inputs | {"identity": _identity(env, view)} if config.net_identity else inputs


def critic_inputs(env: Env, config: Config, view: View, shared: CriticInputs) -> Inputs:
    inputs = _seen(env, config, view) if config.net_critic_view else {}
    inputs["identity"] = _identity(env, view)
    if config.critic == "central":
        inputs["global"] = env.encoder.global_features(env.game, shared.central["global_state"])[None]
        if shared.task:
            inputs["task"] = shared.central["task_features"][None]
    if shared.frozen is not None:
        inputs["frozen"] = shared.frozen[view.agent, None] / env.game.freeze_duration
    if not config.bootstrap_truncation:  # The end is final, so the value falls as it nears.
        inputs["turn"] = jnp.reshape(shared.turn / env.game.max_turns, (1, 1))
    return inputs


def _seen(env: Env, config: Config, view: View) -> Inputs:
    features, planes = (
        env.encoder.features(env.game, view.percept),
        env.encoder.planes(env.game, view.percept),
    )
    if planes is None and takes_planes(config.net_architecture):
        raise ValueError(
            f"a convolutional net_architecture needs {type(env.encoder).__name__} to define planes"
        )
    inputs = {"features": features, "planes": planes, SET_PLANES: set_planes(env.encoder, view.percept)}
    return {name: part for name, part in inputs.items() if part is not None}


def _identity(env: Env, view: View) -> Float[Array, "n N+K"]:
    roster = env.game.agent_config
    table = np.hstack([np.eye(env.num_agents), np.eye(len(roster.kind_names))[roster.kind_ids]])
    return jnp.asarray(table, jnp.float32)[view.agent]
