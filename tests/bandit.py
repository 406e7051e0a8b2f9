"""A toy learner, written against the `Learner` protocol alone. It learns a preference for each action."""

import jax
import jax.numpy as jnp
from flax import struct

from jaxstaghunt._core.options import Real, swept
from jaxstaghunt.runs.api import Trainer
from jaxstaghunt.training import sharding
from jaxstaghunt.training.learner import Actors, Learner, Update, WeightsOnly


class Config(struct.PyTreeNode):
    step_size: float = swept(1.0, Real(0, 100), "of the gradient ascent")


class Bandit(Learner):
    name, config_type = "bandit", Config

    def initial_weights(self, experiment, key):
        return Actors(0.01 * jax.random.normal(key, (9,)))

    def act(self, env, config, groups, actors, state, memory):
        return jax.nn.log_softmax(actors[groups]), memory

    def update(self, experiment, seed, progress, learners, experience):
        steps, setup, groups, actor = (
            experience.steps,
            experiment.setup,
            experiment.groups,
            learners.weights.actor,
        )
        scores = jax.nn.one_hot(steps.action, 9) - jax.nn.softmax(actor[groups])
        gradient = sharding.total(jnp.sum(steps.reward[..., None] * scores, axis=(0, 1)))
        gradient *= setup.is_learner(experiment.env)[:, None]
        actor = actor.at[groups].add(experiment.config.step_size * gradient / setup.steps_per_update)
        return Update(WeightsOnly(Actors(actor)), {}, jnp.isfinite(actor).all())


BANDIT = Bandit()
bandit = Trainer(BANDIT)

# Each of two agents faces a hare, and has one turn.
GAME = {"map": ["2WWW2", "PWWWP"], "num_agents": 2, "random_agent_spawning": False, "max_turns": 1}
GAME |= {"stag_reward": 3, "vision_radius": 1}
BRIEF = {"num_envs": 8, "rollout_length": 4, "total_steps": 128}
