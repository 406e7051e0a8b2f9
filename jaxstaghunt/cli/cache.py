"""The commands' compilation cache, with which a second run of the same shape starts at once."""

import contextlib
import os
from pathlib import Path

import jax

MAX_BYTES = 10**9


def use_cache() -> None:
    """One that the user has set stays as it is."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxstaghunt")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        with contextlib.suppress(OSError):  # Another command may be trimming it too.
            _trim(folder)


def _trim(folder: Path) -> None:
    """JAX's own limit needs file locks, and fails for good once any entry lacks its time stamp."""
    entries, total = {path: path.stat() for path in folder.glob("*-cache")}, 0
    for path in sorted(entries, key=lambda path: entries[path].st_atime, reverse=True):
        if (total := total + entries[path].st_size) > MAX_BYTES:
            path.unlink()
