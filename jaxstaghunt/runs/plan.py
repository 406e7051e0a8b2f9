"""A plan is all that decides a run. Nothing is trained or written until it has been checked."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstaghunt._core import memory
from jaxstaghunt._core.indexing import bytes_of
from jaxstaghunt._core.options import (
    SEED,
    ChoiceOrOwn,
    OrNone,
    Real,
    Word,
    checked,
    option,
    options_of,
    plain_options,
    refuse_unknown,
    subset,
    text,
)
from jaxstaghunt._core.requirements import require
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.state import State
from jaxstaghunt.runs.folder import PRETRAINED, Folder, RunFolder, parent_of
from jaxstaghunt.runs.loading import Given, PartnerRun, rebuilt
from jaxstaghunt.runs.migrations import Json
from jaxstaghunt.runs.players import BuiltIn, one_player, training_partners
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.runs.record import Record, Saving, computes_of
from jaxstaghunt.runs.user_code import describe_rule
from jaxstaghunt.runs.weights import refuse_unstorable
from jaxstaghunt.training.learner import Experiment, Learner, make_experiment
from jaxstaghunt.training.setup import Setup, is_self, policy_of
from jaxstaghunt.training.tasks import plain_tasks
from jaxstaghunt.training.updates import Training, begin

OF_RUN = {
    "name": option(None, text, "what to call this condition in tables and plots"),
    "init_from": option(None, text, "start from the weights of the run in this folder"),
}


class Plan(NamedTuple):
    experiment: Experiment
    record: Record
    partner_runs: list[PartnerRun]
    parent: RunFolder | None  # What `init_from` names. It is read only if the run has no copy of it.

    @property
    def seed(self) -> int:
        return self.record.seed

    @property
    def setup(self) -> Setup:
        return self.experiment.setup

    @property
    def saving(self) -> Saving:
        return Saving(**self.record.saving)


def make_plan(
    learner: Learner,
    env: Env,
    seed: int,
    settings: Mapping[str, Any],
    plugins: Plugins = NO_PLUGINS,
    memory_budget: float | None = None,
) -> Plan:
    """Check a user's settings, look up the players that they name, and record it all."""
    of_learner = [*learner.options, "preset"]
    refuse_unknown(settings, [*of_learner, *options_of(Saving), *OF_RUN], "option")
    saving = Saving(**checked(Saving, subset(settings, options_of(Saving))))
    partners = training_partners(env, settings.get("partners"), plugins)
    options = subset(settings, of_learner) | {"partners": partners}
    described = _described(learner, options, plugins)  # First, since tracing may change what an object holds.
    experiment = make_experiment(learner, env, options)
    init_from, parent = _parent(settings.get("init_from"), plugins)
    record = Record(
        learner=learner.name,
        env=env.id,
        params=_recorded_params(experiment.env, plugins),
        hyperparameters=_plain_hyperparameters(experiment) | described,
        computes=computes_of(experiment, trains=True),
        channels=env.channels,
        seed=SEED("seed", seed),
        name=OrNone(text)("name", settings.get("name")),
        init_from=init_from,
        saving=plain_options(saving),
    )
    if experiment.setup.init_agents and not parent:
        raise ValueError("init_agents has no effect without init_from")
    if saving.tensorboard:
        require_tensorboard()
    _trace_rules(experiment.env)
    refuse_too_big(experiment, memory_budget)  # Networks that cannot be built are refused here too.
    runs = [each for members in partners.values() for each in members if isinstance(each, PartnerRun)]
    return Plan(experiment, record, runs, parent)


def stored_plan(folder: Folder, record: Record, num_devices: int | None, given: Given | None = None) -> Plan:
    """Plan a recorded run again, for this machine's devices."""
    experiment, runs = rebuilt(folder, record, given or {}, trains=True)
    devices = checked(Setup, {"num_devices": num_devices or experiment.setup.num_devices})
    experiment = experiment.replace(setup=experiment.setup.replace(**devices))
    experiment.learner.check(experiment)
    record = record.replace(seed=SEED("seed", record.seed), saving=checked(Saving, record.saving))
    return Plan(experiment, record, runs, parent_of(record))


