"""Pools of partners, and partners from run folders."""

import itertools
import json
import shutil
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.stats import chisquare

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo
from jaxstaghunt.acting.lineup import Pool
from jaxstaghunt.analysis.conditions import members
from jaxstaghunt.cli import main
from jaxstaghunt.runs import weights
from jaxstaghunt.training.setup import read_partners
from tests.scenes import ATTACK, KEY, NOOP, PUNISH, TURN_LEFT, TURN_RIGHT
from tests.toys import BRIEF, SMALL, fresh_rollout, learning, untrained

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)
STATE = ENV.reset(KEY)[0]


def always(action, key, env, state):
    return jnp.full(env.num_agents, action)


def turning_left(env=ENV, **options):
    learner = untrained(env, **options)
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(TURN_LEFT, 9)
    return learner


def test_each_episode_draws_one_member_and_the_learner_learns_only_where_it_is_drawn():
    # The two functions are alike, and so run under one `vmap`, though others are listed between them.
    pool = [Partial(always, TURN_RIGHT), "self", "still", Partial(always, ATTACK), "self"]
    learner = turning_left(num_envs=200, partners={1: pool})
    steps = jax.device_get(fresh_rollout(learner, 10).steps)
    actions = steps.action[..., 1].reshape(2, 5, 200)
    assert (actions == actions[:, :1]).all()
    drawn, times = np.unique(actions[:, 0], return_counts=True)
    assert drawn.tolist() == [NOOP, TURN_LEFT, TURN_RIGHT, ATTACK]
    assert chisquare(times, [80, 160, 80, 80]).pvalue > 0.001
    assert (actions[0, 0] != actions[1, 0]).mean() == pytest.approx(0.72, abs=0.1)
    assert steps.active[..., 0].all()
    for counts in (steps.active, steps.spawned):
        assert np.array_equal(counts[..., 1], steps.action[..., 1] == TURN_LEFT)


def test_probabilities_are_those_of_the_mixture_and_then_of_the_drawn_member():
    policy = turning_left(partners={1: ["still", "random", "self"]}).policy
    memory = policy.initial_memory(ENV)
    chances = np.exp(policy.log_probabilities(ENV, STATE, memory)[0][1])
    assert np.allclose(27 * chances[[NOOP, TURN_LEFT, PUNISH]], [10, 10, 1])
    for drawn, chance in enumerate([0, 1 / 9, 1]):
        memory.partners[1] = memory.partners[1]._replace(drawn=jnp.int32(drawn))
        assert np.exp(policy.log_probabilities(ENV, STATE, memory)[0][1, TURN_LEFT]) == pytest.approx(chance)


def test_a_seat_that_the_learner_sometimes_holds_needs_no_stand_in():
    policy = untrained(
        ENV, parameter_sharing="none", partners={0: ["self", "still"], 1: ["still", "self"]}
    ).policy
    chex.assert_trees_all_equal(policy.without_partners().weights, policy.weights)


def test_a_list_of_one_is_that_player_and_a_run_is_its_policy():
    assert read_partners(ENV, {0: ["self"], 1: ["still"]}) == read_partners(ENV, {1: "still"})
    policy = untrained(ENV).policy
    assert read_partners(ENV, {1: mappo.Run(ENV, policy, [])})[1] is policy


@pytest.fixture(scope="module")
def parents(tmp_path_factory):
    """Two runs, of which one always turns left and the other right."""
    folder = tmp_path_factory.mktemp("parents")
    mappo.train(ENV, out=folder / "left", **BRIEF)
    shutil.copytree(folder / "left", folder / "right")
    for name, action in (("left", TURN_LEFT), ("right", TURN_RIGHT)):
        arrays = weights.read(folder / name / weights.FINAL)
        arrays["actor/output/bias"][:, action] = 100
        weights.write(folder / name / weights.FINAL, arrays)
    return folder


