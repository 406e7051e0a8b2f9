"""`run.json`: a plan as plain values. Code is never stored, so a user's object leaves only its name."""

import dataclasses
import importlib.metadata
import platform
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jaxstaghunt.files.reading import read_json
from jaxstaghunt.mappo.config import make_config
from jaxstaghunt.mappo.plans import Plan, Saving
from jaxstaghunt.mappo.tasks import plain_tasks
from jaxstaghunt.options import SEED, checked, mapping, plain_options
from jaxstaghunt.policies.interface import name_of
from jaxstaghunt.policies.scripted import Plain, Scripted
from jaxstaghunt.registry import rebuild

FORMAT_VERSION = 1
RECORD = "run.json"
PACKAGES = ("jaxstaghunt", "jax", "jaxlib", "flax", "optax", "chex", "orbax-checkpoint", "numpy")
FIELDS = {"env": str, "params": dict, "hyperparameters": dict, "seed": int, "saving": dict}

Record = dict[str, Any]


def to_record(plan: Plan) -> Record:
    params, config = plan.env.params, plan.config
    return {
        "format_version": FORMAT_VERSION,
        "env": plan.env.id,
        "params": params | {"observation": by_name(params["observation"])},
        "hyperparameters": plain_options(config)
        | {
            "reward": by_name(config.reward),
            "net_architecture": by_name(config.net_architecture),
            "tasks": plain_tasks(config.tasks),
            "partners": {str(seat): by_name(partner) for seat, partner in config.partners.items()},
        },
        "seed": plan.seed,
        "init_from": plan.init_from,
        "saving": plain_options(plan.saving),
    }


def provenance() -> Record:
    """Where a run was started. Nothing reads it back."""
    versions = {"python": platform.python_version()} | {name: _version(name) for name in PACKAGES}
    return {"versions": versions, "device": jax.devices()[0].device_kind, "devices_found": jax.device_count()}


def by_name(value: Any) -> Any:
    if isinstance(value, Scripted | Plain):
        return name_of(value)
    return value if isinstance(value, str) else {"custom": name_of(value)}


def from_record(record: Record, folder: Path, own: Mapping[str, Any]) -> Plan:
    """`own` holds the user's `observation`, `net_architecture`, `reward` and `partners`, or None."""
    params, hyperparameters = dict(record["params"]), dict(record["hyperparameters"])
    for values, name in (
        (params, "observation"),
        (hyperparameters, "net_architecture"),
        (hyperparameters, "reward"),
    ):
        values[name] = _given_back(folder, name, values.get(name), own.get(name))
    stored = {int(seat): name for seat, name in mapping("partners", hyperparameters.get("partners")).items()}
    given = mapping("partners", own.get("partners") or {})
    hyperparameters["partners"] = {
        seat: _given_back(folder, f"partners[{seat!r}]", stored.get(seat), given.get(seat))
        for seat in stored.keys() | given.keys()
    }
    env = rebuild(record["env"], params)
    saving = Saving(**checked(Saving, record["saving"]))
    return Plan(
        env, make_config(env, hyperparameters), SEED("seed", record["seed"]), saving, record.get("init_from")
    )


def read(folder: Path, name: str = RECORD, fields: Mapping[str, type] = FIELDS) -> Record:
    path = folder / name
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a {Path(name).stem} folder: it has no {name}")
    return checked_record(read_json(path), path, fields)


def checked_record(record: Any, path: Path, fields: Mapping[str, type] = FIELDS) -> Record:
    version = record.get("format_version") if isinstance(record, dict) else None
    if version != FORMAT_VERSION:
        advice = ", so upgrade it" if isinstance(version, int) and version > FORMAT_VERSION else ""
        raise ValueError(
            f"{path} has format_version {version!r}; this jaxstaghunt reads {FORMAT_VERSION}{advice}"
        )
    for key, kind in fields.items():
        if not isinstance(record.get(key), kind):
            raise ValueError(f"{path} is damaged: it lacks {key!r}")
    return record


@dataclasses.dataclass(frozen=True)
class NotLoaded:
    """Stands for a user's reward function in a loaded policy, which plays without it."""

    name: str

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, turn: Any) -> Any:
        raise ValueError(f"the reward function {self.name} is not stored in a run folder")


def _given_back(folder: Path, name: str, stored: Any, given: Any) -> Any:
    if not isinstance(stored, dict):
        if given is not None and by_name(given) != stored:
            raise ValueError(f"{folder} was trained with no {name} of your own, so it takes none")
        return stored
    if given is None:
        raise ValueError(
            f"{folder} was trained with your own {name}, {stored.get('custom')}; "
            f"in Python, pass it as {name.partition('[')[0]}="
        )
    if by_name(given) != stored:
        warnings.warn(
            f"{folder} was trained with the {name} {stored.get('custom')}, not {name_of(given)}", stacklevel=2
        )
    return given


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # Run from a checkout, without installing.
        return None
