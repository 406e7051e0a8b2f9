"""Our code broadcasts and mixes dtypes as NumPy does, even where the user has told JAX to refuse that."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax

Class = TypeVar("Class", bound=type)


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """It also serves as a decorator."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def jit(function: Callable, **options: Any) -> Any:
    """`jax.jit`, for a function that users' calls reach. It costs nothing once that is traced."""
    return jax.jit(usual_promotion()(function), **options)


def with_usual_promotion(owner: Class) -> Class:
    """For a class whose public methods users call outside `jit`."""
    for name, member in list(vars(owner).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(owner, name, usual_promotion()(member))
    return owner
