"""Rules, a metric and a learner as a user would write them. The commands take this module as a plugin."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

import jaxstaghunt as jsh
from jaxstaghunt import custom


class Wage(jsh.Rule):
    amount: float = 1.0

    def after_turn(self, key, env, state, events):
        return env.edit(state, pending_reward=state.pending_reward + self.amount)


class Tax(jsh.Rule):
    rate: float = 0.5
    bounds: ClassVar = {"rate": (0, 1)}

    def initial_memory(self, env, state):
        return {"taken": jnp.zeros(env.num_agents), "turns": 0}

    def after_turn(self, key, env, state, events):
        due, books = self.rate * state.pending_reward, self.recall(state)
        state = self.remember(state, {"taken": books["taken"] + due, "turns": books["turns"] + 1})
        return env.edit(state, pending_reward=state.pending_reward - due)


def taxes(turn):
    return turn.state.memory["Tax"]["taken"] * turn.state.is_over


def hits(turn):
    return turn.events.stag_hits


def resentful(turn):
    return turn.reward - taxes(turn)


@dataclasses.dataclass(frozen=True)
class Habit(custom.Learner):
    """A preference for each action, whatever it sees."""

    step_size: float

    def initial_weights(self, key, observation_size):
        return jnp.zeros(9)

    def logits(self, weights, observation):
        return weights

    def update(self, key, weights, batch):
        surprise = jax.nn.one_hot(batch.action, 9) - jax.nn.softmax(weights)
        lead = (batch.reward - batch.reward.mean(axis=1, keepdims=True)) * batch.counts
        return weights + self.step_size * jnp.mean(lead[..., None] * surprise, axis=(0, 1, 2))


class Flag(jsh.Rule):
    """Each agent raises a flag or not, and is told what the agent in the mirrored seat did."""

    choices = 2

    def observe(self, env, state):
        return self.chosen(state)[::-1, None].astype(float)
