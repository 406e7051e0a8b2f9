"""A dense layer on one-hot planes, as a sum of rows of its kernel. Each cell sets at most one plane."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxstaghunt._core.tuning import by_platform

ROWS_A_PASS = 9  # More are no faster, and take longer to compile.


def dot_general(set_planes: Array) -> Callable[..., Array]:
    """For the argument of that name of `nn.Dense`."""
    return lambda planes, kernel, *_, **__: product(set_planes, planes, kernel)


@jax.custom_jvp
def product(
    set_planes: Int[Array, "*batch cells"],
    planes: Float[Array, "*batch C*cells"],
    kernel: Float[Array, "C*cells H"],
) -> Float[Array, "*batch H"]:
    """`planes @ kernel`. `set_planes` has the plane that each cell sets, or -1."""
    return by_platform(cpu=lambda: _sum_of_rows(set_planes, kernel), accelerator=lambda: planes @ kernel)


# The gradient of a gather is a scatter, which is far slower than the matrix product.
product.defjvps(None, None, lambda change, _, __, planes, ___: planes @ change)


def _sum_of_rows(set_planes: Array, kernel: Array) -> Array:
    num_cells, table = set_planes.shape[-1], jnp.pad(kernel.astype(jnp.float32), ((0, 1), (0, 0)))
    rows = jnp.where(set_planes < 0, len(kernel), set_planes * num_cells + jnp.arange(num_cells))

    def add(total: Array, rows: Array) -> tuple[Array, None]:
        return total + table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False), None

    start = jnp.zeros((*rows.shape[:-1], kernel.shape[1]), jnp.float32)
    return jax.lax.scan(add, start, jnp.moveaxis(rows, -1, 0), unroll=ROWS_A_PASS)[0].astype(kernel.dtype)
