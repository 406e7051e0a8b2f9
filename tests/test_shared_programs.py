"""`jit` reuses a program where tree structures are equal, so they must differ wherever the code does."""

import jax
import jax.numpy as jnp
import pytest
from flax import struct

import jaxstaghunt as jsh
from jaxstaghunt import policies
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import as_policy
from jaxstaghunt.runs.user_code import describe
from tests.scenes import KEY
from tests.toys import SMALL


class Rain(jsh.Rule):
    rate: float = 0.5
    period: int = 3


class Snow(Rain):
    pass


class Forward(struct.PyTreeNode):
    weight: float = 1.0

    def initial_memory(self, env):
        return None

    def act(self, key, env, state, memory):
        return jnp.full(env.num_agents, self.action()), memory

    def log_probabilities(self, env, state, memory):
        return jnp.log(jax.nn.one_hot(self.act(KEY, env, state, memory)[0], 9)), memory

    def action(self):
        return 1


class Backward(Forward):
    def action(self):
        return 2


class Holding(struct.PyTreeNode):
    inner: Forward

    def __call__(self, key, env, state):
        return self.inner.act(key, env, state, None)[0]


def as_remembered(key, observation, action_mask, memory):
    return jnp.full(len(action_mask), memory.action()), memory


FORMS = {
    "a policy": lambda player: player,
    "inside a function": Holding,
    "a memory": lambda player: policies.from_observations(as_remembered, player),
    "seated": lambda player: policies.seated([player, "still"]),
}


def test_only_rules_of_one_class_and_one_setting_share_a_program():
    rain, heavy, seldom, snow = (
        jax.tree.structure(jsh.make(rules=[rule])) for rule in (Rain(), Rain(0.9), Rain(period=4), Snow())
    )
    assert (rain == heavy, rain == seldom, rain == snow) == (True, False, False)


def test_a_rules_leaves_have_the_names_of_its_fields():
    assert named_leaves(Snow(0.25, 7)) == {"rate": 0.25}
    assert jax.tree.map(lambda rate: 2 * rate, Snow(0.25, 7)) == Snow(0.5, 7)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_only_players_of_one_class_share_a_program(form):
    forward, heavier, backward = (
        jax.tree.structure(as_policy(form(player))) for player in (Forward(), Forward(2.0), Backward())
    )
    assert (forward == heavier, forward == backward) == (True, False)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_players_record_is_of_the_users_own_object(form):
    player = form(Backward())
    assert describe(as_policy(player)) == describe(player)
    assert "Backward" in str(describe(player))


def test_seated_players_of_two_classes_each_keep_their_actions_and_probabilities():
    env, table = jsh.make("StagHunt-Pair-v0", **SMALL), policies.seated([Forward(), Backward()])
    state, memory = env.reset(KEY)[0], table.initial_memory(env)
    assert table.act(KEY, env, state, memory)[0].tolist() == [1, 2]
    assert table.log_probabilities(env, state, memory)[0].argmax(axis=1).tolist() == [1, 2]
