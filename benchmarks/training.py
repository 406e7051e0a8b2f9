"""Steps a second of `mappo.train`, as a user calls it. With public names only, it runs on any release."""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import jaxstaghunt as jsh
from benchmarks import machine
from jaxstaghunt import mappo

STEPS = 65_536  # In each timed run.
DILEMMA = "StagHunt-Dilemma-v0"
SEPARATE = {"parameter_sharing": "none", "net_neighbours": 1}


class Case(NamedTuple):
    env_id: str = "StagHunt-v0"
    game: Mapping[str, Any] = {}
    options: Mapping[str, Any] = {}
    rules: tuple[str, ...] = ()
    pool: int = 0  # So many stored networks take turns in seat 1.
    members: int = 0  # So many seeds train as a sweep.
    beside: str | None = None  # The case with which it is compared.


CASES = {
    "default": Case(),
    "local critic": Case(options={"critic": "local"}, beside="default"),
    "6 agents of which 2 spawn": Case(game={"num_agents": 6, "num_agents_to_spawn": 2}, beside="default"),
    "sweep of 8 seeds": Case(members=8, beside="default"),
    "dilemma": Case(DILEMMA),
    "talk": Case(DILEMMA, rules=("Talk",), beside="dilemma"),
    "gru": Case(DILEMMA, options={"net_architecture": "gru"}, beside="dilemma"),
    "mingru": Case(DILEMMA, options={"net_architecture": "mingru"}, beside="dilemma"),
    "pool of 1": Case(DILEMMA, pool=1, beside="dilemma"),
    "pool of 64": Case(DILEMMA, pool=64, beside="pool of 1"),
    "two learners": Case(game={"agent_config": [{}] * 2}, options=SEPARATE),
    "six learners of which two spawn": Case(
        game={"agent_config": [{}] * 6, "num_agents_to_spawn": 2},
        options=SEPARATE | {"num_envs": 384},
        beside="two learners",
    ),
}


class Lap(NamedTuple):
    steps_per_second: float
    seconds_to_start: float  # Until the first update is done. In a case's first lap, most is compilation.


@functools.cache
def stored_networks(env_id: str, count: int) -> list[mappo.Run]:
    return [mappo.train(jsh.make(env_id), seed=seed, total_steps=1) for seed in range(count)]


def lap(name: str, seed: int) -> Lap:
    case, marks = CASES[name], []

    def mark(row: dict[str, Any]) -> None:
        marks.append((row["steps"], time.perf_counter()))

    partners: dict[str, Any] = {"partners": {1: stored_networks(case.env_id, case.pool)}} if case.pool else {}
    env = jsh.make(case.env_id, rules=[getattr(jsh.rules, rule)() for rule in case.rules], **case.game)
    options, started = {"total_steps": STEPS, **case.options, **partners}, time.perf_counter()
    if case.members:
        with tempfile.TemporaryDirectory() as out:
            mappo.sweep(
                env, {}, out=out, seeds=range(case.members), on_update=lambda _, row: mark(row), **options
            )
        marks = marks[: -case.members]  # The last update saves.
    else:
        mappo.train(env, seed=seed, on_update=mark, **options)
    (first, began), (last, ended) = marks[max(case.members - 1, 0)], marks[-1]
    return Lap(max(case.members, 1) * (last - first) / (ended - began), began - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    # The cases take turns, so that a slow spell hits all alike.
    first, *rounds = [
        {name: lap(name, seed) for name in arguments.cases} for seed in range(arguments.repeats + 1)
    ]
    speeds = {name: statistics.median(each[name].steps_per_second for each in rounds) for name in first}
    print(machine.describe(), end="\n\n")
    print("| case | steps a second | beside | ratio | first start, s |\n|---|--:|---|--:|--:|")
    for name, speed in speeds.items():
        other = CASES[name].beside
        beside = f"{other} | {speed / speeds[other]:.2f}" if other in speeds else " | "
        print(f"| {name} | {speed:,.0f} | {beside} | {first[name].seconds_to_start:.0f} |")


if __name__ == "__main__":
    main()
