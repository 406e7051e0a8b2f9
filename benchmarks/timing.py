"""How to time a batch of environments, ours or a peer's."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

TURNS = 100  # Two whole episodes of the default game, so that resets are paid for.

Name = TypeVar("Name")


class Trial(NamedTuple):
    """`call(carry, key)` makes `steps` steps, and returns the next carry."""

    carry: Any
    call: Callable[[Any, PRNGKeyArray], Any]
    steps: int


class Timing(NamedTuple):
    steps_per_second: float
    compile_seconds: float
    program_bytes: int


def looped(step: Callable[[Any, PRNGKeyArray], Any], carry: Any, num_envs: int) -> Trial:
    """Many steps in one jitted loop.

    The carry holds the observation and is returned. One that is unused is never computed, a sum of
    it is never written, and reading the carried one back forces a copy.
    """

    def loop(carry: Any, key: PRNGKeyArray) -> Any:
        keys = jax.random.split(key, TURNS)
        return jax.lax.scan(lambda carry, key: (step(carry, key), None), carry, keys)[0]

    return Trial(carry, loop, num_envs * TURNS)


def compare(trials: Mapping[Name, Callable[[], Trial]], repeats: int) -> dict[Name, Timing]:
    """Medians of `repeats` calls, after a first. The trials take turns, so a slow spell hits all alike."""
    stopwatches = {}
    for name, make in trials.items():
        print(f"compiling {name}", file=sys.stderr)
        try:
            stopwatches[name] = Stopwatch(make())
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            print(f"skipping {name}: it does not fit on the device", file=sys.stderr)
    rounds = [
        {name: watch.lap(number) for name, watch in stopwatches.items()} for number in range(1, repeats + 1)
    ]
    return {
        name: Timing(
            statistics.median(speeds[name] for speeds in rounds), watch.compile_seconds, watch.program_bytes
        )
        for name, watch in stopwatches.items()
    }


class Stopwatch:
    def __init__(self, trial: Trial) -> None:
        jax.clear_caches()
        started = time.perf_counter()
        self.compiled = jax.jit(trial.call, donate_argnums=0).lower(trial.carry, jax.random.key(0)).compile()
        self.compile_seconds = time.perf_counter() - started
        memory: Any = self.compiled.memory_analysis()
        self.program_bytes = memory.argument_size_in_bytes + memory.temp_size_in_bytes
        self.carry, self.steps = jax.device_get(trial.carry), trial.steps
        self.lap(0)

    def lap(self, number: int) -> float:
        """Between laps the carry waits on the host, so that trials do not compete for a device's memory."""
        carry, key = jax.block_until_ready((jax.tree.map(jnp.array, self.carry), jax.random.key(number)))
        started = time.perf_counter()
        carry = jax.block_until_ready(self.compiled(carry, key))
        seconds = time.perf_counter() - started
        self.carry = jax.device_get(carry)
        return self.steps / seconds


def new_process() -> ProcessPoolExecutor:
    """Every compilation is then cold, and the peak memory is that of one measurement."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with new_process() as pool:
        return pool.submit(function, *arguments).result()
