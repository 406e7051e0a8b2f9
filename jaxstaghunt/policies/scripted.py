"""The scripted players: a tactic, and a memory of who hunts hares."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game import beams
from jaxstaghunt.game.actions import action_mask, allowed_or_noop
from jaxstaghunt.game.constants import HARE, STAG, Action
from jaxstaghunt.game.state import State
from jaxstaghunt.modes import jit, with_usual_promotion
from jaxstaghunt.policies import tactics
from jaxstaghunt.policies.routes import ways_to_aim, ways_to_stand
from jaxstaghunt.policies.tactics import Flags, Survey

FORBIDDEN = -1e9  # A logit whose probability is exactly 0, yet whose entropy term is not NaN.

TACTICS = {
    "stag_hunter": tactics.hunt_stags,
    "hare_hunter": tactics.hunt_hares,
    "reciprocator": tactics.reciprocate,
    "free_rider": tactics.ride_free,
    "punisher": tactics.punish_hare_hunters,
}


class Reputations(NamedTuple):
    """Who is known to hunt hares, and what the choice that each has just made will show."""

    hunts_hares: Flags
    attack_is_for_hare: Flags
    could_strike_stag: Flags


@with_usual_promotion
class Scripted(struct.PyTreeNode):
    """The tactic's number is a leaf, so all scripted players share one compilation."""

    tactic: int

    @property
    def __name__(self) -> str:
        return list(TACTICS)[int(self.tactic)]

    def initial_memory(self, env: Env) -> Reputations:
        return Reputations(*[jnp.zeros(env.num_agents, bool)] * 3)

    @jit
    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: Reputations
    ) -> tuple[Int[Array, "N"], Reputations]:
        poses = ways_to_stand(env.game, state)
        aims = ways_to_aim(env.game, state, poses, beams.attack_shape(env.game))
        survey = Survey(env.game, state, poses, aims, _hunts_hares(state, memory))
        actions = jax.lax.switch(self.tactic, list(TACTICS.values()), survey)
        return allowed_or_noop(env.game, state, actions).astype(jnp.int32), _reputations(survey)

    def log_probabilities(
        self, env: Env, state: State, memory: Reputations
    ) -> tuple[Float[Array, "N 9"], Reputations]:
        actions, memory = self.act(jax.random.key(0), env, state, memory)  # It leaves nothing to chance.
        return _uniform_over(actions[:, None] == jnp.arange(len(Action))), memory


def _hunts_hares(state: State, memory: Reputations) -> Flags:
    """An attack on a hare earns the name. Striking at a stag, or waiting ready by one, clears it."""
    attacked, waited = state.last_action == Action.ATTACK, state.last_action == Action.NOOP
    is_cleared = memory.could_strike_stag & (attacked | waited)
    return (attacked & memory.attack_is_for_hare) | (memory.hunts_hares & ~is_cleared)


def _reputations(survey: Survey) -> Reputations:
    """A hare that falls in a proper strike at a stag is an accident."""
    is_for_hare = survey.is_aiming_at(survey.holds(HARE)) & ~survey.is_aiming_at(survey.cornered_stags)
    could_strike = survey.ready_hunters & survey.is_aiming_at(survey.holds(STAG))
    return Reputations(survey.hunts_hares, is_for_hare, could_strike)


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
        return _uniform_over(action_mask(env.game, state) & is_chosen), None


def _uniform_over(is_chosen: Array) -> Float[Array, "N 9"]:
    return jax.nn.log_softmax(jnp.where(is_chosen, jnp.float32(0), FORBIDDEN))


PLAYERS: dict[str, Scripted | Plain] = {
    **{name: Scripted(number) for number, name in enumerate(TACTICS)},
    **{name: Plain(name) for name in ("random", "still")},
}
