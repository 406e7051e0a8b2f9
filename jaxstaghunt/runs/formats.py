"""The format of `run.json` and `sweep.json`, and how it grows.

An option that an older folder lacks takes the value that says how it was trained: the default, unless the
option came with a correction. Only what the first release already stored is required.
"""

import dataclasses
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxstaghunt._core.files import read_json, refuse_address
from jaxstaghunt._core.options import Boolean, option, options_of, plain, subset
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.roster import RosterEntry
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.runs.descriptions import is_run
from jaxstaghunt.training.learner import Learner
from jaxstaghunt.training.setup import STEPS, Setup, as_list

Record = dict[str, Any]
Learners = Mapping[str, Learner]

FORMAT_VERSION = 1
RUN, SWEEP = "run.json", "sweep.json"
FIELDS: dict[str, dict[str, type]] = {
    RUN: {"env": str, "params": dict, "hyperparameters": dict, "seed": int, "saving": dict},
    SWEEP: {"vary": list, "members": list},
}
TYPES: dict[str, Any] = {
    "learner": str,
    "partners": dict,
    **dict.fromkeys(("name", "init_from"), str | None),
    **dict.fromkeys(("origin", "tasks", "computes"), dict | None),
    **dict.fromkeys(("total_steps", "num_envs", "rollout_length"), int),
}
FORMER_VALUES = {"learner": "mappo", "name": None, "init_from": None}  # Of keys that older records lack.
# Where older runs did not do what the default does.
FORMER_OPTIONS: Record = {"value_quantiles": None, "net_shortcuts": True}

# Never add to these.
REQUIRED = frozenset(
    """height width map wall_density resource_density stag_probability stag_reward hare_reward stag_health
    hare_health health_regeneration_rate heal_delay stag_regeneration_cooldown hare_regeneration_cooldown
    site_cooldown resource_respawn num_agents num_agents_to_spawn agent_config agent_health respawn_lag
    random_agent_spawning spawn_points simplified_movement disabled_actions area_attack single_tile_attack
    attack_range attack_cooldown attack_cost beam_length beam_radius beam_cooldown punish_cost
    reward_sharing_radius accurate_reward_allocation max_turns random_max_turns
    kind can_hunt can_receive_shared_reward exclusive_reward
    vision_radius embedding_size use_wounded_stag rotate_view hidden_identity view_size view
    see_through_walls num_tokens show_health resource_names
    total_steps num_envs rollout_length epochs minibatches num_devices parameter_sharing reward critic tasks
    learning_rate learning_rate_schedule final_learning_rate entropy_weight entropy_weight_schedule
    final_entropy_weight discount gae_lambda clip_range value_clip_range max_grad_norm normalise_values
    bootstrap_truncation net_architecture net_hidden_sizes net_channels net_dtype net_turn_view net_identity
    net_critic_view partners checkpoint_every keep_weights_every tensorboard""".split()  # noqa: SIM905
)


@dataclasses.dataclass(frozen=True)
class Saving:
    """What a run writes on its way. None of it changes what is learnt."""

    checkpoint_every: int | None = option(None, STEPS, "steps between checkpoints; without it, one a minute")
    keep_weights_every: int | None = option(None, STEPS, "also keep the weights after every so many steps")
    tensorboard: bool = option(False, Boolean(), "also write the metrics for TensorBoard")


def read_run(folder: Path, learners: Learners) -> Record:
    return completed(_read(folder, RUN), folder / RUN, learners)


def read_sweep(folder: Path, learners: Learners) -> Record:
    record, path = _read(folder, SWEEP), folder / SWEEP
    _check_fields(record, path, SWEEP)
    members = [completed(_of_our_format(each, path), path, learners) for each in record["members"]]
    return record | {"members": members}


def is_sweep(folder: Path) -> bool:
    return (folder / SWEEP).is_file()


def member_folder(folder: Path, member: int) -> Path:
    return folder / f"run-{member:03}"


