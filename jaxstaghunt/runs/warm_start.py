"""`init_from`: a new run starts with the policy of an earlier one, its parent, or is refused.

The programs that choose the actions are compared. So an option needs no mark to be noticed, and one that
only bears on learning may differ.
"""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from jaxstaghunt._core.options import checked, is_swept, options_of, plain_options, subset
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.env import Env, with_encoder
from jaxstaghunt.observations import make_encoder
from jaxstaghunt.registry import rebuild
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import PRETRAINED, RunFolder
from jaxstaghunt.runs.migrations import Json
from jaxstaghunt.runs.plan import Plan
from jaxstaghunt.runs.record import UNVERIFIED, Record, digests_in, match_computed
from jaxstaghunt.runs.user_code import Match, brief, is_own, match
from jaxstaghunt.runs.weights import Arrays, first_misfit, of_part
from jaxstaghunt.training.groups import group_ids, in_other_roster, stand_ins
from jaxstaghunt.training.learner import EXTRAS, OF_LEARNING, Config, version_in_play
from jaxstaghunt.training.updates import weight_shapes


class WarmStart(NamedTuple):
    """What a run takes from its parent. Without one, both fields are empty."""

    origin: Record | None
    arrays: Arrays  # With a row for each of the new run's groups.

    def refuse_other_parent(self, record: Record) -> None:
        """A parent that is read again must match the stored digest."""
        if record.origin and self.origin and record.origin.digest != self.origin.digest:
            raise ValueError(
                f"init_from: {record.init_from} no longer holds the weights that were started from"
            )


def warm_starts(plans: Sequence[Plan]) -> list[WarmStart]:
    """Read each parent once, and fit it once to all seeds of a condition."""
    read, fitted = functools.cache(RunFolder.as_origin), {}
    for plan in plans:
        if plan.parent and id(plan.experiment) not in fitted:
            parent = dataclasses.replace(plan.parent, learner=plan.experiment.learner)
            name = parent.path.name if parent in PRETRAINED.values() else parent.absolute()
            fitted[id(plan.experiment)] = _fitted(plan, name, *read(parent))
    return [fitted.get(id(plan.experiment), WarmStart(None, {})) for plan in plans]


def first_weights(plan: Plan, fresh: PyTree, arrays: Arrays) -> PyTree:
    """Put a warm start's arrays into fresh weights, for all groups or for those of `init_agents`."""
    own, source, groups = weights.storable(named_leaves(fresh)), plan.record.init_from, plan.experiment.groups
    first = weights.filled(fresh, own | arrays, source)
    if plan.setup.init_agents is None:
        return first
    is_warm = np.isin(np.unique(groups), groups[list(plan.setup.init_agents)])
    warm = weights.storable(named_leaves(first))
    return weights.filled(fresh, {at: np.where(is_warm, warm[at].T, own[at].T).T for at in warm}, source)


def _fitted(plan: Plan, parent: str, origin: Record, arrays: Arrays) -> WarmStart:
    """Check that the policy stays the same. A critic that does not fit, as on a larger grid, is left out."""
    if origin.learner != plan.record.learner:
        raise ValueError(f"init_from: {parent} was trained with {origin.learner}, not {plan.record.learner}")
    if origin.channels != plan.record.channels:
        theirs, ours = (_channels_in_words(each) for each in (origin, plan.record))
        raise ValueError(f"init_from: the networks of {parent} are for {theirs}, and this game has {ours}")
    if changes := _changes_to_policy(plan, origin):
        raise ValueError(
            f"init_from: the weights of {parent} would make another policy here, "
            f"since {', and '.join(changes)}; give this run the same"
        )
    sources, wanted = _source_groups(plan, parent, origin), named_leaves(weight_shapes(plan.experiment))
    arrays = {name: array[sources] for name, array in arrays.items()}
    if name := first_misfit(of_part("actor", arrays), of_part("actor", wanted)):
        raise ValueError(
            f"init_from: the actor of {parent} does not fit this game, at {name}; "
            f"it was trained on {_game_in_words(origin)}, and this is {_game_in_words(plan.record)}"
        )
    if first_misfit(of_part(EXTRAS, arrays), of_part(EXTRAS, wanted)):  # The parent had other hooks, or none.
        arrays, wanted = (
            subset(each, each.keys() - of_part(EXTRAS, each).keys()) for each in (arrays, wanted)
        )
    if name := first_misfit(arrays, wanted):
        part = name.partition("/")[0]
        fault = f"does not fit, at {name}" if of_part(part, arrays) else "was not kept"
        warnings.warn(f"init_from: the {part} of {parent} {fault}; it starts afresh", stacklevel=2)
        arrays = of_part("actor", arrays)
    return WarmStart(origin, arrays)


def _channels_in_words(record: Record) -> str:
    listed = (f"{rule} ({choices} choices, {told} numbers told)" for rule, choices, told in record.channels)
    return ", ".join(listed) or "no rule that agents use"


def _game_in_words(record: Record) -> str:
    """Name all that the shape of a network's input may depend on."""
    size, punishment = f"{record.params['height']} x {record.params['width']}", record.params["punishment"]
    return f"{record.env} ({size}, agents {', '.join(record.kinds)}, punishment {punishment})"


