"""What agents choose of each rule, and how much a choice says about what its maker then hunts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import rel_entr

from jaxstaghunt import channels
from jaxstaghunt.acting.play import Numbers
from jaxstaghunt.analysis.statistics import Estimate, Row, columns, mean_with_interval
from jaxstaghunt.env import Env, Transition

FOLDS = 32  # Groups of episodes. The jackknife leaves out one at a time.

Open = dict[str, Int[Array, "N K"]]
"""For each rule, how often each agent has made each choice since its last strike."""


class Counts(NamedTuple):
    """One rule's choices, in the turns in which an agent had any to make."""

    made: Int[Array, "*batch N K"]
    before_strikes: Int[Array, "*batch N K 2"]  # By the species of the agent's next strike: stag, or hare.


def none_open(env: Env) -> Open:
    shapes = {each.rule: (env.num_agents, each.choices) for each in channels.choosing(env.channels)}
    return {name: jnp.zeros(shape, jnp.int32) for name, shape in shapes.items()}


def follow(env: Env, unanswered: Open, turn: Transition) -> tuple[Open, dict[str, Counts]]:
    """Return the choices that no strike has yet followed, and what this turn adds to the counts.

    A strike answers the choices of earlier turns in its round, unless it hits both species. A choice in a
    round's last turn, such as that of a partner, belongs to the next.
    """
    hits = jnp.stack([turn.events.stag_hits, turn.events.hare_hits], axis=1) > 0
    species, goes_on = hits & ~hits[:, ::-1], turn.after.round == turn.before.round
    is_open, still, counts = ~species.any(axis=1, keepdims=True) & goes_on, {}, {}
    for name, mask in channels.choice_masks(env, turn.before).items():
        made = jax.nn.one_hot(turn.played.choices[name], mask.shape[1], dtype=jnp.int32)
        made *= mask[:, 1:].any(axis=1, keepdims=True)
        counts[name] = Counts(made, unanswered[name][..., None] * species[:, None])
        still[name] = unanswered[name] * is_open + made
    return still, counts


class ChoiceTable:
    """The counts of all episodes so far, by fold."""

    def __init__(self) -> None:
        self._folds: dict[str, Counts] | None = None

    def add(self, numbers: Numbers, counts: dict[str, Counts]) -> None:
        is_in = np.equal.outer(np.arange(FOLDS), numbers % FOLDS).astype(np.float64)
        folds = jax.tree.map(lambda leaf: np.tensordot(is_in, leaf, 1), counts)
        self._folds = folds if self._folds is None else jax.tree.map(np.add, self._folds, folds)

    def rows(self, episodes: int) -> list[Row]:
        """Return a row for each rule and agent: the `shares` of its choices, and their `information`."""
        rows = []
        for name, (made, before_strikes) in (self._folds or {}).items():
            for agent, own in enumerate(np.sum(made, axis=0)):
                shares = (own / own.sum()).tolist() if own.any() else None
                bits = information(np.asarray(before_strikes[:episodes, agent]))
                rows.append({"rule": name, "agent": agent, "shares": shares} | columns("information", bits))
        return rows


def information(folds: Float[np.ndarray, "folds K 2"]) -> Estimate:
    """Return the mutual information of a table of counts, in bits, by the jackknife over independent folds.

    That takes off most of the bias of a plain estimate, which is above 0 even for words that mean nothing.
    """
    if np.count_nonzero(folds.any(axis=(1, 2))) < 2:
        return None, None
    total, count = folds.sum(axis=0), len(folds)
    value, interval = mean_with_interval(count * _bits(total) - (count - 1) * _bits(total - folds))
    return float(np.clip(value or 0, 0, 1)), interval and np.clip(interval, 0, 1).tolist()


def _bits(counts: Float[np.ndarray, "*batch K 2"]) -> Float[np.ndarray, "*batch"]:
    both = counts / counts.sum(axis=(-2, -1), keepdims=True)
    apart = both.sum(axis=-1, keepdims=True) * both.sum(axis=-2, keepdims=True)
    return rel_entr(both, apart).sum(axis=(-2, -1)) / np.log(2)
