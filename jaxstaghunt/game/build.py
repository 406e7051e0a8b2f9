"""From a user's parameters to a checked `Game`, and back."""

from collections.abc import Mapping
from typing import Any

from jaxstaghunt._core.options import checked, is_swept, is_traced, options_of, plain_options, with_leaves
from jaxstaghunt.game import layout
from jaxstaghunt.game.idle import warn_of_idle
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.roster import read_roster

ROSTER_PARAMS = ("num_agents", "num_agents_to_spawn", "agent_config")


def make_game(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Game:
    """The game that `changes` make of `base`, which holds an id's parameters and its roster."""
    given, defaults = checked(Game, changes), checked(Game, base)
    params = {**defaults, **given, **_settle_roster(defaults, given)}
    if rows := params.get("map"):
        params |= _size_of_map(rows, given)
    if params.get("resource_respawn") is None:
        params["resource_respawn"] = _usual_respawn(rows)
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
    warn_of_idle(changed, given, vars(game))
    return with_leaves(changed)


def game_params(game: Game) -> dict[str, Any]:
    """Every parameter as a plain JSON value."""
    return plain_options(game) | {"agent_config": game.agent_config.to_list()}


def chosen_params(params: Mapping[str, Any], of_id: Mapping[str, Any]) -> dict[str, Any]:
    """`params` without the values that only followed from the map, so that they follow a new one."""
    derived = {"height", "width"} if params["map"] else set()
    if params["resource_respawn"] == _usual_respawn(params["map"]) and "resource_respawn" not in of_id:
        derived.add("resource_respawn")
    return {name: value for name, value in params.items() if name not in derived}


def _usual_respawn(rows: Any) -> str:
    return "in_place" if rows else "elsewhere"


def _settle_roster(base: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A roster and its number of spawned agents belong together: a new roster spawns whole."""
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


def _check_room(game: Game, wall_density: Any) -> None:
    """Refuse a game whose agents might find no cell."""
    if game.spawn_points is not None and set("".join(game.map or ())) & {"P", "A"}:
        raise ValueError("spawn_points cannot be given beside a map that marks its own")
    declared = "P" in layout.plan(game) or game.spawn_points is not None
    room, needed = 0 if game.spawn_points == () else len(layout.spawn_cells(game)), game.num_agents_to_spawn
    what = "spawn_points" if declared else "free floor cells"
    if not declared and game.random_agent_spawning and not is_traced(wall_density) and wall_density > 0:
        room, what = room - len(layout.pillars(game)), "floor cells that wall_density cannot fill"
    if room < needed:
        grid = f"the grid of height {game.height} and width {game.width}"
        where = getattr(game.map, "place", "the map") if game.map else grid
        raise ValueError(f"num_agents_to_spawn is {needed}, but {where} has only {room} {what}")
