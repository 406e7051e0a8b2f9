"""Whether the same weights would give a run the policy that they gave its parent.

It compares the programs that choose the actions. So an option needs no mark to be noticed, and one that
only bears on learning may differ.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from jaxstaghunt._core.options import checked, is_swept, options_of, plain_options, subset
from jaxstaghunt.env import Env, with_encoder
from jaxstaghunt.observations import make_encoder
from jaxstaghunt.registry import rebuild
from jaxstaghunt.runs.descriptions import Match, brief, is_own, match, match_computed
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.plans import Plan
from jaxstaghunt.runs.records import UNVERIFIED, recorded_digests, settings_of
from jaxstaghunt.training.learner import version_in_play
from jaxstaghunt.training.updates import weight_shapes


def changes(plan: Plan, parent: Record) -> list[str]:
    """In words, the settings by which the policy would differ. Both runs must be of one learner."""
    theirs, ours = settings_of(parent), settings_of(plan.record)
    own = [name for name in _of_policy(plan) if is_own(theirs[name]) and is_own(ours[name])]
    other = [name for name in _of_policy(plan) if name not in own and theirs[name] != ours[name]]
    if "observation" not in other and "observation" not in own:
        other += [name for name in options_of(plan.experiment.env.encoder) if theirs[name] != ours[name]]
    names = _that_matter(plan, subset(theirs, other))
    words = [f"its {name} is {brief(theirs[name])}, not {brief(ours[name])}" for name in names]
    return words or list(_changed_code(plan, parent, own))


def _of_policy(plan: Plan) -> list[str]:
    """The options that might shape it. Swept ones, such as IQN's rate of exploration, are the heir's own."""
    fields = options_of(plan.experiment.config)
    return ["observation", *(name for name, field in fields.items() if not is_swept(field))]


def _that_matter(plan: Plan, values: Record) -> list[str]:
    """Those of the parent's values with which the heir would have another program."""
    env, config = plan.experiment.env, plan.experiment.config
    ours = settings_of(plan.record)
    if whole := [
        name for name in values if name == "observation" or is_own(values[name]) or is_own(ours[name])
    ]:
        return whole

    def with_values(values: Record) -> tuple[Env, Any]:
        changed = config.replace(**checked(config, subset(values, options_of(config))))
        if not (of_encoder := subset(values, values.keys() - options_of(config).keys())):
            return env, changed
        name, options = ours["observation"], plain_options(env.encoder) | of_encoder
        return with_encoder(env, make_encoder(env.game, name, options)), changed

    @functools.cache
    def digest_with(*names: str) -> str | None:
        return _digest(plan, lambda: with_values(subset(values, names)))

    if not values or digest_with(*values) == digest_with():
        return []
    return [name for name in values if digest_with(name) != digest_with()] or list(values)


def _changed_code(plan: Plan, parent: Record, names: list[str]) -> Iterator[str]:
    """The parent's digests, which are of its own game, decide where they can. Elsewhere descriptions do."""
    if not names:
        return
    theirs, ours = settings_of(parent), settings_of(plan.record)
    env, config = plan.experiment.env, plan.experiment.config
    own = {"observation": env.encoder} if "observation" in names else {}
    game = rebuild(parent["env"], parent["params"] | own | {"rules": env.rules})
    digests: Record = {
        name: recorded_digests(game.versions.get(name))
        if name in own
        else [_digest(plan, lambda: (game, config))]
        for name in names
    }
    computes = plan.record.get("computes")
    computed, edited = match_computed(parent.get("computes"), computes and computes | {"digests": digests})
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


def _digest(plan: Plan, game_and_config: Callable[[], tuple[Env, Any]]) -> str | None:
    """Of how the plan's actors would choose. None if they cannot play so, or the digest cannot tell."""
    try:
        found = version_in_play(
            "", plan.experiment.learner, *game_and_config(), weight_shapes(plan.experiment).actor
        )
    except Exception:  # Weights that do not fit fail in any way that the networks' code likes.
        return None
    return None if found.nonce else found.digest
