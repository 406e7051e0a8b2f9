"""The scripted players: a tactic, and a memory of who hunts hares."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt._core.modes import jit, with_usual_promotion
from jaxstaghunt.env import Env
from jaxstaghunt.game import beams
from jaxstaghunt.game.actions import action_mask, allowed_or_noop
from jaxstaghunt.game.constants import HARE, STAG, Action
from jaxstaghunt.game.state import State
from jaxstaghunt.policies import tactics
from jaxstaghunt.policies.hunting import Flags, Hunts, Survey, plan_hunts
from jaxstaghunt.policies.routes import ways_to_aim, ways_to_stand

FORBIDDEN = -1e9  # A logit whose probability is exactly 0, yet whose entropy term is not NaN.

TACTICS: dict[str, Callable[[Survey, Hunts], Int[Array, "N"]]] = {
    "stag_hunter": tactics.hunt_stags,
    "hare_hunter": tactics.hunt_hares,
    "reciprocator": tactics.reciprocate,
    "free_rider": tactics.ride_free,
    "punisher": tactics.punish_hare_hunters,
    "grim": partial(tactics.grim_trigger, hares=1),
    "grim_after_two": partial(tactics.grim_trigger, hares=2),
    "late_defector": tactics.defect_halfway,
    "noisy_stag_hunter": tactics.hunt_stags,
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
    """The tactic's number is a leaf, so all scripted players share one compilation."""

    tactic: int
    error_rate: float

    @property
    def __name__(self) -> str:
        return list(TACTICS)[int(self.tactic)]

    def initial_memory(self, env: Env) -> Notes:
        flags, counts = jnp.zeros(env.num_agents, bool), jnp.zeros(env.num_agents, jnp.int32)
        return Notes(flags, flags, flags, counts, counts, counts - 1, jnp.stack([counts - 1] * 2))

    @jit
    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Notes) -> tuple[Int[Array, "N"], Notes]:
        log_policy, memory = self.log_probabilities(env, state, memory)
        return jax.random.categorical(key, log_policy).astype(jnp.int32), memory

    @jit
    def log_probabilities(self, env: Env, state: State, memory: Notes) -> tuple[Float[Array, "N 9"], Notes]:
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


def _with_errors(meant: Int[Array, "N"], allowed: Bool[Array, "N 9"], rate: float) -> Float[Array, "N 9"]:
    is_meant = meant[:, None] == jnp.arange(len(Action))
    chances = jnp.float32((1 - rate) * is_meant + rate * allowed / allowed.sum(axis=1, keepdims=True))
    return jnp.where(chances > 0, jnp.log(chances + (chances == 0)), FORBIDDEN)


def _hunts_hares(state: State, memory: Notes) -> Flags:
    """An attack on a hare earns the name. Striking at a stag, or waiting ready by one, clears it."""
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
    """Each agent picks uniformly among its allowed actions."""
    return jax.random.categorical(key, jnp.where(action_mask(env.game, state), 0.0, -jnp.inf))


@with_usual_promotion
class Plain(struct.PyTreeNode):
    """A player with neither a plan nor a memory: `random`, or `still`."""

    name: str = struct.field(pytree_node=False)

    @property
    def __name__(self) -> str:
        return self.name

    def initial_memory(self, env: Env) -> None:
        return None

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: None) -> tuple[Int[Array, "N"], None]:
        return random_policy(key, env, state) if self.name == "random" else jnp.zeros_like(state.facing), None

    def log_probabilities(self, env: Env, state: State, memory: None) -> tuple[Float[Array, "N 9"], None]:
        is_chosen = (self.name == "random") | (jnp.arange(len(Action)) == Action.NOOP)
        logits = jnp.where(action_mask(env.game, state) & is_chosen, jnp.float32(0), FORBIDDEN)
        return jax.nn.log_softmax(logits), None


PLAYERS: dict[str, Scripted | Plain] = {
    **{name: Scripted(number, ERROR_RATES.get(name, 0.0)) for number, name in enumerate(TACTICS)},
    **{name: Plain(name) for name in ("random", "still")},
}
