"""What `accelerator` checks and times. Each part yields the rows of its table, and uses one device."""

import contextlib
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxstaghunt as jsh
from benchmarks import profile, targets, trials
from benchmarks.timing import Trial
from jaxstaghunt import mappo
from jaxstaghunt._core import memory
from jaxstaghunt.observations import ENCODERS

Row = dict[str, Any]
NUM_KERNELS = 10
THREE_SHARERS: dict[str, Any] = {
    "map": ["W2W", "WPW", "PWP"],
    "random_agent_spawning": False,
    "agent_config": [{"kind": "A"}] * 3,
    "hare_health": 1,
    "attack_cost": 0,
    "reward_sharing_radius": 3,
}


class Sizes(NamedTuple):
    of_games: tuple[int, ...]
    of_training: tuple[int, ...]
    seeds: int
    changes: dict[str, Any]  # To the presets.


FULL = Sizes((4096, 16_384, 65_536), (4096, 16_384, 65_536), 32, {})
SMALL = Sizes((64,), (64,), 2, {"num_envs": 64, "total_steps": 32_768})


def play(device: Any) -> dict[str, Any]:
    """A crowded game with removals and resets: its timesteps, and each encoder's views of its states."""
    params: dict[str, Any] = {
        "agent_health": 1,
        "respawn_lag": 3,
        "resource_density": 0.3,
        "random_max_turns": True,
    }
    with jax.default_device(device):
        envs = {name: jsh.make(observation=name, **params) for name in ENCODERS}
        batch, key = jsh.VectorEnv(envs["individual"], 64), jax.random.key(0)

        def turn(states: jsh.State, key: jax.Array) -> tuple[jsh.State, dict[str, Any]]:
            action_key, step_key = jax.random.split(key)
            states, timesteps = batch.step(step_key, states, jax.random.randint(action_key, (64, 3), 0, 9))
            views = {
                name: (jax.vmap(env.observe)(states), jax.vmap(env.global_state)(states))
                for name, env in envs.items()
            }
            return states, {"rules": (states, timesteps.replace(observation=None)), **views}

        return jax.device_get(jax.lax.scan(turn, batch.reset(key)[0], jax.random.split(key, 100))[1])


def shares(device: Any) -> Any:
    """The rewards of three agents who share a hare, for many values. A GPU may round a third otherwise."""
    with jax.default_device(device):
        env, key = jsh.make(**THREE_SHARERS), jax.random.key(0)

        def rewards(value: jax.Array, state: jsh.State) -> jax.Array:
            game = env.replace(hare_reward=value)
            state, first = game.step(key, state, jax.numpy.array([jsh.Action.ATTACK, 0, 0]))
            return first.reward + state.pending_reward

        # The states are an argument, or the compiler would work out the third on the host.
        states = jax.tree.map(lambda leaf: np.stack([leaf] * 1000), jax.device_get(env.reset(key)[0]))
        return jax.device_get(jax.jit(jax.vmap(rewards))(np.arange(1, 1001, dtype=np.float32) / 10, states))


def compared(name: str, one: Any, other: Any) -> Row:
    pairs = zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True)
    gaps = np.concatenate([np.abs(np.subtract(*pair, dtype=np.float64)).ravel() for pair in pairs])
    return {
        "what": name,
        "numbers": gaps.size,
        "that differ": int(np.count_nonzero(gaps)),
        "largest difference": float(np.nan_to_num(gaps.max(), nan=1e308)),
        "passed": not gaps.any(),
    }


def agreement(_: Sizes) -> Iterator[Row]:
    devices = jax.devices()[0], jax.devices("cpu")[0]
    yield compared("shares among three", *map(shares, devices))
    with ThreadPoolExecutor() as pool:
        here, on_cpu = pool.map(play, devices)
    yield from (compared(name, here[name], on_cpu[name]) for name in ("rules", *ENCODERS))


def speeds(makers: dict[str, Callable[[int], Trial]], sizes: tuple[int, ...]) -> Iterator[Row]:
    """Compiling is most of the time, so a batch size's programs compile side by side, before any is timed."""
    for size in sizes:
        with ThreadPoolExecutor() as pool:
            prepared = list(pool.map(partial(_prepared, size), makers.values()))
        for name, ready in zip(makers, prepared, strict=True):
            yield {"what": name, "environments": size, "steps a second": ready and _speed(*ready)}


def _prepared(size: int, make: Callable[[int], Trial]) -> tuple[Trial, Any] | None:
    with _unless_too_large():
        trial = make(size)
        return trial, jax.jit(trial.call, donate_argnums=0).lower(trial.carry, jax.random.key(0)).compile()
    return None


