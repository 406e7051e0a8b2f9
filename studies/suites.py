"""Make the partners and the ceilings of the -v1 suites again. If it is stopped, the same command goes on."""

import argparse
import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import jax
import yaml

from benchmarks import machine
from jaxstaghunt import analysis, policies
from jaxstaghunt._core.files import as_json, write_atomically
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis.suites.scenarios import Scenario, read_suite
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.backgrounds import BACKGROUNDS, PRACTICE, Background
from jaxstaghunt.runs.loading import impatient
from studies.backgrounds import CONFIG, actor_in, as_written, responses, with_partners, with_skills
from studies.common import Row, estimate, print_table

RIVALS = "cooperator-v0", "defector-v0", "generalist-v0"
HEATS = (128, 4), (1024, 1)  # The episodes of each round, and how many players go on from it.
TRIAL_SEED = 1  # The anchors are measured with the seed 0, so the winner's luck does not count.
ANCHOR_EPISODES = 8192
LEAST_SCALE = 10
PATIENCES = 4, 6, 8, 10, 12, 15, 18, 21, 25, 30


def best_in(scenario: Scenario, players: dict[str, policies.Policy]) -> str:
    """Every response is tried in every scenario, since one may be better at another's task than its own."""
    names = list(players)
    for heat, (episodes, kept) in enumerate(HEATS):
        sides = {name: scenario.side_of(name, players[name]) for name in names}
        played = {name: scenario.play(side, TRIAL_SEED + heat, episodes) for name, side in sides.items()}
        names = sorted(names, key=lambda name: -played[name][0].means()["mean_return"])[:kept]
    return names[0]


def measured(out: Path, suite: str, background: Background) -> list[Row]:
    """Train the responses, put each scenario's best into the background, and measure the anchors."""
    source, trained = as_written(suite), dataclasses.replace(background, folder=out / "responses" / suite)
    runs = [run for each in source["scenarios"] for run in responses(out, suite, background, each)]
    for run in runs:
        weights.write(run.with_suffix(".npz"), actor_in(run))
    players = {run.name: trained.player(run.name) for run in runs}
    players |= {name: policies.player(name) for name in RIVALS}
    winners = [best_in(each, players) for each in read_suite(with_partners(source, background)).scenarios]
    for scenario, winner in zip(source["scenarios"], winners, strict=True):
        scenario["ceiling_players"] = [winner if winner in RIVALS else f"{suite}/best-{scenario['name']}"]
        if winner not in RIVALS:
            shutil.copy(trained.folder / f"{winner}.npz", background.folder / f"best-{scenario['name']}.npz")
    rows = analysis.anchors(with_partners(source, background), episodes=ANCHOR_EPISODES)
    return [
        row | {"best_player": winner, "entries": scenario}
        for row, winner, scenario in zip(rows, winners, source["scenarios"], strict=True)
    ]


def has_scale(row: Row) -> bool:
    """A scenario whose anchors are too close is left out, since noise would decide its score."""
    return row["ceiling"] - row["floor"] >= LEAST_SCALE


def as_file(suite: str, rows: list[Row]) -> bytes:
    scenarios = [
        row["entries"] | {name: round(value, 2) for name, value in subset(row, ("floor", "ceiling")).items()}
        for row in rows
    ]
    head = "# A released suite never changes. `./run study suites` made this file.\n"
    source = as_written(suite) | {"scenarios": scenarios}
    return (head + yaml.safe_dump(source, sort_keys=False, default_flow_style=None, width=110)).encode()


def tune_the_rule(out: Path) -> None:
    """Print the score of `impatient-v0` with each patience. The best is `loading.PATIENCE`."""
    source = yaml.safe_load((out / f"{PRACTICE}.yaml").read_text())
    for scenario in source["scenarios"]:
        scenario["anchors"] = "chosen"  # They have only just been measured.
    suite = read_suite(with_partners(source, with_skills(out, PRACTICE)))
    reports = {patience: analysis.score(impatient(patience), suite) for patience in PATIENCES}
    print_table(["patience", "score"], ([at, estimate(report, "score", 2)] for at, report in reports.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs", "suites"), help="folder for runs and suites")
    parser.add_argument("--suites", nargs="+", choices=BACKGROUNDS, default=list(CONFIG["scenarios"]))
    arguments = parser.parse_args()
    print(machine.describe(), flush=True)
    for suite in arguments.suites:
        if not (kept := arguments.out / f"{suite}.json").exists():
            write_atomically(kept, as_json(measured(arguments.out, suite, with_skills(arguments.out, suite))))
            jax.clear_caches()
        rows = json.loads(kept.read_text())
        write_atomically(kept.with_suffix(".yaml"), as_file(suite, list(filter(has_scale, rows))))
        for row in itertools.filterfalse(has_scale, rows):
            (arguments.out / suite / f"best-{row['scenario']}.npz").unlink(missing_ok=True)
        print(f"\n{suite}")
        print_table(
            ["scenario", "floor", "ceiling", "best player"],
            (
                [row["scenario"], estimate(row, "floor"), estimate(row, "ceiling"), row["best_player"]]
                for row in rows
            ),
        )
        if suite == PRACTICE:
            tune_the_rule(arguments.out)


if __name__ == "__main__":
    main()
