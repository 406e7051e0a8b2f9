"""Steps a second on the default game, beside JaxMARL's `storm_np` if that is installed."""

import argparse
import contextlib
import importlib.util
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

import jaxstaghunt as jsh
from benchmarks import machine
from benchmarks.timing import Timing, time_calls, time_steps
from jaxstaghunt.mappo.config import make_config
from jaxstaghunt.mappo.training import Training, advance, begin
from jaxstaghunt.observations import ENCODERS

PEER = "storm_np"
UPDATES = 10


def time_game(observation: str | None, num_envs: int, repeats: int) -> Timing:
    """With no `observation`, the rules alone."""
    env = jsh.make("StagHunt-v0", observation=observation or "onehot")
    batch = jsh.VectorEnv(env, num_envs)

    def kept(states: jsh.State, timesteps: jsh.TimeStep) -> tuple:
        return states, timesteps.reward, timesteps.observation if observation else None

    def step(carry: tuple, key: PRNGKeyArray) -> tuple:
        action_key, step_key = jax.random.split(key)
        actions = jax.random.randint(action_key, (num_envs, env.num_agents), 0, len(jsh.Action))
        return kept(*batch.step(step_key, carry[0], actions))

    return time_steps(step, kept(*batch.reset(jax.random.key(0))), num_envs, repeats)


def time_training(num_envs: int, repeats: int) -> Timing:
    env = jsh.make("StagHunt-v0")
    config = make_config(env, {"num_envs": num_envs, "total_steps": 10**12})

    def updates(training: Training, _: PRNGKeyArray) -> Training:
        return jax.lax.scan(lambda training, _: advance(env, training), training, length=UPDATES)[0]

    training = begin(env, config, jax.random.key(0))
    return time_calls(updates, training, num_envs, UPDATES * config.steps_per_update, repeats)


def time_peer(num_envs: int, repeats: int) -> Timing:
    with contextlib.redirect_stdout(sys.stderr):  # It prints on import.
        import jaxmarl

    payoffs = jnp.array([[[4, 0], [2, 2]], [[4, 2], [0, 2]]])
    env: Any = jaxmarl.make(PEER, num_agents=3, grid_size=13, obs_size=9, payoff_matrix=payoffs)

    def step(carry: tuple, key: PRNGKeyArray) -> tuple:
        action_key, step_key = jax.random.split(key)
        actions = jax.random.randint(action_key, (num_envs, 3), 0, env.action_space(0).n)
        return jax.vmap(env.step)(jax.random.split(step_key, num_envs), carry[1], actions)[:3]

    start = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), num_envs))
    return time_steps(step, jax.jit(step)(start, jax.random.key(0)), num_envs, repeats)


ROWS: dict[str, tuple[Callable[[int, int], Timing], tuple[int, ...]]] = {
    PEER: (time_peer, (64, 256, 1024)),
    "rules": (partial(time_game, None), (256, 1024, 4096)),
    **{name: (partial(time_game, name), (256, 1024, 4096)) for name in ENCODERS},
    "training": (time_training, (128, 512)),
}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Every compilation is then cold, and the peak memory is that of one measurement."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def best_timing(row: str, sizes: list[int] | None, repeats: int) -> Timing:
    measure, usual_sizes = ROWS[row]
    timings = []
    for num_envs in sizes or usual_sizes:
        timings.append(in_new_process(measure, num_envs, repeats))
        print(f"{row}, {num_envs} environments: {timings[-1].steps_per_second:,.0f}", file=sys.stderr)
    return max(timings, key=lambda timing: timing.steps_per_second)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--num-envs", nargs="+", type=int, help="batch sizes to try; the defaults suit a CPU")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if PEER in arguments.rows and not importlib.util.find_spec("jaxmarl"):
        print(f'Skipping {PEER}: it needs pip install ".[benchmark]"', file=sys.stderr)
        arguments.rows.remove(PEER)
    best = {row: best_timing(row, arguments.num_envs, arguments.repeats) for row in arguments.rows}

    print(in_new_process(machine.describe), end="\n\n")
    print(f"| what | steps a second | times `{PEER}` | best batch | compile, s | peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for row, (num_envs, speed, compile_seconds, megabytes) in best.items():
        ratio = f"{speed / best[PEER].steps_per_second:.1f}" if PEER in best else ""
        print(
            f"| `{row}` | {speed:,.0f} | {ratio} | {num_envs:,} | {compile_seconds:.1f} | {megabytes:,.0f} |"
        )


if __name__ == "__main__":
    main()
