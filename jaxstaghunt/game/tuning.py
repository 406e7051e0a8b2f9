"""Ways to make XLA compile what we mean. None of them changes a result."""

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
    is_needed: Callable[[Result], Array], step: Callable[[Result], Result], start: Result
) -> Result:
    """Repeat `step` until no member of any enclosing `vmap` needs it. It must change nothing for those done.

    A plain `while_loop` under `vmap` would copy the whole carry in each round, to shield those members.
    """
    return lax.while_loop(lambda carry: _any_in_batch(is_needed(carry)), step, start)
