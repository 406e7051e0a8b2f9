"""The input stage for tokens: scatter them back onto the window, where padding falls away."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import sights
from jaxstaghunt.observations.sights import Sight
from jaxstaghunt.observations.token_codes import ORIENTATIONS, PADDING, THINGS, Feature

FACINGS = np.argsort(ORIENTATIONS).astype(np.int32)
OF_AGENTS = {
    "kind": Feature.KIND,
    "health": Feature.HEALTH,
    "orientation": Feature.ORIENTATION,
    "stags": Feature.STAGS,
    "hares": Feature.HARES,
}


def sight(game: Game, tokens: UInt8[Array, "N T 3"], radius: int, turn_view: bool) -> Sight:
    location, feature, value = jnp.unstack(tokens.astype(jnp.int32), axis=-1)

    def own(wanted: int) -> Int[Array, "N"]:
        return jnp.sum(value, axis=1, where=(location == radius << 4 | radius) & (feature == wanted))

    facing = jnp.asarray(FACINGS)[own(Feature.ORIENTATION)]
    up = facing * turn_view
    table = jax.vmap(_scattered, (0, 0, 0, None))(_spots(location, radius, up), feature, value, radius)
    things = table[:, Feature.TYPE]
    is_agent = things == THINGS["agent"]
    rows = OF_AGENTS | ({"frozen": Feature.FROZEN} if game.freezes else {})
    spots, agents = sights.find_agents(game, is_agent, {name: table[:, row] for name, row in rows.items()})
    turned = (jnp.asarray(FACINGS)[agents.pop("orientation") & 3] - up[:, None]) % 4
    status = [
        jax.nn.one_hot(facing, 4),
        own(Feature.PROGRESS) / 255,
        jax.nn.one_hot(own(Feature.LAST_ACTION), len(Action)),
        own(Feature.LAST_REWARD) / 255,
        own(Feature.REWARDS)[:, None] >> np.arange(8) & 1,
    ]
    return Sight(
        things=things,
        health=jnp.where(is_agent, 0, table[:, Feature.HEALTH]),
        spots=spots,
        agents=agents | {"facing": jnp.where(spots < 0, -1, turned)},
        status=sights.joined(facing.shape, status),
    )


def features(game: Game, sight: Sight) -> Float[Array, "*batch F"]:
    return _features(game, sight, jax.nn.one_hot(sight.agents["kind"], len(game.agent_config.kind_names)))


def features_of_nearest(game: Game, percept: Sight, count: int) -> Float[Array, "*batch F"]:
    sight = sights.nearest(percept, count)
    return _features(game, sight, sights.of_own_kind(sight, sight.agents["kind"]))


def _features(game: Game, sight: Sight, kinds: Array) -> Float[Array, "*batch F"]:
    health, stags, hares = (jnp.maximum(sight.agents[name], 0) for name in ("health", "stags", "hares"))
    agents = [
        kinds,
        jax.nn.one_hot(sight.agents["facing"], 4),
        health / game.agent_health,
        jnp.log1p(stags),
        jnp.log1p(hares),
        *sights.frozen(sight),
    ]
    return sights.features(sight, agents)


def _spots(location: Int[Array, "N T"], radius: int, up: Int[Array, "N"]) -> Int[Array, "N T"]:
    """Each token's spot in a window with the facing `up` at its top."""
    south, east = (location >> 4) - radius, (location & 15) - radius
    ahead, right = (
        jnp.choose((up[:, None] + turn) % 4, [-south, east, south, -east], mode="clip") for turn in (0, 1)
    )
    return (radius - ahead) * (2 * radius + 1) + radius + right


def _scattered(spots: Array, feature: Array, value: Array, radius: int) -> UInt8[Array, "features V*V"]:
    """A plane for each feature. The padding's feature has none, so it is dropped."""
    table = jnp.zeros((Feature.HARES + 1, (2 * radius + 1) ** 2), jnp.uint8).at[Feature.TYPE].set(PADDING)
    return table.at[feature, spots].set(value.astype(jnp.uint8), mode="drop")
