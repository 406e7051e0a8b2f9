"""Whether the same weights would give a run the policy that they gave its parent.

It compares the programs that choose the actions. So an option needs no mark to be noticed, and one that
only bears on learning may differ.
"""

import functools
import hashlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np

from jaxstaghunt.env import Env, blank_state, with_encoder
from jaxstaghunt.modes import jit
from jaxstaghunt.observations import make_encoder
from jaxstaghunt.options import checked, is_swept, options_of, plain_options, take
from jaxstaghunt.registry import rebuild
from jaxstaghunt.runs.descriptions import Match, brief, is_own, match
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.plans import Plan
from jaxstaghunt.runs.records import UNVERIFIED, settings_of
from jaxstaghunt.training.updates import weight_shapes

DIGEST = "policy_digest"


def policy_digest(plan: Plan) -> Record:
    """For the record of a run that acts through a user's code, which its heir cannot rebuild."""
    ours = settings_of(plan.record)
    if not any(is_own(ours[name]) for name in _of_policy(plan)):
        return {}
    digest = _digest(plan, lambda: (plan.experiment.env, plan.experiment.config))
    return {DIGEST: {"tracer": _tracer(), "digest": digest}} if digest else {}


def changes(plan: Plan, parent: Record) -> list[str]:
    """In words, the settings by which the policy would differ. Both runs must be of one learner."""
    theirs, ours = settings_of(parent), settings_of(plan.record)
    own = [name for name in _of_policy(plan) if is_own(theirs[name]) and is_own(ours[name])]
    other = [name for name in _of_policy(plan) if name not in own and theirs[name] != ours[name]]
    if "observation" not in other and "observation" not in own:
        other += [name for name in options_of(plan.experiment.env.encoder) if theirs[name] != ours[name]]
    names = _that_matter(plan, take(theirs, other))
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
        changed = config.replace(**checked(config, take(values, options_of(config))))
        if not (of_encoder := take(values, values.keys() - options_of(config).keys())):
            return env, changed
        name, options = ours["observation"], plain_options(env.encoder) | of_encoder
        return with_encoder(env, make_encoder(env.game, name, options)), changed

    @functools.cache
    def digest_with(*names: str) -> str | None:
        return _digest(plan, lambda: with_values(take(values, names)))

    if not values or digest_with(*values) == digest_with():
        return []
    return [name for name in values if digest_with(name) != digest_with()] or list(values)


def _changed_code(plan: Plan, parent: Record, names: list[str]) -> Iterator[str]:
    """The parent's digest decides where it can. Elsewhere the objects must be described alike."""
    if not names:
        return
    theirs, ours, env = settings_of(parent), settings_of(plan.record), plan.experiment.env

    def in_parents_game() -> tuple[Env, Any]:
        own = {"observation": env.encoder} if "observation" in names else {}
        return rebuild(parent["env"], parent["params"] | own | {"rules": env.rules}), plan.experiment.config

    stored, digest = parent.get(DIGEST) or {}, _digest(plan, in_parents_game)
    if digest and digest == stored.get("digest"):
        return
    found = {name: match(theirs[name], ours[name]) for name in names}
    suspects = [name for name in names if found[name] > Match.UNKNOWN]
    if not suspects and digest and stored.get("tracer") == _tracer():
        suspects = names
    for name in names:
        if found[name] is Match.OTHER:
            yield f"its {name} is {brief(theirs[name])}, not {brief(ours[name])}"
        elif name in suspects:
            yield f"the code of its {name} {brief(theirs[name])} has changed"
        elif found[name] is Match.UNKNOWN:
            message = f"the {name} {brief(ours[name])} is taken to be the parent's, though {UNVERIFIED}"
            warnings.warn(f"init_from: {message}", stacklevel=2)


def _digest(plan: Plan, game_and_config: Callable[[], tuple[Env, Any]]) -> str | None:
    """Of the program for one set of the plan's actors. None if they cannot play so, or it cannot be read."""
    learner, actors = plan.experiment.learner, weight_shapes(plan.experiment).actor
    actor = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape[1:]), leaf.dtype), actors)

    def log_policy(env: Env, config: Any, *rest: Any) -> Any:
        return learner.log_policy(env, config, np.zeros(env.num_agents, int), *rest)

    try:
        env, config = game_and_config()
        state, memory = jax.eval_shape(lambda: (blank_state(env), learner.blank_memory(env, config)))
        traced = jit(log_policy).trace(env, config, actor, state, memory)
        program = traced.lower(lowering_platforms=("cpu",)).as_text()
    except Exception:  # Weights that do not fit fail in any way that the networks' code likes.
        return None
    # A callback into Python appears as an address, which says nothing of what it does.
    return None if "callback" in program else hashlib.sha256(program.encode()).hexdigest()[:16]


@functools.cache
def _tracer() -> str:
    """Programs are written alike only by the same libraries, this one included."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return f"jax {jax.__version__}, flax {flax.__version__}, {hashlib.sha256(sources).hexdigest()[:16]}"
