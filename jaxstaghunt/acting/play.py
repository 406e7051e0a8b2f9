"""Play whole episodes from the host, a batch of episodes at a time and a few turns at a time.

So memory does not grow with their number, and between calls the host can show progress and hear Ctrl-C.
Training has the other driver, `training.updates.unroll`, which is one compiled loop with resets.
"""

import itertools
import operator
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeGuard, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt._core import memory, progress
from jaxstaghunt._core.dice import dice_of
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import SEED, Integer
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.trees import Sum
from jaxstaghunt.acting.agents import FREE, Agents, has_python, without_python
from jaxstaghunt.acting.interface import Memory, Policy, as_actions, traced_for
from jaxstaghunt.acting.lineup import OPEN, Lineup
from jaxstaghunt.acting.turns import fault_in, refuse_faults, take_turn
from jaxstaghunt.env import Env, Transition
from jaxstaghunt.game.constants import MAX_TURNS
from jaxstaghunt.game.state import Events, State, no_events

EPISODES = Integer(2, 10_000_000)
DEFAULT_EPISODES = 1024
RECORDED_TURNS = Integer(1, 100_000)
AGENT_CELLS = 2**23  # Episodes x agents x cells in one batch: ledgers and routes grow with that.
RECORDED_AT_ONCE = 64  # Turns.
SECONDS_A_CALL = 0.5

Numbers = Int[np.ndarray, "E"]  # Of episodes. A seed and a number decide an episode's key.
Result = TypeVar("Result")


class Episodes(NamedTuple):
    """A batch of episodes in progress or, under `vmap`, one of them."""

    key: PRNGKeyArray  # It stays the same, and each turn folds its number into it.
    state: State
    notes: PyTree = None
    memory: Memory = None
    forced: Int[Array | np.ndarray, "*E N"] | None = (
        None  # Actions of the next turn that are already decided.
    )
    fault: PyTree = None  # The first. The drivers start it.


class Scorer(NamedTuple):
    """What is kept of an episode. Each scorer is compiled once, so its functions must be a module's own."""

    note: Callable[[Env, PyTree, Transition], PyTree]  # It returns the notes after the turn.
    is_done: Callable[[Episodes], Bool[Array, ""]] = lambda episode: episode.state.is_over


RETURNS = Scorer(lambda env, returns, turn: returns.plus(turn.after.last_reward))


def no_returns(env: Env) -> Sum:
    """Return the first notes of the scorer `RETURNS`."""
    return Sum(*np.zeros((2, env.num_agents), np.float32))


def play(env: Env, policy: Policy, episodes: Episodes, numbers: Numbers, scorer: Scorer) -> Episodes:
    """Play until the scorer is done with every episode. A fault ends the work at once.

    One policy is compiled together with the game. A `Lineup` with holders for each episode is where players
    meet: each of them then acts in a program of its own, so that no pair needs a compilation.
    """
    agents = Agents(env, policy, episodes.state, numbers) if has_python(policy) else None
    policy, episodes = _prepared(env, policy, episodes)
    if _is_meeting(policy) or agents:
        calls = _a_turn_a_call(env, policy, episodes, scorer, agents)
    else:
        calls = _many_turns_a_call(env, policy, episodes, scorer)
    with progress.stage("", int(env.game.max_turns)) as stage:
        for turns, played, is_done in calls:
            has_ended = fetched(is_done)
            refuse_faults(fetched(played.fault))
            if has_ended:
                break
            stage.done = turns
    return played