@pytest.fixture
def here(parents, tmp_path, monkeypatch):
    shutil.copytree(parents, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxstaghunt.cli.train._report", lambda *_: None)
    monkeypatch.setattr("jaxstaghunt.runs.sweeps._result", lambda *_: {"status": "finished"})


def train(out, *pool):
    return mappo.train(ENV, out=out, partners={1: [*pool, "self"]}, checkpoint_every=64, **BRIEF)


def remove(*folders):
    for folder in folders:
        shutil.rmtree(folder)


def test_a_run_from_the_command_loads_and_resumes_when_its_partners_folders_have_gone(here):
    Path("config.json").write_text(json.dumps(SMALL | BRIEF | {"env": ENV.id, "checkpoint_every": 64}))
    assert (
        main(["train", "--config", "config.json", "--out", "run", "--partners", "{1: [left, right, self]}"])
        == 0
    )
    straight = train("library", "left", Path("right"))
    remove("left", "right", "run/checkpoints/96")
    Path("run/weights.npz").unlink()
    resumed = mappo.resume(shutil.move("run", "moved"))
    assert learning(resumed.metrics) == learning(straight.metrics)
    policy = jsh.load("moved").policy
    chex.assert_trees_all_equal(policy, straight.policy)
    act = jax.vmap(lambda key: policy.act(key, ENV, STATE, policy.initial_memory(ENV)))
    actions, memory = act(jax.random.split(KEY, 32))
    for drawn, action in enumerate([TURN_LEFT, TURN_RIGHT]):
        assert set(actions[memory.partners[1].drawn == drawn, 1].tolist()) == {action}


def test_a_condition_is_its_partners_weights_and_not_their_paths(here):
    shutil.copytree("left", "copy")
    for out, pool in {"a": ("left", "right"), "b": ("copy", "right"), "c": ("right", "right")}.items():
        train(out, *pool)
    with pytest.warns(UserWarning, match=r"left out: b \(repeat\)"):
        a, c = (member.name for member in members(["a", "b", "c"]))
    assert a != c
    assert a.startswith("partners {1: [left@")


def test_a_lost_copy_is_made_up_for_by_the_original_only_while_that_is_unchanged(here):
    train("run", "left", "right")
    remove("run/partners")
    assert isinstance(jsh.load("run").policy.partners[1], Pool)
    shutil.copy("right/weights.npz", "left")
    with pytest.raises(ValueError, match="left no longer holds the partner that run was trained with"):
        jsh.load("run").policy.initial_memory(ENV)
    remove("left")
    with pytest.raises(FileNotFoundError, match="run lacks its copy of a partner"):
        mappo.resume("run")


def test_a_runs_own_weights_play_without_its_partners(here):
    train("run", "left", "right")
    whole = jsh.load("run").policy.without_partners()
    remove("run/partners", "left")
    chex.assert_trees_all_equal(jsh.load("run").policy.without_partners(), whole)
    with pytest.raises(ValueError, match="run lacks its copy of a partner"):
        analysis.evaluate(ENV, jsh.load("run"), episodes=2)


def test_a_run_that_is_given_in_python_is_copied_like_its_folder(here):
    kept = weights.read(Path("right", weights.FINAL))
    weights.write(weights.kept_path(Path("left"), 32), kept)
    straight = train("run", jsh.load("left"), jsh.load("left", steps=32))
    train("of_folders", "left", "right")
    ours, theirs = (json.loads(Path(each, "run.json").read_text()) for each in ("run", "of_folders"))
    digests = [
        [entry["digest"] for entry in each["hyperparameters"]["partners"]["1"][:2]] for each in (ours, theirs)
    ]
    assert digests[0] == digests[1]
    assert json.loads(Path("run/partners", digests[0][1], "run.json").read_text())["steps"] == 32
    with pytest.raises(ValueError, match="lists a run with other weights"):
        mappo.resume("run", partners={1: [jsh.load("right"), None, "self"]})
    remove("left", "right", "run/checkpoints/96")
    Path("run/weights.npz").unlink()
    chex.assert_trees_all_equal(mappo.resume("run").policy, straight.policy)


def test_in_a_smaller_game_all_members_that_learnt_play_equally_often_and_never_beside_themselves():
    four = jsh.make("StagHunt-Village-v0", **SMALL)
    learner = untrained(four, net_neighbours=1, parameter_sharing="none", partners={2: "still"})
    habits = [TURN_LEFT, TURN_RIGHT, PUNISH, NOOP]
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(jnp.array(habits), 9)
    rows = analysis.events(ENV, learner.policy, episodes=300)
    actions = np.reshape([row["action"] for row in rows], (300, 5, 2))
    assert (actions == actions[:, :1]).all()
    pairs, times = np.unique(actions[:, 0], axis=0, return_counts=True)
    assert list(map(tuple, pairs)) == list(itertools.permutations(["NOOP", "TURN_LEFT", "TURN_RIGHT"], 2))
    assert chisquare(times).pvalue > 0.001


def test_in_a_larger_game_the_seats_of_a_group_that_never_learnt_get_weights_that_did():
    learner = untrained(ENV, net_neighbours=1, parameter_sharing="none", partners={1: "still"})
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(jnp.array([TURN_LEFT, PUNISH]), 9)
    four, policy = jsh.make("StagHunt-Village-v0", **SMALL), learner.policy
    actions, _ = policy.act(KEY, four, four.reset(KEY)[0], policy.initial_memory(four))
    assert actions.tolist() == [TURN_LEFT, NOOP, TURN_LEFT, TURN_LEFT]


def test_a_sweep_makes_a_lost_member_again_without_the_originals_and_refuses_other_partners(here):
    def sweep(*pool):
        mappo.sweep(ENV, {}, out="sweep", partners={1: [*pool, "self"]}, **BRIEF)

    sweep("left", "right")
    with pytest.raises(FileExistsError, match=r"its partners\[1\]\[0\] is left@\w+, not right@"):
        sweep("right", "right")
    first = jsh.load("sweep/run-000").policy
    remove("left", "right", "sweep/run-000")
    assert main(["sweep", "--resume", "sweep", "--json"]) == 0
    chex.assert_trees_all_equal(jsh.load(shutil.move("sweep/run-000", "alone")).policy, first)


def test_a_partner_keeps_its_own_encoder(here):
    env = jsh.make("StagHunt-Pair-v0", **SMALL, rotate_view=True)
    policy, _ = jax.eval_shape(lambda: mappo.learn(env, KEY, partners={1: "left"}, **BRIEF))
    assert (policy.partners[1].encoder, policy.partners[1].keeps_encoder) == (ENV.encoder, True)


@pytest.mark.parametrize(
    ("partners", "game", "message"),
    [
        ({1: []}, {}, r"partners\[1\] must list at least one player"),
        ({1: ["self", "hare_huntr"]}, {}, "did you mean 'hare_hunter'"),
        ({1: "runs/none"}, {}, "runs/none is not a run folder"),
        ({0: "still", 1: ["left", "still"]}, {}, "nobody would learn"),
        (
            {1: "left"},
            {"num_agents": 3, "agent_config": [{}] * 3},
            "left cannot play this game: .*net_neighbours",
        ),
    ],
)
def test_bad_partners_are_named_before_anything_is_written(here, partners, game, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        mappo.train(jsh.make("StagHunt-Pair-v0", **SMALL | game), out="run", partners=partners, **BRIEF)
    assert not Path("run").exists()
