import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxstaghunt._core import bitsets

pack = jax.jit(bitsets.pack)
draw_each = jax.jit(jax.vmap(bitsets.draw, (None, 0)))
smallest = jax.jit(bitsets.smallest, static_argnums=1)


@pytest.mark.parametrize("size", [20, 96, 600])  # One word, a few, and more than are written out.
@given(data=st.data())
def test_consecutive_rolls_draw_each_member_in_turn(size, data):
    members = data.draw(st.sets(st.integers(0, size - 1)))
    mask = np.isin(np.arange(size), list(members))
    bitset = pack(mask)
    drawn, found = jax.device_get(draw_each(bitset, np.arange(size, dtype=np.uint32)))
    assert bitsets.unpack(np.asarray(bitset), size).tolist() == mask.tolist()
    assert found.tolist() == [bool(members)] * size
    assert drawn[: len(members)].tolist() == sorted(members)
    assert smallest(bitset, 5).tolist() == [*sorted(members), *[-1] * 5][:5]


def test_without_removes_members_across_words():
    bitset = bitsets.without(bitsets.pack(jnp.ones(64, bool)), jnp.array([0, 31, 32, 32, 63]))
    assert np.flatnonzero(~bitsets.unpack(bitset, 64)).tolist() == [0, 31, 32, 63]
