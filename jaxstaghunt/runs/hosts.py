"""Several processes that train together. The first writes the files. With one process, nothing is sent."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from jaxstaghunt.memory import fetched
from jaxstaghunt.training import sharding


def is_writer() -> bool:
    return jax.process_index() == 0


def greatest(*numbers: int) -> list[int]:
    """Over all processes, so that they decide alike."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(axis=0).tolist()


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """All wait for all at the end of the block. If one fails in it, the others do not wait for ever."""
    try:
        yield
    except Exception:
        greatest(True)
        raise
    if greatest(False)[0]:
        raise ChildProcessError("another process of this run has failed; see its output")


def to_devices(num_devices: int, layout: Any, trees: list[Any]) -> Any:
    """Trees that every process holds whole, stacked on a new first axis, and laid out as `layout` says."""
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
    if num_devices == 1:
        return jax.device_put(stacked)

    def lay_out(spec: PartitionSpec, part: Any) -> Any:
        place = NamedSharding(sharding.mesh(num_devices), PartitionSpec(None, *spec))
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(leaf.shape, place, leaf.__getitem__), part
        )

    return jax.tree.map(lay_out, layout, stacked)


def to_host(tree: Any) -> Any:
    """Whole, as NumPy arrays, on every process."""
    if all(leaf.is_fully_addressable or leaf.is_fully_replicated for leaf in jax.tree.leaves(tree)):
        return fetched(tree)
    return multihost_utils.process_allgather(jax.block_until_ready(tree), tiled=True)
