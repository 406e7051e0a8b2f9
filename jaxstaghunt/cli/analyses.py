"""The commands that measure play in one game: `evaluate`, `compare`, `dilemma`, `crossplay` and `probe`."""

from pathlib import Path

from jaxstaghunt import analysis
from jaxstaghunt._core import progress
from jaxstaghunt._core.options import Boolean, ListOf, Real, option, subset, text
from jaxstaghunt.analysis import comparisons, conditions
from jaxstaghunt.analysis.dilemmas import HARE_HUNTER, STAG_HUNTER
from jaxstaghunt.analysis.evaluation import METRIC_NAMES
from jaxstaghunt.analysis.ledgers import metrics_of_rules
from jaxstaghunt.analysis.players import group_labels
from jaxstaghunt.analysis.probes.scenes import BUILT_IN, read_scenes
from jaxstaghunt.analysis.provenance import provenance, shared_provenance
from jaxstaghunt.analysis.statistics import EVALUATION_SEED, Row, columns, grouped, labelled
from jaxstaghunt.analysis.tables import PER_EPISODE
from jaxstaghunt.channels import choosing
from jaxstaghunt.cli import output, players
from jaxstaghunt.cli.flags import (
    ANALYSIS,
    ENVIRONMENT,
    GROUPS,
    LONG_TABLE,
    SAMPLING,
    Flags,
    Settings,
    command,
    variations,
)
from jaxstaghunt.cli.output import print_left_out, print_rows, print_sideways
from jaxstaghunt.env import Env
from jaxstaghunt.rule import has_rounds
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import WHO, look_up
from jaxstaghunt.runs.sweeps import combinations

OF_SEEDS: Flags = {
    "metric": option(None, comparisons.METRIC, "what to compare across seeds (default: learner_return)"),
    "threshold": option(None, Real(), "also give the share of seeds whose metric reaches this"),
}
OF_PROBES: Flags = {
    "probes": option(None, ListOf(text), f"files, or any of {', '.join(BUILT_IN)} (default: these)"),
    "over_training": option(False, Boolean(), "probe all the weights that keep_weights_every kept"),
    "by_subject": option(False, Boolean(), "give each agent rows of its own as the subject"),
    "by_partner": option(False, Boolean(), "give each agent rows of its own as a partner"),
}
SIDES = {"cooperator": STAG_HUNTER, "defector": HARE_HUNTER}
PAYOFFS = "R: stag with stag, S: stag with hare, T: hare with stag, P: hare with hare"


@command(
    players.SEATS,
    ANALYSIS,
    GROUPS,
    {
        "metrics": option(None, ListOf(text), "also report these functions of a --plugin"),
        "events": option(None, text, "also write every turn's events to this new CSV file"),
    },
    LONG_TABLE,
    OF_SEEDS,
    ENVIRONMENT,
)
def evaluate(settings: Settings) -> None:
    """Report returns and social metrics: of a run, of scripted or random play, or of a sweep by condition."""
    output.check_reports(settings)
    if not players.names_a_sweep(settings):
        _evaluate_one(settings)
    elif refused := list(filter(settings.get, ("events", "metrics"))):
        raise ValueError(f"{refused[0]} needs one run, not a sweep")
    else:
        compare.run({**settings, "folders": settings["players"]})


def _evaluate_one(settings: Settings) -> None:
    if given := list(subset(settings, OF_SEEDS)):
        raise ValueError(f"{given[0]} compares seeds, so it needs a sweep folder")
    env, player, name = players.seated_player(settings)
    group_labels(env, settings.get("groups"))  # Bad ones are refused before any file is written.
    if path := settings.get("events"):
        output.write(Path(path), output.as_table(analysis.events(env, player, **subset(settings, SAMPLING))))
    own = settings.get("metrics") or {}
    options: Row = subset(settings, (*SAMPLING, *GROUPS)) | {PER_EPISODE: bool(settings.get(PER_EPISODE))}
    report = analysis.evaluate(env, player, metrics=own, **options)
    words = settings.get("players") or [name]
    for row in report.get(PER_EPISODE, ()):  # The library knows no words, but it knows a run's partners.
        if len(words) > 1 or not isinstance(player, Run):
            row["player"] = str(words[row["agent"] % len(words)])
    rosters, agents = report["rosters"], report["agents"]
    overall = subset(report, report.keys() - {"agents", "rosters", PER_EPISODE})
    parts = {"all": overall} | {row["roster"]: row for row in rosters if len(rosters) > 1}
    parts |= {f"agent {row['agent']} ({row['kind']})": row for row in agents}
    table = [dict.fromkeys(("roster", "agent", "kind")) | row for row in (overall, *rosters, *agents)]
    idle = "turns_removed" if env.game.freezes else "turns_frozen"
    shown = [
        each for each in METRIC_NAMES if each != idle and any(row.get(each) is not None for row in table)
    ]
    shown += [*["turns_waiting"] * has_rounds(env), *dict(metrics_of_rules(env)), *own]

    def show() -> None:
        print_sideways(name, parts, ["episodes", *shown])
        _show_use_of_rules(env, report)

    output.deliver(settings, report, table, show)