def record(
    env: Env,
    policy: Policy,
    episodes: Episodes,
    numbers: Numbers,
    entry: Callable[[Env, Transition], Result],
    at_most: int = RECORDED_AT_ONCE,
) -> Iterator[Result]:
    """Yield each turn's `entry`, in arrays of `[episode, turn]` for `at_most` so many turns at a time.

    The turns past an episode's `length` mean nothing.
    """
    agents = Agents(env, policy, episodes.state, numbers) if has_python(policy) else None
    fit = min(AGENT_CELLS // 8 // (env.num_agents * env.game.outside), at_most, RECORDED_AT_ONCE)
    at_once = 1 if agents else max(fit, 1)
    policy, episodes = _prepared(env, policy, episodes)
    episodes = episodes._replace(memory=_first_memories(env, policy, episodes.key))
    for _ in progress.counted("recording", range(0, int(env.game.max_turns), at_once)):
        if agents:
            episodes = episodes._replace(
                forced=agents.choose(episodes.state, ~fetched(episodes.state).is_over)
            )
        episodes, entries = _record(env, policy, episodes, at_once, entry)
        refuse_faults(fetched(episodes.fault))
        yield fetched(entries)
        if fetched(episodes.state).is_over.all():
            return


def _prepared(env: Env, policy: Policy, episodes: Episodes) -> tuple[Policy, Episodes]:
    one_state = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), episodes.state)
    no_faults = np.zeros(len(episodes.key), np.int32)
    return traced_for(without_python(policy), env, one_state), episodes._replace(fault=no_faults)


def _is_meeting(policy: Policy) -> TypeGuard[Lineup]:
    return isinstance(policy, Lineup) and policy.holders.ndim > 1


def _many_turns_a_call(
    env: Env, policy: Policy, episodes: Episodes, scorer: Scorer
) -> Iterator[tuple[int, Episodes, Array]]:
    """The number of turns in a call follows the clock, and changes no result."""
    if episodes.memory is None:
        episodes = episodes._replace(memory=_first_memories(env, policy, episodes.key))
    turns, stride = 0, 1
    while True:
        began, turns = time.monotonic(), min(turns + stride, MAX_TURNS)
        episodes, is_done = _play_until(env, policy, episodes, turns, scorer)
        yield turns, episodes, is_done
        speed = stride / (time.monotonic() - began)
        stride = int(np.clip(speed * SECONDS_A_CALL, 1, 8 * stride))


def _a_turn_a_call(
    env: Env, policy: Policy, episodes: Episodes, scorer: Scorer, agents: Agents | None
) -> Iterator[tuple[int, Episodes, Array]]:
    """Gather the actions of those who meet, and of any Python agents, and force them on the game."""
    meeting, holders = (
        (policy.policies, jax.device_put(policy.holders)) if _is_meeting(policy) else ({}, None)
    )
    memories = {number: _first_memories(env, each, episodes.key) for number, each in meeting.items()}
    if not meeting and episodes.memory is None:
        episodes = episodes._replace(memory=_first_memories(env, policy, episodes.key))
    free = np.full(episodes.state.cell.shape, FREE, np.int32)
    for turns in itertools.count(1):
        actions = free if episodes.forced is None else episodes.forced
        if agents:
            chosen = agents.choose(episodes.state, ~fetched(_are_done(episodes, scorer)))
            actions = np.where(fetched(actions) == FREE, chosen, actions)
        for number, each in meeting.items():
            own = Episodes(episodes.key, episodes.state, memory=memories[number])
            actions, memories[number] = _act(env, each, own, number, holders, actions)
        episodes, is_done = _play_a_turn(
            env, None if meeting else policy, episodes._replace(forced=actions), scorer
        )
        yield turns, episodes, is_done


def _keys_of_turn(episode: Episodes) -> PRNGKeyArray:
    """Return the policy's key and the game's."""
    return jax.random.split(jax.random.fold_in(episode.key, episode.state.turn))


def _next_turn(env: Env, policy: Policy | None, episode: Episodes) -> tuple[Episodes, Transition]:
    """Play one turn of one episode. Without a policy, every action must be forced."""
    policy_key, step_key = _keys_of_turn(episode)
    free = jnp.full(env.num_agents, FREE, jnp.int32)
    forced = free if episode.forced is None else jnp.asarray(episode.forced)
    lineup = Lineup.of([] if policy is None else [policy], jnp.where(forced == FREE, 0, OPEN))
    keys = [policy_key] * len(lineup.policies)
    turn, memories = take_turn(
        env, lineup, keys, dice_of(step_key), episode.state, {0: episode.memory}, forced
    )
    fault = jnp.where((episode.fault > 0) | episode.state.is_over, episode.fault, fault_in(turn))
    after = episode._replace(state=turn.after, memory=memories[0], fault=fault)
    return after if episode.forced is None else after._replace(forced=free), turn


