import dataclasses
import json
import shutil

import chex
import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt.observations.onehot import OneHot

BRIEF = {"num_envs": 3, "rollout_length": 4, "minibatches": 2, "total_steps": 24, "net_hidden_sizes": [8]}
GAME = {"map": ["P.1.", ".2.P"], "vision_radius": 1, "max_turns": 5}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "a run"
    return folder, mappo.train(jsh.make(**GAME), seed=3, out=folder, **BRIEF)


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
    assert sorted(path.name for path in folder.iterdir()) == ["metrics.jsonl", "run.json", "weights.npz"]
    assert (record["format_version"], record["env"], record["seed"]) == (1, "StagHunt-v0", 3)
    assert (record["params"]["map"], record["params"]["punish_cost"]) == (GAME["map"], 0.1)
    assert (record["hyperparameters"]["learning_rate"], record["versions"]["jax"]) == (0.002, jax.__version__)
    with np.load(folder / "weights.npz") as weights:
        assert weights["1/actor/output/kernel"].shape == (8, 9)


def test_a_run_is_never_overwritten(folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for out in (folder, folder / "run.json"):
        with pytest.raises(FileExistsError, match="never overwritten"):
            mappo.train(jsh.make(**GAME), out=out, **BRIEF)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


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
        ("run.json", edit('"vision_radius": 1', '"vision_radius": 2'), "does not fit the network"),
        ("metrics.jsonl", edit("}", ""), "metrics.jsonl, row 1 is damaged"),
        ("weights.npz", lambda path: path.unlink(), "its training has not finished"),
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


def test_an_encoder_of_the_users_own_is_recorded_by_name_only(tmp_path):
    env = jsh.make(map=GAME["map"], num_agents=1, observation=Mine(vision_radius=1))
    run = mappo.train(env, out=tmp_path, **BRIEF)
    with pytest.raises(ValueError, match="trained on the encoder Mine"):
        mappo.load(tmp_path)
    chex.assert_trees_all_equal(mappo.load(tmp_path, observation=env.encoder).policy, run.policy)


@dataclasses.dataclass(frozen=True)
class Poisoned(OneHot):
    def features(self, game, percept):
        return super().features(game, percept) * np.nan


def test_a_loss_that_is_not_finite_stops_the_run_and_saves_no_weights(tmp_path):
    with pytest.raises(FloatingPointError, match="diverged in update 1"):
        mappo.train(jsh.make(map=GAME["map"], num_agents=1, observation=Poisoned(1)), out=tmp_path, **BRIEF)
    assert not (tmp_path / "weights.npz").exists()
