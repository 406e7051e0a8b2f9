"""IndObs against TeamObs, each with a central and a local critic."""

import itertools

from scipy import stats

from jaxstaghunt import analysis, mappo
from jaxstaghunt.analysis import plots
from studies.common import EVALUATION_SEED, Row, each_seed, estimate, print_table, trained

BY = ["observation", "critic"]


def difference(one: Row, other: Row) -> Row:
    """With Welch's interval, since conditions need not vary alike."""
    interval = stats.ttest_ind(one["values"], other["values"], equal_var=False).confidence_interval()
    return {"gap": one["mean"] - other["mean"], "gap_interval": interval}


def main() -> None:
    out, members = trained("teams", __doc__)
    runs = (mappo.load(out / member["run"]) for member in members)
    rows = [
        member | analysis.evaluate(run.env, run.policy, seed=EVALUATION_SEED)
        for member, run in zip(members, runs, strict=True)
    ]
    returns, *others = (
        analysis.summarise(rows, metric, by=BY) for metric in ("mean_return", "stags", "hares")
    )
    print_table(
        ["observation", "critic", "return", "interquartile mean", "return, by seed", "stags", "hares"],
        (
            [
                *map(own.get, BY),
                estimate(own, "mean"),
                estimate(own, "interquartile_mean"),
                each_seed(own, 0),
                *(f"{each['mean']:.1f}" for each in rest),
            ]
            for own, *rest in zip(returns, *others, strict=True)
        ),
    )
    pairs = (
        pair
        for pair in itertools.combinations(returns[::-1], 2)
        if any(pair[0][name] == pair[1][name] for name in BY)
    )
    print_table(
        ["this", "less this", "difference in return"],
        (
            [*(", ".join(map(row.__getitem__, BY)) for row in pair), estimate(difference(*pair), "gap")]
            for pair in pairs
        ),
    )
    plots.learning_curves(analysis.learning_curves(out)).savefig(out / "teams.png")


if __name__ == "__main__":
    main()
