"""The return after training with the default hyperparameters, beside that of random play."""

import argparse
from typing import Any

import jaxstaghunt as jsh
from benchmarks import machine
from jaxstaghunt import mappo
from jaxstaghunt.analysis import evaluate
from jaxstaghunt.observations import ENCODERS

EVALUATION_SEED = 1000  # Apart from the seeds of training.


def cells(report: dict[str, Any]) -> str:
    low, high = report["mean_return_interval"]
    catch = f"{report['stags']:.2f} | {report['hares']:.2f}"
    return f"{report['mean_return']:.1f} | {low:.1f} to {high:.1f} | {catch}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="StagHunt-Pair-v0")
    parser.add_argument("--observations", nargs="+", choices=ENCODERS, default=list(ENCODERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--total-steps", type=int, default=3_000_000)
    arguments = parser.parse_args()

    print(machine.describe(), end="\n\n")
    print("| policy | seed | return | 95 % interval | stags | hares | training, s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    print(f"| random | | {cells(evaluate(jsh.make(arguments.env), seed=EVALUATION_SEED))} | |")
    for observation in arguments.observations:
        env = jsh.make(arguments.env, observation=observation)
        for seed in arguments.seeds:
            run = mappo.train(env, seed=seed, total_steps=arguments.total_steps)
            report, seconds = evaluate(env, run.policy, seed=EVALUATION_SEED), run.metrics[-1]["seconds"]
            print(f"| `{observation}` | {seed} | {cells(report)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
