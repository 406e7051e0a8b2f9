"""Let agents of different runs, or scripted players, meet, and report the matrix of returns."""

from pathlib import Path

from jaxstaghunt import analysis
from jaxstaghunt.analysis import studies
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_sideways
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import ListOf, option, text

FLAGS = {
    **players.SEATS,
    "players": option(None, ListOf(text), f"each is {players.WHO}; a sweep folder stands for its runs"),
    **flags.ANALYSIS,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    results.new_file(settings)
    if not settings.get("players"):
        raise ValueError(f"name who meets: each is {players.WHO}")
    found = players.find(
        [name for word in settings["players"] for name in _expanded(word)], settings.get("steps")
    )
    rows = analysis.crossplay(players.game_of(found, settings), found, **flags.sampling(settings))
    beside: dict[str, dict] = {f"beside {name}": {} for name in found}
    for row in rows:
        beside[f"beside {row['partner']}"] |= {
            row["player"]: row["mean_return"],
            f"{row['player']}_interval": row["mean_return_interval"],
        }
    report = {
        "players": list(found),
        "matrix": [[each[name] for each in beside.values()] for name in found],
        "crossplay": rows,
    }
    results.deliver(settings, report, rows, lambda: print_sideways("return of", beside, list(found)))


def _expanded(word: str) -> list[str]:
    return (
        [str(member.folder) for member in studies.trained_members(word)]
        if studies.is_sweep(Path(word))
        else [word]
    )
