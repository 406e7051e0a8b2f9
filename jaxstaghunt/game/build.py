"""From a user's parameters to a checked `Game` and back, and the parameters that a game leaves unused."""

import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from jaxtyping import Array

from jaxstaghunt._core.options import (
    checked,
    is_swept,
    is_traced,
    options_of,
    plain,
    plain_options,
    subset,
    with_leaves,
)
from jaxstaghunt.game import geometry
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.roster import read_roster

ROSTER_PARAMS = ("num_agents", "num_agents_to_spawn", "agent_config")
LINE_PARAMS = "attack_range", "attack_radius"
ATTACK_PARAMS = "attack_cooldown", "attack_cost", "area_attack", "single_tile_attack", *LINE_PARAMS
PUNISH_PARAMS = (
    "beam_cooldown", "punish_cost", "punish_shape", "punish_victims", "punishment", "respawn_lag",
    "freeze_duration",
)  # fmt: skip
PATCH_PARAMS = "patch_radius", "patch_distance"
FAN_PARAMS = "beam_length", "beam_radius"
REGROWTH_PARAMS = "stag_regeneration_cooldown", "hare_regeneration_cooldown"


def make_game(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Game:
    """The game that `changes` make of `base`, which holds an id's parameters and its roster."""
    given, defaults = checked(Game, changes), checked(Game, base)
    params = {**defaults, **given, **_settle_roster(defaults, given)}
    if rows := params.get("map"):
        params |= _size_of_map(rows, given)
    if params.get("resource_respawn") is None:
        params["resource_respawn"] = _default_respawn(rows)
    game = Game(**params)
    _check_room(game, game.wall_density)
    return with_leaves(game)


def change_game(game: Game, changes: Mapping[str, Any]) -> Game:
    """The same game with other swept values, which may be traced."""
    given = checked(Game, changes)
    for name in given:
        if not is_swept(options_of(Game)[name]):
            raise ValueError(f"{name} is not a swept parameter, so replace cannot change it; pass it to make")
    changed = game.replace(**given)
    if changed.agent_config is None or changed.agent_config.kinds != game.agent_config.kinds:
        raise ValueError(f"agent_config must keep the kinds {list(game.agent_config.kinds)} in replace")
    if "wall_density" in given:
        _check_room(changed, given["wall_density"])
    warn_of_unused(changed, given, vars(game))
    return with_leaves(changed)


def game_params(game: Game) -> dict[str, Any]:
    """Every parameter as a plain JSON value."""
    return plain_options(game) | {"agent_config": game.agent_config.to_list()}


def chosen_params(params: Mapping[str, Any], of_id: Mapping[str, Any]) -> dict[str, Any]:
    """Drop from `params` the values that only followed from the map, so that they can follow a new one."""
    derived = {"height", "width"} if params["map"] else set()
    if params["resource_respawn"] == _default_respawn(params["map"]) and "resource_respawn" not in of_id:
        derived.add("resource_respawn")
    return {name: value for name, value in params.items() if name not in derived}


def _default_respawn(rows: Sequence[str] | None) -> str:
    return "in_place" if rows else "elsewhere"


def _settle_roster(base: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Decide the roster, its size and the number that spawn. By default a new roster spawns whole."""
    count, to_spawn, roster = (given.get(name) for name in ROSTER_PARAMS)
    if roster is None and count in (None, len(base["agent_config"].kinds)):
        roster, to_spawn = base["agent_config"], to_spawn or base.get("num_agents_to_spawn")
    elif roster is None:
        roster = read_roster("agent_config", [{}] * given["num_agents"])
    size = len(roster.kinds)
    if count not in (None, size):
        raise ValueError(f"num_agents is {count}, but agent_config lists {size}")
    if to_spawn and to_spawn > size:
        raise ValueError(f"num_agents_to_spawn is {to_spawn}, but num_agents is only {size}")
    return dict(zip(ROSTER_PARAMS, (size, to_spawn or size, roster), strict=True))


def _size_of_map(rows: tuple[str, ...], given: Mapping[str, Any]) -> dict[str, int]:
    size = {"height": len(rows), "width": len(rows[0])}
    for name, value in size.items():
        if given.get(name, value) != value:
            raise ValueError(f"{name} is {given[name]}, but the map's {name} is {value}")
    return size


def _check_room(game: Game, wall_density: float | Array) -> None:
    """Refuse a game whose agents might find no cell."""
    if game.spawn_points is not None and set("".join(game.map or ())) & {"P", "A"}:
        raise ValueError("spawn_points cannot be given beside a map that marks its own")
    declared = "P" in geometry.plan(game) or game.spawn_points is not None
    needed = game.num_agents_to_spawn
    room = 0 if game.spawn_points == () else len(geometry.spawn_cells(game))
    what = "spawn_points" if declared else "free floor cells"
    if not declared and game.random_agent_spawning and not is_traced(wall_density) and wall_density > 0:
        room, what = room - len(geometry.pillars(game)), "floor cells that wall_density cannot fill"
    if room < needed:
        grid = f"the grid of height {game.height} and width {game.width}"
        where = getattr(game.map, "place", "the map") if game.map else grid
        raise ValueError(f"num_agents_to_spawn is {needed}, but {where} has only {room} {what}")


def warn_of_unused(game: Game, given: Container[str], before: Mapping[str, Any]) -> None:
    """Warn of each given parameter without effect, unless it repeats its value `before` or its default."""
    for name, reason in subset(_unused_reasons(game), given).items():
        values = getattr(game, name), before.get(name, options_of(Game)[name].default)
        if any(map(is_traced, values)) or plain(values[0]) != plain(values[1]):
            warnings.warn(f"{name} has no effect {reason}", stacklevel=4)


def refuse_unused(games: Iterable[Game], varied: Container[str]) -> None:
    """Refuse to vary a parameter that acts in none of the games: the study would show a false null."""
    first, *others = map(_unused_reasons, games)
    for name, reason in subset(first, varied).items():
        if all(name in each for each in others):
            raise ValueError(f"{name} has no effect {reason}, so it cannot be varied")


def _unused_reasons(game: Game) -> dict[str, str]:
    """Say why each unused parameter has no effect. A swept one is never a cause, since it may change."""
    disabled = game.disabled_actions or ()
    attacks_with_fan = not (game.area_attack or game.single_tile_attack or "ATTACK" in disabled)
    punish_params = PUNISH_PARAMS + (() if attacks_with_fan else FAN_PARAMS)
    causes = [
        (game.resource_patches, ("resource_density",), "with resource_patches"),
        (game.resource_patches == 1, ("patch_distance",), "with a single patch"),
        (not game.resource_patches, PATCH_PARAMS, "without resource_patches"),
        (game.map, ("resource_density", "wall_density", "resource_patches", *PATCH_PARAMS), "with a map"),
        (game.map and "a" not in "".join(game.map), ("stag_probability",), "with a map that has no `a`"),
        (not game.single_tile_attack, LINE_PARAMS, "unless single_tile_attack is true"),
        (game.area_attack, (*LINE_PARAMS, "single_tile_attack"), "unless area_attack is false"),
        (game.resource_respawn == "off", REGROWTH_PARAMS, "while resource_respawn is off"),
        (game.accurate_reward_allocation, ("reward_sharing_radius",), "with accurate_reward_allocation"),
        (game.freezes, ("respawn_lag",), "while punishment is freeze"),
        (not game.freezes, ("freeze_duration",), "unless punishment is freeze"),
        ("ATTACK" in disabled, ATTACK_PARAMS, "while ATTACK is disabled"),
        ("PUNISH" in disabled, punish_params, "while PUNISH is disabled"),
    ]
    return {name: reason for holds, names, reason in causes if holds for name in names}
