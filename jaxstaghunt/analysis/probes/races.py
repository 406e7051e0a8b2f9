"""Play a scene with one cast, and count which deed comes first, and when."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting import play
from jaxstaghunt.acting.interface import Policy, without_partners
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import Episodes, Numbers, Scorer
from jaxstaghunt.analysis.moments import Moments
from jaxstaghunt.analysis.probes.casting import Cast, Casting, draw_roles
from jaxstaghunt.analysis.probes.measures import MEASURES, Moment
from jaxstaghunt.analysis.probes.scripts import Script
from jaxstaghunt.analysis.probes.staging import NUM_ORIENTATIONS
from jaxstaghunt.analysis.statistics import Row, columns, wilson_interval
from jaxstaghunt.env import Env, Transition
from jaxstaghunt.game.state import State, permute_agents
from jaxstaghunt.runs.players import BuiltIn, as_one_policy


class Trial(NamedTuple):
    script: Script
    scenes: State  # One for each orientation.
    casting: Casting
    cast: Cast


def outcomes(env: Env, subject: Policy, trial: Trial, seed: int, episodes: int) -> list[Row]:
    script, scenes, (kinds, *_), cast = trial
    plays = [None, *script.players, *[None] * env.num_agents]
    labels = [each if isinstance(each, BuiltIn) else id(each) for each in plays]
    distinct, generator = dict(zip(labels, plays, strict=True)), np.random.default_rng(seed)
    sides = [subject if each is None else without_partners(as_one_policy(each)) for each in distinct.values()]
    holders = np.array(list(map(list(distinct).index, labels)), np.int32)
    measure, is_ingroup = list(MEASURES).index(script.measure), np.equal(kinds, cast.kinds[0])

    def outcomes_of(numbers: Numbers) -> tuple[Int[Array, "E"], Int[Array, "E"]]:
        roles = draw_roles(kinds, cast, generator, len(numbers))
        states, race = _set_up(scenes, numbers, roles, is_ingroup, measure, script.turns)
        start = Episodes(play.episode_keys(seed, numbers), states, race)
        ended = play.play(env, Lineup.of(sides, holders[roles]), start, _RACE)
        return ended.notes.outcome, ended.state.turn

    counts, turns = np.zeros(4, int), Moments()
    for outcome, turn in play.in_batches(env, episodes, outcomes_of):
        counts += np.bincount(outcome, minlength=4)
        has_turn = (outcome[:, None] == np.arange(4)) & (outcome[:, None] > 0)
        turns.add({"turn": np.where(has_turn, turn[:, None], np.nan)})
    return [
        {
            "outcome": name,
            **columns("probability", wilson_interval(int(counts[at]), episodes)),
            "episodes": episodes,
        }
        | turns.means(at)
        for at, name in enumerate(MEASURES[script.measure].outcomes)
    ]


class _Race(NamedTuple):
    """An episode's notes. The measure and the turns are traced, so that all probes share one compilation."""

    prey: Int[Array, "H W"]  # The grid of the scene, with any changes that rules have made to it.
    me: Int[Array, ""]
    is_ingroup: Bool[Array, "N"]
    measure: Int[Array, ""]
    turns: Int[Array, ""]
    outcome: Int[Array, ""]


@jit
def _set_up(
    scenes: State, numbers: Array, roles: Int[Array, "E N"], is_ingroup: Array, measure: int, turns: int
) -> tuple[State, _Race]:
    def episode(number: Array, roles: Array) -> tuple[State, _Race]:
        scene = jax.tree.map(lambda leaf: leaf[number % NUM_ORIENTATIONS], scenes)
        race = _Race(scene.grid, roles.argmin(), is_ingroup, *jnp.int32([measure, turns, 0]))
        return permute_agents(scene, roles), race

    return jax.vmap(episode)(numbers, roles)


def _note(env: Env, race: _Race, turn: Transition) -> _Race:
    prey = jnp.where(turn.after.grid != turn.played.grid, turn.after.grid, race.prey)
    moment = Moment(env.game, race.me, race.is_ingroup, race.prey, prey, turn)
    first, second = jax.lax.switch(race.measure, [each.does for each in MEASURES.values()], moment)
    return race._replace(prey=prey, outcome=(first + 2 * second).astype(jnp.int32))


_RACE = Scorer(_note, lambda play: (play.state.turn >= play.notes.turns) | (play.notes.outcome > 0))
