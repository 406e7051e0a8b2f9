"""Train agents with MAPPO, and compare them with random play."""

import json
from functools import partial
from pathlib import Path

from jaxstaghunt.analysis.evaluation import score
from jaxstaghunt.cli import flags, training
from jaxstaghunt.cli.output import print_rows, say, training_progress
from jaxstaghunt.cli.pictures import CURVE, FILM, leave_pictures
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.mappo import hosts, runs
from jaxstaghunt.mappo.plans import Plan, advise_on_size, make_plan
from jaxstaghunt.options import Boolean, option, take
from jaxstaghunt.policies import random_policy
from jaxstaghunt.registry import DEFAULT_ID, make

FLAGS = {"pictures": option(True, Boolean(), f"leave {FILM} and {CURVE} in the folder"), **training.FLAGS}


def run(settings: Settings) -> None:
    training.join_processes(settings)
    plan, folder = _resumed(settings) if settings.get("resume") else _started(settings)
    with training_progress([plan.config.num_updates], [0]) as show:
        trained = runs.finish(plan, folder, partial(show, 0))
    if not hosts.is_writer():
        return
    say(f"Saved the run in {folder}. Evaluating it beside random play.")
    report, random = (score(plan.env, policy, seed=plan.seed) for policy in (trained.policy, random_policy))
    if settings.get("pictures", True):
        leave_pictures(trained, folder, plan.seed)
    if settings.get("json"):
        totals = {name: trained.metrics[-1][name] for name in ("steps", "seconds")}
        print(json.dumps({**report, "random": random, "out": str(folder), **totals}))
    else:
        rows = [{"policy": "trained", **report}, {"policy": "random", **random}]
        caption = f"means of {report['episodes']:,} episodes, with 95 % intervals"
        print_rows(rows, ["policy", "mean_return", "stags", "hares"], caption)


def _started(settings: Settings) -> tuple[Plan, Path]:
    env = make(settings.get("env", DEFAULT_ID), **take(settings, flags.ENVIRONMENT))
    plan = make_plan(env, settings.get("seed", 0), settings.get("init_from"), training.options(settings))
    advise_on_size(settings)
    folder = training.out_folder(settings, f"{env.id}-seed{plan.seed}")
    runs.claim(folder, plan)
    return plan, folder


def _resumed(settings: Settings) -> tuple[Plan, Path]:
    training.refuse_changes(settings, ["pictures"])
    folder = Path(settings["resume"])
    return runs.stored_plan(folder, settings.get("num_devices"), {}), folder
