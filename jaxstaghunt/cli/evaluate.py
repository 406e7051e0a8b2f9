"""Report how a trained run plays, or random play if no run is given."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxstaghunt.analysis import evaluate
from jaxstaghunt.cli import flags
from jaxstaghunt.cli.output import print_reports
from jaxstaghunt.env import Env
from jaxstaghunt.files.writing import write_json
from jaxstaghunt.mappo.config import STEPS
from jaxstaghunt.mappo.loading import check_fit, load
from jaxstaghunt.options import option, take, text
from jaxstaghunt.policies.interface import PolicyLike, random_policy
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, EPISODES
from jaxstaghunt.registry import DEFAULT_ID, make, remake

FLAGS = {
    "folder": option(None, text, "a run folder; flags change its game, and --env replaces it"),
    **flags.COMMON,
    "out": option(None, text, "also write the report to this new JSON file"),
    "episodes": option(DEFAULT_EPISODES, EPISODES, "episodes to play"),
    "steps": option(None, STEPS, "play the weights that the run kept at this many steps"),
    **flags.ENVIRONMENT,
}


def run(arguments: Sequence[str]) -> None:
    settings = flags.parse("evaluate", __doc__, FLAGS, arguments)
    out = Path(settings["out"]) if settings.get("out") else None
    if out and out.exists():
        raise FileExistsError(f"{out} exists, and is never overwritten")
    env, policy = _players(settings)
    report = evaluate(
        env, policy, seed=settings.get("seed", 0), episodes=settings.get("episodes", DEFAULT_EPISODES)
    )
    if settings.get("json"):
        print(json.dumps(report))
    else:
        print_reports({"random" if policy is random_policy else "trained": report})
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, report)


def _players(settings: dict[str, Any]) -> tuple[Env, PolicyLike]:
    changes = take(settings, flags.ENVIRONMENT)
    if not settings.get("folder"):
        if settings.get("steps"):
            raise ValueError("steps needs a run folder")
        return make(settings.get("env", DEFAULT_ID), **changes), random_policy
    trained = load(settings["folder"], steps=settings.get("steps"))
    env = remake(trained.env, settings.get("env"), changes)
    check_fit(trained, env)
    return env, trained.policy
