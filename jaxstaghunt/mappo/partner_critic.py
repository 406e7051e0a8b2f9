"""A critic for the seats that partners hold, whose advantages a hook may read.

The learners' critic never learns from those seats. This one is apart from it, so it changes nothing else
that is learnt. It has no memory, and so it runs once over a whole rollout.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core.indexing import merged, segment_sum, take
from jaxstaghunt.mappo import networks
from jaxstaghunt.mappo.networks import CriticInputs
from jaxstaghunt.training import optimiser, sharding
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.networks import View

Looks = tuple[View, CriticInputs]


def values(experiment: Experiment, critics: PyTree, looks: Looks) -> Float[Array, "T E N"]:
    """Return the value of each seat that may have a partner, and 0 for the others."""
    seats, shape = _seats(experiment), looks[0].agent.shape
    of_seats = _of_seats(experiment, take(critics, experiment.groups[seats]), merged(looks, 2))
    return jnp.zeros(shape, jnp.float32).at[..., seats].set(of_seats.reshape(*shape[:2], -1))


def fitted(
    experiment: Experiment,
    critics: PyTree,
    adam: optax.OptState,
    looks: Looks,
    targets: Float[Array, "T E N"],
    is_held: Bool[Array, "T E N"],
    sequences: Int[Array, "steps S L"],
) -> tuple[PyTree, optax.OptState]:
    """Take a step of Adam on each of the learners' minibatches, for the critic of each group."""
    seats, unflatten = _seats(experiment), jax.vmap(optimiser.unflattened)
    ids, samples = experiment.groups[seats], merged((looks, targets[..., seats], is_held[..., seats]), 2)

    def loss(params: PyTree, looks: Looks, targets: Array, counts: Array) -> Array:
        return optax.l2_loss(_of_seats(experiment, take(params, ids), looks), targets).sum(where=counts)

    def descend(flat: optimiser.Flat, steps: Array) -> tuple[optimiser.Flat, None]:
        minibatch = take(samples, steps.ravel())
        gradients = jax.vmap(optimiser.as_vector)(jax.grad(loss)(unflatten(flat, critics)[0], *minibatch))
        counts = segment_sum(ids, len(gradients), minibatch[-1].sum(axis=0, dtype=jnp.float32))
        gradients, counts = sharding.total((gradients, counts))
        step = jax.vmap(partial(optimiser.step, experiment.config))
        return step(flat, gradients / jnp.maximum(counts, 1)[:, None], counts > 0), None

    return unflatten(
        jax.lax.scan(descend, jax.vmap(optimiser.flattened)(critics, adam), sequences)[0], critics
    )


def _seats(experiment: Experiment) -> np.ndarray:
    return np.array(sorted(experiment.setup.partners))


def _of_seats(experiment: Experiment, critics: PyTree, looks: Looks) -> Float[Array, "S seats"]:
    (views, shared), config = looks, experiment.config.without_memory()

    def of_seat(critic: PyTree, view: View) -> Float[Array, "S"]:
        return networks.critic_outputs(experiment.env, config, critic, None, view, shared)[1][:, 0]

    views = jax.tree.map(lambda leaf: leaf[:, _seats(experiment), None], views)
    return jax.vmap(of_seat, (0, 1), 1)(critics, views)
