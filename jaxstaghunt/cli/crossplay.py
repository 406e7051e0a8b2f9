"""Let agents of different runs, or scripted players, meet, and report the matrix of returns."""

from jaxstaghunt import analysis
from jaxstaghunt._core.options import ListOf, option, text
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import Row, columns, grouped
from jaxstaghunt.cli import compare, flags, players, results
from jaxstaghunt.cli.output import print_sideways
from jaxstaghunt.cli.settings import Settings

FLAGS = {
    **players.SEATS,
    "players": option(None, ListOf(text), f"each is {players.WHO}; a sweep folder stands for its runs"),
    "partners": option(None, ListOf(text), "whom the players meet (default: one another)"),
    **flags.ANALYSIS,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    results.optional_file(settings)
    if not settings.get("players"):
        raise ValueError(f"name who meets: each is {players.WHO}")
    sides = settings["players"], settings.get("partners") or settings["players"]
    named = dict.fromkeys(word for side in sides for word in side)
    sweeps = {word: conditions.listed(word) for word in named if players.names_several(word, settings)}
    runs = {word: [str(each.folder) for each in conditions.finished(sweeps[word])] for word in sweeps}
    words, others = ([each for word in side for each in runs.get(word, [word])] for side in sides)
    env, found = players.meeting([*words, *others], settings)
    ours, theirs = ({str(word): found[word] for word in each} for each in (words, others))
    rows = analysis.crossplay(env, ours, partners=theirs, **flags.sampling(settings))
    matrix = [[row["mean_return"] for row in own] for _, own in grouped(rows, ["player"])]
    report: Row = {"players": list(ours), "partners": list(theirs), "matrix": matrix, "crossplay": rows}
    report["left_out"] = [row for listed in sweeps.values() for row in conditions.left_out(listed)]
    report |= provenance([env], settings.get("seed", 0))
    results.deliver(settings, report, rows, lambda: _show(report))


def _show(report: Row) -> None:
    beside: dict[str, Row] = {}
    for row in report["crossplay"]:
        estimate = row["mean_return"], row["mean_return_interval"]
        beside.setdefault(f"beside {row['partner']}", {}).update(columns(row["player"], estimate))
    print_sideways("return of", beside, report["players"])
    compare.show_left_out(report)
