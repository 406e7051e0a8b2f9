"""A public record of what each agent has hunted."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

import jaxstaghunt as jsh

BySpecies = Float[Array, "N 2"]  # Stags, and hares.


class Records(NamedTuple):
    round: Int[Array, ""]  # That of the latest turn.
    strikes: BySpecies  # In that round, as they will be reported.
    is_wrong: Bool[Array, "N"]
    earlier: BySpecies  # The sum of the rounds before it, each as shares.


class Reputation(jsh.Rule):
    """Agents are told what fraction of each other's hits went to stags, and to hares, in earlier rounds.

    Every round in which an agent hit any prey has the same weight. The game must also have `rules.Rounds`.

    Attributes:
        error: The probability that the record of an agent's round has stags and hares swapped. All agents see
            the same error, and it is never corrected.
    """

    error: float = 0.0
    bounds: ClassVar = {"error": (0, 1)}

    def check_game(self, env: jsh.Env) -> None:
        if not any(rule.has_rounds for rule in env.rules):
            raise ValueError("Reputation tells of earlier rounds, so rules must have Rounds too")

    def initial_memory(self, env: jsh.Env, state: jsh.State) -> Records:
        nothing = jnp.zeros((env.num_agents, 2), jnp.float32)
        return Records(jnp.int32(-1), nothing, jnp.zeros(env.num_agents, bool), nothing)

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        number = state.round - (state.turn == state.round_start)  # An earlier rule may have begun the next.
        old = self.recall(state)
        is_new = number > old.round
        is_wrong = jnp.where(is_new, jax.random.bernoulli(key, self.error, (env.num_agents,)), old.is_wrong)
        strikes = jnp.stack([events.stag_hits, events.hare_hits], axis=1)
        strikes = jnp.where(is_wrong[:, None], strikes[:, ::-1], strikes) + ~is_new * old.strikes
        return self.remember(state, Records(number, strikes, is_wrong, _before(number, old)))

    def observe(self, env: jsh.Env, state: jsh.State) -> Float[Array, "N 2*N"]:
        """Tell each agent the mean record of its partners in this round, and then each other agent's record.

        Args:
            env: The environment.
            state: One state of the game.

        Returns:
            Floats `[N, 2 * N]`, in the order of `env.others` after the first record. A record is the two
            fractions, or two zeros for an agent that has none yet.
        """
        records = _shares(_before(state.round, self.recall(state)))[env.others]
        is_partner = (state.plays[:, None] & state.plays[env.others])[..., None]
        of_partners = (records * is_partner).sum(axis=1) / jnp.maximum(is_partner.sum(axis=1), 1)
        return jnp.hstack([of_partners, records.reshape(env.num_agents, -1)])

    def in_words(self, env: jsh.Env, agent: int, told: np.ndarray) -> str:
        names = ["your partners", *(f"agent {other}" for other in env.others[agent])]
        records = zip(names, told.reshape(-1, 2), strict=True)
        known = [f"{name} {shares[0] / shares.sum():.0%}" for name, shares in records if shares.any()]
        return f"Strikes at stags, not hares, in earlier rounds: {', '.join(known) or 'no record yet'}."


def _before(number: Int[Array, ""], records: Records) -> BySpecies:
    """Sum the rounds that come before this one."""
    return records.earlier + (number > records.round) * _shares(records.strikes)


def _shares(amounts: BySpecies) -> BySpecies:
    total = amounts.sum(axis=1, keepdims=True)
    return amounts / jnp.where(total > 0, total, 1)
