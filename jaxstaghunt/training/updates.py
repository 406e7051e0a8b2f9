"""Training as pure functions, for any learner. `advance` makes one update: it unrolls, and then learns."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree, UInt32

from jaxstaghunt._core.dice import Dice, Seed, as_key, dice_of
from jaxstaghunt._core.indexing import chosen, take
from jaxstaghunt._core.tracing import jit, versions_in
from jaxstaghunt._core.trees import Sum
from jaxstaghunt._core.tuning import cond_any, packed_scan
from jaxstaghunt.acting.interface import LogPolicy
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import outcome
from jaxstaghunt.acting.turns import fault_in, take_turn
from jaxstaghunt.channels import decides
from jaxstaghunt.env import first_state
from jaxstaghunt.game.rewards import undo_settle
from jaxstaghunt.training import sharding
from jaxstaghunt.training.learner import Episode, Experience, Experiment, PolicyMemory, Progress, Step
from jaxstaghunt.training.metrics import EpisodeStats, Metrics, metrics_of
from jaxstaghunt.training.policy import sample_and_keys
from jaxstaghunt.training.rewards import Turn, initial_memory, learning_reward
from jaxstaghunt.training.sharding import REPLICATED, SHARDED
from jaxstaghunt.training.tasks import draw_task, largest_prize, with_task
from jaxstaghunt.vector import restart_ended

TASK, RESET, ACTIONS, TURN = PURPOSES = range(4)  # Each environment has a stream of dice for each.


class Training(NamedTuple):
    """Everything that one update hands to the next."""

    key: Seed  # Raw bits, which NumPy can hold. Each update takes one of their streams.
    updates: Int[Array, ""]
    learners: PyTree  # With a leading axis of groups.
    episodes: Episode  # With a leading axis of environments, like the next two.
    replay: PyTree
    carried: PyTree = None


LAYOUT: PyTree = Training(REPLICATED, REPLICATED, REPLICATED, SHARDED, SHARDED, SHARDED)  # type: ignore[arg-type]


@jit
def initial_weights(experiment: Experiment, key: PRNGKeyArray) -> PyTree:
    """Return the first weights, with a leading axis of groups."""
    keys = jax.random.split(key, experiment.groups.max() + 1)
    return jax.vmap(partial(experiment.learner.initial_weights, experiment))(keys)


def weight_shapes(experiment: Experiment) -> PyTree:
    return jax.eval_shape(initial_weights, experiment.of_any_length(), jax.random.key(0))


@jit
def begin(experiment: Experiment, key: PRNGKeyArray) -> Training:
    learner, setup = experiment.learner, experiment.setup
    updates_seed, weights_seed, reset_seed = dice_of(key).roll(2, 2, 2)
    learners = jax.vmap(learner.initial_state)(initial_weights(experiment, as_key(weights_seed)))
    start = partial(start_episode, experiment, reset_seed, jnp.float32(0))
    episodes = jax.vmap(start)(jnp.arange(setup.num_envs))
    replay = jax.vmap(partial(learner.empty_replay, experiment))(episodes)
    carried = jax.vmap(lambda: learner.first_carried(experiment), axis_size=setup.num_envs)()
    training = Training(updates_seed, jnp.int32(0), learners, episodes, replay, carried)
    return sharding.laid_out(setup.device_count, LAYOUT, training)


@jit
def learn(experiment: Experiment, key: PRNGKeyArray) -> tuple[PyTree, Metrics]:
    """Make all the updates. Return the final weights, and the metrics with a leading axis of updates."""
    training, metrics = jax.lax.scan(
        lambda training, _: advance(experiment, training),
        begin(experiment, key),
        length=experiment.setup.num_updates,
    )
    return training.learners.weights, metrics


def advance(experiment: Experiment, training: Training) -> tuple[Training, Metrics]:
    layouts = (REPLICATED, LAYOUT), (LAYOUT, REPLICATED)
    return sharding.on_each_device(experiment.setup.device_count, _advance, *layouts)(experiment, training)


def _advance(experiment: Experiment, training: Training) -> tuple[Training, Metrics]:
    """Make one update, on one device's episodes."""
    learner, setup = experiment.learner, experiment.setup
    key, updates, learners, episodes, replay, carried = training
    progress = updates.astype(jnp.float32) * experiment.progress_per_update
    turn_seeds, update_seed = Dice(key, updates.astype(jnp.uint32)).roll(2 * setup.rollout_length, 2)

    episodes, rollout = unroll(experiment, learners.weights, turn_seeds.reshape(-1, 2), progress, episodes)
    replay = learner.add_to_replay(replay, rollout.steps)
    experience = rollout._replace(carried=carried) if replay is None else replay
    update = learner.update(experiment, update_seed, progress, learners, experience)

    metrics = metrics_of(experiment.env, setup, rollout.steps.stats, update.metrics, update.is_finite)
    return Training(key, updates + 1, update.learners, episodes, replay, update.carried), metrics


def unroll(
    experiment: Experiment, weights: PyTree, seeds: UInt32[Array, "T 2"], progress: Progress, start: Episode
) -> tuple[Episode, Experience]:
    """Play a turn in every environment for each seed, and restart the episodes that end."""
    numbers = sharding.numbers(len(start.returns))
    act, see_last = experiment.learner.collector(experiment, weights, progress)

    def play(episodes: Episode, seed: Seed) -> tuple[Episode, Step]:
        log_policy, episodes, seen = act(episodes)
        played, step = jax.vmap(partial(play_turn, experiment, seed))(numbers, episodes, log_policy)
        return played, step._replace(seen=seen)

    def restart(seed: Seed, at: Int[Array, ""]) -> Episode:
        return start_episode(experiment, seed, progress, numbers[at])

    scan = _scan_with_known_ends if experiment.ends_are_known else _scan_with_any_ends
    episodes, steps = scan(play, see_last, restart, start, seeds)
    return episodes, Experience(start, steps)


