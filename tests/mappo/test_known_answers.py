"""The whole learner, on tiny tasks whose answer is known."""

import jax
import jax.numpy as jnp
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt.acting.play import play_episodes
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.policies import player
from jaxstaghunt.training.learner import make_experiment
from tests.puzzles import (
    answers,
    corridor,
    one_hare,
    paid_for_being_away,
    paid_if_right,
    punish_a_turn_left,
    punish_in_turn_2,
)
from tests.scenes import KEY, TURN_LEFT
from tests.toys import BRIEF, values_in

LONGER = BRIEF | {"total_steps": 30_000, "num_envs": 32, "learning_rate": 0.01}


def first_value(env, policy, **options):
    return values_in(make_experiment(MAPPO, env, LONGER | options), policy.weights, env.reset(KEY)[0])[0]


def test_two_hunters_learn_to_take_stags_together_as_users_compile_it(optimised, training_seed):
    env = jsh.make("StagHunt-Pair-v0", height=6, width=7, vision_radius=2, max_turns=20, stag_probability=1)
    options = {"total_steps": 60_000, "num_envs": 64, "rollout_length": 16, "net_hidden_sizes": [32]}
    usual = {"xla_cpu_use_fusion_emitters": True} if jax.__version_info__ < (0, 11) else None
    learn = jax.jit(lambda key: mappo.learn(env, key, **options)[0], compiler_options=usual)
    trained, random = (
        play_episodes(env, policy, 0, 1024)
        for policy in (learn(jax.random.key(training_seed)), player("random"))
    )
    assert trained.stags.mean() > 10 * random.stags.mean() > 0


@pytest.mark.parametrize(("bootstrap", "normalise", "expected"), [(True, True, 2), (False, False, 1)])
def test_the_value_under_truncation(bootstrap, normalise, expected, training_seed):
    # A hare a turn, for ever, is worth 1 / (1 - 0.5) hares. If the one-turn episode is final, it is worth 1.
    env = one_hare()
    options = {
        "discount": 0.5,
        "critic": "local",
        "bootstrap_truncation": bootstrap,
        "normalise_values": normalise,
    }
    policy, metrics = mappo.learn(env, jax.random.key(training_seed), **LONGER, **options)
    assert metrics["mean_return"][-1] == pytest.approx(3, abs=0.1)
    assert first_value(env, policy, **options) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("architecture", "expected"), [("gru", 1), ("mingru", 1), ("feedforward", 0.5)])
def test_only_a_cell_remembers_a_cue_and_it_does_so_through_a_removal(architecture, expected, training_seed):
    # The cue comes before turn 1, the removal in turn 2, the return in turn 3, and the question in turn 4.
    env, options = corridor(respawn_lag=1), {"net_architecture": architecture, "rollout_length": 6}
    options |= {"partners": {1: punish_in_turn_2}, "reward": paid_if_right}
    # One answer is as good as the other until the cue is remembered. A policy that settled on one before
    # that would never try the other, so a large bonus for entropy keeps both in play, and then fades.
    options |= {"entropy_weight": 0.3, "entropy_weight_schedule": "linear"}
    options |= {"net_hidden_sizes": (16,), "total_steps": 60_000}
    policy, _ = mappo.learn(env, jax.random.key(training_seed), **LONGER | options)

    right, active = answers(env, policy)
    assert (active == jnp.array([True, False, True, True])).all()
    assert right.mean() == pytest.approx(expected, abs=0.05)


def test_a_removed_agent_gets_the_credit_for_what_it_is_paid_while_away(training_seed):
    # Turning left in turn 1 costs 0.5, and gets it removed for good. Turn 4 then pays 8, worth 8 * 0.5**3.
    env, options = (
        corridor(respawn_lag=10),
        {"partners": {1: punish_a_turn_left}, "reward": paid_for_being_away},
    )
    policy, _ = mappo.learn(env, jax.random.key(training_seed), **LONGER, **options, discount=0.5)
    first_actions = jax.vmap(policy, (0, None, None))(jax.random.split(KEY, 500), env, env.reset(KEY)[0])
    assert (first_actions[:, 0] == TURN_LEFT).mean() > 0.95
    assert first_value(env, policy) == pytest.approx(0.5, abs=0.05)
