import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxstaghunt.game import bitsets

draw_each = jax.jit(jax.vmap(bitsets.draw, (None, 0)))


@given(st.sets(st.integers(0, 95)))
def test_consecutive_rolls_draw_each_member_in_turn(members):
    mask = np.isin(np.arange(96), list(members))
    bitset = bitsets.pack(jnp.asarray(mask))
    drawn, found = draw_each(bitset, jnp.arange(96, dtype=jnp.uint32))
    assert bitsets.unpack(bitset, 96).tolist() == mask.tolist()
    assert found.tolist() == [bool(members)] * 96
    assert drawn[: len(members)].tolist() == sorted(members)


def test_without_removes_members_across_words():
    bitset = bitsets.without(bitsets.pack(jnp.ones(64, bool)), jnp.array([0, 31, 32, 32, 63]))
    assert np.flatnonzero(~bitsets.unpack(bitset, 64)).tolist() == [0, 31, 32, 63]
