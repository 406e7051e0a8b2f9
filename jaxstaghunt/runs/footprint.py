"""How much memory an update needs, worked out from shapes alone."""

import warnings

import jax

from jaxstaghunt import memory
from jaxstaghunt.options import Real
from jaxstaghunt.training.indexing import bytes_of
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.updates import begin

GIGABYTES = Real(1e-6, 2000)
STATE_COPIES = 4  # That the compiler keeps, at most.
OVERESTIMATE = 4  # `bytes_needed` is from 1 to this many times what the compiled program asks for.


def bytes_needed(experiment: Experiment) -> int:
    """On each device, erring on the high side."""
    return sum(_bytes(experiment))


def refuse_too_big(experiment: Experiment, memory_budget: float | None) -> None:
    """A budget, in GB, overrules what the device seems to have."""
    sizes = _bytes(experiment)
    names = "net_hidden_sizes", *experiment.learner.sized_by
    name, at_most = names[sizes.index(max(sizes))], sum(sizes) / 1e9
    name = "rollout_length" if name == "num_envs" and experiment.setup.num_envs == 1 else name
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


def _bytes(experiment: Experiment) -> tuple[int, int, int]:
    """For the learners, and for a device's part of the episodes and of an update's work."""
    _, _, learners, episodes = jax.eval_shape(begin, experiment, jax.random.key(0))
    working = experiment.learner.working_bytes(experiment, learners, episodes)
    devices = experiment.setup.device_count
    return STATE_COPIES * bytes_of(learners), STATE_COPIES * bytes_of(episodes) // devices, working // devices
