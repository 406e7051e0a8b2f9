"""Parameters that have no effect in a game, because of its others."""

import warnings
from collections.abc import Container, Iterable, Mapping
from typing import Any

from jaxstaghunt._core.options import is_traced, options_of, plain, take
from jaxstaghunt.game.parameters import Game

OF_LINE = "attack_range", "attack_radius"
OF_ATTACK = "attack_cooldown", "attack_cost", "area_attack", "single_tile_attack", *OF_LINE
OF_PUNISH = (
    "beam_cooldown", "punish_cost", "punish_shape", "punish_victims", "punishment", "respawn_lag",
    "freeze_duration",
)  # fmt: skip
OF_PATCHES = "patch_radius", "patch_distance"
OF_FAN = "beam_length", "beam_radius"
OF_REGROWTH = "stag_regeneration_cooldown", "hare_regeneration_cooldown"


def warn_of_idle(game: Game, given: Container[str], before: Mapping[str, Any]) -> None:
    """A value that only repeats the one `before`, or else the default, is no attempt to change anything."""
    for name, reason in take(_reasons(game), given).items():
        values = getattr(game, name), before.get(name, options_of(Game)[name].default)
        if any(map(is_traced, values)) or plain(values[0]) != plain(values[1]):
            warnings.warn(f"{name} has no effect {reason}", stacklevel=4)


def refuse_idle(games: Iterable[Game], varied: Container[str]) -> None:
    """A study of a parameter that acts in none of its games would find that the parameter does not matter."""
    first, *others = map(_reasons, games)
    for name, reason in take(first, varied).items():
        if all(name in each for each in others):
            raise ValueError(f"{name} has no effect {reason}, so it cannot be varied")


def _reasons(game: Game) -> dict[str, str]:
    """Only static parameters count as causes, since a swept one may yet be changed."""
    disabled = game.disabled_actions or ()
    attacks_with_fan = not (game.area_attack or game.single_tile_attack or "ATTACK" in disabled)
    causes = [
        (game.resource_patches, ("resource_density",), "with resource_patches"),
        (game.resource_patches == 1, ("patch_distance",), "with a single patch"),
        (not game.resource_patches, OF_PATCHES, "without resource_patches"),
        (game.map, ("resource_density", "wall_density", "resource_patches", *OF_PATCHES), "with a map"),
        (game.map and "a" not in "".join(game.map), ("stag_probability",), "with a map that has no `a`"),
        (not game.single_tile_attack, OF_LINE, "unless single_tile_attack is true"),
        (game.area_attack, (*OF_LINE, "single_tile_attack"), "unless area_attack is false"),
        (game.resource_respawn == "off", OF_REGROWTH, "while resource_respawn is off"),
        (game.accurate_reward_allocation, ("reward_sharing_radius",), "with accurate_reward_allocation"),
        (game.freezes, ("respawn_lag",), "while punishment is freeze"),
        (not game.freezes, ("freeze_duration",), "unless punishment is freeze"),
        ("ATTACK" in disabled, OF_ATTACK, "while ATTACK is disabled"),
        ("PUNISH" in disabled, OF_PUNISH + (() if attacks_with_fan else OF_FAN), "while PUNISH is disabled"),
    ]
    return {name: reason for holds, names, reason in causes if holds for name in names}
