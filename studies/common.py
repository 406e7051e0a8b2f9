"""Run a study's sweep, and print its tables as Markdown."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from benchmarks import machine
from jaxstaghunt import analysis, mappo

HERE = Path(__file__).parent
EVALUATION_SEED = 1000  # Apart from the seeds of training.

Row = dict[str, Any]


def trained(name: str, description: str | None) -> tuple[Path, list[Row]]:
    """The sweep's folder, and a row for each run. The same command goes on with one that was stopped."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs", name), help="folder for runs and figures")
    out, config = parser.parse_args().out, yaml.safe_load((HERE / f"{name}.yaml").read_text())
    print(machine.describe(), flush=True)
    results = mappo.sweep(**config, out=out)
    return out, [{key: row[key] for key in ("run", *config["vary"], "seed")} for row in results]


def evaluated(out: Path, members: list[Row]) -> list[Row]:
    runs = (mappo.load(out / member["run"]) for member in members)
    reports = (analysis.evaluate(run.env, run.policy, seed=EVALUATION_SEED) for run in runs)
    return [member | report for member, report in zip(members, reports, strict=True)]


def print_table(headings: Sequence[str], lines: Iterable[Sequence[Any]]) -> None:
    print()
    for cells in (headings, ["---"] * len(headings), *lines):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def estimate(row: Mapping[str, Any], name: str, digits: int = 1) -> str:
    low, high = row[f"{name}_interval"]
    return f"{row[name]:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def each_seed(summary: Mapping[str, Any], digits: int = 1) -> str:
    return ", ".join(f"{value:.{digits}f}" for value in summary["values"])
