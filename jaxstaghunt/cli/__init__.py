"""The `jaxstaghunt` command: each subcommand parses, calls the library, and prints."""

import importlib
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxstaghunt._core import memory
from jaxstaghunt._core.files import NO_ROOM
from jaxstaghunt._core.options import refuse_unknown
from jaxstaghunt._core.progress import watching
from jaxstaghunt.cli import arguments, training
from jaxstaghunt.cli.cache import guard_gpus, use_cache
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.plugins import with_plugins
from jaxstaghunt.cli.progress import display
from jaxstaghunt.cli.settings import settled
from jaxstaghunt.runs.hosts import Terminated, resending_dropped_interrupts

COMMANDS = {
    name: importlib.import_module(f"{__name__}.{name}")
    for name in (
        "train",
        "evaluate",
        "score",
        "anchors",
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
OUT_OF_MEMORY = "out of memory; lower --num-envs, or the size of the grid, the roster or the networks"


def run_and_exit() -> None:
    """After a signal, the usual exit would wait for a compiler that is still at work, or crash under it."""
    status = main()
    if status in (130, 143) and not jax.distributed.is_initialized():
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def main(words: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if words is None else words) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: jaxstaghunt COMMAND [--help] ...\n")
        print(*(f"  {name:11}{module.__doc__}" for name, module in COMMANDS.items()), sep="\n")
        return 0
    try:
        with resending_dropped_interrupts():
            _run(name, rest)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 141
    except Exception as error:
        complaint = _complaint(error)
        if os.environ.get("JAXSTAGHUNT_TRACEBACK") or complaint is None:
            raise
        say(f"jaxstaghunt: {complaint}")
        return 2
    except (KeyboardInterrupt, Terminated) as stop:
        say(f"jaxstaghunt: {str(stop) or 'interrupted'}")
        return 143 if isinstance(stop, Terminated) else 130
    return 0


def _run(name: str, words: Sequence[str]) -> None:
    refuse_unknown([name], COMMANDS, "command")
    command = COMMANDS[name]
    given = arguments.parse(name, command.__doc__, command.FLAGS, words)
    use_cache()
    with warnings.catch_warnings(), watching(display):
        warnings.showwarning = lambda message, *_, **__: say(f"jaxstaghunt: warning: {message}")
        with settled(command.FLAGS, given) as settings:
            training.join_processes(settings)  # Before a plugin can touch a device.
            guard_gpus()
            command.run(with_plugins(command.FLAGS, settings))


def _complaint(error: Exception) -> str | None:
    """The line that stands for an error, unless it needs its traceback."""
    if memory.ran_out(error):
        return OUT_OF_MEMORY
    if isinstance(error, RuntimeError) and str(error).startswith("Unable to initialize backend"):
        cause = str(error).partition(" (set JAX_PLATFORMS")[0].partition(" (you may need")[0]
        return f"JAX cannot use the accelerator; JAX_PLATFORMS=cpu does without it. {cause}"
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        place = f" to {error.filename}" if error.filename else ""
        return f"cannot write{place}: {error.strerror}; make room, then repeat the command"
    return str(error) if _is_refusal(error) else None


def _is_refusal(error: Exception) -> bool:
    """One that we raised on purpose. One from Python, a library or a plugin needs its traceback."""
    *_, origin = traceback.extract_tb(error.__traceback__)
    is_ours = Path(origin.filename).is_relative_to(Path(__file__).parents[1])
    on_purpose = is_ours and (origin.line or "raise").startswith("raise")
    return isinstance(error, OSError | ModuleNotFoundError) or (
        on_purpose and isinstance(error, ValueError | TypeError | FloatingPointError)
    )
