"""The commands for suites: `score` and `anchors`."""

from collections.abc import Iterator

from jaxstaghunt import analysis
from jaxstaghunt._core.options import ListOf, option, subset, text
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import Row, columns, labelled
from jaxstaghunt.analysis.suites.scales import ANCHOR_EPISODES
from jaxstaghunt.analysis.suites.scenarios import BUILT_IN, DEFAULT_SUITE, read_suite
from jaxstaghunt.analysis.suites.scores import MET, RESULTS, SCORE_EPISODES
from jaxstaghunt.cli import output, players
from jaxstaghunt.cli.flags import ANALYSIS, SAMPLING, Flags, Settings, command
from jaxstaghunt.cli.output import print_left_out, print_rows, print_sideways
from jaxstaghunt.runs.folder import FINISHED
from jaxstaghunt.runs.players import WHO

OF_SUITES: Flags = {
    "suite": option(DEFAULT_SUITE, text, f"{', '.join(BUILT_IN)}, or a file of your own"),
    **subset(ANALYSIS, ANALYSIS.keys() - {"env"}),  # The suite names the games.
}


@command(
    players.SEATS,
    {"players": option(None, ListOf(text), f"each is a sweep folder, {WHO}")},
    OF_SUITES,
    {"episodes": option(SCORE_EPISODES, EPISODES, "episodes to play in each scenario")},
)
def score(settings: Settings) -> None:
    """Score players on a suite of scenarios, beside partners that they did not choose."""
    output.optional_file(settings)
    report = scored(settings)
    output.deliver(settings, report, list(_table(report)), lambda: _show(report))


def scored(settings: Settings) -> Row:
    if not (words := settings.get("players")):
        raise ValueError(f"name whom to score: a sweep folder, {WHO}")
    policy, suite = words[0] if len(words) == 1 else list(words), settings.get("suite") or DEFAULT_SUITE
    return analysis.score(policy, suite, plugins=settings["plugin"], **subset(settings, ("steps", *SAMPLING)))


def _table(report: Row) -> Iterator[Row]:
    """Yield each run's row for each scenario, and one without a scenario for its score on the suite."""
    for run in report.get("runs", [report]):
        labels = {"suite": report["suite"]} | subset(run, run.keys() - RESULTS)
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
    counts = output.seed_counts(conditions)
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
    print_left_out(report)


def _unused(name: str, taken: list[str]) -> str:
    """Quote a scenario's name if it would stand for another line of the table or for an interval."""
    return _unused(f'"{name}"', taken) if name in taken or name.endswith("_interval") else name


@command(OF_SUITES, {"episodes": option(ANCHOR_EPISODES, EPISODES, "episodes to play for each anchor")})
def anchors(settings: Settings) -> None:
    """Measure the two returns that score 0 and 1 in each scenario of a suite."""
    output.optional_file(settings)
    suite = read_suite(settings.get("suite") or DEFAULT_SUITE, settings["plugin"])
    rows = analysis.anchors(suite, **subset(settings, SAMPLING))

    def show() -> None:
        print_rows(rows, ["scenario", "random_return", "frozen_random", "anchors"])
        print_rows(
            rows, ["scenario", "best_player", "best_return", "frozen_best"], "means with 95 % intervals"
        )

    played = provenance((each.env for each in suite.scenarios), settings.get("seed", 0))
    output.deliver(settings, {"anchors": rows} | played, rows, show)
