"""From a player to the policy that plays in an analysis, checked against the game and fitted to its seats."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from jaxstaghunt._core.options import ListOf, complaint, text
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State, permute_agents
from jaxstaghunt.policies import sight
from jaxstaghunt.registry import remake
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import Player, as_one_policy, loaded
from jaxstaghunt.training.groups import group_ids, in_other_roster
from jaxstaghunt.training.policy import TrainedPolicy, in_any_seat
from jaxstaghunt.training.setup import seats_without_learner

Groups = Sequence[str] | None
"""A label for each agent. Without them, an agent's group is its kind."""


def group_labels(env: Env, groups: Groups) -> tuple[str, ...]:
    if groups is None:
        return env.game.agent_config.kinds
    if len(labels := ListOf(text)("groups", groups)) != env.num_agents:
        allowed = f"a list of {env.num_agents} labels, one for each agent"
        raise ValueError(complaint("groups", allowed, groups))
    return labels


def policy_of(env: Env, player: Player, others: Sequence[Player] = (), *, has_guest: bool = False) -> Policy:
    """Return a player's policy with any partners that it was trained with. It meets the `others`."""
    policy = as_it_sees(env, player, others, has_guest=has_guest)
    partners = policy.partners if isinstance(policy, TrainedPolicy) else ()
    return policy if any(seat < env.num_agents for seat in partners) else in_any_seat(env, policy)


def policies_of(env: Env, players: Mapping[str, Player], others: Sequence[Player] = ()) -> dict[str, Policy]:
    """Return the policies of players that meet. Each can hold any seat, and leaves its partners behind."""
    players = {name: loaded(player) for name, player in players.items()}
    everyone, policies = list(map(as_one_policy, [*players.values(), *others])), {}
    for name, player in players.items():
        with blamed(name):
            policies[name] = in_any_seat(env, as_it_sees(env, player, everyone))
    return policies


def as_it_sees(env: Env, player: Player, others: Sequence[Player] = (), *, has_guest: bool = False) -> Policy:
    """Check a player against the game, and return its policy with the encoder that it takes there."""
    if isinstance(player := loaded(player), Run):
        _check_kinds(player.policy, env)
    return sight.in_game(env, as_one_policy(player), list(map(as_one_policy, others)), has_guest=has_guest)


def with_own_encoder(env: Env, name: str, player: Player, options: sight.Options | None = None) -> Policy:
    """Return a policy for any seat that keeps its own encoder, changed by `options` where it can be."""
    policy = as_one_policy(player)
    with blamed(name):
        if isinstance(policy, TrainedPolicy):
            _check_kinds(policy, env)
        return in_any_seat(env, sight.with_options(env, policy, options or {}))


def in_other_game(run: Run, id: str | None, params: Mapping[str, Any]) -> Run:
    """Move a run to another game, or to other options of its encoder, which it must be able to read."""
    env = remake(run.env, id, params)
    _check_kinds(run.policy, env)
    return dataclasses.replace(run, env=env, policy=run.policy.seeing_through(env, env.encoder))


def greedy_run(run: Run) -> Run:
    return dataclasses.replace(run, policy=run.policy.replace(is_greedy=True))


def with_greedy_networks(players: Sequence[Player]) -> list[Player]:
    """Let the players' trained networks take their likeliest actions. Scripted and random play stay so."""
    if not any(sight.trained_members(as_one_policy(each)) for each in players):
        raise ValueError("greedy has no effect, since none of the players is one of our trained ones")
    of_policy = partial(sight.map_trained, lambda each: each.replace(is_greedy=True))
    return [greedy_run(each) if isinstance(each, Run) else of_policy(as_one_policy(each)) for each in players]


