"""What a `custom.Learner` is given: a memory, our networks' inputs, the global state, and its own metrics."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from examples.own_learner import RecurrentPPO
from jaxstaghunt import analysis, custom
from jaxstaghunt.custom.learner import CUSTOM, _observed
from jaxstaghunt.runs.plan import make_plan
from tests.scenes import ATTACK, NOOP
from tests.toys import SMALL

# Nothing to hunt, and an attack costs 1: so a return counts the attacks.
BARE = jsh.make(
    "StagHunt-Pair-v0", map=["P.P"], max_turns=3, vision_radius=1, attack_cost=1, attack_cooldown=0,
    stag_reward=0, hare_reward=0,
)  # fmt: skip
BRIEF = {"num_envs": 4, "rollout_length": 4, "total_steps": 32}
BATCHES = []


@dataclasses.dataclass(frozen=True)
class Counter(custom.Learner):
    """It counts the turns, and attacks in an episode's second. Its weights add up its mean rewards."""

    sees_global_state = uses_every_device = True

    def initial_weights(self, key, observation_size, state_size):
        return jnp.zeros(())

    def initial_memory(self):
        return {"turns": 0}

    def act(self, weights, observation, memory):
        action = jnp.where(memory["turns"] == 1, ATTACK, NOOP)
        return 99 * jax.nn.one_hot(action, 9), {"turns": memory["turns"] + 1}

    def update(self, key, weights, batch):
        paid = custom.batch_mean(batch.reward, batch.counts)
        return custom.Update(weights + paid, {"paid": paid, "samples": custom.total(batch.counts.sum())})


class Watched(Counter):
    def update(self, key, weights, batch):
        jax.debug.callback(BATCHES.append, batch)
        return super().update(key, weights, batch)


def test_its_memory_lasts_across_rollouts_ends_with_the_episode_and_plays_in_an_analysis():
    run = custom.train(BARE, learner=Watched(), **BRIEF)
    both = jax.tree.map(lambda *parts: np.concatenate(parts), *BATCHES[-2:])
    assert both.memory["turns"][:, 0, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert np.array_equal(both.first, both.memory["turns"] == 0)
    assert np.array_equal(both.ended, both.memory["turns"] == 2)
    assert both.reward[:, 3, 1].tolist() == [0, -1, 0, 0, -1, 0, 0, -1]
    assert (both.progress.tolist(), both.log_probability.min()) == ([0] * 4 + [0.5] * 4, 0)
    # The state after a turn is the next one's, except where an episode has ended.
    follows = (both.next_global_state[:-1] == both.global_state[1:]).all(axis=(1, 2))
    assert follows.tolist() == [True, True, False] * 2 + [True]
    assert [(row["paid"], row["samples"]) for row in run.metrics] == [(-0.25, 32), (-0.5, 32)]
    assert analysis.evaluate(BARE, run, episodes=4)["mean_return"] == -1


@dataclasses.dataclass(frozen=True)
class Prepared(custom.Learner):
    prepared_inputs = True

    def initial_weights(self, key, observation_size):
        return jnp.zeros(observation_size)

    def logits(self, weights, observation):
        return jnp.zeros(9)

    def update(self, key, weights, batch):
        return weights


class Flat(Prepared):
    prepared_inputs = False


def test_prepared_inputs_are_turned_so_that_forward_is_up():
    env = jsh.make("StagHunt-Pair-v0", map=["P....", *["....."] * 3, "....P"], vision_radius=1)

    def showing_a_hare(learner, facing, row, line):
        config = make_plan(CUSTOM, env, 0, BRIEF | {"learner": learner}).experiment.config
        agents = [{"row": 2, "col": 2, "facing": facing}, None]
        grids = ["....."] * 5, [line if at == row else "....." for at in range(5)]
        without, with_it = (
            _observed(env, config, env.from_dict({"grid": each, "agents": agents})) for each in grids
        )
        return np.flatnonzero(with_it > without).tolist()

    for learner, is_turned in (Prepared(), True), (Flat(), False):
        ahead = showing_a_hare(learner, "north", 1, "..2..")
        assert (ahead == showing_a_hare(learner, "east", 2, "...2.")) == is_turned
        assert (ahead == showing_a_hare(learner, "east", 1, "..2..")) != is_turned


def test_the_example_resumes_exactly(tmp_path):
    def stop(row):
        if row["update"] == 2:
            raise LookupError

    env, own = jsh.make("StagHunt-Pair-v0", **SMALL), {"learner": RecurrentPPO(minibatches=2)}
    options = own | BRIEF | {"total_steps": 48}
    with pytest.raises(LookupError):
        custom.train(env, out=tmp_path / "run", checkpoint_every=16, on_update=stop, **options)
    resumed, whole = custom.resume(tmp_path / "run", **own), custom.train(env, **options)
    chex.assert_trees_all_equal(resumed.policy.weights, whole.policy.weights)
    assert 1 < whole.metrics[0]["entropy"] <= np.log(9)


def changed(**members):
    return type("Changed", (Counter,), members)()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": changed(act=lambda *_: jnp.zeros(9))}, r"act must return \(logits, memory\)"),
        ({"learner": changed(act=lambda *_: (jnp.zeros(9), 0))}, "keep the memory as initial_memory made it"),
        ({"learner": changed(update=lambda *_: custom.Update(0.0, {"steps": 1}))}, "does not log itself"),
        ({"learner": changed(update=lambda *_: custom.Update(0.0, {"a": jnp.ones(2)}))}, "one number"),
        ({"learner": Flat(), "net_neighbours": 1}, "no effect with a learner that has no prepared_inputs"),
    ],
)
def test_a_faulty_learner_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        custom.train(BARE, **BRIEF | options)
