"""The `jaxstaghunt` command: each subcommand parses, calls the library, and prints."""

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
from jaxstaghunt.cli import analyses, devices, evolution, pictures, play, scores, training
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.progress import display
from jaxstaghunt.cli.settings import parse, with_config, with_plugins
from jaxstaghunt.runs.hosts import Terminated, resending_dropped_interrupts

COMMANDS = {
    command.name: command
    for command in (
        training.train, analyses.evaluate, scores.score, scores.anchors, training.sweep, analyses.compare,
        analyses.dilemma, analyses.probe, analyses.crossplay, evolution.evolution, pictures.plot,
        pictures.render, play.play, play.record,
    )
}  # fmt: skip
OUT_OF_MEMORY = "out of memory; lower --num-envs, or the size of the grid, the roster or the networks"


def run_and_exit() -> None:
    status = main()
    # After a signal, the usual exit would wait for a compiler that is still at work, or crash under it.
    if status in (130, 143) and not jax.distributed.is_initialized():
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def main(words: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if words is None else words) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: jaxstaghunt COMMAND [--help] ...\n")
        print(*(f"  {name:11}{command.summary}" for name, command in COMMANDS.items()), sep="\n")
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
    given = parse(command, words)
    devices.use_cache()
    with warnings.catch_warnings(), watching(display):
        warnings.showwarning = lambda message, *_, **__: say(f"jaxstaghunt: warning: {message}")
        with with_config(command.flags, given) as settings:
            devices.join_processes(settings)  # Before a plugin can touch a device.
            devices.guard_gpus()
            command.run(with_plugins(command.flags, settings))


def _complaint(error: Exception) -> str | None:
    """Return the line that stands for an error, or None if it needs its traceback."""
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
    """Tell whether we raised an error on purpose, and not Python, a library or a plugin."""
    *_, origin = traceback.extract_tb(error.__traceback__)
    is_ours = Path(origin.filename).is_relative_to(Path(__file__).parents[1])
    on_purpose = is_ours and (origin.line or "raise").startswith("raise")
    return isinstance(error, OSError | ModuleNotFoundError) or (
        on_purpose and isinstance(error, ValueError | TypeError | FloatingPointError)
    )
