"""A toy learner, written against the `Learner` protocol alone. It learns a preference for each action."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxstaghunt._core.options import Real, swept
from jaxstaghunt.runs.trainer import Trainer
from jaxstaghunt.training import sharding
from jaxstaghunt.training.episodes import play_turn, start_episode
from jaxstaghunt.training.learner import Learner
from jaxstaghunt.training.metrics import metrics_of, standing_of
from jaxstaghunt.vector import restart_ended


class Config(struct.PyTreeNode):
    step_size: float = swept(1.0, Real(0, 100), "of the gradient ascent")


class Weights(NamedTuple):
    actor: jax.Array


class Learners(NamedTuple):
    weights: Weights


class Bandit(Learner):
    name, config_type = "bandit", Config

    def initial_weights(self, experiment, key):
        return Weights(0.01 * jax.random.normal(key, (9,)))

    def begin(self, experiment, weights, seed):
        start = partial(start_episode, experiment, seed, jnp.float32(0))
        return Learners(weights), jax.vmap(start)(jnp.arange(experiment.setup.num_envs))

    def log_policy(self, env, config, groups, actors, state, memory):
        return jax.nn.log_softmax(actors[groups]), memory

    def advance(self, experiment, dice, progress, learners, episodes):
        numbers, groups = sharding.numbers(len(episodes.returns)), experiment.groups
        log_policy = jax.nn.log_softmax(learners.weights.actor[groups])

        def turn(episodes, seed):
            play = partial(play_turn, experiment, seed, log_policy=log_policy, bootstraps=False)
            played, actions, rewards = jax.vmap(play)(numbers, episodes)
            gradient = jnp.sum(
                rewards[..., None] * (jax.nn.one_hot(actions, 9) - jnp.exp(log_policy)), axis=0
            )
            start = partial(start_episode, experiment, seed, progress)
            episodes = restart_ended(lambda at: start(numbers[at]), played, played.state.is_over)
            return episodes, (gradient, standing_of(played))

        (seeds,) = dice.roll(2 * experiment.setup.rollout_length)
        episodes, (gradients, standings) = jax.lax.scan(turn, episodes, seeds.reshape(-1, 2))
        gradient = (
            sharding.total(gradients.sum(axis=0)) * experiment.setup.is_learner(experiment.env)[:, None]
        )
        step = experiment.config.step_size * gradient / experiment.setup.steps_per_update
        actor = learners.weights.actor.at[groups].add(step)
        return (
            Learners(Weights(actor)),
            episodes,
            metrics_of(experiment, standings, {}, jnp.isfinite(actor).all()),
        )


BANDIT = Bandit()
bandit = Trainer(BANDIT)

# Each of two agents faces a hare, and has one turn.
GAME = {"map": ["2WWW2", "PWWWP"], "num_agents": 2, "random_agent_spawning": False, "max_turns": 1}
GAME |= {"stag_reward": 3, "vision_radius": 1}
BRIEF = {"num_envs": 8, "rollout_length": 4, "total_steps": 128}