def completed(record: Record, path: Path, learners: Learners) -> Record:
    """The record as this release would have written it."""

    def filled(values: Any, owner: Any) -> Record:
        if not isinstance(values, dict):
            raise ValueError(f"{path} is damaged: it has {values!r} in place of settings")
        lacking = {name: field for name, field in options_of(owner).items() if name not in values}
        for name in (name for name in lacking if name in REQUIRED):
            raise ValueError(f"{path} is damaged: it lacks {name!r}")
        return values | {name: FORMER_OPTIONS.get(name, plain(lacking[name].default)) for name in lacking}

    record = FORMER_VALUES | record
    _check_fields(record, path, RUN)
    _check_types(record, path)
    params = filled(record["params"], Game)
    if "observation" not in params:
        raise ValueError(f"{path} is damaged: it lacks 'observation'")
    params = filled(params, ENCODERS.get(str(params["observation"])))
    params["agent_config"] = _roster(params["agent_config"], path)
    config_type = getattr(learners.get(record["learner"]), "config_type", None)
    hyperparameters = filled(filled(_with_reward_as_trained(record["hyperparameters"]), Setup), config_type)
    hyperparameters["tasks"] = _tasks(hyperparameters["tasks"], path)
    record |= {
        "params": params,
        "hyperparameters": hyperparameters,
        "saving": filled(record["saving"], Saving),
    }
    if record.get("origin"):
        record["origin"] = completed(record["origin"], path, learners)
    return record


def _with_reward_as_trained(values: Record) -> Record:
    """`svo` was corrected when it gained its threshold."""
    is_first_svo = values.get("reward") == "svo" and "svo_threshold" not in values
    return values | {"reward": "svo-v0"} if is_first_svo else values


def _check_fields(record: Record, path: Path, kind: str) -> None:
    for key, wanted in FIELDS[kind].items():
        if not isinstance(record.get(key), wanted):
            raise ValueError(f"{path} is damaged: it lacks {key!r}")


def _check_types(record: Record, path: Path) -> None:
    """Of what is read before the options' own checks see it."""
    values = record["hyperparameters"] | record
    for name, value in subset(values, TYPES).items():
        if not isinstance(value, TYPES[name]):
            raise ValueError(f"{path} is damaged: its {name} is {value!r}")
    computes = record.get("computes")
    if computes and not ("tracer" in computes and isinstance(computes.get("digests"), dict)):
        raise ValueError(f"{path} is damaged: its computes is {computes!r}")
    if not all(map(str.isdecimal, values.get("partners", ()))):
        raise ValueError(f"{path} is damaged: its partners are not listed by seat")
    members = (each for entry in values.get("partners", {}).values() for each in as_list(entry))
    for run in filter(is_run, members):
        if not isinstance(run["run"], str) or not re.fullmatch("[0-9a-f]{16}", str(run["digest"])):
            raise ValueError(f"{path} is damaged: it has {run!r} for a partner")


def _tasks(tasks: Any, path: Path) -> Any:
    if not tasks or "agent_config" not in tasks:
        return tasks
    rosters = {how: [_roster(each, path) for each in listed] for how, listed in tasks["agent_config"].items()}
    return tasks | {"agent_config": rosters}


def _roster(entries: Any, path: Path) -> list[Record]:
    """A key whose value is None is not stored."""
    usual = {
        name: field.default for name, field in options_of(RosterEntry).items() if field.default is not None
    }
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and usual.keys() & REQUIRED <= entry.keys() for entry in entries
    ):
        raise ValueError(f"{path} is damaged: its agent_config is not whole")
    return [usual | entry for entry in entries]


def _read(folder: Path, name: str) -> Record:
    if not (folder / name).is_file():
        refuse_address(folder)
        raise FileNotFoundError(_what_it_is(folder, name))
    return _of_our_format(read_json(folder / name), folder / name)


def _what_it_is(folder: Path, lacking: str) -> str:
    def resume(command: str, path: Path) -> str:
        return f"jaxstaghunt {command} --resume {shlex.quote(str(path))}"

    if is_sweep(folder):
        return f"{folder} is a sweep; name a run in it, such as run-000, or use {resume('sweep', folder)}"
    if (folder / RUN).is_file():
        return f"{folder} is one run, not a sweep; use {resume('train', folder)}"
    if is_sweep(folder.parent) and lacking == RUN:
        return f"the sweep {folder.parent} lacks {folder.name}; use {resume('sweep', folder.parent)}"
    return f"{folder} is not a {Path(lacking).stem} folder: it has no {lacking}"


def _of_our_format(record: Any, path: Path) -> Record:
    version = record.get("format_version") if isinstance(record, dict) else None
    if version != FORMAT_VERSION:
        advice = ", so upgrade it" if isinstance(version, int) and version > FORMAT_VERSION else ""
        raise ValueError(
            f"{path} has format_version {version!r}; this jaxstaghunt reads {FORMAT_VERSION}{advice}"
        )
    return record
