"""Let agents of different runs, or scripted players, meet, and report the matrix of returns."""

from jaxstaghunt import analysis
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import Row, columns, grouped
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_sideways
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import ListOf, option, text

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
    words = _expanded(settings["players"], settings)
    others = _expanded(settings["partners"], settings) if settings.get("partners") else words
    env, found = players.meeting([*words, *others], settings)
    ours, theirs = ({word: found[word] for word in each} for each in (words, others))
    rows = analysis.crossplay(env, ours, partners=theirs, **flags.sampling(settings))
    matrix = [[row["mean_return"] for row in own] for _, own in grouped(rows, ["player"])]
    report = {"players": list(ours), "partners": list(theirs), "matrix": matrix, "crossplay": rows}
    report |= provenance([env], settings.get("seed", 0))
    results.deliver(settings, report, rows, lambda: _show(rows, list(ours)))


def _expanded(words: list[str], settings: Settings) -> list[str]:
    def runs(sweep: str) -> list[str]:
        return [str(member.folder) for member in conditions.trained_members(sweep)]

    return [
        each for word in words for each in (runs(word) if players.names_sweep(word, settings) else [word])
    ]


def _show(rows: list[Row], names: list[str]) -> None:
    beside: dict[str, Row] = {}
    for row in rows:
        estimate = row["mean_return"], row["mean_return_interval"]
        beside.setdefault(f"beside {row['partner']}", {}).update(columns(row["player"], estimate))
    print_sideways("return of", beside, names)
