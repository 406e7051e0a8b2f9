"""The two changes to PPO that we ship. They use only public names, so you can copy and change them."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.hooks import Auxiliary, Rollout
from jaxstaghunt.training.sharding import batch_mean

PerSample = Float[Array, "T E N"]
Sums = Float[Array, "*E N 2"]  # Of an agent's advantages in its episode so far, and of their weights.


@dataclasses.dataclass(frozen=True)
class Alignment:
    """Advantage Alignment (Duque and others, 2025): `A + weight * past * B`.

    `B` is the sum of the others' advantages, and `past` sums up the agent's own in the episode so far. The
    `discounted` past is the paper's `g * sum(g ** (t - k) * A[k])`, with the `discount` g. The `mean` is that
    of the standardised `A[k]`, as in the authors' code for PPO.
    """

    weight: float = 1.0
    discount: float = 0.9
    past: str = "mean"

    def initial_memory(self, env: Env) -> Sums:
        return jnp.zeros((env.num_agents, 2), jnp.float32)

    def __call__(self, rollout: Rollout, sums: Sums) -> tuple[PerSample, Sums]:
        own, is_mean = jnp.where(rollout.spawned, rollout.advantage, 0), self.past == "mean"
        terms, decay = (standardised(own, rollout.spawned), 1) if is_mean else (own, self.discount)

        def add(sums: Sums, turn: tuple[Array, Array]) -> tuple[Sums, Sums]:
            term, first = turn
            sums = jnp.where(first[..., None], 0, sums)
            return decay * (sums + jnp.stack([term, jnp.ones_like(term)], axis=-1)), sums

        sums, earlier = jax.lax.scan(add, sums, (terms, rollout.first))
        past = earlier[..., 0] / jnp.maximum(earlier[..., 1], 1) if is_mean else decay * earlier[..., 0]
        return rollout.advantage + self.weight * past * (own.sum(axis=-1, keepdims=True) - own), sums


def standardised(values: PerSample, counts: Bool[Array, "T E N"]) -> PerSample:
    centred = values - batch_mean(values, counts)
    return centred / (jnp.sqrt(batch_mean(centred**2, counts)) + 1e-8)


@dataclasses.dataclass(frozen=True)
class PartnerAction(Auxiliary):
    """Predict the action that another agent is about to take. The loss is the cross-entropy, in nats."""

    def size(self, env: Env) -> int:
        return env.num_actions

    def targets(self, rollout: Rollout) -> tuple[Float[Array, "T E N A"], Bool[Array, "T E N"]]:
        """Return the share of each action among the other agents that had a choice."""
        has_choice = rollout.action_mask.sum(axis=-1, keepdims=True) > 1
        own = jax.nn.one_hot(rollout.action, rollout.action_mask.shape[-1]) * has_choice
        others = own.sum(axis=2, keepdims=True) - own
        count = others.sum(axis=-1)
        return others / jnp.maximum(count, 1)[..., None], count > 0

    def loss(self, prediction: Float[Array, "A"], target: Float[Array, "A"]) -> Float[Array, ""]:
        return jnp.asarray(optax.softmax_cross_entropy(prediction, target))
