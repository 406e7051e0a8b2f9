"""The default global state: the whole grid and every agent, but not the turn."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxstaghunt.game.constants import HARE, MAX_HEALTH, MAX_TIMER, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import sights
from jaxstaghunt.observations.specs import Spec, most_health


def _timers(game: Game) -> list[str]:
    return ["attack_cooldown", "beam_cooldown", "turns_away", *["frozen"] * game.freezes]


def observe(game: Game, state: State) -> dict[str, Array]:
    per_agent = ("position", "facing", "health", *_timers(game), "pending_reward", "spawned")
    planes = {"grid": state.grid.astype(jnp.uint8), "damage": state.damage.astype(jnp.uint8)}
    return planes | {name: getattr(state, name) for name in per_agent}


def spec(game: Game) -> dict[str, Spec]:
    grid, agents = (game.height, game.width), (game.num_agents,)
    return {
        "grid": Spec(grid, np.uint8, 0, HARE),
        "damage": Spec(grid, np.uint8, 0, most_health(game) - 1),
        "position": Spec((*agents, 2), np.int32, -1, np.array(grid) - 1),
        "facing": Spec(agents, np.int32, 0, 3),
        "health": Spec(agents, np.int32, 0, MAX_HEALTH),
        **{name: Spec(agents, np.int32, 0, MAX_TIMER) for name in _timers(game)},
        "pending_reward": Spec(agents, np.float32, -np.inf, np.inf),
        "spawned": Spec(agents, np.bool_, 0, 1),
    }


def features(game: Game, overview: dict[str, Array]) -> Float[Array, "*batch G"]:
    """Categories one-hot, and amounts scaled to about 1."""
    batch = overview["grid"].shape[:-2]
    grid, damage = (overview[name].reshape(*batch, -1) for name in ("grid", "damage"))
    health = jnp.where(grid == STAG, game.stag_health, game.hare_health)
    intact = 1 - damage / health
    planes = [grid == WALL, (grid == STAG) * intact, (grid == HARE) * intact]
    per_agent = [
        jax.nn.one_hot(overview["position"][..., 0], game.height),
        jax.nn.one_hot(overview["position"][..., 1], game.width),
        jax.nn.one_hot(overview["facing"], 4)
        * (overview["spawned"] if game.freezes else overview["health"] > 0)[..., None],
        overview["health"] / game.agent_health,
        overview["attack_cooldown"] / jnp.maximum(game.attack_cooldown, 1),
        overview["beam_cooldown"] / jnp.maximum(game.beam_cooldown, 1),
        overview["turns_away"] / game.respawn_lag,
        overview["pending_reward"] / game.prize,
        overview["spawned"],
    ]
    if game.freezes:
        per_agent.append(overview["frozen"] / game.freeze_duration)
    return sights.joined(batch, planes + per_agent)
