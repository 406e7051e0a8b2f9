import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core.dice import dice_of
from jaxstaghunt.cli.settings import with_config
from jaxstaghunt.cli.training import train
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.tasks import draw_task, largest_prize, plain_tasks, read_tasks, task_features
from tests.manual import ROOT
from tests.scenes import KEY, assert_uniform
from tests.toys import BRIEF, fresh_rollout, untrained

ENV = jsh.make("StagHunt-Pair-v0")
ROSTERS = [[{}, {}], [{"can_hunt": False}, {"stag_reward": 300}]]


def draws(tasks, count=3000):
    """The i-th is for environment i, when the share i / (count - 1) of training is done."""
    dice, progress = jax.vmap(dice_of, (None, 0))(KEY, jnp.arange(count)), jnp.linspace(0, 1, count)
    return jax.vmap(draw_task, (None, 0, 0, 0))(read_tasks(ENV, tasks, 6), dice, jnp.arange(count), progress)


def test_draws_are_uniform_and_independent():
    drawn = draws(
        {
            "stag_health": {"uniform": [2, 4]},
            "hare_reward": {"choice": [0, 7]},
            "stag_reward": {"uniform": [1, 3]},
        }
    )
    triples = np.stack([drawn["stag_health"], drawn["hare_reward"], np.floor(drawn["stag_reward"])], axis=1)
    assert_uniform(triples, [[a, b, c] for a in (2, 3, 4) for b in (0, 7) for c in (1, 2)])


def test_per_env_repeats_its_list_and_a_schedule_runs_through_its_values():
    tasks = {"agent_config": {"per_env": ROSTERS}, "stag_reward": {"schedule": [100, 20, 60]}}
    drawn = draws(tasks | {"stag_health": {"schedule": [1, 4]}, "hare_reward": {"schedule": [5]}}, count=5)
    assert drawn["agent_config"].can_hunt[:, 0].tolist() == [True, False, True, False, True]
    assert drawn["stag_reward"].tolist() == [100, 60, 20, 40, 60]
    assert drawn["stag_health"].tolist() == [1, 2, 2, 3, 4]
    assert drawn["hare_reward"].tolist() == [5] * 5


def test_all_tasks_share_the_largest_unit_and_the_critic_is_told_which_it_values():
    tasks = read_tasks(ENV, {"stag_reward": {"choice": [0, 10, 40]}, "hare_reward": {"uniform": [3, 3]}}, 6)
    assert largest_prize(ENV, tasks) == 40
    assert largest_prize(ENV, read_tasks(ENV, {"agent_config": {"choice": ROSTERS}}, 6)) == 300
    assert task_features(tasks, {"stag_reward": 10.0, "hare_reward": 3.0}).tolist() == [0, 0.25]


def test_tasks_come_back_from_json():
    tasks = read_tasks(
        ENV, {"agent_config": {"choice": ROSTERS}, "punish_cost": {"uniform": np.array([0, 0.1])}}, 6
    )
    chex.assert_trees_all_equal(
        read_tasks(ENV, json.loads(json.dumps(plain_tasks(tasks))), 6), tasks, strict=True
    )


def test_a_task_lasts_for_its_episode_and_rules_both_its_reset_and_its_turns():
    env = jsh.make(map=["a", "P"], num_agents=1, random_agent_spawning=False, max_turns=3, attack_cooldown=0)
    tasks = {"stag_probability": {"per_env": [0, 1]}, "hare_reward": {"uniform": [1, 100]}}
    learner = untrained(env, tasks=tasks, rollout_length=6)
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(jsh.Action.ATTACK, 9)
    steps = fresh_rollout(learner, 6).steps
    worth = steps.seen.shared.task["hare_reward"][:, 0].tolist()
    assert worth == [worth[0]] * 3 + [worth[3]] * 3 != [worth[0]] * 6
    assert steps.stats.outcome.mean_return[2::3].tolist() == [
        [worth[0], 0],
        [worth[3], 0],
    ]  # A lone hunter takes no stag.


def test_a_schedule_follows_training():
    env = jsh.make(map=["P"], num_agents=1, vision_radius=0)
    run = mappo.train(
        env, **BRIEF | {"total_steps": 128, "tasks": {"max_turns": {"schedule": [4, 4, 1, 1, 1]}}}
    )
    # An episode takes the value that holds when it starts, so the third update opens with a long one.
    assert [row["episodes"] for row in run.metrics] == [8, 8, 8, 32]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ({"height": {"choice": [5]}}, "height is not a swept parameter"),
        ({"stag_rewrd": {"choice": [5]}}, "did you mean 'stag_reward'"),
        ({"stag_reward": [1, 2]}, "must be a dict"),
        ({"stag_reward": {"normal": [1, 2]}}, "one of per_env, choice, uniform, schedule"),
        ({"stag_reward": {"choice": [1], "uniform": [1, 2]}}, "one of per_env"),
        ({"stag_reward": {"choice": []}}, "a list of values"),
        ({"stag_reward": {"uniform": [2, 1]}}, r"must be \[low, high\]"),
        ({"stag_health": {"schedule": [1, 0]}}, "stag_health must be"),
        ({"stag_reward": {"per_env": [1, 2, 3, 4]}}, "does not divide num_envs = 6"),
        ({"agent_config": {"schedule": ROSTERS}}, "use choice or per_env"),
    ],
)
def test_bad_tasks_are_named(tasks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_tasks(ENV, tasks, 6)


def test_the_recipe_for_cooperation_is_selfish_and_its_second_half_is_the_true_game():
    with with_config(train.flags, {"config": str(ROOT / "studies" / "cooperate.yaml")}) as settings:
        env = jsh.make(settings["env"])
        setup = make_experiment(
            MAPPO, env, {at: settings[at] for at in ("preset", "total_steps", "tasks")}
        ).setup
    assert (env.id, setup.reward, setup.total_steps) == ("StagHunt-Dilemma-v0", "own", 3_000_000)
    assert settings.keys() == {"env", "name", "preset", "total_steps", "tasks"}
    assert setup.tasks["stag_reward"].values[2:].tolist() == [env.params["stag_reward"]] * 3