def _source_groups(plan: Plan, parent: str, origin: Record) -> np.ndarray:
    """Choose the parent's group for each of ours, so that each agent gets the networks that it had.

    One group that served all can serve any roster. A group whose seats partners always held has learnt
    nothing, so another stands in for it.
    """
    ours, kinds, sharing = plan.experiment.groups, origin.kinds, origin.hyperparameters["parameter_sharing"]
    theirs = group_ids(sharing, kinds)
    if not theirs.any() or origin.hyperparameters.get("net_neighbours") is not None:
        theirs = in_other_roster(sharing, kinds, plan.record.kinds)
    theirs = stand_ins(sharing, kinds, origin.seats_without_learner)[theirs]
    if len(theirs) != len(ours):
        raise ValueError(f"init_from: {parent} has {len(theirs)} agents, and this game {len(ours)}")
    sources = theirs[np.unique(ours, return_index=True)[1]]
    if np.any((sources[ours] != theirs)[list(plan.setup.init_agents or range(len(ours)))]):
        raise ValueError(f"init_from: agents that share networks here had separate ones in {parent}")
    return sources


def _changes_to_policy(plan: Plan, origin: Record) -> list[str]:
    """Say by which settings the policy would differ. Swept ones, such as IQN's exploration, do not count."""
    theirs, ours, fields = origin.settings, plan.record.settings, options_of(plan.experiment.config)
    names = [
        "observation",
        *(name for name, field in fields.items() if not is_swept(field) and name not in OF_LEARNING),
    ]
    own = [name for name in names if is_own(theirs[name]) and is_own(ours[name])]
    other = [name for name in names if name not in own and theirs[name] != ours[name]]
    if "observation" not in other and "observation" not in own:
        other += [name for name in options_of(plan.experiment.env.encoder) if theirs[name] != ours[name]]
    changed = _changed_options(plan, subset(theirs, other))
    words = [f"its {name} is {brief(theirs[name])}, not {brief(ours[name])}" for name in changed]
    return words or list(_changed_code(plan, origin, own))


def _changed_options(plan: Plan, values: Json) -> list[str]:
    """Name those of the parent's values with which the new run would choose by another program."""
    env, config, ours = plan.experiment.env, plan.experiment.config, plan.record.settings
    if objects := [at for at in values if at == "observation" or is_own(values[at]) or is_own(ours[at])]:
        return objects

    def with_values(values: Json) -> tuple[Env, Config]:
        changed = config.replace(**checked(config, subset(values, options_of(config))))
        if not (of_encoder := subset(values, values.keys() - options_of(config).keys())):
            return env, changed
        name, options = ours["observation"], plain_options(env.encoder) | of_encoder
        return with_encoder(env, make_encoder(env.game, name, options)), changed

    @functools.cache
    def digest_with(*names: str) -> str | None:
        return _policy_digest(plan, lambda: with_values(subset(values, names)))

    if not values or digest_with(*values) == digest_with():
        return []
    return [name for name in values if digest_with(name) != digest_with()] or list(values)


def _changed_code(plan: Plan, origin: Record, names: list[str]) -> Iterator[str]:
    """Compare the user's objects by their traces in the parent's game or, failing that, by description."""
    if not names:
        return
    theirs, ours = origin.settings, plan.record.settings
    env, config = plan.experiment.env, plan.experiment.config
    encoder = {"observation": env.encoder} if "observation" in names else {}
    game = rebuild(origin.env, origin.params | encoder | {"rules": env.rules})
    digests: dict[str, list] = {
        name: digests_in(game.versions.get(name))
        if name in encoder
        else [_policy_digest(plan, lambda: (game, config))]
        for name in names
    }
    computes = plan.record.computes
    computed, edited = match_computed(origin.computes, computes and computes._replace(digests=digests))
    if computed is Match.SAME:
        return
    found = {name: match(theirs[name], ours[name]) for name in names}
    suspects = [name for name in names if found[name] > Match.UNKNOWN]
    if not suspects and computed is Match.EDITED and digests[edited] != [None]:
        suspects = [edited]
    for name in names:
        if found[name] is Match.OTHER:
            yield f"its {name} is {brief(theirs[name])}, not {brief(ours[name])}"
        elif name in suspects:
            yield f"the code of its {name} {brief(theirs[name])} has changed"
        elif found[name] is Match.UNKNOWN:
            message = f"the {name} {brief(ours[name])} is taken to be the parent's, though {UNVERIFIED}"
            warnings.warn(f"init_from: {message}", stacklevel=2)


def _policy_digest(plan: Plan, game_and_config: Callable[[], tuple[Env, Config]]) -> str | None:
    """Digest how the plan's actors would choose. None if they cannot play so, or the digest cannot tell."""
    try:
        actors = weight_shapes(plan.experiment).actor
        found = version_in_play("", plan.experiment.learner, *game_and_config(), actors)
    except Exception:  # Weights that do not fit fail in any way that the networks' code likes.
        return None
    return None if found.nonce else found.digest
