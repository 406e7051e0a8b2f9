"""Tune, train and score the baselines. If it is stopped, the same command goes on."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import yaml

import jaxstaghunt as jsh
from benchmarks import machine
from jaxstaghunt import analysis
from jaxstaghunt._core.files import as_csv, as_json, write_atomically
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis import plots
from jaxstaghunt.analysis.statistics import grouped, have_own_episodes
from jaxstaghunt.analysis.suites.baselines import published_row
from jaxstaghunt.analysis.suites.scores import across_seeds
from studies.common import HERE, Row, episodes_of, estimate, print_table
from studies.methods import trained, tuned

CONFIG = yaml.safe_load((HERE / "baselines.yaml").read_text())
THRESHOLD = 2.5  # A seed cooperates if it takes so many stags for each hunter. Fixed before any run was made.
OF_TRAINING = "seed", "total_steps", "tuned", "processor_seconds", "self_play_return", "stags_each"
HEADINGS = ["method", "score", "self-play return", "seeds that cooperate", "processor seconds"]


def runs_of(suite: str, method: str, arguments: argparse.Namespace) -> Iterator[Row]:
    """Each seed's score, with what else is known of it."""
    options, tuning = CONFIG["methods"][method]["options"], CONFIG["tuning"]
    env, pair = jsh.make(CONFIG["suites"][suite]["env"]), jsh.make(tuning["env"])
    steps = int(arguments.agent_steps * tuning["share_of_steps"] / pair.num_agents)
    trial = options | {"seed": tuning["seed"], "total_steps": steps}
    best = tuned(arguments.out / "tuning" / method, pair, trial, CONFIG["methods"][method]["tune"])
    for seed in arguments.seeds:
        folder = arguments.out / suite / method / f"seed-{seed}"
        labels = {"name": method, "seed": seed, "total_steps": int(arguments.agent_steps / env.num_agents)}
        seconds = trained(folder, env, options | best | labels)
        yield measured(folder, suite) | labels | {"tuned": json.dumps(best), "processor_seconds": seconds}
    # Together, the programs of all methods would need more memory maps than Linux allows a process.
    jax.clear_caches()


def measured(folder: Path, suite: str) -> Row:
    if not (kept := folder / "measured.json").exists():
        run, seed = jsh.load(folder), episodes_of(folder)["evaluation_seed"]
        alone = analysis.evaluate(run.env, run.policy.without_partners(), seed=seed)
        self_play = {
            "self_play_return": alone["mean_return"],
            "stags_each": alone["stags"] / run.env.num_agents,
        }
        write_atomically(kept, as_json(analysis.score(run, suite, seed=seed) | self_play))
    return json.loads(kept.read_text())


def as_row(run: Row) -> Row:
    return published_row(run, subset(run, OF_TRAINING))


def lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    """Runs that shared their episodes get no interval on what they played."""
    for method, own in grouped(rows, ["name"]):
        score, alone, stags, seconds = (
            analysis.summarise(own, metric, threshold=THRESHOLD)[0]
            for metric in ("score", "self_play_return", "stags_each", "processor_seconds")
        )
        if not have_own_episodes(own):
            score, alone = (each | {"mean_interval": None} for each in (score, alone))
        cells = estimate(score, "mean", 2), estimate(alone, "mean"), estimate(stags, "share", 1)
        yield [f"`{method['name']}`", *cells, estimate(seconds, "mean", 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("runs", "baselines"), help="folder for runs and results"
    )
    parser.add_argument("--suites", nargs="+", choices=CONFIG["suites"], default=list(CONFIG["suites"]))
    parser.add_argument("--methods", nargs="+", choices=CONFIG["methods"], default=list(CONFIG["methods"]))
    parser.add_argument("--seeds", nargs="+", type=int, default=CONFIG["seeds"])
    parser.add_argument(
        "--agent-steps", type=float, default=CONFIG["agent_steps"], help="steps x agents of a run"
    )
    arguments = parser.parse_args()
    print(machine.describe(), flush=True)
    for suite in arguments.suites:
        methods = [each for each in CONFIG["suites"][suite]["methods"] if each in arguments.methods]
        if runs := [run for method in methods for run in runs_of(suite, method, arguments)]:
            write_atomically(arguments.out / f"{suite}.csv", as_csv(rows := list(map(as_row, runs))))
            plots.scores({"suite": suite} | across_seeds(runs)).savefig(arguments.out / f"{suite}.png")
            print(f"\n{suite}")
            print_table(HEADINGS, lines(rows))


if __name__ == "__main__":
    main()
