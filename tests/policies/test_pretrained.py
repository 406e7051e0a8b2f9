"""Pretrained players go wherever a name goes."""

import json

import jax
import pytest
import yaml

import jaxstaghunt as jsh
from jaxstaghunt import policies
from jaxstaghunt.analysis.suites.scenarios import BUILT_IN
from jaxstaghunt.cli import main, training
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.runs.folder import PRETRAINED
from jaxstaghunt.runs.plan import make_plan
from tests.runs.folders import made_up

SHIPPED = [
    *(each.path for each in PRETRAINED.values()),
    *(path.parent for path in BUILT_IN["dilemma-v0"].parent.glob("*/run.json")),
]
CONFIGS = [config for folder in SHIPPED for config in sorted(folder.glob("*.yaml"))]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: f"{config.parent.name}-{config.stem}")
def test_the_configs_beside_a_player_give_the_runs_that_it_came_from(config, monkeypatch, tmp_path):
    def intercept(*arguments):
        raise LookupError(make_plan(*arguments).record)

    monkeypatch.setattr(training, "make_plan", intercept)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LookupError) as call:
        main(["train", "--config", str(config)])
    planned, stored = call.value.args[0], json.loads(config.with_name("run.json").read_text())
    stored = stored["origin"] if config.stem == "start" else stored
    settings = stored["params"] | stored["hyperparameters"] | {"learner": stored["learner"]}
    assert json.loads(json.dumps(planned.settings)).items() >= settings.items()
    assert planned.seed == stored["seed"] == yaml.safe_load(config.read_text())["seed"]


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
    made_up(
        tmp_path / "run",
        make_plan(MAPPO, env, 0, brief | {"partners": {1: ["cooperator-v0", "defector-v0"]}}),
    )
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    assert record["hyperparameters"]["partners"] == {"1": ["cooperator-v0", "defector-v0"]}
    assert len(jsh.load(tmp_path / "run").policy.partners[1].members) == 2
