"""The commands for suites: `score` and `anchors`."""

from collections.abc import Iterator

from jaxstaghunt import analysis
from jaxstaghunt._core.options import Boolean, ListOf, option, subset, text
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import Row, columns, labelled
from jaxstaghunt.analysis.suites.scales import ANCHOR_EPISODES, anchor_names, frozen_name
from jaxstaghunt.analysis.suites.scenarios import BUILT_IN, DEFAULT_SUITE, PARTS, read_suite
from jaxstaghunt.analysis.suites.scores import MET, RESULTS
from jaxstaghunt.analysis.tables import PER_EPISODE
from jaxstaghunt.cli import output, players
from jaxstaghunt.cli.flags import ANALYSIS, LONG_TABLE, SAMPLING, Flags, Settings, command
from jaxstaghunt.cli.output import print_left_out, print_rows, print_sideways
from jaxstaghunt.runs.folder import FINISHED
from jaxstaghunt.runs.players import WHO

OF_SUITES: Flags = {
    "suite": option(DEFAULT_SUITE, text, f"{', '.join(BUILT_IN)}, or a file of your own"),
    **subset(ANALYSIS, ANALYSIS.keys() - {"env"}),  # The suite names the games.
}

BASELINES: Flags = {
    "baselines": option(False, Boolean(), "add the published results, and the differences from them")
}


@command(
    players.SEATS,
    {"players": option(None, ListOf(text), f"each is a sweep folder, {WHO}")},
    OF_SUITES,
    BASELINES,
    LONG_TABLE,
    {"episodes": option(None, EPISODES, "episodes to play in each scenario; without it, the suite's number")},
)
def score(settings: Settings) -> None:
    """Score players on a suite of scenarios, beside partners that they did not choose."""
    output.check_reports(settings)
    report = scored(settings)
    output.deliver(settings, report, list(_table(report)), lambda: _show(report))


def scored(settings: Settings) -> Row:
    if not (words := settings.get("players")):
        raise ValueError(f"name whom to score: a sweep folder, {WHO}")
    policy, suite = words[0] if len(words) == 1 else list(words), settings.get("suite") or DEFAULT_SUITE
    options = subset(settings, ("steps", "greedy", *BASELINES, *SAMPLING))
    return analysis.score(
        policy, suite, plugins=settings["plugin"], per_episode=bool(settings.get(PER_EPISODE)), **options
    )


def _table(report: Row) -> Iterator[Row]:
    """Yield each run's row for each scenario, and one without a scenario for its scores on the suite."""
    for run in report.get("runs", [report]):
        labels = {"suite": report["suite"]} | subset(run, run.keys() - {*RESULTS, PER_EPISODE, "mark"})
        blank = dict.fromkeys(run["scenarios"][0])
        for part in _parts(run):
            blank |= columns(part, (None, None))
        yield from (labelled(labels, blank | row) for row in (*run["scenarios"], subset(run, blank)))
    yield from ({"suite": report["suite"]} | row for row in report.get("left_out", ()))


def _parts(result: Row) -> list[str]:
    return [part for part in PARTS if result[part] is not None]


def _lines(result: Row, suite: str) -> list[Row]:
    """Return the rows that the terminal shows: the scenarios, each part, and the whole suite."""
    totals = [
        {"scenario": f"all of {name}"} | columns("score", (result[column], result[f"{column}_interval"]))
        for name, column in [*((part, part) for part in _parts(result)), (suite, "score")]
    ]
    return [*result["scenarios"], *totals]


def _show(report: Row) -> None:
    (_show_conditions if "conditions" in report else _show_one)(report)
    if mark := report["mark"]:
        print_rows([mark], ["name", *PARTS, "score"], "the hand-written rule that a method must beat")


def _show_one(report: Row) -> None:
    names = ["scenario", "mean_return", "partner_return", "score", *[MET] * bool(report[MET])]
    caption = "means with 95 % intervals across episodes"
    if report.get("status", FINISHED) != FINISHED:
        caption += f"; the run is {report['status']}"
    if "steps" in report:
        caption += f"; these are its weights at {report['steps']:,} steps"
    rows = [row | {MET: ", ".join(row.get(MET) or ())} for row in _lines(report, report["suite"])]
    print_rows(rows, names, caption)


def _show_conditions(report: Row) -> None:
    conditions = report["conditions"]
    counts, rows = output.seed_counts(conditions), [_lines(each, report["suite"]) for each in conditions]
    lines = [*(row["scenario"] for row in rows[0][len(conditions[0]["scenarios"]) :]), *counts]
    for at, row in enumerate(conditions[0]["scenarios"]):
        lines.insert(at, _unused(row["scenario"], lines))
    table = {}
    for condition, own in zip(conditions, rows, strict=True):
        table[condition["name"]] = column = subset(condition, counts)
        for line, row in zip(lines, own, strict=False):
            column |= columns(line, (row["score"], row["score_interval"]))
            if not row["score_interval"]:  # It sets the digits shown, and a published scenario has none.
                column[line] = f"{row['score']:z.2f}"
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
        floor, ceiling = anchor_names(suite)
        print_rows(rows, ["scenario", floor, frozen_name(floor), "anchors"])
        print_rows(
            rows, ["scenario", "best_player", ceiling, frozen_name(ceiling)], "means with 95 % intervals"
        )

    played = provenance((each.env for each in suite.scenarios), settings.get("seed", 0))
    output.deliver(settings, {"anchors": rows} | played, rows, show)
