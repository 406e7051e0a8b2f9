"""The recurrent cells, against flax's GRU and against numbers worked by hand."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxstaghunt.mappo.cells import Gru, MinGru, linear_recurrence, recall
from tests.scenes import KEY

IS_FIRST = np.array([False, False, True, False, False])
MEMORY, *INPUTS = np.random.default_rng(0).normal(size=(6, 2, 4)).astype(np.float32)
TURNS = MEMORY, IS_FIRST, np.stack(INPUTS)


class Flaxs(nn.Module):
    @nn.compact
    def __call__(self, *turns):
        return recall(nn.GRUCell(4, name="gru"), *turns)


class Ours(nn.Module):
    @nn.compact
    def __call__(self, *turns):
        return Gru("float32", name="gru")(*turns)


def test_the_gru_has_the_first_weights_the_outputs_and_the_gradients_of_flaxs():
    def results(network):
        def loss(params, memory, inputs):
            last, outputs = network.apply(params, memory, IS_FIRST, inputs)
            return jnp.sin(outputs).sum() + (last**2).sum(), outputs

        first = network.init(KEY, *TURNS)
        params = jax.tree.map(lambda leaf: leaf + 0.1 * jnp.arange(4), first)  # Biases start at 0.
        return first, jax.grad(loss, (0, 1, 2), has_aux=True)(params, TURNS[0], TURNS[2])

    chex.assert_trees_all_close(*jax.jit(lambda: (results(Ours()), results(Flaxs())))(), atol=1e-5)


def test_a_linear_recurrence():
    kept, added = np.float32([[0.5, 0.5, 0, 1], [1, 2, 3, 4]])[..., None, None]
    assert linear_recurrence(np.float32([[8]]), kept, added).ravel().tolist() == [5, 4.5, 3, 7]


def test_the_mingru_mixes_its_memory_with_a_candidate_and_forgets_as_an_episode_starts():
    # The gate lets in a quarter of the candidate, which is twice the input.
    params = {
        "update": {"kernel": np.zeros((1, 1)), "bias": np.log([1 / 3])},
        "candidate": {"kernel": np.full((1, 1), 2.0), "bias": np.zeros(1)},
    }
    inputs = np.float32([2, 0, 4, 4, 0])[:, None, None]
    last, outputs = MinGru("float32").apply({"params": params}, np.float32([[4]]), IS_FIRST, inputs)
    assert outputs.ravel().tolist() == pytest.approx([4, 3, 2, 3.5, 2.625])
    assert last.item() == pytest.approx(2.625)


@pytest.mark.parametrize("cell", [Gru("float32"), MinGru("float32")], ids=["gru", "mingru"])
def test_a_turn_at_a_time_as_in_play_gives_what_a_sequence_does_in_training(cell):
    @jax.jit
    def both():
        params = cell.init(KEY, *TURNS)

        def turn(memory, one):
            return cell.apply(params, memory, one[0][None], one[1][None])

        return jax.lax.scan(turn, MEMORY, TURNS[1:])[1][:, 0], cell.apply(params, *TURNS)[1]

    chex.assert_trees_all_close(*both(), atol=1e-6)
