"""How time grows with the environments, the cells, the agents, and the members of a sweep."""

import argparse
from collections.abc import Callable
from functools import partial

from benchmarks import machine, trials
from benchmarks.timing import Trial, compare
from jaxstaghunt._core.options import subset

RULES = partial(trials.game, observes=False)
INDIVIDUAL = partial(trials.game, 256, observation="individual")

PAIRS: dict[str, tuple[Callable[[], Trial], Callable[[], Trial]]] = {
    "256 to 2,560 environments, `onehot`": (partial(trials.game, 256), partial(trials.game, 2560)),
    "1,024 to 10,240 environments, `onehot`": (partial(trials.game, 1024), partial(trials.game, 10_240)),
    "1,024 to 10,240 environments, rules": (partial(RULES, 1024), partial(RULES, 10_240)),
    "13 x 13 to 41 x 41, `onehot`": (
        partial(trials.game, 256),
        partial(trials.game, 256, height=41, width=41),
    ),
    "13 x 13 to 41 x 41, rules": (partial(RULES, 1024), partial(RULES, 1024, height=41, width=41)),
    "3 agents on 13 x 13 to 30 on 37 x 37, `individual`": (
        partial(INDIVIDUAL, agent_config=[{}] * 3),
        partial(INDIVIDUAL, agent_config=[{}] * 30, height=37, width=37),
    ),
    "one run of 1,024 environments to 8 x 128 under `vmap`": (
        partial(trials.training, 1024),
        partial(trials.training, 128, 8),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", default="", help="time the changes whose names have this text")
    arguments = parser.parse_args()
    print(machine.describe(), end="\n\n")
    print("| change | steps a second, before | after | time for a step, ratio | memory, ratio |")
    print("|---|--:|--:|--:|--:|")
    for change, pair in subset(PAIRS, [name for name in PAIRS if arguments.only in name]).items():
        before, after = compare(dict(zip(("before", "after"), pair, strict=True)), arguments.repeats).values()
        speeds = f"{before.steps_per_second:,.0f} | {after.steps_per_second:,.0f}"
        time, memory = (
            before.steps_per_second / after.steps_per_second,
            after.program_bytes / before.program_bytes,
        )
        print(f"| {change} | {speeds} | {time:.2f} | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main()
