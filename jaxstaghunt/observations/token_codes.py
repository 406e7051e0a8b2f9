"""The numbers that tokens are made of."""

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, UInt8

PADDING = 255
THINGS = {"agent": 0, "wall": 1, "stag": 2, "hare": 3, "attack_beam": 4, "punish_beam": 5}
ORIENTATIONS = np.array([0, 3, 1, 2], np.int32)  # Of the facings north, east, south and west.


class Feature:
    TYPE, KIND, HEALTH, FROZEN, ORIENTATION, COLOR = range(6)
    PROGRESS, LAST_ACTION, LAST_ARGUMENT, LAST_REWARD, REWARDS = 8, 9, 10, 11, 13
    STAGS, HARES = 15, 16


GLOBAL_FEATURES = (
    Feature.PROGRESS,
    Feature.LAST_ACTION,
    Feature.LAST_ARGUMENT,
    Feature.LAST_REWARD,
    Feature.REWARDS,
)
AGENT_FEATURES = (
    Feature.KIND,
    Feature.FROZEN,
    Feature.ORIENTATION,
    Feature.COLOR,
    Feature.STAGS,
    Feature.HARES,
)


def pack_rewards(values: ArrayLike | list[float]) -> UInt8[Array, "*batch"]:
    """One byte for up to 8 values on the last axis: bit `7 - i` is set if value `i` is above 0."""
    array = jnp.asarray(values)
    if not array.ndim or array.shape[-1] > 8:
        raise ValueError(f"values must have a last axis of at most 8, not the shape {array.shape}")
    bits = np.uint8(128) >> np.arange(array.shape[-1], dtype=np.uint8)
    return jnp.sum(jnp.where(array > 0, np.broadcast_to(bits, array.shape), 0), axis=-1, dtype=jnp.uint8)
