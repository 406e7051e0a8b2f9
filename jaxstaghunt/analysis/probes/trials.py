"""Probe a policy: give a scene's roles to agents in every way allowed, and count what it does first."""

import itertools
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import SEED, Boolean
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting import play
from jaxstaghunt.acting.interface import Policy, without_partners
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES, Episodes, Numbers, Scorer
from jaxstaghunt.analysis.players import Groups, as_it_sees, group_labels
from jaxstaghunt.analysis.probes.measures import MEASURES, SceneTurn
from jaxstaghunt.analysis.probes.scenes import (
    BUILT_IN,
    NUM_ORIENTATIONS,
    Probes,
    Role,
    Scene,
    first_states,
    read_scene,
    read_scenes,
    rotations,
    without_map,
)
from jaxstaghunt.analysis.statistics import Moments, Row, columns, wilson_interval
from jaxstaghunt.env import Env, Transition, refresh_versions
from jaxstaghunt.game.state import State, permute_agents
from jaxstaghunt.rule import with_first_memories
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import BuiltIn, Player, as_one_policy
from jaxstaghunt.training.policy import in_any_seat
from jaxstaghunt.training.setup import STEPS

MAX_ASSIGNMENTS = 10_000


class _Agents(NamedTuple):
    """Each agent's kind, or the group that stands for it, and which roles are reported by id."""

    kinds: tuple[str, ...]
    by_subject: bool
    by_partner: bool


class _Assignment(NamedTuple):
    """For the subject and then each partner: a kind, and an agent, or None to draw one in each episode."""

    kinds: tuple[str, ...]
    agents: tuple[int | None, ...]


