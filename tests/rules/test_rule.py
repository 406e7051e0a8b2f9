"""A game with rules of the user's own is an ordinary `Env`."""

import json
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies, rule
from jaxstaghunt._core.dice import dice_of
from jaxstaghunt.acting.turns import Guest
from jaxstaghunt.adapters import pettingzoo
from jaxstaghunt.game.state import no_events
from jaxstaghunt.rules import Commons
from tests.rules.examples import Tax, Wage
from tests.scenes import ATTACK, KEY, Scene, random_play
from tests.toys import SMALL


class Harmless(jsh.Rule):
    def after_turn(self, key, env, state, events):
        return env.edit(state, grid=state.grid, position=state.position)


class Lottery(jsh.Rule):
    def after_turn(self, key, env, state, events):
        return env.edit(
            state, pending_reward=state.pending_reward + jax.random.uniform(key, (env.num_agents,))
        )


class Curfew(jsh.Rule):
    hour: int = 2

    def after_reset(self, key, env, state):
        return env.edit(state, hares=state.hares + 7)

    def after_turn(self, key, env, state, events):
        return env.edit(state, length=jnp.where(state.turn >= self.hour, state.turn, state.length))


def small(*rules, **params):
    return jsh.make("StagHunt-Pair-v0", rules=rules, **SMALL | params)


def test_rules_act_in_order_on_what_is_pending_and_the_last_turn_pays_it():
    scene = Scene(">2<", rules=[Wage(4), Tax(0.5)], max_turns=2).play(ATTACK)
    assert (scene.reward, scene.state.pending_reward.tolist()) == ([1.5, 0, 0], [2, 2.75, 0])
    assert (scene.play().reward, scene.state.pending_reward.tolist()) == ([4, 4.75, 0], [0, 0, 0])
    assert scene.snapshot["memory"] == {"Tax/taken": [4, 4.75, 0], "Tax/turns": 2}


def test_a_rule_that_does_nothing_changes_no_episode():
    chex.assert_trees_all_equal(*(random_play(small(*rules), KEY, 12) for rules in ([], [Harmless()])))


def test_a_rules_key_is_new_each_turn_and_does_not_depend_on_other_rules():
    def prizes(*rules):
        scene = Scene(">>>", rules=rules)
        after_turn = jax.jit(
            lambda key: rule.after_turn(scene.env, dice_of(key), scene.state, no_events(scene.env.game))
        )
        return np.asarray(after_turn(KEY).pending_reward)

    once = prizes(Lottery())
    np.testing.assert_array_equal(once, prizes(Harmless(), Lottery()))
    assert not np.allclose(prizes(Lottery(), Lottery()), 2 * once)
    scene = Scene(">>>", rules=[Lottery()])
    assert len(np.unique([scene.play().state.pending_reward for _ in range(4)])) == 12


def test_every_reset_lets_the_rules_act_and_a_rule_can_end_an_episode():
    env = small(Curfew(), Tax())
    batch = jsh.VectorEnv(env, 2)
    states, _ = batch.reset(KEY)
    for _ in range(2):
        states, timesteps = batch.step(KEY, states, jnp.zeros((2, 2), int))
    assert (timesteps.truncated.tolist(), states.hares.tolist()) == ([True, True], [[7, 7]] * 2)
    assert [each.memory["Tax"]["turns"].tolist() for each in (timesteps.last_state, states)] == [
        [2, 2],
        [0, 0],
    ]
    assert policies.rollout(env, "still").states.turn.tolist() == [0, 1, 2]
    assert [row["turn"] for row in analysis.events(env, "still", episodes=2)] == [1, 1, 2, 2] * 2


def test_numbers_are_swept_in_one_trace_and_clipped_when_traced():
    env, traces = small(Wage(), Tax()), []

    @jax.jit
    def paid(env):
        traces.append(env)
        return env.step(KEY, env.reset(KEY)[0], jnp.zeros(2, int))[0].pending_reward[0]

    envs = (
        env,
        env.replace(rules=[Wage(8), Tax(0)]),
        env.replace(**{"wage.amount": 6}),
        small(Wage(2), Tax(1)),
    )
    assert ([paid(each) for each in envs], len(traces)) == ([0.5, 8, 3, 0], 1)
    rates = jax.vmap(lambda rate: env.replace(rules=[Wage(), Tax(rate)]).rules[1].rate)(
        jnp.array([-1.0, 3.0])
    )
    assert rates.tolist() == [0, 1]


def test_params_snapshots_and_copies_keep_the_rules_and_their_memory():
    scene = Scene(">2<", rules=[Wage(4), Tax(0.5)]).play(ATTACK)
    env = jsh.make(scene.env.id, **scene.env.params)
    assert (
        env.params["rules"]
        == pickle.loads(pickle.dumps(env)).compact().params["rules"]
        == [Wage(4), Tax(0.5)]
    )
    chex.assert_trees_all_equal(
        env.from_dict(json.loads(json.dumps(scene.snapshot))), scene.state, strict=True
    )
    with pytest.raises(ValueError, match=r"snapshot\.memory has 'Tax/t.*', which no rule of this game keeps"):
        Scene(">").env.from_dict(scene.snapshot)
    with pytest.raises(ValueError, match="a game with other rules"):
        env.step(KEY, Scene(">").state, [0, 0, 0])


def test_adapters_matches_and_guests_play_the_rules():
    env = small(Wage(4), Tax(0.5))
    zoo = pettingzoo.parallel_env(env)
    zoo.reset(seed=0)
    assert [zoo.step(dict.fromkeys(zoo.agents, 0))[1]["agent_0"] for _ in range(2)] == [0, 2]
    assert analysis.crossplay(env, {"still": "still"}, episodes=8)[0]["mean_return"] == 10
    guest = Guest.seated(env, policies.player("still"), 0)
    assert guest.step(guest.reset(KEY)[0], 0)[0].state.pending_reward.tolist() == [2, 2]


class Forgetful(jsh.Rule):
    def after_turn(self, key, env, state, events):
        env.edit(state, hares=state.hares + 1)


class Hoarding(Tax):
    def after_turn(self, key, env, state, events):
        return self.remember(state, {"taken": jnp.zeros(5), "turns": 0})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: jsh.make(rules=Wage()), "rules must be a list of jsh.Rule objects"),
        (lambda: small(Wage), r"rules\[0\] must be an object of a subclass of jsh.Rule"),
        (lambda: small(Commons(rate=2)), "Commons.rate must be a number from 0 to 1, not 2"),
        (lambda: small(Curfew({1})), "Curfew.hour must be hashable"),
        (lambda: small(Tax(), Tax()), "rules has Tax twice"),
        (lambda: small(Curfew()).replace(rules=[Curfew(3)]), "rules may change only in their float fields"),
        (lambda: small().replace(**{"Tax.rate": 0}), "the game has no rule with one"),
        (lambda: small(Tax()).replace(**{"Tax.rat": 0}), "did you mean 'Tax.rate'"),
        (lambda: small(Wage(), Wage()).replace(**{"Wage.amount": 0}), "is a field of several rules"),
        (
            lambda: random_play(small(Forgetful()), KEY, 1),
            "Forgetful.after_turn must return the state, not None",
        ),
        (
            lambda: random_play(small(Hoarding()), KEY, 1),
            r"the memory of Hoarding must have shape \(2,\), not",
        ),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
