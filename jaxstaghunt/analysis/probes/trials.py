"""Play the scenes, and count the outcomes."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxstaghunt import progress
from jaxstaghunt.analysis.players import Player, policy_of
from jaxstaghunt.analysis.probes import staging
from jaxstaghunt.analysis.probes.measures import MEASURES, Moment
from jaxstaghunt.analysis.probes.scripts import BUILT_IN, Script, read_script
from jaxstaghunt.analysis.statistics import Row, columns, wilson_interval
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import Events, State, with_agents_as
from jaxstaghunt.modes import jit
from jaxstaghunt.options import SEED
from jaxstaghunt.policies import batches
from jaxstaghunt.policies.batches import DEFAULT_EPISODES, EPISODES, Numbers, Play, Scorer
from jaxstaghunt.policies.interface import Policy, player, without_partners
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.training.setup import STEPS

Probes = Sequence[str | os.PathLike] | str | os.PathLike | None


def probe(
    env: Env, policy: Player, probes: Probes = None, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> list[Row]:
    """A row for each probe, cast of kinds and outcome, with its `probability`.

    `probes` holds names of built-in probes, or paths of files. Without it, all the built-in ones that
    the game can stage run.
    """
    return probe_scripts(env, policy, read_scripts(probes), seed, episodes)


class ProbeLog:
    """A `watch` for `train`. It probes the policy after every so many steps, and keeps the `rows`."""

    def __init__(
        self, every: int, probes: Probes = None, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
    ) -> None:
        self.rows: list[Row] = []
        self._every = STEPS("every", every)
        self._options = read_scripts(probes), SEED("seed", seed), EPISODES("episodes", episodes)

    def __call__(self, run: Run) -> None:
        steps_per_update = run.metrics[0]["steps"]
        if len(run.metrics) % -(-self._every // steps_per_update) == 0:
            steps = {"steps": run.metrics[-1]["steps"]}
            self.rows += [steps | row for row in probe_scripts(run.env, run.policy, *self._options)]


def read_scripts(probes: Probes) -> list[Script] | None:
    if probes is None:
        return None
    sources: Any = probes if isinstance(probes, list | tuple) else [probes]
    scripts = list(map(read_script, sources))
    if not 0 < len({script.name for script in scripts}) == len(scripts):
        raise ValueError(
            f"probes must be one or more, with different names, not {[script.name for script in scripts]}"
        )
    return scripts


def probe_scripts(
    env: Env,
    policy: Player,
    scripts: Sequence[Script] | None,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
) -> list[Row]:
    episodes = -(-EPISODES("episodes", episodes) // staging.NUM_ORIENTATIONS) * staging.NUM_ORIENTATIONS
    subject, seed, env = without_partners(policy_of(env, policy)), SEED("seed", seed), staging.bare(env)
    trials = [
        (script, scenes, kinds)
        for script in _stageable(env, scripts)
        for actors, casts in staging.troupes(env, script)
        for scenes in [staging.stage(env, script, actors)]
        for kinds in casts
    ]
    return [
        row
        for trial in progress.counted("probing", trials)
        for row in _rows(env, subject, *trial, seed, episodes)
    ]


def _stageable(env: Env, scripts: Sequence[Script] | None) -> list[Script]:
    """One that was asked for by name must be. Of the default ones, one is enough."""
    obstacles = {script: staging.obstacle(env, script) for script in scripts or map(read_script, BUILT_IN)}
    for obstacle in filter(None, obstacles.values()):
        if scripts or all(obstacles.values()):
            raise ValueError(obstacle)
        warnings.warn(f"{obstacle}, so it is skipped", stacklevel=2)
    return [script for script, obstacle in obstacles.items() if not obstacle]


def _rows(
    env: Env, subject: Policy, script: Script, scenes: State, kinds: Sequence[str], seed: int, episodes: int
) -> list[Row]:
    plays = ["policy", *(partner.plays for partner in script.partners), *["policy"] * env.num_agents]
    names, generator = list(dict.fromkeys(plays)), np.random.default_rng(seed)
    sides, holders = [subject, *map(player, names[1:])], np.array(list(map(names.index, plays)), np.int32)

    def play(numbers: Numbers) -> Int[Array, "E"]:
        roles = staging.draw_roles(env, kinds, generator, len(numbers))
        race = _set_up(scenes, numbers, roles, list(MEASURES).index(script.measure), script.turns)
        start = Play(batches.episode_keys(seed, numbers), race.scene, race)
        return batches.play_seated(env, sides, holders[roles], start, _RACE).notes.outcome

    counts = sum(np.bincount(found, minlength=4) for found in batches.in_batches(env, episodes, play))
    cast = {"probe": script.name, "subject": kinds[0], "partners": "-".join(kinds[1:]) or "alone"}
    return [
        cast
        | {
            "outcome": outcome,
            **columns("probability", wilson_interval(count, episodes)),
            "episodes": episodes,
        }
        for outcome, count in zip(MEASURES[script.measure].outcomes, np.ravel(counts).tolist(), strict=True)
    ]


class _Race(NamedTuple):
    """An episode's notes. The measure and the turns are traced, so that all probes share one compilation."""

    scene: State
    me: Int[Array, ""]
    measure: Int[Array, ""]
    turns: Int[Array, ""]
    outcome: Int[Array, ""]


@jit
def _set_up(scenes: State, numbers: Array, roles: Int[Array, "E N"], measure: int, turns: int) -> _Race:
    def episode(number: Array, roles: Array) -> _Race:
        scene = jax.tree.map(lambda leaf: leaf[number % staging.NUM_ORIENTATIONS], scenes)
        return _Race(with_agents_as(scene, roles), roles.argmin(), *jnp.int32([measure, turns, 0]))

    return jax.vmap(episode)(numbers, roles)


def _note(env: Env, race: _Race, before: State, after: State, events: Events) -> _Race:
    moment = Moment(env.game, race.me, race.scene, before, after, events)
    first, second = jax.lax.switch(race.measure, [each.does for each in MEASURES.values()], moment)
    return race._replace(outcome=(first + 2 * second).astype(jnp.int32))


_RACE = Scorer(_note, lambda play: (play.state.turn >= play.notes.turns) | (play.notes.outcome > 0))
