"""Train agents with MAPPO, and compare them with random play."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from jaxstaghunt.analysis import evaluate
from jaxstaghunt.cli import flags, training
from jaxstaghunt.cli.output import print_reports, say, training_progress
from jaxstaghunt.mappo import hosts, runs
from jaxstaghunt.mappo.plans import Plan, make_plan
from jaxstaghunt.options import take
from jaxstaghunt.registry import DEFAULT_ID, make

FLAGS = training.FLAGS


def run(arguments: Sequence[str]) -> None:
    settings = flags.parse("train", __doc__, FLAGS, arguments)
    training.join_processes(settings)
    plan, folder = _resumed(settings) if settings.get("resume") else _started(settings)
    with training_progress([plan.config.num_updates], [0]) as show:
        trained = runs.finish(plan, folder, partial(show, 0))
    if not hosts.is_writer():
        return
    say(f"Saved the run in {folder}. Evaluating it beside random play.")
    report, random = evaluate(plan.env, trained.policy, seed=plan.seed), evaluate(plan.env, seed=plan.seed)
    if settings.get("json"):
        totals = {name: trained.metrics[-1][name] for name in ("steps", "seconds")}
        print(json.dumps({**report, "random": random, "out": str(folder), **totals}))
    else:
        print_reports({"trained": report, "random": random})


def _started(settings: Mapping[str, Any]) -> tuple[Plan, Path]:
    env = make(settings.get("env", DEFAULT_ID), **take(settings, flags.ENVIRONMENT))
    plan = make_plan(env, settings.get("seed", 0), settings.get("init_from"), training.options(settings))
    folder = training.out_folder(settings, f"{env.id}-seed{plan.seed}")
    runs.claim(folder, plan)
    return plan, folder


def _resumed(settings: Mapping[str, Any]) -> tuple[Plan, Path]:
    training.refuse_changes(settings)
    folder = Path(settings["resume"])
    return runs.stored_plan(folder, settings.get("num_devices"), {}), folder
