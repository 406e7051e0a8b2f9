"""Where the time goes: each part's share of the kernel time in a profiler's trace."""

import argparse
import contextlib
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple
from unittest import mock

import jax

from benchmarks import hlo, machine, trials
from benchmarks.timing import Trial

TRIALS: dict[str, Callable[[], Trial]] = {
    "rules": partial(trials.game, 1024, observes=False),
    "41 x 41": partial(trials.game, 1024, observes=False, height=41, width=41),
    "30 agents": partial(
        trials.game, 256, observation="individual", agent_config=[{}] * 30, height=37, width=37
    ),
    "tokens": partial(trials.game, 1024, observation="tokens"),
    "training": partial(trials.training, 128),
}
# Each part's functions, where they are looked up. A kernel counts for the innermost part that it is in.
PARTS = {
    "actions": ["jaxstaghunt.game.turn._act_in_order"],
    "shares": ["jaxstaghunt.game.turn.hunts_of"],
    "ageing": ["jaxstaghunt.game.turn.age_cells"],
    "regrowth": ["jaxstaghunt.game.turn.regrow_resources"],
    "returning agents": ["jaxstaghunt.game.turn.return_agents"],
    "resets": ["jaxstaghunt.vector.restart_ended", "jaxstaghunt.training.updates.restart_ended"],
    "observations": ["jaxstaghunt.vector.make_timestep", "jaxstaghunt.mappo.learner.look"],
    "expanding percepts": [
        "jaxstaghunt.mappo.networks._actor_inputs",
        "jaxstaghunt.mappo.networks._critic_inputs",
    ],
    "looking up rows of weights": ["jaxstaghunt.training.networks.one_hot_product"],
    "gathering minibatches and weights": ["jaxstaghunt.mappo.minibatches.take"],
    "Adam": ["jaxstaghunt.training.optimiser.step"],
    "the benchmark's random actions": ["jax.random.randint"],
}


class Kernel(NamedTuple):
    name: str
    writes: str = ""
    origin: str = ""  # Its operation, and the functions that it was traced in.


def kernel_times(trial: Trial) -> Counter[Kernel]:
    """Nanoseconds in each kernel, over one call after a first."""
    key = jax.random.key(0)
    compiled = jax.jit(trial.call).lower(trial.carry, key).compile()
    kernels = {
        _plain(name): Kernel(name, re.sub(r"\{.*?\}", "", each.shape), f"{each.opcode} {each.attributes}")
        for computation in hlo.parse(compiled.as_text() or "").values()
        for name, each in computation.items()
    }
    carry, times = jax.block_until_ready(compiled(trial.carry, key)), Counter[Kernel]()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(compiled(carry, key))
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    planes = list(trace.planes)
    on_device = [plane for plane in planes if plane.name.startswith(("/device:GPU", "/device:TPU"))]
    for line in (line for plane in on_device or planes for line in plane.lines):
        is_stream = line.name.startswith("Stream")  # All in it is a kernel, though perhaps a library's.
        for event in line.events:
            kernel = kernels.get(_plain(event.name), Kernel(event.name) if is_stream else None)
            if kernel and not kernel.origin.startswith(hlo.CONTROL):  # Their time is that of their contents.
                times[kernel] += int(event.duration_ns)
    if not times:
        raise RuntimeError("the profiler recorded no kernel")
    return times


def _plain(name: str) -> str:
    """A GPU's kernel is named after its instruction, with underscores for its punctuation."""
    return re.sub(r"\W", "_", name.partition(" = ")[0].lstrip("%"))


def shares(make: Callable[[], Trial]) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        for number, paths in enumerate(PARTS.values()):
            for path in paths:
                stack.enter_context(
                    mock.patch(path, jax.named_call(resolve_name(path), name=f"part{number}_"))
                )
        jax.clear_caches()
        times, parts = kernel_times(make()), Counter[str]()
    for kernel, nanoseconds in times.items():
        parts[_part_of(kernel)] += nanoseconds
    return {part: nanoseconds / parts.total() for part, nanoseconds in parts.items()}


def _part_of(kernel: Kernel) -> str:
    # A CPU hands products and some sums to YNNPACK.
    is_library_call = "ynn" in kernel.name and "reduce" not in kernel.origin
    if kernel.origin.startswith("dot ") or is_library_call:
        return "matrix products"
    if numbers := re.findall(r"part(\d+)_", kernel.origin):
        return list(PARTS)[int(numbers[-1])]
    return "copies that XLA inserts" if kernel.origin.startswith("copy ") else "the rest"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    columns = {name: shares(TRIALS[name]) for name in parser.parse_args().trials}
    print(machine.describe(), end="\n\n")
    print("| part | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
    for part in (*PARTS, "matrix products", "copies that XLA inserts", "the rest"):
        print(
            f"| {part} | "
            + " | ".join(f"{100 * each[part]:.0f} %" if part in each else "" for each in columns.values())
            + " |"
        )


if __name__ == "__main__":
    main()
