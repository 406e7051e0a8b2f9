"""Adam on one network as a flat vector, so that a step is a few kernels, and schedules."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, PyTree

ADAM = optax.scale_by_adam(eps=1e-5)


class Flat(NamedTuple):
    """A network and its optimiser's state, as vectors."""

    params: Float[Array, "P"]
    adam: optax.ScaleByAdamState


def as_vector(tree: PyTree) -> Float[Array, "P"]:
    return ravel_pytree(tree)[0]


def flattened(params: PyTree, adam: optax.ScaleByAdamState) -> Flat:
    return Flat(as_vector(params), adam._replace(mu=as_vector(adam.mu), nu=as_vector(adam.nu)))


def unflattened(flat: Flat, like: PyTree) -> tuple[PyTree, optax.ScaleByAdamState]:
    """Return the parameters and Adam's state, as trees like `like`."""
    unravel = ravel_pytree(like)[1]
    return unravel(flat.params), flat.adam._replace(mu=unravel(flat.adam.mu), nu=unravel(flat.adam.nu))


def step(config: Any, flat: Flat, gradient: Float[Array, "P"], has_data: Bool[Array, ""]) -> Flat:
    """Take one step, by the `learning_rate` and `max_grad_norm` of `config`.

    Without data there is none, or momentum alone would move the weights.
    """
    clipped, _ = optax.clip_by_global_norm(config.max_grad_norm).update(gradient, optax.EmptyState())
    direction, adam = ADAM.update(clipped, flat.adam)
    return optax.tree.where(has_data, Flat(flat.params - config.learning_rate * direction, adam), flat)


Scalar = Float[Array, ""]

SCHEDULES: dict[str, Callable[[Scalar], Scalar]] = {
    "constant": jnp.zeros_like,
    "linear": lambda progress: progress,
    "cosine": lambda progress: (1 - jnp.cos(jnp.pi * progress)) / 2,
}


def scheduled(schedule: str, first: Scalar, final: Scalar, progress: Scalar) -> Scalar:
    """Return a hyperparameter's value once the share `progress` of the updates is done."""
    return first + (final - first) * SCHEDULES[schedule](progress)
