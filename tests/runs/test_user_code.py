"""Two objects of the user's own that differ are never taken for the same, and equal ones always are."""

import dataclasses
import json
import types
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rich.style import Style

import jaxstaghunt as jsh
from jaxstaghunt import policies
from jaxstaghunt._core.tracing import short_digest
from jaxstaghunt.acting.interface import as_policy
from jaxstaghunt.policies import from_observations
from jaxstaghunt.runs import user_code
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.user_code import Match, brief, describe, match
from tests.manual import ROOT

PLUGIN = """
import dataclasses, functools
from os import system
import flax.linen as nn
from jaxstaghunt.observations.onehot import OneHot

SCALE = 2

def gap(turn):
    return SCALE * turn.reward

def envious(turn, envy=0.5):
    return turn.reward - envy * gap(turn)

def shared(weight):
    rest = 1 - weight
    return lambda turn: rest * turn.reward

def scaled(by):
    def reward(turn):
        return by * turn.reward
    return reward

@dataclasses.dataclass(frozen=True)
class Compass(OneHot):
    reach: int = 4
    kinds: tuple = ()
    STEP = 1

    def features(self, game, percept):
        return percept * self.reach

class Patient:
    def __init__(self, turns=3):
        self.turns = turns
    def initial_memory(self, env):
        return 0
    def act(self, key, env, state, memory):
        return state.facing * 0, memory

mild = functools.partial(envious, envy=0.1)
cell = nn.LSTMCell(4)
"""


def written(folder, *edit, name="mine"):
    (path := folder / f"{name}.py").write_text(PLUGIN.replace(*edit) if edit else PLUGIN)
    return Plugins(path)


def stored(own):
    return json.loads(json.dumps(describe(own), allow_nan=False))


def envious(turn, envy=0.5):
    return envy * turn.reward


def times(factor):
    return lambda turn: factor * turn.reward


@dataclasses.dataclass(frozen=True)
class Weighted:
    weight: object

    def __call__(self, turn):
        return self.weight * turn.reward


class Counting:
    def __init__(self, limit):
        self.limit, self.me = limit, self

    def initial_memory(self, env):
        return 0

    def act(self, key, env, state, memory):
        return state.facing, memory + self.limit


