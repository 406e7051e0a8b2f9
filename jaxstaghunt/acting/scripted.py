"""The scripted players. Each has a tactic, which picks its action, and remembers who hunts hares."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxstaghunt._core.tracing import jit, with_usual_promotion
from jaxstaghunt.acting.hunting import Flags, Hunts, Survey, plan_hunts
from jaxstaghunt.acting.interface import FORBIDDEN, Actions, LogPolicy
from jaxstaghunt.acting.routes import NO_WAY, first_step, least, ways_to_aim, ways_to_stand
from jaxstaghunt.env import Env
from jaxstaghunt.game import beams, geometry
from jaxstaghunt.game.actions import action_mask, allowed_or_noop, shielded
from jaxstaghunt.game.constants import HARE, STAG, Action
from jaxstaghunt.game.state import State


def hunt_stags(survey: Survey, hunts: Hunts) -> Actions:
    return hunts.stags


def hunt_hares(survey: Survey, hunts: Hunts) -> Actions:
    return hunts.hares


def reciprocate(survey: Survey, hunts: Hunts) -> Actions:
    """Hunt stags while there is a partner that does not hunt hares."""
    is_partner = survey.hunters & ~survey.hunts_hares & _others(survey)
    return jnp.where(is_partner.any(axis=1) & survey.hunters, hunts.stags, hunts.hares)


def grim_trigger(survey: Survey, hunts: Hunts, hares: int) -> Actions:
    """Hunt stags until another hunter has taken so many hares, and then hares for good."""
    has_defected = survey.game.agent_config.can_hunt & (survey.hares_hunted >= hares)
    return jnp.where(jnp.any(has_defected & _others(survey), axis=1), hunts.hares, hunts.stags)


def defect_halfway(survey: Survey, hunts: Hunts) -> Actions:
    return jnp.where(survey.state.turn < survey.state.length // 2, hunts.stags, hunts.hares)


def ride_free(survey: Survey, hunts: Hunts) -> Actions:
    """Never attack, but wait for a share by the prey that another agent will reach first, out of its way."""
    game, state, cells = survey.game, survey.state, jnp.arange(survey.game.outside)
    stags, hares = (jnp.where(survey.holds(species), survey.aims, NO_WAY) for species in (STAG, HARE))
    wants_stag = survey.hunters & ~survey.hunts_hares & (stags.min(axis=1) < NO_WAY)
    ways = jnp.where(wants_stag[:, None], stags, hares)
    is_paid = geometry.distance(game, ways.argmin(axis=1)[:, None], cells) <= game.reward_sharing_radius
    is_close = geometry.distance(game, state.cell[:, None], cells) <= 1
    others = _others(survey) & state.can_act
    is_goal = _any_of(others & (ways.min(axis=1) < NO_WAY), is_paid) & ~_any_of(others, is_close)
    return first_step(least(survey.poses), is_goal)


def punish_hare_hunters(survey: Survey, hunts: Hunts) -> Actions:
    """Chase and punish whoever hunts hares. While nobody in reach does, hunt stags.

    It leaves the frozen alone, and holds its fire while someone else would take the hit.
    """
    game, state = survey.game, survey.state
    is_here = state.cell[:, None] == np.arange(game.outside)
    aims = ways_to_aim(game, state, survey.poses, beams.punish_shape(game))
    culprits = _others(survey) & survey.hunts_hares & state.can_act
    if game.punish_victims == "first":
        culprits &= ~shielded(game, state)
    is_culprit = _any_of(culprits, is_here) & (aims < NO_WAY)
    chase = jnp.where(jnp.any(is_culprit & (aims == 0), 1), Action.PUNISH.value, first_step(aims, is_culprit))
    return jnp.where(is_culprit.any(axis=1), chase, hunts.stags)


def _others(survey: Survey) -> np.ndarray:
    return ~np.eye(survey.game.num_agents, dtype=bool)


def _any_of(agents: Bool[Array, "N N"], marks: Bool[Array, "N cells"]) -> Bool[Array, "N cells"]:
    return jnp.any(agents[:, :, None] & marks, axis=1)


TACTICS: dict[str, Callable[[Survey, Hunts], Actions]] = {
    "stag_hunter": hunt_stags,
    "hare_hunter": hunt_hares,
    "reciprocator": reciprocate,
    "free_rider": ride_free,
    "punisher": punish_hare_hunters,
    "grim": partial(grim_trigger, hares=1),
    "grim_after_two": partial(grim_trigger, hares=2),
    "late_defector": defect_halfway,
    "noisy_stag_hunter": hunt_stags,
}
ERROR_RATES = {"noisy_stag_hunter": 0.15}  # The chance of a random action in each turn.


class Notes(NamedTuple):
    """Who is known to hunt hares, what the choice that each has just made will show, and where each was."""

    hunts_hares: Flags
    attack_is_for_hare: Flags
    could_strike_stag: Flags
    hares_hunted: Int[Array, "N"]
    hares: Int[Array, "N"]  # The inventory, from which the next state shows what an attack took.
    target: Int[Array, "N"]
    trail: Int[Array, "2 N"]  # Each agent's cell one turn ago, and two.


@with_usual_promotion
class Scripted(struct.PyTreeNode):
    """A player that follows a tactic. The tactic's number is a leaf, so all share one compilation."""

    tactic: int
    error_rate: float

    @property
    def __name__(self) -> str:
        return list(TACTICS)[int(self.tactic)]

    def initial_memory(self, env: Env) -> Notes:
        flags, counts = jnp.zeros(env.num_agents, bool), jnp.zeros(env.num_agents, jnp.int32)
        return Notes(flags, flags, flags, counts, counts, counts - 1, jnp.stack([counts - 1] * 2))

    @jit
    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Notes) -> tuple[Actions, Notes]:
        log_policy, memory = self.log_probabilities(env, state, memory)
        return jax.random.categorical(key, log_policy).astype(jnp.int32), memory

    @jit
    def log_probabilities(self, env: Env, state: State, memory: Notes) -> tuple[LogPolicy, Notes]:
        game, poses = env.game, ways_to_stand(env.game, state)
        aims = ways_to_aim(game, state, poses, beams.attack_shape(game))
        hunted = memory.hares_hunted + memory.attack_is_for_hare * (state.hares - memory.hares)
        survey = Survey(game, state, poses, aims, _hunts_hares(state, memory), hunted, memory.target)
        hunts = plan_hunts(survey)
        meant = jax.lax.switch(self.tactic, list(TACTICS.values()), survey, hunts)
        meant = allowed_or_noop(game, state, _giving_way(state, memory.trail, meant))
        return _with_errors(meant, action_mask(game, state), self.error_rate), _noted(survey, hunts, memory)


