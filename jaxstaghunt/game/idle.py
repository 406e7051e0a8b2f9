"""Parameters that have no effect in a game, because of its others."""

import warnings
from collections.abc import Container, Mapping
from typing import Any

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.options import is_traced, options_of, plain, take

OF_ATTACK = "attack_cooldown", "attack_cost", "area_attack", "single_tile_attack", "attack_range"
OF_PUNISH = "beam_cooldown", "punish_cost", "respawn_lag"
OF_FAN = "beam_length", "beam_radius"
OF_REGROWTH = "stag_regeneration_cooldown", "hare_regeneration_cooldown"


def warn_of_idle(game: Game, given: Container[str], before: Mapping[str, Any]) -> None:
    """A value that only repeats the one `before`, or else the default, is no attempt to change anything."""
    for name, reason in take(_reasons(game), given).items():
        values = getattr(game, name), before.get(name, options_of(Game)[name].default)
        if any(map(is_traced, values)) or plain(values[0]) != plain(values[1]):
            warnings.warn(f"{name} has no effect {reason}", stacklevel=4)


def _reasons(game: Game) -> dict[str, str]:
    """Only static parameters count as causes, since a swept one may yet be changed."""
    disabled = game.disabled_actions or ()
    attacks_with_fan = not (game.area_attack or game.single_tile_attack or "ATTACK" in disabled)
    causes = [
        (game.map, ("resource_density", "wall_density"), "with a map"),
        (game.map and "a" not in "".join(game.map), ("stag_probability",), "with a map that has no `a`"),
        (not game.single_tile_attack, ("attack_range",), "unless single_tile_attack is true"),
        (game.area_attack, ("attack_range", "single_tile_attack"), "unless area_attack is false"),
        (game.resource_respawn == "off", OF_REGROWTH, "while resource_respawn is off"),
        (game.accurate_reward_allocation, ("reward_sharing_radius",), "with accurate_reward_allocation"),
        ("ATTACK" in disabled, OF_ATTACK, "while ATTACK is disabled"),
        ("PUNISH" in disabled, OF_PUNISH + (() if attacks_with_fan else OF_FAN), "while PUNISH is disabled"),
    ]
    return {name: reason for holds, names, reason in causes if holds for name in names}
