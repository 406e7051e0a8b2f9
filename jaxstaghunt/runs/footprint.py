"""How much memory an update needs, worked out from shapes alone."""

import contextlib
import os
import warnings
from pathlib import Path

import jax

from jaxstaghunt.training.indexing import bytes_of
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.updates import begin

STATE_COPIES = 4  # That the compiler keeps, at most.
FALLBACK_MEMORY = 8 * 10**9
OVERESTIMATE = 3  # `bytes_needed` is from 1 to 4 times what the compiled program asks for.
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def bytes_needed(experiment: Experiment) -> int:
    """On each device, erring on the high side."""
    return sum(_bytes(experiment))


def refuse_too_big(experiment: Experiment) -> None:
    (replicated, sharded), memory = _bytes(experiment), device_memory()
    at_most, of_batch = (
        replicated + sharded,
        "num_envs" if experiment.setup.num_envs > 1 else "rollout_length",
    )
    name = "net_hidden_sizes" if replicated > sharded else of_batch
    advice = f"GB on a device that has {memory / 1e9:,.1f}; lower --{name.replace('_', '-')}"
    if at_most / OVERESTIMATE > memory:
        raise ValueError(
            f"{name} is too large: this run needs about {at_most / OVERESTIMATE / 1e9:,.1f} {advice}"
        )
    if at_most > memory:
        warnings.warn(f"this run may need up to {at_most / 1e9:,.1f} {advice} if it fails", stacklevel=2)


def device_memory() -> int:
    """CPU devices share what the machine has, or its container if that is less."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    has_sysconf = hasattr(os, "sysconf")
    host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if has_sysconf else FALLBACK_MEMORY
    with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
        host = min(host, int(CONTAINER_LIMIT.read_text()))
    return host // jax.local_device_count()


def _bytes(experiment: Experiment) -> tuple[int, int]:
    """For what is replicated, and for a device's part of what is sharded."""
    _, _, learners, episodes = jax.eval_shape(begin, experiment, jax.random.key(0))
    sharded = STATE_COPIES * bytes_of(episodes) + experiment.learner.working_bytes(
        experiment, learners, episodes
    )
    return STATE_COPIES * bytes_of(learners), sharded // experiment.setup.device_count
