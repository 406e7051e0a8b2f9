"""What some work requires of its process: an optional package, or JAX's threads, which a fork loses."""

import importlib.util
import os


def require(package: str, purpose: str, *, extra: str) -> None:
    """Raise if an optional package is missing, and say in one line how to install it."""
    if not importlib.util.find_spec(package):
        raise ModuleNotFoundError(
            f"{purpose} needs {package}: pip install {package}, or '.[{extra}]' in the clone", name=package
        )


_processes_using_jax: set[int] = set()  # A fork inherits its parent's set.


def note_jax_use() -> None:
    """Record that this process has started JAX's threads."""
    _processes_using_jax.add(os.getpid())


def refuse_fork() -> None:
    """Raise in a fork of a process that has used JAX, where any call would hang."""
    if _processes_using_jax - {os.getpid()}:
        raise RuntimeError(
            "JAX cannot run in a process that was forked from one that uses it. Start workers with spawn: "
            'vector_kwargs={"context": "spawn"} for gymnasium.make_vec, or else '
            'multiprocessing.set_start_method("spawn")'
        )