class _Trial(NamedTuple):
    """A scene with one assignment of its roles, which gives a row for each outcome."""

    scene: Scene
    states: State  # One for each orientation.
    agents: _Agents
    assignment: _Assignment

    @property
    def labels(self) -> Row:
        (kind, *kinds), (agent, *agents) = self.assignment
        row: Row = {"probe": self.scene.name, "subject": kind, "partners": "-".join(kinds) or "alone"}
        row |= {"subject_id": agent} if self.agents.by_subject else {}
        return row | ({"partner_ids": agents} if self.agents.by_partner else {})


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
    """Place a policy in short, fixed scenes, and count what it does first, such as which prey it attacks.

    Args:
        env: The environment.
        policy: The player to probe: a name, a run folder, a `Run` or a policy.
        probes: Names of built-in probes, or paths of probe files. By default, all built-in ones that fit the
            game.
        seed: The seed of the episodes.
        episodes: The number of episodes for each probe and choice of agents, rounded up to a multiple of 8.
        groups: A label for each agent, by which groups are compared. By default the groups are the kinds.
        by_subject: Give each agent rows of its own as the subject, which is the agent being probed.
        by_partner: Give each agent rows of its own as a partner.

    Returns:
        A row for each `probe`, kind of `subject`, kinds of `partners` and `outcome`. It has the outcome's
        `probability` and mean `turn`, with 95 % intervals.
    """
    scenes, env = read_scenes(probes), refresh_versions(env)
    episodes = -(-EPISODES("episodes", episodes) // NUM_ORIENTATIONS) * NUM_ORIENTATIONS
    by_id = Boolean()("by_subject", by_subject), Boolean()("by_partner", by_partner)
    agents = _Agents(group_labels(env, groups), *by_id)
    subject, seed, env = in_any_seat(env, as_it_sees(env, policy)), SEED("seed", seed), without_map(env)
    trials = []
    for scene in _fitting(env, agents, scenes):
        for roles, assignments in _variants(agents, scene):
            states = first_states(env, scene, roles)
            trials += [_Trial(scene, states, agents, each) for each in assignments]
    return [
        trial.labels | row
        for trial in progress.counted("probing", trials)
        for row in _outcomes(env, subject, trial, seed, episodes)
    ]


class ProbeLog:
    """A `watch` for `train` that runs `analysis.probe` during training.

    Its list `rows` collects the rows of each probing, with the `steps` trained so far.

    Args:
        every: The environment steps between probings, rounded up to whole updates.
        probes: Names of built-in probes, or paths of probe files. By default, all built-in ones that fit the
            game.
        seed: The seed of the episodes.
        episodes: The number of episodes for each probe and choice of agents, rounded up to a multiple of 8.
        groups: A label for each agent, by which groups are compared. By default the groups are the kinds.
        by_subject: Give each agent rows of its own as the subject, which is the agent being probed.
        by_partner: Give each agent rows of its own as a partner.
    """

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
        self._probe = partial(  # Checked now, so that no training is lost to a bad argument.
            probe,
            probes=read_scenes(probes),
            seed=SEED("seed", seed),
            episodes=EPISODES("episodes", episodes),
            groups=groups,
            by_subject=Boolean()("by_subject", by_subject),
            by_partner=Boolean()("by_partner", by_partner),
        )

    def __call__(self, run: Run) -> None:
        steps_per_update = run.metrics[0]["steps"]
        if len(run.metrics) % -(-self._every // steps_per_update) == 0:
            steps = {"steps": run.metrics[-1]["steps"]}
            self.rows += [steps | row for row in self._probe(run.env, run.policy)]


def _fitting(env: Env, agents: _Agents, scenes: Sequence[Scene] | None) -> list[Scene]:
    """Return the scenes to play. One that was asked for must fit the game; of the default ones, one must."""
    obstacles = {scene: _obstacle(env, agents, scene) for scene in scenes or _defaults(env, agents)}
    for obstacle in filter(None, obstacles.values()):
        if scenes or all(obstacles.values()):
            raise ValueError(obstacle)
        warnings.warn(f"{obstacle}, so it is skipped", stacklevel=2)
    return [scene for scene, obstacle in obstacles.items() if not obstacle]


def _defaults(env: Env, agents: _Agents) -> list[Scene]:
    """Whom to punish is a question only where an agent meets its own group and another at once."""
    has_groups = 1 < len(set(agents.kinds)) < env.num_agents and env.game.num_agents_to_spawn > 2
    return [read_scene(name) for name in BUILT_IN if has_groups or name != "whom_to_punish"]


def _obstacle(env: Env, agents: _Agents, scene: Scene) -> str | None:
    """Say why a scene does not fit this game, or return None if it does."""
    if not rotations(env, scene):
        size, grid = f"{len(scene.map)} x {len(scene.map[0])}", f"{env.game.height} x {env.game.width}"
        return f"the probe {scene.name} is {size}, too large for a grid of {grid}"
    if not _variants(agents, scene):
        partners = (each.kind or each.relation or "any" for each in scene.partners)
        wanted = [scene.subject.kind or "any", *partners]
        return f"the probe {scene.name} needs the kinds {wanted}, but the game has {list(agents.kinds)}"
    return None


# Who takes each role


def _variants(agents: _Agents, scene: Scene) -> list[tuple[tuple[Role, ...], list[_Assignment]]]:
    """Return the roles with their assignments: the subject alone if that is asked for, and with partners."""
    everyone = scene.subject, *scene.partners
    listed = [everyone[:1], everyone] if scene.also_alone and scene.partners else [everyone]
    return [(roles, found) for roles in listed if (found := list(_assignments(agents, roles)))]


def _assignments(agents: _Agents, roles: Sequence[Role]) -> Iterator[_Assignment]:
    """Yield each assignment that the scene allows, and for which the roster has enough agents."""

    def candidates(role: Role, is_by_id: bool) -> list[tuple[str, int | None]]:
        each = ((kind, agent if is_by_id else None) for agent, kind in enumerate(agents.kinds))
        return sorted({(kind, agent) for kind, agent in each if role.kind in (None, kind)})

    choices = [
        candidates(role, agents.by_partner if at else agents.by_subject) for at, role in enumerate(roles)
    ]
    if math.prod(map(len, choices)) > MAX_ASSIGNMENTS:
        raise ValueError(
            f"a probe may leave at most {MAX_ASSIGNMENTS:,} combinations of kinds or ids open; "
            "give its agents a kind"
        )
    for chosen in itertools.product(*choices):
        kinds, ids = zip(*chosen, strict=True)
        named = [agent for agent in ids if agent is not None]
        has_agents = Counter(kinds) <= Counter(agents.kinds) and len(set(named)) == len(named)
        relations_hold = all(
            getattr(role, "relation", None) != ("outgroup" if kind == kinds[0] else "ingroup")
            for role, kind in zip(roles, kinds, strict=True)
        )
        if has_agents and relations_hold:
            yield _Assignment(kinds, ids)


def _draw_roles(trial: _Trial, generator: np.random.Generator, episodes: int) -> Int[np.ndarray, "E N"]:
    """Return each agent's role in each episode. Agents with a number past the last role do not spawn."""
    kinds, (wanted, ids) = trial.agents.kinds, trial.assignment
    lots, nobody = generator.random((episodes, len(kinds))), len(kinds)
    given = [ids.index(agent) if agent in ids else nobody for agent in range(len(kinds))]
    roles = np.tile(given, (episodes, 1))
    for role in (role for role, agent in enumerate(ids) if agent is None):
        is_free = np.equal(kinds, wanted[role]) & (roles == nobody)
        roles[np.arange(episodes), np.where(is_free, lots, -1).argmax(axis=1)] = role
    return roles.argsort(axis=1).argsort(axis=1).astype(np.int32)


# Playing a trial


class _Notes(NamedTuple):
    """An episode's notes. The measure and the turns are traced, so that all probes share one compilation."""

    prey: Int[Array, "H W"]  # The grid of the scene, with any changes that rules have made to it.
    me: Int[Array, ""]
    is_ingroup: Bool[Array, "N"]
    measure: Int[Array, ""]
    turns: Int[Array, ""]
    outcome: Int[Array, ""]


def _outcomes(env: Env, subject: Policy, trial: _Trial, seed: int, episodes: int) -> list[Row]:
    """Play a trial, and return a row for each outcome."""
    scene, generator = trial.scene, np.random.default_rng(seed)
    by_role = [None, *scene.players, *[None] * env.num_agents]
    labels = [each if isinstance(each, BuiltIn) else id(each) for each in by_role]
    distinct = dict(zip(labels, by_role, strict=True))
    sides = [subject if each is None else without_partners(as_one_policy(each)) for each in distinct.values()]
    holders = np.array(list(map(list(distinct).index, labels)), np.int32)
    measure = list(MEASURES).index(scene.measure)
    is_ingroup = np.equal(trial.agents.kinds, trial.assignment.kinds[0])

    def outcomes_of(numbers: Numbers) -> tuple[Int[Array, "E"], Int[Array, "E"]]:
        roles = _draw_roles(trial, generator, len(numbers))
        states, notes = _start(env, trial.states, numbers, roles, is_ingroup, measure, scene.turns)
        start = Episodes(play.episode_keys(seed, numbers), states, notes)
        ended = play.play(env, Lineup.of(sides, holders[roles]), start, numbers, _UNTIL_OUTCOME)
        return ended.notes.outcome, ended.state.turn

    counts, turns = np.zeros(4, int), Moments()
    for outcome, turn in play.in_batches(env, episodes, outcomes_of):
        counts += np.bincount(outcome, minlength=4)
        has_turn = (outcome[:, None] == np.arange(4)) & (outcome[:, None] > 0)
        turns.add({"turn": np.where(has_turn, turn[:, None], np.nan)})
    shares = [columns("probability", wilson_interval(int(count), episodes)) for count in counts]
    names = enumerate(MEASURES[scene.measure].outcomes)
    return [{"outcome": name, **shares[at], "episodes": episodes, **turns.means(at)} for at, name in names]


@jit
def _start(
    env: Env,
    states: State,
    numbers: Array,
    roles: Int[Array, "E N"],
    is_ingroup: Array,
    measure: int,
    turns: int,
) -> tuple[State, _Notes]:
    def episode(number: Array, roles: Array) -> tuple[State, _Notes]:
        state = jax.tree.map(lambda leaf: leaf[number % NUM_ORIENTATIONS], states)
        notes = _Notes(state.grid, roles.argmin(), is_ingroup, *jnp.int32([measure, turns, 0]))
        return with_first_memories(env, permute_agents(state, roles)), notes

    return jax.vmap(episode)(numbers, roles)


def _note(env: Env, notes: _Notes, turn: Transition) -> _Notes:
    turn = turn._replace(after=turn.in_its_round)
    prey = jnp.where(turn.after.grid != turn.played.grid, turn.after.grid, notes.prey)
    now = SceneTurn(env.game, notes.me, notes.is_ingroup, notes.prey, prey, turn)
    first, second = jax.lax.switch(notes.measure, [each.detect for each in MEASURES.values()], now)
    return notes._replace(prey=prey, outcome=(first + 2 * second).astype(jnp.int32))


def _is_done(episode: Episodes) -> Bool[Array, ""]:
    """A scene ends with its round, too."""
    return (
        (episode.state.turn >= episode.notes.turns) | (episode.notes.outcome > 0) | (episode.state.round > 0)
    )


_UNTIL_OUTCOME = Scorer(_note, _is_done)
