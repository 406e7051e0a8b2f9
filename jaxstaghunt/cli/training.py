"""The commands `train` and `sweep`."""

import dataclasses
import itertools
import json
import os
import shlex
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from jaxstaghunt._core.options import (
    SEED,
    Boolean,
    ChoiceOrOwn,
    ListOf,
    option,
    options_of,
    plain,
    subset,
    text,
)
from jaxstaghunt.acting.play import DEFAULT_EPISODES, play_episodes
from jaxstaghunt.analysis.provenance import KEY, provenance
from jaxstaghunt.analysis.statistics import means
from jaxstaghunt.cli import progress
from jaxstaghunt.cli.devices import PROCESSES, announce_device
from jaxstaghunt.cli.flags import COMMON, ENVIRONMENT, Flags, Settings, command, spelled, variations
from jaxstaghunt.cli.output import announce, print_provenance, print_rows, say
from jaxstaghunt.cli.pictures import CURVE, FILM, leave_pictures
from jaxstaghunt.custom.learner import CUSTOM, OWN_LEARNER
from jaxstaghunt.learners import LEARNERS, learner_named
from jaxstaghunt.registry import DEFAULT_ID, make
from jaxstaghunt.runs import hosts, sweeps
from jaxstaghunt.runs.api import start_run, train_run
from jaxstaghunt.runs.folder import DIVERGED, RESULTS, Row, RunFolder, SweepFolder
from jaxstaghunt.runs.loading import Run, built_in
from jaxstaghunt.runs.plan import (
    GIGABYTES,
    OF_RUN,
    Plan,
    advise_on_size,
    make_plan,
    refuse_too_big,
    stored_plan,
)
from jaxstaghunt.runs.record import Saving
from jaxstaghunt.training.learner import PRESET, Learner
from jaxstaghunt.training.setup import as_list

BUILT_IN = {name: learner_named(name) for name in LEARNERS if name != CUSTOM.name}
DEFAULT_LEARNER = "mappo"


def _flag(name: str) -> dataclasses.Field:
    """Return one flag for an option that learners may share, each with its own default."""
    fields = {each.name: each.options[name] for each in BUILT_IN.values() if name in each.options}
    first, defaults = next(iter(fields.values())), {at: plain(field.default) for at, field in fields.items()}
    if list(defaults.values()) == [plain(first.default)] * len(BUILT_IN):
        return first
    words = ", ".join(at if default is None else f"{at}: {default}" for at, default in defaults.items())
    check, help, unset = (first.metadata[key] for key in ("check", "help", "unset"))
    return option(None, check, f"{help} ({words})", unset=unset)


LEARNER = ChoiceOrOwn(BUILT_IN, *OWN_LEARNER)
SETTINGS: Flags = {
    **{name: _flag(name) for learner in BUILT_IN.values() for name in learner.options},
    **options_of(Saving),
    "preset": PRESET,
}
TRAINING: Flags = {
    **COMMON,
    "out": option(None, text, "folder to create (default: a new one under runs/)"),
    "resume": option(None, text, "go on with the work in this folder"),
    "learner": option(DEFAULT_LEARNER, LEARNER, "the algorithm, or a plugin's"),
    **OF_RUN,
    **SETTINGS,
    **PROCESSES,
    **ENVIRONMENT,
}


@command(
    {
        "pictures": option(True, Boolean(), f"leave {FILM} and {CURVE} in the folder"),
        "memory_budget": option(None, GIGABYTES, "GB that the run may take (default: what the device has)"),
    },
    TRAINING,
)
def train(settings: Settings) -> None:
    """Train agents, and compare them with random play."""
    plan, folder = _stored_run(settings) if settings.get("resume") else _new_run(settings)
    advice = _how_to_resume("train", settings, folder)
    device = announce_device([plan])
    with progress.of_training([plan.setup.num_updates], [0]) as show:
        trained = train_run(plan, RunFolder(folder), advice, partial(show, 0))
    with hosts.failing_together():  # One that left early would time out waiting for the others.
        _report(settings, plan, folder, trained, device)


