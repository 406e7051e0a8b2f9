"""How a command sets JAX up: its processes, its compilation cache, and the name of its device."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import jax

from jaxstaghunt._core.options import Boolean, Integer, option, text
from jaxstaghunt.cli.flags import Flags, Settings
from jaxstaghunt.cli.output import say
from jaxstaghunt.runs.folder import Row
from jaxstaghunt.runs.plan import Plan

MAX_CACHE_BYTES = 10**9
PROCESSES: Flags = {
    "coordinator": option(None, text, "HOST:PORT of process 0, to train over several processes"),
    "num_processes": option(None, Integer(1, 100_000), "how many processes take part"),
    "process_id": option(None, Integer(0, 99_999), "which of them this is"),
    "detect_cluster": option(False, Boolean(), "let JAX find those three, as under Slurm or on a TPU pod"),
}


def join_processes(settings: Settings) -> None:
    """Join the other processes, if that was asked for. Call it before anything else touches a device."""
    address, count, index, detects = (settings.get(name) for name in PROCESSES)
    if not detects and (address, count, index) == (None, None, None):
        return
    if not detects and None in (address, count, index):
        raise ValueError("give all of --coordinator, --num-processes and --process-id, or --detect-cluster")
    if count is not None and index is not None and index >= count:
        raise ValueError(f"process_id must be below num_processes, {count}, not {index}")
    if not (settings.get("out") or settings.get("resume")):
        raise ValueError("several processes need --out, so that they agree on the folder")
    _keep_stdout_for_results()
    jax.distributed.initialize(
        address, count, index, cluster_detection_method=None if detects else "deactivate"
    )


def _keep_stdout_for_results() -> None:
    """JAX's collectives announce themselves on file descriptor 1, which would spoil `--json`."""
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)


def announce_device(plans: Iterable[Plan]) -> Row:
    """Say where the training is done, and return that for `--json`."""
    device, count = jax.devices()[0], max(plan.setup.device_count for plan in plans)
    kind = "CPU" if device.platform == "cpu" else device.device_kind
    say(f"Training on the {kind}." if count == 1 else f"Training on {count} devices: {kind}.")
    return {"device": device.device_kind, "num_devices": count}


def use_cache() -> None:
    """Cache compiled programs on disk, unless the user has set a cache, or no folder can be written."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError, RuntimeError):  # The second is for a user who has no home.
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxstaghunt")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        jax.config.update("jax_compilation_cache_dir", str(folder))
        _trim(folder)  # It may fail, if another command is trimming it too.


def guard_gpus() -> None:
    """Turn off the caching that can stop a GPU. Call it once the processes have joined.

    XLA's cache of autotuning is never trimmed, and fails a compilation if it cannot be written. And
    processes share out the autotuning, so one that has to compile waits for another that found the
    program in its cache. Only the first process writes to one, and hosts may not share it.
    """
    if "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES" not in os.environ:
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    if jax.distributed.is_initialized() and jax.default_backend() == "gpu":
        jax.config.update("jax_enable_compilation_cache", False)


def _trim(folder: Path) -> None:
    """Drop the oldest entries. JAX's own limit needs file locks, and fails once an entry lacks its stamp."""
    entries, total = {path: path.stat() for path in folder.glob("*-cache")}, 0
    for path in sorted(entries, key=lambda path: entries[path].st_atime, reverse=True):
        if (total := total + entries[path].st_size) > MAX_CACHE_BYTES:
            path.unlink()
