"""Train every combination of some values, with each of some seeds."""

import json
from pathlib import Path

from jaxstaghunt._core.options import SEED, ListOf, option, subset
from jaxstaghunt.analysis.provenance import KEY, provenance
from jaxstaghunt.cli import flags, progress, training
from jaxstaghunt.cli.arguments import variations
from jaxstaghunt.cli.output import print_provenance, print_rows, say
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.registry import DEFAULT_ID
from jaxstaghunt.runs import hosts, sweeps
from jaxstaghunt.runs.folder import RESULTS, SweepFolder
from jaxstaghunt.runs.plan import GIGABYTES
from jaxstaghunt.runs.sweeps import plan_members

FLAGS = {
    "vary": option(None, variations, "a parameter or hyperparameter, and its values; may be repeated"),
    "seeds": option(
        None, ListOf(SEED), "each condition is trained with each of these (default: --seed alone)"
    ),
    "memory_budget": option(None, GIGABYTES, "GB that runs side by side may take (default: half a device)"),
    **training.FLAGS,
}


def run(settings: Settings) -> None:
    sweep = _stored(settings) if settings.get("resume") else _planned(settings)
    device = training.announce_device(sweep.plans)
    with progress.of_training([plan.setup.num_updates for plan in sweep.plans], sweep.updates_made()) as show:
        rows = sweeps.train_sweep(sweep, show, training.how_to_resume("sweep", settings, sweep.folder.path))
    if not hosts.is_writer():
        return
    say(f"Saved the runs and {RESULTS} in {sweep.folder}.")
    envs = {id(plan.experiment): plan.experiment.env for plan in sweep.plans}  # One for each condition.
    made_by = provenance(envs.values(), 0)[KEY] | {"seed": None}  # Each row has its own.
    if settings.get("json"):
        print(json.dumps({"out": str(sweep.folder), "runs": rows, **device, KEY: made_by}))
    else:
        print_rows(rows)
        print_provenance(made_by | {"seed": "as in each row"})
    if diverged := [row["run"] for row in rows if row["status"] == "diverged"]:
        raise FloatingPointError(f"{len(diverged)} of {len(rows)} runs diverged: {', '.join(diverged)}")


def _planned(settings: Settings) -> sweeps.Sweep:
    if "seed" in settings and "seeds" in settings:
        raise ValueError("give --seed or --seeds, not both")
    vary, seeds = settings.get("vary") or {}, settings.get("seeds", [settings.get("seed", 0)])
    env, options = (
        settings.get("env", DEFAULT_ID),
        subset(settings, flags.ENVIRONMENT) | training.options(settings),
    )
    budget = settings.get("memory_budget")
    plans = plan_members(training.learner(settings), env, vary, seeds, options, settings["plugin"], budget)
    folder = training.out_folder(settings, f"{env}-sweep")
    return sweeps.Sweep(SweepFolder(folder), list(vary), plans, budget)


def _stored(settings: Settings) -> sweeps.Sweep:
    training.refuse_changes(settings, ["memory_budget"])
    limits = settings.get("num_devices"), settings.get("memory_budget")
    return sweeps.stored_sweep(SweepFolder(Path(settings["resume"]), settings["plugin"]), *limits)
