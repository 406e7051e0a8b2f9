"""Tune, train and score the baselines. If it is stopped, the same command goes on."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import yaml

import jaxstaghunt as jsh
from benchmarks import machine
from jaxstaghunt import analysis, mappo
from jaxstaghunt._core.files import as_csv, as_json, write_atomically
from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis import plots
from jaxstaghunt.analysis.statistics import grouped
from jaxstaghunt.analysis.suites.baselines import published_row
from jaxstaghunt.analysis.suites.scenarios import PARTS
from jaxstaghunt.analysis.suites.scores import across_seeds
from jaxstaghunt.runs.folder import PRETRAINED
from jaxstaghunt.runs.loading import RULE_OF_THUMB
from studies import recipes
from studies.common import HERE, Row, episodes_of, estimate, print_table

CONFIG = yaml.safe_load((HERE / "baselines.yaml").read_text())
PRACTICE, DILEMMA = "practice-v1", "dilemma-v1"
SHIPPED = *PRETRAINED, RULE_OF_THUMB
OF_TRAINING = "seed", "total_steps", "tuned", "training_seconds"
OF_PLAY = "self_play_return", "crossplay_return", "stags_each"
HEADINGS = ["method", "score", *PARTS, "self-play", "cross-play", "seconds"]


def kept(file: Path, given: object, work: Callable[[], Any]) -> Any:
    """Return what `work` gives, from the file if it has been done. `given` is all that it depends on."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, as_json({"given": given, "machine": machine.describe(), "result": work()}))
    stored = json.loads(file.read_text())
    if stored["given"] != json.loads(as_json(given)):
        raise SystemExit(f"{file} was made from other settings, {stored['given']}; give another --out")
    return stored["result"]


def budget(suite: str, name: str, scale: float) -> float:
    """Return a method's steps for one seed. Every suite gets as many steps of single agents."""
    agent_steps = CONFIG["agent_steps"] * CONFIG["methods"][name].get("budgets", 1)
    return scale * agent_steps / jsh.make(CONFIG["suites"][suite]["env"]).num_agents


def trained(folder: Path, suite: str, name: str, trials: Sequence[Row], scale: float) -> list[Row]:
    """Train a method once for each trial, which is a seed and a setting."""
    method, env, steps = CONFIG["methods"][name], CONFIG["suites"][suite]["env"], budget(suite, name, scale)
    seeds = list(dict.fromkeys(trial["seed"] for trial in trials))
    earlier: dict[int, dict[str, recipes.Trained]] = {seed: {} for seed in seeds}
    for stage in subset(method, (recipes.POPULATION, "start")):
        made = recipes.earlier_stage(folder / stage, env, method[stage], seeds, steps)
        for seed, own in zip(seeds, made, strict=True):
            earlier[seed][stage] = own
    runs = recipes.learners(folder / "learners", env, method, trials, earlier, steps)
    return [
        {"run": Path(run.runs[0]).name, "total_steps": run.steps, "training_seconds": run.seconds}
        for run in runs
    ]


def tuned(out: Path, name: str, scale: float) -> Row:
    """Return the setting that scores best on the practice suite, with a seed that no result uses."""
    folder, settings = out / "tuning" / name, CONFIG["methods"][name].get("tune", [])
    scale *= CONFIG["tuning"]["share"]

    def scores() -> list[float]:
        trials = [setting | {"seed": CONFIG["tuning"]["seed"]} for setting in settings]
        runs = trained(folder, DILEMMA, name, trials, scale)
        folders = (folder / "learners" / run["run"] for run in runs)
        return [analysis.score(each, PRACTICE, episodes=CONFIG["episodes"])["score"] for each in folders]

    if not settings:
        return {}
    found = kept(folder / "scores.json", [CONFIG["methods"][name], budget(DILEMMA, name, scale)], scores)
    return settings[found.index(max(found))]


def seeds_of(out: Path, suite: str, name: str, seeds: Sequence[int], scale: float) -> list[Row]:
    """Train each seed of a method with its tuned setting."""
    folder, setting = out / suite / name, tuned(out, name, scale)
    trials = [setting | {"seed": seed} for seed in seeds]
    given = [CONFIG["methods"][name], budget(suite, name, scale), trials]
    runs = kept(folder / "trained.json", given, lambda: trained(folder, suite, name, trials, scale))
    return [
        run | {"name": name, "seed": seed, "tuned": json.dumps(setting)}
        for seed, run in zip(seeds, runs, strict=True)
    ]


