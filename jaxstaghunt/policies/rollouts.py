"""Whole episodes: every turn of one, or what each of many came to."""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxstaghunt._core import memory
from jaxstaghunt._core.modes import jit
from jaxstaghunt._core.options import Integer
from jaxstaghunt._core.trees import Sum
from jaxstaghunt.env import Env, as_it_is_now
from jaxstaghunt.game.state import Events, State, no_events
from jaxstaghunt.policies import batches, sight
from jaxstaghunt.policies.batches import Numbers, Scorer
from jaxstaghunt.policies.interface import Policy, PolicyLike, as_policy
from jaxstaghunt.policies.scripted import random_policy
from jaxstaghunt.policies.traced import traced_for

RECORDED_TURNS = Integer(1, 100_000)


class Outcome(NamedTuple):
    """What an episode came to."""

    mean_return: Float[Array, "*batch"]  # Averaged over the agents that spawned.
    stags: Float[Array, "*batch"]  # Taken by all of them together.
    hares: Float[Array, "*batch"]


class Trajectory(NamedTuple):
    """One episode, with a leading axis of turns from 0 to its last."""

    states: State
    events: Events


@jit
def outcome(last_state: State, returns: Float[Array, "*batch N"]) -> Outcome:
    return Outcome(
        mean_return=returns.sum(-1) / last_state.spawned.sum(-1),
        stags=last_state.stags.sum(-1, dtype=jnp.float32),
        hares=last_state.hares.sum(-1, dtype=jnp.float32),
    )


def rollout(env: Env, policy: PolicyLike = random_policy, *, seed: int = 0) -> Trajectory:
    """Every turn of one episode: the first of those that `analysis.evaluate` plays with this seed."""
    env = as_it_is_now(env)
    return trajectory(env, sight.in_game(env, as_policy(policy)), seed, number=0)


def trajectory(env: Env, policy: Policy, seed: int, number: int) -> Trajectory:
    turns, plays = length_of(env, seed, number), batches.begun(env, seed, np.array([number], np.int32))
    first = memory.fetched(
        Trajectory(plays.state, batches.for_each(batches.zeros_of(no_events, env.game), 1))
    )
    needed = 2 * turns * sum(leaf.nbytes for leaf in jax.tree.leaves(first))  # Joining the parts copies them.
    if needed > memory.of_host():
        raise ValueError(f"max_turns is too large: {turns:,} turns of this game take {needed / 1e9:,.1f} GB")
    rest = batches.recorded(env, policy, plays, Trajectory)
    whole = jax.tree.map(
        lambda one, *parts: np.concatenate([one, *(part[0] for part in parts)]), first, *rest
    )
    return jax.tree.map(operator.itemgetter(slice(whole.states.is_over.argmax() + 1)), whole)


def length_of(env: Env, seed: int, number: int = 0) -> int:
    """The turns of an episode that is about to be recorded, or at most, if a rule may change them."""
    at_most = turns_to_record(env)
    if env.rules or not env.game.random_max_turns:
        return at_most
    return memory.fetched(batches.begun(env, seed, np.array([number], np.int32)).state.length).item()


def turns_to_record(env: Env) -> int:
    return RECORDED_TURNS("max_turns, where every turn is recorded,", env.game.max_turns)


def play_episodes(env: Env, policy: Policy, seed: int, episodes: int) -> Outcome:
    policy = traced_for(policy, env)

    def play(numbers: Numbers) -> Outcome:
        ended = batches.play_out(env, policy, batches.begun(env, seed, numbers, no_returns(env)), RETURNS)
        return outcome(ended.state, ended.notes.total)

    return jax.tree.map(lambda *parts: np.concatenate(parts), *batches.in_batches(env, episodes, play))


def no_returns(env: Env) -> Sum:
    return Sum(*np.zeros((2, env.num_agents), np.float32))


RETURNS = Scorer(lambda env, returns, turn: returns.plus(turn.after.last_reward))
