"""The command `evolution`."""

import csv
import io
from pathlib import Path

from jaxstaghunt import analysis
from jaxstaghunt._core.files import parse_json, read_text
from jaxstaghunt._core.options import ListOf, Word, option, subset, text
from jaxstaghunt.analysis import populations
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.cli import output
from jaxstaghunt.cli.flags import ANALYSIS, Settings, command
from jaxstaghunt.cli.output import print_rows

ENDS = "mean_return_low", "mean_return_high"
OPTIONS = {
    "population": option(populations.DEFAULT_POPULATION, populations.POPULATION, "members, for fixation"),
    "selection": option(
        populations.DEFAULT_SELECTION, populations.SELECTION, "its strength, per unit of return"
    ),
}


@command(
    {"sources": option(None, ListOf(text), "the JSON or CSV file that crossplay wrote")},
    OPTIONS,
    subset(ANALYSIS, ("config", "seed", "json", "out")),
)
def evolution(settings: Settings) -> None:
    """Report which player takes over a population, from the payoffs of cross-play."""
    output.optional_file(settings)
    if len(settings.get("sources") or ()) != 1:
        raise ValueError("name one file, which crossplay wrote with --out")
    rows = _read_table(Path(settings["sources"][0]))
    report = analysis.evolution(rows, **subset(settings, ("seed", *OPTIONS)))
    output.deliver(settings, report, report["players"], lambda: _show(report))


def _read_table(path: Path) -> list[Row]:
    words = read_text(path)
    if path.suffix.lower() == ".csv":
        delimiter = max(",;\t", key=words.lstrip().partition("\n")[0].count)
        rows = map(_filled, csv.DictReader(io.StringIO(words.lstrip(), newline=""), delimiter=delimiter))
        return [
            row | {"mean_return_interval": [row[end] for end in ENDS if end in row]} for row in rows if row
        ]
    if not isinstance(report := parse_json(words, str(path)), dict) or "crossplay" not in report:
        raise ValueError(f"{path} is not the JSON of crossplay; write one with --out")
    return report["crossplay"]


def _filled(cells: Row) -> Row:
    return {
        name.strip().lower(): Word(cell.strip())
        for name, cell in cells.items()
        if name and (cell or "").strip()
    }


def _show(report: Row) -> None:
    mixed = {
        "player": "(no one player)",
        "basin": report["mixed"],
        "basin_interval": report["mixed_interval"],
    }
    rows = [*report["players"], *[mixed] * (mixed["basin"] > 0.005)]
    print_rows(rows, caption="the share of all mixes that ends in each player")
    points = [
        row | {"shares": ", ".join(f"{share:.2f} {name}" for name, share in row["shares"].items() if share)}
        for row in report["rest_points"]
    ]
    print_rows(points, caption="rest points")
    chances = [
        subset(row, ("mutant", "resident")) | {"probability": _small(row)} for row in report["fixation"]
    ]
    print_rows(chances, caption=f"that one mutant takes over; by chance it is 1 in {report['population']}")


def _small(row: Row) -> str:
    """Write a probability with two digits, however small it is."""
    interval = row["probability_interval"]
    return f"{row['probability']:.2g}" + (" ({:.2g} to {:.2g})".format(*interval) if interval else "")
