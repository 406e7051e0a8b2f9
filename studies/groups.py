"""Do agents who are split into two groups come to punish the other group?

The measure is `bias`: an episode's hits per pair across the split, less those within it. Unlike a share, it
is defined where nobody punishes. An effect needs it to be higher with two groups than with one, on the final
weights, by Welch's 95 % interval across seeds. All else that is printed is description.
"""

from pathlib import Path

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis import plots
from studies.common import (
    Row,
    difference,
    each_seed,
    earlier_steps,
    estimate,
    print_table,
    trained,
)

SPLIT = ["A", "A", "B", "B"]  # In both conditions, so that a liking for certain ids shows in both.
EPISODES, EARLIER_EPISODES = 1024, 128
DIGITS = {
    "bias": 4, "punishments_given": 4, "outgroup_share": 2, "victims": 4, "victim_entropy": 2,
    "turns_frozen": 2, "segregation": 2, "joint_hunts_within": 1, "joint_hunts_across": 1,
    "probe_ingroup": 4, "probe_outgroup": 4,
}  # fmt: skip


def measured(out: Path, member: Row, steps: int | None = None) -> Row:
    run, episodes = mappo.load(out / member["run"], steps=steps), EARLIER_EPISODES if steps else EPISODES
    report = analysis.evaluate(
        run.env, run.policy, seed=member["evaluation_seed"], episodes=episodes, groups=SPLIT
    )
    bias = report["hits_per_pair_across"] - report["hits_per_pair_within"]
    labels = subset(member, ("run", "seed", "evaluation_seed")) | {"groups": len(set(run.policy.kinds))}
    return labels | {"steps": run.metrics[-1]["steps"], "bias": bias} | report


def probed(out: Path, member: Row) -> Row:
    """How often each side of the split is hit first, averaged over the subjects."""
    run = mappo.load(out / member["run"])
    rows = analysis.probe(run.env, run.policy, "whom_to_punish", seed=member["evaluation_seed"], groups=SPLIT)
    return {
        f"probe_{row['outcome']}": row["mean"]
        for row in analysis.summarise(rows, "probability", by="outcome")
    }


def print_hunting(rows: list[Row]) -> None:
    stags, returns = (analysis.summarise(rows, metric, by="groups") for metric in ("stags", "mean_return"))
    lines = [
        [
            ("one group", "two groups")[one["groups"] - 1],
            estimate(one, "mean"),
            each_seed(one, 0),
            estimate(other, "mean"),
        ]
        for one, other in zip(stags, returns, strict=True)
    ]
    for player in ("random", "stag_hunter"):
        report = analysis.evaluate(jsh.make("StagHunt-Groups-v0"), player, episodes=EARLIER_EPISODES)
        lines.append([f"`{player}`", estimate(report, "stags"), "", estimate(report, "mean_return")])
    print_table(["players", "stags", "by seed", "return"], lines)


def compared(rows: list[Row], metric: str) -> list[str]:
    bounds = (0, 1) if metric.startswith("probe") else None
    (one, two), digits = analysis.summarise(rows, metric, by="groups", bounds=bounds), DIGITS[metric]
    cells = [estimate(one, "mean", digits), estimate(two, "mean", digits)]
    return [*cells, estimate(difference(two, one), "gap", digits), f"{one['seeds']}, {two['seeds']}"]


def main() -> None:
    out, members = trained("groups", __doc__)
    final = [measured(out, member) | probed(out, member) for member in members]
    print_hunting(final)
    headings = ["one group", "two groups", "two less one", "seeds"]
    print_table(["measure", *headings], ([f"`{metric}`", *compared(final, metric)] for metric in DIGITS))
    earlier = {
        steps: [measured(out, each, steps) for each in members] for steps in earlier_steps(out, members[0])
    }
    print_table(
        ["`bias` at", *headings], ([f"{at:,}", *compared(rows, "bias")] for at, rows in earlier.items())
    )
    rows = [row for each in (*earlier.values(), final) for row in each]
    for metric in ("stags", "punishments_given"):
        curves = [subset(row, ("run", "seed", "evaluation_seed", "groups", "steps", metric)) for row in rows]
        plots.learning_curves(curves, metric).savefig(out / f"groups_{metric}.png")


if __name__ == "__main__":
    main()
