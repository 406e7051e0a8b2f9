"""How a hyperparameter moves from its first value to its final one."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

Scalar = Float[Array, ""]

SCHEDULES: dict[str, Callable[[Scalar], Scalar]] = {
    "constant": jnp.zeros_like,
    "linear": lambda progress: progress,
    "cosine": lambda progress: (1 - jnp.cos(jnp.pi * progress)) / 2,
}


def scheduled(schedule: str, first: Scalar, final: Scalar, progress: Scalar) -> Scalar:
    """The value once the share `progress` of the updates is done."""
    return first + (final - first) * SCHEDULES[schedule](progress)
