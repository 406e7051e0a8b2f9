"""One number for how a policy fares among partners that it did not choose."""

import itertools
from collections.abc import Sequence

import jax

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import SEED, Boolean, OrNone, subset
from jaxstaghunt.acting.interface import Policy, UsersPolicy, traced_for
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.conditions import Replicate
from jaxstaghunt.analysis.players import Team
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.statistics import (
    EVALUATION_SEED,
    Moments,
    Row,
    columns,
    difference_of_estimates,
    differences,
    grouped,
    labelled,
    mean_of_estimates,
    sum_of_estimates,
    summarise,
)
from jaxstaghunt.analysis.suites.baselines import SCORES, published_runs
from jaxstaghunt.analysis.suites.entrants import Entrant, Entries, entrants
from jaxstaghunt.analysis.suites.scales import with_anchors
from jaxstaghunt.analysis.suites.scenarios import (
    ANCHORS,
    DEFAULT_SUITE,
    PARTS,
    Scenario,
    SuiteSource,
    read_suite,
)
from jaxstaghunt.analysis.tables import PER_EPISODE, refuse_too_many
from jaxstaghunt.env import Env
from jaxstaghunt.runs.loading import RULE_OF_THUMB
from jaxstaghunt.runs.plugins import Plugins, Source

MET = "partners_met"
TOTALS = tuple(f"{name}{suffix}" for name in SCORES for suffix in ("", "_interval"))
RESULTS = (*TOTALS, MET, "scenarios")
OF_SCENARIO = ("scenario", "part", *ANCHORS)  # The columns that do not depend on who is scored.


def score(
    policy: Entries,
    suite: SuiteSource = DEFAULT_SUITE,
    *,
    seed: int = 0,
    episodes: int | None = None,
    steps: int | None = None,
    plugins: Sequence[Source] | Plugins = (),
    greedy: bool = False,
    baselines: bool = False,
    per_episode: bool = False,
) -> Row:
    """Score a policy with the partners of a benchmark suite.

        score of a scenario = (mean_return - floor) / (ceiling - floor)
        score = cooperation + safety - 1

    `cooperation` is the mean score of the scenarios in which stags pay, and `safety` of those in which they
    do not. Always hunting hares then scores about 0, and the best known response to every partner scores 1.
    In a suite without these two parts, `score` is the mean over all scenarios.

    Args:
        policy: One player: a name, a run folder, a `Run` or a policy. To compare conditions, give a sweep
            folder, a list of folders and names, or a dict from labels to players or to lists of them, one for
            each seed.
        suite: A built-in suite's name, the path of a suite file, or a dict with a file's contents.
        seed: The seed of the episodes.
        episodes: The number of episodes in each scenario. By default it is the suite's.
        steps: Use the weights that `keep_weights_every` kept after this many steps, not the final ones.
        plugins: Modules or `.py` files that define the objects of your own that the players or the suite
            need.
        greedy: Let trained players take their most probable actions instead of sampling.
        baselines: Add the published results of a built-in suite as conditions, with their `total_steps` and
            the differences from them.
        per_episode: Add the table `per_episode`, with a row for each episode and agent.

    Returns:
        A dict. For one player it has `score`, `cooperation` and `safety` with 95 % intervals across episodes,
        the table `scenarios`, and `partners_met`: the suite's partners that it met in training, if that is
        known. For several players, or with `baselines`, it has these tables:

        - `conditions`: those results for each condition, with intervals across seeds if it has several.
        - `differences`: the `difference` in score for pairs of conditions.
        - `runs`: the results of each run.
        - `left_out`: the runs that did not count, such as unfinished ones.
    """
    seed, plugins = SEED("seed", seed), Plugins.of(plugins)
    episodes, suite = OrNone(EPISODES)("episodes", episodes), read_suite(suite, plugins)
    episodes, published = episodes or suite.episodes, published_runs(suite)
    if Boolean()("baselines", baselines) and not published:
        raise ValueError(f"baselines are published only for built-in suites, and not for {suite.name}")
    players, found = entrants(policy, plugins, steps, seed, Boolean()("greedy", greedy))
    if per_episode := Boolean()(PER_EPISODE, per_episode):
        seats = sum(each.env.game.num_agents_to_spawn for each in suite.scenarios)
        refuse_too_many(PER_EPISODE, episodes, len(players) * seats)
    # Whoever cannot play some scenario is refused before any is played.
    sides = [[each.side_of(player.name, player.policy) for each in suite.scenarios] for player in players]
    scenarios = with_anchors(suite)
    pairs = progress.counted("scoring", list(zip(players, sides, strict=True)))
    runs, tables = zip(
        *(_scored(player, scenarios, own, episodes, per_episode) for player, own in pairs), strict=True
    )
    body = runs[0] if found is None and not baselines else across_seeds(list(runs), found or ())
    if baselines:
        body |= _beside_published(body, published)
    if per_episode:
        body |= {PER_EPISODE: [row for table in tables for row in table]}
    mark = next((subset(run, ("name", *TOTALS)) for run in published if run["name"] == RULE_OF_THUMB), None)
    made_by = provenance((each.env for each in scenarios), seed)
    return {"suite": suite.name, "episodes": episodes} | body | {"mark": mark} | made_by


