"""What the critic is shown."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.rewards import memory_features
from jaxstaghunt.training.tasks import Task, task_features, with_task
from jaxstaghunt.training.views import Inputs, View, blanked, encoder_of, identity, seen, view_of


class CriticInputs(NamedTuple):
    """What the agents of an environment have in common. An actor's network is shown none of it."""

    turn: Int[Array, "*batch"]
    task: Task
    central: dict[str, Any]  # For a central critic: the `global_state`, and perhaps `task_features`.
    frozen: Int[Array, "*batch N"] | None = None  # Views do not show how long a freezing has yet to last.
    reward_memory: Float[Array, "*batch M"] | None = None
    active: Bool[Array, "*batch N"] | None = None  # For death masking.


def look(experiment: Experiment, state: State, task: Task, reward_memory: Any) -> tuple[View, CriticInputs]:
    env, config, central = with_task(experiment.env, task), experiment.config, {}
    if config.critic == "central":
        central["global_state"] = env.encoder.global_state(env.game, state)
        if task:
            central["task_features"] = task_features(experiment.setup.tasks, task)
    active = state.active if config.death_masking else None
    shared = CriticInputs(state.turn, task, central, state.frozen_for, memory_features(reward_memory), active)
    return view_of(env, config, state), shared


def critic_inputs(env: Env, config: Config, view: View, shared: CriticInputs) -> Inputs:
    inputs = seen(env, config, view.percept) if config.net_critic_view else {}
    if config.critic == "central":
        overall = encoder_of(env, config).global_features(env.game, shared.central["global_state"])
        inputs["global"] = overall[None]
        if shared.task:
            inputs["task"] = shared.central["task_features"][None]
    if shared.frozen is not None:
        inputs["frozen"] = shared.frozen[view.agent, None] / env.game.freeze_duration
    if shared.reward_memory is not None:
        inputs["reward_memory"] = shared.reward_memory[None]
    if not config.bootstrap_truncation:  # The end is final, so the value falls as it nears.
        inputs["turn"] = jnp.reshape(shared.turn / env.game.max_turns, (1, 1))
    if shared.active is not None:
        inputs = blanked(inputs, shared.active[view.agent])
    return inputs | {"identity": identity(env, view.agent)}
