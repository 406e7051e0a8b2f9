"""Do hunters go for stags beside a hunter, and for hares beside one who cannot hunt?"""

from pathlib import Path

from jaxstaghunt import analysis, mappo
from jaxstaghunt.analysis import plots
from studies.common import (
    HERE,
    Row,
    each_seed,
    earlier_steps,
    estimate,
    evaluated,
    print_table,
    trained,
)

PROBES = ["choice", "first_attack", HERE / "moving_partner.yaml"]


def probed(out: Path, member: Row, probes: list, steps: int | None = None) -> list[Row]:
    """How often an A picks the stag."""
    run = mappo.load(out / member["run"], steps=steps)
    rows = analysis.probe(run.env, run.policy, probes, seed=member["evaluation_seed"])
    labels = member | {"steps": run.metrics[-1]["steps"]}
    return [labels | row for row in rows if (row["subject"], row["outcome"]) == ("A", "stag")]


def print_choices(rows: list[Row]) -> None:
    beside = {partner: [row for row in rows if row["partners"] == partner] for partner in "AB"}
    gaps = [
        a | {"probability": a["probability"] - b["probability"], "probability_interval": None}
        for a, b in zip(*beside.values(), strict=True)
    ]
    tables = (
        analysis.summarise(each, "probability", by=["hidden_identity", "probe"], bounds=[least, 1])
        for each, least in ((beside["A"], 0), (beside["B"], 0), (gaps, -1))
    )
    print_table(
        ["hidden", "probe", "stag, beside A", "stag, beside B", "difference", "its seeds"],
        (
            [
                _hidden(gap),
                f"`{gap['probe']}`",
                f"{a['mean']:.2f}",
                f"{b['mean']:.2f}",
                estimate(gap, "mean", 2),
                each_seed(gap, 2),
            ]
            for a, b, gap in zip(*tables, strict=True)
        ),
    )


def print_rosters(out: Path, members: list[Row]) -> None:
    rows = [report | roster for report in evaluated(out, members) for roster in report["rosters"]]
    metrics = "mean_return", "stags", "hares", "failed_hunts"
    tables = (analysis.summarise(rows, metric, by=["hidden_identity", "roster"]) for metric in metrics)
    print_table(
        ["hidden", "roster", "return", "stags", "hares", "failed hunts"],
        (
            [_hidden(line[0]), line[0]["roster"], *(estimate(each, "mean") for each in line)]
            for line in zip(*tables, strict=True)
        ),
    )


def _hidden(row: Row) -> str:
    return ", ".join(row["hidden_identity"]) or "nothing"


def main() -> None:
    out, members = trained("identity", __doc__)
    final = [row for member in members for row in probed(out, member, PROBES)]
    print_choices(final)
    print_rosters(out, members)
    kept = earlier_steps(out, members[0])
    earlier = [row for member in members for steps in kept for row in probed(out, member, ["choice"], steps)]
    plots.probes(earlier + [row for row in final if row["probe"] == "choice"]).savefig(out / "identity.png")


if __name__ == "__main__":
    main()
