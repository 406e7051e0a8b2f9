"""Run folders: what they hold, and what can be loaded from them."""

import dataclasses
import json
import shutil

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.policies import random_policy
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loop import find_start
from jaxstaghunt.runs.plan import make_plan, stored_plan
from jaxstaghunt.runs.warm_start import warm_starts
from tests import bandit as toy
from tests.runs.folders import made_up
from tests.scenes import pick
from tests.toys import FULL, FULL_GAME, learning

ENV, OPTIONS = jsh.make(**FULL_GAME), FULL | {"total_steps": 90}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "a run"
    return folder, mappo.train(ENV, seed=3, out=folder, keep_weights_every=40, tensorboard=True, **OPTIONS)


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "moved")


def test_a_run_comes_back_whole_from_a_moved_folder(trained, folder):
    run, loaded = trained[1], mappo.load(folder)
    chex.assert_trees_all_equal((loaded.env, loaded.policy), (run.env, run.policy), strict=True)
    assert loaded.metrics == run.metrics


def test_a_run_opens_where_its_id_is_not_registered(trained, folder):
    edit("StagHunt-v0", "Theirs-v0")(folder / "run.json")
    env = mappo.load(folder).env
    assert (env.id, env.params) == ("Theirs-v0", trained[1].env.params)


def test_the_format(folder):
    record = json.loads((folder / "run.json").read_text())
    names = sorted(path.name for path in folder.glob("[!.]*"))
    assert names == [
        "checkpoints",
        "earlier_weights",
        "metrics.jsonl",
        "run.json",
        "tensorboard",
        "weights.npz",
    ]
    assert " ".join(record) == (
        "format_version learner env params hyperparameters seed name init_from saving origin "
        "versions device devices_found"
    )
    assert (record["format_version"], record["env"], record["seed"]) == (1, "StagHunt-v0", 3)
    assert (record["params"]["heal_delay"], record["params"]["punish_cost"]) == (3, 0.1)
    assert (record["hyperparameters"]["learning_rate"], record["versions"]["jax"]) == (0.002, jax.__version__)
    with np.load(folder / "weights.npz") as weights:
        assert weights["actor/output/kernel"].shape == (2, 8, 9)


def test_tensorboard_gets_every_row(trained):
    from tensorboardX.proto.event_pb2 import Event

    (path,), entropies = (trained[0] / "tensorboard").iterdir(), {}
    data = path.read_bytes()
    while data:  # A record is its length, a checksum, the event, and a checksum.
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        if [value.tag for value in event.summary.value] == ["entropy"]:
            entropies[event.step] = event.summary.value[0].simple_value
    assert entropies == pytest.approx({row["steps"]: row["entropy"] for row in trained[1].metrics})


def test_earlier_weights_are_kept_at_whole_updates(trained, folder):
    earlier = mappo.load(folder, steps=64)
    assert earlier.metrics == trained[1].metrics[:2]
    assert (earlier.policy.weights.actor["bias"] != trained[1].policy.weights.actor["bias"]).any()
    with pytest.raises(ValueError, match=r"kept no weights at 40 steps.*\[64\]"):
        mappo.load(folder, steps=40)


def test_an_unfinished_run_loads_from_its_checkpoint_with_a_warning(trained, folder):
    (folder / "weights.npz").unlink()
    with pytest.warns(UserWarning, match="has not finished training; these are its weights at 96 steps"):
        chex.assert_trees_all_equal(mappo.load(folder).policy, trained[1].policy)
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(FileNotFoundError, match="has no weights yet"):
        mappo.load(folder)


def test_a_run_is_never_overwritten(folder):
    shutil.rmtree(folder / "checkpoints")  # A finished run does not need them.
    before = {path: path.read_bytes() for path in folder.glob("[!.]*.*")}
    for out in (folder, folder / "run.json", folder / "earlier_weights"):
        with pytest.raises(FileExistsError, match="never overwritten"):
            mappo.train(ENV, out=out, **OPTIONS)
    mappo.resume(folder)
    assert {path: path.read_bytes() for path in folder.glob("[!.]*.*")} == before


def spoil(name, value):
    def damage(path):
        arrays = dict(np.load(path))
        arrays[name][0, 0] = value
        np.savez(path, **arrays)

    return damage


def edit(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda path: path.unlink(), "is not a run folder"),
        (
            "run.json",
            edit('"format_version": 1', '"format_version": 2'),
            "format_version 2; this jaxstaghunt reads 1",
        ),
        ("run.json", edit("{", ""), "run.json is damaged"),
        ("run.json", edit('"params"', '"x"'), "lacks 'params'"),
        (
            "run.json",
            edit('"vision_radius": 1', '"vision_radius": 2'),
            "does not fit the run's configuration",
        ),
        ("weights.npz", spoil("actor/bias", np.nan), "actor/bias holds NaN"),
        ("weights.npz", spoil("critic/bias", np.inf), "critic/bias holds NaN or infinity"),
        ("weights.npz", lambda path: path.write_bytes(path.read_bytes()[:500]), "weights.npz is damaged"),
        ("weights.npz", lambda path: path.write_bytes(b""), "weights.npz is damaged"),
        (
            "weights.npz",
            lambda path: np.savez(path, pickled=np.array([{}])),
            "not an archive of plain arrays",
        ),
    ],
)
def test_damage_is_named(folder, name, damage, message):
    damage(folder / name)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        mappo.load(folder)


