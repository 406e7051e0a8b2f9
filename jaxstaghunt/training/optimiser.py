"""Adam on one network as a flat vector, so that a step is a few kernels, and not a few for each array."""

from typing import Any, NamedTuple

import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

ADAM = optax.scale_by_adam(eps=1e-5)


class Flat(NamedTuple):
    params: Float[Array, "P"]
    adam: optax.ScaleByAdamState


def as_vector(tree: Any) -> Float[Array, "P"]:
    return ravel_pytree(tree)[0]


def flattened(params: Any, adam: Any) -> Flat:
    return Flat(as_vector(params), adam._replace(mu=as_vector(adam.mu), nu=as_vector(adam.nu)))


def unflattened(flat: Flat, like: Any) -> tuple[Any, Any]:
    """The parameters and Adam's state, as trees like `like`."""
    unravel = ravel_pytree(like)[1]
    return unravel(flat.params), flat.adam._replace(mu=unravel(flat.adam.mu), nu=unravel(flat.adam.nu))


def step(config: Any, flat: Flat, gradient: Float[Array, "P"], has_data: Bool[Array, ""]) -> Flat:
    """One step, by the `learning_rate` and `max_grad_norm` of `config`.

    Without data there is none, or momentum alone would move the weights.
    """
    clipped, _ = optax.clip_by_global_norm(config.max_grad_norm).update(gradient, optax.EmptyState())
    direction, adam = ADAM.update(clipped, flat.adam)
    return optax.tree.where(has_data, Flat(flat.params - config.learning_rate * direction, adam), flat)
