"""The replay buffer, on rows whose percept is their number."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from jaxstaghunt.iqn import replay
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.iqn.networks import Frame
from jaxstaghunt.iqn.replay import Row
from tests.scenes import KEY, pick

CONFIG = Config(n_step=3, num_frames=2, discount=0.5, bootstrap_truncation=True)
LENGTH, TURNS = 16, 5


def rows(numbers, turns, ended, learns):
    """Of two agents. Agent 1's percept and reward are 100 more than agent 0's."""
    both = np.add.outer(numbers, [0, 100])
    frame = Frame(both, np.ones((len(both), 2, 9), bool), np.zeros((len(both), 2, 2), np.float32))
    learns = np.broadcast_to(learns, both.shape)
    return Row(frame, both % 9, both.astype(np.float32), learns, np.array(turns), np.array(ended), {})


def filled(ended, learns=True):
    """One environment that has played turns 1, 2 and so on. The last view after turn 3 is -3."""
    turns = [0]
    for is_last in ended:
        turns.append(0 if is_last else turns[-1] + 1)
    numbers, turns = np.arange(1, len(ended) + 1), np.array(turns[:-1])
    played = rows(numbers, turns, [False] * len(ended), learns), rows(-numbers, turns + 1, ended, False)
    buffer = replay.empty(jax.tree.map(jnp.asarray, pick(played[0], 0)), LENGTH)
    for start in range(0, len(ended), TURNS):
        buffer = jax.jit(replay.added)(buffer, *pick(played, slice(start, start + TURNS)))
    return jax.tree.map(lambda leaf: leaf[None], buffer)


@jax.jit
def drawn(config, buffer):
    """2,000 transitions for each agent, and whether they count."""
    samples = replay.sample(config, np.array([1, 0]), buffer, jax.random.bits(KEY, (2, 2000, 2), jnp.uint32))
    of_sample = jax.vmap(jax.vmap(lambda *place: replay.transition(config, buffer, *place)))
    return jax.tree.map(lambda leaf: leaf[::-1], (of_sample(*samples[:3]), samples.counts))


def table(transitions):
    """For each first frame: the frames shown, the return, the discount, and the frames shown after."""

    def shown(frames, at):
        return frames.percepts[at, 0, : frames.num_shown[at, 0]].tolist()

    first, _, returns, discounts, after, _ = jax.device_get(transitions)
    numbers, places = np.unique(first.frames.percepts[:, 0, 0], return_index=True)
    return {
        number: (shown(first.frames, at), returns[at], discounts[at], shown(after.frames, at))
        for number, at in zip(numbers.tolist(), places, strict=True)
    }


@pytest.mark.parametrize("bootstraps", [True, False])
def test_returns_and_frames_stop_at_the_end_of_an_episode(bootstraps):
    ended = [number == 4 for number in range(1, 11)]
    transitions, _ = drawn(CONFIG.replace(bootstrap_truncation=bootstraps), filled(ended))
    assert table(pick(transitions, 0)) == {
        1: ([1], 1 + 2 / 2 + 3 / 4, 0.125, [4, 3]),
        2: ([2, 1], 2 + 3 / 2 + 4 / 4, 0.125 * bootstraps, [-4, 4]),
        3: ([3, 2], 3 + 4 / 2, 0.25 * bootstraps, [-4, 4]),
        4: ([4, 3], 4, 0.5 * bootstraps, [-4, 4]),
        5: ([5], 5 + 6 / 2 + 7 / 4, 0.125, [8, 7]),
        6: ([6, 5], 6 + 7 / 2 + 8 / 4, 0.125, [9, 8]),
        7: ([7, 6], 7 + 8 / 2 + 9 / 4, 0.125, [10, 9]),
    }
    assert table(pick(transitions, 1))[104] == ([104, 103], 104, 0.5 * bootstraps, [96, 104])
    assert (transitions.action == transitions.observation.frames.percepts[..., 0, 0] % 9).all()


@given(st.lists(st.booleans(), min_size=25, max_size=25))
def test_no_transition_mixes_old_rows_with_those_that_overwrite_them(ended):
    found = table(pick(drawn(CONFIG, filled(ended))[0], 0))
    assert len(found) >= (LENGTH - 4) // 2
    for number, transition in found.items():
        ends = ended[number - 1 : number + 2]
        steps = ends.index(True) + 1 if any(ends) else 3
        last = number + steps - 1
        assert transition == (
            [number] if number == 1 or ended[number - 2] else [number, number - 1],
            sum((number + k) / 2**k for k in range(steps)),
            0.5**steps,
            [-last if any(ends) else last + 1, last],
        )


def test_sampling_is_uniform_over_a_groups_own_transitions_and_none_count_if_it_has_none():
    learns = np.array([[number % 2 == 0, False] for number in range(1, 21)])
    transitions, counts = drawn(CONFIG, filled([False] * 20, learns))
    numbers, times = np.unique(transitions.observation.frames.percepts[0, :, 0, 0], return_counts=True)
    assert numbers.tolist() == [6, 8, 10, 12, 14, 16]
    assert chisquare(times).pvalue > 0.001
    assert counts.mean(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize(("size", "num_envs"), [(6, 4), (4, 10)])
def test_every_environment_is_sampled_equally_and_two_devices_draw_what_one_does(size, num_envs):
    rolls = np.repeat(2 * np.arange(num_envs, dtype=np.uint32)[:, None], size, axis=1)
    whole = replay._environments(rolls, size, num_envs)
    assert np.bincount(whole.ravel()).tolist() == [size] * num_envs
    half = replay._environments(rolls[:, : size // 2], size // 2, num_envs // 2)
    assert whole.tolist() == np.hstack([half, half + num_envs // 2]).tolist()
