"""Evaluate run and sweep folders by condition, and report the differences, with intervals across seeds."""

from jaxstaghunt._core.options import ListOf, Real, option, subset, text
from jaxstaghunt.analysis import comparisons, conditions
from jaxstaghunt.analysis.conditions import DIVERGED, UNFINISHED
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.env import Env
from jaxstaghunt.policies import Policy
from jaxstaghunt.runs.folder import RunFolder

OF_SEEDS: flags.Flags = {
    "metric": option(None, comparisons.METRIC, "what to compare across seeds (default: learner_return)"),
    "threshold": option(None, Real(), "also give the share of seeds whose metric reaches this"),
}
FLAGS = {
    "folders": option(None, ListOf(text), "run or sweep folders"),
    **OF_SEEDS,
    **subset(players.SEATS, ["steps"]),
    **flags.ANALYSIS,
    **flags.GROUPS,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    results.optional_file(settings)
    if not settings.get("folders"):
        raise ValueError("name what to compare: run or sweep folders")
    deliver(settings, by_condition(settings["folders"], settings))


def by_condition(folders: list[str], settings: Settings) -> Row:
    def seated(folder: RunFolder) -> tuple[Env, Policy]:
        return players.at_table({**settings, "players": [folder]})[:2]

    metric, threshold = settings.get("metric"), settings.get("threshold")
    opened = conditions.opened(folders, settings["plugin"])
    return comparisons.compared(opened, seated, metric, threshold, **flags.measuring(settings))


def deliver(settings: Settings, report: Row) -> None:
    def show() -> None:
        show_conditions(report["conditions"], ["name"])
        _show_differences(report["differences"])
        show_left_out(report)

    results.deliver(settings, report, [*report["runs"], *report["left_out"]], show)


def show_conditions(summaries: list[Row], labels: list[str]) -> None:
    lost = [status for status in (DIVERGED, UNFINISHED) if any(row[status] for row in summaries)]
    estimates = subset(summaries[0], ("mean", "interquartile_mean", "share"))
    caption = f"{summaries[0]['metric']}, with 95 % intervals across seeds"
    print_rows(summaries, [*labels, "seeds", *lost, *estimates], caption)


def show_left_out(report: Row) -> None:
    if report.get("left_out"):
        print_rows(report["left_out"], ["run", "name", "seed", "status"], "left out of the figures above")


def _show_differences(rows: list[Row]) -> None:
    if not rows:
        return
    caption, hidden = "name less versus", {"metric"}
    if not any(row["games_differ_in"] for row in rows):
        hidden.add("games_differ_in")
    elif rows[0]["metric"] in comparisons.OF_REWARDS:
        caption += "; to compare the returns of different games, choose one with its flags or --env"
    print_rows(rows, subset(rows[0], rows[0].keys() - hidden), caption)
