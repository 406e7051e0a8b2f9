import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32

from jaxstaghunt._core.dice import dice_of, permutation, uniform
from tests.scenes import KEY, assert_uniform


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1])
def test_the_rolls_are_jaxs_own_threefry(seed):
    key = jax.random.fold_in(KEY, seed)
    np.testing.assert_array_equal(np.concatenate(dice_of(key).roll(3, 0, 34)), jax.random.bits(key, (37,)))
    counters = jnp.stack([jnp.full(5, seed, jnp.uint32), jnp.arange(5, dtype=jnp.uint32)])
    x, y = threefry_2x32(tuple(jax.random.key_data(key)), counters)
    np.testing.assert_array_equal(dice_of(key, seed).roll(5)[0], x ^ y)


def test_any_sort_of_key_will_do_but_not_a_batch_of_them():
    np.testing.assert_array_equal(dice_of(jax.random.PRNGKey(3)).seed, dice_of(jax.random.key(3)).seed)
    one, other = (dice_of(jax.random.key(seed, impl="rbg")).roll(4)[0] for seed in (0, 1))
    assert (one != other).all()
    with pytest.raises(ValueError, match="single key"):
        dice_of(jax.random.split(KEY))


def test_uniform_never_reaches_one():
    assert uniform(jnp.array([0, 2**31, 2**32 - 1], jnp.uint32)).tolist() == [0, 0.5, 1 - 2**-24]


def test_those_marked_first_share_the_first_places_uniformly():
    def places(stream):
        return permutation(dice_of(KEY, stream).roll(4)[0], first=jnp.array([False, True, False, True]))

    assert_uniform(
        jax.vmap(places)(jnp.arange(2000)), [[2, 0, 3, 1], [2, 1, 3, 0], [3, 0, 2, 1], [3, 1, 2, 0]]
    )
