"""Play the scenes, and count the outcomes."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.analysis.players import Player, policy_of
from jaxstaghunt.analysis.probes import staging
from jaxstaghunt.analysis.probes.measures import MEASURES, Moment
from jaxstaghunt.analysis.probes.scripts import BUILT_IN, Script, read_script
from jaxstaghunt.analysis.statistics import Row, columns, share_with_interval
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import Events, State, with_agents_as
from jaxstaghunt.options import SEED
from jaxstaghunt.policies.interface import Policy, player, without_partners
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, EPISODES, episode_keys, in_batches, take_turn
from jaxstaghunt.policies.seating import Seating
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.training.setup import STEPS

Probes = Sequence[str | os.PathLike] | str | os.PathLike | None


def probe(
    env: Env, policy: Player, probes: Probes = None, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> list[Row]:
    """A row for each probe, cast of kinds and outcome, with its `probability`.

    `probes` holds names of built-in probes, or paths of files. Without it, all the built-in ones run.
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


def read_scripts(probes: Probes) -> list[Script]:
    if probes is None:
        return [read_script(name) for name in BUILT_IN]
    sources: Any = probes if isinstance(probes, list | tuple) else [probes]
    scripts = list(map(read_script, sources))
    if not 0 < len({script.name for script in scripts}) == len(scripts):
        raise ValueError(
            f"probes must be one or more, with different names, not {[script.name for script in scripts]}"
        )
    return scripts


def probe_scripts(
    env: Env, policy: Player, scripts: Sequence[Script], seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> list[Row]:
    rounds = -(-EPISODES("episodes", episodes) // staging.NUM_ORIENTATIONS)
    keys, policy = (
        episode_keys(seed, rounds * staging.NUM_ORIENTATIONS),
        without_partners(policy_of(env, policy)),
    )
    return [row for script in scripts for row in _rows(staging.bare(env), policy, script, seed, keys)]


def _rows(env: Env, policy: Policy, script: Script, seed: int, keys: PRNGKeyArray) -> Iterator[Row]:
    everyone, measure = (script.subject, *script.partners), list(MEASURES).index(script.measure)
    troupes = [everyone[:1], everyone] if script.also_alone and script.partners else [everyone]
    if not any(any(staging.casts(env, actors)) for actors in troupes):
        wanted = [actor.kind or "any" for actor in everyone]
        roster = list(env.game.agent_config.kinds)
        raise ValueError(f"the probe {script.name} needs the kinds {wanted}, but the game has {roster}")
    seating = _seating(env, policy, script)
    for actors in troupes:
        casts = list(staging.casts(env, actors))
        scenes = staging.stage(env, script, actors) if casts else None
        for kinds in casts:
            roles = staging.draw_roles(env, kinds, seed, len(keys))
            found = np.asarray(_outcomes(env, seating, scenes, measure, script.turns, roles, keys))
            cast = {"probe": script.name, "subject": kinds[0], "partners": "-".join(kinds[1:]) or "alone"}
            for number, outcome in enumerate(MEASURES[script.measure].outcomes):
                probability = columns("probability", share_with_interval(found == number))
                yield cast | {"outcome": outcome, **probability, "episodes": len(keys)}


def _seating(env: Env, policy: Policy, script: Script) -> Seating:
    """Its `holders` are those of the roles."""
    plays = ["policy", *(partner.plays for partner in script.partners), *["policy"] * env.num_agents]
    names = list(dict.fromkeys(plays))
    holders = np.array([names.index(name) for name in plays[: env.num_agents]], np.int32)
    return Seating((policy, *map(player, names[1:])), holders)


@jax.jit
def _outcomes(
    env: Env,
    seating: Seating,
    scenes: State,
    measure: int,
    turns: int,
    roles: Int[Array, "E N"],
    keys: PRNGKeyArray,
) -> Int[Array, "E"]:
    """The measure and the turns are traced, so that all probes share one compilation."""

    def episode(trial: tuple[Array, Array, PRNGKeyArray]) -> Array:
        orientation, roles, key = trial
        scene = with_agents_as(jax.tree.map(lambda leaf: leaf[orientation], scenes), roles)
        policy = seating.replace(holders=seating.holders[roles])

        def turn(carry: tuple) -> tuple:
            before, memory, _ = carry
            after, events, memory = take_turn(env, policy, key, before, memory)
            return after, memory, outcome(before, after, events)

        def outcome(before: State, after: State, events: Events) -> Array:
            moment = Moment(env.game, roles.argmin(), scene, before, after, events)
            first, second = jax.lax.switch(measure, [each.does for each in MEASURES.values()], moment)
            return (first + 2 * second).astype(jnp.int32)

        start = scene, policy.initial_memory(env), jnp.int32(0)
        return jax.lax.while_loop(lambda carry: (carry[0].turn < turns) & (carry[2] == 0), turn, start)[2]

    return in_batches(env, episode, (jnp.arange(len(keys)) % staging.NUM_ORIENTATIONS, roles, keys))
