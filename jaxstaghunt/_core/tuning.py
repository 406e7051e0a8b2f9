"""Ways to make XLA compile what we mean. None of them changes a result by more than its rounding."""

import functools
import math
from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Int, PyTree

Result = TypeVar("Result")

SHORT = 16  # Sums of so few terms are written out.
FEW_ROUNDS = 4  # An accelerator's loops of so few rounds are written out.


def by_platform(cpu: Callable[[], Result], accelerator: Callable[[], Result]) -> Result:
    """Run the form for this platform. Both are traced, and one is compiled. No other code asks which."""
    return lax.platform_dependent(cpu=cpu, default=accelerator)


def materialised(array: Array, unknown: Array) -> Array:
    """Make XLA compute `array` once and write it to memory, and not compute it anew for each reader.

    On a CPU, XLA fuses through `optimization_barrier` before jax 0.12, but never through a scatter. This one
    is always out of range, which the compiler cannot tell from the traced integer `unknown`.
    """
    nowhere = len(array) + (unknown & 1).astype(jnp.int32), *[0] * (array.ndim - 1)
    return by_platform(
        cpu=lambda: array.at[nowhere].set(array.dtype.type(0), mode="drop"), accelerator=lambda: array
    )


def varying_like(tree: Result, number: Int[Array, ""]) -> Result:
    """Mark a tree as varying over the `shard_map` axes that `number` does, as a loop's carry must.

    JAX's own cast for this has changed its name between versions. The compiler removes the select.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    return jax.tree.map(lambda leaf: jnp.where(number > 0, leaf, leaf), tree)


def cond_any(is_needed: Bool[Array, ""], work: Callable[[], Result], nothing: Result) -> Result:
    """Return `work()`, or `nothing` if no member of any enclosing `vmap` needs it.

    A plain `cond` under `vmap` always runs both branches. Members that do not need the work may get either
    result, so it must give them `nothing` too, or something that they ignore.
    """
    return lax.cond(_any_in_batch(is_needed), work, lambda: nothing)


def cond_any_on_cpu(
    is_needed: Bool[Array, ""], work: Callable[[], Result], nothing: Result, rounds: int
) -> Result:
    """Act as `cond_any`, but let an accelerator do a few `rounds` of work sooner than wait for the host."""
    work = jax.jit(work)
    skipping = functools.partial(cond_any, is_needed, work, nothing)
    return by_platform(cpu=skipping, accelerator=work) if rounds <= FEW_ROUNDS else skipping()


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether `flag` holds for any member of the enclosing `vmap`s. The result is not batched."""
    return flag


@_any_in_batch.def_vmap
def _over_one_axis(axis_size: int, is_batched: list[bool], flags: Bool[Array, "batch"]) -> tuple[Array, bool]:
    return _any_in_batch(flags.any()), False


def while_needed(
    is_needed: Callable[[Result], Array], step: Callable[[Array, Result], Result], start: Result, at_most: int
) -> Result:
    """Run `fori_loop(0, at_most, step, start)`, for a `step` that changes nothing once it is not needed.

    A CPU stops when no member of any enclosing `vmap` needs more. A GPU would have to tell the host after
    each round whether to go on, so it makes them all.
    """

    def goes_on(carry: tuple[Array, Result]) -> Array:
        return (carry[0] < at_most) & _any_in_batch(is_needed(carry[1]))

    def stop_early() -> Result:
        return lax.while_loop(goes_on, lambda carry: (carry[0] + 1, step(*carry)), (jnp.int32(0), start))[1]

    step = jax.jit(step)  # Both forms then share one trace.
    return by_platform(
        stop_early, lambda: lax.fori_loop(0, at_most, step, start, unroll=at_most <= FEW_ROUNDS)
    )


def short_scan(step: Callable, start: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
    """Run `lax.scan`, with a few rounds unrolled on an accelerator so that their kernels fuse."""
    if len(jax.tree.leaves(inputs)[0]) > FEW_ROUNDS:
        return lax.scan(step, start, inputs)
    return by_platform(
        cpu=lambda: lax.scan(step, start, inputs),
        accelerator=lambda: lax.scan(step, start, inputs, unroll=True),
    )


def short_sum(array: Array) -> Array:
    """Sum over the first axis. If that is short, a CPU adds faster than it reduces."""
    return _added(jnp.unstack(array)) if len(array) <= SHORT else array.sum(axis=0)


def _added(terms: Iterable[Array]) -> Array:
    return functools.reduce(jnp.add, terms)


def running_totals(counts: Int[Array, "rows n"]) -> Int[Array, "rows n"]:
    """Compute `cumsum` along short rows as two sums of shifted copies, which a CPU vectorises."""
    size, unknown = counts.shape[1], counts[0, 0]
    side = math.isqrt(size - 1) + 1
    totals = jnp.pad(counts, ((0, 0), (side * side - 1, 0)))
    for stride, length in (side, size + side - 1), (1, size):
        totals = materialised(totals, unknown)
        totals = _added(totals[:, start : start + length] for start in range(0, side * stride, stride))
    return materialised(totals, unknown)


def packed_scan(step: Callable, start: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
    """Run `lax.scan`, for a step with many small outputs.

    An accelerator launches a kernel to store each, so there those of one dtype are stored as one vector.
    """
    step, unpacks = jax.jit(step), []

    def packing(carry: PyTree, step_input: PyTree) -> tuple[PyTree, list[Array]]:
        carry, outputs = step(carry, step_input)
        vectors, unpack = _packed(outputs)
        unpacks.append(unpack)
        return carry, vectors

    def packed() -> tuple[PyTree, PyTree]:
        carry, vectors = lax.scan(packing, start, inputs)
        return carry, jax.vmap(unpacks[-1])(vectors)

    return by_platform(cpu=lambda: lax.scan(step, start, inputs), accelerator=packed)


def _packed(tree: PyTree) -> tuple[list[Array], Callable[[list[Array]], PyTree]]:
    """Ravel a tree into a vector for each dtype. Also return the function that undoes it."""
    leaves, structure = jax.tree.flatten(tree)
    dtypes = dict.fromkeys(leaf.dtype for leaf in leaves)
    parts = [
        ravel_pytree({at: leaf for at, leaf in enumerate(leaves) if leaf.dtype == dtype}) for dtype in dtypes
    ]
    unravels = [unravel for _, unravel in parts]  # `unpack` outlives the trace, so it may hold no tracer.

    def unpack(vectors: list[Array]) -> PyTree:
        found = ChainMap(*(unravel(vector) for unravel, vector in zip(unravels, vectors, strict=True)))
        return jax.tree.unflatten(structure, [found[at] for at in range(len(found))])

    return [vector for vector, _ in parts], unpack
