"""Score players on a suite of scenarios, beside partners that they did not choose."""

from collections.abc import Iterator

from jaxstaghunt._core.options import ListOf, option, subset, text
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.analysis.conditions import DIVERGED, FINISHED, UNFINISHED
from jaxstaghunt.analysis.statistics import Row, columns, labelled
from jaxstaghunt.analysis.suites import scores
from jaxstaghunt.analysis.suites.reading import BUILT_IN, DEFAULT_SUITE
from jaxstaghunt.analysis.suites.scores import MET
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.compare import show_left_out
from jaxstaghunt.cli.output import print_rows, print_sideways
from jaxstaghunt.cli.settings import Settings

FLAGS = {
    **players.SEATS,
    "players": option(None, ListOf(text), f"each is a sweep folder, {players.WHO}"),
    "suite": option(DEFAULT_SUITE, text, f"{', '.join(BUILT_IN)}, or a file of your own"),
    **subset(flags.ANALYSIS, flags.ANALYSIS.keys() - {"env"}),  # The suite names the games.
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
        **subset(settings, ("seed", "episodes", "steps")),
    )


def _table(report: Row) -> Iterator[Row]:
    """For each run, a row for each scenario, and one without a scenario for its score on the suite."""
    for run in report.get("runs", [report]):
        labels = {"suite": report["suite"]} | subset(run, run.keys() - scores.RESULTS)
        blank = dict.fromkeys(run["scenarios"][0])
        yield from (labelled(labels, row) for row in (*run["scenarios"], blank | subset(run, blank)))
    yield from ({"suite": report["suite"]} | row for row in report.get("left_out", ()))


def _show(report: Row) -> None:
    whole = f"all of {report['suite']}"
    if "conditions" in report:
        _show_conditions(report, whole)
        return
    rows = [*report["scenarios"], report | {"scenario": whole, MET: None}]
    names = [name for name in report["scenarios"][0] if name != MET or report[MET]]
    caption = "means with 95 % intervals across episodes"
    if report.get("status", FINISHED) != FINISHED:
        caption += f"; the run is {report['status']}"
    if "steps" in report:
        caption += f"; these are its weights at {report['steps']:,} steps"
    print_rows([row | {MET: ", ".join(row[MET] or ())} for row in rows], names, caption)


def _show_conditions(report: Row, whole: str) -> None:
    conditions = report["conditions"]
    counts = ["seeds", *(lost for lost in (DIVERGED, UNFINISHED) if any(row[lost] for row in conditions))]
    lines = [whole, *counts]
    for at, row in enumerate(conditions[0]["scenarios"]):
        lines.insert(at, _unused(row["scenario"], lines))
    table = {}
    for condition in conditions:
        table[condition["name"]] = column = subset(condition, counts)
        for line, row in zip(lines, (*condition["scenarios"], condition), strict=False):
            column |= columns(line, (row["score"], row["score_interval"]))
    print_sideways(
        "score", table, lines, "95 % intervals are across seeds or, where there is one, across episodes"
    )
    if met := [{"name": row["name"], MET: ", ".join(row[MET])} for row in conditions if row[MET]]:
        print_rows(met, caption="these were met in training, so their scenarios are not held out")
    if differences := [row for row in report["differences"] if row["difference_interval"]]:
        print_rows(differences, ["name", "versus", "difference"], "name less versus")
    show_left_out(report)


def _unused(name: str, taken: list[str]) -> str:
    """A scenario's name, in quotes if it would stand for another line of the table or for an interval."""
    return _unused(f'"{name}"', taken) if name in taken or name.endswith("_interval") else name
