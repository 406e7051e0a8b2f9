"""The learner of `data/format_1/custom`, whose record knows its code. So never change it."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxstaghunt import custom


@dataclasses.dataclass(frozen=True)
class Habit(custom.Learner):
    """It repeats the actions that were paid, where it sees the same again."""

    def initial_weights(self, key, observation_size):
        return jnp.zeros((observation_size, 9))

    def logits(self, weights, observation):
        return observation @ weights

    def update(self, key, weights, batch):
        paid = jax.nn.one_hot(batch.action, 9) * (batch.reward * batch.counts)[..., None]
        return weights + 0.01 * jnp.einsum("tend,tena->da", batch.observation, paid)
