"""Many episodes, played a batch at a time and a few turns at a time.

So memory does not grow with their number, and between calls the host can show progress and hear Ctrl-C.
"""

import operator
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxstaghunt._core import progress
from jaxstaghunt._core.dice import dice_of
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.modes import jit
from jaxstaghunt._core.options import SEED, Integer
from jaxstaghunt.env import Env, Transition, as_integers, transition
from jaxstaghunt.game.constants import MAX_TURNS
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.policies import faults
from jaxstaghunt.policies.interface import Policy
from jaxstaghunt.policies.traced import traced_for

EPISODES = Integer(2, 10_000_000)
DEFAULT_EPISODES = 1024
AGENT_CELLS = 2**23  # Episodes x agents x cells in one batch: ledgers and routes grow with that.
RECORDED_AT_ONCE = 64  # Turns.
SECONDS_A_CALL = 0.5

Numbers = Int[np.ndarray, "E"]


class Play(NamedTuple):
    """An episode in progress, or a batch of them."""

    key: PRNGKeyArray  # The same in every turn.
    state: State
    notes: Any = None
    memory: Any = None
    fault: Any = None  # The first, as `faults.found` numbers them.


class Scorer(NamedTuple):
    """What is kept of an episode. Each scorer is compiled once, so its functions must be a module's own."""

    note: Callable[[Env, Any, Transition], Any]  # The next notes.
    is_done: Callable[[Play], Bool[Array, ""]] = lambda play: play.state.is_over


def numbered(env: Env, episodes: int) -> Iterator[Numbers]:
    """Each batch's episodes. All have one size, so that there is one program; the last may overshoot."""
    per_episode = env.num_agents * (env.game.outside + env.num_agents)
    count = -(-episodes // max(1, min(DEFAULT_EPISODES, AGENT_CELLS // per_episode)))
    size = -(-episodes // count)
    for first in progress.counted("playing episodes", range(0, episodes, size)):
        yield np.arange(first, first + size, dtype=np.int32)


def in_batches(env: Env, episodes: int, play: Callable[[Numbers], Any]) -> Iterator[Any]:
    """What `play` gives for each batch, on the host, and without the episodes that overshoot."""
    for numbers in numbered(env, episodes):
        yield jax.tree.map(operator.itemgetter(numbers < episodes), fetched(play(numbers)))


def episode_keys(seed: int, numbers: Numbers) -> PRNGKeyArray:
    """The generator is fixed, because under `vmap` the others draw the whole batch from its first key."""
    return _folded(jax.random.key(SEED("seed", seed), impl="threefry2x32"), numbers)


def begun(env: Env, seed: int, numbers: Numbers, notes: Any = None) -> Play:
    """These episodes at turn 0, each with a copy of the notes."""
    return _reset(env, episode_keys(seed, numbers))._replace(notes=for_each(notes, len(numbers)))


def zeros_of(function: Callable, *arguments: Any) -> Any:
    """In place of its result, with nothing compiled."""
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(function, *arguments))


def for_each(tree: Any, episodes: int) -> Any:
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (episodes, *np.shape(leaf))), tree)


def play_out(env: Env, policy: Policy, plays: Play, scorer: Scorer) -> Play:
    """To the end of every episode. The turns in a call follow the clock, and change no result."""
    policy, plays = _as_it_is_now(env, policy, plays), _without_faults(plays)
    if plays.memory is None:
        plays = plays._replace(memory=_memories(env, policy, plays.key))
    stride = 1
    with progress.stage("", int(env.game.max_turns)) as turns:
        while True:
            began, until = time.monotonic(), min(turns.done + stride, MAX_TURNS)
            plays, is_done = _play_until(env, policy, plays, until, scorer)
            if _has_ended(plays, is_done):
                return plays
            speed = stride / (time.monotonic() - began)
            turns.done, stride = until, int(np.clip(speed * SECONDS_A_CALL, 1, 8 * stride))


def play_seated(
    env: Env, sides: Sequence[Policy], holders: Int[Any, "E N"], plays: Play, scorer: Scorer
) -> Play:
    """`play_out` for a `Seating` of the sides. Each acts in a program of its own, whoever it meets."""
    sides, plays = [_as_it_is_now(env, policy, plays) for policy in sides], _without_faults(plays)
    memories = [_memories(env, policy, plays.key) for policy in sides]
    actions = holders = jax.device_put(holders)
    with progress.stage("", int(env.game.max_turns)) as turns:
        while True:
            for side, policy in enumerate(sides):
                own = Play(plays.key, plays.state, memory=memories[side])
                actions, memories[side] = _act(env, policy, own, side, holders, actions)
            plays, is_done = _play_until(
                env, _Given(), plays._replace(memory=actions), turns.done + 1, scorer
            )
            if _has_ended(plays, is_done):
                return plays
            turns.done += 1


