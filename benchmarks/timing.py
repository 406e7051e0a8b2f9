"""How to time a batch of environments, ours or a peer's."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jaxtyping import PRNGKeyArray

TURNS = 100  # Two whole episodes of the default game, so that resets are paid for.


class Timing(NamedTuple):
    num_envs: int
    steps_per_second: float
    compile_seconds: float
    peak_megabytes: float


def time_steps(step: Callable[[Any, PRNGKeyArray], Any], carry: Any, num_envs: int, repeats: int) -> Timing:
    """Time `carry = step(carry, key)` in one jitted loop.

    The carry holds the observation and is returned. One that is unused is never computed, a sum of
    it is never written, and reading the carried one back forces a copy.
    """

    def loop(carry: Any, key: PRNGKeyArray) -> Any:
        return jax.lax.scan(lambda carry, key: (step(carry, key), None), carry, jax.random.split(key, TURNS))[
            0
        ]

    return time_calls(loop, carry, num_envs, num_envs * TURNS, repeats)


def time_calls(
    call: Callable[[Any, PRNGKeyArray], Any], carry: Any, num_envs: int, steps: int, repeats: int
) -> Timing:
    """The median of `repeats` calls of `steps` steps each, after a first call that is left out."""
    keys = list(jax.random.split(jax.random.key(0), 1 + repeats))
    started = time.perf_counter()
    compiled = jax.jit(call).lower(carry, keys[0]).compile()
    compile_seconds, seconds = time.perf_counter() - started, []
    for key in keys:
        started = time.perf_counter()
        carry = jax.block_until_ready(compiled(carry, key))
        seconds.append(time.perf_counter() - started)
    return Timing(num_envs, steps / statistics.median(seconds[1:]), compile_seconds, _peak_megabytes())


def _peak_megabytes() -> float:
    """The most host memory that this process has held, compiler included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )
