"""`init_from`: a new run starts with the weights of an earlier one, and records where they came from."""

import functools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxstaghunt._core.options import subset
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.policies import NAMES, pretrained
from jaxstaghunt.runs import formats, likeness, weights
from jaxstaghunt.runs.checkpoints import stored_weights
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.plans import Plan
from jaxstaghunt.runs.weights import Arrays, first_misfit, of_part
from jaxstaghunt.training.groups import group_ids, in_other_roster, stand_ins
from jaxstaghunt.training.setup import as_list, is_self
from jaxstaghunt.training.updates import weight_shapes

OF_PARENT = ("learner", "env", "params", "hyperparameters", "seed", "name", "init_from", "origin", "saving")


class Inheritance(NamedTuple):
    origin: Record | None  # The parent's record, with the `steps` and a `digest` of its weights.
    arrays: Arrays  # With a row for each of the heir's groups.


def inheritances(plans: Sequence[Plan]) -> list[Inheritance]:
    """Each parent is read once, and fitted once to the seeds of a condition."""
    learners = {plan.experiment.learner.name: plan.experiment.learner for plan in plans}
    parent, fitted = functools.cache(lambda folder: read_parent(Path(folder), learners)), {}
    for plan in plans:
        if (folder := plan.record["init_from"]) and id(plan.experiment) not in fitted:
            fitted[id(plan.experiment)] = _fitted(plan, folder, parent(folder))
    return [fitted.get(id(plan.experiment), Inheritance(None, {})) for plan in plans]


def read_parent(init_from: Path, learners: formats.Learners) -> Inheritance:
    folder = parent_folder(init_from)
    record, (arrays, steps) = formats.read_run(folder, learners), stored_weights(folder)
    origin = subset(record, [*OF_PARENT, "computes"]) | {"steps": steps, "digest": weights.digest(arrays)}
    return Inheritance(origin, arrays)


def parent_folder(init_from: Path) -> Path:
    """A pretrained player's, for its name. A plan has made that a path, and a run there goes before it."""
    name = init_from.name
    if (init_from / formats.RUN).exists() or init_from.absolute() != Path(name).absolute():
        return init_from
    if name in NAMES and name not in pretrained.FOLDERS:
        raise ValueError(
            f"init_from: {name} is a scripted player, with no weights; "
            f"name a run folder, or one of {', '.join(pretrained.FOLDERS)}"
        )
    return pretrained.FOLDERS.get(name, init_from)


def origin_of(folder: Path, record: Record, learners: formats.Learners) -> Record | None:
    """An older folder has only its parent's path. That counts while the weights there are those it copied."""
    if record.get("origin") or not record["init_from"]:
        return record.get("origin")
    try:
        origin, arrays = read_parent(Path(record["init_from"]), learners)
        copied = of_part("actor", weights.read(folder / weights.INITIAL))
        is_parent = all(
            array[0].tobytes() in map(np.ndarray.tobytes, arrays[at]) for at, array in copied.items()
        )
    except (OSError, ValueError, KeyError):
        return None
    return origin if is_parent else None


def _fitted(plan: Plan, folder: str, parent: Inheritance) -> Inheritance:
    """The policy must be the parent's. A critic that does not, as on a grid of another size, is left out."""
    origin, wanted = parent.origin or {}, named_leaves(weight_shapes(plan.experiment))
    folder = folder if Path(folder, formats.RUN).exists() else Path(folder).name  # A pretrained player.
    if origin["learner"] != plan.record["learner"]:
        raise ValueError(
            f"init_from: {folder} was trained with {origin['learner']}, not {plan.record['learner']}"
        )
    if changes := likeness.changes(plan, origin):
        raise ValueError(
            f"init_from: the weights of {folder} would make another policy here, "
            f"since {', and '.join(changes)}; give this run the same"
        )
    sources = _source_groups(plan, folder, origin)
    arrays = {name: array[sources] for name, array in parent.arrays.items()}
    if name := first_misfit(of_part("actor", arrays), of_part("actor", wanted)):
        raise ValueError(
            f"init_from: the actor of {folder} does not fit this game, at {name}; "
            f"it was trained on {_game(origin)}, and this is {_game(plan.record)}"
        )
    if name := first_misfit(arrays, wanted):
        part = name.partition("/")[0]
        fault = f"does not fit, at {name}" if of_part(part, arrays) else "was not kept"
        warnings.warn(f"init_from: the {part} of {folder} {fault}; it starts afresh", stacklevel=2)
        arrays = of_part("actor", arrays)
    return Inheritance(origin, arrays)


def _game(record: Record) -> str:
    """What the shape of a network's input may depend on."""
    params = record["params"]
    kinds = ", ".join(agent["kind"] for agent in params["agent_config"])
    size = f"{params['height']} x {params['width']}"
    return f"{record['env']} ({size}, agents {kinds}, punishment {params['punishment']})"


def _source_groups(plan: Plan, folder: str, origin: Record) -> np.ndarray:
    """Each agent gets the networks that it had. One set that served all can serve any roster.

    A set whose seats partners always held has learnt nothing, so another stands in for it.
    """
    ours, kinds = plan.experiment.groups, [agent["kind"] for agent in origin["params"]["agent_config"]]
    sharing = origin["hyperparameters"]["parameter_sharing"]
    theirs = group_ids(sharing, kinds)
    if not theirs.any() or origin["hyperparameters"].get("net_neighbours") is not None:
        theirs = in_other_roster(sharing, kinds, plan.experiment.env.game.agent_config.kinds)
    partners = origin["hyperparameters"]["partners"]
    held = [int(seat) for seat, entry in partners.items() if not any(map(is_self, as_list(entry)))]
    theirs = stand_ins(sharing, kinds, held)[theirs]
    if len(theirs) != len(ours):
        raise ValueError(f"init_from: {folder} has {len(theirs)} agents, and this game {len(ours)}")
    sources = theirs[np.unique(ours, return_index=True)[1]]
    if np.any((sources[ours] != theirs)[list(plan.setup.init_agents or range(len(ours)))]):
        raise ValueError(f"init_from: agents that share networks here had separate ones in {folder}")
    return sources