def _report(settings: Settings, plan: Plan, folder: Path, trained: Run, device: Row) -> None:
    """Evaluate the run, and report it. Every process evaluates, so that none waits long for another."""
    say(f"Saved the run in {folder}. Evaluating it beside random play.")
    policies = trained.policy, built_in("random")
    outcomes = [play_episodes(trained.env, policy, plan.seed, DEFAULT_EPISODES) for policy in policies]
    if not hosts.is_writer():
        return
    report, random = ({"episodes": DEFAULT_EPISODES} | means(outcome._asdict()) for outcome in outcomes)
    if settings.get("pictures", True):
        leave_pictures(trained, folder, plan.seed, outcomes[0])
    rows = [{"policy": "trained", **report}, {"policy": "random", **random}]
    caption = f"means of {report['episodes']:,} episodes, with 95 % intervals"
    report |= {"random": random, "out": str(folder)} | _totals(plan, trained.metrics) | device
    show = partial(print_rows, rows, ["policy", "mean_return", "stags", "hares"], caption)
    announce(settings, report | provenance([trained.env], plan.seed), show)


def _new_run(settings: Settings) -> tuple[Plan, Path]:
    env = make(settings.get("env", DEFAULT_ID), **subset(settings, ENVIRONMENT))
    learner, options = _learner(settings), _options(settings)
    plan = make_plan(
        learner, env, settings.get("seed", 0), options, settings["plugin"], settings.get("memory_budget")
    )
    advise_on_size(learner, options)
    folder = _out_folder(settings, f"{env.id}-seed{plan.seed}")
    start_run(plan, RunFolder(folder), _how_to_resume("train", settings, folder))
    return plan, folder


def _stored_run(settings: Settings) -> tuple[Plan, Path]:
    _refuse_changes(settings, ["pictures", "memory_budget"])
    folder = RunFolder(Path(settings["resume"]), settings["plugin"])
    plan = stored_plan(folder, folder.record, settings.get("num_devices"))
    if budget := settings.get("memory_budget"):
        refuse_too_big(plan.experiment, budget)
    return plan, folder.path


def _totals(plan: Plan, rows: list[Row]) -> Row:
    """Return a run's steps and seconds. The time is not known if the last row of metrics was lost."""
    updates = plan.setup.num_updates
    seconds = rows[-1]["seconds"] if len(rows) == updates else None
    return {"steps": updates * plan.setup.steps_per_update, "seconds": seconds}


@command(
    {
        "vary": option(None, variations, "a parameter or hyperparameter, and its values; may be repeated"),
        "seeds": option(
            None, ListOf(SEED), "each condition is trained with each of these (default: --seed alone)"
        ),
        "memory_budget": option(
            None, GIGABYTES, "GB that runs side by side may take (default: half a device)"
        ),
    },
    TRAINING,
)
def sweep(settings: Settings) -> None:
    """Train every combination of some values, with each of some seeds."""
    work = _stored_sweep(settings) if settings.get("resume") else _new_sweep(settings)
    device = announce_device(work.plans)
    with progress.of_training([plan.setup.num_updates for plan in work.plans], work.updates_made()) as show:
        rows = sweeps.train_sweep(work, show, _how_to_resume("sweep", settings, work.folder.path))
    if not hosts.is_writer():
        return
    say(f"Saved the runs and {RESULTS} in {work.folder}.")
    envs = {id(plan.experiment): plan.experiment.env for plan in work.plans}  # One for each condition.
    made_by = provenance(envs.values(), 0)[KEY] | {"seed": None}  # Each row has its own.
    if settings.get("json"):
        print(json.dumps({"out": str(work.folder), "runs": rows, **device, KEY: made_by}))
    else:
        print_rows(rows)
        print_provenance(made_by | {"seed": "as in each row"})
    if diverged := [row["run"] for row in rows if row["status"] == DIVERGED]:
        raise FloatingPointError(f"{len(diverged)} of {len(rows)} runs diverged: {', '.join(diverged)}")


