import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxstaghunt.mappo import losses, networks
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.losses import generalised_advantages
from jaxstaghunt.mappo.update import standardised
from jaxstaghunt.training.metrics import sum_count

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
    assert losses.entropy(jax.nn.log_softmax(jnp.array([0, 0, -1e9]))) == pytest.approx(0.693147)
    assert losses.approximate_kl(jnp.log(jnp.array([1, 2]))).tolist() == pytest.approx(
        [0, 0.306853], abs=1e-6
    )


def test_samples_that_do_not_count_have_no_effect():
    samples, counts = jnp.array([1, jnp.nan, 5]), jnp.array([True, False, True])
    assert sum_count(samples, counts).mean == 3
    assert standardised(np.zeros(3, int), samples[None, None], counts[None, None]).tolist() == [[[-1, 0, 1]]]
    assert sum_count(samples, counts & False).mean == 0


def test_each_group_is_standardised_on_its_own():
    samples = jnp.array([[[1.0, 100, 5, 300]]])
    scaled = standardised(np.array([1, 0, 1, 0]), samples, samples > 0)
    assert scaled.ravel().tolist() == pytest.approx([-1, -1, 1, 1])


@pytest.mark.parametrize(
    ("clip_range", "expected", "slopes"), [(0, [0.5, 8, 2], [-1, -4, -2]), (1, [2, 8, 2], [0, -4, -2])]
)
def test_value_clipping_stops_only_gains(clip_range, expected, slopes):
    def loss(values):
        return losses.value_loss(values, jnp.array([0.0, 2, 0.5]), jnp.full(3, 3.0), clip_range)

    values = jnp.array([2.0, -1, 1])
    assert loss(values).tolist() == expected
    assert jax.grad(lambda values: loss(values).sum())(values).tolist() == slopes


def test_the_huber_loss_is_linear_beyond_its_threshold_and_is_clipped_as_the_square_is():
    values, old, targets = jnp.array([[2.0, -5, 3], [2, -5, -4], [3, 3, 3]])
    assert losses.value_loss(values, old, targets, 1, huber_threshold=2).tolist() == [0.5, 14, 10]


@pytest.mark.parametrize(
    ("schedule", "shares"), [("constant", [0, 0, 0]), ("linear", [0, 1 / 3, 1]), ("cosine", [0, 0.25, 1])]
)
def test_schedules(schedule, shares):
    config = Config(learning_rate=1.0, final_learning_rate=0.2, learning_rate_schedule=schedule)
    config = config.replace(entropy_weight=0.0, final_entropy_weight=2.0, entropy_weight_schedule=schedule)
    now = config.at(jnp.array([0, 1 / 3, 1]))
    assert now.learning_rate.tolist() == pytest.approx([1 - 0.8 * share for share in shares])
    assert now.entropy_weight.tolist() == pytest.approx([2 * share for share in shares])


def test_the_normaliser_pools_batches_and_leaves_the_values_as_they_were(monkeypatch):
    monkeypatch.setattr(networks, "DECAY", 1)
    old = networks.with_batch(networks.new_normaliser(), 2, 1)  # The moments of 1 and 3.
    new = networks.with_batch(old, 6, 1)  # And of 5 and 7.
    assert (old[:2], new[:2]) == ((2, 1), (4, 5))
    layer = networks.in_new_units({"output": {"kernel": 3.0, "bias": 1.0}}, old, new)["output"]
    assert new.to_value(10 * layer["kernel"] + layer["bias"]) == pytest.approx(33)
