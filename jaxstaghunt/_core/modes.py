"""The conditions under which our programs are traced.

They broadcast and mix dtypes as NumPy does, even where the user has told JAX to refuse that. And they are
traced again when a user's code has changed, which `jit` would not notice: it knows a function by its
identity, and not by the globals or attributes that it reads.
"""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax

Class = TypeVar("Class", bound=type)

# Its value is part of the key of every trace that JAX keeps, those of a user's own `jit` and `scan` too.
_IN_FORCE = jax.make_user_context(frozenset())


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Version:
    """What a user's object computed when `tracing.version` read it.

    It is a node with no leaves, so trees that hold different versions never share a program.
    """

    digest: str
    nonce: str | None  # Set if the digest cannot tell all, as where the object calls back into Python.
    name: str = dataclasses.field(compare=False)
    has_changed: Callable[[], bool] = dataclasses.field(compare=False, repr=False)


def versions_in(tree: Any) -> list[Version]:
    def is_version(node: Any) -> bool:
        return isinstance(node, Version)

    return list(filter(is_version, jax.tree.leaves(tree, is_leaf=is_version)))


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """It also serves as a decorator."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def afresh() -> contextlib.AbstractContextManager:
    """Every function that is traced in this block runs again, whatever traces JAX has kept of it."""
    return _IN_FORCE(_IN_FORCE.value | {object()})


def jit(function: Callable, **options: Any) -> Any:
    """`jax.jit`, for a function that users' calls reach. It costs nothing once that is traced."""

    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        with usual_promotion(), _in_force(versions_in((arguments, keywords))):
            return function(*arguments, **keywords)

    return jax.jit(traced, **options)


def with_usual_promotion(owner: Class) -> Class:
    """For a class whose public methods users call outside `jit`."""
    for name, member in list(vars(owner).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(owner, name, usual_promotion()(member))
    return owner


def _in_force(versions: list[Version]) -> contextlib.AbstractContextManager:
    """The trace is kept under these versions, so the code must still be what they say."""
    for version in set(versions) - _IN_FORCE.value:
        if version.has_changed():
            raise ValueError(
                f"your {version.name} no longer computes what it did when this game was made or this run was "
                "started; undo the change, or make the game or the run again"
            )
    return _IN_FORCE(_IN_FORCE.value | set(versions))
