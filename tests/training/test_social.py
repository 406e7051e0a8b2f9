"""Social rewards on literal numbers, and their way through training."""

import dataclasses
import json
import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.mappo.networks import critic_inputs, look
from jaxstaghunt.training import rewards
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.setup import make_setup
from jaxstaghunt.training.updates import play_turn, start_episode, weight_shapes
from tests.bandit import BANDIT, BRIEF, GAME, bandit
from tests.scenes import ATTACK, NOOP
from tests.toys import SEED, traces_of_updates

FOUR = jsh.make(num_agents=4)
PAIR = jsh.make(**GAME)


def paid(turns, spawned=(1, 1, 1, 0), **options):
    """What the agents learn from in each turn."""
    setup, state = make_setup(FOUR, options), SimpleNamespace(spawned=jnp.array(spawned, bool))
    memory, results = rewards.initial_memory(setup.reward, FOUR), []
    for reward in turns:
        turn = rewards.Turn(FOUR, state, None, jnp.array(reward, float), None)
        values, memory = rewards.learning_reward(setup.reward, setup.reward_weights, turn, memory)
        results.append(values)
    return np.array(results)


def test_prosocial():
    assert np.allclose(paid([[6, 0, 3, 0]], reward="prosocial"), [3.75, 2.25, 3, 0])
    assert np.allclose(
        paid([[6, 0, 3, 0]], reward="prosocial", prosocial_weight=[0, 1, -1, 1]), [6, 4.5, 3, 0]
    )


def test_inequity_aversion():
    # The smoothed rewards are 8, 0, 2 and then 4, 6, 1.
    options = {"envy": [1, 2, 1, 1], "guilt": 0.25, "reward_smoothing": 0.5}
    assert np.allclose(
        paid([[8, 0, 2, 0], [0, 6, 0, 0]], reward="inequity", **options),
        [[8 - 0.25 * 7, -2 * 5, 2 - 3 - 0.25 * 1, 0], [-1 - 0.25 * 1.5, 6 - 0.25 * 3.5, -4, 0]],
    )


def test_social_value_orientation():
    # The smoothed rewards are all 0, then 4, 0, 0, and then 2, 2, 2.
    options = {"svo_angle": [math.pi / 4, 0, math.pi / 2, 0], "svo_weight": 2, "reward_smoothing": 0.5}
    assert np.allclose(
        paid([[0, 0, 0, 0], [4, 0, 0, 0], [0, 2, 2, 0]], reward="svo", **options),
        [[0, 0, 0, 0], [4 - math.pi / 2, -math.pi, 0, 0], [0, 2 - math.pi / 2, 2 - math.pi / 2, 0]],
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("smoothed", "angle", "degrees"),
    [
        ([-0.1, 1e-6], math.pi / 4, 135),
        ([-0.1, -1e-6], math.pi / 4, 135),
        ([-1, -1], math.pi / 2, 135),
        ([-1, 1], -3 * math.pi / 4, 90),
        ([-0.02, 0], math.pi / 4, 135),
        ([-0.015, 0], math.pi / 4, 135 / 2),
        ([-0.01, 0], math.pi / 4, 0),
        ([-1e-6, 0], math.pi / 4, 0),
        ([0, 5, -5], math.pi / 4, 0),  # The others' mean is 0 too, so there is no angle.
    ],
)
def test_svo_goes_the_shorter_way_round_and_fades_with_the_rewards(smoothed, angle, degrees):
    spawned, rest = np.arange(4) < len(smoothed), [0] * (4 - len(smoothed))
    own = paid([smoothed + rest], spawned, reward="svo", svo_angle=angle)[0, 0]
    assert smoothed[0] - own == pytest.approx(0.2 * math.radians(degrees), abs=1e-5)


@pytest.mark.parametrize("reward", ["prosocial", "inequity", "svo"])
def test_a_cost_long_past_costs_nothing_more(reward):
    options = {} if reward == "prosocial" else {"reward_smoothing": 0.5}
    assert np.abs(paid([[-0.1, 0, 0, 0]] + [[0] * 4] * 20, reward=reward, **options)[-1]).max() < 1e-7


def test_svo_threshold_sets_where_it_fades():
    assert paid([[-0.1, 0, 0, 0]], reward="svo", svo_threshold=0.1)[0, 0] == pytest.approx(-0.1)


@pytest.mark.parametrize("reward", rewards.SOCIAL)
@given(turns=st.lists(st.lists(st.integers(-9, 9), min_size=4, max_size=4), min_size=1, max_size=3))
def test_no_weight_or_no_company_leaves_the_own_reward_and_absent_agents_do_not_count(reward, turns):
    zero = dict.fromkeys(
        rewards.WEIGHTS[reward].keys() - {"svo_angle", "svo_threshold", "reward_smoothing"}, 0
    )
    assert np.array_equal(paid(turns, (1, 1, 1, 1), reward=reward, **zero), turns)
    assert np.array_equal(paid(turns, (0, 1, 0, 0), reward=reward), np.multiply(turns, [0, 1, 0, 0]))
    assert np.array_equal(paid(turns, reward=reward), paid(np.multiply(turns, [1, 1, 1, 0]), reward=reward))