@contextlib.contextmanager
def blamed(name: str) -> Iterator[None]:
    """Put a player's name in front of any refusal in this block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name} cannot play this game: {error}") from None


def _check_kinds(policy: TrainedPolicy, env: Env) -> None:
    trained, kinds = policy.kinds, env.game.agent_config.kinds
    if policy.fits_any_roster:
        in_other_roster(policy.parameter_sharing, trained, kinds)
    elif trained != kinds:
        raise ValueError(
            f"the run's agents are of the kinds {list(trained)}, not {list(kinds)}; "
            "only a run with net_neighbours fits any roster"
        )


# The focal seats of a scenario


class Team(NamedTuple):
    """Several policies on one side. In each episode, each of its seats draws one from its row of `choices`.

    Seats draw different places in their rows while there are enough, as when a population spawns.
    """

    policies: tuple[Policy, ...]
    choices: Int[np.ndarray, "N K"]


class Swapped(struct.PyTreeNode):
    """A policy that is shown the game with the ids of two agents exchanged."""

    policy: Policy
    order: Int[np.ndarray, "N"]  # An exchange is its own inverse.

    def initial_memory(self, env: Env) -> PyTree:
        return self.policy.initial_memory(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: PyTree) -> tuple[Array, PyTree]:
        actions, memory = self.policy.act(key, env, permute_agents(state, jnp.asarray(self.order)), memory)
        return actions[self.order], memory


def focal_side(env: Env, name: str, policy: Policy) -> Policy | Team:
    """Return who plays the focal seats: all of a policy's weights that have learnt, and only as they did."""
    whole = with_own_encoder(env, name, policy)
    if not isinstance(policy, TrainedPolicy):
        return whole
    unlearnt = seats_without_learner(policy.partners)
    learnt = [agent for agent in range(len(policy.kinds)) if agent not in unlearnt]
    if unlearnt and not policy.fits_any_roster and set(policy.channels) & set(env.channels):
        raise ValueError(  # What a rule remembers of each agent cannot be renumbered.
            f"{name} is scored in every seat, but has used {policy.channels[0].rule} only in some; "
            "train it with self among each seat's partners, or with net_neighbours"
        )
    if not policy.fits_any_roster:
        return _with_known_ids(env, name, whole, learnt) if unlearnt else whole
    groups, kinds = group_ids(policy.parameter_sharing, policy.kinds)[learnt], env.game.agent_config.kinds
    by_kind = policy.parameter_sharing == "kind" and {policy.kinds[at] for at in learnt} == set(kinds)
    if len(set(groups)) == 1 or by_kind or (kinds == policy.kinds and not unlearnt):
        return whole
    rows, choices = np.unique(groups, return_inverse=True)
    policies = tuple(with_own_encoder(env, name, _of_one_group(policy, row)) for row in rows)
    return Team(policies, np.tile(choices.astype(np.int32), (env.num_agents, 1)))


def _of_one_group(policy: TrainedPolicy, row: int) -> TrainedPolicy:
    weights = jax.tree.map(lambda leaf: leaf[row : row + 1], policy.weights)
    return policy.replace(parameter_sharing="all", weights=weights, partners={})


def _with_known_ids(env: Env, name: str, policy: Policy, learnt: list[int]) -> Team:
    """A network has never had the id of a partner's seat, so there it gets the id of a learner like it."""
    roster, policies, choices = env.game.agent_config.to_list(), [policy], []
    for seat, agent in enumerate(roster):
        alike = [other for other in learnt if roster[other] == agent]
        if not alike:
            raise ValueError(
                f"{name} is scored in every seat, but never learnt as an agent of the kind and traits of "
                f"seat {seat}; train it with self among that seat's partners, or with net_neighbours"
            )
        if seat in learnt:
            choices.append([0])
        else:
            choices.append(list(range(len(policies), len(policies) + len(alike))))
            policies += [Swapped(policy, _exchange(len(roster), seat, other)) for other in alike]
    width = np.lcm.reduce(list(map(len, choices)))
    return Team(tuple(policies), np.array([np.resize(each, width) for each in choices], np.int32))


def _exchange(count: int, one: int, other: int) -> Int[np.ndarray, "N"]:
    order = np.arange(count, dtype=np.int32)
    order[[one, other]] = other, one
    return order
