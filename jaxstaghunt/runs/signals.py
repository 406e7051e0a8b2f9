"""Ctrl-C and SIGTERM wait for the end of an update, so that the run can be saved."""

import _thread
import contextlib
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

SIGNALS = signal.SIGINT, signal.SIGTERM


class Terminated(SystemExit):
    """To SIGTERM what `KeyboardInterrupt` is to Ctrl-C."""


def exception(number: int, message: str) -> BaseException:
    return KeyboardInterrupt(message) if number == signal.SIGINT else Terminated(message)


def resume_words(command: str, folder: Path) -> list[str]:
    """A path that starts with a dash would be taken for a flag."""
    return [command, "--resume", f".{os.sep}{folder}" if str(folder).startswith("-") else str(folder)]


def or_by_command(command: str, folder: Path) -> str:
    """The end of the library's advice. It cannot know which files define a user's objects."""
    words = shlex.join(resume_words(command, folder))
    return f"or, with a --plugin for any code of your own: jaxstaghunt {words}"


@contextlib.contextmanager
def never_dropped() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in JAX's callback for the garbage collector. This sends it again."""
    report = sys.unraisablehook

    def send_again(event: Any) -> None:
        if event.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, _thread.interrupt_main).start()
        else:
            report(event)

    sys.unraisablehook = send_again
    try:
        yield
    finally:
        if sys.unraisablehook is send_again:  # A failed checkpoint leaves a hook of its own.
            sys.unraisablehook = report


@contextlib.contextmanager
def deferred(enabled: bool, has_work_to_save: Callable[[], bool], message: str) -> Iterator[list[int]]:
    """A list that collects the signals. With nothing to save, or at a second Ctrl-C, it stops at once."""
    caught: list[int] = []

    def catch(number: int, _: Any) -> None:
        caught.append(number)  # First, in case the exception is dropped: see `never_dropped`.
        if not has_work_to_save() or caught.count(signal.SIGINT) > 1:
            raise exception(number, message)

    with contextlib.ExitStack() as stack:
        if enabled and threading.current_thread() is threading.main_thread():  # No other may set a handler.
            for number in SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, catch) or signal.SIG_DFL)
        yield caught
