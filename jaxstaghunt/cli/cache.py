"""The commands' compilation cache, with which a second run of the same shape starts at once."""

import contextlib
import os
import tempfile
from pathlib import Path

import jax

MAX_BYTES = 10**9


def use_cache() -> None:
    """One that the user has set stays as it is. Without a folder that can be written, there is none."""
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
    """JAX's own limit needs file locks, and fails for good once any entry lacks its time stamp."""
    entries, total = {path: path.stat() for path in folder.glob("*-cache")}, 0
    for path in sorted(entries, key=lambda path: entries[path].st_atime, reverse=True):
        if (total := total + entries[path].st_size) > MAX_BYTES:
            path.unlink()
