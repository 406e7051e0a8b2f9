"""The runs of a sweep, and which of them can train side by side."""

import itertools
import json
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import SEED, ListOf, complaint, mapping, options_of, refuse_unknown, subset
from jaxstaghunt.env import Env
from jaxstaghunt.game.build import refuse_unused
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import OWNERS
from jaxstaghunt.registry import make, remake
from jaxstaghunt.rule import is_rule_setting
from jaxstaghunt.runs import footprint
from jaxstaghunt.runs.plans import Plan, make_plan
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.learner import Learner

OF_ENV = [*options_of(Game), "observation", *OWNERS, "rules"]
MAX_MEMBERS = 100_000


class Batch(NamedTuple):
    """Members that train together, in a program with `width` places."""

    members: list[int]
    width: int


def plan_members(
    learner: Learner,
    env: Env | str,
    vary: Mapping[str, Any],
    seeds: Any,
    options: Mapping[str, Any],
    plugins: Plugins,
    memory_budget: float | None = None,
) -> list[Plan]:
    """Every combination of values, times the seeds. The seed changes fastest, then the last name."""
    of_env = [*OF_ENV, *filter(is_rule_setting, [*mapping("vary", vary), *options])]
    refuse_unknown(vary, [*of_env, *learner.options, "init_from"], "name to vary")
    conditions, seeds = combinations(vary, options), ListOf(SEED)("seeds", _listed("seeds", seeds))
    if len(conditions) * len(seeds) > MAX_MEMBERS:
        raise ValueError(
            f"seeds times conditions make {len(conditions) * len(seeds):,} runs; at most {MAX_MEMBERS:,} fit"
        )
    plans = []
    for condition in progress.counted("checking the conditions", conditions):
        given = {**options, **condition}
        member_env = _member_env(env, subset(given, of_env))
        plan = make_plan(learner, member_env, 0, subset(given, given.keys() - of_env), plugins, memory_budget)
        of_tasks = {name.lower() for name in plan.setup.tasks}
        for name in (name for name in vary if {name.lower(), "rules" if "." in name else name} & of_tasks):
            raise ValueError(f"{name} is varied, but tasks would override it")
        plans += [plan._replace(record=plan.record | {"seed": seed}) for seed in seeds]
    _refuse_repeats(plans)
    refuse_unused((plan.experiment.env.game for plan in plans[:: len(seeds)]), vary)
    return plans


def batches(
    plans: Sequence[Plan], memory_budget: int, max_width: int, host_budget: int = 2**62
) -> Iterator[Batch]:
    """Members that differ only in leaves share a program. Its batches have one width, so it compiles once."""
    programs: dict[Any, list[int]] = {}
    for member, plan in enumerate(plans):
        leaves, structure = jax.tree.flatten(plan.experiment)
        programs.setdefault((structure, tuple(map(jax.numpy.shape, leaves))), []).append(member)
    for members in programs.values():
        first = plans[members[0]].experiment
        fit = min(
            memory_budget // footprint.bytes_needed(first), host_budget // footprint.bytes_to_save(first)
        )
        count = -(-len(members) // max(min(fit, max_width), 1))
        width = -(-len(members) // count)
        yield from (Batch(members[start : start + width], width) for start in range(0, len(members), width))


def _member_env(env: Env | str, changes: Mapping[str, Any]) -> Env:
    """An `Env` no longer knows which of its values were defaults, so it cannot take what would move those."""
    if isinstance(env, str):
        return make(env, **changes)
    for name in changes.keys() & {"map", "observation", "num_agents"}:
        raise ValueError(
            f"{name} changes other defaults, so give sweep an id and keywords in place of an Env"
        )
    roster = subset(changes, ["agent_config"])
    return remake(
        env.replace(**roster), None, {name: changes[name] for name in changes if name not in roster}
    )


def combinations(vary: Mapping[str, Any], fixed: Container[str] = ()) -> list[dict[str, Any]]:
    """Of one value for each name. The last name changes fastest."""
    for name in subset(mapping("vary", vary), fixed):
        raise ValueError(f"{name} is both varied and given one value")
    lists = {name: _listed(f"vary[{name!r}]", values) for name, values in vary.items()}
    if (count := math.prod(map(len, lists.values()))) > MAX_MEMBERS:
        raise ValueError(f"vary makes {count:,} combinations; at most {MAX_MEMBERS:,} fit")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _listed(name: str, values: Any) -> list:
    is_array = getattr(values, "ndim", 0) > 0
    if not (is_array or isinstance(values, list | tuple | range)) or not 0 < len(values) <= MAX_MEMBERS:
        raise TypeError(complaint(name, f"a list of 1 to {MAX_MEMBERS:,} values", values))
    return list(values)


def _refuse_repeats(plans: Sequence[Plan]) -> None:
    """The same run twice would pass for two independent results."""
    seen: dict[str, int] = {}
    for member, plan in enumerate(plans):
        if (first := seen.setdefault(json.dumps(plan.record), member)) != member:
            raise ValueError(
                f"members {first} and {member} would be recorded alike: list each value and seed once"
            )
