"""The `jaxstaghunt` command: each subcommand parses, calls the library, and prints."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxstaghunt.cli import evaluate, sweep, train
from jaxstaghunt.cli.output import say
from jaxstaghunt.mappo.signals import Terminated
from jaxstaghunt.options import refuse_unknown

COMMANDS = {"train": train, "evaluate": evaluate, "sweep": sweep}


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: jaxstaghunt COMMAND [--help] ...\n")
        print(*(f"  {name:10}{module.__doc__}" for name, module in COMMANDS.items()), sep="\n")
        return 0
    try:
        refuse_unknown([name], COMMANDS, "command")
        _cache_compilations()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"jaxstaghunt: warning: {message}")
            COMMANDS[name].run(rest)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 141
    except (ValueError, TypeError, OSError, FloatingPointError) as error:
        if os.environ.get("JAXSTAGHUNT_TRACEBACK"):
            raise
        say(f"jaxstaghunt: {error}")
        return 2
    except (KeyboardInterrupt, Terminated) as stop:
        say(f"jaxstaghunt: {str(stop) or 'interrupted'}")
        return 143 if isinstance(stop, Terminated) else 130
    return 0


def _cache_compilations() -> None:
    """A second run of the same shape then starts at once. A cache that the user has set stays."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "jaxstaghunt"))
