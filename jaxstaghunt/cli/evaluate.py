"""Report returns and social metrics: of a run, of scripted or random play, or of a sweep by condition."""

from functools import partial

from jaxstaghunt import analysis
from jaxstaghunt.analysis import metrics, studies
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.output import print_rows, print_sideways, say
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.options import Choice, Real, option, take, text

FOR_SWEEPS: flags.Flags = {
    "metric": option("mean_return", Choice(*metrics.NAMES), "for a sweep: what to compare across seeds"),
    "threshold": option(None, Real(), "for a sweep: also give the share of seeds whose metric reaches this"),
}
FLAGS = {
    **players.SEATS,
    **flags.ANALYSIS,
    "events": option(None, text, "also write every turn's events to this new CSV file"),
    **FOR_SWEEPS,
    **flags.ENVIRONMENT,
}
TABLES = ("agents", "rosters")


def run(settings: Settings) -> None:
    if results.optional_file(settings) == results.optional_file(settings, "events") is not None:
        raise ValueError("--out and --events must be two files")
    if players.is_study(settings):
        _evaluate_study(settings)
    else:
        _evaluate_table(settings)


def _evaluate_table(settings: Settings) -> None:
    for name in take(settings, FOR_SWEEPS):
        raise ValueError(f"{name} compares seeds, so it needs a sweep folder")
    env, policy, name = players.at_table(settings)
    if path := results.optional_file(settings, "events"):
        results.write_table(path, analysis.events(env, policy, **flags.sampling(settings)))
    report = analysis.evaluate(env, policy, **flags.sampling(settings))
    overall, rosters, agents = _overall(report), report["rosters"], report["agents"]
    parts = {"all": overall} | {row["roster"]: row for row in rosters if len(rosters) > 1}
    parts |= {f"agent {row['agent']} ({row['kind']})": row for row in agents}
    table = [dict.fromkeys(("roster", "agent", "kind")) | row for row in (overall, *rosters, *agents)]
    show = partial(print_sideways, name, parts, ["episodes", *metrics.NAMES])
    results.deliver(settings, report, table, show)


def _evaluate_study(settings: Settings) -> None:
    if settings.get("events"):
        raise ValueError("events needs one run, not a sweep")
    report = by_condition(settings)
    conditions = report["conditions"]
    shown = [name for name in conditions[0] if name not in ("metric", "threshold", "values")]
    caption = f"{conditions[0]['metric']}, with 95 % intervals across seeds"
    results.deliver(settings, report, report["runs"], partial(print_rows, conditions, shown, caption))


def by_condition(settings: Settings) -> dict[str, list[Row]]:
    metric = FOR_SWEEPS["metric"].metadata["check"]("metric", settings.get("metric", "mean_return"))
    members, rows = studies.trained_members(settings["players"]), []
    for member in members:
        say(f"Evaluating {member.folder}")
        env, policy, _ = players.at_table({**settings, "players": [str(member.folder)]})
        rows.append(member.labels | _overall(analysis.evaluate(env, policy, **flags.sampling(settings))))
    by, threshold = list(members[0].condition), settings.get("threshold")
    return {"conditions": analysis.summarise(rows, metric, by=by, threshold=threshold), "runs": rows}


def _overall(report: Row) -> Row:
    return {name: value for name, value in report.items() if name not in TABLES}