def _show_use_of_rules(env: Env, report: Row) -> None:
    if choosing(env.channels):
        rows = [
            row | {"shares": " ".join(f"{share:.2f}" for share in row["shares"] or ())}
            for row in report["choices"]
        ]
        print_rows(rows, caption="each choice's share, and the bits that it tells of the agent's next strike")
    if has_rounds(env):
        rows = [
            {"agent": agent} | {f"with {other}": round(count, 2) for other, count in enumerate(counts)}
            for agent, counts in enumerate(report["met"])
        ]
        print_rows(rows, caption="rounds played together in an episode")


@command(
    {"folders": option(None, ListOf(text), "run or sweep folders")},
    OF_SEEDS,
    subset(players.SEATS, ["steps", "greedy"]),
    ANALYSIS,
    LONG_TABLE,
    GROUPS,
    ENVIRONMENT,
)
def compare(settings: Settings) -> None:
    """Evaluate run and sweep folders by condition, and report differences, with intervals across seeds."""
    output.check_reports(settings)
    if not settings.get("folders"):
        raise ValueError("name what to compare: run or sweep folders")
    report = comparison(settings["folders"], settings)
    output.deliver(settings, report, [*report["runs"], *report["left_out"]], lambda: _show_comparison(report))


def comparison(folders: list[str], settings: Settings) -> Row:
    keywords = subset(settings, ("steps", "greedy", "env", *OF_SEEDS, *SAMPLING, *GROUPS, *ENVIRONMENT))
    return analysis.compare(
        folders, per_episode=bool(settings.get(PER_EPISODE)), plugins=settings["plugin"], **keywords
    )


def _show_comparison(report: Row) -> None:
    summaries, rows = report["conditions"], report["differences"]
    estimates = subset(summaries[0], ("mean", "interquartile_mean", "share"))
    caption = f"{summaries[0]['metric']}, with 95 % intervals across seeds"
    print_rows(summaries, ["name", *output.seed_counts(summaries), *estimates], caption)
    if rows:
        caption, hidden = "name less versus", {"metric"}
        if not any(row["games_differ_in"] for row in rows):
            hidden.add("games_differ_in")
        elif rows[0]["metric"] in comparisons.OF_REWARDS:
            caption += "; to compare the returns of different games, choose one with its flags or --env"
        print_rows(rows, subset(rows[0], rows[0].keys() - hidden), caption)
    print_left_out(report)


@command(
    {
        **{side: option(usual.name, text, WHO) for side, usual in SIDES.items()},
        "vary": option(None, variations, "a swept parameter, and its values; may be repeated"),
    },
    ANALYSIS,
    ENVIRONMENT,
)
def dilemma(settings: Settings) -> None:
    """Test whether a game is a stag hunt, by seating stag hunters and hare hunters in every proportion."""
    output.optional_file(settings)
    words = {side: settings.get(side, usual) for side, usual in SIDES.items()}
    vary = settings.get("vary") or {}
    first = combinations(vary, fixed=settings)[0]  # Runs may differ in what is varied.
    env, found = players.game_and_players(list(words.values()), {**settings, **subset(first, ENVIRONMENT)})
    sides = {side: found[word] for side, word in words.items()}
    rows = analysis.dilemma_sweep(env, vary, **sides, **subset(settings, SAMPLING))

    def show() -> None:
        print_rows(rows, [*vary, *"RSTP"], PAYOFFS)
        print_rows(rows, [*vary, "is_stag_hunt", "game", "risk_dominant"])
        if not vary and rows[0]["players"] > 2:
            print_rows(rows[0]["schelling"], ["other_cooperators", "cooperator", "defector"])

    games = (provenance([env.replace(**each)], settings.get("seed", 0)) for each in combinations(vary))
    table = [row | game for row, game in zip(rows, games, strict=True)]
    output.deliver(settings, {"dilemmas": rows} | shared_provenance(table) if vary else table[0], table, show)