@dataclasses.dataclass(frozen=True)
class Satiety:
    """A catch is worth less after each."""

    start: float = 0.0

    def initial_memory(self, env):
        return {"catches": jnp.full(env.num_agents, self.start)}

    def __call__(self, turn, memory):
        return turn.reward / (1 + memory["catches"]), {"catches": memory["catches"] + 1.0 * (turn.reward > 0)}


def test_a_reward_of_ones_own_keeps_a_memory():
    assert paid([[6, 0, 0, 0], [6, 6, 0, 0]], reward=Satiety()).tolist() == [[6, 0, 0, 0], [3, 6, 0, 0]]
    with pytest.raises(TypeError, match=r"as initial_memory made it, .*int32\[4\].*, not .*float32\[4\]"):
        paid([[6, 0, 0, 0]], reward=Satiety(start=0))


@pytest.mark.parametrize("reward", [Satiety(), "inequity"])
@pytest.mark.parametrize("critic", ["central", "local"])
def test_the_critic_sees_the_memory_and_the_actor_does_not(reward, critic):
    ours, plain = (
        make_experiment(MAPPO, PAIR, {"reward": each, "critic": critic}) for each in (reward, "own")
    )
    assert weight_shapes(ours).actor == weight_shapes(plain).actor
    assert weight_shapes(ours).critic["reward_memory"]["kernel"].shape[1:] == (2, 64)
    seen = jax.jit(
        lambda memory: critic_inputs(PAIR, ours.config, *look(ours, PAIR.reset(SEED)[0], {}, memory))[
            "reward_memory"
        ]
    )
    assert np.allclose(seen(jnp.array([math.e - 1, 1 - math.e**2])), [[1, -2]])


def test_in_training_it_starts_from_nothing_is_in_units_of_the_prize_and_leaves_the_returns_alone():
    experiment = make_experiment(BANDIT, PAIR, {"reward": "inequity", "envy": 2, "guilt": 0.5})
    episode = start_episode(experiment, SEED, 0.0, jnp.int32(0))
    log_policy = 1e9 * (jax.nn.one_hot(jnp.array([ATTACK, NOOP]), 9) - 1)
    played, step = jax.jit(play_turn)(experiment, SEED, jnp.int32(0), episode, log_policy)
    gain = 3 - PAIR.params["attack_cost"]
    assert episode.reward_memory.tolist() == [0, 0]
    assert played.reward_memory.tolist() == played.returns.tolist() == pytest.approx([gain, 0])
    assert step.reward.tolist() == pytest.approx([0.5 * gain / 3, -2 * gain / 3])


def test_a_sweep_over_a_weight_compiles_once_and_each_member_has_its_own(
    tmp_path, brief_results, monkeypatch
):
    traces, vary = traces_of_updates(monkeypatch), {"prosocial_weight": [0, 1, [0, 1]]}
    options = BRIEF | {"reward": "prosocial", "parameter_sharing": "none"}
    rows = bandit.sweep(PAIR, vary, out=tmp_path, **options)
    assert len(traces) == 1
    assert [row["prosocial_weight"] for row in rows] == [0, 1, [0, 1]]
    attacks = [bandit.load(tmp_path / row["run"]).policy.weights.actor[:, ATTACK] > 0.15 for row in rows]
    assert np.array_equal(attacks, [[True, True], [False, False], [True, False]])
    recorded = json.loads((tmp_path / "run-000" / "run.json").read_text())["hyperparameters"]
    assert (recorded["prosocial_weight"], recorded["envy"]) == (0, None)


@pytest.mark.parametrize(
    "weight", [lambda value: value, lambda value: [value, 0], lambda value: jnp.full(2, value)]
)
def test_a_weight_can_be_traced(weight):
    def first(value):
        return make_setup(PAIR, {"reward": "inequity", "envy": weight(value)}).envy[0]

    assert jax.vmap(first)(jnp.array([1.0, 2])).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"envy": 1}, "envy has no effect unless reward is inequity"),
        ({"reward": "prosocial", "reward_smoothing": 0.5}, "no effect unless reward is inequity or svo"),
        ({"reward": "svo", "svo_angle": 45}, "svo_angle must be an angle in radians"),
        ({"reward": "inequity", "guilt": [1, 2, 3]}, "one for each of 2 agents, not 3"),
        ({"reward": "inequity", "guilt": [1, "x"]}, r"guilt\[1\] must be a number"),
        ({"reward": Satiety}, "reward must be a function"),
    ],
)
def test_bad_weights_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mappo.train(PAIR, **options)
