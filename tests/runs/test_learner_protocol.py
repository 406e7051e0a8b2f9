"""A learner that knows nothing of files gets folders, resuming, sweeps and analyses."""

import signal

import chex
import jax
import jax.numpy as jnp
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo
from jaxstaghunt.runs import loop
from tests.bandit import BRIEF, GAME, bandit
from tests.scenes import ATTACK, KEY
from tests.toys import learning

ENV = jsh.make(**GAME)


def test_it_learns_and_comes_back_from_its_folder(tmp_path, training_seed):
    run = bandit.train(ENV, seed=training_seed, out=tmp_path, step_size=30, **BRIEF)
    assert jnp.argmax(run.policy.weights.actor) == ATTACK
    assert analysis.evaluate(ENV, run, episodes=8)["mean_return"] > 2
    with pytest.raises(ValueError, match="needs the learner bandit, not mappo"):
        mappo.load(tmp_path)
    loaded = jsh.load(tmp_path)
    chex.assert_trees_all_equal(loaded.policy, run.policy)
    assert loaded.metrics == run.metrics


def test_it_resumes_to_the_bit(tmp_path):
    with pytest.raises(SystemExit, match=r"go on with bandit\.resume"):
        bandit.train(ENV, out=tmp_path, on_update=lambda _: signal.raise_signal(signal.SIGTERM), **BRIEF)
    made, straight = [], bandit.train(ENV, **BRIEF)
    resumed = bandit.resume(tmp_path, on_update=made.append)
    assert ([row["update"] for row in made], learning(resumed.metrics)) == (
        [3, 4],
        learning(straight.metrics),
    )
    chex.assert_trees_all_equal(resumed.policy, straight.policy)


def test_a_run_of_another_length_compiles_nothing(caplog):
    def programs():
        return loop.begin_once._cache_size(), loop.advance_all._cache_size()

    bandit.train(ENV, out="short", **BRIEF)
    before = programs()
    with jax.log_compiles():
        assert len(bandit.train(ENV, out="long", **BRIEF | {"total_steps": 416}).metrics) == 13
    assert (programs(), "Compiling" in caplog.text) == (before, False)


def test_it_is_swept_over_its_own_option_and_warm_started(tmp_path):
    rows = bandit.sweep(ENV, {"step_size": [0, 30]}, seeds=[0, 1], out=tmp_path / "s", **BRIEF)
    assert [(row["step_size"], row["mean_return"] > 2) for row in rows] == [(0, False)] * 2 + [(30, True)] * 2
    warm = bandit.train(ENV, init_from=tmp_path / "s" / "run-003", step_size=0, **BRIEF)
    chex.assert_trees_all_equal(warm.policy.weights, bandit.load(tmp_path / "s" / "run-003").policy.weights)


def test_what_it_does_not_have_is_refused():
    with pytest.raises(ValueError, match="unknown option 'epochs'"):
        bandit.learn(ENV, KEY, epochs=2)
    with pytest.raises(ValueError, match="preset is quick, which the learner bandit does not have"):
        bandit.train(ENV, preset="quick")
