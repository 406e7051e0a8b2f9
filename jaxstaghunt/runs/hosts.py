"""The processes that train a run: how several agree and share arrays, and how a signal stops them.

The first process writes the files. With one process, nothing is sent.
"""

import _thread
import contextlib
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxstaghunt._core.memory import fetched
from jaxstaghunt.runs.weights import is_key
from jaxstaghunt.training import sharding

PIECE_BYTES = 2**26  # What a device holds at once of an array that passes between hosts.


def is_writer() -> bool:
    return jax.process_index() == 0


def num_cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def greatest(*numbers: int) -> list[int]:
    """Return each number's maximum over all processes, so that they decide alike."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(axis=0).tolist()


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Make all processes meet at the end of the block. If one fails in it, the others fail too."""
    try:
        yield
    except Exception:
        greatest(True)
        raise
    if greatest(False)[0]:
        raise ChildProcessError("another process of this run has failed; see its output")


def to_devices(num_devices: int, layout: PyTree, trees: list[PyTree]) -> PyTree:
    """Stack trees that every process holds whole on a new first axis, and lay them out as `layout` says."""

    def stacked(spec: PartitionSpec, *leaves: np.ndarray) -> jax.Array:
        def part(index: tuple[slice, ...] | None) -> np.ndarray:
            parts = [np.asarray(leaf)[(index or ())[1:]] for leaf in leaves]
            return np.stack(parts) if len(parts) > 1 else np.asarray(parts[0])[None]

        if num_devices == 1:
            return jax.device_put(part(None))
        place = NamedSharding(sharding.mesh(num_devices), PartitionSpec(None, *spec))
        return jax.make_array_from_callback((len(leaves), *np.shape(leaves[0])), place, part)

    def lay_out(spec: PartitionSpec, *parts: PyTree) -> PyTree:
        return jax.tree.map(partial(_through_bits, partial(stacked, spec)), *parts)

    return jax.tree.map(lay_out, layout, *trees)


def to_host(tree: PyTree, copy: bool = False) -> PyTree:
    """Fetch a tree whole on every process, as NumPy arrays and keys. On a CPU it shares memory by default."""

    def whole(leaf: jax.Array) -> np.ndarray:
        if leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.array(leaf) if copy else fetched(leaf)
        return _gathered(leaf)

    return jax.tree.map(partial(_through_bits, whole), jax.block_until_ready(tree))


def _through_bits(function: Callable, *leaves: jax.Array) -> jax.Array:
    """Apply the function to arrays, or to the bits of typed keys, which NumPy cannot hold."""
    if not is_key(leaves[0]):
        return function(*leaves)
    bits = function(*map(jax.random.key_data, leaves))
    return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaves[0]))


def _gathered(leaf: jax.Array) -> np.ndarray:
    """Gather a piece of every shard at a time. At once, the whole array would be put on each device."""
    devices, places = zip(*leaf.sharding.devices_indices_map(leaf.shape).items(), strict=True)
    rows = NamedSharding(jax.sharding.Mesh(np.array(devices), ("shards",)), PartitionSpec("shards"))
    local = {devices.index(shard.device): np.asarray(shard.data).ravel() for shard in leaf.addressable_shards}
    whole = np.empty(leaf.shape, leaf.dtype)
    step = max(PIECE_BYTES // (len(devices) * leaf.dtype.itemsize), 1)
    for start in range(0, leaf.size // len(devices), step):
        own = [jax.device_put(shard[None, start : start + step], devices[at]) for at, shard in local.items()]
        pieces = jax.make_array_from_single_device_arrays((len(devices), own[0].size), rows, own)
        for place, piece in zip(places, multihost_utils.process_allgather(pieces, tiled=True), strict=True):
            whole[place].flat[start : start + step] = piece
    return whole


# Ctrl-C and SIGTERM wait for the end of an update, so that the run can be saved.

SIGNALS = signal.SIGINT, signal.SIGTERM


class Terminated(SystemExit):
    """Raised for SIGTERM, as `KeyboardInterrupt` is for Ctrl-C."""


def interruption(number: int, message: str) -> BaseException:
    return KeyboardInterrupt(message) if number == signal.SIGINT else Terminated(message)


def resume_words(command: str, folder: Path) -> list[str]:
    """Return the arguments that resume a folder. A path that starts with a dash would pass for a flag."""
    return [command, "--resume", f".{os.sep}{folder}" if str(folder).startswith("-") else str(folder)]


def or_by_command(command: str, folder: Path) -> str:
    """End the library's advice on resuming. It cannot know which files define a user's objects."""
    words = shlex.join(resume_words(command, folder))
    return f"or, with a --plugin for any code of your own: jaxstaghunt {words}"


@contextlib.contextmanager
def resending_dropped_interrupts() -> Iterator[None]:
    """Send a Ctrl-C again if Python drops it, as it does in JAX's callback for the garbage collector."""
    report = sys.unraisablehook

    def send_again(event: "sys.UnraisableHookArgs") -> None:
        if event.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, _thread.interrupt_main).start()
        else:
            report(event)

    sys.unraisablehook = send_again
    try:
        yield
    finally:
        if sys.unraisablehook is send_again:  # A failed checkpoint leaves a hook of its own.
            sys.unraisablehook = report


@contextlib.contextmanager
def deferred_signals(
    enabled: bool, has_work_to_save: Callable[[], bool], message: str
) -> Iterator[list[int]]:
    """Collect the signals in a list. With nothing to save, or at a second Ctrl-C, stop at once."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)  # First, in case the exception is dropped: see above.
        if not has_work_to_save() or caught.count(signal.SIGINT) > 1:
            raise interruption(number, message)

    with contextlib.ExitStack() as stack:
        if enabled and threading.current_thread() is threading.main_thread():  # No other may set a handler.
            for number in SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, catch) or signal.SIG_DFL)
        yield caught
