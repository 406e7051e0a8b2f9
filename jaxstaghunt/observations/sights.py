"""The percept that the encoders with centred windows share: planes for things, and a short list for agents.

Agents are few, so listing them is far narrower than a plane for each id, kind and facing. The list runs from
the centre outwards, which puts the viewer first and gives no hidden id away.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxstaghunt._core import bitsets
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import windows
from jaxstaghunt.observations.encoder import joined


class Sight(NamedTuple):
    """All that an observation holds, in a small fraction of the bytes of its features."""

    things: UInt8[Array, "*batch V*V"]
    health: UInt8[Array, "*batch V*V"] | None  # Of resources, where the observation shows it.
    spots: Int[Array, "*batch S"]  # Of the agents in view. Like `agents`, -1 past the last.
    agents: dict[str, Int[Array, "*batch S"]]
    status: Float[Array, "*batch status"]


def find_agents(
    game: Game, is_agent: Bool[Array, "N V*V"], maps: Mapping[str, Int[Array, "N V*V"]]
) -> tuple[Int[Array, "N S"], dict[str, Int[Array, "N S"]]]:
    """The spots of the agents in each window, and what each of `maps` says there."""
    area = is_agent.shape[-1]
    outwards, count = windows.outwards(math.isqrt(area) // 2), min(game.num_agents, area)
    places = jax.vmap(bitsets.smallest, (0, None))(bitsets.pack(is_agent[:, outwards]), count)
    spots = jnp.asarray(outwards, jnp.int32)[places]
    read = {name: jnp.take_along_axis(values, spots, -1, mode="clip") for name, values in maps.items()}
    return jax.tree.map(lambda values: jnp.where(places < 0, -1, values.astype(jnp.int32)), (spots, read))


def planes(game: Game, sight: Sight, shown: Iterable[int]) -> Float[Array, "*batch C V V"]:
    """Expand a sight to a plane for each thing in `shown`, and one for the health of resources if seen."""
    side = math.isqrt(sight.things.shape[-1])
    planes = [sight.things == thing for thing in shown]
    if sight.health is not None:
        planes.append(sight.health / toughest(game))
    batch = sight.things.shape[:-1]
    return joined(batch, planes).reshape(*batch, len(planes), side, side)


def features(sight: Sight, agents: list[Array]) -> Float[Array, "*batch F"]:
    """Join the one-hot rows and columns of the agents in view, their features `agents`, and the status."""
    side = math.isqrt(sight.things.shape[-1])
    row, col = jnp.divmod(sight.spots, side)
    spots = jax.nn.one_hot(row, side), jax.nn.one_hot(jnp.where(row < 0, -1, col), side)
    return joined(sight.status.shape[:-1], [*spots, *agents, sight.status])


def nearest(sight: Sight, count: int) -> Sight:
    """Cut or pad the list of agents to the viewer and exactly `count` others."""
    spots, agents = jax.tree.map(lambda each: resized(each, count + 1, -1), (sight.spots, sight.agents))
    return sight._replace(spots=spots, agents=agents)


def resized(values: Int[Array, "*batch S"], size: int, filler: int) -> Int[Array, "*batch size"]:
    """Cut or pad the last axis to `size`."""
    padding = jnp.full((*values.shape[:-1], size), filler, values.dtype)
    return jnp.concatenate([values, padding], axis=-1)[..., :size]


def of_own_kind(sight: Sight, kinds: Int[Array, "*batch S"]) -> Bool[Array, "*batch S"]:
    """Whether each agent in view is of the viewer's kind."""
    return (sight.spots >= 0) & (kinds == kinds[..., :1])


def frozen(sight: Sight) -> list[Bool[Array, "*batch S"]]:
    """Whether each agent in view is frozen, as a list of features that is empty if nobody can be."""
    return [sight.agents["frozen"] > 0] if "frozen" in sight.agents else []


def toughest(game: Game) -> Int[Array, ""]:
    """The greater health of the two species, which is the unit of health for networks."""
    return jnp.maximum(game.stag_health, game.hare_health)