@dataclasses.dataclass(frozen=True)
class Mine(OneHot):
    pass


def thrifty(turn):
    return turn.reward - turn.events.costs


def test_objects_of_the_users_own_must_be_given_back_as_they_were(tmp_path):
    own = {"net_architecture": nn.Dense(4), "partners": {1: random_policy}}
    env = jsh.make(map=["P.1.", ".2.P"], num_agents=2, observation=Mine(vision_radius=1))
    folder = made_up(tmp_path, make_plan(MAPPO, env, 0, own | {"reward": thrifty, "total_steps": 1}))
    assert folder.record.params["map"] == ["P.1.", ".2.P"]
    own["observation"] = env.encoder
    for missing, name in {
        "observation": r"Mine\(vision_radius=1\)",
        "net_architecture": r"Dense\(features=4\)",
        "partners": "random_policy",
    }.items():
        with pytest.raises(
            ValueError, match=f"your own {missing}.*, {name}; .* in Python, pass it as {missing}="
        ):
            mappo.load(tmp_path, **own | {missing: None}).policy.initial_memory(env)
    assert mappo.load(tmp_path, **own).policy.encoder == env.encoder
    for other in (OneHot(vision_radius=1), Mine(vision_radius=1, rotate_view=True)):
        with pytest.raises(ValueError, match=r"trained with the observation Mine\(vision_radius=1\), not "):
            mappo.load(tmp_path, **own | {"observation": other})
    with pytest.raises(ValueError, match=r"no partners\[0\] of your own"):
        mappo.load(tmp_path, **own | {"partners": dict.fromkeys((0, 1), random_policy)})


def test_a_reward_and_a_partner_of_the_users_own_are_given_back_to_resume(tmp_path):
    own = {"partners": {1: random_policy}}
    run = toy.bandit.train(jsh.make(**toy.GAME), out=tmp_path, reward=thrifty, **toy.BRIEF | own)
    chex.assert_trees_all_equal(jsh.load(tmp_path, **own).policy.weights, run.policy.weights)
    (tmp_path / "weights.npz").unlink()
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(ValueError, match="your own reward, thrifty"):
        toy.bandit.resume(tmp_path, **own)
    assert learning(toy.bandit.resume(tmp_path, **own, reward=thrifty).metrics) == learning(run.metrics)


class TestInitFrom:
    FROZEN = OPTIONS | {"learning_rate": 0}

    def test_the_new_run_starts_from_the_weights_and_then_needs_no_other_folder(
        self, trained, folder, tmp_path
    ):
        mappo.train(ENV, init_from=folder, out=tmp_path / "new", **self.FROZEN)
        for path in (folder, tmp_path / "new" / "checkpoints"):
            shutil.rmtree(path)
        (tmp_path / "new" / "weights.npz").unlink()
        parent, run = trained[1].policy.weights, RunFolder(tmp_path / "new")
        first = find_start(stored_plan(run, run.record, None), run).training.learners.weights
        chex.assert_trees_all_equal(first, parent)
        chex.assert_trees_all_equal(mappo.resume(run.path).policy.weights.actor, parent.actor)

    def test_separate_learners_get_copies_and_a_critic_that_does_not_fit_starts_afresh(self, trained):
        options = OPTIONS | {"init_from": trained[0], "parameter_sharing": "none"}
        with pytest.warns(UserWarning, match="the critic .* does not fit, at critic/global/kernel"):
            (start,) = warm_starts([make_plan(MAPPO, jsh.make(**FULL_GAME | {"width": 7}), 0, options)])
        expected = {"actor": pick(trained[1].policy.weights.actor, np.array([0, 0, 1]))}
        chex.assert_trees_all_equal(start.arrays, named_leaves(expected))

    @pytest.mark.parametrize(
        ("params", "options", "message"),
        [
            ({"vision_radius": 2}, {}, "its vision_radius is 1, not 2"),
            ({"observation": "tokens"}, {}, "its observation is onehot, not tokens"),
            ({"num_agents": 2}, {}, "has 3 agents, and this game 2"),
            ({}, {"parameter_sharing": "all"}, "had separate ones"),
        ],
    )
    def test_weights_that_do_not_fit_are_refused(self, trained, tmp_path, params, options, message):
        with pytest.raises(ValueError, match=message):
            mappo.train(
                jsh.make(**FULL_GAME | params), init_from=trained[0], out=tmp_path, **OPTIONS | options
            )
        assert not list(tmp_path.iterdir())