def _new_sweep(settings: Settings) -> sweeps.Sweep:
    if "seed" in settings and "seeds" in settings:
        raise ValueError("give --seed or --seeds, not both")
    vary, seeds = settings.get("vary") or {}, settings.get("seeds", [settings.get("seed", 0)])
    env, options = settings.get("env", DEFAULT_ID), subset(settings, ENVIRONMENT) | _options(settings)
    budget = settings.get("memory_budget")
    plans = sweeps.plan_members(_learner(settings), env, vary, seeds, options, settings["plugin"], budget)
    folder = _out_folder(settings, f"{env}-sweep")
    return sweeps.Sweep(SweepFolder(folder), list(vary), plans, budget)


def _stored_sweep(settings: Settings) -> sweeps.Sweep:
    _refuse_changes(settings, ["memory_budget"])
    limits = settings.get("num_devices"), settings.get("memory_budget")
    return sweeps.stored_sweep(SweepFolder(Path(settings["resume"]), settings["plugin"]), *limits)


# What the two commands share


def _options(settings: Settings) -> dict[str, Any]:
    chosen = _learner(settings)
    for name in (name for name in [*settings, *(settings.get("vary") or ())] if name not in chosen.options):
        if owners := [each.name for each in BUILT_IN.values() if name in each.options]:
            raise ValueError(f"{name} is an option of the learner {owners[0]}, not of {chosen.name}")
    return subset(settings, {*SETTINGS, *OF_RUN, *chosen.options})


def _learner(settings: Settings) -> Learner:
    if "learner" in (vary := settings.get("vary") or {}):
        if words := [each for each in as_list(vary["learner"]) if isinstance(each, str)]:
            raise ValueError(
                f"vary takes only a plugin's learners, not {words[0]}; make a sweep with each --learner"
            )
        return CUSTOM
    chosen = LEARNER("learner", settings.get("learner", DEFAULT_LEARNER))
    return BUILT_IN[chosen] if isinstance(chosen, str) else CUSTOM


def _out_folder(settings: Settings, name: str) -> Path:
    if settings.get("out"):
        return Path(settings["out"])
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("runs", name)).exists())


def _refuse_changes(settings: Settings, allowed: Iterable[str] = ()) -> None:
    """Refuse settings beside `--resume`, since a resumed run is the run that was planned."""
    changes = settings.keys() - {"resume", "json", "plugin", "num_devices", *PROCESSES, *allowed}
    if "total_steps" in changes:
        raise ValueError(
            "--total-steps cannot be given with --resume, since a run's schedules span the steps that were "
            "planned; leave it out to finish those, or train further in a new run: repeat the first command "
            "with another --out, and --init-from the finished run"
        )
    if changes:
        raise ValueError(
            f"{spelled(min(changes))} cannot be given with --resume, which takes it from the folder; "
            "leave it out, or start a new run with --init-from"
        )


def _how_to_resume(name: str, settings: Settings, folder: Path) -> str:
    """Return a command line, with those of the flags that the folder does not remember."""
    words = [*_program(), *hosts.resume_words(name, folder)]
    for plugin in settings["plugin"].sources:
        words += ["--plugin", str(plugin)]
    not_stored = "num_devices", "memory_budget", *PROCESSES, "pictures", "json"
    for flag, value in subset(settings, not_stored).items():
        if isinstance(value, bool):
            words += [spelled(flag if value else f"no_{flag}")]
        elif value is not None:
            words += [spelled(flag), str(value)]
    return f"go on with: {shlex.join(words)}"


def _program() -> list[str]:
    """Return the words that started this program, since `jaxstaghunt` may not be on the PATH."""
    if script := os.environ.get("JAXSTAGHUNT_COMMAND"):
        return [script]
    if Path(sys.argv[0]).parts[-2:] == ("jaxstaghunt", "__main__.py"):
        return [sys.orig_argv[0], "-m", "jaxstaghunt"]
    return [sys.argv[0] if Path(sys.argv[0]).name == "jaxstaghunt" else "jaxstaghunt"]
