"""A plan is all that decides a run. Nothing is trained or written until it has been checked."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstaghunt._core.options import (
    SEED,
    OrNone,
    Word,
    checked,
    option,
    options_of,
    plain_options,
    refuse_unknown,
    subset,
    text,
)
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.runs import partner_runs, records
from jaxstaghunt.runs.footprint import refuse_too_big
from jaxstaghunt.runs.formats import Learners, Record, Saving
from jaxstaghunt.runs.metrics import require_tensorboard
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.learner import Experiment, Learner, make_experiment
from jaxstaghunt.training.setup import Setup

OF_RUN = {
    "name": option(None, text, "what to call this condition in tables and plots"),
    "init_from": option(None, text, "start from the weights of the run in this folder"),
}


class Plan(NamedTuple):
    experiment: Experiment
    record: Record
    partner_runs: list[records.PartnerRun]

    @property
    def seed(self) -> int:
        return self.record["seed"]

    @property
    def setup(self) -> Setup:
        return self.experiment.setup

    @property
    def saving(self) -> Saving:
        return Saving(**self.record["saving"])


def make_plan(
    learner: Learner,
    env: Env,
    seed: int,
    settings: Mapping[str, Any],
    plugins: Plugins,
    memory_budget: float | None = None,
) -> Plan:
    of_learner = [*learner.options, "preset"]
    refuse_unknown(settings, [*of_learner, *options_of(Saving), *OF_RUN], "option")
    saving = Saving(**checked(Saving, subset(settings, options_of(Saving))))
    partners, runs = partner_runs.found(env, settings.get("partners"), plugins)
    options = subset(settings, of_learner) | {"partners": partners}
    described = records.described(learner, options, plugins)  # Tracing may change what an object holds.
    experiment = make_experiment(learner, env, options)
    labels = {"name": OrNone(text)("name", settings.get("name")), "init_from": _parent(settings)}
    record = records.to_record(experiment, described, plugins) | {"seed": SEED("seed", seed), **labels}
    if experiment.setup.init_agents and not record["init_from"]:
        raise ValueError("init_agents has no effect without init_from")
    if saving.tensorboard:
        require_tensorboard()
    if (env := experiment.env).rules:  # One that cannot be traced is refused before a folder is made for it.
        jax.eval_shape(
            env.step, jax.random.key(0), jax.eval_shape(blank_state, env), np.zeros(env.num_agents, np.int32)
        )
    refuse_too_big(experiment, memory_budget)  # Networks that cannot be built are refused here too.
    return Plan(experiment, record | {"saving": plain_options(saving)}, runs)


def _parent(settings: Mapping[str, Any]) -> str | None:
    """Among the values that a command varies, `none` is still a word."""
    folder = settings.get("init_from")
    if folder is None or (isinstance(folder, Word) and folder.lower() == "none"):
        return None
    return str(Path(folder if isinstance(folder, os.PathLike) else text("init_from", folder)).absolute())


def stored_plan(
    record: Record,
    folder: Path,
    learners: Learners,
    num_devices: int | None,
    own: Mapping[str, Any],
    plugins: Plugins,
) -> Plan:
    """For this machine."""
    with_runs, runs = partner_runs.restored(record, folder, plugins, own.get("partners"))
    experiment = records.from_record(with_runs, folder, learners, own, plugins, trains=True)
    devices = checked(Setup, {"num_devices": num_devices or experiment.setup.num_devices})
    experiment = experiment.replace(setup=experiment.setup.replace(**devices))
    experiment.learner.check(experiment)
    return Plan(
        experiment,
        record | {"seed": SEED("seed", record["seed"]), "saving": checked(Saving, record["saving"])},
        runs,
    )


def advise_on_size(learner: Learner, settings: Mapping[str, Any]) -> None:
    """For a run on its own: a sweep fills a device with its members."""
    is_small = "num_envs" not in settings and str(settings.get("preset")).lower() in ("none", "quick")
    if is_small and "large" in learner.presets and (device := jax.default_backend()) != "cpu":
        message = f"these defaults are for a small CPU; the preset large suits this {device.upper()}"
        warnings.warn(message, stacklevel=3)