def recorded(env: Env, policy: Policy, plays: Play, entry: Callable[[State, Events], Any]) -> Iterator[Any]:
    """Each turn's `entry`, in arrays of `[episode, turn]` for a few turns at a time.

    The turns past an episode's `length` mean nothing.
    """
    at_once = int(np.clip(AGENT_CELLS // 8 // (env.num_agents * env.game.outside), 1, RECORDED_AT_ONCE))
    policy = _as_it_is_now(env, policy, plays)
    plays = _without_faults(plays)._replace(memory=_memories(env, policy, plays.key))
    for _ in progress.counted("recording", range(0, int(env.game.max_turns), at_once)):
        plays, entries = _record(env, policy, plays, at_once, entry)
        faults.refuse(fetched(plays.fault))
        yield fetched(entries)
        if fetched(plays.state).is_over.all():
            return


def _as_it_is_now(env: Env, policy: Policy, plays: Play) -> Policy:
    one_state = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), plays.state)
    return traced_for(policy, env, one_state)


def _without_faults(plays: Play) -> Play:
    return plays._replace(fault=np.zeros(len(plays.key), np.int32))


def _has_ended(plays: Play, is_done: Bool[Array, ""]) -> bool:
    """A fault ends the work at once, since no figure that follows would mean anything."""
    is_done = fetched(is_done)
    faults.refuse(fetched(plays.fault))
    return bool(is_done)


class _Given(NamedTuple):
    """A policy whose memory is the actions to take."""

    def act(self, key: PRNGKeyArray, env: Env, state: State, actions: Array) -> tuple[Array, Array]:
        return actions, actions


_folded = jit(jax.vmap(jax.random.fold_in, (None, 0)))


@jit
def _reset(env: Env, keys: PRNGKeyArray) -> Play:
    def episode(key: PRNGKeyArray) -> Play:
        reset_key, play_key = jax.random.split(key)
        return Play(play_key, env.reset(reset_key)[0])

    return jax.vmap(episode)(keys)


@jit
def _memories(env: Env, policy: Policy, keys: PRNGKeyArray) -> Any:
    return jax.vmap(lambda _: policy.initial_memory(env))(keys)


def _keys_of_turn(play: Play) -> PRNGKeyArray:
    """The policy's, and the game's."""
    return jax.random.split(jax.random.fold_in(play.key, play.state.turn))


def _take_turn(env: Env, policy: Policy, play: Play) -> tuple[Play, Transition]:
    policy_key, step_key = _keys_of_turn(play)
    actions, memory = policy.act(policy_key, env, play.state, play.memory)
    turn = transition(env, dice_of(step_key), play.state, as_integers("actions", actions, (env.num_agents,)))
    fault = faults.first(play.fault, jnp.where(play.state.is_over, 0, faults.found(turn)))
    return play._replace(state=turn.after, memory=memory, fault=fault), turn


@partial(jit, static_argnames="scorer")
def _play_until(env: Env, policy: Policy, plays: Play, until: int, scorer: Scorer) -> tuple[Play, Array]:
    def turn(play: Play) -> Play:
        play, played = _take_turn(env, policy, play)
        return play._replace(notes=scorer.note(env, play.notes, played))

    def goes_on(play: Play) -> Array:
        return ~scorer.is_done(play) & (play.state.turn < until)

    plays = jax.vmap(partial(jax.lax.while_loop, goes_on, turn))(plays)
    return plays, jax.vmap(scorer.is_done)(plays).all()


@jit
def _act(
    env: Env, policy: Policy, plays: Play, side: int, holders: Array, actions: Array
) -> tuple[Array, Any]:
    """`actions`, with this side's in the seats that it holds."""

    def episode(play: Play) -> tuple[Array, Any]:
        key = jax.random.fold_in(_keys_of_turn(play)[0], side)
        chosen, memory = policy.act(key, env, play.state, play.memory)
        return as_integers("a policy's actions", chosen, (env.num_agents,)), memory

    chosen, memories = jax.vmap(episode)(plays)
    return jnp.where(holders == side, chosen, actions), memories


@partial(jit, static_argnames=("turns", "entry"))
def _record(env: Env, policy: Policy, plays: Play, turns: int, entry: Callable) -> tuple[Play, Any]:
    def turn(play: Play, _: None) -> tuple[Play, Any]:
        play, played = _take_turn(env, policy, play)
        return play, entry(played.after, played.events)

    record = partial(jax.lax.scan, turn, length=turns)
    if len(plays.key) > 1:
        return jax.vmap(record)(plays)
    alone = jax.tree.map(operator.itemgetter(0), plays)  # It compiles faster without `vmap`.
    return jax.tree.map(operator.itemgetter(None), record(alone))
