"""Several processes that train together. The first writes the files. With one process, nothing is sent."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from jaxstaghunt._core.memory import fetched
from jaxstaghunt.runs.weights import is_key
from jaxstaghunt.training import sharding

PIECE_BYTES = 2**26  # What a device holds at once of an array that passes between hosts.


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

    def stacked(spec: PartitionSpec, *leaves: Any) -> jax.Array:
        def part(index: Any) -> np.ndarray:
            parts = [np.asarray(leaf)[index[1:]] for leaf in leaves]
            return np.stack(parts) if len(parts) > 1 else np.asarray(parts[0])[None]

        if num_devices == 1:
            return jax.device_put(part(()))
        place = NamedSharding(sharding.mesh(num_devices), PartitionSpec(None, *spec))
        return jax.make_array_from_callback((len(leaves), *np.shape(leaves[0])), place, part)

    def lay_out(spec: PartitionSpec, *parts: Any) -> Any:
        return jax.tree.map(partial(_through_bits, partial(stacked, spec)), *parts)

    return jax.tree.map(lay_out, layout, *trees)


def to_host(tree: Any, copy: bool = False) -> Any:
    """Whole, on every process, as NumPy arrays and keys. On a CPU they share memory, unless copied."""

    def whole(leaf: jax.Array) -> np.ndarray:
        if leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.array(leaf) if copy else fetched(leaf)
        return _gathered(leaf)

    return jax.tree.map(partial(_through_bits, whole), jax.block_until_ready(tree))


def _through_bits(function: Callable, *leaves: Any) -> Any:
    """NumPy cannot hold a typed key, so `function` gets its bits."""
    if not is_key(leaves[0]):
        return function(*leaves)
    bits = function(*map(jax.random.key_data, leaves))
    return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaves[0]))


def _gathered(leaf: jax.Array) -> np.ndarray:
    """A piece of every shard at a time. Gathered at once, the whole array would be put on each device."""
    devices, places = zip(*leaf.sharding.devices_indices_map(leaf.shape).items(), strict=True)
    rows = NamedSharding(jax.sharding.Mesh(np.array(devices), ("shards",)), PartitionSpec("shards"))
    local = {devices.index(shard.device): np.asarray(shard.data).ravel() for shard in leaf.addressable_shards}
    whole, step = (
        np.empty(leaf.shape, leaf.dtype),
        max(PIECE_BYTES // (len(devices) * leaf.dtype.itemsize), 1),
    )
    for start in range(0, leaf.size // len(devices), step):
        own = [jax.device_put(shard[None, start : start + step], devices[at]) for at, shard in local.items()]
        pieces = jax.make_array_from_single_device_arrays((len(devices), own[0].size), rows, own)
        for place, piece in zip(places, multihost_utils.process_allgather(pieces, tiled=True), strict=True):
            whole[place].flat[start : start + step] = piece
    return whole
