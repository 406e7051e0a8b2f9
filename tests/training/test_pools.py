"""Pools of partners, and who plays a trained policy's seats in another game."""

import itertools
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from jax.tree_util import Partial
from scipy.stats import chisquare

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.training.setup import read_partners
from tests.scenes import ATTACK, KEY, NOOP, PUNISH, TURN_LEFT, TURN_RIGHT
from tests.toys import SMALL, fresh_rollout, untrained

ENV = jsh.make("StagHunt-Pair-v0", **SMALL)
STILL, RANDOM = PLAYERS["still"], PLAYERS["random"]
STATE = ENV.reset(KEY)[0]


def always(action, key, env, state):
    return jnp.full(env.num_agents, action)


def turning_left(env=ENV, **options):
    learner = untrained(env, **options)
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(TURN_LEFT, 9)
    return learner


def test_each_episode_draws_one_member_and_the_learner_learns_only_where_it_is_drawn():
    # The two functions are alike, and so are kept as one stack, though others are listed between them.
    pool = [Partial(always, TURN_RIGHT), "self", STILL, Partial(always, ATTACK), "self"]
    learner = turning_left(num_envs=200, partners={1: pool})
    steps = jax.device_get(fresh_rollout(learner, 10).steps)
    actions = steps.action[..., 1].reshape(2, 5, 200)
    assert (actions == actions[:, :1]).all()
    drawn, times = np.unique(actions[:, 0], return_counts=True)
    assert drawn.tolist() == [NOOP, TURN_LEFT, TURN_RIGHT, ATTACK]
    assert chisquare(times, [80, 160, 80, 80]).pvalue > 0.001
    assert (actions[0, 0] != actions[1, 0]).mean() == pytest.approx(0.72, abs=0.1)
    assert steps.active[..., 0].all()
    for counts in (steps.active, steps.spawned):
        assert np.array_equal(counts[..., 1], steps.action[..., 1] == TURN_LEFT)


class Counting(struct.PyTreeNode):
    """It stands for a network with a memory: its action tells who it is, and what it saw and remembered."""

    weights: jax.Array

    def initial_memory(self, env):
        return jnp.int32(0)

    def act(self, key, env, state, memory):
        return jnp.full(env.num_agents, (self.weights[0] + state.turn + memory) % 9), memory + self.weights[1]


@pytest.mark.parametrize(
    "drawn",
    [np.arange(40) % 8, np.full(40, 3), np.full(40, 2), np.repeat([6, 0], [25, 15])],
    ids=["even", "all the same", "none of the stack", "two crowds"],
)
def test_each_episode_gets_its_own_member_however_the_draws_fall(drawn):
    members = [Counting(np.int32([place, 10 + place])) for place in range(7)]
    pool = Pool.of([*members[:2], STILL, *members[3:]], learner_places=1)
    turns, rows = np.arange(40, dtype=np.int32), np.arange(240, dtype=np.int32).reshape(40, 6)

    def act(pool, drawn, turn, rows):
        memory = pool.initial_memory(ENV)
        memory = memory._replace(drawn=drawn, members=(rows, *memory.members[1:]))
        actions, memory = pool.act(KEY, ENV, STATE.replace(turn=turn), memory)
        return actions[0], memory.members[0]

    batch, each = jax.vmap(act, (None, 0, 0, 0)), (drawn.astype(np.int32), turns, rows)
    actions, kept = jax.jit(batch)(pool, *each)
    is_row = drawn[:, None] == [0, 1, 3, 4, 5, 6]
    wanted = np.where(is_row.any(axis=1), (drawn + turns + (rows * is_row).sum(axis=1)) % 9, NOOP)
    assert actions.tolist() == wanted.tolist()
    assert kept.tolist() == (rows + is_row * (10 + drawn[:, None])).tolist()

    twins = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), (pool, *each))  # As in a sweep.
    assert jax.jit(jax.vmap(batch))(*twins)[0].tolist() == [wanted.tolist()] * 2


def test_a_network_runs_for_few_more_episodes_than_drew_it():
    pool = Pool.of([Counting(np.int32([place, 0])) for place in range(64)])

    def act(key):
        return pool.act(key, ENV, STATE, pool.initial_memory(ENV))[0]

    program = jax.jit(jax.vmap(act)).lower(jax.random.split(KEY, 4096)).as_text()
    sizes = {int(size) for size in re.findall(r"remainder .* tensor<64x(\d+)xi32>", program)}
    assert sizes == {88}  # The mean is 64, and the standard deviation 7.9.


def test_members_come_back_in_their_order():
    members = [Counting(np.int32([0, 1])), STILL, Counting(np.int32([2, 3])), Counting(np.int32([4, 5, 6]))]
    chex.assert_trees_all_equal(Pool.of(members).members, members)


def test_probabilities_are_those_of_the_mixture_and_then_of_the_drawn_member():
    policy = turning_left(partners={1: [STILL, RANDOM, "self"]}).policy
    memory = policy.initial_memory(ENV)
    chances = np.exp(policy.log_probabilities(ENV, STATE, memory)[0][1])
    assert np.allclose(27 * chances[[NOOP, TURN_LEFT, PUNISH]], [10, 10, 1])
    for drawn, chance in enumerate([0, 1 / 9, 1]):
        memory.partners[1] = memory.partners[1]._replace(drawn=jnp.int32(drawn))
        assert np.exp(policy.log_probabilities(ENV, STATE, memory)[0][1, TURN_LEFT]) == pytest.approx(chance)


def test_a_seat_that_the_learner_sometimes_holds_needs_no_stand_in():
    policy = untrained(
        ENV, parameter_sharing="none", partners={0: ["self", STILL], 1: [STILL, "self"]}
    ).policy
    chex.assert_trees_all_equal(policy.without_partners().weights, policy.weights)


def test_a_list_of_one_is_that_player_and_a_run_is_its_policy():
    assert read_partners(ENV, {0: ["self"], 1: [STILL]}) == read_partners(ENV, {1: STILL})
    policy = untrained(ENV).policy
    assert read_partners(ENV, {1: mappo.Run(ENV, policy, [])})[1] is policy


def test_in_a_smaller_game_all_members_that_learnt_play_equally_often_and_never_beside_themselves():
    four = jsh.make("StagHunt-Village-v0", **SMALL)
    learner = untrained(four, net_neighbours=1, parameter_sharing="none", partners={2: STILL})
    habits = [TURN_LEFT, TURN_RIGHT, PUNISH, NOOP]
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(jnp.array(habits), 9)
    rows = analysis.events(ENV, learner.policy, episodes=300)
    actions = np.reshape([row["action"] for row in rows], (300, 5, 2))
    assert (actions == actions[:, :1]).all()
    pairs, times = np.unique(actions[:, 0], axis=0, return_counts=True)
    assert list(map(tuple, pairs)) == list(itertools.permutations(["NOOP", "TURN_LEFT", "TURN_RIGHT"], 2))
    assert chisquare(times).pvalue > 0.001


def test_in_a_larger_game_the_seats_of_a_group_that_never_learnt_get_weights_that_did():
    learner = untrained(ENV, net_neighbours=1, parameter_sharing="none", partners={1: STILL})
    learner.weights.actor["output"]["bias"] += 100 * jax.nn.one_hot(jnp.array([TURN_LEFT, PUNISH]), 9)
    four, policy = jsh.make("StagHunt-Village-v0", **SMALL), learner.policy
    actions, _ = policy.act(KEY, four, four.reset(KEY)[0], policy.initial_memory(four))
    assert actions.tolist() == [TURN_LEFT, NOOP, TURN_LEFT, TURN_LEFT]
