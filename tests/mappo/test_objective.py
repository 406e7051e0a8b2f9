import jax
import jax.numpy as jnp
import pytest

from jaxstaghunt.mappo import losses
from jaxstaghunt.mappo.advantages import generalised_advantages

REWARDS, VALUES, NEXT_VALUES = jnp.array([[1.0, 0, 2], [2, 4, 1], [4, 6, 8]])  # Surprises of 1, -1 and 5.


@pytest.mark.parametrize(
    ("ended", "gae_lambda", "expected"),
    [
        ([0, 0, 0], 0, [1, -1, 5]),
        ([0, 0, 0], 0.5, [1.0625, 0.25, 5]),
        ([0, 0, 0], 1, [1.75, 1.5, 5]),
        ([0, 1, 0], 1, [0.5, -1, 5]),
    ],
)
def test_advantages(ended, gae_lambda, expected):
    advantages = generalised_advantages(REWARDS, VALUES, NEXT_VALUES, jnp.array(ended, bool), 0.5, gae_lambda)
    assert advantages.tolist() == expected


def test_the_clipped_surrogate_stops_only_gains():
    ratios, advantages = jnp.array([1.5, 1.5, 0.5, 0.5, 1.1]), jnp.array([2.0, -2, 2, -2, 2])
    assert losses.clipped_surrogate_loss(ratios, advantages, 0.25).tolist() == pytest.approx(
        [-2.5, 3, -1, 1.5, -2.2]
    )
    slopes = jax.grad(lambda ratios: losses.clipped_surrogate_loss(ratios, advantages, 0.25).sum())(ratios)
    assert slopes.tolist() == [0, 2, -2, 0, -2]


def test_the_other_terms():
    assert losses.value_loss(jnp.array([1.0, 4]), jnp.array([3.0, 3])).tolist() == [2, 0.5]
    assert losses.entropy(jax.nn.log_softmax(jnp.array([0, 0, -1e9]))) == pytest.approx(0.693147)
    assert losses.approximate_kl(jnp.log(jnp.array([1, 2]))).tolist() == pytest.approx(
        [0, 0.306853], abs=1e-6
    )


def test_samples_that_do_not_count_have_no_effect():
    samples, counts = jnp.array([1, jnp.nan, 5]), jnp.array([True, False, True])
    assert losses.masked_mean(samples, counts) == 3
    assert losses.standardised(samples, counts).tolist() == [-1, 0, 1]
    assert losses.masked_mean(samples, counts & False) == 0
