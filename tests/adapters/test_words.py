"""Adapters take the command's words, and a Gymnasium spec comes back from JSON."""

import collections
import json

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import jaxstaghunt as jsh
from jaxstaghunt import policies, registry
from jaxstaghunt.adapters import pettingzoo
from jaxstaghunt.adapters.gymnasium import SeatEnv
from jaxstaghunt.adapters.jaxmarl import StagHunt
from jaxstaghunt.observations import OneHot
from tests.manual import ROOT
from tests.scenes import NOOP, TURN_LEFT
from tests.toys import FULL_GAME

ROW = {"map": ["PPP"], "num_agents": 3, "num_agents_to_spawn": 3, "vision_radius": 0}
PLUGIN = """
import dataclasses
import jax.numpy as jnp
import jaxstaghunt as jsh
from jaxstaghunt.observations import OneHot

class Calm(jsh.Rule):
    strength: float = 0.5

@dataclasses.dataclass(frozen=True)
class Mine(OneHot):
    pass

def always(key, env, state, action=5):
    return jnp.full(env.num_agents, action)
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)
    return ["mine.py"]


def again(env):
    return gymnasium.make(EnvSpec.from_json(env.spec.to_json())).unwrapped


def test_every_adapter_takes_words_for_rules_and_encoders(plugins):
    words = {"rules": ["commons(0.25)", "Calm(strength=2)"], "observation": "Mine(1)", "plugins": plugins}
    for env in (SeatEnv(**words).jax_env, pettingzoo.parallel_env(**words).jax_env, StagHunt(**words)._env):
        assert (env.rules[0].rate, env.rules[1].strength, env.encoder.vision_radius) == (0.25, 2, 1)


def test_each_seat_draws_from_a_pool_for_each_episode(plugins):
    pool = ["still", "always"]
    env, drawn = SeatEnv(partners=pool, seat=1, plugins=plugins, **ROW), collections.Counter()
    for seed in range(40):
        env.reset(seed=seed)
        (actions,) = {(env.step(NOOP), tuple(env.jax_state.last_action.tolist()))[1] for _ in range(3)}
        drawn[actions] += 1
    assert drawn.keys() == {(left, NOOP, right) for left in (NOOP, TURN_LEFT) for right in (NOOP, TURN_LEFT)}


def test_a_plugins_players_come_back_seat_by_seat_in_another_directory(plugins, monkeypatch):
    partners = {0: "always(action=6)", 2: ["always"]}
    env = gymnasium.make("StagHunt-v0", partners=partners, seat=1, plugins=plugins, **ROW)
    monkeypatch.chdir(ROOT)
    (env := again(env)).reset(seed=0)
    env.step(NOOP)
    assert env.jax_state.last_action.tolist() == [6, 0, 5]


def test_a_run_folder_is_a_partner_and_comes_back(monkeypatch):
    monkeypatch.chdir(ROOT / "tests" / "data" / "format_1")
    env, weights = gymnasium.make("StagHunt-v0", partners="iqn", **FULL_GAME), jsh.load("iqn").policy.weights
    monkeypatch.chdir(ROOT)
    (partners,) = again(env)._seat.guest.lineup.policies.values()
    assert jax.tree.all(jax.tree.map(np.array_equal, partners.weights, weights))


def test_shipped_objects_are_stored_as_words(monkeypatch):
    rules = [jsh.rules.Commons(rate=0.1), jsh.rules.WanderingPrey(hare_chance=0)]
    options = {"rules": rules, "partners": policies.player("still"), "stag_reward": np.float32(0.1)}
    env = gymnasium.make("StagHunt-v0", **options)
    stored = json.loads(env.spec.to_json())["kwargs"]
    assert (stored["rules"][0], stored["partners"]) == ("Commons(rate=0.1)", "still")
    assert again(env).jax_env.params == env.unwrapped.jax_env.params

    envs = gymnasium.make_vec("StagHunt-v0", 2, autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP)
    assert gymnasium.make_vec(EnvSpec.from_json(envs.spec.to_json())).metadata == envs.metadata

    monkeypatch.setitem(gymnasium.registry, "Regrows-v0", gymnasium.spec("StagHunt-v0"))
    jsh.register("Regrows-v0", rules=rules)
    env = gymnasium.make("Regrows-v0")
    del registry.REGISTRY["Regrows-v0"]  # As in another process.
    assert again(env).jax_env.params["rules"] == env.unwrapped.jax_env.params["rules"]
    del registry.REGISTRY["Regrows-v0"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("partners", lambda: policies.seated(["still"] * 3)),
        ("observation", OneHot),
        ("game", jsh.make),
    ],
)
def test_any_other_object_is_refused_when_stored_but_serves_in_this_process(name, value):
    env = gymnasium.make("StagHunt-v0", **{name: value()})
    with pytest.raises(TypeError, match=f"{name} holds an object that could not come back from JSON"):
        env.spec.to_json()
    assert gymnasium.make(env.spec).observation_space == env.observation_space


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partners": ["random", "self"]}, "here self is none"),
        ({"partners": []}, "at least one player"),
        ({"partners": {0: "random"}}, "seat 0, which is your learner's"),
        ({"partners": "rondom"}, "did you mean 'random'"),
        ({"rules": "Calm"}, "Calm is not Commons"),
        ({"mask_key": "legal"}, "mask_key must be one of action_mask, mask"),
    ],
)
def test_bad_words_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SeatEnv(**options)