def _speed(trial: Trial, compiled: Any) -> int | None:
    with _unless_too_large():
        carry, times = jax.block_until_ready(jax.tree.map(jax.numpy.array, trial.carry)), []
        for key in jax.block_until_ready(list(jax.random.split(jax.random.key(0), 6))):
            started = time.perf_counter()
            carry = jax.block_until_ready(compiled(carry, key))
            times.append(time.perf_counter() - started)
        return round(trial.steps / statistics.median(times[1:]))
    return None


@contextlib.contextmanager
def _unless_too_large() -> Iterator[None]:
    """On a small card, what does not fit leaves an empty cell."""
    try:
        yield
    except Exception as error:
        if not memory.ran_out(error):
            raise


def games(sizes: Sizes) -> Iterator[Row]:
    makers = {name: partial(trials.game, observation=name) for name in ENCODERS}
    return speeds({"rules": partial(trials.game, observes=False), **makers}, sizes.of_games)


def _large(num_envs: int) -> Trial:
    return trials.training(num_envs, options={"preset": "large", "num_devices": 1})


def training(sizes: Sizes) -> Iterator[Row]:
    with ThreadPoolExecutor() as pool:
        prepared = list(pool.map(partial(_prepared, make=_large), sizes.of_training))
    for size, ready in zip(sizes.of_training, prepared, strict=True):
        yield {"environments": size, "steps a second": ready and _speed(*ready)}


def to_700(sizes: Sizes) -> Iterator[Row]:
    started = time.time()
    run = mappo.train(jsh.make("StagHunt-Pair-v0"), preset="large", num_devices=1, **sizes.changes)
    first, last, reached = run.metrics[0], run.metrics[-1], targets.first_to_reach(run.metrics, 700)
    for name, row in {"first update": first, "a return of 700": reached, "the end": last}.items():
        yield {"when": name, "steps": row and row["steps"], "seconds": row and row["timestamp"] - started}


def sweep(sizes: Sizes) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as out:
        started, times = time.monotonic(), []
        options: dict[str, Any] = {
            "preset": "quick",
            "num_devices": 1,
            "on_update": lambda *_: times.append(time.monotonic()),
            **sizes.changes,
        }
        rows = mappo.sweep("StagHunt-Pair-v0", {}, seeds=range(sizes.seeds), out=out, **options)
        returns = [row["mean_return"] for row in rows if row["status"] == "finished"]
        yield {
            "seeds finished": len(returns),
            "steps each": rows[0]["steps"],
            "seconds to the first update": times[0] - started,
            "to the last": times[-1] - started,
            "to the results": time.monotonic() - started,
            "median return": statistics.median(returns),
            "passed": len(returns) == sizes.seeds,
        }


def resume(sizes: Sizes) -> Iterator[Row]:
    """Four updates in one go, beside the last two again from a checkpoint."""
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_deterministic_ops=true"
    num_envs = sizes.of_training[0]
    options: dict[str, Any] = {
        "num_envs": num_envs,
        "rollout_length": 32,
        "total_steps": 128 * num_envs,
        "checkpoint_every": 64 * num_envs,
    }
    with tempfile.TemporaryDirectory() as out:
        straight = mappo.train(jsh.make(), out=out, preset="large", num_devices=1, **options)
        Path(out, "weights.npz").unlink()
        shutil.rmtree(Path(out, "checkpoints", str(options["total_steps"])))
        yield compared("weights", mappo.resume(out).policy.weights, straight.policy.weights)


def kernels(sizes: Sizes) -> Iterator[Row]:
    programs = {"`onehot`": (sizes.of_games[0], trials.game), "training": (sizes.of_training[0], _large)}
    for name, (size, make) in programs.items():
        times = profile.kernel_times(make(size))
        for kernel, nanoseconds in times.most_common(NUM_KERNELS):
            share = 100 * nanoseconds / times.total()
            yield {
                "program": name,
                "kernel": kernel.name[:48],
                "writes": kernel.writes[:48],
                "% of the time": share,
            }


class Part(NamedTuple):
    title: str
    rows: Callable[[Sizes], Iterator[Row]]
    share: int  # Of the time. What a part leaves goes to the later ones.


PARTS = {
    "agreement": Part("The same states and views as on a CPU", agreement, 4),
    "learning": Part("`large` on `StagHunt-Pair-v0`", to_700, 6),
    "resume": Part("An exact resume", resume, 6),
    "games": Part("Rules and encoders", games, 9),
    "training": Part("Training with `large`", training, 7),
    "sweep": Part("A sweep of seeds with `quick`", sweep, 8),
    "kernels": Part("The costliest kernels", kernels, 6),
}
