"""A first study from the command line alone, with the user's own code."""

import json
import sys
from pathlib import Path

import pytest

import jaxstaghunt as jsh
from jaxstaghunt.cli import pictures
from jaxstaghunt.cli.settings import with_plugins
from jaxstaghunt.cli.training import train
from tests.toys import BRIEF_FLAGS

PLUGIN = """
import dataclasses
import flax.linen as nn
import jax.numpy as jnp
import jaxstaghunt as jsh

jsh.register("Mine-v0", num_agents=2)

def envious(turn, envy=0.5):
    return turn.reward - envy * (turn.reward.max() - turn.reward)

@dataclasses.dataclass(frozen=True)
class Compass(jsh.Encoder):
    reach: int = 4
    def observe(self, game, state):
        return state.position.clip(0, self.reach).astype(jnp.float32)
    def spec(self, game):
        return jsh.Spec((2,), jnp.float32, 0, self.reach)

def narrow(width):
    return nn.Dense(width)

def spinner(key, env, state, action=5):
    return jnp.full(env.num_agents, action)
"""


@pytest.fixture
def ask(command, monkeypatch):
    monkeypatch.setattr("jaxstaghunt.registry.REGISTRY", dict(sys.modules["jaxstaghunt.registry"].REGISTRY))
    Path("mine.py").write_text(PLUGIN)

    def ask(line):
        code, out, err = command(f"{line} --json")
        assert code == 0, err
        return json.loads(out)

    return ask


def test_fresh_warm_and_two_rewards_are_four_named_conditions(ask, command, monkeypatch):
    train = f"train {BRIEF_FLAGS} --no-pictures"
    for seed in (0, 1):
        ask(f"{train} --seed {seed} --name fresh --out fresh{seed}")
        ask(f"{train} --seed {seed} --name warm --init-from fresh{seed} --out warm{seed}")
        for envy in (1, 5):
            reward = f"--plugin mine.py --reward 'envious(envy={envy})'"
            ask(f"{train} --seed {seed} {reward} --out envy{envy}{seed}")
    folders = " ".join(f"{name}{seed}" for name in ("fresh", "warm", "envy1", "envy5") for seed in (0, 1))
    names = ["fresh", "warm", *(f"reward envious(envy={envy})" for envy in (1, 5))]

    report = ask(f"compare {folders} --metric hares --episodes 8 --out c.json")
    assert [(row["name"], row["seeds"]) for row in report["conditions"]] == [(name, 2) for name in names]
    assert [(row["name"], row["versus"]) for row in report["differences"]][:2] == [
        (names[1], "fresh"),
        (names[2], "fresh"),
    ]
    assert "envious(envy=5)" in command(f"compare {folders} --episodes 8")[1]
    figures = []
    monkeypatch.setattr(pictures, "as_image", lambda figure, suffix: figures.append(figure) or b"")
    ask(f"plot {folders}")
    ask("plot c.json")
    for labels in (figures[0].legends[0].texts, figures[1].axes[0].get_yticklabels()):
        assert [label.get_text() for label in labels] == names

    Path("envy50/weights.npz").unlink()
    assert "your own reward, envious(envy=5); give its --plugin" in command("train --resume envy50")[2]
    assert ask("train --resume envy50 --plugin mine.py --no-pictures")["steps"] == 96
    Path("mine.py").write_text(PLUGIN.replace("reward - envy", "reward + envy"))
    assert "whose code has changed since" in command("train --resume envy50 --plugin mine.py")[2]


def test_an_encoder_a_network_and_a_partner_come_back_through_the_plugin_alone(ask, command):
    own = "--observation 'Compass(reach=8)' --net-architecture 'narrow(3)'"
    own += """ --partners '{1: "spinner(action=7)"}'"""
    game = "--env Mine-v0 --height 5 --width 6 --max-turns 5 --total-steps 32 --num-envs 8 --rollout-length 4"
    (trained,) = ask(f"sweep --plugin mine.py {game} {own} --out s")["runs"]
    assert "your own observation, Compass(reach=8); give its --plugin" in command("evaluate s/run-000")[2]
    assert ask("sweep --resume s --plugin=mine.py")["runs"] == [trained]
    rows = ask("crossplay --plugin mine s spinner --episodes 8")["crossplay"]
    assert [row["partner"] for row in rows[:2]] == ["s/run-000", "spinner"]
    del sys.modules["mine"]


NAMESAKES = """
from random import random
import jaxstaghunt as jsh
from jaxstaghunt.rules import WanderingPrey

board = [1, 2]

class Commons(jsh.Rule):
    rate: float = 0.5

def prosocial(turn):
    return turn.reward

def team(turn):
    return turn.reward
"""


@pytest.mark.parametrize(
    ("name", "words", "expected"),
    [
        ("rules", ["Commons(rate=0.25)", "commons"], ["mine.Commons", "mine.Commons"]),
        ("rules", ["WanderingPrey(stag_chance=0)"], ["jaxstaghunt.rules.wandering_prey.WanderingPrey"]),
        ("reward", "prosocial", "mine.prosocial"),
        ("reward", "svo", "svo"),
        ("observation", "team", "team"),
        ("observation", "board", "board"),
    ],
)
def test_what_a_plugin_defines_goes_before_a_name_of_ours(tmp_path, name, words, expected):
    def in_words(value):
        if isinstance(value, list):
            return list(map(in_words, value))
        own = type(value) if isinstance(value, jsh.Rule) else value
        return value if isinstance(value, str) else f"{own.__module__}.{own.__name__}"

    (path := tmp_path / "mine.py").write_text(NAMESAKES)
    assert in_words(with_plugins(train.flags, {"plugin": [path], name: words})[name]) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --plugin nowhere.py", "plugin nowhere.py is neither a .py file nor"),
        ("train --plugin nowhere", "No module named 'nowhere'"),
        ("train --plugin random.py", "has the name of a library"),
        ("train --plugin", "--plugin: expected 1 argument"),
        ("train --plugin mine.py --reward envius", "reward: unknown name 'envius'; did you mean 'envious'"),
        ("train --plugin mine.py --observation envious", "observation must be an Encoder"),
        ("train --reward envious", "reward must be one of own, kind, all"),
        ("train --config c.yaml", "c.yaml, line 1: a config never imports code"),
    ],
)
def test_a_mistake_is_named(ask, command, line, message):
    Path("random.py").touch()
    Path("c.yaml").write_text("plugin: mine.py")
    code, _, err = command(line)
    assert (code, message in err) == (2, True), err
