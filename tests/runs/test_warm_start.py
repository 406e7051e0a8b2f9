"""A warm start begins with its parent's policy, or is refused. Parents here have made-up weights."""

import dataclasses
import warnings
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import custom
from jaxstaghunt.custom.learner import CUSTOM
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import PRETRAINED, PRETRAINED_GAME, parent_of
from jaxstaghunt.runs.plan import make_plan
from jaxstaghunt.runs.warm_start import warm_starts
from tests.runs.folders import made_up

GAME = {"height": 5, "width": 6}
CONSTANTS = {"gain": 1.0}


@pytest.fixture(autouse=True)
def no_estimate_of_memory(monkeypatch):
    """It is most of the cost of a plan."""
    monkeypatch.setattr("jaxstaghunt.runs.plan.refuse_too_big", lambda *_: None)


def planned(kind, game, options):
    return make_plan(kind, jsh.make("StagHunt-Pair-v0", **GAME | game), 0, options)


def make_parent(folder, kind=MAPPO, game=(), **options):
    made_up(folder, planned(kind, dict(game), options | {"total_steps": 1}))


def inherited(parent, kind=MAPPO, game=(), **options):
    """For each group of the new run, the parent's group that it takes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "init_from: the critic")
        (found,) = warm_starts([planned(kind, dict(game), options | {"init_from": parent})])
    return [int(rows.max()) for rows in next(iter(weights.of_part("actor", found.arrays).values()))]


@pytest.mark.parametrize(
    ("kind", "both", "game", "options", "setting"),
    [
        (MAPPO, {}, {}, {"net_turn_view": False, "epochs": 5}, "net_turn_view is false, not true"),
        (MAPPO, {}, {}, {"net_dtype": "bfloat16"}, "net_dtype is bfloat16, not float32"),
        (MAPPO, {}, {"hidden_identity": ["id"]}, {}, r"hidden_identity is \[id\], not \[\]"),
        (IQN, {"observation": "individual"}, {"view": "minigrid"}, {}, "view is minigrid, not centered"),
    ],
)
def test_the_setting_that_makes_another_policy_is_named(tmp_path, kind, both, game, options, setting):
    make_parent(tmp_path, kind, both | game, **options)
    with pytest.raises(ValueError, match=f"another policy here, since its {setting}; give"):
        inherited(tmp_path, kind, both)


def test_the_game_and_whatever_only_bears_on_learning_may_differ(tmp_path):
    make_parent(tmp_path, game={"hidden_identity": ["id", "kind"]})
    game = {"hidden_identity": ["kind", "id"], "height": 7, "stag_reward": 3}
    assert inherited(tmp_path, MAPPO, game, epochs=5, critic="local", learning_rate=0.1) == [0]


def test_a_seat_that_partners_always_held_leaves_nothing_to_inherit(tmp_path):
    options = {"net_neighbours": 1, "parameter_sharing": "none"}
    three = {"num_agents": 3, "num_agents_to_spawn": 3}
    make_parent(tmp_path, game=three, partners={0: "random", 2: ["random", "self"]}, **options)
    assert inherited(tmp_path, game=three, init_agents=[0], **options) == [1, 1, 2]
    assert inherited(tmp_path, game={"num_agents": 4}, **options) == [1, 1, 2, 1]


@dataclasses.dataclass(frozen=True)
class Linear(custom.Learner):
    temperature: float = 1.0
    rate: float = 0.1

    def initial_weights(self, key, observation_size):
        return jnp.zeros((observation_size, 9))

    def logits(self, weights, observation):
        return CONSTANTS["gain"] * observation @ weights / self.temperature

    def update(self, key, weights, batch):
        return weights * (1 - self.rate)


@dataclasses.dataclass(frozen=True)
class Idle(Linear):
    def update(self, key, weights, batch):
        return weights


def test_a_users_learner_may_learn_otherwise_but_not_act_otherwise(tmp_path, monkeypatch):
    make_parent(tmp_path, CUSTOM, learner=Linear())
    assert inherited(tmp_path, CUSTOM, {"height": 7}, learner=Idle(rate=0.5)) == [0]
    with pytest.raises(ValueError, match=r"its learner is Linear\(.*, not Linear\(.*temperature=2"):
        inherited(tmp_path, CUSTOM, learner=Linear(temperature=2.0))
    monkeypatch.setitem(CONSTANTS, "gain", -1.0)
    with pytest.raises(ValueError, match=r"its learner .*Linear"):
        inherited(tmp_path, CUSTOM, learner=Linear())


@dataclasses.dataclass(frozen=True)
class Mine(OneHot):
    pass


class Layer(nn.Module):
    activation: str = "relu"

    @nn.compact
    def __call__(self, inputs):
        return getattr(jax.nn, self.activation)(nn.Dense(4)(inputs))


def test_a_users_encoder_and_network_must_compute_what_they_did(tmp_path):
    make_parent(tmp_path, game={"observation": Mine()}, net_architecture=Layer())
    assert inherited(tmp_path, game={"observation": Mine(), "width": 9}, net_architecture=Layer()) == [0]
    with pytest.raises(ValueError, match=r"its observation is Mine.*rotate_view=true"):
        inherited(tmp_path, game={"observation": Mine(rotate_view=True)}, net_architecture=Layer())
    with pytest.raises(ValueError, match=r"its net_architecture is Layer.*tanh"):
        inherited(tmp_path, game={"observation": Mine()}, net_architecture=Layer("tanh"))


def test_a_pretrained_player_is_a_parent_and_stays_so_beside_a_later_folder_of_its_name():
    shipped = PRETRAINED["cooperator-v0"]
    options = {
        "init_from": "cooperator-v0",
        "net_neighbours": shipped.record.hyperparameters["net_neighbours"],
    }
    plan = make_plan(MAPPO, jsh.make(PRETRAINED_GAME), 0, options)
    with pytest.warns(UserWarning, match="the critic of cooperator-v0 was not kept"):
        (found,) = warm_starts([plan])
    assert weights.digest(found.arrays) == weights.digest(shipped.weights()[0])
    make_parent("cooperator-v0")
    assert parent_of(plan.record.replace(origin=found.origin)) == shipped
    assert planned(MAPPO, {}, options).parent.path == Path("cooperator-v0")
