"""Let agents of different runs, or scripted players, meet, and report the matrix of returns."""

from pathlib import Path

from jaxstaghunt import analysis
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.statistics import Row, columns, grouped
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_sideways
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import ListOf, option, text
from jaxstaghunt.runs.formats import is_sweep

FLAGS = {
    **players.SEATS,
    "players": option(None, ListOf(text), f"each is {players.WHO}; a sweep folder stands for its runs"),
    **flags.ANALYSIS,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    results.optional_file(settings)
    if not settings.get("players"):
        raise ValueError(f"name who meets: each is {players.WHO}")
    words = [each for word in settings["players"] for each in _expanded(word)]
    env, found = players.meeting(words, settings)
    rows = analysis.crossplay(env, found, **flags.sampling(settings))
    matrix = [[row["mean_return"] for row in own] for _, own in grouped(rows, ["player"])]
    report = {"players": list(found), "matrix": matrix, "crossplay": rows}
    results.deliver(settings, report, rows, lambda: _show(rows, list(found)))


def _expanded(word: str) -> list[str]:
    if not is_sweep(Path(word)):
        return [word]
    return [str(member.folder) for member in conditions.trained_members(word)]


def _show(rows: list[Row], names: list[str]) -> None:
    beside: dict[str, Row] = {f"beside {name}": {} for name in names}
    for row in rows:
        estimate = row["mean_return"], row["mean_return_interval"]
        beside[f"beside {row['partner']}"] |= columns(row["player"], estimate)
    print_sideways("return of", beside, names)
