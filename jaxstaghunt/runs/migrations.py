"""All that reads older formats. The format grows without a new version, and this fills in what is newer.

An option that an older folder lacks takes the value that says how it was trained: the default, unless the
option came with a correction. Only what the first release already stored is required.
"""

import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxstaghunt._core.documents import Section
from jaxstaghunt._core.options import options_of, plain
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.roster import RosterEntry
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.training.setup import Setup

Json = dict[str, Any]

# Records

FORMER_LEARNER = "mappo"  # The first records name none.
# Where older runs did not do what the default does.
FORMER_OPTIONS = {"value_quantiles": None, "net_shortcuts": True}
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
# Those of them that a learner gained only after its own first release.
GAINED = {"custom": ("net_turn_view", "net_identity")}


def with_newer_options(values: Json, owner: type | None, path: Path, gained: Iterable[str] = ()) -> Json:
    """Add the options of the class `owner` that were not there when `values` were stored at `path`."""
    lacking = {name: field for name, field in options_of(owner).items() if name not in values}
    if required := [name for name in lacking if name in REQUIRED.difference(gained)]:
        raise ValueError(f"{path} is damaged: it lacks {required[0]!r}")
    return values | {name: FORMER_OPTIONS.get(name, plain(field.default)) for name, field in lacking.items()}


def current_params(params: Json, path: Path) -> Json:
    """Return a stored game's parameters as this release would have written them."""
    params = with_newer_options(params, Game, path)
    if "observation" not in params:
        raise ValueError(f"{path} is damaged: it lacks 'observation'")
    params = with_newer_options(params, ENCODERS.get(str(params["observation"])), path)
    return params | {"agent_config": _current_roster(params["agent_config"], path)}


def current_hyperparameters(values: Json, learner: str, config_type: type | None, path: Path) -> Json:
    """Return stored hyperparameters as this release would have written them."""
    if values.get("reward") == "svo" and "svo_threshold" not in values:
        values = values | {"reward": "svo-v0"}  # `svo` was corrected when it gained its threshold.
    values = with_newer_options(values, Setup, path)
    values = with_newer_options(values, config_type, path, GAINED.get(learner, ()))
    if "agent_config" in (tasks := values["tasks"] or {}):
        rosters = {
            how: [_current_roster(each, path) for each in listed]
            for how, listed in tasks["agent_config"].items()
        }
        values["tasks"] = tasks | {"agent_config": rosters}
    return values


def _current_roster(entries: object, path: Path) -> list[Json]:
    """Add the newer traits to each agent. A trait whose value is None is not stored."""
    usual = {
        name: field.default for name, field in options_of(RosterEntry).items() if field.default is not None
    }
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and usual.keys() & REQUIRED <= entry.keys() for entry in entries
    ):
        raise ValueError(f"{path} is damaged: its agent_config is not whole")
    return [usual | entry for entry in entries]


def is_copy_of(initial: Mapping[str, np.ndarray], parent: Mapping[str, np.ndarray]) -> bool:
    """Tell whether first weights came from these. An older record has its parent's path, and no digest."""
    return all(
        name in parent and array[0].tobytes() in map(np.ndarray.tobytes, parent[name])
        for name, array in initial.items()
    )


# Configs

FORMER_CONFIG_KEYS = {"folder": "players"}


def rename_config_keys(config: Section, known: Container[str]) -> None:
    """Give a stored config's keys the names that its command knows today."""
    for former, name in FORMER_CONFIG_KEYS.items():
        if former in config and name in known and name not in config:
            config[name], config.places[name] = config.pop(former), config.places[former]


# Descriptions of users' objects

# A class that has been renamed is described under the name that stored records know.
FORMER_NAMES: dict[type, str] = {Lineup: "jaxstaghunt.policies.seating.Seating"}
# A trained policy's options are described where they differ from these, whatever the defaults are today.
FIRST_DEFAULTS = {"huber_threshold": 1.0, "value_quantiles": None, "net_shortcuts": True}
# The first records gave every partial function one of these names.
NAMES_OF_PARTIALS = ("partial", "Partial")


def has_only_a_name(description: Json) -> bool:
    """Tell whether a description is from the first records, which have no settings and no code."""
    return "settings" not in description


def describes_a_run(description: Json) -> bool:
    """Tell whether a partner is a run that was given in Python, of which older folders keep no copy."""
    return str(description["custom"]).rpartition(".")[2] == "TrainedPolicy"


# Checkpoints, weights and metrics

# The arrays that an older checkpoint may lack, as patterns of their names in a `Training`. Each starts as in
# a new run, so its first value must be harmless in mid-episode. Any other that is missing is refused.
NEWER_ARRAYS = (
    r"episodes/returns_excess",
    r"episodes/fault",
    r"episodes/memory/partners/.*/(hares_hunted|hares|target|trail)",  # Of a scripted partner's `Notes`.
)


def is_newer_array(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in NEWER_ARRAYS)


def with_dtype(array: np.ndarray) -> np.ndarray:
    """Restore bfloat16, which older files of weights hold as NumPy saves it, as pairs of bytes."""
    return array.view(jnp.bfloat16) if array.dtype == "V2" else array


def with_learner_return(rows: list[Json]) -> list[Json]:
    """Add `learner_return` to the early metrics of a run without partners, where it is the return of all."""
    return [{"learner_return": row.get("mean_return")} | row for row in rows]
