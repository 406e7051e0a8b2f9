"""What makes a turn meaningless. A compiled program cannot raise, so it keeps a number for the host."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxstaghunt._core.jaxprs import NAN_CHOICE
from jaxstaghunt.env import Transition

CAUSES = (
    None,
    "a policy chose among logits that hold NaN; check its weights, and what it divides by",
    "a policy chose an action that is not from 0 to 8, for an agent that could act",
    "a reward is NaN or infinite; check what your rules pay, and any parameter that is traced",
)


def found(turn: Transition) -> Int[Array, ""]:
    """The place in `CAUSES` of the first that applies."""
    is_unknown, after = turn.events.unknown_action, turn.after
    applies = [
        jnp.any(is_unknown & (turn.actions == NAN_CHOICE)),
        jnp.any(is_unknown),
        ~jnp.isfinite(after.last_reward + after.pending_reward).all(),
    ]
    return jnp.select(applies, [jnp.int32(place + 1) for place in range(len(applies))])


def first(earlier: Int[Array, ""], later: Int[Array, ""]) -> Int[Array, ""]:
    return jnp.where(earlier > 0, earlier, later)


def refuse(faults: Int[np.ndarray, "*episodes"]) -> None:
    if np.any(faults):
        raise ValueError(CAUSES[np.max(faults)])