def advise_on_size(learner: Learner, settings: Mapping[str, Any]) -> None:
    """Warn if a lone run has the small defaults on an accelerator. A sweep fills one with its members."""
    is_small = "num_envs" not in settings and str(settings.get("preset")).lower() in ("none", "quick")
    if is_small and "large" in learner.presets and (device := jax.default_backend()) != "cpu":
        message = f"these defaults are for a small CPU; the preset large suits this {device.upper()}"
        warnings.warn(message, stacklevel=4)


def require_tensorboard() -> None:
    try:
        require("tensorboardX", "tensorboard", extra="tensorboard")
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None  # Like any other option that cannot be honoured.


def _parent(word: str | os.PathLike | None, plugins: Plugins) -> tuple[str | None, RunFolder | None]:
    """Return `init_from` as it is recorded, and its folder. That may have gone, if a sweep is repeated."""
    if word is None or (isinstance(word, Word) and word.lower() == "none"):  # As a command varies it.
        return None, None
    word = word if isinstance(word, os.PathLike) else text("init_from", word)
    found = one_player(word, plugins, must_exist=False)
    if isinstance(found, RunFolder):
        return found.absolute(), found
    if isinstance(found, BuiltIn) and found.name in PRETRAINED:
        return str(Path(found.name).absolute()), PRETRAINED[found.name]
    raise ValueError(
        f"init_from: {word} is a {'scripted' if isinstance(found, BuiltIn) else 'plugin'} player, with no "
        f"weights; name a run folder, as in ./{word}, or one of {', '.join(PRETRAINED)}"
    )


def _described(learner: Learner, options: Mapping[str, Any], plugins: Plugins) -> Json:
    """Record the partners, and the user's objects among the options."""

    def member(each: object) -> str | Json:
        if isinstance(each, PartnerRun):
            return {"run": each.source, "digest": each.digest}
        return str(each) if isinstance(each, BuiltIn) or is_self(each) else plugins.recorded(policy_of(each))

    own = {
        name: plugins.recorded(value)
        for name, value in subset(options, learner.options).items()
        if isinstance(check := learner.options[name].metadata["check"], ChoiceOrOwn) and check.is_own(value)
    }
    pools = {str(seat): list(map(member, members)) for seat, members in options["partners"].items()}
    return own | {"partners": {seat: pool if len(pool) > 1 else pool[0] for seat, pool in pools.items()}}


def _recorded_params(env: Env, plugins: Plugins) -> Json:
    rules = {"rules": list(map(describe_rule, env.rules))} if env.rules else {}
    return env.params | {"observation": plugins.recorded(env.params["observation"])} | rules


def _plain_hyperparameters(experiment: Experiment) -> Json:
    """Return the options as JSON values. A reward's weight is one number if all agents have the same."""
    setup = experiment.setup
    values = plain_options(setup) | plain_options(experiment.config)
    values["tasks"] = plain_tasks(setup.tasks)
    return values | {name: values[name][0] for name in setup.reward_weights if len(set(values[name])) == 1}


def _trace_rules(env: Env) -> None:
    """Trace a step, so that a rule that fails does so before a folder is made for it."""
    if env.rules:
        state, actions = jax.eval_shape(blank_state, env), np.zeros(env.num_agents, np.int32)
        jax.eval_shape(env.step, jax.random.key(0), state, actions)


# How much memory an update and a checkpoint need, worked out from shapes alone

GIGABYTES = Real(1e-6, 2000)
STATE_COPIES = 4  # The compiler keeps at most so many copies of the state.
OVERESTIMATE = 4  # `bytes_needed` is from 1 to this many times what the compiled program asks for.
# A host that saves holds the whole state twice: itself, and what is read back. Buffers add the rest.
FEWEST_HOST_COPIES, HOST_COPIES = 2, 4
BYTES_FOR_CELL = 10  # A state's maps take this once they are unpacked, beside its attackers.


def bytes_needed(experiment: Experiment) -> int:
    """Estimate the memory that each device needs, erring on the high side."""
    return sum(_device_bytes(experiment, _shapes(experiment)))


def bytes_to_save(experiment: Experiment) -> int:
    """Estimate the memory that each host needs to save a checkpoint, erring on the high side."""
    return HOST_COPIES * sum(_stored_bytes(experiment, _shapes(experiment)))


