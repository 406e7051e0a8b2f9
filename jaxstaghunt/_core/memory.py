"""How much memory this process may use, and how to fetch results without hanging when it runs out."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import jax
from jaxtyping import PyTree

FALLBACK = 8 * 10**9
SYSTEM = Path("/")


def fetched(tree: PyTree) -> PyTree:
    """Copy a tree to NumPy. `device_get` alone waits for ever for a program that has run out of memory."""
    return jax.device_get(jax.block_until_ready(tree))


def ran_out(error: Exception) -> bool:
    """Whether an error means that memory ran out. JAX raises a RuntimeError or a ValueError for that."""
    return isinstance(error, MemoryError) or bool(re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)))


def of_device() -> int:
    """The bytes of memory on one device. CPU devices share the host's."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit or of_host() // jax.local_device_count()


def of_host() -> int:
    """The bytes of memory on the machine, or fewer in a container, in a Slurm job or under `ulimit -v`."""
    if os.name != "posix":
        return FALLBACK
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_slurm_limits()]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _control_group_files():
        with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _slurm_limits() -> list[int]:
    """A Slurm job's limits in bytes, or 0. Some clusters enforce them with no control group."""
    names = "MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"
    values = (os.environ.get(f"SLURM_{name}", "") for name in names)
    per_node, per_cpu, cpus = (int(value) if value.isdecimal() else 0 for value in values)
    return [per_node * 2**20, per_cpu * cpus * 2**20]


def _control_group_files() -> Iterator[Path]:
    """The files that limit this process's group and all above it, in either version of control groups."""
    listing, groups = SYSTEM / "proc/self/cgroup", SYSTEM / "sys/fs/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            yield groups / folder / "memory.max"
            if "memory" in line.split(":")[1]:
                yield groups / "memory" / folder / "memory.limit_in_bytes"