def measured(folder: Path, suite: str, runs: Sequence[Row]) -> list[Row]:
    """Score each seed, and let it play beside itself and beside each of the other seeds."""
    folders = {run["run"]: folder / "learners" / run["run"] for run in runs}
    loaded = {name: jsh.load(at) for name, at in folders.items()}
    players = {name: run.policy.without_partners() for name, run in loaded.items()}

    def of_seed(name: str) -> Row:
        env, seed = loaded[name].env, episodes_of(folders[name])["evaluation_seed"]
        scored = analysis.score(loaded[name], suite, seed=seed, episodes=CONFIG["episodes"])
        (alone,) = (each for each in scored["scenarios"] if each["scenario"] == "itself")
        scored |= {"self_play_return": alone["mean_return"], "stags_each": alone["stags"] / env.num_agents}
        if others := subset(players, players.keys() - {name}):
            episodes = CONFIG["episodes"] // len(others)
            pairs = analysis.crossplay(
                env, {name: players[name]}, partners=others, seed=seed, episodes=episodes
            )
            scored["crossplay_return"] = statistics.mean(pair["mean_return"] for pair in pairs)
        return scored

    reports = kept(folder / "measured.json", [runs, CONFIG["episodes"]], lambda: list(map(of_seed, folders)))
    return [report | run for report, run in zip(reports, runs, strict=True)]


def shipped(out: Path, suite: str) -> list[Row]:
    def reports() -> list[Row]:
        return [analysis.score(name, suite) | {"name": name} for name in SHIPPED]

    return kept(out / suite / "shipped.json", SHIPPED, reports)


def searched(out: Path, reward: str, scale: float) -> list[Row]:
    """Train one seed with each of many weights of a social reward, to see whether any reaches the stag."""
    search, env = CONFIG["search"], CONFIG["suites"][DILEMMA]["env"]
    options = search["options"] | {"reward": reward, "total_steps": int(scale * search["steps"])}
    vary, folder = search["rewards"][reward], out / "search" / reward
    return kept(
        folder.with_suffix(".json"),
        [options, vary],
        lambda: mappo.sweep(env, vary, seeds=[CONFIG["tuning"]["seed"]], out=folder, **options),
    )


def as_row(run: Row) -> Row:
    return published_row(run, subset(run, (*OF_TRAINING, *OF_PLAY)))


def cell(seeds: Sequence[Row], metric: str, digits: int) -> str:
    """Write a mean across seeds. A lone seed has no cross-play."""
    return estimate(analysis.summarise(seeds, metric)[0], "mean", digits) if metric in seeds[0] else ""


def lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    """Yield each method's line of the table, the best score first."""
    methods = (own for _, own in grouped(rows, ["name"]))
    for own in sorted(methods, key=lambda own: -statistics.mean(row["score"] for row in own)):
        scores = [cell(own, metric, 2) for metric in ("score", *PARTS)]
        returns = [cell(own, metric, 0) for metric in ("self_play_return", "crossplay_return")]
        yield [f"`{own[0]['name']}`", *scores, *returns, f"{own[0]['training_seconds']:.0f}"]


def report(suite: str, arguments: argparse.Namespace) -> None:
    out, runs = arguments.out, list[Row]()
    for name in (each for each in CONFIG["suites"][suite]["methods"] if each in arguments.methods):
        runs += measured(
            out / suite / name, suite, seeds_of(out, suite, name, arguments.seeds, arguments.scale)
        )
        jax.clear_caches()  # All methods' programs would need more memory maps than Linux allows a process.
    players = shipped(out, suite)
    write_atomically(out / f"{suite}.csv", as_csv(list(map(as_row, [*runs, *players]))))
    figure = plots.scores({"suite": suite, "mark": players[-1]} | across_seeds([*runs, *players]))
    figure.savefig(out / f"{suite}.png")
    print(f"\n{suite}")
    print_table(HEADINGS, lines(list(map(as_row, runs))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rewards = list(CONFIG["search"]["rewards"])
    parser.add_argument("--out", type=Path, default=Path("runs", "baselines"), help="folder for all results")
    parser.add_argument("--suites", nargs="*", choices=CONFIG["suites"], default=list(CONFIG["suites"]))
    parser.add_argument("--methods", nargs="*", choices=CONFIG["methods"], default=list(CONFIG["methods"]))
    parser.add_argument("--search", nargs="*", choices=rewards, default=rewards, help="rewards to search")
    parser.add_argument("--seeds", nargs="+", type=int, default=CONFIG["seeds"])
    parser.add_argument("--scale", type=float, default=1, help="multiply every budget of steps by this")
    arguments = parser.parse_args()
    print(machine.describe(), flush=True)
    for suite in arguments.suites:
        report(suite, arguments)
    for reward in arguments.search:
        rows = searched(arguments.out, reward, arguments.scale)
        write_atomically(arguments.out / f"search-{reward}.csv", as_csv(rows))


if __name__ == "__main__":
    main()
