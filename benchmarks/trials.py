"""What is timed: our game and trainer, and the peers. `release.py` gives each commit its own copy."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

import jaxstaghunt as jsh
from benchmarks.timing import Trial, looped
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.runs.loop import advance_all
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.updates import Training, begin

TRAINING_STEPS = 65_536  # At least, in each timed call.


def game(num_envs: int, observes: bool = True, compact: bool = False, **params: Any) -> Trial:
    env = jsh.make("StagHunt-v0", **params)
    batch = jsh.VectorEnv(env.compact() if compact else env, num_envs)

    def kept(states: jsh.State, timesteps: jsh.TimeStep) -> tuple:
        return states, timesteps.reward, timesteps.observation if observes else None

    def step(carry: tuple, key: PRNGKeyArray) -> tuple:
        action_key, step_key = jax.random.split(key)
        actions = jax.random.randint(action_key, (num_envs, env.num_agents), 0, len(jsh.Action))
        return kept(*batch.step(step_key, carry[0], actions))

    return looped(step, kept(*batch.reset(jax.random.key(0))), num_envs)


def writing(num_envs: int) -> Trial:
    """Rewrite a buffer as large as the `onehot` observations, and do nothing else."""
    env = jsh.make("StagHunt-v0")
    shape = (num_envs, env.num_agents, *env.observation_spec.shape)
    return looped(
        lambda _, key: jnp.full(shape, jax.random.key_data(key)[0], jnp.float32), jnp.zeros(shape), num_envs
    )


@dataclasses.dataclass(frozen=True)
class Dense(OneHot):
    """The baseline for training: the networks are fed the float vector as it is."""

    perceive = jsh.Encoder.perceive
    features = jsh.Encoder.features
    planes = jsh.Encoder.planes  # type: ignore[assignment]


def training(
    num_envs: int, members: int = 1, options: Mapping[str, Any] | None = None, **params: Any
) -> Trial:
    """The program that `train` calls, and `sweep` on an accelerator, with `num_envs` for each member."""
    env = jsh.make("StagHunt-v0", **params)
    experiment = make_experiment(MAPPO, env, {**(options or {}), "num_envs": num_envs, "total_steps": 10**12})
    runs = [(experiment, begin(experiment, jax.random.key(seed))) for seed in range(members)]
    experiments, trainings = jax.tree.map(lambda *leaves: jnp.stack(leaves), *runs)
    updates = experiment.setup.updates_in(TRAINING_STEPS // members)

    def call(carry: tuple, _: PRNGKeyArray) -> tuple:
        def update(trainings: Training, _: None) -> tuple[Training, Any]:
            return advance_all(carry[0], trainings)

        trainings, metrics = jax.lax.scan(update, carry[1], length=updates)
        return carry[0], trainings, sum(map(jnp.sum, jax.tree.leaves(metrics)))

    return Trial(
        (experiments, trainings, jnp.float32(0)), call, members * updates * experiment.setup.steps_per_update
    )


def storm(num_envs: int, observes: bool = True) -> Trial:
    payoffs = jnp.array([[[4, 0], [2, 2]], [[4, 2], [0, 2]]])
    env = _peer("storm_np", num_agents=3, grid_size=13, obs_size=9, payoff_matrix=payoffs)
    actions = partial(jax.random.randint, shape=(num_envs, 3), minval=0, maxval=env.action_space(0).n)
    return _of_peer(env, num_envs, observes, actions)


def overcooked(num_envs: int, observes: bool = True) -> Trial:
    env = _peer("overcooked")

    def actions(key: PRNGKeyArray) -> dict:
        return dict(zip(env.agents, jax.random.randint(key, (2, num_envs), 0, 6), strict=True))

    return _of_peer(env, num_envs, observes, actions)


def _of_peer(env: Any, num_envs: int, observes: bool, actions: Callable[[PRNGKeyArray], Any]) -> Trial:
    """Step a JaxMARL game. Observations that the carry leaves out are never computed."""

    def step(carry: tuple, key: PRNGKeyArray) -> tuple:
        action_key, step_key = jax.random.split(key)
        keys = jax.random.split(step_key, num_envs)
        seen, states, rewards = jax.vmap(env.step)(keys, carry[1], actions(action_key))[:3]
        return seen if observes else None, states, rewards

    start = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), num_envs))
    return looped(step, jax.jit(step)(start, jax.random.key(0)), num_envs)


def _peer(name: str, **params: Any) -> Any:
    with contextlib.redirect_stdout(sys.stderr):  # It prints on import.
        import jaxmarl

    return jaxmarl.make(name, **params)
