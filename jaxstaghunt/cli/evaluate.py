"""Report returns and social metrics: of a run, of scripted or random play, or of a sweep by condition."""

from functools import partial
from pathlib import Path

from jaxstaghunt import analysis
from jaxstaghunt._core.options import ListOf, option, subset, text
from jaxstaghunt.analysis import metrics
from jaxstaghunt.analysis.intergroup import labels_of
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.cli import compare, flags, players, results
from jaxstaghunt.cli.output import print_sideways
from jaxstaghunt.cli.settings import Settings

FLAGS = {
    **players.SEATS,
    **flags.ANALYSIS,
    **flags.GROUPS,
    "metrics": option(None, ListOf(text), "also report these functions of a --plugin"),
    "events": option(None, text, "also write every turn's events to this new CSV file"),
    **compare.OF_SEEDS,
    **flags.ENVIRONMENT,
}
TABLES = ("agents", "rosters")


def run(settings: Settings) -> None:
    given = results.optional_file(settings), results.optional_file(settings, "events", [".csv"])
    files = [path.resolve() for path in given if path]
    if len(set(files)) < len(files):
        raise ValueError("--out and --events must be two files")
    if players.is_study(settings):
        _evaluate_study(settings)
    else:
        _evaluate_table(settings)


def _evaluate_table(settings: Settings) -> None:
    if given := list(subset(settings, compare.OF_SEEDS)):
        raise ValueError(f"{given[0]} compares seeds, so it needs a sweep folder")
    env, policy, name = players.at_table(settings)
    labels_of(env, settings.get("groups"))  # Bad ones are refused before any file is written.
    if path := settings.get("events"):
        results.write(Path(path), results.as_table(analysis.events(env, policy, **flags.sampling(settings))))
    own = settings.get("metrics") or {}
    report = analysis.evaluate(env, policy, metrics=own, **flags.measuring(settings))
    overall, rosters, agents = _overall(report), report["rosters"], report["agents"]
    parts = {"all": overall} | {row["roster"]: row for row in rosters if len(rosters) > 1}
    parts |= {f"agent {row['agent']} ({row['kind']})": row for row in agents}
    table = [dict.fromkeys(("roster", "agent", "kind")) | row for row in (overall, *rosters, *agents)]
    idle = "turns_removed" if env.game.freezes else "turns_frozen"
    shown = [
        name for name in metrics.NAMES if name != idle and any(row.get(name) is not None for row in table)
    ]
    show = partial(print_sideways, name, parts, ["episodes", *shown, *own])
    results.deliver(settings, report, table, show)


def _evaluate_study(settings: Settings) -> None:
    if given := list(filter(settings.get, ("events", "metrics"))):
        raise ValueError(f"{given[0]} needs one run, not a sweep")
    compare.deliver(settings, compare.by_condition(settings["players"], settings))


def _overall(report: Row) -> Row:
    return {name: value for name, value in report.items() if name not in TABLES}
