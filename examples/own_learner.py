"""Recurrent PPO as a `custom.Learner`, with the settings of the preset `quick`. Copy it, and change it.

    jaxstaghunt train --plugin examples/own_learner.py --learner RecurrentPPO --env StagHunt-Pair-v0

The trainer plays the rollouts, and keeps the run's folder. In shapes, `T` is the turns of a rollout, `E` the
environments, and `N` the agents.
"""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxstaghunt import custom

WIDTH = 64
ADAM = optax.chain(optax.clip_by_global_norm(0.5), optax.scale_by_adam(eps=1e-5))


def dense(size: int, gain: float = 2**0.5) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.variance_scaling(gain**2, "fan_in", "uniform"))


class Actor(nn.Module):
    """It takes a sequence of turns, and gives their logits and the last memory."""

    @nn.compact
    def __call__(self, observation: Array, first: Array, memory: Array) -> tuple[Array, Array]:
        def recall(cell: nn.GRUCell, memory: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
            hidden, first = turn
            return cell(jnp.where(first[..., None], 0, memory), hidden)

        hidden = nn.relu(dense(WIDTH)(nn.relu(dense(WIDTH)(observation))))
        scan = nn.scan(recall, variable_broadcast="params", split_rngs={"params": False})
        memory, recalled = scan(nn.GRUCell(WIDTH), memory, (hidden, first))
        return dense(9, 0.01)(hidden + recalled), memory


class Critic(nn.Module):
    """It values each agent's own view, beside the state of the whole game."""

    @nn.compact
    def __call__(self, observation: Float[Array, "*batch N D"], state: Float[Array, "*batch G"]) -> Array:
        hidden = nn.relu(dense(WIDTH, 1)(observation) + dense(WIDTH, 1)(state)[..., None, :])
        return dense(1, 1)(nn.relu(dense(WIDTH)(hidden)))[..., 0]


class Network(NamedTuple):
    params: PyTree
    adam: optax.OptState

    def after(self, gradients: PyTree, rate: Array) -> "Network":
        steps, adam = ADAM.update(custom.total(gradients), self.adam)
        return Network(jax.tree.map(lambda param, step: param - rate * step, self.params, steps), adam)


class Weights(NamedTuple):
    actor: Network
    critic: Network


@dataclasses.dataclass(frozen=True)
class RecurrentPPO(custom.Learner):
    learning_rate: float = 6e-3  # It falls to 0 over the run,
    entropy_weight: float = 0.05  # and so does this.
    discount: float = 0.95
    gae_lambda: float = 0.5
    clip_range: float = 0.2
    epochs: int = 2
    minibatches: int = 8  # It must divide the environments of a device.

    prepared_inputs = sees_global_state = bootstraps = uses_every_device = True

    def initial_weights(self, key: PRNGKeyArray, observation_size: int, state_size: int) -> Weights:  # type: ignore[override]
        keys, observation = jax.random.split(key), jnp.zeros((1, observation_size))
        actor = Actor().init(keys[0], observation, jnp.ones(1, bool), self.initial_memory())
        critic = Critic().init(keys[1], observation, jnp.zeros(state_size))
        return Weights(*(Network(params, ADAM.init(params)) for params in (actor, critic)))

    def initial_memory(self) -> Array:
        return jnp.zeros(WIDTH)

    def act(self, weights: Weights, observation: Array, memory: Array) -> tuple[Array, Array]:
        logits, kept = Actor().apply(weights.actor.params, observation[None], jnp.zeros(1, bool), memory)
        return logits[0], jnp.asarray(kept)

    def update(self, key: PRNGKeyArray, weights: Weights, batch: custom.Batch) -> custom.Update:
        value, advantage = self.estimates(weights.critic.params, batch)
        centred = advantage - custom.batch_mean(advantage, batch.counts)
        scaled = centred / (jnp.sqrt(custom.batch_mean(centred**2, batch.counts)) + 1e-8)
        samples, left = (batch._replace(progress=None), scaled, value + advantage), 1 - batch.progress[0]  # type: ignore[arg-type]

        def learn(weights: Weights, envs: Array) -> tuple[Weights, Array]:
            """A minibatch has whole sequences, so that the actor can replay its memory."""
            own = jax.tree.map(lambda leaf: leaf[:, envs], samples)
            params = weights.actor.params, weights.critic.params
            gradients, entropy = jax.grad(self.loss, has_aux=True)(params, *own, left)
            rate = left * self.learning_rate
            return Weights(*map(Network.after, weights, gradients, (rate, rate))), custom.total(entropy)

        envs = jnp.tile(jnp.arange(batch.reward.shape[1]), (self.epochs, 1))
        envs = jax.random.permutation(key, envs, axis=1, independent=True)
        weights, entropy = jax.lax.scan(learn, weights, envs.reshape(self.epochs * self.minibatches, -1))
        return custom.Update(weights, {"entropy": entropy.mean()})

    def estimates(self, critic: PyTree, batch: custom.Batch) -> tuple[Array, Array]:
        """Return values and generalised advantages. An episode is only cut short, so its rest is valued."""
        value = jnp.asarray(Critic().apply(critic, batch.observation, batch.global_state))
        following = jnp.asarray(Critic().apply(critic, batch.next_observation, batch.next_global_state))

        def look_back(later: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
            error, ended = turn
            advantage = error + self.discount * self.gae_lambda * ~ended * later
            return advantage, advantage

        errors = batch.reward + self.discount * following - value
        return value, jax.lax.scan(look_back, 0 * errors[0], (errors, batch.ended), reverse=True)[1]

    def loss(
        self, params: PyTree, batch: custom.Batch, advantage: Array, target: Array, left: Array
    ) -> tuple[Array, Array]:
        """Return this device's share of the loss and of the entropy."""

        def share_of_mean(values: Array) -> Array:
            return jnp.sum(values, where=batch.counts) / jnp.maximum(custom.total(batch.counts.sum()), 1)

        logits, _ = Actor().apply(params[0], batch.observation, batch.first, batch.memory[0])
        log_policy = jax.nn.log_softmax(jnp.where(batch.action_mask, logits, -1e9))
        chosen = jnp.take_along_axis(log_policy, batch.action[..., None], axis=-1)[..., 0]
        ratio = jnp.exp(chosen - batch.log_probability)
        clipped = jnp.clip(ratio, 1 - self.clip_range, 1 + self.clip_range)
        gain = share_of_mean(jnp.minimum(ratio * advantage, clipped * advantage))
        entropy = share_of_mean(-jnp.sum(jnp.exp(log_policy) * log_policy, axis=-1))
        value = jnp.asarray(Critic().apply(params[1], batch.observation, batch.global_state))
        return share_of_mean((value - target) ** 2) / 2 - gain - left * self.entropy_weight * entropy, entropy
