"""Put a run, each run of a sweep, or a scripted player into controlled scenes, and count its choices."""

from pathlib import Path

from jaxstaghunt import progress
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.probes.scripts import BUILT_IN
from jaxstaghunt.analysis.probes.trials import probe_scripts, read_scripts
from jaxstaghunt.analysis.statistics import Row, grouped
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import Boolean, ListOf, option, take, text
from jaxstaghunt.runs.weights import kept_steps

BY_ID = "by_subject", "by_partner"
FLAGS = {
    **players.SEATS,
    "players": option(None, ListOf(text), "run or sweep folders, or one built-in player"),
    "probes": option(None, ListOf(text), f"files, or any of {', '.join(BUILT_IN)} (default: these)"),
    "over_training": option(False, Boolean(), "probe all the weights that keep_weights_every kept"),
    "by_subject": option(False, Boolean(), "give each agent rows of its own as the subject"),
    "by_partner": option(False, Boolean(), "give each agent rows of its own as a partner"),
    **flags.ANALYSIS,
    **flags.GROUPS,
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
    results.optional_file(settings)
    if not settings.get("players"):
        raise ValueError(f"name who to probe: {players.WHO}")
    rows = table(settings)
    results.deliver(settings, {"probes": rows}, rows, lambda: _show(rows))


def table(settings: Settings) -> list[Row]:
    scripts, rows = read_scripts(settings.get("probes")), []
    subjects = [(labels, word, _moments(settings, Path(word))) for labels, word in _subjects(settings)]
    for labels, word, moments in progress.counted("", subjects):
        for moment in progress.counted("", moments):
            env, policy, _ = players.at_table({**settings, "players": [word], **moment})
            found = probe_scripts(env, policy, scripts, **flags.measuring(settings), **take(settings, BY_ID))
            rows += [labels | moment | row for row in found]
    return rows


def _show(rows: list[Row]) -> None:
    measured = "run", "probe", "outcome", "episodes", "probability", "turn"
    labels = [name for name in rows[0] if name.removesuffix("_interval") not in measured]
    for title, own in grouped(rows, ["probe"]):
        casts = grouped(own, labels)
        wide = [cast | {row["outcome"]: _cell(row) for row in each} for cast, each in casts]
        caption = f"what comes first (and its mean turn), in {rows[0]['episodes']:,} episodes each"
        print_rows(wide, caption=f"{title['probe']}: {caption}")


def _cell(row: Row) -> str:
    return f"{row['probability']:.3f}" + (f" ({row['turn']:.1f})" if row["turn"] else "")


def _subjects(settings: Settings) -> list[tuple[Row, str]]:
    """Several runs are told apart by their labels."""
    if len(words := settings["players"]) == 1 and not players.is_study(settings):
        return [({}, words[0])]
    return [(member.labels, str(member.folder)) for member in conditions.trained_members(words)]


def _moments(settings: Settings, folder: Path) -> list[Row]:
    if not settings.get("over_training"):
        return [{}]
    for name in take(settings, ["steps"]):
        raise ValueError(f"{name} cannot be given with --over-training")
    if not (kept := kept_steps(folder)):
        raise ValueError(f"{folder} kept no earlier weights; train it with --keep-weights-every")
    return [{"steps": steps} for steps in kept]