def _scored(
    player: Entrant, scenarios: list[Scenario], sides: list[Policy | Team], episodes: int, per_episode: bool
) -> tuple[Row, list[Row]]:
    """Play every scenario. Each has episodes of its own, so their errors are independent."""
    by_game: dict[jax.tree_util.PyTreeDef, Policy] = {}

    def traced_once(env: Env, side: Policy | Team) -> Policy | Team:
        if not isinstance(side, UsersPolicy):
            return side
        if (game := jax.tree.structure(env)) not in by_game:
            by_game[game] = traced_for(side, env)
        return by_game[game]

    rows, table, labels = [], list[Row](), player.labels | {EVALUATION_SEED: player.seed}
    for scenario, side in progress.counted("", list(zip(scenarios, sides, strict=True))):
        results, own = scenario.play(
            traced_once(scenario.env, side), player.seed, episodes, player.name * per_episode
        )
        rows.append(scenario_row(scenario, results) | {MET: player.trained_beside.among(scenario.partners)})
        table += [labelled(labels, scenario.labels | row) for row in own]
    results_of_all = (
        {EVALUATION_SEED: player.seed} | overall(rows) | _partners_met(rows) | {"scenarios": rows}
    )
    return labelled(player.labels, results_of_all), table


def scenario_row(scenario: Scenario, played: Moments) -> Row:
    """Return a scenario's row: `score = (mean_return - floor) / (ceiling - floor)`."""
    results, (floor, ceiling) = played.means(), scenario.anchors
    values = results["mean_return"], *results["mean_return_interval"]
    value, *interval = ((each - floor) / (ceiling - floor) for each in values)
    return scenario.labels | results | columns("score", (value, interval))


def overall(rows: Sequence[Row]) -> Row:
    """Return each part's mean, or None if it has no scenario, and `score = 1 - sum(1 - part)`.

    Scenarios that name no part make up a single one.
    """
    parts = {
        label["part"]: mean_of_estimates([(row["score"], row["score_interval"]) for row in own])
        for label, own in grouped(rows, ["part"])
    }
    result = columns("score", sum_of_estimates(list(parts.values()), plus=1 - len(parts)))
    for part in PARTS:
        result |= columns(part, parts.get(part, (None, None)))
    return result


def across_seeds(runs: list[Row], found: Sequence[Replicate] = ()) -> Row:
    """Sum up scored runs by their `name`. The results of a lone condition also stand at the top."""
    rows = [
        summarise(own, "score", by="name")[0] | conditions.lost_seeds(found, label["name"]) | _of_seeds(own)
        for label, own in grouped(runs, ["name"])
    ]
    alone = subset(rows[0], ("name", "seeds", *RESULTS)) if len(rows) == 1 else {}
    tables = {"conditions": rows, "differences": differences(rows), "runs": runs}
    return alone | tables | {"left_out": conditions.left_out(found)}


def _beside_published(report: Row, runs: list[Row]) -> Row:
    """Add the published conditions, and each of the report's own less each of those.

    Such a difference has the two intervals' margins, added in squares. So it also has one where a side is a
    single policy, and then says nothing of other seeds of that policy's method.
    """
    ours = [row | {"published": False} for row in report["conditions"]]
    steps = {run["name"]: run["total_steps"] for run in runs}
    theirs = [
        row | {"name": f"{row['name']} (published)", "published": True, "total_steps": steps[row["name"]]}
        for row in across_seeds(runs)["conditions"]
    ]
    # The luck of their episodes is not published.
    for row in (row for each in theirs for row in each["scenarios"]):
        row |= {name: None for name in row if name.endswith("_interval")}
    gaps = [
        {"name": one["name"], "versus": other["name"], "metric": "score"}
        | columns(
            "difference",
            difference_of_estimates(*((each["score"], each["score_interval"]) for each in (one, other))),
        )
        for one, other in itertools.product(ours, theirs)
    ]
    return {"conditions": ours + theirs, "differences": report["differences"] + gaps}


def _of_seeds(runs: list[Row]) -> Row:
    """Return one condition's results. A lone run has no spread of seeds, so it keeps its own intervals."""

    def means(rows: Sequence[Row], *names: str) -> Row:
        rows = [subset(run, [EVALUATION_SEED]) | row for run, row in zip(runs, rows, strict=True)]
        result: Row = {}
        for name in names:
            (summary,) = summarise(rows, name)
            result |= columns(name, (summary["mean"], summary["mean_interval"]))
        return result | _partners_met(rows)

    if len(runs) == 1:
        return {MET: None} | subset(runs[0], RESULTS)
    scenarios = [
        subset(rows[0], OF_SCENARIO) | means(rows, "mean_return", "partner_return", "stags", "hares", "score")
        for rows in zip(*(run["scenarios"] for run in runs), strict=True)
    ]
    return means(runs, *SCORES) | {"scenarios": scenarios}


def _partners_met(rows: Sequence[Row]) -> Row:
    """Join the partners that the rows have met. That nobody was met is known only if all rows say so."""
    names = list(dict.fromkeys(name for row in rows for name in row.get(MET) or ()))
    return {MET: names if names or all(row.get(MET) is not None for row in rows) else None}
