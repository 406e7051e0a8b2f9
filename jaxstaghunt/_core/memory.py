"""How much memory this process may use, and a way to the host that reports running out of it."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

FALLBACK = 8 * 10**9
SYSTEM = Path("/")


def fetched(tree: Any) -> Any:
    """As NumPy arrays. `device_get` alone waits for ever for a program that has run out of memory."""
    return jax.device_get(jax.block_until_ready(tree))


def ran_out(error: Exception) -> bool:
    """JAX raises a RuntimeError for that on some paths, and a ValueError on others."""
    return isinstance(error, MemoryError) or bool(re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)))


def of_device() -> int:
    """In bytes. CPU devices share the host's."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit or of_host() // jax.local_device_count()


def of_host() -> int:
    """In bytes: the machine's, or less in a container, in a Slurm job or under `ulimit -v`."""
    if os.name != "posix":
        return FALLBACK
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_of_slurm_job()]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _control_group_limits():
        with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _of_slurm_job() -> list[int]:
    """Some clusters enforce it with no control group."""
    names = "MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"
    values = (os.environ.get(f"SLURM_{name}", "") for name in names)
    per_node, per_cpu, cpus = (int(value) if value.isdecimal() else 0 for value in values)
    return [per_node * 2**20, per_cpu * cpus * 2**20]


def _control_group_limits() -> Iterator[Path]:
    """Those of this process's group and of all above it, in either version of Linux's control groups."""
    listing, groups = SYSTEM / "proc/self/cgroup", SYSTEM / "sys/fs/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            yield groups / folder / "memory.max"
            if "memory" in line.split(":")[1]:
                yield groups / "memory" / folder / "memory.limit_in_bytes"
