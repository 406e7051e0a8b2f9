"""The `jaxstaghunt` command: each subcommand parses, calls the library, and prints."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxstaghunt.cli import arguments, training
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.plugins import with_plugins
from jaxstaghunt.cli.settings import settled
from jaxstaghunt.options import refuse_unknown
from jaxstaghunt.runs.signals import Terminated

COMMANDS = {
    name: importlib.import_module(f"{__name__}.{name}")
    for name in (
        "train",
        "evaluate",
        "sweep",
        "compare",
        "dilemma",
        "probe",
        "crossplay",
        "plot",
        "render",
        "play",
    )
}
REFUSALS = ValueError, TypeError, OSError, FloatingPointError, ModuleNotFoundError


def main(words: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if words is None else words) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: jaxstaghunt COMMAND [--help] ...\n")
        print(*(f"  {name:11}{module.__doc__}" for name, module in COMMANDS.items()), sep="\n")
        return 0
    try:
        _run(name, rest)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 141
    except (*REFUSALS, MemoryError, jax.errors.JaxRuntimeError) as error:
        is_too_big = isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)
        if os.environ.get("JAXSTAGHUNT_TRACEBACK") or not (is_too_big or isinstance(error, REFUSALS)):
            raise
        say(f"jaxstaghunt: {'out of memory; lower --num-envs or --episodes' if is_too_big else error}")
        return 2
    except (KeyboardInterrupt, Terminated) as stop:
        say(f"jaxstaghunt: {str(stop) or 'interrupted'}")
        return 143 if isinstance(stop, Terminated) else 130
    return 0


def _run(name: str, words: Sequence[str]) -> None:
    refuse_unknown([name], COMMANDS, "command")
    command = COMMANDS[name]
    given = arguments.parse(name, command.__doc__, command.FLAGS, words)
    _cache_compilations()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"jaxstaghunt: warning: {message}")
        with settled(command.FLAGS, given) as settings:
            training.join_processes(settings)  # Before a plugin can touch a device.
            command.run(with_plugins(command.FLAGS, settings))


def _cache_compilations() -> None:
    """A second run of the same shape then starts at once. A cache that the user has set stays."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "jaxstaghunt"))
