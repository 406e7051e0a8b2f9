"""Environments are sharded over the devices, and the weights are replicated.

Randomness follows an environment's number in the whole batch, and every mean is a global sum over a
global count. So the number of devices changes nothing but the rounding.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int, PyTree

AXIS = "environments"
REPLICATED, SHARDED = PartitionSpec(), PartitionSpec(AXIS)


def mesh(num_devices: int) -> Mesh:
    return Mesh(np.array(jax.devices()[:num_devices]), (AXIS,))


def on_each_device(num_devices: int, function: Callable, in_specs: PyTree, out_specs: PyTree) -> Callable:
    """Run the function on each device's shard.

    With `check_vma`, JAX would sum gradients across devices by itself, and `total` a second time.
    """
    if num_devices == 1:
        return function
    return jax.shard_map(
        function, mesh=mesh(num_devices), in_specs=in_specs, out_specs=out_specs, check_vma=False
    )


def laid_out(num_devices: int, layout: PyTree, tree: PyTree) -> PyTree:
    """Constrain the tree's layout, so that under `jit` each device computes only its own part."""
    if num_devices == 1:
        return tree
    places = jax.tree.map(lambda spec: NamedSharding(mesh(num_devices), spec), layout)
    return jax.lax.with_sharding_constraint(tree, places)


def total(tree: PyTree) -> PyTree:
    """Sum over the devices that share the environments, as a learner's `update` must do with its gradients.

    Args:
        tree: This device's pytree of arrays.

    Returns:
        The sum of each leaf over all devices. With one device it is `tree` itself.
    """
    return jax.lax.psum(tree, AXIS) if _is_sharded() else tree


def batch_mean(values: Float[Array, "*batch"], counts: Bool[Array, "*batch"]) -> Float[Array, ""]:
    """Average the samples that count, over the environments of all devices.

        sum(values * counts) / max(sum(counts), 1)

    Args:
        values: This device's samples.
        counts: Booleans of the same shape that mark the samples to include.

    Returns:
        The mean, or 0 if no sample counts.
    """
    summed, size = total((jnp.sum(values, where=counts), jnp.sum(counts)))
    return summed / jnp.maximum(size, 1)


def differs(values: Float[Array, "*shape"]) -> Bool[Array, "*shape"]:
    """Mark the values on which the devices disagree."""
    return jax.lax.pmax(values, AXIS) > jax.lax.pmin(values, AXIS)


def numbers(count: int) -> Int[Array, "count"]:
    """Return the places in the whole batch of this device's `count` things."""
    return jnp.arange(count) + (count * jax.lax.axis_index(AXIS) if _is_sharded() else 0)


def _is_sharded() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().manual_axes
