"""Test the shipped -v1 suites with learners that had no part in them, and with partners from other seeds."""

import argparse
import dataclasses
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import jax
import yaml


from benchmarks import machine
from jaxstaghunt import analysis
from jaxstaghunt._core.files import as_json, write_atomically
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis.suites.scenarios import BUILT_IN, PARTS, Suite, read_suite

from studies.backgrounds import with_partners, with_skills
from studies.baselines import SHIPPED
from studies.common import HERE, Row, estimate, print_table
from studies.methods import trained

CONFIG = yaml.safe_load((HERE / "proof.yaml").read_text())
ANCHOR_EPISODES = 2048


def outsider(out: Path, suite: str, method: str) -> Path:
    options, env = CONFIG["methods"][method] | {"seed": CONFIG["seed"]}, read_suite(suite).scenarios[0].env
    options["total_steps"] = options["total_steps"] * 2 // env.num_agents
    trained(folder := out / "outsiders" / suite / method, env, options)
    return folder


def redrawn(out: Path, suite: str) -> Suite:
    """Return the suite with partners from other seeds, and anchors measured beside those.

    The ceilings' players stay, though they never met these partners.
    """
    background, source = with_skills(out, suite, f"{suite}-again"), yaml.safe_load(BUILT_IN[suite].read_text())
    source["scenarios"] = [
        with_partners({"scenarios": [subset(each, each.keys() - {"ceiling_players"})]}, background)["scenarios"][0]
        | subset(each, ["ceiling_players"])
        for each in source["scenarios"]
    ]
    again = read_suite(source)
    rows = analysis.anchors(again, episodes=ANCHOR_EPISODES)
    scenarios = [
        dataclasses.replace(each, anchors=(row["floor"], row["ceiling"]), stamp="chosen")
        for each, row in zip(again.scenarios, rows, strict=True)
    ]
    return again._replace(scenarios=scenarios)


def measured(out: Path, suite: str) -> Iterator[Row]:
    players = {method: str(outsider(out, suite, method)) for method in CONFIG["suites"][suite]}
    again = redrawn(out, suite)
    for name, player in (players | {name: name for name in SHIPPED}).items():
        other = analysis.score(player, again)
        yield analysis.score(player, suite) | {"name": name, "again": subset(other, ("score", "score_interval"))}
    jax.clear_caches()


def swaps(rows: list[Row]) -> Iterator[str]:
    """Yield the pairs whose order the redrawn partners turn round, and say if the suite told them apart."""
    for one, other in itertools.permutations(rows, 2):
        if one["score"] > other["score"] and one["again"]["score"] < other["again"]["score"]:
            is_clear = one["score_interval"][0] > other["score_interval"][1]
            yield f"{one['name']} and {other['name']} swap; their intervals {'were apart' if is_clear else 'overlapped'}"


def line(row: Row) -> list[str]:
    alone = next(each for each in row["scenarios"] if each["scenario"] == "itself")
    highest = max(each["score"] for each in row["scenarios"])
    scores = (f"{row[part]:z.2f}" for part in PARTS)
    both = (estimate(each, "score", 2) for each in (row, row["again"]))
    return [f"`{row['name']}`", f"{alone['stags']:.1f}", *scores, f"{highest:.2f}", *both]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs", "suites"), help="folder for runs and results")
    parser.add_argument("--suites", nargs="+", choices=CONFIG["suites"], default=list(CONFIG["suites"]))
    arguments = parser.parse_args()
    print(machine.describe(), flush=True)
    for suite in arguments.suites:
        if not (kept := arguments.out / f"{suite}-proof.json").exists():
            write_atomically(kept, as_json(list(measured(arguments.out, suite))))
        rows = sorted(json.loads(kept.read_text()), key=lambda row: -row["score"])
        print(f"\n{suite}")
        headings = ["player", "stags each in self-play", *PARTS, "highest scenario", "score", "with other seeds"]
        print_table(headings, map(line, rows))
        print("", *swaps(rows), sep="\n")


if __name__ == "__main__":
    main()
