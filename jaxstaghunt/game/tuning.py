"""Ways to make XLA compile what we mean. None of them changes a result."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

Result = TypeVar("Result")


def materialised(array: Array, unknown: Array) -> Array:
    """`array`, computed once and written to memory, where XLA would compute it anew for each reader.

    On a CPU, XLA fuses through `optimization_barrier` before jax 0.12, but never through a scatter.
    This one is always out of range, which the compiler cannot tell from the integer `unknown`.
    """
    nowhere = len(array) + (unknown & 1).astype(jnp.int32), *[0] * (array.ndim - 1)
    return lax.platform_dependent(
        array, cpu=lambda array: array.at[nowhere].set(0, mode="drop"), default=lambda array: array
    )


def unless_needless(is_needed: Bool[Array, ""], work: Callable[[], Result], nothing: Result) -> Result:
    """`work()`, or `nothing` if no member of any enclosing `vmap` needs it.

    A plain `cond` under `vmap` always runs both branches. Members that do not need the work may get
    either result, so it must give them `nothing` too, or something that they ignore.
    """
    return lax.cond(_any_in_batch(is_needed), work, lambda: nothing)


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    return flag


@_any_in_batch.def_vmap
def _over_one_axis(axis_size: int, is_batched: Any, flags: Bool[Array, "batch"]) -> tuple[Array, bool]:
    return _any_in_batch(flags.any()), False


def while_needed(
    is_needed: Callable[[Result], Array], step: Callable[[Array, Result], Result], start: Result, at_most: int
) -> Result:
    """`fori_loop(0, at_most, step, start)`, for a `step` that changes nothing once it is not needed.

    A CPU stops when no member of any enclosing `vmap` needs more. A GPU would have to tell the host
    after each round whether to go on, so it makes them all.
    """

    def stop_early(start: Result) -> Result:
        def goes_on(carry: tuple[Array, Result]) -> Array:
            return (carry[0] < at_most) & _any_in_batch(is_needed(carry[1]))

        return lax.while_loop(goes_on, lambda carry: (carry[0] + 1, step(*carry)), (jnp.int32(0), start))[1]

    return lax.platform_dependent(
        start, cpu=stop_early, default=lambda start: lax.fori_loop(0, at_most, step, start)
    )


def short_sum(array: Array) -> Array:
    """Over the first axis. If that is short, a CPU adds faster than it reduces."""
    return functools.reduce(jnp.add, list(array)) if len(array) <= 16 else array.sum(axis=0)
