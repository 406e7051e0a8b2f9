"""Train agents with MAPPO, and compare them with random play."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

from jaxstaghunt import mappo
from jaxstaghunt.analysis import evaluate
from jaxstaghunt.cli import flags
from jaxstaghunt.cli.output import print_reports, say, training_progress
from jaxstaghunt.mappo.config import Config, make_config
from jaxstaghunt.options import option, options_of, take, text
from jaxstaghunt.registry import DEFAULT_ID, make

FLAGS = {
    **flags.COMMON,
    "out": option(None, text, "run folder to create (default: a new one under runs/)"),
    **options_of(Config),
    **flags.ENVIRONMENT,
}


def run(arguments: Sequence[str]) -> None:
    settings = flags.parse("train", __doc__, FLAGS, arguments)
    env = make(settings.get("env", DEFAULT_ID), **take(settings, flags.ENVIRONMENT))
    seed, hyperparameters = settings.get("seed", 0), take(settings, options_of(Config))
    out = Path(settings.get("out") or _new_folder(f"{env.id}-seed{seed}"))

    with training_progress(make_config(env, hyperparameters).num_updates) as show:
        trained = mappo.train(env, seed=seed, out=out, on_update=show, **hyperparameters)
    say(f"Saved the run in {out}. Evaluating it beside random play.")
    report, random = evaluate(env, trained.policy, seed=seed), evaluate(env, seed=seed)
    if settings.get("json"):
        totals = {name: trained.metrics[-1][name] for name in ("steps", "seconds")}
        print(json.dumps({**report, "random": random, "out": str(out), **totals}))
    else:
        print_reports({"trained": report, "random": random})


def _new_folder(name: str) -> Path:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("runs", name)).exists())
