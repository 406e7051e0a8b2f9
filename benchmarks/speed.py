"""Steps a second on the default game, beside JaxMARL's games if that is installed."""

import argparse
import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax

from benchmarks import machine, trials
from benchmarks.timing import Timing, Trial, compare
from jaxstaghunt import rules
from jaxstaghunt.observations import ENCODERS

PEERS = "storm_np", "storm_np_rules", "overcooked", "overcooked_rules"
SIZES, ON_ACCELERATORS = (64, 256, 1024, 4096), (1024, 4096, 16_384, 65_536, 262_144)

ROWS: dict[str, tuple[Callable[[int], Trial], tuple[int, ...]]] = {
    "storm_np": (trials.storm, SIZES[:3]),
    "storm_np_rules": (partial(trials.storm, observes=False), SIZES[:3]),
    "overcooked": (trials.overcooked, SIZES),
    "overcooked_rules": (partial(trials.overcooked, observes=False), (*SIZES, 16_384)),
    "rules": (partial(trials.game, observes=False), (*SIZES, 16_384)),
    **{name: (partial(trials.game, observation=name), SIZES) for name in ENCODERS},
    "compact": (partial(trials.game, compact=True), SIZES[2:]),
    "rules_random_lengths": (partial(trials.game, observes=False, random_max_turns=True), SIZES[2:]),
    "onehot_random_lengths": (partial(trials.game, random_max_turns=True), SIZES[1:3]),
    "wandering_prey": (partial(trials.game, rules=[rules.WanderingPrey()]), SIZES),
    "commons": (partial(trials.game, rules=[rules.Commons()]), SIZES),
    "writing": (trials.writing, SIZES),
    "training": (trials.training, (128, 512)),
    "training_dense": (partial(trials.training, observation=trials.Dense(rotate_view=True)), (128, 512)),
}
RATIOS = [
    ("rules", "overcooked_rules"),
    ("onehot", "overcooked"),
    ("rules_random_lengths", "rules"),
    ("onehot_random_lengths", "onehot"),
    ("wandering_prey", "onehot"),
    ("commons", "onehot"),
    ("onehot", "writing"),
    ("training", "training_dense"),
]
PANELS = {  # Each row's label, colour and line. A game has one colour in both panels.
    "The rules alone": {
        "rules": ("ours", "C0", "o-"),
        "overcooked_rules": ("JaxMARL overcooked", "C1", "s--"),
        "storm_np_rules": ("JaxMARL storm_np", "C3", "^--"),
    },
    "With observations": {
        "writing": ("only writing onehot's array", "grey", ":"),
        "onehot": ("ours, onehot", "C0", "o-"),
        "individual": ("ours, individual", "C9", "D-"),
        "overcooked": ("JaxMARL overcooked", "C1", "s--"),
        "storm_np": ("JaxMARL storm_np", "C3", "^--"),
    },
}

Results = dict[str, dict[int, Timing]]


def measure(rows: list[str], sizes: list[int] | None, repeats: int) -> Results:
    sizes = sizes or (None if jax.default_backend() == "cpu" else list(ON_ACCELERATORS))
    wanted = {(row, size): partial(ROWS[row][0], size) for row in rows for size in sizes or ROWS[row][1]}
    results: Results = {}
    for (row, size), timing in compare(wanted, repeats).items():
        results.setdefault(row, {})[size] = timing
    return results


def print_tables(results: Results) -> None:
    best = {
        row: max(timings.items(), key=lambda item: item[1].steps_per_second)
        for row, timings in results.items()
    }
    speeds = {row: timing.steps_per_second for row, (_, timing) in best.items()}
    print("| row | steps a second | times `storm_np` | best batch | compile, s |\n|---|--:|--:|--:|--:|")
    for row, (size, timing) in best.items():
        ratio = f"{speeds[row] / speeds['storm_np']:.1f}" if "storm_np" in speeds else ""
        print(f"| `{row}` | {speeds[row]:,.0f} | {ratio} | {size:,} | {timing.compile_seconds:.1f} |")
    print("\n| row | beside | ratio |\n|---|---|--:|")
    for row, other in RATIOS:
        if row in speeds and other in speeds:
            print(f"| `{row}` | `{other}` | {speeds[row] / speeds[other]:.2f} |")


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, StrMethodFormatter

    figure = Figure((8, 4.4), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, 2, sharey=True), PANELS.items(), strict=True):
        for row, (label, colour, style) in rows.items():
            if timings := results.get(row):
                speeds = [timing.steps_per_second for timing in timings.values()]
                axes.plot(list(timings), speeds, style, color=colour, label=label)
        axes.set(xscale="log", yscale="log", xlabel="environments", title=title)
        axes.set_xticks(sorted({size for row in rows for size in results.get(row, ())}))
        axes.set_xticks([], minor=True)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_major_formatter(EngFormatter())
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2, frameon=False, fontsize=8)
    figure.axes[0].set_ylabel("steps a second")
    figure.suptitle(machine.describe(), fontsize="medium")
    figure.savefig(path, dpi=130, metadata={"Software": None} if path.suffix == ".png" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--num-envs", nargs="+", type=int, help="batch sizes; the defaults suit the device")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--plot", type=Path, help="draw speed against batch size in this file; needs matplotlib"
    )
    arguments = parser.parse_args()
    if arguments.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib")
    if set(PEERS) & set(arguments.rows) and not importlib.util.find_spec("jaxmarl"):
        print('Skipping the peers: they need pip install ".[benchmark]"', file=sys.stderr)
        arguments.rows = [row for row in arguments.rows if row not in PEERS]
    results = measure(arguments.rows, arguments.num_envs, arguments.repeats)
    print(machine.describe(), end="\n\n")
    print_tables(results)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
