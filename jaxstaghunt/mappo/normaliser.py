"""Value normalisation: the critic's output is in units of the running moments of its targets."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

DECAY = 0.99  # For each update.
LEAST_SCALE = 0.01  # Of the largest prize: a run of equal targets must not magnify the noise.


class Normaliser(NamedTuple):
    """Until it is shown a target it changes nothing."""

    mean: Float[Array, ""]
    variance: Float[Array, ""]
    weight: Float[Array, ""]  # Of all that it has been shown, after decay.

    @property
    def scale(self) -> Float[Array, ""]:
        return jnp.maximum(jnp.sqrt(self.variance), LEAST_SCALE)

    def to_output(self, value: Array) -> Array:
        return (value - self.mean) / self.scale

    def to_value(self, output: Array) -> Array:
        return self.mean + self.scale * output


def new_normaliser() -> Normaliser:
    return Normaliser(jnp.float32(0), jnp.float32(1), jnp.float32(0))


def with_batch(old: Normaliser, mean: Array, variance: Array) -> Normaliser:
    """The moments of all batches so far, the older ones weighing less."""
    weight = DECAY * old.weight + 1
    share, shift = 1 / weight, mean - old.mean
    pooled = (1 - share) * (old.variance + share * shift**2) + share * variance
    return Normaliser(old.mean + share * shift, pooled, weight)


def in_new_units(critic: Any, old: Normaliser, new: Normaliser) -> Any:
    """The critic whose values under `new` are this one's under `old` (PopArt)."""
    layer = critic["output"]
    kernel, bias = layer["kernel"] * old.scale / new.scale, new.to_output(old.to_value(layer["bias"]))
    return critic | {"output": {"kernel": kernel, "bias": bias}}
