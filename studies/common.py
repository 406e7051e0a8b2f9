"""Run a study's sweep, and print its tables as Markdown."""

import argparse
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from benchmarks import machine
from jaxstaghunt import analysis, mappo
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis.conditions import own_seed
from jaxstaghunt.analysis.statistics import columns, difference_with_interval
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.plugins import NO_PLUGINS

HERE = Path(__file__).parent
EVALUATION_SEED = 1000  # Each run's own follows from this.

Row = dict[str, Any]


def trained(name: str, description: str | None) -> tuple[Path, list[Row]]:
    """The sweep's folder, and a row for each run. The same command goes on with one that was stopped."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs", name), help="folder for runs and figures")
    parser.add_argument("--total-steps", type=float, help="of each run, in place of the config's")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of the config's")
    parser.add_argument("--preset", help="such as large, for an accelerator")
    changes = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    out, config = changes.pop("out"), yaml.safe_load((HERE / f"{name}.yaml").read_text())
    if "total_steps" in changes and "keep_weights_every" in config:  # As many are kept.
        scale = changes["total_steps"] / config["total_steps"]
        changes["keep_weights_every"] = math.ceil(config["keep_weights_every"] * scale)
    if "rules" in config["vary"]:
        config["vary"]["rules"] = [list(map(NO_PLUGINS.rule, words)) for words in config["vary"]["rules"]]
    print(machine.describe(), flush=True)
    results = mappo.sweep(**config | changes, out=out)
    return out, [
        subset(row, ("run", *config["vary"], "seed")) | episodes_of(out / row["run"]) for row in results
    ]


def episodes_of(folder: Path) -> Row:
    """Each run plays episodes of its own, so that intervals across seeds carry the luck of those."""
    return {"evaluation_seed": own_seed(RunFolder(folder), EVALUATION_SEED)}


def evaluated(out: Path, members: list[Row]) -> list[Row]:
    runs = ((member, mappo.load(out / member["run"])) for member in members)
    return [member | analysis.evaluate(run.env, run, seed=member["evaluation_seed"]) for member, run in runs]


def earlier_steps(out: Path, member: Row) -> list[int]:
    """Those at which a run kept its weights before the end."""
    last = mappo.load(out / member["run"]).metrics[-1]["steps"]
    return [steps for steps in RunFolder(out / member["run"]).kept_steps() if steps < last]


def difference(one: Row, other: Row) -> Row:
    """Of two summaries' means, as `gap`, with Welch's interval."""
    return columns("gap", difference_with_interval(one["values"], other["values"]))


def print_table(headings: Sequence[str], lines: Iterable[Sequence[Any]]) -> None:
    print()
    for cells in (headings, ["---"] * len(headings), *lines):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def estimate(row: Mapping[str, Any], name: str, digits: int = 1) -> str:
    if row[f"{name}_interval"] is None:
        return "undefined" if row[name] is None else f"{row[name]:z.{digits}f}"
    low, high = row[f"{name}_interval"]
    return f"{row[name]:z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"


def each_seed(summary: Mapping[str, Any], digits: int = 1) -> str:
    return ", ".join(f"{value:z.{digits}f}" for value in summary["values"])
