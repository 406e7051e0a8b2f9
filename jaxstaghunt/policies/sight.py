"""Which encoder a trained player sees through. An option of the game's is applied to it, or refused."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from jaxstaghunt._core.options import checked, options_of, plain_options, subset
from jaxstaghunt.acting.agents import PythonPolicy
from jaxstaghunt.acting.interface import FromObservations, Policy, UsersPolicy, as_users
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.acting.scripted import Plain, Scripted
from jaxstaghunt.acting.switching import Switching
from jaxstaghunt.env import Env
from jaxstaghunt.observations import ENCODERS, OWNERS, Encoder, encoder_params
from jaxstaghunt.registry import REGISTRY
from jaxstaghunt.training.policy import TrainedPolicy

OPTIONS = ("observation", *OWNERS)
Options = Mapping[str, Any]  # Keywords of `make` that choose an encoder or change it.


def in_game(env: Env, policy: Policy, others: Sequence[Policy] = (), *, has_guest: bool = False) -> Policy:
    """Return the policy as it sees in this game, where it meets the `others`, and perhaps a guest.

    If one of them was trained with the game's encoder, this is that one's game, and each keeps its own.
    Otherwise the game's serves where it can, unless that would make players alike who differ in an option.
    """
    trained = [member for each in (policy, *others) for member in trained_members(each)]
    alike = {each.encoder for each in trained if isinstance(env.encoder, type(each.encoder))}
    options = {} if env.encoder in alike else changes_to_encoder(env)

    def seeing(member: TrainedPolicy) -> Policy:
        if len(alike) == 1 and member.can_read(env):
            return member.seeing_through(env, env.encoder)
        return _with_options(env, member, options)

    policy = map_trained(seeing, policy)
    if not has_guest:
        refuse_untaken(env, policy, options, others)
    return policy


def with_options(env: Env, policy: Policy, options: Options) -> Policy:
    """Give each trained player its own encoder, changed by the options if it can read the result."""
    return map_trained(lambda member: _with_options(env, member, options), policy)


def refuse_untaken(env: Env, policy: Policy, options: Options, others: Sequence[Policy] = ()) -> None:
    """Refuse options that a trained player cannot take, unless they are there for another at the table."""
    if any(_sees_through_game(env, member) for each in (policy, *others) for member in _members(each)):
        return
    for member in trained_members(policy):
        if untaken := _untaken(env, member.encoder, options):
            raise ValueError(
                f"{', '.join(untaken)} would change the layout of the observation that it was trained on, "
                f"{member.encoder}; leave that out, or train a player with it"
            )


def changes_to_encoder(env: Env) -> dict[str, Any]:
    """Return the keywords of `make` that turn the encoder of the game's id into the game's."""
    ours, of_id = encoder_params(env.encoder), {"observation": "onehot"} | REGISTRY.get(env.id, {})
    if not isinstance(ours["observation"], str):
        return ours
    options = subset(of_id, OWNERS) if ours["observation"] == of_id["observation"] else {}
    kind = ENCODERS[ours["observation"]]
    usual = encoder_params(kind(**checked(kind, options))) | subset(of_id, ["observation"])
    return {name: value for name, value in ours.items() if value != usual[name]}


def encoder_in_seat(env: Env, policy: Policy, seat: int) -> Encoder:
    """Return the encoder that the player of that seat sees through."""
    if isinstance(policy, Lineup):
        return encoder_in_seat(env, policy.policies[int(policy.holders[seat])], seat)
    if isinstance(policy, TrainedPolicy) and seat in policy.partners:
        return _own_encoder(policy.partners[seat]) or policy.encoder
    return _own_encoder(policy) or env.encoder


def _with_options(env: Env, member: TrainedPolicy, options: Options) -> Policy:
    own: Any = member.encoder  # One with options is a dataclass.
    changes = subset(options, options_of(own))
    with contextlib.suppress(ValueError):  # `refuse_untaken` tells whether that matters.
        if isinstance(options.get("observation"), Encoder):
            return member.seeing_through(env, env.encoder)
        if changes:
            return member.seeing_through(env, dataclasses.replace(own, **checked(own, changes)))
    return member.seeing_through(env, own)


def _untaken(env: Env, encoder: Encoder, options: Options) -> list[str]:
    wanted, has = (encoder_params(each) | plain_options(each) for each in (env.encoder, encoder))
    return [name for name in options if name not in has or has[name] != wanted.get(name, has[name])]


def _sees_through_game(env: Env, member: Policy) -> bool:
    """Tell whether the game's encoder matters to a player. It does to a user's that has none of its own."""
    return not isinstance(member, Scripted | Plain) and _own_encoder(member) in (None, env.encoder)


def _own_encoder(member: Policy) -> Encoder | None:
    own = member.policy if isinstance(member, UsersPolicy) else member
    return own.encoder if isinstance(own, TrainedPolicy | FromObservations | PythonPolicy) else None


def _members(policy: Policy) -> list[Policy]:
    if isinstance(policy, UsersPolicy) and isinstance(policy.policy, Switching):
        return _members(policy.policy)
    if isinstance(policy, Switching):
        return _members(policy.stags) + _members(policy.hares)
    if isinstance(policy, Lineup | Pool):
        parts = policy.members if isinstance(policy, Pool) else policy.policies.values()
        return [member for each in parts for member in _members(each)]
    return [policy]


def trained_members(policy: Policy) -> list[TrainedPolicy]:
    return [member for member in _members(policy) if isinstance(member, TrainedPolicy)]


def map_trained(function: Callable[[TrainedPolicy], Policy], policy: Policy) -> Policy:
    return map_members(lambda each: function(each) if isinstance(each, TrainedPolicy) else each, policy)


def map_members(function: Callable[[Policy], Policy], policy: Policy) -> Policy:
    """Change each of the players that a policy is made of, or else the policy itself."""
    mapped = partial(map_members, function)
    if isinstance(policy, UsersPolicy) and isinstance(policy.policy, Switching):
        return as_users(mapped(policy.policy))
    if isinstance(policy, Switching):
        return policy.replace(stags=mapped(policy.stags), hares=mapped(policy.hares))
    if isinstance(policy, Pool):
        return policy.map_members(mapped)
    if isinstance(policy, Lineup):
        return policy.replace(policies={at: mapped(each) for at, each in policy.policies.items()})
    return function(policy)
