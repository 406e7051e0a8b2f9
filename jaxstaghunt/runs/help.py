"""What `help(mappo.train)` shows: a `Trainer`'s docstring, for one learner and with its options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from jaxstaghunt._core.descriptions import Fields, code, list_options, section
from jaxstaghunt._core.options import options_of, subset
from jaxstaghunt.runs.record import Saving
from jaxstaghunt.training.learner import PRESET, Learner
from jaxstaghunt.training.networks import NetworkOptions
from jaxstaghunt.training.setup import Setup

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Exporter:
    """It turns a `Trainer`'s methods into functions of a learner's module, each with its own docstring.

    A method cannot have one, since all learners share it. There `$algorithm` stands for the learner's title.
    """

    def __init__(self, module: str, learner: Learner, algorithm: str) -> None:
        self._module, self._algorithm = module, algorithm
        learning = _sections(learner, algorithm)
        saving = [*learning, section("Options of saving", options_of(Saving))]
        self._sections = {"learn": learning, "train": saving, "sweep": saving}

    def __call__(self, method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(method)
        def function(*arguments: Any, **keywords: Any) -> Result:
            return method(*arguments, **keywords)

        function.__module__, function.__qualname__ = self._module, method.__name__
        function.__doc__ = (inspect.getdoc(method) or "").replace("$algorithm", self._algorithm)
        if sections := self._sections.get(method.__name__):
            list_options(function, *sections)
        return function


def own_options(learner: Learner) -> Fields:
    """Return the options that only this learner declares."""
    fields = options_of(learner.config_type)
    inherited = options_of(NetworkOptions) if issubclass(learner.config_type, NetworkOptions) else {}
    return subset(fields, fields.keys() - inherited.keys()) | ({"preset": PRESET} if learner.presets else {})


def _sections(learner: Learner, algorithm: str) -> list[str]:
    own = own_options(learner)
    networks = subset(options_of(learner.config_type), learner.options.keys() - own.keys())
    groups = {"training": options_of(Setup), algorithm: own, "the networks": networks}
    sections = [section(f"Options of {title}", fields) for title, fields in groups.items() if fields]
    for name, preset in learner.presets.items():
        values = (f"    {option}={code(value)}" for option, value in preset.items())
        sections.append("\n".join([f"Defaults with preset={code(name)}:", *values]))
    return sections
