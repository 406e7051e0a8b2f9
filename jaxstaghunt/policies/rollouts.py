"""Play whole episodes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import Events, State, no_events
from jaxstaghunt.options import SEED, Integer
from jaxstaghunt.policies.interface import Policy, PolicyLike, as_policy
from jaxstaghunt.policies.scripted import random_policy
from jaxstaghunt.sums import Sum

EPISODES = Integer(2, 10_000_000)
DEFAULT_EPISODES = 1024
RECORDED_TURNS = Integer(1, 100_000)
AGENT_CELLS = 2**23  # Episodes x agents x cells in one batch: ledgers and routes grow with that.

Notes = TypeVar("Notes")


class Outcome(NamedTuple):
    """What an episode came to."""

    mean_return: Float[Array, "*batch"]  # Averaged over the agents that spawned.
    stags: Float[Array, "*batch"]  # Taken by all of them together.
    hares: Float[Array, "*batch"]


class Trajectory(NamedTuple):
    """One episode, with a leading axis of turns from 0 to its last."""

    states: State
    events: Events


def outcome(last_state: State, returns: Float[Array, "*batch N"]) -> Outcome:
    return Outcome(
        mean_return=returns.sum(-1) / last_state.spawned.sum(-1),
        stags=last_state.stags.sum(-1, dtype=jnp.float32),
        hares=last_state.hares.sum(-1, dtype=jnp.float32),
    )


def rollout(env: Env, policy: PolicyLike = random_policy, *, seed: int = 0) -> Trajectory:
    """Every turn of one episode: the first of those that `analysis.evaluate` plays with this seed."""
    (key,) = episode_keys(seed, 1)
    whole = jax.device_get(record(env, as_policy(policy), key, turns_to_record(env)))
    return jax.tree.map(lambda leaf: leaf[: whole.states.length[0] + 1], whole)


def episode_keys(seed: int, count: int) -> PRNGKeyArray:
    """More episodes add to the same first ones.

    The generator is fixed, because under `vmap` the others draw the whole batch from its first key.
    """
    return jax.random.split(jax.random.key(SEED("seed", seed), impl="threefry2x32"), count)


def turns_to_record(env: Env) -> int:
    return RECORDED_TURNS("max_turns, where every turn is recorded,", env.game.max_turns)


def start(env: Env, key: PRNGKeyArray) -> tuple[State, PRNGKeyArray]:
    """An episode's first state, and the key for its play."""
    reset_key, play_key = jax.random.split(key)
    return env.reset(reset_key)[0], play_key


def take_turn(
    env: Env, policy: Policy, key: PRNGKeyArray, state: State, memory: Any
) -> tuple[State, Events, Any]:
    """`key` is the same for every turn of an episode."""
    policy_key, step_key = jax.random.split(jax.random.fold_in(key, state.turn))
    actions, memory = policy.act(policy_key, env, state, memory)
    state, timestep = env.step(step_key, state, actions)
    return state, timestep.events, memory


def play_out(
    env: Env,
    policy: Policy,
    state: State,
    key: PRNGKeyArray,
    note: Callable[[Notes, State, State, Events], Notes],
    notes: Notes,
) -> tuple[State, Notes]:
    """Play to the episode's end, however far that is. `note(notes, before, after, events)` keeps score."""

    def turn(carry: tuple[State, Notes, Any]) -> tuple[State, Notes, Any]:
        before, notes, memory = carry
        after, events, memory = take_turn(env, policy, key, before, memory)
        return after, note(notes, before, after, events), memory

    return jax.lax.while_loop(
        lambda carry: ~carry[0].is_over, turn, (state, notes, policy.initial_memory(env))
    )[:2]


def play_for_returns(
    env: Env, policy: Policy, state: State, key: PRNGKeyArray
) -> tuple[State, Float[Array, "N"]]:
    def note(returns: Sum, _: State, after: State, __: Events) -> Sum:
        return returns.plus(after.last_reward)

    last, returns = play_out(env, policy, state, key, note, Sum.of_nothing(state.last_reward))
    return last, returns.total


@partial(jax.jit, static_argnames="turns")
def record(env: Env, policy: Policy, key: PRNGKeyArray, turns: int) -> Trajectory:
    """Turns 0 to `turns`. Those past the episode's `length` mean nothing."""
    first, play_key = start(env, key)

    def turn(carry: tuple[State, Any], _: None) -> tuple[tuple, Trajectory]:
        state, events, memory = take_turn(env, policy, play_key, *carry)
        return (state, memory), Trajectory(state, events)

    _, rest = jax.lax.scan(turn, (first, policy.initial_memory(env)), length=turns)
    return jax.tree.map(
        lambda one, more: jnp.concatenate([one[None], more]), Trajectory(first, no_events(env.game)), rest
    )


def in_batches(env: Env, play: Callable[[Any], Notes], episodes: Any) -> Notes:
    """`vmap(play)`, in batches of one size, so that memory stays bounded and there is one program."""
    count = len(jax.tree.leaves(episodes)[0])
    most = max(1, min(DEFAULT_EPISODES, AGENT_CELLS // (env.num_agents * env.game.outside)))
    num_batches = -(-count // most)
    size = -(-count // num_batches)
    numbers = jnp.minimum(jnp.arange(num_batches * size), count - 1).reshape(num_batches, size)
    results = jax.lax.map(jax.vmap(play), jax.tree.map(lambda leaf: leaf[numbers], episodes))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], results)


@jax.jit
def play_episodes(env: Env, policy: Policy, keys: PRNGKeyArray) -> Outcome:
    return in_batches(env, lambda key: outcome(*play_for_returns(env, policy, *start(env, key))), keys)