def _giving_way(state: State, trail: Int[Array, "2 N"], meant: Int[Array, "N"]) -> Int[Array, "N"]:
    """Two who each plan round the other can step to and fro for ever. All but the first then wait a turn."""
    has_returned = (state.cell == trail[1]) & (state.cell != trail[0])
    waits = has_returned & (jnp.cumsum(has_returned) > 1) & (meant < Action.ATTACK)
    return jnp.where(waits, Action.NOOP.value, meant)


def _with_errors(meant: Int[Array, "N"], allowed: Bool[Array, "N 9"], rate: float) -> LogPolicy:
    is_meant = meant[:, None] == jnp.arange(len(Action))
    chances = jnp.float32((1 - rate) * is_meant + rate * allowed / allowed.sum(axis=1, keepdims=True))
    return jnp.where(chances > 0, jnp.log(chances + (chances == 0)), FORBIDDEN)


def _hunts_hares(state: State, memory: Notes) -> Flags:
    """An attack on a hare marks a hare hunter. Striking at a stag, or waiting ready by one, clears that."""
    attacked, waited = state.last_action == Action.ATTACK, state.last_action == Action.NOOP
    is_cleared = memory.could_strike_stag & (attacked | waited)
    return (attacked & memory.attack_is_for_hare) | (memory.hunts_hares & ~is_cleared)


def _noted(survey: Survey, hunts: Hunts, memory: Notes) -> Notes:
    """A hare does not count if it falls in a proper strike at a stag, or to clear the way to one."""
    is_excused = survey.is_aiming_at(survey.cornered_stags) | hunts.clears_way
    is_for_hare = survey.is_aiming_at(survey.holds(HARE)) & ~is_excused
    could_strike = survey.ready_hunters & survey.is_aiming_at(survey.holds(STAG))
    trail = jnp.stack([survey.state.cell, memory.trail[0]])
    return Notes(
        survey.hunts_hares,
        is_for_hare,
        could_strike,
        survey.hares_hunted,
        survey.state.hares,
        hunts.target,
        trail,
    )


def random_policy(key: PRNGKeyArray, env: Env, state: State) -> Int[Array, "N"]:
    """Choose each agent's action uniformly among those that it may take.

    Args:
        key: A JAX random key.
        env: The environment.
        state: One state of the game.

    Returns:
        Integer actions `[N]`.
    """
    return jax.random.categorical(key, jnp.where(env.action_mask(state), 0.0, -jnp.inf))


@with_usual_promotion
class Plain(struct.PyTreeNode):
    """A player with neither a plan nor a memory: `random`, or `still`."""

    name: str = struct.field(pytree_node=False)

    @property
    def __name__(self) -> str:
        return self.name

    def initial_memory(self, env: Env) -> None:
        return None

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: None) -> tuple[Actions, None]:
        return random_policy(key, env, state) if self.name == "random" else jnp.zeros_like(state.facing), None

    def log_probabilities(self, env: Env, state: State, memory: None) -> tuple[LogPolicy, None]:
        is_chosen = (self.name == "random") | (jnp.arange(env.num_actions) == Action.NOOP)
        logits = jnp.where(env.action_mask(state) & is_chosen, jnp.float32(0), FORBIDDEN)
        return jax.nn.log_softmax(logits), None


PLAYERS: dict[str, Scripted | Plain] = {
    **{name: Scripted(number, ERROR_RATES.get(name, 0.0)) for number, name in enumerate(TACTICS)},
    **{name: Plain(name) for name in ("random", "still")},
}
