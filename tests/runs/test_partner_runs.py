"""Partners from run folders. A run keeps copies of them, and needs no other folder."""

import json
import shutil
from pathlib import Path

import chex
import jax
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.analysis.conditions import replicates, without_repeats
from jaxstaghunt.cli import main
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import FINAL, RunFolder
from tests.bandit import BRIEF, GAME, bandit
from tests.scenes import KEY, TURN_LEFT, TURN_RIGHT
from tests.toys import learning

ENV, OPTIONS = jsh.make(**GAME), BRIEF | {"total_steps": 90}
STATE = ENV.reset(KEY)[0]


@pytest.fixture(scope="module")
def parents(tmp_path_factory):
    """Two runs, of which one always turns left and the other right."""
    folder = tmp_path_factory.mktemp("parents")
    bandit.train(ENV, out=folder / "left", **OPTIONS)
    shutil.copytree(folder / "left", folder / "right")
    for name, action in (("left", TURN_LEFT), ("right", TURN_RIGHT)):
        arrays = weights.read(folder / name / FINAL)
        arrays["actor"][:, action] = 100
        weights.write(folder / name / FINAL, arrays)
    return folder


@pytest.fixture(autouse=True)
def here(parents, in_an_empty_folder_with_the_toy_learner):
    shutil.copytree(parents, ".", dirs_exist_ok=True)


def train(out, *pool):
    return bandit.train(ENV, out=out, partners={1: [*pool, "self"]}, checkpoint_every=64, **OPTIONS)


def remove(*folders):
    for folder in folders:
        shutil.rmtree(folder)


def test_a_run_loads_and_resumes_when_its_partners_folders_have_gone():
    train("run", "left", "right")
    straight = train("by paths", Path("left"), Path("right"))
    remove("left", "right", "run/checkpoints/96")
    Path("run/weights.npz").unlink()
    resumed = bandit.resume(shutil.move("run", "moved"))
    assert learning(resumed.metrics) == learning(straight.metrics)
    policy = jsh.load("moved").policy
    chex.assert_trees_all_equal(policy, straight.policy)
    act = jax.vmap(lambda key: policy.act(key, ENV, STATE, policy.initial_memory(ENV)))
    actions, memory = act(jax.random.split(KEY, 32))
    for drawn, action in enumerate([TURN_LEFT, TURN_RIGHT]):
        assert set(actions[memory.partners[1].drawn == drawn, 1].tolist()) == {action}


def test_a_condition_is_its_partners_weights_and_not_their_paths():
    shutil.copytree("left", "copy")
    for out, pool in {"a": ("left", "right"), "b": ("copy", "right"), "c": ("right", "right")}.items():
        train(out, *pool)
    with pytest.warns(UserWarning, match=r"left out: b \(repeat\)"):
        a, c = (run.name for run in without_repeats(replicates(["a", "b", "c"])))
    assert a != c
    assert a.startswith("partners left@")


def test_a_lost_copy_is_made_up_for_by_the_original_only_while_that_is_unchanged():
    train("run", "left", "right")
    remove("run/partners")
    assert isinstance(jsh.load("run").policy.partners[1], Pool)
    shutil.copy("right/weights.npz", "left")
    with pytest.raises(ValueError, match="left no longer holds the partner that run was trained with"):
        jsh.load("run").policy.initial_memory(ENV)
    remove("left")
    with pytest.raises(FileNotFoundError, match="run lacks its copy of a partner"):
        bandit.resume("run")


def test_a_runs_own_weights_play_without_its_partners():
    train("run", "left", "right")
    whole = jsh.load("run").policy.without_partners()
    remove("run/partners", "left")
    chex.assert_trees_all_equal(jsh.load("run").policy.without_partners(), whole)
    with pytest.raises(ValueError, match="run lacks its copy of a partner"):
        analysis.evaluate(ENV, jsh.load("run"), episodes=2)


def test_a_run_that_is_given_in_python_is_copied_like_its_folder():
    kept = weights.read(Path("right", FINAL))
    weights.write(RunFolder(Path("left"), steps=32).weights_file(), kept)
    straight = train("run", jsh.load("left"), jsh.load("left", steps=32))
    train("of_folders", "left", "right")
    ours, theirs = (json.loads(Path(each, "run.json").read_text()) for each in ("run", "of_folders"))
    digests = [
        [entry["digest"] for entry in each["hyperparameters"]["partners"]["1"][:2]] for each in (ours, theirs)
    ]
    assert digests[0] == digests[1]
    assert json.loads(Path("run/partners", digests[0][1], "run.json").read_text())["steps"] == 32
    with pytest.raises(ValueError, match="lists a run with other weights"):
        bandit.resume("run", partners={1: [jsh.load("right"), None, "self"]})
    remove("left", "right", "run/checkpoints/96")
    Path("run/weights.npz").unlink()
    chex.assert_trees_all_equal(bandit.resume("run").policy, straight.policy)


def test_a_sweep_makes_a_lost_member_again_without_the_originals_and_refuses_other_partners():
    def sweep(*pool):
        bandit.sweep(ENV, {}, out="sweep", partners={1: [*pool, "self"]}, **OPTIONS)

    sweep("left", "right")
    with pytest.raises(FileExistsError, match=r"its partners\[1\]\[0\] is left@\w+, not right@"):
        sweep("right", "right")
    first = jsh.load("sweep/run-000").policy
    remove("left", "right", "sweep/run-000")
    assert main(["sweep", "--resume", "sweep", "--json"]) == 0
    chex.assert_trees_all_equal(jsh.load(shutil.move("sweep/run-000", "alone")).policy, first)


def test_a_run_beside_kept_weights_and_a_sweep_resumes_without_them():
    bandit.sweep(ENV, {}, seeds=[0, 1], out="sweep", keep_weights_every=32, **OPTIONS)
    straight, copies = train("run", "sweep/run-000@32", "sweep@64"), Path("run/partners")
    entries = RunFolder(Path("run")).record.partners[1][:3]
    assert [Path(each["run"]).name for each in entries] == ["run-000@32", "run-000@64", "run-001@64"]
    assert [RunFolder(copies / each["digest"]).record.steps for each in entries] == [32, 64, 64]
    for gone in (copies, "sweep"):  # Lost copies are made again from the weights that were named.
        remove(gone, "run/checkpoints/96")
        Path("run/weights.npz").unlink()
        chex.assert_trees_all_equal(bandit.resume("run").policy, straight.policy)
    as_it_was_given = {1: ["sweep/run-000@32", "sweep@64", "self"]}
    chex.assert_trees_all_equal(jsh.load("run", partners=as_it_was_given).policy, straight.policy)


def test_a_partner_keeps_its_own_encoder():
    env = jsh.make(**GAME, rotate_view=True)
    policy, _ = jax.eval_shape(lambda: bandit.learn(env, KEY, partners={1: "left"}, **OPTIONS))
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
            {"map": ["PPP"], "num_agents": 3, "agent_config": [{}] * 3},
            "left cannot play this game: .*net_neighbours",
        ),
    ],
)
def test_bad_partners_are_named_before_anything_is_written(partners, game, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        bandit.train(jsh.make(**GAME | game), out="run", partners=partners, **OPTIONS)
    assert not Path("run").exists()