def room_on_host(memory_budget: float | None) -> float:
    """Return the host's memory in GB. A larger budget for all its devices overrules what it seems to have."""
    budget = 0 if memory_budget is None else GIGABYTES("memory_budget", memory_budget)
    return max(memory.of_host() / 1e9, budget * jax.local_device_count())


def refuse_too_big(experiment: Experiment, memory_budget: float | None) -> None:
    """Refuse a run that cannot fit or be stored. A budget, in GB, overrules what a device seems to have."""
    shapes = _shapes(experiment)
    refuse_unstorable(shapes)
    _refuse_on_device(experiment, _device_bytes(experiment, shapes), memory_budget)
    _refuse_on_host(experiment, _stored_bytes(experiment, shapes), memory_budget)


def _refuse_on_device(experiment: Experiment, sizes: tuple[int, ...], memory_budget: float | None) -> None:
    name, at_most = _to_lower(experiment, sizes), sum(sizes) / 1e9
    if memory_budget is None:
        room = memory.of_device() / 1e9
        advice = f"GB on a device that has {room:,.1f}; lower --{name.replace('_', '-')}"
    else:
        room = GIGABYTES("memory_budget", memory_budget)
        advice = f"GB, and memory_budget is {room:g}; lower --{name.replace('_', '-')}"
    if at_most / OVERESTIMATE > room:
        raise ValueError(
            f"{name} is too large: this run needs about {at_most / OVERESTIMATE:,.3g} to {at_most:,.3g} "
            f"{advice}, or try it anyway with a larger --memory-budget"
        )
    if at_most > room:
        warnings.warn(f"this run may need up to {at_most:,.3g} {advice} if it fails", stacklevel=2)


def _refuse_on_host(experiment: Experiment, sizes: tuple[int, ...], memory_budget: float | None) -> None:
    """Check the host, which holds the whole state as it starts and saves, however many devices share it."""
    name, state, room = _to_lower(experiment, sizes), sum(sizes) / 1e9, room_on_host(memory_budget)
    need = (
        f"{FEWEST_HOST_COPIES * state:,.3g} to {HOST_COPIES * state:,.3g} GB on a host that has {room:,.3g}"
    )
    advice = f"saving this run needs about {need}; lower --{name.replace('_', '-')}"
    if FEWEST_HOST_COPIES * state > room:
        raise ValueError(f"{name} is too large: {advice}, or try it anyway with a larger --memory-budget")
    if HOST_COPIES * state > room:
        warnings.warn(f"{advice} if it fails", stacklevel=3)


def _to_lower(experiment: Experiment, sizes: tuple[int, ...]) -> str:
    """Name the option behind the largest of the sizes."""
    name = ("net_hidden_sizes", *experiment.learner.sized_by)[sizes.index(max(sizes))]
    return "rollout_length" if name == "num_envs" and experiment.setup.num_envs == 1 else name


def _shapes(experiment: Experiment) -> Training:
    return jax.eval_shape(begin, experiment.of_any_length(), jax.random.key(0))


def _device_bytes(experiment: Experiment, shapes: Training) -> tuple[int, int, int]:
    """Return the bytes of the learners, and of a device's part of the episodes and of an update's work."""
    _, _, learners, *episodes = shapes
    working = experiment.learner.working_bytes(experiment.of_any_length(), learners, *episodes[:2])
    devices = experiment.setup.device_count
    return STATE_COPIES * bytes_of(learners), STATE_COPIES * bytes_of(episodes) // devices, working // devices


def _stored_bytes(experiment: Experiment, shapes: Training) -> tuple[int, int]:
    """Return the bytes of a checkpoint's arrays: of the learners, and of all episodes."""
    game, parts = experiment.env.game, jax.tree.leaves(shapes, lambda part: isinstance(part, State))
    states = [part for part in parts if isinstance(part, State)]
    for_cell = sum(BYTES_FOR_CELL + game.num_agents * (each.attackers is not None) for each in states)
    maps = experiment.setup.num_envs * game.height * game.width * for_cell
    return bytes_of(shapes.learners), bytes_of((shapes.episodes, shapes.replay, shapes.carried)) + maps
