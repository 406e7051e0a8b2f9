"""Train agents, and compare them with random play."""

import json
from functools import partial
from pathlib import Path

from jaxstaghunt._core.options import Boolean, option, subset
from jaxstaghunt.acting.play import DEFAULT_EPISODES, play_episodes
from jaxstaghunt.analysis.moments import means
from jaxstaghunt.analysis.provenance import KEY, provenance
from jaxstaghunt.cli import flags, progress, training
from jaxstaghunt.cli.output import print_provenance, print_rows, say
from jaxstaghunt.cli.pictures import CURVE, FILM, leave_pictures
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.registry import DEFAULT_ID, make
from jaxstaghunt.runs import hosts
from jaxstaghunt.runs.api import start_run, train_run
from jaxstaghunt.runs.folder import Row, RunFolder
from jaxstaghunt.runs.loading import Run, built_in
from jaxstaghunt.runs.plan import GIGABYTES, Plan, advise_on_size, make_plan, refuse_too_big, stored_plan

FLAGS = {
    "pictures": option(True, Boolean(), f"leave {FILM} and {CURVE} in the folder"),
    "memory_budget": option(None, GIGABYTES, "GB that the run may take (default: what the device has)"),
    **training.FLAGS,
}


def run(settings: Settings) -> None:
    plan, folder = _resumed(settings) if settings.get("resume") else _started(settings)
    advice = training.how_to_resume("train", settings, folder)
    device = training.announce_device([plan])
    with progress.of_training([plan.setup.num_updates], [0]) as show:
        trained = train_run(plan, RunFolder(folder), advice, partial(show, 0))
    with hosts.failing_together():  # One that left early would time out waiting for the others.
        _report(settings, plan, folder, trained, device)


def _report(settings: Settings, plan: Plan, folder: Path, trained: Run, device: Row) -> None:
    """Every process evaluates, so that none waits long for another."""
    say(f"Saved the run in {folder}. Evaluating it beside random play.")
    policies = trained.policy, built_in("random")
    outcomes = [play_episodes(trained.env, policy, plan.seed, DEFAULT_EPISODES) for policy in policies]
    if not hosts.is_writer():
        return
    report, random = ({"episodes": DEFAULT_EPISODES} | means(outcome._asdict()) for outcome in outcomes)
    if settings.get("pictures", True):
        leave_pictures(trained, folder, plan.seed, outcomes[0])
    made_by = provenance([trained.env], plan.seed)
    if settings.get("json"):
        totals = _totals(plan, trained.metrics)
        print(json.dumps({**report, "random": random, "out": str(folder), **totals, **device, **made_by}))
    else:
        rows = [{"policy": "trained", **report}, {"policy": "random", **random}]
        caption = f"means of {report['episodes']:,} episodes, with 95 % intervals"
        print_rows(rows, ["policy", "mean_return", "stags", "hares"], caption)
        print_provenance(made_by[KEY])


def _started(settings: Settings) -> tuple[Plan, Path]:
    env = make(settings.get("env", DEFAULT_ID), **subset(settings, flags.ENVIRONMENT))
    learner, options = training.learner(settings), training.options(settings)
    plan = make_plan(
        learner, env, settings.get("seed", 0), options, settings["plugin"], settings.get("memory_budget")
    )
    advise_on_size(learner, options)
    folder = training.out_folder(settings, f"{env.id}-seed{plan.seed}")
    start_run(plan, RunFolder(folder), training.how_to_resume("train", settings, folder))
    return plan, folder


def _resumed(settings: Settings) -> tuple[Plan, Path]:
    training.refuse_changes(settings, ["pictures", "memory_budget"])
    folder = RunFolder(Path(settings["resume"]), settings["plugin"])
    plan = stored_plan(folder, folder.record, settings.get("num_devices"))
    if budget := settings.get("memory_budget"):
        refuse_too_big(plan.experiment, budget)
    return plan, folder.path


def _totals(plan: Plan, rows: list[Row]) -> Row:
    """The time is lost if the last row is."""
    updates = plan.setup.num_updates
    seconds = rows[-1]["seconds"] if len(rows) == updates else None
    return {"steps": updates * plan.setup.steps_per_update, "seconds": seconds}