def _scan_with_any_ends(
    play: Callable, see_last: Callable, restart: Callable, start: Episode, seeds: UInt32[Array, "T 2"]
) -> tuple[Episode, Step]:
    def step(episodes: Episode, moment: tuple[Seed, Array]) -> tuple[Episode, Step]:
        seed, is_last = moment
        played, step = play(episodes, seed)

        def see_and_restart() -> tuple[Episode, PyTree]:
            return restart_ended(partial(restart, seed), played, step.stats.ended), see_last(played)

        # One branch serves both, since each makes a GPU wait for the host.
        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(see_last, played))
        episodes, seen_last = cond_any(is_last | step.stats.ended.any(), see_and_restart, (played, nothing))
        return episodes, step._replace(seen_last=seen_last)

    return packed_scan(step, start, (seeds, jnp.arange(len(seeds)) == len(seeds) - 1))


def _scan_with_known_ends(
    play: Callable, see_last: Callable, restart: Callable, start: Episode, seeds: UInt32[Array, "T 2"]
) -> tuple[Episode, Step]:
    """Do the same with no branch. Each environment ends once at most, so its next episode is made first."""
    where, last_turns = jax.vmap(optax.tree.where), start.state.length - start.state.turn - 1
    following = jax.vmap(restart)(seeds[last_turns.clip(0, len(seeds) - 1)], jnp.arange(len(last_turns)))

    def step(carry: tuple[Episode, Episode], seed: Seed) -> tuple[tuple[Episode, Episode], Step]:
        played, step = play(carry[0], seed)
        return (where(step.stats.ended, following, played), where(step.stats.ended, played, carry[1])), step

    (episodes, ended), steps = packed_scan(step, (start, start), seeds)
    seen = jax.lax.map(see_last, jax.tree.map(lambda *both: jnp.stack(both), ended, episodes))
    seen_last = jax.vmap(where, (0, None, None))(steps.stats.ended, take(seen, 0), take(seen, 1))
    return episodes, steps._replace(seen_last=seen_last)


@jit
def start_episode(experiment: Experiment, seed: Seed, progress: Progress, number: Int[Array, ""]) -> Episode:
    """Draw a task and start an episode, in the environment that has this number in the whole batch."""
    learner, setup, config = experiment.learner, experiment.setup, experiment.config
    task = draw_task(setup.tasks, _dice(seed, number, TASK), number, progress)
    env = with_task(experiment.env, task)
    state = first_state(env, _dice(seed, number, RESET))
    partners = Lineup.by_seat(env, setup.partners).initial_memory(env)
    return Episode(
        state=state,
        task=task,
        returns=state.last_reward,
        returns_excess=state.last_reward,
        memory=PolicyMemory(learner.blank_memory(env, config), partners),
        critic_memory=learner.blank_critic_memory(env, config),
        reward_memory=initial_memory(setup.reward, env),
        fault=jnp.zeros_like(state.turn) if versions_in(experiment) else None,
    )


def play_turn(
    experiment: Experiment, seed: Seed, number: Int[Array, ""], episode: Episode, log_policy: LogPolicy
) -> tuple[Episode, Step]:
    """Play one turn of one episode. Partners hold their seats, and learners sample from `log_policy`."""
    setup, env, before = experiment.setup, with_task(experiment.env, episode.task), episode.state
    lineup, is_checked = Lineup.by_seat(env, setup.partners), episode.fault is not None
    sampled, keys = sample_and_keys(_dice(seed, number, ACTIONS), log_policy, lineup, marks_nan=is_checked)
    dice = _dice(seed, number, TURN)
    turn, partners = take_turn(env, lineup, keys, dice, before, episode.memory.partners, sampled)
    state, action, learns = turn.after, jnp.asarray(turn.actions), lineup.open_seats(partners)

    returns = Sum(episode.returns, episode.returns_excess).plus(state.last_reward)
    # The last turn pays its shares early. A learner that bootstraps past it would count them again in the
    # value of what follows, so for it they stay pending.
    if experiment.learner.bootstraps(experiment.config):
        state = undo_settle(state, turn.events)
    paid = returns.total - jnp.where(state.is_over, state.pending_reward, 0)
    told = Turn(env, state, turn.events, state.last_reward, paid)
    reward, reward_memory = learning_reward(setup.reward, setup.reward_weights, told, episode.reward_memory)

    fault, memory = fault_in(turn) if is_checked else None, episode.memory._replace(partners=partners)
    played = Episode(state, episode.task, *returns, memory, episode.critic_memory, reward_memory, fault)
    return played, Step(
        seen=None,
        action=action,
        log_probability=chosen(log_policy, action),
        reward=reward / largest_prize(experiment.env, setup.tasks),
        active=decides(env, before) & learns,
        spawned=before.spawned & learns,
        stats=EpisodeStats(
            state.is_over, outcome(state, returns.total), returns.total, state.spawned, episode.task, fault
        ),
    )


def _dice(seed: Seed, number: Int[Array, ""], purpose: int) -> Dice:
    return Dice(seed, (len(PURPOSES) * number + purpose).astype(jnp.uint32))
