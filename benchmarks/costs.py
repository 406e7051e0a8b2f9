"""Cold compile times, other waits and peak memory, each in a new process."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxstaghunt as jsh
from benchmarks import machine, trials
from benchmarks.timing import compare, in_new_process
from jaxstaghunt import analysis, mappo, policies, render


def first_step(num_agents: int) -> float:
    env, key = jsh.make(num_agents=num_agents), jax.random.key(0)
    state, actions = jax.block_until_ready((env.reset(key)[0], jnp.zeros(num_agents, jnp.int32)))
    started = time.perf_counter()
    jax.block_until_ready(env.step(key, state, actions))
    return time.perf_counter() - started


def first_update(num_agents: int, parameter_sharing: str) -> float:
    """From the call of `train` to its first row, less the time that the second takes."""
    env, started, times = jsh.make(num_agents=num_agents), time.perf_counter(), []
    mappo.train(
        env,
        total_steps=8192,
        parameter_sharing=parameter_sharing,
        on_update=lambda _: times.append(time.perf_counter()),
    )
    return (times[0] - started) - (times[1] - times[0])


def first_score(suite: str = "dilemma-v0") -> float:
    started = time.perf_counter()
    analysis.score("generalist-v0", suite)
    return time.perf_counter() - started


def outside_score(in_python: bool) -> float:
    """Score one greedy network of 64 hidden units, as a batched NumPy agent or in JAX."""
    env, generator = jsh.make("StagHunt-Dilemma-v0"), np.random.default_rng(0)
    first, second = (
        generator.standard_normal(shape, np.float32) for shape in ((env.observation_spec.size, 64), (64, 9))
    )

    def act(observation: Any, action_mask: Any) -> Any:
        return ((observation @ first).clip(0) @ second - 1e9 * ~action_mask).argmax(axis=-1)

    started = time.perf_counter()
    if in_python:
        analysis.score(policies.from_python(lambda count: SimpleNamespace(act=act), batched=True))
    else:
        analysis.score(policies.from_observations(lambda key, seen, mask, memory: (act(seen, mask), memory)))
    return time.perf_counter() - started


def second_film() -> float:
    """Play, draw and encode 50 turns, once everything has been compiled."""
    env = jsh.make("StagHunt-Pair-v0")
    for seed in range(2):
        started = time.perf_counter()
        render.film(env, policies.rollout(env, "stag_hunter", seed=seed).states)
    return time.perf_counter() - started


def showing_help() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "jaxstaghunt", "train", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def peak_in_steps(num_envs: int) -> float:
    compare({"onehot": lambda: trials.game(num_envs)}, repeats=1)
    return _peak_megabytes()


def peak_in_training(num_envs: int, total_steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        mappo.train(jsh.make(), out=out, num_envs=num_envs, total_steps=total_steps, checkpoint_every=100_000)
    return _peak_megabytes()


def _peak_megabytes() -> float:
    """The most host memory that this process has held, compiler included."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


SECONDS = {
    "`env.step`, default game": (first_step, 3),
    "`env.step`, 32 agents": (first_step, 32),
    "training, default game": (first_update, 3, "kind"),
    "training, 32 agents": (first_update, 32, "kind"),
    "training, 32 agents with no sharing": (first_update, 32, "none"),
}
WAITS: dict[str, tuple] = {
    "`score` of `generalist-v0`, with compilation": (first_score, "dilemma-v1"),
    "the same on `village-v1`": (first_score, "village-v1"),
    "`score` of a small network in JAX": (outside_score, False),
    "the same as a batched NumPy agent": (outside_score, True),
    "a film of 50 turns, after compilation": (second_film,),
    "`jaxstaghunt train --help`": (showing_help,),
}
MEGABYTES = {
    "1,024 environments with `onehot`": (peak_in_steps, 1024),
    "training, 200,000 steps": (peak_in_training, 128, 200_000),
    "training, 2,000,000 steps": (peak_in_training, 128, 2_000_000),
    "training with 4,096 environments": (peak_in_training, 4096, 500_000),
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(in_new_process(machine.describe))
    tables: list[tuple[str, int, dict]] = [
        ("cold compile, s", 1, SECONDS),
        ("seconds", 1, WAITS),
        ("peak memory, MB", 0, MEGABYTES),
    ]
    for heading, digits, rows in tables:
        print(f"\n| what | {heading} |\n|---|--:|")
        for name, call in rows.items():
            print(f"| {name} | {in_new_process(*call):,.{digits}f} |", flush=True)


if __name__ == "__main__":
    main()
