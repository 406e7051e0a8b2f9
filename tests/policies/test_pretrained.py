"""Pretrained players go wherever a name goes, and a new name takes no user's away."""

import json
import shutil
from pathlib import Path

import jax
import pytest
import yaml

import jaxstaghunt as jsh
from jaxstaghunt import mappo, policies
from jaxstaghunt.analysis.players import found
from jaxstaghunt.analysis.suites.reading import BUILT_IN
from jaxstaghunt.cli import main, train
from jaxstaghunt.cli.plugins import with_plugins
from jaxstaghunt.policies.pretrained import FOLDERS
from jaxstaghunt.runs import partner_runs, records
from jaxstaghunt.runs.plans import make_plan
from jaxstaghunt.runs.plugins import Plugins

SHIPPED = [*FOLDERS.values(), *(path.parent for path in BUILT_IN["dilemma-v0"].parent.glob("*/run.json"))]


@pytest.mark.parametrize("folder", SHIPPED, ids=lambda folder: folder.name)
def test_the_config_beside_a_player_gives_the_run_that_it_came_from(folder, monkeypatch, tmp_path):
    def intercept(*arguments):
        raise LookupError(make_plan(*arguments).record)

    monkeypatch.setattr(train, "make_plan", intercept)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LookupError) as call:
        main(["train", "--config", str(folder / "train.yaml")])
    planned, stored = (
        json.loads(json.dumps(call.value.args[0])),
        json.loads((folder / "run.json").read_text()),
    )
    assert records.settings_of(planned).items() >= records.settings_of(stored).items()
    assert planned["seed"] == stored["seed"] == yaml.safe_load((folder / "train.yaml").read_text())["seed"]


@pytest.mark.parametrize("id", ["StagHunt-v0", "StagHunt-Village-v0", "StagHunt-Teams-TeamObs-v0"])
def test_it_fits_any_roster_and_brings_its_encoder(id):
    def act(env):
        policy = policies.player("generalist-v0")
        return policy.act(
            jax.random.key(0), env, env.reset(jax.random.key(0))[0], policy.initial_memory(env)
        )[0]

    env = jsh.make(id)
    assert jax.eval_shape(act, env).shape == (env.num_agents,)


def test_it_is_filmed_in_its_own_game_with_no_training(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["render", "cooperator-v0", "--tile", "8", "--json"]) == 0
    returns = json.loads(capsys.readouterr().out)["returns"]
    assert (len(returns), 40 < min(returns) <= max(returns) < 200) == (2, True)


def test_as_a_partner_it_is_stored_by_its_name(tmp_path):
    env = jsh.make("StagHunt-Dilemma-v0", height=5, width=5, observation="individual", max_turns=4)
    brief = {"num_envs": 2, "rollout_length": 4, "total_steps": 8, "minibatches": 1, "net_hidden_sizes": [4]}
    mappo.train(env, out=tmp_path / "run", partners={1: ["cooperator-v0", "defector-v0"]}, **brief)
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    assert record["hyperparameters"]["partners"] == {"1": ["cooperator-v0", "defector-v0"]}
    assert len(jsh.load(tmp_path / "run").policy.partners[1].members) == 2


def test_a_users_plugin_or_folder_goes_before_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("from jaxstaghunt.policies import random_policy\ngrim = still = random_policy")
    plugins, expected = Plugins(["mine.py"]), [policies.random_policy] * 2 + ["late_defector"]
    assert [found(name, plugins) for name in ("grim", "still", "late_defector")] == expected
    given = {"plugin": ["mine.py"], "partners": {1: ["grim", "still", "late_defector"]}}
    assert with_plugins(train.FLAGS, given)["partners"] == {1: expected}
    for name in ("grim", "still"):
        shutil.copytree(FOLDERS["defector-v0"], name)
    seats, runs = partner_runs.found(jsh.make("StagHunt-Pair-v0"), {1: ["grim", "still"]}, Plugins())
    assert (seats, len(runs)) == ({1: runs}, 2)
