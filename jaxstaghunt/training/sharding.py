"""Environments are sharded over the devices, and the weights are replicated.

Randomness follows an environment's number in the whole batch, and every mean is a global sum over a
global count. So the number of devices changes nothing but the rounding.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Int

AXIS = "environments"
REPLICATED, SHARDED = PartitionSpec(), PartitionSpec(AXIS)


def mesh(num_devices: int) -> Mesh:
    return Mesh(np.array(jax.devices()[:num_devices]), (AXIS,))


def on_each_device(num_devices: int, function: Callable, in_specs: Any, out_specs: Any) -> Callable:
    """With `check_vma`, JAX would sum gradients across devices by itself, and `total` a second time."""
    if num_devices == 1:
        return function
    specs: Any = {"in_specs": in_specs, "out_specs": out_specs}
    return jax.shard_map(function, mesh=mesh(num_devices), check_vma=False, **specs)


def laid_out(num_devices: int, layout: Any, tree: Any) -> Any:
    """Under `jit`, each device then computes only its own part of the tree."""
    if num_devices == 1:
        return tree
    places = jax.tree.map(lambda spec: NamedSharding(mesh(num_devices), spec), layout)
    return jax.lax.with_sharding_constraint(tree, places)


def total(tree: Any) -> Any:
    """The sum over devices."""
    return jax.lax.psum(tree, AXIS) if _is_sharded() else tree


def numbers(count: int) -> Int[Array, "count"]:
    """The places in the whole batch of this device's `count` things."""
    return jnp.arange(count) + (count * jax.lax.axis_index(AXIS) if _is_sharded() else 0)


def _is_sharded() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().manual_axes
