"""Test the shipped -v1 suites with learners that had no part in them, and with partners from other seeds.

If it is stopped, the same command goes on.
"""

import argparse
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import jax
import yaml

from benchmarks import machine
from jaxstaghunt import analysis
from jaxstaghunt._core.files import as_json, write_atomically
from jaxstaghunt.analysis.suites.scenarios import PARTS, Suite, read_suite
from jaxstaghunt.runs.loading import RULE_OF_THUMB
from studies.backgrounds import as_written, with_partners, with_skills
from studies.common import HERE, Row, estimate, print_table
from studies.methods import trained

CONFIG = yaml.safe_load((HERE / "proof.yaml").read_text())
SHIPPED = "cooperator-v0", "defector-v0", "generalist-v0", RULE_OF_THUMB
ANCHOR_EPISODES = 1024


def outsider(out: Path, suite: str, method: str) -> Path:
    options, env = CONFIG["methods"][method] | {"seed": CONFIG["seed"]}, read_suite(suite).scenarios[0].env
    trained(folder := out / "outsiders" / suite / method, env, options)
    return folder


def redrawn(out: Path, suite: str) -> Suite:
    """Return the suite with partners from other seeds, and with anchors that are measured beside those.

    The ceilings' players stay, though they never met these partners.
    """
    shipped = read_suite(suite)
    source = with_partners(as_written(suite), with_skills(out, suite, f"{suite}-again"))
    others = {each.name: each for each in read_suite(source).scenarios}
    scenarios = [
        dataclasses.replace(others[each.name], ceiling_players=each.ceiling_players)
        for each in shipped.scenarios
    ]
    rows = analysis.anchors(shipped._replace(scenarios=scenarios), episodes=ANCHOR_EPISODES)
    anchored = [
        dataclasses.replace(each, anchors=(row["floor"], row["ceiling"]))
        for each, row in zip(scenarios, rows, strict=True)
    ]
    return shipped._replace(scenarios=anchored)


def scored(kept: Path, players: dict[str, str], suite: Callable[[], Suite]) -> list[Row]:
    """Return each player's report, from the file if they have been scored before."""
    if not kept.exists():
        own = suite()
        reports = [analysis.score(player, own) | {"name": name} for name, player in players.items()]
        write_atomically(kept, as_json(reports))
        jax.clear_caches()
    return json.loads(kept.read_text())


def report(out: Path, suite: str) -> None:
    players = {method: str(outsider(out, suite, method)) for method in CONFIG["suites"][suite]}
    players |= {name: name for name in SHIPPED}
    rows = scored(out / f"{suite}-scores.json", players, lambda: read_suite(suite))
    print(f"\n{suite}")
    print_table(["player", *PARTS, "score", "highest scenario", "stags in self-play"], map(line, rows))
    others = scored(out / f"{suite}-again-scores.json", players, lambda: redrawn(out, suite))
    pairs = sorted(zip(rows, others, strict=True), key=lambda pair: -pair[0]["score"])
    lines = (
        [f"`{one['name']}`", *(estimate(each, "score", 2) for each in (one, other))] for one, other in pairs
    )
    print_table(["player", "score", "with other seeds"], lines)


def line(row: Row) -> list[str]:
    alone = next(each for each in row["scenarios"] if each["scenario"] == "itself")
    highest = max(each["score"] for each in row["scenarios"])
    scores = *(f"{row[part]:z.2f}" for part in PARTS), estimate(row, "score", 2)
    return [f"`{row['name']}`", *scores, f"{highest:.2f}", f"{alone['stags']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("runs", "suites"), help="folder for runs and results"
    )
    parser.add_argument("--suites", nargs="+", choices=CONFIG["suites"], default=list(CONFIG["suites"]))
    arguments = parser.parse_args()
    print(machine.describe(), flush=True)
    for suite in arguments.suites:
        report(arguments.out, suite)


if __name__ == "__main__":
    main()
