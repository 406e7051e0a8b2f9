"""The return after training, beside that of random play. Each run starts cold, in a new process."""

import argparse
import contextlib
import itertools
import time
from typing import Any

import jaxstaghunt as jsh
from benchmarks import machine
from benchmarks.timing import in_new_process
from jaxstaghunt import iqn, mappo
from jaxstaghunt.analysis import evaluate
from jaxstaghunt.observations import ENCODERS

EVALUATION_SEED = 1000  # Apart from the seeds of training.
WINDOW = 512  # Episodes over which a return must be reached, so that one lucky batch does not count.

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "gru": {"net_architecture": "gru"},
    "convolutional": {"net_architecture": "convolutional"},
    "ippo": {"critic": "local"},
    "no_sharing": {"parameter_sharing": "none"},
    "iqn": {},
    "iqn_no_sharing": {"parameter_sharing": "none"},
}


def cells(report: dict[str, Any]) -> str:
    margin = report["mean_return_interval"][1] - report["mean_return"]
    return f"{report['mean_return']:.1f} ± {margin:.1f} | {report['stags']:.2f} | {report['hares']:.2f}"


def first_to_reach(rows: list[dict[str, Any]], target: float) -> dict[str, Any] | None:
    recent: list[float] = []
    for row in rows:
        recent = (recent + [row["mean_return"]] * row["episodes"])[-WINDOW:]
        if len(recent) == WINDOW and sum(recent) / WINDOW >= target:
            return row
    return None


def train_until(target: float, seed: int, **options: Any) -> dict[str, Any] | None:
    """The row at which `StagHunt-Pair-v0` first reaches the target. The run stops there."""
    rows: list[dict[str, Any]] = []

    def note(row: dict[str, Any]) -> None:
        rows.append(row)
        if row["episodes"] and row["mean_return"] >= target and first_to_reach(rows, target):
            raise StopIteration

    with contextlib.suppress(StopIteration):
        mappo.train(jsh.make("StagHunt-Pair-v0"), seed=seed, on_update=note, **options)
    return first_to_reach(rows, target)


def random_play(env_id: str) -> str:
    return cells(evaluate(jsh.make(env_id), seed=EVALUATION_SEED))


def trained(arguments: argparse.Namespace, observation: str, variant: str, seed: int, started: float) -> str:
    env = jsh.make(arguments.env, observation=observation)
    options = {name: value for name in ("preset", "total_steps") if (value := getattr(arguments, name))}
    learner = iqn if variant.startswith("iqn") else mappo
    run = learner.train(env, seed=seed, **options, **VARIANTS[variant])
    row = first_to_reach(run.metrics, arguments.target)
    reached = f"{row['steps']:,} | {row['timestamp'] - started:.0f}" if row else "never | "
    minutes = (run.metrics[-1]["timestamp"] - started) / 60
    return f"{cells(evaluate(env, run.policy, seed=EVALUATION_SEED))} | {minutes:.1f} | {reached}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="StagHunt-Pair-v0")
    parser.add_argument("--observations", nargs="+", choices=ENCODERS, default=list(ENCODERS))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["default"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--preset", choices=("quick", "large", "paper"))
    parser.add_argument("--total-steps", type=int)
    parser.add_argument("--target", type=float, default=700, help="report when this return is first reached")
    arguments = parser.parse_args()

    print(in_new_process(machine.describe), end="\n\n")
    reached = f"steps to {arguments.target:g} | seconds to it"
    print(f"| encoder | trainer | seed | return | stags | hares | minutes | {reached} |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    print(f"| | random play | | {in_new_process(random_play, arguments.env)} | | | |")
    for observation, variant, seed in itertools.product(
        arguments.observations, arguments.variants, arguments.seeds
    ):
        result = in_new_process(trained, arguments, observation, variant, seed, time.time())
        print(f"| `{observation}` | {variant} | {seed} | {result} |", flush=True)


if __name__ == "__main__":
    main()
