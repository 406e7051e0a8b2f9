"""How much memory an update and a checkpoint need, worked out from shapes alone."""

import warnings

import jax

from jaxstaghunt._core import memory
from jaxstaghunt._core.indexing import bytes_of
from jaxstaghunt._core.options import Real
from jaxstaghunt.game.state import State
from jaxstaghunt.runs.weights import refuse_unstorable
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.updates import Training, begin

GIGABYTES = Real(1e-6, 2000)
STATE_COPIES = 4  # That the compiler keeps, at most.
OVERESTIMATE = 4  # `bytes_needed` is from 1 to this many times what the compiled program asks for.
# Of the whole state, that a host holds as it saves: the state, and what is read back. Buffers add the rest.
FEWEST_HOST_COPIES, HOST_COPIES = 2, 4
BYTES_FOR_CELL = 10  # That the maps of a game's state take once they are unpacked, beside its attackers.


def bytes_needed(experiment: Experiment) -> int:
    """On each device, erring on the high side."""
    return sum(_bytes(experiment, _shapes(experiment)))


def bytes_to_save(experiment: Experiment) -> int:
    """On each host, erring on the high side."""
    return HOST_COPIES * sum(_stored_bytes(experiment, _shapes(experiment)))


def room_on_host(memory_budget: float | None) -> float:
    """In GB. A budget for all its devices that is larger overrules what the host seems to have."""
    budget = 0 if memory_budget is None else GIGABYTES("memory_budget", memory_budget)
    return max(memory.of_host() / 1e9, budget * jax.local_device_count())


def refuse_too_big(experiment: Experiment, memory_budget: float | None) -> None:
    """And a state that cannot be stored. A budget, in GB, overrules what the device seems to have."""
    shapes = _shapes(experiment)
    refuse_unstorable(shapes)
    _refuse_on_device(experiment, _bytes(experiment, shapes), memory_budget)
    _refuse_on_host(experiment, _stored_bytes(experiment, shapes), memory_budget)


def _refuse_on_device(experiment: Experiment, sizes: tuple[int, ...], memory_budget: float | None) -> None:
    name, at_most = _to_lower(experiment, sizes), sum(sizes) / 1e9
    if memory_budget is None:
        room = memory.of_device() / 1e9
        advice = f"GB on a device that has {room:,.1f}; lower --{name.replace('_', '-')}"
    else:
        room = GIGABYTES("memory_budget", memory_budget)
        advice = f"GB, and memory_budget is {room:g}; lower --{name.replace('_', '-')}"
    if at_most / OVERESTIMATE > room:
        raise ValueError(
            f"{name} is too large: this run needs about {at_most / OVERESTIMATE:,.3g} to {at_most:,.3g} "
            f"{advice}, or try it anyway with a larger --memory-budget"
        )
    if at_most > room:
        warnings.warn(f"this run may need up to {at_most:,.3g} {advice} if it fails", stacklevel=2)


def _refuse_on_host(experiment: Experiment, sizes: tuple[int, ...], memory_budget: float | None) -> None:
    """Every host holds the whole state as it starts and saves, however many devices share it."""
    name, state, room = _to_lower(experiment, sizes), sum(sizes) / 1e9, room_on_host(memory_budget)
    need = (
        f"{FEWEST_HOST_COPIES * state:,.3g} to {HOST_COPIES * state:,.3g} GB on a host that has {room:,.3g}"
    )
    advice = f"saving this run needs about {need}; lower --{name.replace('_', '-')}"
    if FEWEST_HOST_COPIES * state > room:
        raise ValueError(f"{name} is too large: {advice}, or try it anyway with a larger --memory-budget")
    if HOST_COPIES * state > room:
        warnings.warn(f"{advice} if it fails", stacklevel=3)


def _to_lower(experiment: Experiment, sizes: tuple[int, ...]) -> str:
    """The option behind the largest of the sizes."""
    name = ("net_hidden_sizes", *experiment.learner.sized_by)[sizes.index(max(sizes))]
    return "rollout_length" if name == "num_envs" and experiment.setup.num_envs == 1 else name


def _shapes(experiment: Experiment) -> Training:
    return jax.eval_shape(begin, experiment.of_any_length(), jax.random.key(0))


def _bytes(experiment: Experiment, shapes: Training) -> tuple[int, int, int]:
    """For the learners, and for a device's part of the episodes and of an update's work."""
    _, _, learners, *episodes = shapes
    working = experiment.learner.working_bytes(experiment.of_any_length(), learners, *episodes)
    devices = experiment.setup.device_count
    return STATE_COPIES * bytes_of(learners), STATE_COPIES * bytes_of(episodes) // devices, working // devices


def _stored_bytes(experiment: Experiment, shapes: Training) -> tuple[int, int]:
    """Of a checkpoint's arrays: for the learners, and for all episodes."""
    game, parts = experiment.env.game, jax.tree.leaves(shapes, lambda part: isinstance(part, State))
    states = [part for part in parts if isinstance(part, State)]
    for_cell = sum(BYTES_FOR_CELL + game.num_agents * (each.attackers is not None) for each in states)
    maps = experiment.setup.num_envs * game.height * game.width * for_cell
    return bytes_of(shapes.learners), bytes_of((shapes.episodes, shapes.replay)) + maps
