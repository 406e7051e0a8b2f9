"""The product of one-hot planes and a matrix, which a CPU works out from the rows that the planes pick.

It is a primitive of its own because of its gradient. As a loop of plain scatters, that takes half the time of
the matrix product, but differentiation and `vmap` would each turn it into a form that XLA runs more slowly.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

from jaxstaghunt._core.tuning import by_platform

CELLS_A_PASS = 9  # More are no faster, and take longer to compile.

# The primitive works on `B` matrices at once, each with `S` samples and `R` = planes x cells rows.
SetPlanes = Int[Array, "B S cells"]
Kernels = Float[Array, "B R H"]
Products = Float[Array, "B S H"]


def one_hot_product(
    set_planes: Int[Array, "*batch cells"], kernel: Float[Array, "planes*cells H"]
) -> Float[Array, "*batch H"]:
    """Return `planes @ kernel`, given the plane that each cell sets, or -1 if it sets none."""
    *batch, cells = set_planes.shape
    samples = set_planes.reshape(1, math.prod(batch), cells)
    return _product.bind(samples, kernel[None], rows=len(kernel), transposed=False).reshape(*batch, -1)


def _computed(set_planes: SetPlanes, operand: Array, *, rows: int, transposed: bool) -> Array:
    """Return `planes @ operand` or, if `transposed`, `planes.T @ operand`."""

    def by_rows() -> Array:
        work = partial(_scattered, rows=rows) if transposed else _gathered
        return work(set_planes, operand.astype(jnp.promote_types(operand.dtype, jnp.float32)))

    def as_matrices() -> Array:
        planes = jax.nn.one_hot(set_planes, rows // set_planes.shape[-1], dtype=operand.dtype, axis=2)
        return jnp.einsum(
            "bsr,bsh->brh" if transposed else "bsr,brh->bsh", jax.lax.collapse(planes, 2), operand
        )

    return by_platform(cpu=lambda: by_rows().astype(operand.dtype), accelerator=as_matrices)


def _picked(set_planes: SetPlanes, rows: int) -> Int[Array, "cells B*S"]:
    """Return the row that each cell picks among those of all the matrices, or else one past the last."""
    count, _, cells = set_planes.shape
    picked = rows * jnp.arange(count)[:, None, None] + set_planes * cells + jnp.arange(cells)
    return jnp.where(set_planes < 0, count * rows, picked).astype(jnp.int32).reshape(-1, cells).T


def _gathered(set_planes: SetPlanes, kernels: Kernels) -> Products:
    (count, samples, cells), (_, rows, width) = set_planes.shape, kernels.shape
    table, mode = kernels.reshape(-1, width), "fill"
    if samples * cells > 2 * rows:  # A copy with a row of zeros then costs less than testing every row.
        table, mode = jnp.pad(table, ((0, 1), (0, 0))), "promise_in_bounds"

    def add(total: Array, picked: Array) -> tuple[Array, None]:
        return total + table.at[picked].get(mode=mode, fill_value=0, wrap_negative_indices=False), None

    start = jnp.zeros((count * samples, width), kernels.dtype)
    total, _ = jax.lax.scan(add, start, _picked(set_planes, rows), unroll=CELLS_A_PASS)
    return total.reshape(count, samples, width)


def _scattered(set_planes: SetPlanes, products: Products, rows: int) -> Kernels:
    count, _, width = products.shape
    products = products.reshape(-1, width)

    def add(total: Array, picked: Array) -> tuple[Array, None]:
        return total.at[picked].add(products, mode="drop", wrap_negative_indices=False), None

    total, _ = jax.lax.scan(add, jnp.zeros((count * rows, width), products.dtype), _picked(set_planes, rows))
    return total.reshape(count, rows, width)


def _shape(set_planes: ShapedArray, operand: ShapedArray, *, rows: int, transposed: bool) -> ShapedArray:
    count, samples, _ = set_planes.shape
    return operand.update(shape=(count, rows if transposed else samples, operand.shape[2]))


def _transpose(change: Array, set_planes: SetPlanes, _: Array, *, rows: int, transposed: bool) -> list:
    return [
        None,
        _product.bind(set_planes, ad.instantiate_zeros(change), rows=rows, transposed=not transposed),
    ]


def _batch(arguments: tuple, axes: tuple, *, rows: int, transposed: bool) -> tuple[Array, int]:
    """Take a batch for more samples if it shares its matrices, and otherwise for more matrices."""
    bind, (set_planes, operand) = partial(_product.bind, rows=rows, transposed=transposed), arguments
    if axes[1] is None and not transposed:
        set_planes = jnp.moveaxis(set_planes, axes[0], 1)
        return bind(jax.lax.collapse(set_planes, 1, 3), operand).reshape(*set_planes.shape[:3], -1), 1
    size = next(each.shape[axis] for each, axis in zip(arguments, axes, strict=True) if axis is not None)
    in_front = [batching.bdim_at_front(each, axis, size) for each, axis in zip(arguments, axes, strict=True)]
    result = bind(*(jax.lax.collapse(each, 0, 2) for each in in_front))
    return result.reshape(*in_front[0].shape[:2], *result.shape[1:]), 0


_product = Primitive("one_hot_product")
_product.def_impl(_computed)
_product.def_abstract_eval(_shape)
mlir.register_lowering(_product, mlir.lower_fun(_computed, multiple_results=False))
ad.defjvp(
    _product, None, lambda change, set_planes, _, **options: _product.bind(set_planes, change, **options)
)
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
