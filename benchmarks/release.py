"""This code beside an earlier commit's. The two take turns, so that a slow spell hits both alike.

This file and what it imports also run on the earlier package, so they use only what the last release has.
"""

import argparse
import contextlib
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import jaxstaghunt as jsh
from benchmarks import costs, machine, targets, training, trials
from benchmarks.timing import Stopwatch, Trial, new_process

ROOT = Path(__file__).parents[1]
SPEEDS: dict[str, Callable[[], Trial]] = {
    "`rules`": partial(trials.game, 4096, observes=False),
    "`onehot`": partial(trials.game, 256),
    **{
        f"`{name}`": partial(trials.game, 1024, observation=name)
        for name in ("individual", "team", "tokens", "board")
    },
    "`compact`": partial(trials.game, 1024, compact=True),
    "`rules_random_lengths`": partial(trials.game, 1024, observes=False, random_max_turns=True),
    "`onehot_random_lengths`": partial(trials.game, 256, random_max_turns=True),
    "`training_dense`": partial(trials.training, 128, observation=trials.Dense(rotate_view=True)),
}
OF_EACH_COMMIT = "jaxstaghunt", "benchmarks/trials.py"  # The trials use private names.
PARTS = "results", "speed", "training", "compile", "learning"

_stopwatches: dict[str, Stopwatch] = {}  # In each worker.


def lap(row: str, number: int) -> float:
    if row not in _stopwatches:
        _stopwatches.clear()
        _stopwatches[row] = Stopwatch(SPEEDS[row]())
    return _stopwatches[row].lap(number)


def earlier_tree(commit: str, folder: Path) -> Path:
    archive, tree = folder / "earlier.zip", folder / "earlier"
    command = ["git", "archive", "--output", str(archive), "--", commit, *OF_EACH_COMMIT]
    subprocess.run(command, cwd=ROOT, check=True)
    shutil.copytree(ROOT / "benchmarks", tree / "benchmarks", ignore=shutil.ignore_patterns("*.pyc"))
    shutil.unpack_archive(archive, tree)
    return tree


def package_root() -> Path:
    return Path(jsh.__file__).parents[1]


@contextlib.contextmanager
def worker_in(tree: Path) -> Iterator[Executor]:
    """A new process with that tree's package and trials, and the rest of these benchmarks."""
    with new_process() as worker:
        sys.path.insert(0, str(tree))  # A process inherits this as it starts.
        try:
            found = worker.submit(package_root).result()
        finally:
            sys.path.pop(0)
        if not found.samefile(tree):
            raise ImportError(f"the package came from {found}, not from {tree}")
        yield worker


def cold(tree: Path, function: Callable[..., float], *arguments: Any) -> float:
    with worker_in(tree) as worker:
        return worker.submit(function, *arguments).result()


def training_speed(case: str, seed: int) -> float:
    """A commit that refuses a case, since it lacks an option or a rule, gets NaN."""
    try:
        return training.lap(case, seed).steps_per_second
    except (ValueError, AttributeError):
        return math.nan


def seconds_to_700(seed: int, started: float) -> float:
    row = targets.race(partial(targets.ours, "quick"), seed, 700, started)
    return row["seconds"] if row["return"] >= 700 else math.inf


def print_row(name: str, pairs: list[list[float]], digits: int = 0) -> None:
    before, after = map(statistics.median, zip(*pairs, strict=True))
    print(f"| {name} | {before:,.{digits}f} | {after:,.{digits}f} | {after / before:.2f} |", flush=True)


def compare_results(trees: tuple[Path, Path]) -> None:
    from benchmarks import results  # It needs more of a commit than the other parts do.

    print("| result | numbers | largest change |\n|---|--:|--:|")
    with worker_in(trees[0]) as earlier, worker_in(trees[1]) as present:
        for case in results.CASES:
            jobs = [side.submit(results.numbers, case) for side in (earlier, present)]
            before, after = (job.result() for job in jobs)
            count = sum(each.size for each in before.values())
            print(f"| {case} | {count:,} | {results.largest_change(before, after):.1g} |", flush=True)
    print()


def in_turns(trees: tuple[Path, Path], measure: Callable, rows: Iterable[str], repeats: int) -> None:
    with worker_in(trees[0]) as earlier, worker_in(trees[1]) as present:
        for row in rows:
            laps = [
                [side.submit(measure, row, number).result() for side in (earlier, present)]
                for number in range(repeats)
            ]
            print_row(f"{row}, steps a second", laps)


def compare(trees: tuple[Path, Path], parts: list[str], repeats: int) -> None:
    if "speed" in parts:
        in_turns(trees, lap, SPEEDS, repeats)
    if "training" in parts:
        in_turns(trees, training_speed, training.CASES, repeats)
    if "compile" in parts:
        times = [[cold(tree, costs.first_update, 3, "kind") for tree in trees] for _ in range(3)]
        print_row("cold compile of training, s", times, 1)
        print_row("cold `score`, s", [[cold(tree, costs.first_score) for tree in trees] for _ in range(3)], 1)
    if "learning" in parts:
        times = [[cold(tree, seconds_to_700, seed, time.time()) for tree in trees] for seed in range(5)]
        print(f"seconds for each seed: {times}", file=sys.stderr)
        print_row("cold start to a return of 700 with `quick`, s", times, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        try:
            tree = earlier_tree(arguments.commit, Path(folder))
        except subprocess.CalledProcessError:
            parser.error(f"git cannot give the package at {arguments.commit!r}")
        print(machine.describe(), end="\n\n")
        if "results" in arguments.parts:
            compare_results((tree, ROOT))
        if arguments.parts != ["results"]:
            print(f"| what | {arguments.commit} | now | ratio |\n|---|--:|--:|--:|")
            compare((tree, ROOT), arguments.parts, arguments.repeats)


if __name__ == "__main__":
    main()
