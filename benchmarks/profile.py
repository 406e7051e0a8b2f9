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
from unittest import mock

import jax

from benchmarks import machine, trials
from benchmarks.timing import Trial

TRIALS: dict[str, Callable[[], Trial]] = {
    "rules": partial(trials.game, 1024, observes=False),
    "41 x 41": partial(trials.game, 1024, observes=False, height=41, width=41),
    "30 agents": partial(
        trials.game, 256, observation="individual", agent_config=[{}] * 30, height=37, width=37
    ),
    "training": partial(trials.training, 128),
}
# Each part's functions, where they are looked up. A kernel counts for the innermost part that it is in.
PARTS = {
    "actions": ["jaxstaghunt.game.turn._act_in_order"],
    "shares": ["jaxstaghunt.game.turn.hunts_of"],
    "ageing": ["jaxstaghunt.game.turn.age_cells"],
    "regrowth": ["jaxstaghunt.game.turn.regrow_resources"],
    "returning agents": ["jaxstaghunt.game.turn.return_agents"],
    "resets": ["jaxstaghunt.vector.restart_ended", "jaxstaghunt.mappo.collection.restart_ended"],
    "observations": ["jaxstaghunt.vector.make_timestep", "jaxstaghunt.mappo.collection._look"],
    "expanding percepts": [
        "jaxstaghunt.mappo.models._actor_inputs",
        "jaxstaghunt.mappo.models._critic_inputs",
    ],
    "the benchmark's random actions": ["jax.random.randint"],
}
INSTRUCTION = re.compile(r"^\s*(?:ROOT )?%?([\w.\-]+) = .*? ([\w\-]+)\((.*)$", re.MULTILINE)


def shares(make: Callable[[], Trial]) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        for number, paths in enumerate(PARTS.values()):
            for path in paths:
                stack.enter_context(
                    mock.patch(path, jax.named_call(resolve_name(path), name=f"part{number}_"))
                )
        jax.clear_caches()
        trial, key = make(), jax.random.key(0)
        compiled = jax.jit(trial.call).lower(trial.carry, key).compile()
    parts = {
        name: _part_of(name, kind, rest) for name, kind, rest in INSTRUCTION.findall(compiled.as_text() or "")
    }
    carry, times = jax.block_until_ready(compiled(trial.carry, key)), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(compiled(carry, key))
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    for event in (event for plane in trace.planes for line in plane.lines for event in line.events):
        if part := parts.get(event.name):
            times[part] += int(event.duration_ns)
    return {part: time / times.total() for part, time in times.items()}


def _part_of(name: str, kind: str, rest: str) -> str | None:
    if kind in ("while", "call", "conditional"):
        return None  # Their time is that of their contents.
    is_library_call = "ynn" in name and "reduce" not in rest  # A CPU hands products and some sums to YNNPACK.
    if kind == "dot" or "dot_general" in rest or is_library_call:
        return "matrix products"
    if numbers := re.findall(r"part(\d+)_", rest):
        return list(PARTS)[int(numbers[-1])]
    return "copies that XLA inserts" if "copy" in name else "the rest"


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
