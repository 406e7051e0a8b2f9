"""Environments shared out over devices, while each holds all of the weights.

Randomness follows an environment's number in the whole batch, and every mean is a global sum over a
global count. So the number of devices changes nothing but the rounding.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int

from jaxstaghunt.mappo.config import Config

AXIS = "environments"
WHOLE, SHARED_OUT = PartitionSpec(), PartitionSpec(AXIS)


def mesh(config: Config) -> Mesh:
    return Mesh(np.array(jax.devices()[: config.device_count]), (AXIS,))


def on_each_device(config: Config, function: Callable, in_specs: Any, out_specs: Any) -> Callable:
    """With `check_vma`, JAX would sum gradients across devices by itself, and `total` a second time."""
    if config.device_count == 1:
        return function
    return jax.shard_map(function, mesh=mesh(config), in_specs=in_specs, out_specs=out_specs, check_vma=False)


def total(config: Config, tree: Any) -> Any:
    """The sum over devices."""
    return tree if config.device_count == 1 else jax.lax.psum(tree, AXIS)


def numbers(config: Config, count: int) -> Int[Array, "count"]:
    """The places in the whole batch of this device's `count` things."""
    return jnp.arange(count) + (0 if config.device_count == 1 else count * jax.lax.axis_index(AXIS))
