"""Score players on a suite of scenarios, beside partners that they did not choose."""

from collections.abc import Iterator

from jaxstaghunt.analysis.statistics import Row, columns
from jaxstaghunt.analysis.suites import scores
from jaxstaghunt.analysis.suites.reading import BUILT_IN, DEFAULT_SUITE
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_rows, print_sideways
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import ListOf, option, take, text
from jaxstaghunt.policies.batches import EPISODES

FLAGS = {
    **players.SEATS,
    "players": option(None, ListOf(text), f"each is a sweep folder, {players.WHO}"),
    "suite": option(DEFAULT_SUITE, text, f"{', '.join(BUILT_IN)}, or a file of your own"),
    **take(flags.ANALYSIS, flags.ANALYSIS.keys() - {"env"}),  # The suite names the games.
    "episodes": option(scores.SCORE_EPISODES, EPISODES, "episodes to play in each scenario"),
}


def run(settings: Settings) -> None:
    results.optional_file(settings)
    report = scored(settings)
    results.deliver(settings, report, list(_table(report)), lambda: _show(report))


def scored(settings: Settings) -> Row:
    if not (words := settings.get("players")):
        raise ValueError(f"name whom to score: a sweep folder, {players.WHO}")
    return scores.report(
        words[0] if len(words) == 1 else list(words),
        settings.get("suite") or DEFAULT_SUITE,
        settings["plugin"],
        **take(settings, ("seed", "episodes", "steps")),
    )


def _table(report: Row) -> Iterator[Row]:
    """For each run, a row for each scenario, and one without a scenario for its score on the suite."""
    for run in report.get("runs", [report]):
        labels = {"suite": report["suite"]} | take(run, run.keys() - scores.RESULTS)
        blank = dict.fromkeys(run["scenarios"][0])
        yield from (labels | row for row in (*run["scenarios"], blank | take(run, blank)))


def _show(report: Row) -> None:
    if "conditions" not in report:
        rows = [*report["scenarios"], report | {"scenario": f"all of {report['suite']}"}]
        print_rows(rows, report["scenarios"][0], "means with 95 % intervals across episodes")
        return
    table, whole = {}, f"all of {report['suite']}"
    for condition in report["conditions"]:
        table[condition["name"]] = column = take(condition, ["seeds"])
        for row in (*condition["scenarios"], condition | {"scenario": whole}):
            column |= columns(row["scenario"], (row["score"], row["score_interval"]))
    caption = "95 % intervals are across seeds or, where there is one, across episodes"
    print_sideways(
        "score", table, [*(row["scenario"] for row in condition["scenarios"]), whole, "seeds"], caption
    )
    if differences := [row for row in report["differences"] if row["difference_interval"]]:
        print_rows(differences, ["name", "versus", "difference"], "name less versus")