@command(
    players.SEATS,
    {
        "players": option(None, ListOf(text), f"each is {WHO}; a sweep folder stands for its runs"),
        "partners": option(None, ListOf(text), "whom the players meet (default: one another)"),
    },
    ANALYSIS,
    LONG_TABLE,
    ENVIRONMENT,
)
def crossplay(settings: Settings) -> None:
    """Let agents of different runs, or scripted players, meet, and report the matrix of returns."""
    output.check_reports(settings)
    if not settings.get("players"):
        raise ValueError(f"name who meets: each is {WHO}")
    sides = settings["players"], settings.get("partners") or settings["players"]
    named = dict.fromkeys(word for side in sides for word in side)
    sweeps = {word: conditions.replicates(word) for word in named if players.names_several(word, settings)}
    runs = {word: [str(each.folder) for each in conditions.finished(sweeps[word])] for word in sweeps}
    words, others = ([each for word in side for each in runs.get(word, [word])] for side in sides)
    env, found = players.game_and_players([*words, *others], settings)
    ours, theirs = ({str(word): found[word] for word in each} for each in (words, others))
    options = subset(settings, SAMPLING) | {PER_EPISODE: bool(settings.get(PER_EPISODE))}
    tables = analysis.crossplay(env, ours, partners=theirs, **options)
    tables = tables if options[PER_EPISODE] else {"crossplay": tables}
    rows = tables["crossplay"]
    matrix = [[row["mean_return"] for row in own] for _, own in grouped(rows, ["player"])]
    report: Row = {"players": list(ours), "partners": list(theirs), "matrix": matrix} | tables
    report["left_out"] = [row for each in sweeps.values() for row in conditions.left_out(each)]
    report |= provenance([env], settings.get("seed", 0))
    output.deliver(settings, report, rows, lambda: _show_crossplay(report))


def _show_crossplay(report: Row) -> None:
    beside: dict[str, Row] = {}
    for row in report["crossplay"]:
        estimate = row["mean_return"], row["mean_return_interval"]
        beside.setdefault(f"beside {row['partner']}", {}).update(columns(row["player"], estimate))
    print_sideways("return of", beside, report["players"])
    print_left_out(report)


@command(
    players.SEATS,
    {"players": option(None, ListOf(text), "run or sweep folders, or one built-in player")},
    OF_PROBES,
    ANALYSIS,
    GROUPS,
    ENVIRONMENT,
)
def probe(settings: Settings) -> None:
    """Put a run, each run of a sweep, or a scripted player into controlled scenes, and count its choices."""
    output.optional_file(settings)
    if not settings.get("players"):
        raise ValueError(f"name who to probe: {WHO}")
    report = probed(settings)
    table = [*report["probes"], *report.get("left_out", ())]
    output.deliver(settings, report, table, lambda: _show_probes(report))


def probed(settings: Settings) -> Row:
    """Probe the `players`. Runs are told apart by their labels, and each seed has episodes of its own."""
    scenes, seed = read_scenes(settings.get("probes"), settings["plugin"]), settings.get("seed", 0)
    subjects: list[tuple[Row, players.Name]] = [({}, settings["players"][0])]
    rows, envs, missing = [], [], {}
    if len(settings["players"]) > 1 or players.names_a_sweep(settings):
        found = conditions.replicates(settings["players"], settings["plugin"])
        runs = conditions.with_evaluation_seeds(conditions.finished(found), seed)
        subjects = [(each.labels | {EVALUATION_SEED: own}, each.folder) for each, own in runs]
        missing = {"left_out": conditions.left_out(found)}
    kept = {word: _kept_weights(settings, word) for _, word in subjects}
    options = subset(settings, ("episodes", "groups", "by_subject", "by_partner"))
    for labels, word in progress.counted("", subjects):
        options["seed"] = labels.get(EVALUATION_SEED, seed)
        for steps in progress.counted("", kept[word]):
            env, policy, _ = players.seated_policy({**settings, "players": [word], **steps})
            rows += [labelled(labels, steps | row) for row in analysis.probe(env, policy, scenes, **options)]
            envs.append(env)
    return {"probes": rows} | missing | provenance(envs, seed)


def _kept_weights(settings: Settings, word: players.Name) -> list[Row]:
    """Return the setting `steps` for each set of weights to probe, or one empty row for the usual ones."""
    if not settings.get("over_training"):
        return [{}]
    if "steps" in settings:
        raise ValueError("steps cannot be given with --over-training")
    folder = look_up(word, settings["plugin"])
    if not (kept := folder.kept_steps() if isinstance(folder, RunFolder) else []):
        raise ValueError(f"{word} kept no earlier weights; train it with --keep-weights-every")
    return [{"steps": steps} for steps in kept]


def _show_probes(report: Row) -> None:
    def cell(row: Row) -> str:
        return f"{row['probability']:.3f}" + (f" ({row['turn']:.1f})" if row["turn"] else "")

    rows = report["probes"]
    measured = "run", EVALUATION_SEED, "probe", "outcome", "episodes", "probability", "turn"
    labels = [name for name in rows[0] if name.removesuffix("_interval") not in measured]
    caption = f"what comes first (and its mean turn), in {rows[0]['episodes']:,} episodes each"
    for title, own in grouped(rows, ["probe"]):
        wide = [trial | {row["outcome"]: cell(row) for row in each} for trial, each in grouped(own, labels)]
        print_rows(wide, caption=f"{title['probe']}: {caption}")
    print_left_out(report)
