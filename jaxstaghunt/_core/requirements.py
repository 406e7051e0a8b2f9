"""What some work requires of its process: an optional package, or JAX's threads, which a fork loses."""

import importlib.util
import os


def require(package: str, purpose: str, *, extra: str) -> None:
    """Say in one line how to get one that is missing."""
    if not importlib.util.find_spec(package):
        raise ModuleNotFoundError(
            f"{purpose} needs {package}: pip install {package}, or '.[{extra}]' in the clone", name=package
        )


_users: set[int] = set()  # Process ids. A fork inherits its parent's.


def note_jax_use() -> None:
    _users.add(os.getpid())


def refuse_fork() -> None:
    if _users - {os.getpid()}:
        raise RuntimeError(
            "JAX cannot run in a process that was forked from one that uses it. Start workers with spawn: "
            'vector_kwargs={"context": "spawn"} for gymnasium.make_vec, or else '
            'multiprocessing.set_start_method("spawn")'
        )