MAKERS = {
    "a partial": lambda value: partial(envious, envy=value),
    "a positional partial": lambda value: partial(envious, value),
    "a closure": times,
    "a jitted closure": lambda value: jax.jit(times(value)),
    "a closure of a closure": lambda value: times(times(value)),
    "a default": lambda value: lambda turn, envy=value: envy,
    "a dataclass": Weighted,
    "a bound method": lambda value: Weighted(value).__call__,
    "an array": lambda value: times(np.arange(5000) == 2500 + value),
    "a JAX array": lambda value: Weighted(jnp.full(3, value)),
    "a key": lambda value: times(jax.random.key(value)),
    "a long list": lambda value: times([0] * 5000 + [value]),
    "a namespace": lambda value: times(types.SimpleNamespace(envy=np.arange(5000) == 2500 + value)),
    "an object of another package": lambda value: times(Style(bold=value == 1)),
    "a dict and a set": lambda value: times({(1, 2): {value, "a"}}),
    "NaN": lambda value: times((float("nan"), value)),
    "a flax module": lambda value: nn.Sequential((nn.Dense(3, use_bias=value == 1), nn.tanh)),
    "an activation": lambda value: nn.Sequential((nn.Dense(3), nn.relu if value == 1 else nn.gelu)),
    "an initialiser": lambda value: nn.Dense(3, kernel_init=nn.initializers.normal(value)),
    "a policy that holds itself": lambda value: as_policy(Counting(value)),
    "a policy of observations": lambda value: from_observations(envious, initial_memory=value),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_setting_tells_two_objects_apart(kind):
    one, again, other = (stored(MAKERS[kind](value)) for value in (1, 1, 5))
    assert (one == again, match(one, other)) == (True, Match.OTHER)


def test_a_game_and_a_trained_policy_that_an_object_holds_are_described_as_stored_records_have_them():
    run = jsh.load(ROOT / "tests" / "data" / "format_1" / "iqn")
    held = [run.env, run, policies.player("cooperator-v0")]
    assert [short_digest(json.dumps(stored(times(each))["settings"])) for each in held] == [
        "cce67842802f9dac",
        "367f1834dde75ada",
        "eb4f20e23b81d6c6",
    ]


def test_a_lineup_is_described_under_the_name_that_stored_records_know():
    assert stored(policies.seated(["still"]))["custom"] == "jaxstaghunt.policies.seating.Seating"


def test_a_record_is_the_qualified_name_and_the_settings():
    record = stored(partial(envious, envy=5))
    assert (record["custom"], record["settings"]) == (f"{__name__}.envious", {"envy": 5})
    assert (brief(record), brief(stored(nn.Dense(3)))) == ("envious(envy=5)", "Dense(features=3)")


@pytest.mark.parametrize(
    ("name", "edit", "expected"),
    [
        ("envious", ("def gap", "# A comment.\n\ndef gap"), Match.SAME),
        ("envious", ("envy=0.5", "envy=0.6"), Match.OTHER),
        ("envious", ("reward - envy", "reward + envy"), Match.EDITED),
        ("envious", ("SCALE * turn", "SCALE + turn"), Match.EDITED),
        ("envious", ("SCALE = 2", "SCALE = 3"), Match.EDITED),
        ("gap", ("SCALE = 2", "SCALE = 3"), Match.OTHER),
        ("Compass", ("reach: int = 4", "reach: int = 8"), Match.OTHER),
        ("Compass", ("STEP = 1", "STEP = 2"), Match.OTHER),
        ("Compass", ("percept * self", "percept + self"), Match.EDITED),
        ("Compass", ("SCALE = 2", "SCALE = 3"), Match.SAME),
    ],
)
def test_an_edit_is_seen_if_the_object_depends_on_it(tmp_path, name, edit, expected):
    before = stored(written(tmp_path).get(name))
    assert match(before, stored(written(tmp_path, *edit, name="renamed").get(name))) is expected


def test_what_is_read_through_a_module_of_the_users_counts():
    def reward_with(envy):
        settings = types.ModuleType("settings")
        settings.ENVY = envy
        exec("def reward(turn): return settings.ENVY * turn.reward", names := {"settings": settings})
        return stored(names["reward"])

    assert (reward_with(1)["settings"], match(reward_with(1), reward_with(2))) == (
        {"settings.ENVY": 1},
        Match.OTHER,
    )


def test_code_from_another_python_and_a_bare_name_cannot_be_compared(monkeypatch):
    now = stored(envious)
    assert [match({"custom": name}, now) for name in ("envious", "other")] == [Match.UNKNOWN, Match.OTHER]
    monkeypatch.setattr(user_code, "PYTHON", "4.0")
    assert match(now, stored(envious)) is Match.UNKNOWN


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("envious", "envious(envy=0.5)"),
        ("mine.envious(envy=5)", "envious(envy=5)"),
        ("mine:mild", "envious(envy=0.1)"),
        ("scaled(2)", "reward(by=2)"),
        ("Compass", "Compass(STEP=1, reach=4, kinds=[])"),
        (
            "Compass(reach=8, kinds=['A'], vision_radius=1)",
            "Compass(STEP=1, reach=8, kinds=[A], vision_radius=1)",
        ),
        ("Patient(5)", "Patient(turns=5)"),
        ("cell", "LSTMCell(features=4)"),
    ],
)
def test_words_name_an_object_and_its_record_finds_it_again(tmp_path, words, expected):
    record = stored(written(tmp_path).get(words))
    assert sorted(brief(record)) == sorted(expected)
    assert stored(written(tmp_path).recorded_as(record)) == record


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("envius", "did you mean 'envious'"),
        ("envious(greed=1)", "envious: got an unexpected keyword argument 'greed'"),
        ("envious(envy=SCALE)", "write plain values"),
        ("envious(envy=1", "write plain values"),
        ("envious(1)(2)", "write plain values"),
        ("system('true')", "only a class or a function that a plugin defines"),
    ],
)
def test_bad_words_are_refused(tmp_path, words, message):
    with pytest.raises((ValueError, TypeError), match=message):
        written(tmp_path).get(words)
