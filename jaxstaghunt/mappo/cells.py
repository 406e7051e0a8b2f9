"""Recurrent cells over a sequence of turns. A memory is wiped before an episode's first, and only then."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxstaghunt._core.tuning import by_platform
from jaxstaghunt.acting.interface import Memory

IsFirst = Bool[Array, "T"]
Hidden = Float[Array, "n H"]
Sequence = Float[Array, "T n H"]
Gates = Float[Array, "T n 3*H"]  # What goes into the reset gate, the update gate and the candidate.


def recall(cell: nn.RNNCellBase, memory: Memory, is_first: IsFirst, inputs: PyTree) -> tuple[Memory, Array]:
    """Run any of flax's cells over the turns."""

    def step(cell: Any, memory: Memory, turn: tuple[Array, Array]) -> tuple[Memory, Array]:
        is_first, inputs = turn
        kept, outputs = cell(jax.tree.map(lambda leaf: jnp.where(is_first, 0, leaf), memory), inputs)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), kept, memory), outputs

    scan = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
    return scan(cell, memory, (is_first, inputs))


class MinGru(nn.Module):
    """A GRU whose gate and candidate see only the input (Feng and others, 2024), so its loop has no product.

    z = sigmoid(Dense(x[t]))
    h[t] = (1 - z) * h[t - 1] + z * Dense(x[t])
    """

    dtype: str
    kernel_init: Callable = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, memory: Hidden, is_first: IsFirst, inputs: Sequence) -> tuple[Hidden, Sequence]:
        dense = partial(nn.Dense, inputs.shape[-1], dtype=self.dtype, kernel_init=self.kernel_init)
        update = nn.sigmoid(dense(bias_init=_spread_of_spans, name="update")(inputs).astype(memory.dtype))
        kept = jnp.where(is_first[:, None, None], 0, 1 - update)
        memories = linear_recurrence(memory, kept, update * dense(name="candidate")(inputs))
        return memories[-1], memories


def _spread_of_spans(_: PRNGKeyArray, shape: tuple[int], dtype: jnp.dtype) -> Float[Array, "H"]:
    """Start the units with memories of 2 to about 50 turns. With no bias, all would last 2."""
    return jnp.linspace(0, -4, *shape, dtype=dtype)


def linear_recurrence(start: Hidden, kept: Sequence, added: Sequence) -> Sequence:
    """Return every `h[t] = kept[t] * h[t - 1] + added[t]`. An accelerator takes log T passes for T turns."""

    def step(memory: Hidden, turn: tuple[Hidden, Hidden]) -> tuple[Hidden, Hidden]:
        return (turn[0] * memory + turn[1],) * 2

    def composed(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
        return later[0] * earlier[0], later[0] * earlier[1] + later[1]

    def in_parallel() -> Sequence:
        of_start, of_turns = jax.lax.associative_scan(composed, (kept, added))
        return of_start * start + of_turns

    if len(kept) == 1:
        return kept * start + added
    return by_platform(cpu=lambda: jax.lax.scan(step, start, (kept, added))[1], accelerator=in_parallel)


class Gru(nn.Module):
    """`recall` of `nn.GRUCell`, with the same weights, but with only one matrix product in the loop."""

    dtype: str
    kernel_init: Callable = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, memory: Hidden, is_first: IsFirst, inputs: Sequence) -> tuple[Hidden, Sequence]:
        size, orthogonal = inputs.shape[-1], nn.initializers.orthogonal()
        of_input = [_Affine(size, self.kernel_init, True, name=f"i{gate}")() for gate in "rzn"]
        of_memory = [_Affine(size, orthogonal, gate == "n", name=f"h{gate}")() for gate in "rzn"]

        def joined(layers: list[tuple[Array, Array]]) -> list[Array]:
            return [jnp.concatenate(parts, -1, self.dtype) for parts in zip(*layers, strict=True)]

        kernel, bias = joined(of_input)
        memories = _gru_memories(is_first, memory, inputs @ kernel + bias, *joined(of_memory))
        return memories[-1], memories


class _Affine(nn.Module):
    """The kernel and the bias of a square `nn.Dense`."""

    size: int
    kernel_init: Callable
    has_bias: bool

    @nn.compact
    def __call__(self) -> tuple[Array, Array]:
        kernel = self.param("kernel", self.kernel_init, (self.size, self.size), jnp.float32)
        bias = partial(self.param, "bias", nn.initializers.zeros) if self.has_bias else jnp.zeros
        return kernel, bias(self.size, jnp.float32)


@jax.custom_jvp
def _gru_memories(
    is_first: IsFirst, start: Hidden, from_inputs: Gates, kernel: Array, bias: Array
) -> Sequence:
    return _gru_scan(is_first, kernel, start, from_inputs, jnp.broadcast_to(bias, from_inputs.shape))


@_gru_memories.defjvp
def _gru_tangent(primals: tuple, tangents: tuple) -> tuple[Sequence, Sequence]:
    """Treat a change of the weights as one of each turn's bias. Their gradient is then a single product."""
    (is_first, start, from_inputs, kernel, bias), (_, *changes, of_kernel, of_bias) = primals, tangents
    biases = jnp.broadcast_to(bias, from_inputs.shape)
    memories, tangent = jax.linearize(partial(_gru_scan, is_first, kernel), start, from_inputs, biases)
    before = jnp.where(is_first[:, None, None], 0, jnp.concatenate([start[None], memories[:-1]]))
    return memories, tangent(*changes, before.astype(kernel.dtype) @ of_kernel + of_bias)


def _gru_scan(is_first: IsFirst, kernel: Array, start: Hidden, from_inputs: Gates, biases: Gates) -> Sequence:
    def step(memory: Hidden, turn: tuple[Array, Array, Array]) -> tuple[Hidden, Hidden]:
        is_first, from_input, bias = turn
        memory = jnp.where(is_first, 0, memory)
        input_r, input_z, input_n = jnp.split(from_input, 3, axis=-1)
        memory_r, memory_z, memory_n = jnp.split(memory.astype(kernel.dtype) @ kernel + bias, 3, axis=-1)
        reset, update = nn.sigmoid(input_r + memory_r), nn.sigmoid(input_z + memory_z)
        memory = (1 - update) * jnp.tanh(input_n + reset * memory_n) + update * memory
        return memory, memory

    return jax.lax.scan(step, start, (is_first, from_inputs, biases))[1]


CELLS = {"gru": Gru, "mingru": MinGru}