@jit
def _first_memories(env: Env, policy: Policy, keys: PRNGKeyArray) -> Memory:
    return jax.vmap(lambda _: policy.initial_memory(env))(keys)


@partial(jit, static_argnames="scorer")
def _play_until(
    env: Env, policy: Policy | None, episodes: Episodes, until: int, scorer: Scorer
) -> tuple[Episodes, Bool[Array, ""]]:
    def step(episode: Episodes) -> Episodes:
        episode, turn = _next_turn(env, policy, episode)
        return episode._replace(notes=scorer.note(env, episode.notes, turn))

    def goes_on(episode: Episodes) -> Array:
        return ~scorer.is_done(episode) & (episode.state.turn < until)

    episodes = jax.vmap(partial(jax.lax.while_loop, goes_on, step))(episodes)
    return episodes, _are_done(episodes, scorer).all()


@partial(jit, static_argnames="scorer")
def _play_a_turn(
    env: Env, policy: Policy | None, episodes: Episodes, scorer: Scorer
) -> tuple[Episodes, Bool[Array, ""]]:
    """Play the next turn of the episodes that go on. They need not have started at turn 0."""
    turn = jnp.min(episodes.state.turn, where=~_are_done(episodes, scorer), initial=MAX_TURNS)
    return _play_until(env, policy, episodes, turn + 1, scorer)


@partial(jit, static_argnames="scorer")
def _are_done(episodes: Episodes, scorer: Scorer) -> Bool[Array, "E"]:
    return jax.vmap(scorer.is_done)(episodes)


@jit
def _act(
    env: Env, policy: Policy, episodes: Episodes, number: int, holders: Array, actions: Int[Array, "E N"]
) -> tuple[Int[Array, "E N"], Memory]:
    """Put this policy's choices into `actions`, in the seats that it holds and that are still free."""

    def act(episode: Episodes) -> tuple[Array, Memory]:
        key = jax.random.fold_in(_keys_of_turn(episode)[0], number)
        chosen, kept = policy.act(key, env, episode.state, episode.memory)
        return as_actions(env, chosen), kept

    chosen, memories = jax.vmap(act)(episodes)
    return jnp.where((holders == number) & (actions == FREE), chosen, actions), memories


@partial(jit, static_argnames=("turns", "entry"))
def _record(
    env: Env, policy: Policy, episodes: Episodes, turns: int, entry: Callable
) -> tuple[Episodes, PyTree]:
    def step(episode: Episodes, _: None) -> tuple[Episodes, PyTree]:
        episode, turn = _next_turn(env, policy, episode)
        return episode, entry(env, turn)

    scan = partial(jax.lax.scan, step, length=turns)
    if len(episodes.key) > 1:
        return jax.vmap(scan)(episodes)
    alone = jax.tree.map(operator.itemgetter(0), episodes)  # It compiles faster without `vmap`.
    return jax.tree.map(operator.itemgetter(None), scan(alone))


# Starting episodes, in batches.


def numbered_batches(env: Env, episodes: int) -> Iterator[Numbers]:
    """Yield each batch's episodes. All have one size, to share a program, so the last may overshoot."""
    per_episode = env.num_agents * (env.game.outside + env.num_agents)
    count = -(-episodes // max(1, min(DEFAULT_EPISODES, AGENT_CELLS // per_episode)))
    size = -(-episodes // count)
    for first in progress.counted("playing episodes", range(0, episodes, size)):
        yield np.arange(first, first + size, dtype=np.int32)


def in_batches(env: Env, episodes: int, work: Callable[[Numbers], PyTree]) -> Iterator[PyTree]:
    """Yield what `work` gives for each batch, on the host, and without the episodes that overshoot."""
    for numbers in numbered_batches(env, episodes):
        yield jax.tree.map(operator.itemgetter(numbers < episodes), fetched(work(numbers)))


def episode_keys(seed: int, numbers: Numbers) -> PRNGKeyArray:
    # The generator is fixed, because under `vmap` the others draw the whole batch from its first key.
    return _folded(jax.random.key(SEED("seed", seed), impl="threefry2x32"), numbers)


def new_episodes(env: Env, seed: int, numbers: Numbers, notes: PyTree = None) -> Episodes:
    """Start these episodes, each with a copy of the notes."""
    return _reset(env, episode_keys(seed, numbers))._replace(notes=repeated(notes, len(numbers)))


def repeated(tree: PyTree, count: int) -> PyTree:
    """Give each leaf a leading axis of `count` copies."""
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *np.shape(leaf))), tree)


