"""Train a method of `baselines.yaml`: any population, any warm start, and then the learner itself.

Each stage is one sweep over all the seeds, so it resumes, and an accelerator trains its runs side by side.
"""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import jaxstaghunt as jsh
from benchmarks import machine
from jaxstaghunt._core.files import as_json, write_atomically
from jaxstaghunt._core.options import subset
from jaxstaghunt.learners import learner_named
from jaxstaghunt.runs.folder import SweepFolder
from jaxstaghunt.runs.sweeps import Sweep, plan_members, train_sweep
from studies.common import Row
from studies.methods import Options

POPULATION = "population"  # In a `pool`, this word stands for the seed's own population.
SEEDS_APART = 1000  # The runs of a seed's earlier stages take their seeds from this multiple of it on.


class Trained(NamedTuple):
    """What some stages have made for one seed, and what that cost."""

    runs: list[str]
    steps: int
    seconds: float  # Of a processor core or, on an accelerator, of the device.


def side_by_side(folder: Path, env: str, members: Sequence[Options]) -> list[Trained]:
    """Train a run for each set of options. Each is charged an equal share of the sweep's time."""
    print(f"training {folder}", flush=True)
    learner = learner_named(members[0].get("learner", "mappo"))
    plans, without_ids = [], {"net_neighbours": jsh.make(env).num_agents - 1}
    for each in members:
        options = without_ids | subset(each, each.keys() - {"learner", "seed"})
        plans += plan_members(learner, env, {}, [each["seed"]], options)
    receipt, num_updates = folder.with_suffix(".json"), plans[0].setup.num_updates
    clock = time.process_time if machine.is_cpu() else time.monotonic
    ticks = [clock()]

    def on_update(member: int, row: Row) -> None:
        """Count every update at the median time, which leaves out compiling and any stop."""
        if member == 0:
            ticks.append(clock())
        if member == 0 and row["update"] == num_updates:
            write_atomically(receipt, as_json(num_updates * float(np.median(np.diff(ticks)))))

    rows = train_sweep(Sweep(SweepFolder(folder, learner=learner), [], plans, None), on_update)
    if diverged := [row["run"] for row in rows if row["status"] != "finished"]:
        raise SystemExit(f"{', '.join(diverged)} in {folder} diverged")
    seconds = json.loads(receipt.read_text()) / len(rows)
    return [Trained([str(folder / row["run"])], row["steps"], seconds) for row in rows]


def earlier_stage(
    folder: Path, env: str, stage: Options, seeds: Sequence[int], steps: float
) -> list[Trained]:
    """Train each seed's own `members`, which share the stage's part of the budget of `steps`."""
    members = stage.get("members", [{}])
    own_steps = int(steps * stage["share"] / len(members))
    options = {**stage["options"], "total_steps": own_steps}
    if "kept" in stage:
        options["keep_weights_every"] = max(own_steps // stage["kept"], 1)
    everyone = [
        options | member | {"seed": SEEDS_APART * (seed + 1) + place}
        for seed in seeds
        for place, member in enumerate(members)
    ]
    runs = side_by_side(folder, env, everyone)
    return [together(runs[first : first + len(members)]) for first in range(0, len(runs), len(members))]


def together(stages: Sequence[Trained]) -> Trained:
    runs = [run for each in stages for run in each.runs]
    return Trained(runs, sum(each.steps for each in stages), sum(each.seconds for each in stages))


def partners(env: str, pool: Mapping[str, int], population: Trained | None) -> dict[int, list[str]]:
    """Fill every seat but the first from a pool, in which each player is listed so many times."""
    words = {POPULATION: [f"{run}@all" for run in population.runs]} if population else {}
    members = [word for name, count in pool.items() for word in words.get(name, [name]) * count]
    return dict.fromkeys(range(1, jsh.make(env).num_agents), members)


def learners(
    folder: Path,
    env: str,
    method: Options,
    trials: Sequence[Options],
    earlier: Mapping[int, Mapping[str, Trained]],
    steps: float,
) -> list[Trained]:
    """Train the last stage of each trial, with what its seed's `earlier` stages have left of the budget."""
    members = []
    for trial in trials:
        stages = earlier[trial["seed"]]
        options: dict[str, Any] = {**method["options"], **trial}
        options["total_steps"] = int(steps - together(list(stages.values())).steps)
        if "pool" in method:
            options["partners"] = partners(env, method["pool"], stages.get(POPULATION))
        if "start" in stages:
            (options["init_from"],) = stages["start"].runs
        members.append(options)
    return [
        together([own, *earlier[trial["seed"]].values()])._replace(runs=own.runs)
        for trial, own in zip(trials, side_by_side(folder, env, members), strict=True)
    ]
