"""`init_from`: a new run starts with the weights of an earlier one."""

import warnings
from pathlib import Path

import numpy as np

from jaxstaghunt.mappo.groups import group_ids, groups_under
from jaxstaghunt.mappo.loading import stored_weights
from jaxstaghunt.mappo.plans import Plan, outline
from jaxstaghunt.mappo.storage import records
from jaxstaghunt.mappo.storage.naming import Arrays, first_misfit, within


def inheritance(plan: Plan) -> Arrays:
    """What the plan takes from its `init_from`, if it has one, with a row for each of its own groups.

    The actor must fit. A central critic's input changes with the grid, so one that does not is left out.
    """
    if plan.init_from is None:
        return {}
    folder = Path(plan.init_from)
    record, wanted = records.read(folder), outline(plan.env, plan.config)
    theirs, ours = record["params"].get("observation"), records.by_name(plan.env.params["observation"])
    if theirs != ours:
        raise ValueError(f"init_from: {folder} was trained on the observation {theirs}, not {ours}")
    sources = _source_groups(plan, record)
    arrays = {name: array[sources] for name, array in stored_weights(folder)[0].items()}
    if name := first_misfit(within("actor/", arrays), wanted.actor):
        raise ValueError(f"init_from: the actor of {folder} does not fit this game and network, at {name}")
    if name := first_misfit(arrays, wanted):
        warnings.warn(
            f"init_from: the critic of {folder} does not fit, at {name}; it starts afresh", stacklevel=2
        )
        return {name: array for name, array in arrays.items() if name.startswith("actor/")}
    return arrays


def _source_groups(plan: Plan, record: records.Record) -> np.ndarray:
    """Each agent gets the networks that it had. One set that served all can serve any roster."""
    ours, roster = group_ids(plan.env, plan.config), record["params"]["agent_config"]
    theirs = groups_under(record["hyperparameters"]["parameter_sharing"], [agent["kind"] for agent in roster])
    if not theirs.any():
        theirs = np.zeros_like(ours)
    if len(theirs) != len(ours):
        raise ValueError(f"init_from: {plan.init_from} has {len(theirs)} agents, and this game {len(ours)}")
    sources = theirs[np.unique(ours, return_index=True)[1]]
    if np.any(sources[ours] != theirs):
        raise ValueError(f"init_from: agents that share networks here had separate ones in {plan.init_from}")
    return sources
