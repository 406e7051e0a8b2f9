"""The two promises: released names keep working, and what a release stored still opens."""

import json
import shutil

import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from docs.surface import surface
from jaxstaghunt import custom, mappo
from jaxstaghunt.cli import main
from tests.manual import ROOT
from tests.released_learner import Habit
from tests.replays import replay

DATA = ROOT / "tests" / "data"
TRAJECTORIES = {
    case["id"]: case for case in map(json.loads, (DATA / "trajectories.jsonl").read_text().splitlines())
}


def test_every_promised_name_argument_and_flag_exists_and_nothing_else_is_public():
    promised, present = json.loads((DATA / "promised.json").read_text()), surface()
    gone = {name: set(parts) - set(present.get(name, [])) for name, parts in promised.items()}
    assert not promised.keys() - present.keys(), "a released name has gone"
    assert not any(gone.values()), "a released argument, member or flag has gone"
    assert present == promised, "if this addition is to be kept for good, add it to promised.json"


@pytest.mark.parametrize("id", jsh.registered_ids())
def test_an_id_has_its_released_rules_and_a_key_gives_its_released_episode(id):
    stored = TRAJECTORIES[id]
    assert jsh.make(id).params.items() >= stored["params"].items()
    played = replay(id, stored["actions"])
    assert (played["first"], played["last"]) == (stored["first"], stored["last"])
    for name in ("rewards", "observation_sums"):
        assert np.allclose(played[name], stored[name], rtol=0, atol=0.011)


def test_a_snapshot_of_format_1_opens_whole():
    stored = json.loads((DATA / "format_1" / "snapshot.json").read_text())
    env = jsh.make(**stored["params"])
    assert env.to_dict(env.from_dict(stored["snapshot"])) == stored["snapshot"]


@pytest.fixture
def sweep(tmp_path):
    return shutil.copytree(DATA / "format_1" / "sweep", tmp_path / "sweep")


def test_a_run_of_format_1_opens_and_resumes_to_the_weights_that_it_ended_with(sweep):
    folder = sweep / "run-000"
    ended, earlier = mappo.load(folder), mappo.load(folder, steps=256)
    assert (len(ended.metrics), len(earlier.metrics), ended.env.params["heal_delay"]) == (10, 8, 3)
    (folder / "weights.npz").unlink()
    shutil.rmtree(folder / "checkpoints" / "320")
    updates = []
    resumed = mappo.resume(folder, on_update=lambda row: updates.append(row["update"]))
    assert updates == [9, 10]

    def distance(run):
        gaps = jax.tree.map(
            lambda one, other: np.abs(one - other).max(), run.policy.weights.actor, ended.policy.weights.actor
        )
        return max(jax.tree.leaves(gaps))

    assert distance(resumed) < 1e-5 < 1e-4 < distance(earlier)


def test_a_run_of_a_users_learner_of_format_1_opens_and_resumes_to_its_weights(tmp_path):
    folder = shutil.copytree(DATA / "format_1" / "custom", tmp_path / "run")
    ended = jsh.load(folder, learner=Habit()).policy.weights.actor
    (folder / "weights.npz").unlink()
    shutil.rmtree(folder / "checkpoints" / "320")
    updates = []
    resumed = custom.resume(folder, learner=Habit(), on_update=lambda row: updates.append(row["update"]))
    assert updates == [9, 10]
    assert np.abs(ended).max() > 0.01
    np.testing.assert_allclose(resumed.policy.weights.actor, ended, atol=1e-6)


def test_a_sweep_of_format_1_opens_and_its_policy_plays_as_it_did(sweep, capsys):
    stored = (sweep / "results.csv").read_text().splitlines()[1].split(",")
    assert main(["sweep", "--resume", str(sweep), "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["runs"]
    assert [row[name] for name in ("mean_return", "stags", "hares")] == pytest.approx(
        list(map(float, stored[-3:])), rel=0.01
    )


def test_a_newer_format_is_refused_by_name(sweep):
    record = sweep / "run-000" / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    with pytest.raises(
        ValueError, match=r"run\.json has format_version 2; this jaxstaghunt reads 1, so upgrade"
    ):
        mappo.load(record.parent)
