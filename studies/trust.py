"""The share of seeds that cooperate with no mechanism, with talk and with gifts, against the stag's basin.

The measures were fixed before any run. A run cooperates if it takes `THRESHOLD` stags an episode. A
mechanism's effect is the change in the share of the stakes at which a seed cooperates, with Welch's interval.
"""

import numpy as np
from matplotlib.figure import Figure

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.analysis.plots import looks
from jaxstaghunt.analysis.plots.page import COLUMN, add_legend, new_figure, styled
from jaxstaghunt.analysis.statistics import grouped, margins
from jaxstaghunt.runs.user_code import short_name
from studies.common import Row, difference, estimate, evaluated, print_table, trained
from studies.stakes import SIDES, THRESHOLD

NOTHING = "nothing"


def basin(stag_reward: float) -> Row:
    """The stag's basin among the learned stag hunter and hare hunter, which played no part in the runs."""
    env = jsh.make("StagHunt-Pair-v0", stag_reward=stag_reward)
    return analysis.evolution(analysis.crossplay(env, SIDES["learned"]))["players"][0]


def print_effects(rows: list[Row]) -> None:
    seeds = [
        labels | {"stakes": np.mean([row["stags"] >= THRESHOLD for row in own])}
        for labels, own in grouped(rows, ["mechanism", "seed"])
    ]
    summaries = analysis.summarise(seeds, "stakes", by="mechanism", bounds=[0, 1])
    print_table(
        ["mechanism", "share of stakes at which a seed cooperates", "effect"],
        (
            [
                row["mechanism"],
                estimate(row, "mean", 2),
                estimate(difference(row, summaries[0]), "gap", 2) * (at > 0),
            ]
            for at, row in enumerate(summaries)
        ),
    )


def print_use(rows: list[Row]) -> None:
    """Say how much the mechanisms are used in the end. Each seed counts once, with the mean of its runs."""
    lines = []
    for mechanism, metric in ("Talk", "words"), ("Gifts", "gifts_given"):
        runs = [row for row in rows if row["mechanism"] == mechanism]
        bits = [
            row | {"bits": np.mean([each["information"] or 0 for each in row["choices"]])} for row in runs
        ]
        seeds = [
            {name: np.mean([row[name] for row in own]) for name in (metric, "bits")}
            for _, own in grouped(bits, ["seed"])
        ]
        used, told = (analysis.summarise(seeds, name)[0] for name in (metric, "bits"))
        lines.append([mechanism, estimate(used, "mean", 2), estimate(told, "mean", 3)])
    print_table(
        ["mechanism", "words or gifts, of an agent in an episode", "bits about its next strike"], lines
    )


@styled
def draw(shares: list[Row], basins: dict[float, Row]) -> Figure:
    figure = new_figure(COLUMN, 2.6, "Bars are 95 % intervals across seeds.")
    look_of = looks(row["mechanism"] for row in shares)
    axes, places = figure.subplots(), [row["basin"] for row in basins.values()]
    for series, (labels, own) in enumerate(grouped(shares, ["mechanism"])):
        errors = np.transpose([margins((row["share"], row["share_interval"])) for row in own])
        look: Row = look_of[labels["mechanism"]] | {"elinewidth": 0.7}
        across = np.add(places, 0.002 * (series - 1))  # Apart, so that no interval hides another.
        axes.errorbar(across, [row["share"] for row in own], errors, **look, label=labels["mechanism"])
    axes.set(xlabel="the stag's basin", ylabel="share of seeds that cooperate")
    top = axes.secondary_xaxis("top", xlabel="value of a stag")
    top.set_xticks(places, [f"{stake:g}" for stake in basins])
    add_legend(figure, [axes])
    return figure


def main() -> None:
    out, members = trained("trust", __doc__)
    rows = [
        row | {"mechanism": short_name(row["rules"][0]) if row["rules"] else NOTHING}
        for row in evaluated(out, members)
    ]
    shares = analysis.summarise(rows, "stags", by=["mechanism", "stag_reward"], threshold=THRESHOLD)
    basins = {row["stag_reward"]: basin(row["stag_reward"]) for row in shares if row["mechanism"] == NOTHING}
    print_table(
        ["`stag_reward`", "the stag's basin", *dict.fromkeys(row["mechanism"] for row in shares)],
        (
            [f"{stake:g}", estimate(own, "basin", 2)]
            + [estimate(row, "share", 2) for row in shares if row["stag_reward"] == stake]
            for stake, own in basins.items()
        ),
    )
    print_effects(rows)
    print_use(rows)
    draw(shares, basins).savefig(out / "trust.png", metadata={"Software": None})


if __name__ == "__main__":
    main()
