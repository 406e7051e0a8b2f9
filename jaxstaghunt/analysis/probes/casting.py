"""Which agents play the roles of a script."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxstaghunt.analysis.probes.scripts import Script, Subject
from jaxstaghunt.analysis.statistics import Row

MAX_CASTS = 10_000


class Casting(NamedTuple):
    """Each agent's kind, or the group that stands for it, and which roles are reported by id."""

    kinds: tuple[str, ...]
    by_subject: bool = False
    by_partner: bool = False


class Cast(NamedTuple):
    """For the subject and then each partner: a kind, and an agent, or None to draw one in each episode."""

    kinds: tuple[str, ...]
    agents: tuple[int | None, ...]

    def labels(self, casting: Casting) -> Row:
        row: Row = {"subject": self.kinds[0], "partners": "-".join(self.kinds[1:]) or "alone"}
        row |= {"subject_id": self.agents[0]} if casting.by_subject else {}
        return row | ({"partner_ids": list(self.agents[1:])} if casting.by_partner else {})


def troupes(casting: Casting, script: Script) -> list[tuple[tuple[Subject, ...], list[Cast]]]:
    """The subject alone if that is asked for, and with its partners; each with its casts, if it has any."""
    everyone = script.subject, *script.partners
    listed = [everyone[:1], everyone] if script.also_alone and script.partners else [everyone]
    return [(actors, found) for actors in listed if (found := list(_casts(casting, actors)))]


def draw_roles(
    kinds: Sequence[str], cast: Cast, generator: np.random.Generator, episodes: int
) -> Int[np.ndarray, "E N"]:
    """Each agent's number among the actors, in each episode. The numbers past the last do not spawn."""
    lots, nobody = generator.random((episodes, len(kinds))), len(kinds)
    given = [cast.agents.index(agent) if agent in cast.agents else nobody for agent in range(len(kinds))]
    roles = np.tile(given, (episodes, 1))
    for role in (role for role, agent in enumerate(cast.agents) if agent is None):
        is_free = np.equal(kinds, cast.kinds[role]) & (roles == nobody)
        roles[np.arange(episodes), np.where(is_free, lots, -1).argmax(axis=1)] = role
    return roles.argsort(axis=1).argsort(axis=1).astype(np.int32)


def _casts(casting: Casting, actors: Sequence[Subject]) -> Iterator[Cast]:
    """Each assignment that the script allows, and for which the roster has enough agents."""
    is_by_id = [casting.by_subject, *[casting.by_partner] * (len(actors) - 1)]
    choices = [_choices(casting.kinds, *each) for each in zip(actors, is_by_id, strict=True)]
    if math.prod(map(len, choices)) > MAX_CASTS:
        raise ValueError(
            f"a probe may leave at most {MAX_CASTS:,} combinations of kinds or ids open; "
            "give its agents a kind"
        )
    for chosen in itertools.product(*choices):
        cast = Cast(*zip(*chosen, strict=True))
        named = [agent for agent in cast.agents if agent is not None]
        has_agents = Counter(cast.kinds) <= Counter(casting.kinds) and len(set(named)) == len(named)
        if has_agents and _relations_hold(actors, cast.kinds):
            yield cast


def _choices(kinds: Sequence[str], actor: Subject, is_by_id: bool) -> list[tuple[str, int | None]]:
    each = [(kind, agent if is_by_id else None) for agent, kind in enumerate(kinds)]
    return sorted({(kind, agent) for kind, agent in each if actor.kind in (None, kind)})


def _relations_hold(actors: Sequence[Subject], kinds: Sequence[str]) -> bool:
    return all(
        getattr(actor, "relation", None) != ("outgroup" if kind == kinds[0] else "ingroup")
        for actor, kind in zip(actors, kinds, strict=True)
    )
