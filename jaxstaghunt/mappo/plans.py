"""A plan is all that decides a run. Nothing is trained or written until it has been checked."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.config import STEPS, Config, check_devices, make_config
from jaxstaghunt.mappo.footprint import refuse_too_big
from jaxstaghunt.mappo.models import Weights
from jaxstaghunt.mappo.policy import untrained_weights
from jaxstaghunt.mappo.storage.metrics import require_tensorboard
from jaxstaghunt.options import SEED, Boolean, checked, option, options_of, refuse_unknown, take


@dataclasses.dataclass(frozen=True)
class Saving:
    """What a run writes on its way. None of it changes what is learnt."""

    checkpoint_every: int | None = option(None, STEPS, "steps between checkpoints; without it, one a minute")
    keep_weights_every: int | None = option(None, STEPS, "also keep the weights after every so many steps")
    tensorboard: bool = option(False, Boolean(), "also write the metrics for TensorBoard")


@dataclasses.dataclass(frozen=True)
class Plan:
    env: Env
    config: Config
    seed: int
    saving: Saving
    init_from: str | None


SETTINGS = [*options_of(Config), "partners", *options_of(Saving), "preset"]


def make_plan(env: Env, seed: int, init_from: str | os.PathLike | None, settings: Mapping[str, Any]) -> Plan:
    refuse_unknown(settings, SETTINGS, "option")
    saving = Saving(**checked(Saving, take(settings, options_of(Saving))))
    config = make_config(env, {name: settings[name] for name in settings if name not in options_of(Saving)})
    check_devices(config)
    if saving.tensorboard:
        require_tensorboard()
    refuse_too_big(env, config, outline(env, config))  # Networks that cannot be built are refused here too.
    source = None if init_from is None else str(Path(init_from).absolute())
    return Plan(env, config, SEED("seed", seed), saving, source)


def advise_on_size(settings: Mapping[str, Any]) -> None:
    """For a run on its own: a sweep fills a device with its members."""
    is_small = "num_envs" not in settings and str(settings.get("preset")).lower() in ("none", "quick")
    if is_small and (device := jax.default_backend()) != "cpu":
        message = f"these defaults are for a small CPU; the preset large suits this {device.upper()}"
        warnings.warn(message, stacklevel=3)


def outline(env: Env, config: Config) -> Weights:
    """The shapes of the weights."""
    return jax.eval_shape(untrained_weights, env, config, jax.random.key(0))