def zeros_of(function: Callable[..., Result], *arguments: PyTree) -> Result:
    """Return zeros in the shape of the function's result, without compiling it."""
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(function, *arguments))


_folded = jit(jax.vmap(jax.random.fold_in, (None, 0)))


@jit
def _reset(env: Env, keys: PRNGKeyArray) -> Episodes:
    def start(key: PRNGKeyArray) -> Episodes:
        reset_key, play_key = jax.random.split(key)
        return Episodes(play_key, env.reset(reset_key)[0])

    return jax.vmap(start)(keys)


# The two simplest uses: the outcomes of many episodes, and every turn of one.


class Outcome(NamedTuple):
    """What an episode came to."""

    mean_return: Float[Array, "*batch"]  # Averaged over the agents that spawned.
    stags: Float[Array, "*batch"]  # Taken by all of them together.
    hares: Float[Array, "*batch"]


class Trajectory(NamedTuple):
    """One episode, with a leading axis of turns from 0, the reset, to the last.

    Attributes:
        states: The state after each turn.
        events: What the agents did in each turn. They are zeros at turn 0.
    """

    states: State
    events: Events


@jit
def outcome(last_state: State, returns: Float[Array, "*batch N"]) -> Outcome:
    return Outcome(
        mean_return=returns.sum(-1) / last_state.spawned.sum(-1),
        stags=last_state.stags.sum(-1, dtype=jnp.float32),
        hares=last_state.hares.sum(-1, dtype=jnp.float32),
    )


def play_episodes(env: Env, policy: Policy, seed: int, episodes: int) -> Outcome:
    policy = traced_for(policy, env)

    def outcomes(numbers: Numbers) -> Outcome:
        ended = play(env, policy, new_episodes(env, seed, numbers, no_returns(env)), numbers, RETURNS)
        return outcome(ended.state, ended.notes.total)

    return jax.tree.map(lambda *parts: np.concatenate(parts), *in_batches(env, episodes, outcomes))


def trajectory(env: Env, policy: Policy, seed: int, number: int) -> Trajectory:
    numbers = np.array([number], np.int32)
    turns, episode = length_of(env, seed, number), new_episodes(env, seed, numbers)
    first = fetched(Trajectory(episode.state, repeated(zeros_of(no_events, env.game), 1)))
    needed = 2 * turns * sum(leaf.nbytes for leaf in jax.tree.leaves(first))  # Joining the parts copies them.
    if needed > memory.of_host():
        raise ValueError(f"max_turns is too large: {turns:,} turns of this game take {needed / 1e9:,.1f} GB")
    rest = record(env, policy, episode, numbers, _state_and_events)
    whole = jax.tree.map(
        lambda one, *parts: np.concatenate([one, *(part[0] for part in parts)]), first, *rest
    )
    return jax.tree.map(operator.itemgetter(slice(whole.states.is_over.argmax() + 1)), whole)


def _state_and_events(env: Env, turn: Transition) -> Trajectory:
    return Trajectory(turn.after, turn.events)


def length_of(env: Env, seed: int, number: int = 0) -> int:
    """Return the turns of an episode that is about to be recorded, or a bound, if a rule may change them."""
    at_most = turns_to_record(env)
    if env.rules or not env.game.random_max_turns:
        return at_most
    return fetched(new_episodes(env, seed, np.array([number], np.int32)).state.length).item()


def turns_to_record(env: Env) -> int:
    return RECORDED_TURNS("max_turns, where every turn is recorded,", env.game.max_turns)
