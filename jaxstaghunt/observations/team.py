"""The `team` encoder (TeamObs): `individual`, and word of each teammate at any distance."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxstaghunt._core.modes import with_usual_promotion
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import sights
from jaxstaghunt.observations.individual import Individual, directions, if_freezing
from jaxstaghunt.observations.shortcuts import shortcut
from jaxstaghunt.observations.specs import Spec

NEAR = 4  # Networks get offsets up to this as categories too, since a step matters most up close.


@with_usual_promotion
@dataclasses.dataclass(frozen=True)
class Team(Individual):
    """Adds a row for each teammate in id order. Rows of missing or absent teammates are zero."""

    def observe(self, game: Game, state: State) -> dict[str, Array]:
        mates = game.agent_config.teammates
        mask = state.active[mates] & state.active[:, None] & (mates >= 0)
        x_y = state.position[:, ::-1]
        return super().observe(game, state) | {
            "teammate_positions": (x_y[mates] - x_y[:, None]) * mask[..., None],
            "teammate_directions": directions(state)[mates] * mask,
            "teammate_carrying": (state.ready[mates] & mask).astype(jnp.int32),
            "teammate_mask": mask.astype(jnp.int32),
            **if_freezing(game, teammate_frozen=jnp.minimum(state.frozen[mates], 1) * mask),
        }

    def spec(self, game: Game) -> dict[str, Spec]:
        slots, reach = game.agent_config.teammates.shape[1], np.array([game.width, game.height]) - 1
        return super().spec(game) | {
            "teammate_positions": Spec((slots, 2), np.int32, -reach, reach),
            "teammate_directions": Spec((slots,), np.int32, 0, 3),
            "teammate_carrying": Spec((slots,), np.int32, 0, 1),
            "teammate_mask": Spec((slots,), np.int32, 0, 1),
            **if_freezing(game, teammate_frozen=Spec((slots,), np.int32, 0, 1)),
        }

    @shortcut
    def perceive(self, game: Game, state: State, turn_view: bool) -> dict[str, Array]:
        percept = super().perceive(game, state, turn_view)
        if not turn_view:
            return percept
        own, (x, y) = percept["direction"][:, None], jnp.unstack(percept["teammate_positions"], axis=-1)
        ahead, right = (jnp.choose((own + turn) % 4, [x, y, -x, -y], mode="clip") for turn in (0, 1))
        return percept | {
            "teammate_positions": jnp.stack([ahead, right], axis=-1),
            "teammate_directions": (percept["teammate_directions"] - own) % 4,
        }

    @shortcut
    def features(self, game: Game, percept: dict[str, Array]) -> Float[Array, "*batch F"]:
        offsets, mask = percept["teammate_positions"], percept["teammate_mask"]
        parts = [
            super().features(game, percept),
            offsets / max(game.height, game.width),
            jax.nn.one_hot(jnp.clip(offsets, -NEAR, NEAR) + NEAR, 2 * NEAR + 1) * mask[..., None, None],
            jax.nn.one_hot(percept["teammate_directions"], 4) * mask[..., None],
            *(percept[f"teammate_{name}"] for name in _flags(game)),
        ]
        return sights.joined(mask.shape[:-1], parts)


def features_of_nearest(game: Game, percept: dict[str, Array], count: int) -> Float[Array, "*batch F"]:
    """Of the nearest teammates. Slots beyond the roster's are as blank as those of absent ones."""
    mask, offsets = percept["teammate_mask"], percept["teammate_positions"]
    distances = jnp.where(mask, jnp.abs(offsets).sum(axis=-1), game.height + game.width)
    slots = jax.nn.one_hot(sights.resized(jnp.argsort(distances), count, -1), mask.shape[-1], dtype=jnp.int32)
    rows = {
        name: jnp.einsum("...ks,...sc->...kc" if part is offsets else "...ks,...s->...k", slots, part)
        for name, part in percept.items()
        if name.startswith("teammate_")
    }
    return Team().features(game, percept | rows)


def _flags(game: Game) -> list[str]:
    return ["carrying", "frozen"] if game.freezes else ["carrying"]
