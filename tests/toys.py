"""Tiny games and settings. Tests that use the same ones share their compilations."""

import functools
import json
import os
import subprocess
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxstaghunt as jsh
from jaxstaghunt import mappo, policies
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.runs import loop
from jaxstaghunt.training.learner import Experiment, make_experiment
from jaxstaghunt.training.policy import trained_policy
from jaxstaghunt.training.setup import as_list
from jaxstaghunt.training.updates import start_episode, unroll, weight_shapes
from tests.manual import ROOT
from tests.scenes import KEY

SEED = jax.random.key_data(KEY)
SMALL = {"height": 5, "width": 6, "vision_radius": 1, "max_turns": 5, "resource_density": 0.5}
BRIEF = {"num_envs": 8, "rollout_length": 4, "minibatches": 2, "total_steps": 90, "net_hidden_sizes": (8,)}
BRIEF_FLAGS = "--env StagHunt-Pair-v0 " + " ".join(
    f"--{name} {json.dumps(value)}" for name, value in (SMALL | BRIEF).items()
)

# A run that has every kind of thing to save: memory, a normaliser, tasks, removals and lists of attackers.
FULL_GAME = SMALL | {"agent_health": 1, "respawn_lag": 2, "accurate_reward_allocation": True, "heal_delay": 3}
FULL = BRIEF | {"total_steps": 320, "net_architecture": "gru", "normalise_values": True}
FULL |= {"tasks": {"stag_reward": {"uniform": [5, 50]}}}


# The same for IQN, with a buffer that wraps round, a pool, and a reward that has a memory.
FULL_IQN = {
    name: FULL[name] for name in ("num_envs", "rollout_length", "total_steps", "net_hidden_sizes", "tasks")
}
FULL_IQN |= {
    "replay_capacity": 160,
    "batch_size": 12,
    "gradient_steps": 2,
    "target_period": 3,
    "num_frames": 2,
}
FULL_IQN |= {"partners": {1: ["random", "self"]}, "reward": "svo", "exploration_fraction": 0.3}


@functools.cache
def brief_run(**changes):
    return mappo.train(jsh.make("StagHunt-Pair-v0", **SMALL), **BRIEF | changes)


def seeds(*shape):
    return jax.random.key_data(jax.random.split(KEY, shape))


class Untrained(NamedTuple):
    experiment: Experiment
    weights: Any

    @property
    def config(self):
        return self.experiment.config

    @property
    def policy(self):
        return trained_policy(*self)


def with_players(options):
    """Below the public functions, a partner is an object and never a name."""

    def found(each):
        return policies.player(each) if isinstance(each, str) and each != "self" else each

    seats = options.get("partners", {})
    return options | {"partners": {at: list(map(found, as_list(entry))) for at, entry in seats.items()}}


def untrained(env, **options):
    experiment = make_experiment(MAPPO, env, with_players(BRIEF | {"num_envs": 2} | options))
    return Untrained(experiment, drawn_weights(experiment))


def drawn_weights(experiment):
    """Weights of about the usual size, drawn by NumPy so that nothing is compiled."""
    generator, shapes = np.random.default_rng(0), weight_shapes(experiment)

    def drawn(path, leaf):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if name.endswith(("scale", "variance")):
            return np.ones(leaf.shape, leaf.dtype)
        gain = 0.01 if name.startswith("actor/output") else 1
        deviation = gain / leaf.shape[-2] ** 0.5 if name.endswith("kernel") else 0
        return generator.normal(0, deviation, leaf.shape).astype(leaf.dtype)

    return jax.device_put(jax.tree.map_with_path(drawn, shapes))


@jax.jit
def episodes_at(experiment, state):
    """Every environment in one state."""

    def episode(number):
        return start_episode(experiment, SEED, 0.0, number)._replace(state=state)

    return jax.vmap(episode)(jnp.arange(experiment.setup.num_envs))


@jax.jit
def values_in(experiment, weights, state):
    return MAPPO.collector(experiment, weights, 0.0).see_last(episodes_at(experiment, state)).value[0]


def rollout_of(scene, learner):
    turn_seeds = seeds(learner.experiment.setup.rollout_length)
    return jax.jit(unroll)(*learner, turn_seeds, 0.0, episodes_at(learner.experiment, scene.state))[1]


@functools.partial(jax.jit, static_argnames="turns")
def fresh_rollout(learner, turns):
    start = functools.partial(start_episode, learner.experiment, SEED, 0.0)
    episodes = jax.vmap(start)(jnp.arange(learner.experiment.setup.num_envs))
    return unroll(*learner, seeds(turns), 0.0, episodes)[1]


def with_advantages(batch, advantage):
    samples = batch.samples._replace(advantage=advantage, target=advantage + batch.samples.value)
    return batch._replace(samples=samples)


def learning(rows):
    """Rows of metrics without their times."""
    return [{name: row[name] for name in row.keys() - {"seconds", "timestamp"}} for row in rows]


def spawn(*arguments, devices=1, **variables):
    """A real Python process on simulated CPU devices, with the suite's compilation cache."""
    variables |= {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], cwd=ROOT, env=os.environ | variables, **pipes
    )


def finished(process, code=0):
    """Its output, once it has ended as expected."""
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == code, out + err
    return out, err


def traces_of_updates(monkeypatch):
    """A list that gains an entry whenever an update is traced, and so compiled."""
    traces, advance = [], loop.advance
    monkeypatch.setattr(loop, "advance", lambda *arguments: traces.append(1) or advance(*arguments))
    return traces
