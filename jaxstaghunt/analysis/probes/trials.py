"""Probe a policy: which scenes it meets, and with whom."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import SEED, Boolean
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES
from jaxstaghunt.analysis.intergroup import Groups, labels_of
from jaxstaghunt.analysis.players import as_it_sees
from jaxstaghunt.analysis.probes import staging
from jaxstaghunt.analysis.probes.casting import Casting, troupes
from jaxstaghunt.analysis.probes.races import Trial, outcomes
from jaxstaghunt.analysis.probes.scripts import BUILT_IN, Script, read_script
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.env import Env, refresh_versions
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import Player
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.training.policy import in_any_seat
from jaxstaghunt.training.setup import STEPS

Probes = Sequence[str | os.PathLike] | str | os.PathLike | None


def probe(
    env: Env,
    policy: Player,
    probes: Probes = None,
    *,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
    groups: Groups = None,
    by_subject: bool = False,
    by_partner: bool = False,
) -> list[Row]:
    """A row for each probe, cast of kinds and outcome, with its `probability` and its mean `turn`.

    `probes` holds names of built-in probes, or paths of files. Without it, all the built-in ones that
    the game can stage run. `groups` has a label for each agent, and replaces the kinds. With `by_subject`
    each agent is the subject in turn, and with `by_partner` a partner, in rows of its own.
    """
    return probe_scripts(env, policy, read_scripts(probes), seed, episodes, groups, by_subject, by_partner)


class ProbeLog:
    """A `watch` for `train`. It probes the policy after every so many steps, and keeps the `rows`."""

    def __init__(
        self,
        every: int,
        probes: Probes = None,
        *,
        seed: int = 0,
        episodes: int = DEFAULT_EPISODES,
        groups: Groups = None,
        by_subject: bool = False,
        by_partner: bool = False,
    ) -> None:
        self.rows: list[Row] = []
        self._every = STEPS("every", every)
        sampling = SEED("seed", seed), EPISODES("episodes", episodes)
        self._options = read_scripts(probes), *sampling, groups, *_read_splits(by_subject, by_partner)

    def __call__(self, run: Run) -> None:
        steps_per_update = run.metrics[0]["steps"]
        if len(run.metrics) % -(-self._every // steps_per_update) == 0:
            steps = {"steps": run.metrics[-1]["steps"]}
            self.rows += [steps | row for row in probe_scripts(run.env, run.policy, *self._options)]


def read_scripts(probes: Probes, plugins: Plugins = NO_PLUGINS) -> list[Script] | None:
    if probes is None:
        return None
    sources: Any = probes if isinstance(probes, list | tuple) else [probes]
    scripts = [read_script(source, plugins) for source in sources]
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
    groups: Groups = None,
    by_subject: bool = False,
    by_partner: bool = False,
) -> list[Row]:
    env = refresh_versions(env)
    episodes = -(-EPISODES("episodes", episodes) // staging.NUM_ORIENTATIONS) * staging.NUM_ORIENTATIONS
    casting = Casting(labels_of(env, groups), *_read_splits(by_subject, by_partner))
    subject, seed, env = in_any_seat(env, as_it_sees(env, policy)), SEED("seed", seed), staging.bare(env)
    trials = [
        Trial(script, scenes, casting, cast)
        for script in _stageable(env, casting, scripts)
        for actors, casts in troupes(casting, script)
        for scenes in [staging.stage(env, script, actors)]
        for cast in casts
    ]
    return [
        {"probe": trial.script.name} | trial.cast.labels(casting) | row
        for trial in progress.counted("probing", trials)
        for row in outcomes(env, subject, trial, seed, episodes)
    ]


def _read_splits(by_subject: Any, by_partner: Any) -> tuple[bool, bool]:
    return Boolean()("by_subject", by_subject), Boolean()("by_partner", by_partner)


def _stageable(env: Env, casting: Casting, scripts: Sequence[Script] | None) -> list[Script]:
    """One that was asked for by name must be. Of the default ones, one is enough."""
    obstacles = {script: _obstacle(env, casting, script) for script in scripts or _defaults(env, casting)}
    for obstacle in filter(None, obstacles.values()):
        if scripts or all(obstacles.values()):
            raise ValueError(obstacle)
        warnings.warn(f"{obstacle}, so it is skipped", stacklevel=2)
    return [script for script, obstacle in obstacles.items() if not obstacle]


def _defaults(env: Env, casting: Casting) -> list[Script]:
    """Whom to punish is a question only where an agent meets its own group and another at once."""
    has_groups = 1 < len(set(casting.kinds)) < env.num_agents and env.game.num_agents_to_spawn > 2
    return [read_script(name) for name in BUILT_IN if has_groups or name != "whom_to_punish"]


def _obstacle(env: Env, casting: Casting, script: Script) -> str | None:
    """Why this game cannot stage the probe."""
    if not staging.rotations(env, script):
        size, grid = f"{len(script.map)} x {len(script.map[0])}", f"{env.game.height} x {env.game.width}"
        return f"the probe {script.name} is {size}, too large for a grid of {grid}"
    if not troupes(casting, script):
        wanted = [
            script.subject.kind or "any",
            *(each.kind or each.relation or "any" for each in script.partners),
        ]
        return f"the probe {script.name} needs the kinds {wanted}, but the game has {list(casting.kinds)}"
    return None
