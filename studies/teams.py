"""IndObs against TeamObs, each with a central and a local critic."""

import itertools

from jaxstaghunt import analysis
from jaxstaghunt.analysis import plots
from studies.common import Row, difference, each_seed, estimate, evaluated, print_table, trained

BY = ["observation", "critic"]


def print_conditions(returns: list[Row], rows: list[Row]) -> None:
    stags, hares = (
        [f"{row['mean']:.1f}" for row in analysis.summarise(rows, prey, by=BY)] for prey in ("stags", "hares")
    )
    lines = (
        [_name(row), estimate(row, "mean"), estimate(row, "interquartile_mean"), each_seed(row, 0), *catch]
        for row, *catch in zip(returns, stags, hares, strict=True)
    )
    print_table(["observation, critic", "return", "interquartile mean", "by seed", "stags", "hares"], lines)


def print_differences(returns: list[Row]) -> None:
    """Between conditions that differ in one thing."""
    lines = (
        [_name(one), _name(other), estimate(difference(one, other), "gap")]
        for other, one in itertools.combinations(returns, 2)
        if any(one[name] == other[name] for name in BY)
    )
    print_table(["this", "less this", "difference in return"], lines)


def _name(row: Row) -> str:
    return ", ".join(row[name] for name in BY)


def main() -> None:
    out, members = trained("teams", __doc__)
    rows = evaluated(out, members)
    returns = analysis.summarise(rows, by=BY)
    print_conditions(returns, rows)
    print_differences(returns)
    plots.learning_curves(analysis.learning_curves(out)).savefig(out / "teams.png")


if __name__ == "__main__":
    main()
