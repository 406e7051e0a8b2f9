"""The memory that an update needs beside its state, from shapes alone."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxstaghunt._core.modes import jit
from jaxstaghunt.mappo.batches import Batch
from jaxstaghunt.mappo.rollout import Choices, observe
from jaxstaghunt.mappo.update import LearnerState, actor_loss, critic_loss
from jaxstaghunt.training.episodes import Episode
from jaxstaghunt.training.indexing import bytes_of, take
from jaxstaghunt.training.learner import Experiment

# How many copies of each the compiler keeps, at most. A test compares the result with what it asks for.
ROLLOUT_COPIES, ACTIVATION_COPIES = 3, 2


def working_bytes(experiment: Experiment, learners: LearnerState, episodes: Episode) -> int:
    rollout, activations = jax.eval_shape(_arrays, experiment, learners, episodes)
    return ROLLOUT_COPIES * bytes_of(rollout) + ACTIVATION_COPIES * bytes_of(activations)


@jit
def _arrays(experiment: Experiment, learners: LearnerState, episodes: Episode) -> tuple[Any, Any]:
    """Stand-ins for a rollout, and for what a minibatch keeps for its gradients, as if of one group."""
    env, setup, config = experiment.env, experiment.setup, experiment.config
    (states, views, shared), numbers = observe(experiment, episodes), episodes.returns
    length = config.sequence_length(setup.rollout_length)
    count = setup.steps_per_update // length // config.minibatches

    def repeated(tree: Any, *shape: int) -> Any:
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf[0], (*shape, *leaf.shape[1:])), tree)

    choices = Choices(views, states.last_action, numbers, numbers, states.active, states.spawned)
    turn = choices, numbers, numbers, shared
    memories = episodes.memory.actor, episodes.critic_memory
    block = Batch(*repeated(turn, count, length), *repeated(memories, count))

    def loss(actor: Any, critic: Any) -> jax.Array:
        return (
            actor_loss(env, config, actor, block)[0].total + critic_loss(env, config, critic, block)[0].total
        )

    weights = take(learners.weights, 0)
    activations = jax.tree.leaves(jax.vjp(loss, weights.actor, weights.critic)[1])
    kept = memories if config.max_sequence_length else None
    return repeated((turn, kept, [numbers] * 3), setup.rollout_length, setup.num_envs), activations
