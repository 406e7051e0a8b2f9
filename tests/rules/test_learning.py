"""Learners in games whose rules offer choices, tell things and make rounds."""

import dataclasses
import json
import signal
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, custom, iqn, mappo, policies
from jaxstaghunt.rules import Gifts, Talk
from jaxstaghunt.runs.players import pool
from jaxstaghunt.runs.plugins import NO_PLUGINS
from tests.rules import examples
from tests.rules.examples import Flag, Habit
from tests.scenes import KEY, SOCIAL
from tests.toys import BRIEF, SMALL, untrained

pytestmark = pytest.mark.usefixtures("brief_results")


class Quiz(jsh.Rule):
    """Each turn tells a number, and pays for choosing it. Nobody is on the grid, so no move counts."""

    choices, has_rounds = 3, True

    def initial_memory(self, env, state):
        return jnp.zeros(env.num_agents, jnp.int32)

    def after_reset(self, key, env, state):
        return env.new_round(key, state, jnp.zeros(env.num_agents, bool))

    def after_turn(self, key, env, state, events):
        state = env.edit(state, last_reward=1.0 * (self.chosen(state) == self.recall(state)))
        return self.remember(state, jax.random.randint(key, (env.num_agents,), 0, 3))

    def choice_mask(self, env, state):
        return jnp.ones((env.num_agents, 3), bool)

    def observe(self, env, state):
        return jax.nn.one_hot(self.recall(state), 3)


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (mappo, {"minibatches": 2, "learning_rate": 0.02}),
        (iqn, {"batch_size": 32, "n_step": 1, "learning_rate": 0.01}),
    ],
    ids=["mappo", "iqn"],
)
def test_a_learner_answers_what_it_is_told_even_while_it_waits(learner, options, training_seed):
    env = jsh.make(rules=[Quiz()], num_agents=1, stag_reward=1, hare_reward=1, **SMALL)
    sizes = {"num_envs": 16, "rollout_length": 5, "total_steps": 8000, "net_hidden_sizes": (16,)}
    run = learner.train(env, seed=training_seed, discount=0.1, **sizes | options)
    assert run.metrics[0]["mean_return"] < 3.5
    assert run.metrics[-1]["mean_return"] > 4.5


@pytest.mark.parametrize(
    ("learner", "observation", "options"),
    [
        (mappo, "tokens", {"net_architecture": "gru", "auxiliary": "partner_action", "minibatches": 2}),
        (mappo, "board", {"net_architecture": "convolutional", "net_neighbours": 1, "death_masking": True}),
        (iqn, "team", {"num_frames": 2, "batch_size": 4}),
    ],
)
def test_what_is_told_reaches_the_networks_through_any_encoder_in_any_of_jaxs_modes(
    learner, observation, options
):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.enable_x64():
        env = jsh.make(height=5, width=6, observation=observation, rules=list(SOCIAL))
        learn = partial(learner.learn, env, num_envs=2, rollout_length=4, total_steps=8, **options)
        actor = jax.eval_shape(learn, KEY)[0].weights.actor
    assert actor["told"]["kernel"].shape[1] == 14 * options.get("num_frames", 1)


def test_a_run_with_all_four_rules_and_a_pool_resumes_to_the_bit_and_is_scored(tmp_path):
    game = SMALL | {"num_agents": 3, "max_turns": 7}
    env = jsh.make(rules=list(SOCIAL), **game)
    options = BRIEF | {"partners": {1: ["random", "self"]}, "tasks": {"Gifts.amount": {"uniform": [0, 4]}}}
    with pytest.raises(SystemExit):
        mappo.train(env, out=tmp_path, on_update=lambda _: signal.raise_signal(signal.SIGTERM), **options)
    resumed = mappo.resume(tmp_path)
    chex.assert_trees_all_equal(resumed.policy.weights, mappo.train(env, **options).policy.weights)
    assert resumed.policy.weights.actor["output"]["bias"].shape[1] == 9 + 3 + 3 + 3

    rules = ["Talk(radius=3)", "Rounds(turns=3, network=[[0, 1], [1, 2]], by_choice=True)"]
    scenario = {"name": "chat", "partners": ["still"], "floor": 0, "ceiling": 10, "anchors": "chosen"}
    suite = {"env": "StagHunt-v0", "params": game | {"rules": rules}, "scenarios": [scenario]}
    report = analysis.score(tmp_path, suite=suite, episodes=8)
    assert report["score"] == pytest.approx(report["scenarios"][0]["mean_return"] / 10)


