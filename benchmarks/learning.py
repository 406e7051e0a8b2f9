"""The return after training, beside that of random play. Each run starts cold, in a new process."""

import argparse
import itertools
import time
from typing import Any

import jaxstaghunt as jsh
from benchmarks import machine
from benchmarks.targets import first_to_reach
from benchmarks.timing import in_new_process
from jaxstaghunt import iqn, mappo
from jaxstaghunt.analysis import evaluate
from jaxstaghunt.observations import ENCODERS

EVALUATION_SEED = 1000  # Apart from the seeds of training.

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
