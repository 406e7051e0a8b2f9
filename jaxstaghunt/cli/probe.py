"""Put a run, each run of a sweep, or a scripted player into controlled scenes, and count its choices."""

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import Boolean, ListOf, option, subset, text
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.probes.scripts import BUILT_IN
from jaxstaghunt.analysis.probes.trials import probe_scripts, read_scripts
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import EVALUATION_SEED, Row, grouped, labelled
from jaxstaghunt.cli import compare, flags, players, results
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.players import look_up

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
    found = report(settings)
    table = [*found["probes"], *found.get("left_out", ())]
    results.deliver(settings, found, table, lambda: _show(found))


def report(settings: Settings) -> Row:
    """Several runs are told apart by their labels, and each seed of a condition has episodes of its own."""
    scripts, seed = read_scripts(settings.get("probes"), settings["plugin"]), settings.get("seed", 0)
    rows, envs = [], []
    subjects: list[tuple[Row, players.Word]] = [({}, settings["players"][0])]
    missing = {}
    if len(settings["players"]) > 1 or players.is_study(settings):
        found = conditions.listed(conditions.opened(settings["players"], settings["plugin"]))
        trained, missing = conditions.finished(found), {"left_out": conditions.left_out(found)}
        seeds = zip(trained, conditions.evaluation_seeds(trained, seed), strict=True)
        subjects = [(each.labels | {EVALUATION_SEED: own}, each.folder) for each, own in seeds]
    moments = {word: _moments(settings, word) for _, word in subjects}
    for labels, word in progress.counted("", subjects):
        options: Row = (
            flags.measuring(settings) | subset(settings, BY_ID) | {"seed": labels.get(EVALUATION_SEED, seed)}
        )
        for moment in progress.counted("", moments[word]):
            env, policy, _ = players.at_table({**settings, "players": [word], **moment})
            rows += [labelled(labels, moment | row) for row in probe_scripts(env, policy, scripts, **options)]
            envs.append(env)
    return {"probes": rows} | missing | provenance(envs, seed)


def _show(found: Row) -> None:
    rows, measured = (
        found["probes"],
        ("run", EVALUATION_SEED, "probe", "outcome", "episodes", "probability", "turn"),
    )
    labels = [name for name in rows[0] if name.removesuffix("_interval") not in measured]
    for title, own in grouped(rows, ["probe"]):
        casts = grouped(own, labels)
        wide = [cast | {row["outcome"]: _cell(row) for row in each} for cast, each in casts]
        caption = f"what comes first (and its mean turn), in {rows[0]['episodes']:,} episodes each"
        print_rows(wide, caption=f"{title['probe']}: {caption}")
    compare.show_left_out(found)


def _cell(row: Row) -> str:
    return f"{row['probability']:.3f}" + (f" ({row['turn']:.1f})" if row["turn"] else "")


def _moments(settings: Settings, word: players.Word) -> list[Row]:
    if not settings.get("over_training"):
        return [{}]
    for name in subset(settings, ["steps"]):
        raise ValueError(f"{name} cannot be given with --over-training")
    folder = look_up(word, settings["plugin"])
    if not (kept := folder.kept_steps() if isinstance(folder, RunFolder) else []):
        raise ValueError(f"{word} kept no earlier weights; train it with --keep-weights-every")
    return [{"steps": steps} for steps in kept]
