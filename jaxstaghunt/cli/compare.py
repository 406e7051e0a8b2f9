"""Evaluate run and sweep folders by condition, and report the differences, with intervals across seeds."""

from jaxstaghunt import progress
from jaxstaghunt.analysis import comparisons, conditions
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import ListOf, Real, option, take, text

OF_SEEDS: flags.Flags = {
    "metric": option("mean_return", comparisons.METRIC, "what to compare across seeds"),
    "threshold": option(None, Real(), "also give the share of seeds whose metric reaches this"),
}
FLAGS = {
    "folders": option(None, ListOf(text), "run or sweep folders"),
    **OF_SEEDS,
    **take(players.SEATS, ["steps"]),
    **flags.ANALYSIS,
    **flags.GROUPS,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    results.optional_file(settings)
    if not settings.get("folders"):
        raise ValueError("name what to compare: run or sweep folders")
    report = by_condition(settings["folders"], settings)

    def show() -> None:
        show_conditions(report["conditions"], ["name"])
        if differences := report["differences"]:
            print_rows(
                differences, take(differences[0], differences[0].keys() - {"metric"}), "name less versus"
            )

    results.deliver(settings, report, report["runs"], show)


def by_condition(folders: list[str], settings: Settings) -> dict[str, list[Row]]:
    metric = comparisons.METRIC("metric", settings.get("metric", "mean_return"))
    members, rows = conditions.trained_members(folders), []
    for member in progress.counted("evaluating the runs", members):
        env, policy, _ = players.at_table({**settings, "players": [str(member.folder)]})
        rows.append(comparisons.evaluated(member, env, policy, metric, **flags.measuring(settings)))
    return comparisons.compared(members, rows, metric, settings.get("threshold"))


def show_conditions(summaries: list[Row], labels: list[str]) -> None:
    estimates = take(summaries[0], ("seeds", "mean", "interquartile_mean", "share"))
    print_rows(
        summaries, [*labels, *estimates], f"{summaries[0]['metric']}, with 95 % intervals across seeds"
    )