def test_a_trained_policy_keeps_its_moves_and_choices_where_the_rules_are_others():
    policy = untrained(jsh.make(rules=[Talk(), Flag()], num_agents=2, **SMALL)).policy

    def chances(*rules):
        env = jsh.make(rules=list(rules), num_agents=2, **SMALL)
        state = env.from_dict(
            {"grid": [" " * 6] * 5, "agents": [{"row": 0, "col": 0, "facing": "east"}, None]}
        )
        return np.exp(policy.log_probabilities(env, state, policy.initial_memory(env))[0][0])

    own = chances(Talk(), Flag()).reshape(2, 3, 9)
    assert chances(Flag(), Talk()).reshape(3, 2, 9) == pytest.approx(own.swapaxes(0, 1))
    assert chances(Gifts(), Talk()).reshape(3, 2, 9)[:, 0] == pytest.approx(own.sum(axis=0))
    assert chances() == pytest.approx(own.sum(axis=(0, 1)))
    with pytest.raises(ValueError, match="Talk has 2 choices here"):
        chances(Talk(words=1))


@pytest.fixture(scope="module")
def flagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flagger")
    mappo.train(jsh.make(rules=[Flag()], num_agents=2, **SMALL), out=folder, **BRIEF | {"total_steps": 1})
    return folder


def test_a_run_is_a_partner_without_the_code_of_its_rules(flagger):
    assert json.loads((flagger / "run.json").read_text())["channels"] == [["Flag", 2, 1]]
    env = jsh.make(rules=[Talk(), Flag()], num_agents=2, **SMALL)
    (partner,) = pool(env, flagger, NO_PLUGINS)
    choices = policies.rollout(env, partner.policy).states.choices
    assert (choices["Flag"].any(), choices["Talk"].any()) == (True, False)


def test_compare_refuses_the_metric_of_a_rule_that_no_run_has(flagger):
    with pytest.raises(ValueError, match="metric is words, and no run's game has the rule"):
        analysis.compare([flagger], "words", episodes=2, plugins=[examples])


def test_a_warm_start_needs_the_same_channels(flagger):
    with pytest.raises(
        ValueError, match=r"are for Flag \(2 choices, 1 numbers told\), and this game has no rule"
    ):
        mappo.train(jsh.make(num_agents=2, **SMALL), init_from=flagger, **BRIEF)


def test_a_users_learner_must_give_a_logit_for_each_action():
    with pytest.raises(ValueError, match=r"logits must give 18 numbers, not the shape \(9,\)"):
        custom.learn(jsh.make(rules=[Flag()], **SMALL), KEY, learner=Habit(1), num_envs=2, total_steps=8)


@dataclasses.dataclass(frozen=True)
class Echo(Habit):
    """It repeats the word that it has heard, and else says the first."""

    def initial_weights(self, key, observation_size):
        return jnp.zeros(())

    def logits(self, weights, observation):
        return 99 * jnp.repeat(jnp.array([0, 0.5, 0]).at[1:].add(observation[-2:]), 9)

    def update(self, key, weights, batch):
        return weights


def test_a_users_learner_hears_and_speaks_and_is_a_partner_in_another_run():
    env = jsh.make(rules=[Talk()], num_agents=2, **SMALL)
    run = custom.train(env, learner=Echo(0), num_envs=2, rollout_length=4, total_steps=8)
    (partner,) = pool(env, run, NO_PLUGINS)
    table = policies.seated(
        [lambda key, env, state: 18 * (state.turn == 2) + 0 * state.facing, partner.policy]
    )
    assert policies.rollout(env, table).states.choices["Talk"][:, 1].tolist() == [0, 1, 1, 1, 2, 1]
