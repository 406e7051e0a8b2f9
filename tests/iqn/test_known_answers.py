"""The whole learner, on tiny games whose values and quantiles are known."""

import jax
import jax.numpy as jnp
import pytest

from jaxstaghunt import iqn
from jaxstaghunt.iqn import networks
from tests.puzzles import (
    Clock,
    answers,
    corridor,
    one_hare,
    paid_for_being_away,
    paid_if_right,
    punish_a_turn_left,
    punish_in_turn_2,
)
from tests.scenes import ATTACK, KEY, NOOP, TURN_LEFT, pick

OPTIONS = {"total_steps": 16_000, "num_envs": 32, "rollout_length": 4, "replay_capacity": 4096}
OPTIONS |= {"batch_size": 64, "gradient_steps": 8, "target_period": 16, "learning_rate": 0.01}
OPTIONS |= {"net_hidden_sizes": (16,), "discount": 0.5, "final_epsilon": 0.0, "exploration_fraction": 1}


def at_first(env, policy):
    """The config, the network and the inputs of agent 0, as an episode starts."""
    config, state = policy.config, env.reset(KEY)[0]
    frame, memory = networks.frame_of(env, config, state), networks.blank_memory(env, config)
    seen = networks.network_inputs(env, config, networks.with_frames(frame, state.turn, memory)[0])
    return config, pick(policy.weights.actor, 0), pick(seen, None)


@jax.jit
def first_quantiles(env, policy, taus):
    return networks.quantiles(env, *at_first(env, policy), jnp.array([[taus]]))[0, 0].T


@jax.jit
def first_values(env, policy):
    return networks.q_values(env, *at_first(env, policy))[0, 0]


def test_the_value_under_truncation(training_seed):
    # An attack pays 1, and its cooldown forbids the next. So Q(attack) = 1 + Q(wait) / 2 = 2 Q(wait).
    policy, metrics = iqn.learn(one_hare(), jax.random.key(training_seed), **OPTIONS)
    quantiles = first_quantiles(one_hare(), policy, [0.1, 0.5, 0.9])
    assert quantiles[ATTACK].tolist() == pytest.approx([4 / 3] * 3, abs=0.05)
    assert quantiles[NOOP].tolist() == pytest.approx([2 / 3] * 3, abs=0.05)
    assert metrics["mean_return"][-1] == pytest.approx(3, abs=0.2)


def paid_for_a_stag_in_the_corner(turn):
    return jnp.full(2, 8.0) * (turn.state.is_over & (turn.state.grid[0, 0] == 2))


@pytest.mark.parametrize("chance", [0.1, 0.3])
def test_the_quantiles_and_the_value_of_a_gamble(training_seed, chance):
    # A stag is there by chance, and unseen. Turn 4 then pays 8, which is worth 8 * 0.5**3.
    env = corridor(respawn_lag=1, observation=Clock(), stag_probability=chance)
    options = {"reward": paid_for_a_stag_in_the_corner, "n_step": 4, "final_epsilon": 1}
    options |= {"partners": {1: "still"}, "total_steps": 64_000, "replay_capacity": 65_536}
    policy, _ = iqn.learn(env, jax.random.key(training_seed), **OPTIONS | options)
    quantiles = first_quantiles(env, policy, [0.1, 0.3, 0.9 - chance, 1 - chance / 3])
    assert quantiles[NOOP].tolist() == pytest.approx([0, 0, 0, 1], abs=0.1)
    # The levels alone allow an error of a twentieth of the gamble's standard deviation, and learning more.
    assert first_values(env, policy)[NOOP] == pytest.approx(chance, abs=(chance * (1 - chance)) ** 0.5 / 8)


def test_stacked_frames_keep_a_cue_through_a_removal(training_seed):
    # The cue comes before turn 1, the removal in turn 2, the return in turn 3, and the question in turn 4.
    env, options = corridor(respawn_lag=1), {"partners": {1: punish_in_turn_2}, "reward": paid_if_right}
    policy, _ = iqn.learn(env, jax.random.key(training_seed), **OPTIONS, **options, num_frames=4)
    right, active = answers(env, policy)
    assert (active == jnp.array([True, False, True, True])).all()
    assert right.all()


def test_a_removed_agent_gets_the_credit_for_what_it_is_paid_while_away(training_seed):
    # Turning left in turn 1 costs 0.5, and gets it removed for good. Turn 4 then pays 8, worth 8 * 0.5**3.
    # Two steps reach only as far as its removal, so the rest is the value of a blank view.
    env, options = (
        corridor(respawn_lag=10),
        {"partners": {1: punish_a_turn_left}, "reward": paid_for_being_away},
    )
    policy, _ = iqn.learn(
        env, jax.random.key(training_seed), **OPTIONS | {"final_epsilon": 0.5}, **options, n_step=2
    )
    values = first_quantiles(env, policy, [0.25, 0.5, 0.75]).mean(axis=1)
    assert [values[TURN_LEFT], values[NOOP]] == pytest.approx([0.5, 0], abs=0.05)
