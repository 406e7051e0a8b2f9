"""The named environments, and `make`."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxstaghunt._core import requirements, tracing
from jaxstaghunt._core.descriptions import list_options, section
from jaxstaghunt._core.options import options_of, refuse_unknown, subset, text
from jaxstaghunt._core.tracing import without_addresses
from jaxstaghunt.env import Env, blank_state, refresh_versions, with_channels
from jaxstaghunt.game.build import ROSTER_PARAMS, chosen_params, make_game, warn_of_unused
from jaxstaghunt.game.maps import ARENA
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.roster import RosterEntry
from jaxstaghunt.observations import ENCODERS, OWNERS, encoder_params, make_encoder
from jaxstaghunt.observations.encoder import check_own_encoder
from jaxstaghunt.rule import changed_rules, is_rule_setting, read_rules

DEFAULT_ID = "StagHunt-v0"

_PAIR = {"agent_config": [{"kind": "A"}, {"kind": "A"}]}
_TEAMS = {"height": 11, "width": 16, "agent_config": [{"kind": kind} for kind in "AABB"]}

# An id's rules never change once released: a change gets a new version.
REGISTRY: dict[str, dict[str, Any]] = {
    DEFAULT_ID: {
        "agent_config": [{"kind": "A"}, {"kind": "A"}, {"kind": "B", "can_hunt": False}],
        "num_agents_to_spawn": 2,
    },
    "StagHunt-Pair-v0": _PAIR,
    "StagHunt-Dilemma-v0": {**_PAIR, "stag_reward": 12},
    "StagHunt-Village-v0": {"agent_config": [{"kind": kind} for kind in "AAAA"], "stag_reward": 12},
    "StagHunt-Teams-IndObs-v0": {**_TEAMS, "observation": "individual"},
    "StagHunt-Teams-TeamObs-v0": {**_TEAMS, "observation": "team"},
    "StagHunt-Arena-v0": {
        "map": ARENA,
        "agent_config": [{"kind": kind} for kind in "AAAABBBB"],
        "max_turns": 200,
    },
    "StagHunt-Groups-v0": {
        **_TEAMS, "height": 16, "width": 16, "max_turns": 200, "vision_radius": 5,
        "resource_patches": 2, "patch_radius": 1, "patch_distance": 5,
        "stag_probability": 1, "stag_reward": 30, "hare_reward": 1, "accurate_reward_allocation": True,
        "stag_regeneration_cooldown": 0, "hare_regeneration_cooldown": 0, "site_cooldown": 1,
        "area_attack": False, "attack_range": 3, "attack_radius": 1, "attack_cooldown": 0,
        "punish_shape": "box", "beam_length": 4, "beam_radius": 1, "punish_victims": "first",
        "punishment": "freeze", "freeze_duration": 25, "agent_health": 1,
        "beam_cooldown": 0, "punish_cost": 0, "disabled_actions": ["TURN_LEFT", "TURN_RIGHT"],
    },
}  # fmt: skip
LISTENERS: list[Callable[[str, dict[str, Any]], None]] = []  # Each is told of every later registration.


def make(id: str = DEFAULT_ID, **params: Any) -> Env:
    """Build an environment, as in `jsh.make("StagHunt-Pair-v0", stag_reward=12)`.

    Args:
        id: One of `jsh.registered_ids()`. It sets the roster, and may change other defaults.
        **params: Parameters of the game and options of the encoder, which override the id's.

    Keyword Args:
        observation: The encoder that makes observations: a built-in one's name, or a `jsh.Encoder` of your
            own. It is `"onehot"` unless the id has another.
        rules: A list of `jsh.Rule` objects, which act in that order after each turn.

    Returns:
        The `jsh.Env`.

    Raises:
        ValueError: A keyword is unknown, or its value is out of range.
        TypeError: A keyword's value has the wrong type.
    """
    return _build(id, _registered(id), params)


list_options(
    make,
    section("Parameters of the game", options_of(Game)),
    section("Roster keys, for each dict in agent_config", options_of(RosterEntry)),
    *(section(f'Options with observation="{name}"', options_of(each)) for name, each in ENCODERS.items()),
)


def registered_ids() -> list[str]:
    """List the environments that `jsh.make` can build.

    Returns:
        The built-in ids, followed by those given to `jsh.register`.
    """
    return list(REGISTRY)


def register(id: str, **params: Any) -> None:
    """Give an id to the environment `jsh.make("StagHunt-v0", **params)`, until the process ends.

    Repeating a registration is harmless, even if a rule's class has been defined again, as when a notebook's
    cell is run twice.

    Args:
        id: The new id, such as `"Meadow-v0"`.
        **params: Keywords of `jsh.make`.

    Raises:
        ValueError: The id is registered with other parameters.
    """
    settled = subset(make(DEFAULT_ID, **params).params, [*params, *ROSTER_PARAMS])
    if _described(REGISTRY.get(text("id", id), settled)) != _described(settled):
        raise ValueError(f"the id {id!r} is taken, and its rules never change; use another version number")
    REGISTRY[id] = settled
    for listener in LISTENERS:
        listener(id, settled)


def rebuild(id: str, params: Mapping[str, Any]) -> Env:
    """The environment that had this `id` and these `params`, whether or not the id is registered here."""
    return _build(id, REGISTRY[DEFAULT_ID], params, warns=False)


def remake(env: Env, id: str | None, params: Mapping[str, Any]) -> Env:
    """Make `env` again with any keywords changed. An `id` brings its own game, but the encoder stays."""
    if id is None:
        registered = REGISTRY.get(env.id, {})
        return _build(
            env.id, subset(registered, ("height", "width")) | chosen_params(env.params, registered), params
        )
    return _build(
        id, subset(_registered(id), [*options_of(Game), "rules"]) | encoder_params(env.encoder), params
    )


def _described(params: Mapping[str, Any]) -> str:
    """Parameters as text, in which a class that was defined again reads the same."""
    return without_addresses(repr(sorted(params.items())))


def _registered(id: str) -> dict[str, Any]:
    refuse_unknown([id], REGISTRY, "environment id")
    return REGISTRY[id]


def _build(id: str, base: Mapping[str, Any], changes: Mapping[str, Any], warns: bool = True) -> Env:
    """Make the environment of `base`, which holds an id's parameters, with `changes`."""
    requirements.note_jax_use()
    game_options = options_of(Game)
    numbers = {name: value for name, value in changes.items() if is_rule_setting(name) and name != "rules"}
    refuse_unknown(changes, [*game_options, "observation", *OWNERS, "rules", *numbers], "parameter")
    rules = changed_rules(read_rules(changes.get("rules", base.get("rules"))), numbers)
    default_observation = base.get("observation", "onehot")
    observation = changes.get("observation", default_observation)
    options = subset({**base, **changes} if observation == default_observation else changes, OWNERS)
    game = make_game(subset(base, game_options), subset(changes, game_options))
    if warns:
        warn_of_unused(game, changes, base)
    env = with_channels(Env(id, make_encoder(game, observation, options), game, rules))
    if env.encoder is observation:
        check_own_encoder(game, env.encoder, tracing.shapes_of(blank_state, env))
    return refresh_versions(env)
