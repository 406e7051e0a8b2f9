"""A report names its game so that `make` can build it again."""

import importlib.metadata
import json

import pytest

import jaxstaghunt as jsh
from jaxstaghunt.analysis.provenance import game_of, in_words, provenance, shared_provenance


def test_each_game_is_listed_once_by_what_differs_from_its_id():
    usual, cheap = jsh.make("StagHunt-Pair-v0"), jsh.make("StagHunt-Pair-v0", stag_reward=12, hare_reward=3)
    games = [
        {"env": "StagHunt-Pair-v0", "params": {}},
        {"env": "StagHunt-Pair-v0", "params": {"stag_reward": 12}},
    ]
    entry = {"games": games, "seed": 7, "version": importlib.metadata.version("jaxstaghunt")}
    assert provenance([usual, cheap, usual], 7) == {"provenance": entry}
    assert shared_provenance(provenance([env], 7) for env in (usual, cheap, cheap)) == {"provenance": entry}
    assert list(map(in_words, games)) == ["StagHunt-Pair-v0", "StagHunt-Pair-v0 with stag_reward=12"]


@pytest.mark.parametrize(
    ("id", "params"),
    [
        ("StagHunt-v0", {"agent_config": [{}, {}, {}], "num_agents_to_spawn": 2}),
        ("StagHunt-v0", {"map": ["WWWW", "W1 W", "W  W", "WWWW"], "resource_respawn": "elsewhere"}),
        ("StagHunt-Groups-v0", {"observation": "tokens", "vision_radius": 5}),
        ("StagHunt-Teams-TeamObs-v0", {"observation": "onehot"}),
    ],
)
def test_the_game_can_be_made_again_from_the_report(id, params):
    env = jsh.make(id, **params)
    game = json.loads(json.dumps(game_of(env)))
    assert jsh.make(game["env"], **game["params"]).params == env.params


def test_a_rule_is_named_with_its_settings():
    game = game_of(jsh.make(rules=[jsh.rules.Commons(rate=0.25)]))
    assert in_words(json.loads(json.dumps(game))) == "StagHunt-v0 with rules=[Commons(rate=0.25)]"
