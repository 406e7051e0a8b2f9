"""JAX's threads do not survive a fork, so a forked copy of a process that has used it would hang."""

import os

_users: set[int] = set()  # Process ids. A fork inherits its parent's.


def note_use() -> None:
    _users.add(os.getpid())


def refuse_fork() -> None:
    if _users - {os.getpid()}:
        raise RuntimeError(
            "JAX cannot run in a process that was forked from one that uses it. Start workers with spawn: "
            'vector_kwargs={"context": "spawn"} for gymnasium.make_vec, or else '
            'multiprocessing.set_start_method("spawn")'
        )
