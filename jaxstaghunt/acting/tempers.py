"""The one script that all shipped partners follow. They differ only in its numbers, so they compile once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.switching import Switching, Witnessed
from jaxstaghunt.game.constants import MAX_TURNS

NEVER = MAX_TURNS + 1


class Mood(NamedTuple):
    """What a temper remembers."""

    turns_without_stag: ArrayLike = np.int32(-1)  # The first call comes before any turn.
    hares_seen: ArrayLike = np.int32(0)
    was_shown: ArrayLike = np.False_
    was_punished: ArrayLike = np.False_
    turns_aloof: ArrayLike = np.int32(0)  # Still to come, if above 0.


class Temper(struct.PyTreeNode):
    """A script that hunts stags unless one of its fields forbids that. By default none does."""

    first_turn: int = 0  # It hunts stags once so many turns have been played,
    last_turn: int = NEVER  # and until so many have.
    patience: int = NEVER  # It gives up for good after so many turns in a row with no stag,
    tolerance: int = NEVER  # or once it has seen others take hares so often.
    needs_showing: bool = False  # It starts once it has seen another strike a stag,
    needs_punishing: bool = False  # or once it has been punished.
    desertion: int = 0  # It leaves a cornered stag for so many turns.
    steadiness: float = 1.0  # Where nothing forbids stags, the chance that it keeps to them in a turn.

    def __call__(self, seen: Witnessed, mood: Mood) -> tuple[Float[Array, ""], Mood]:
        is_heartened = seen.felled_stag & (mood.turns_without_stag < jnp.asarray(self.patience))
        mood = Mood(
            turns_without_stag=jnp.where(is_heartened, 0, mood.turns_without_stag + 1),
            hares_seen=seen.saw_hares_taken + mood.hares_seen,
            was_shown=seen.saw_stag_struck | mood.was_shown,
            was_punished=seen.was_punished | mood.was_punished,
            turns_aloof=jnp.where(seen.stag_is_cornered, self.desertion, mood.turns_aloof - 1),
        )
        reasons_not_to = [
            (seen.turn < self.first_turn) | (seen.turn >= self.last_turn),
            jnp.greater_equal(mood.turns_without_stag, self.patience),
            jnp.greater_equal(mood.hares_seen, self.tolerance),
            jnp.greater(self.needs_showing, mood.was_shown),
            jnp.greater(self.needs_punishing, mood.was_punished),
            jnp.greater(mood.turns_aloof, 0),
        ]
        return jnp.where(jnp.stack(reasons_not_to).any(), 0, jnp.float32(self.steadiness)), mood

    def playing(self, stags: Policy, hares: Policy) -> Switching:
        return Switching(stags, hares, self, Mood())
