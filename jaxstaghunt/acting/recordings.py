"""What each agent saw, chose and was paid, as arrays by episode, turn and agent."""

from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PyTree

from jaxstaghunt._core import memory
from jaxstaghunt._core.indexing import bytes_of, with_axis
from jaxstaghunt._core.tracing import jit, shapes_of
from jaxstaghunt.acting import play
from jaxstaghunt.acting.interface import Actions, Policy, traced_for
from jaxstaghunt.channels import decides
from jaxstaghunt.env import Env, Transition, blank_state
from jaxstaghunt.game.state import State

Recording = dict[str, PyTree]
BYTES_AT_ONCE = 2**26  # Of the turns that are fetched together.


def entry(env: Env, before: State, actions: Actions, after: State) -> Recording:
    """Return one turn. `counts` marks the agents whose actions counted, and none past the episode's end."""
    is_played, counts = ~before.is_over, decides(env, before)
    whole = {
        "observation": env.observe(before),
        "action_mask": env.action_mask(before),
        "action": jnp.where(counts, actions, 0),
        "reward": after.last_reward,
        "counts": counts,
    }

    def unless_over(leaf: Array) -> Array:
        return jnp.where(is_played, leaf, jnp.zeros_like(leaf))

    return jax.tree.map(unless_over, whole)


def recorded(env: Env, policy: Policy, seed: int, episodes: int) -> Recording:
    """Play episodes into arrays that are made first, so that little other memory is needed."""
    turns, policy, one_turn = play.turns_to_record(env), traced_for(policy, env), shapes_of(_blank_entry, env)
    refuse_too_large(env, episodes)
    whole = jax.tree.map(lambda leaf: np.zeros((episodes, turns, *leaf.shape), leaf.dtype), one_turn)
    for numbers in play.numbered_batches(env, episodes):
        kept, played = numbers[numbers < episodes], 0
        at_once = BYTES_AT_ONCE // (len(numbers) * bytes_of(one_turn))
        for part in play.record(
            env, policy, play.new_episodes(env, seed, numbers), numbers, _of_turn, at_once
        ):
            count = min(part["action"].shape[1], turns - played)
            for array, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
                array[kept, played : played + count] = values[: len(kept), :count]
            played += count
    return whole


@jit
def of_episode(env: Env, states: State, actions: Int[Array, "T N"]) -> Recording:
    """Record one episode from its states, which are one more than its turns."""
    before, after = (jax.tree.map(itemgetter(part), states) for part in (slice(-1), slice(1, None)))
    return with_axis(jax.vmap(partial(entry, env))(before, actions, after))


def refuse_too_large(env: Env, episodes: int) -> None:
    size = play.turns_to_record(env) * bytes_of(shapes_of(_blank_entry, env))
    if episodes * size > (room := memory.of_host() // 2):
        raise ValueError(
            f"episodes is {episodes:,}, whose recording takes {episodes * size / 1e9:,.1f} GB; half of this "
            f"machine's memory holds {room // size:,}"
        )


def _of_turn(env: Env, turn: Transition) -> Recording:
    return entry(env, turn.before, jnp.asarray(turn.actions), turn.after)


def _blank_entry(env: Env) -> Recording:
    state = blank_state(env)
    return entry(env, state, state.last_action, state)
