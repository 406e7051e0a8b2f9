"""Put a run, each run of a sweep, or a scripted player into controlled scenes, and count its choices."""

from collections.abc import Iterator
from pathlib import Path

from jaxstaghunt import analysis
from jaxstaghunt.analysis import studies
from jaxstaghunt.analysis.probes.scripts import BUILT_IN
from jaxstaghunt.analysis.probes.trials import read_scripts
from jaxstaghunt.analysis.statistics import Row, grouped
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.mappo.storage.weights import kept_steps
from jaxstaghunt.options import Boolean, ListOf, option, take, text

FLAGS = {
    **players.SEATS,
    "probes": option(None, ListOf(text), f"files, or any of {', '.join(BUILT_IN)} (default: these)"),
    "over_training": option(False, Boolean(), "probe all the weights that keep_weights_every kept"),
    **flags.ANALYSIS,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    results.new_file(settings)
    if not settings.get("players"):
        raise ValueError(f"name who to probe: {players.WHO}")
    rows = table(settings)
    labels = [
        name
        for name in rows[0]
        if name not in ("run", "outcome", "probability", "probability_interval", "episodes")
    ]

    def show() -> None:
        for _, own in grouped(rows, ["probe"]):
            wide = [
                cast | {row["outcome"]: f"{row['probability']:.3f}" for row in each}
                for cast, each in grouped(own, labels)
            ]
            print_rows(wide, caption=f"what comes first, in {rows[0]['episodes']:,} episodes each")

    results.deliver(settings, {"probes": rows}, rows, show)


def table(settings: Settings) -> list[Row]:
    read_scripts(settings.get("probes"))  # A bad file is refused before any run is loaded.
    rows = []
    for labels, own in _subjects(settings):
        env, policy, _ = players.at_table(own, "")
        rows += [
            labels | row
            for row in analysis.probe(env, policy, settings.get("probes"), **flags.sampling(settings))
        ]
    return rows


def _subjects(settings: Settings) -> Iterator[tuple[Row, Settings]]:
    """The labels of each policy to probe, and the settings that select it."""
    tables: list[tuple[Row, list[str]]] = [({}, settings["players"])]
    if players.is_study(settings):
        tables = [
            (member.labels, [str(member.folder)]) for member in studies.trained_members(settings["players"])
        ]
    for labels, words in tables:
        for moment in _moments(settings, Path(words[0])):
            yield labels | moment, {**settings, "players": words, **moment}


def _moments(settings: Settings, folder: Path) -> list[Row]:
    if not settings.get("over_training"):
        return [{}]
    for name in take(settings, ["steps"]):
        raise ValueError(f"{name} cannot be given with --over-training")
    if not (kept := kept_steps(folder)):
        raise ValueError(f"{folder} kept no earlier weights; train it with --keep-weights-every")
    return [{"steps": steps} for steps in kept]
