"""The share of seeds that cooperate as stags lose their value, beside the dilemma test's prediction."""

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.analysis import plots
from studies.common import each_seed, estimate, evaluated, print_table, trained

THRESHOLD = 5  # A seed cooperates if it takes this many stags an episode. Fixed before any run was made.
SIDES = {"scripted": ("stag_hunter", "hare_hunter"), "learned": ("cooperator-v0", "defector-v0")}


def predictions(rewards: list[float]) -> None:
    """Print the dilemma test of each stake, with scripted players and with learned ones."""
    env, lines = jsh.make("StagHunt-Pair-v0"), []
    for players, (cooperator, defector) in SIDES.items():
        for row in analysis.dilemma_sweep(
            env, {"stag_reward": rewards}, cooperator=cooperator, defector=defector
        ):
            payoffs = (estimate(row, name) for name in "RTPS")
            lines.append([players, f"{row['stag_reward']:g}", *payoffs, row["game"], row["risk_dominant"]])
    print_table(["players", "`stag_reward`", "R", "T", "P", "S", "game", "risk-dominant"], lines)


def main() -> None:
    out, members = trained("stakes", __doc__)
    rows = evaluated(out, members)
    stags = analysis.summarise(rows, "stags", by="stag_reward", threshold=THRESHOLD)
    returns, hares = (
        analysis.summarise(rows, metric, by="stag_reward") for metric in ("mean_return", "hares")
    )
    predictions([row["stag_reward"] for row in stags])
    print_table(
        ["`stag_reward`", "share that cooperate", "stags, by seed", "hares", "return"],
        (
            [
                f"{own['stag_reward']:g}",
                estimate(own, "share", 2),
                each_seed(own),
                estimate(hare, "mean"),
                estimate(earned, "mean"),
            ]
            for own, hare, earned in zip(stags, hares, returns, strict=True)
        ),
    )
    plots.learning_curves(analysis.learning_curves(out, "stags"), "stags").savefig(out / "stakes.png")


if __name__ == "__main__":
    main()
