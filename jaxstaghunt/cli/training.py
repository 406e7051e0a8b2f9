"""What the commands `train` and `sweep` have in common."""

import dataclasses
import itertools
import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax

from jaxstaghunt._core.options import Boolean, ChoiceOrOwn, Integer, option, options_of, plain, subset, text
from jaxstaghunt.cli import flags
from jaxstaghunt.cli.arguments import spelled
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.custom.learner import CUSTOM, OWN_LEARNER
from jaxstaghunt.learners import LEARNERS, learner_named
from jaxstaghunt.runs.hosts import resume_words
from jaxstaghunt.runs.plan import OF_RUN, Plan
from jaxstaghunt.runs.record import Saving
from jaxstaghunt.training.learner import PRESET, Learner
from jaxstaghunt.training.setup import as_list

BUILT_IN = {name: learner_named(name) for name in LEARNERS if name != CUSTOM.name}
DEFAULT_LEARNER = "mappo"


def _flag(name: str) -> dataclasses.Field:
    """Learners may share an option's name, each with its own default."""
    fields = {each.name: each.options[name] for each in BUILT_IN.values() if name in each.options}
    first, defaults = next(iter(fields.values())), {at: plain(field.default) for at, field in fields.items()}
    if list(defaults.values()) == [plain(first.default)] * len(BUILT_IN):
        return first
    words = ", ".join(at if default is None else f"{at}: {default}" for at, default in defaults.items())
    return option(None, first.metadata["check"], f"{first.metadata['help']} ({words})")


LEARNER = ChoiceOrOwn(BUILT_IN, *OWN_LEARNER)
SETTINGS: flags.Flags = {
    **{name: _flag(name) for learner in BUILT_IN.values() for name in learner.options},
    **options_of(Saving),
    "preset": PRESET,
}
PROCESSES: flags.Flags = {
    "coordinator": option(None, text, "HOST:PORT of process 0, to train over several processes"),
    "num_processes": option(None, Integer(1, 100_000), "how many processes take part"),
    "process_id": option(None, Integer(0, 99_999), "which of them this is"),
    "detect_cluster": option(False, Boolean(), "let JAX find those three, as under Slurm or on a TPU pod"),
}
FLAGS: flags.Flags = {
    **flags.COMMON,
    "out": option(None, text, "folder to create (default: a new one under runs/)"),
    "resume": option(None, text, "go on with the work in this folder"),
    "learner": option(DEFAULT_LEARNER, LEARNER, "the algorithm, or a plugin's"),
    **OF_RUN,
    **SETTINGS,
    **PROCESSES,
    **flags.ENVIRONMENT,
}


def join_processes(settings: Settings) -> None:
    """Only when asked, and before anything else touches a device."""
    address, count, index, detects = (settings.get(name) for name in PROCESSES)
    if not detects and (address, count, index) == (None, None, None):
        return
    if not detects and None in (address, count, index):
        raise ValueError("give all of --coordinator, --num-processes and --process-id, or --detect-cluster")
    if count is not None and index is not None and index >= count:
        raise ValueError(f"process_id must be below num_processes, {count}, not {index}")
    if not (settings.get("out") or settings.get("resume")):
        raise ValueError("several processes need --out, so that they agree on the folder")
    _keep_stdout_for_results()
    jax.distributed.initialize(
        address, count, index, cluster_detection_method=None if detects else "deactivate"
    )


def _keep_stdout_for_results() -> None:
    """JAX's collectives announce themselves on file descriptor 1, which would spoil `--json`."""
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)


def refuse_changes(settings: Settings, allowed: Iterable[str] = ()) -> None:
    """A resumed run is the run that was planned."""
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


def how_to_resume(command: str, settings: Settings, folder: Path) -> str:
    """A command line, with those of the flags that the folder does not remember."""
    words = [*_program(), *resume_words(command, folder)]
    for plugin in settings["plugin"].sources:
        words += ["--plugin", str(plugin)]
    for name, value in subset(
        settings, ("num_devices", "memory_budget", *PROCESSES, "pictures", "json")
    ).items():
        if isinstance(value, bool):
            words += [spelled(name if value else f"no_{name}")]
        elif value is not None:
            words += [spelled(name), str(value)]
    return f"go on with: {shlex.join(words)}"


def _program() -> list[str]:
    """As it was started, since `jaxstaghunt` may not be on the PATH."""
    if script := os.environ.get("JAXSTAGHUNT_COMMAND"):
        return [script]
    if Path(sys.argv[0]).parts[-2:] == ("jaxstaghunt", "__main__.py"):
        return [sys.orig_argv[0], "-m", "jaxstaghunt"]
    return [sys.argv[0] if Path(sys.argv[0]).name == "jaxstaghunt" else "jaxstaghunt"]


def announce_device(plans: Iterable[Plan]) -> dict[str, Any]:
    """Say where the training is done, and return that for `--json`."""
    device, count = jax.devices()[0], max(plan.setup.device_count for plan in plans)
    kind = "CPU" if device.platform == "cpu" else device.device_kind
    say(f"Training on the {kind}." if count == 1 else f"Training on {count} devices: {kind}.")
    return {"device": device.device_kind, "num_devices": count}


def options(settings: Settings) -> dict[str, Any]:
    chosen = learner(settings)
    for name in (name for name in [*settings, *(settings.get("vary") or ())] if name not in chosen.options):
        for owner in (each.name for each in BUILT_IN.values() if name in each.options):
            raise ValueError(f"{name} is an option of the learner {owner}, not of {chosen.name}")
    return subset(settings, {*SETTINGS, *OF_RUN, *chosen.options})


def learner(settings: Settings) -> Learner:
    if "learner" in (vary := settings.get("vary") or {}):
        for word in (each for each in as_list(vary["learner"]) if isinstance(each, str)):
            raise ValueError(
                f"vary takes only a plugin's learners, not {word}; make a sweep with each --learner"
            )
        return CUSTOM
    chosen = LEARNER("learner", settings.get("learner", DEFAULT_LEARNER))
    return BUILT_IN[chosen] if isinstance(chosen, str) else CUSTOM


def out_folder(settings: Settings, name: str) -> Path:
    if settings.get("out"):
        return Path(settings["out"])
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("runs", name)).exists())
