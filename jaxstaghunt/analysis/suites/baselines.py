"""The published results. `published/` has a CSV file for each built-in suite, with a row for each seed.

A row has a column for each of its scores, and one for its score in each scenario. `NAME_margin` is half the
width of a score's 95 % interval across episodes.
"""

import csv
from pathlib import Path

from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis.statistics import EVALUATION_SEED, Row, columns
from jaxstaghunt.analysis.suites.scenarios import PARTS, Suite

FOLDER = Path(__file__).with_name("published")
SCORES = ("score", *PARTS)


def published_runs(suite: Suite) -> list[Row]:
    """Return what is known of each published run, in the form of a report's `runs`."""
    if not suite.is_built_in or not (path := FOLDER / f"{suite.name}.csv").exists():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [_run(suite, row) for row in csv.DictReader(file)]


def published_row(run: Row, facts: Row) -> Row:
    """Return a scored run as a row of such a file, with any other `facts` that are known of it."""
    row = subset(run, ("name", EVALUATION_SEED)) | facts
    for name in (each for each in SCORES if run.get(each) is not None):
        low, high = run[f"{name}_interval"]
        row |= {name: run[name], f"{name}_margin": (high - low) / 2}
    row |= {each["scenario"]: each["score"] for each in run["scenarios"]}
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in row.items()}


def _run(suite: Suite, row: dict[str, str]) -> Row:
    run: Row = {"name": row["name"], EVALUATION_SEED: int(row[EVALUATION_SEED]), "scenarios": []}
    run["total_steps"] = int(steps) if (steps := row.get("total_steps")) else None
    for name in SCORES:
        value, margin = (float(row[each]) if each in row else None for each in (name, f"{name}_margin"))
        run |= columns(
            name, (value, None if value is None or margin is None else [value - margin, value + margin])
        )
    for scenario in suite.scenarios:
        (floor, ceiling), score = scenario.anchors, float(row[scenario.name])
        known = {"mean_return": floor + score * (ceiling - floor), "score": score}
        run["scenarios"].append(scenario.labels)
        for name in "mean_return", "partner_return", "stags", "hares", "score":
            run["scenarios"][-1] |= columns(name, (known.get(name), None))
    return run
