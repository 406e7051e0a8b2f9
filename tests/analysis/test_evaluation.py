import jax
import jax.numpy as jnp
import pytest

import jaxstaghunt as jsh
from jaxstaghunt._core.options import subset
from jaxstaghunt._core.trees import Sum
from jaxstaghunt.acting.interface import as_policy
from jaxstaghunt.acting.play import play_episodes
from jaxstaghunt.analysis import evaluate
from jaxstaghunt.policies import random_policy
from tests.scenes import ATTACK, KEY, Scene, assert_uniform


def always_attack(key, env, state):
    return jnp.full(env.num_agents, ATTACK)


def test_the_return_is_averaged_over_spawned_agents_and_the_catch_is_summed():
    game = {"map": ["212", "P.P"], "random_agent_spawning": False, "resource_respawn": "off"}
    env = jsh.make(num_agents=5, num_agents_to_spawn=2, **game)
    expected = {
        "episodes": 1030,
        "mean_return": 53,
        "mean_return_interval": [53, 53],
        "stags": 1,
        "stags_interval": [1, 1],
        "hares": 2,
        "hares_interval": [2, 2],
    }
    assert subset(evaluate(env, always_attack, episodes=1030), expected) == expected


def test_masked_actions_are_counted_for_those_who_could_act():
    game = {"map": ["212", "P.P"], "random_agent_spawning": False, "resource_respawn": "off"}
    report = evaluate(jsh.make(num_agents=5, num_agents_to_spawn=2, **game), always_attack, episodes=1030)
    # Every second of the 50 attacks falls in the cooldown. The three who did not spawn are not counted.
    assert [row["disallowed_actions"] for row in (report, *report["agents"])] == [50, *[25] * 5]


def test_episodes_of_random_length_stop_at_their_own_ends():
    env = jsh.make(
        map=["P"], num_agents=1, attack_cost=1, attack_cooldown=0, max_turns=9, random_max_turns=True
    )
    one, same, other = (evaluate(env, always_attack, seed=seed) for seed in (0, 0, 1))
    assert one == same != other
    assert one["mean_return"] == pytest.approx(-5, abs=0.3)


def test_uniformly_random_actions_get_about_five(optimised):
    def any_action(key, env, state):
        return jax.random.randint(key, (2,), 0, 9)

    outcome = play_episodes(jsh.make("StagHunt-Pair-v0"), as_policy(any_action), 0, 16_384)
    assert round(outcome.mean_return.mean()) == 5


def test_the_random_policy_is_uniform_over_the_allowed_actions():
    scene = Scene(">").play(ATTACK)
    actions = jax.vmap(random_policy, (0, None, None))(jax.random.split(KEY, 2000), scene.env, scene.state)
    assert_uniform(actions, [[action, 0, 0] for action in range(9) if action != ATTACK])


@pytest.mark.parametrize("top", [0, 1], ids=["nan", "infinite"])
def test_a_metric_that_has_no_value_in_some_episodes_is_refused(top):
    env = jsh.make(map=["P"], num_agents=1, attack_cost=1, max_turns=9, random_max_turns=True)
    with pytest.raises(ValueError, match="the metric odd is NaN or infinite in some episodes"):
        evaluate(env, episodes=8, metrics={"odd": lambda turn: top / (turn.state.length % 2)})


def test_one_episode_has_no_interval():
    with pytest.raises(ValueError, match="episodes must be a whole number from 2"):
        evaluate(jsh.make(), episodes=1)


def test_a_million_small_costs_add_up():
    env = jsh.make(map=["P"], num_agents=1, attack_cost=0.1, attack_cooldown=0, max_turns=20_000)
    returns = Sum(0.0, 0.0)
    assert jax.lax.fori_loop(0, 10**6, lambda _, total: total.plus(-0.1), returns).total == -100_000
    report = evaluate(env, always_attack, episodes=2)
    outcome = play_episodes(env, as_policy(always_attack), 0, 2)
    assert (report["mean_return"], report["costs"], outcome.mean_return[0]) == (-2000, 2000, -2000)


def test_a_seed_gives_the_same_episodes_under_any_default_generator():
    env = jsh.make(map=["P"], num_agents=1, attack_cost=1, max_turns=9, random_max_turns=True)
    usual = evaluate(env, episodes=8)
    with jax.default_prng_impl("rbg"):
        assert evaluate(env, episodes=8) == usual
