"""The run folder: all that is needed to rebuild a trained policy. `docs/training.md` gives the format."""

import dataclasses
import importlib.metadata
import io
import json
import os
import platform
import zipfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxstaghunt.env import Env
from jaxstaghunt.files.reading import read_text
from jaxstaghunt.files.writing import write_atomically
from jaxstaghunt.mappo.config import Config, make_config
from jaxstaghunt.mappo.policy import TrainedPolicy, untrained_policy
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.options import plain_options
from jaxstaghunt.registry import rebuild

FORMAT_VERSION = 1
RECORD, METRICS, WEIGHTS = "run.json", "metrics.jsonl", "weights.npz"
PACKAGES = ("jaxstaghunt", "jax", "jaxlib", "flax", "optax", "chex", "numpy")

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run: its environment, its policy, and a row of metrics for each update."""

    env: Env
    policy: TrainedPolicy = dataclasses.field(repr=False)
    metrics: list[Row] = dataclasses.field(repr=False)


def create(folder: Path, env: Env, config: Config, seed: int) -> None:
    """Claim a new or empty folder, and record what is about to be trained."""
    params = env.params
    if isinstance(params["observation"], Encoder):  # Code is never stored: `load` asks for the object.
        params["observation"] = {"custom": type(env.encoder).__qualname__}
    record = {
        "format_version": FORMAT_VERSION,
        "env": env.id,
        "params": params,
        "hyperparameters": plain_options(config),
        "seed": seed,
        "versions": {"python": platform.python_version()} | {name: _version(name) for name in PACKAGES},
        "device": jax.devices()[0].device_kind,
    }
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists and is not an empty folder; a run is never overwritten")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / METRICS).touch(exist_ok=False)  # Of two processes that got this far, only one goes on.
    write_atomically(folder / RECORD, (json.dumps(record, indent=2) + "\n").encode())


def append_metrics(folder: Path, row: Row) -> None:
    with (folder / METRICS).open("a") as file:
        file.write(json.dumps(row, allow_nan=False) + "\n")


def save_weights(folder: Path, policy: TrainedPolicy) -> None:
    archive = io.BytesIO()
    np.savez(archive, **_named(policy))
    write_atomically(folder / WEIGHTS, archive.getvalue())


def load(folder: str | os.PathLike, *, observation: Encoder | None = None) -> Run:
    """Rebuild a run from its folder. One trained on your own encoder needs it back as `observation`."""
    folder = Path(folder)
    record = _read_record(folder)
    params = record["params"]
    if isinstance(params.get("observation"), dict):
        if observation is None:
            name = params["observation"].get("custom")
            raise ValueError(f"{folder} was trained on the encoder {name}; pass it to load as observation=")
        params["observation"] = observation
    elif observation is not None:
        raise ValueError(f"{folder} was trained on a built-in encoder, so load takes no observation")
    env = rebuild(record["env"], params)
    policy = _read_policy(folder / WEIGHTS, env, make_config(env, record["hyperparameters"]))
    lines = read_text(folder / METRICS).splitlines()
    return Run(
        env, policy, [_parse(line, f"{folder / METRICS}, row {row}") for row, line in enumerate(lines, 1)]
    )


def check_fit(run: Run, env: Env) -> None:
    """Refuse an environment whose inputs the run's actors would misread."""
    trained, wanted = run.env.game.agent_config.kinds, env.game.agent_config.kinds
    if trained != wanted:
        raise ValueError(f"the run's agents are of the kinds {list(trained)}, not {list(wanted)}")
    actors = ([weights.actor for weights in _outline(e, run.policy.config).weights] for e in (run.env, env))
    if type(env.encoder) is not type(run.env.encoder) or next(actors) != next(actors):
        raise ValueError("these settings change the layout of the observation that the run was trained on")


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # Run from a checkout, without installing.
        return None


def _named(policy: TrainedPolicy) -> dict[str, Any]:
    """The weights under names such as `0/actor/output/kernel`, where 0 is the kind."""
    leaves = jax.tree.leaves_with_path(policy.weights)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _outline(env: Env, config: Config) -> TrainedPolicy:
    """A policy with shapes in place of arrays."""
    return jax.eval_shape(untrained_policy, env, config, jax.random.key(0))


def _parse(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} is damaged: {error}") from None


def _read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {RECORD}")
    record = _parse(read_text(path), str(path))
    version = record.get("format_version") if isinstance(record, dict) else None
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format_version {version!r}; this jaxstaghunt reads {FORMAT_VERSION}")
    for key, kind in {"env": str, "params": dict, "hyperparameters": dict}.items():
        if not isinstance(record.get(key), kind):
            raise ValueError(f"{path} is damaged: it lacks {key!r}")
    return record


def _read_policy(path: Path, env: Env, config: Config) -> TrainedPolicy:
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} has no {path.name}: its training has not finished")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            stored = dict(archive)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} is damaged: it is not an archive of plain arrays") from None
    outline = _outline(env, config)
    wanted = _named(outline)
    for name in sorted(wanted.keys() | stored.keys()):
        if name not in wanted or name not in stored or stored[name].shape != wanted[name].shape:
            raise ValueError(f"{path} does not fit the network that {RECORD} describes, at {name}")
    leaves = [jnp.asarray(stored[name], jnp.float32) for name in wanted]
    return TrainedPolicy(config, jax.tree.unflatten(jax.tree.structure(outline.weights), leaves))
