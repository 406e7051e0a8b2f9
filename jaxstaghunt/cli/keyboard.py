"""Single keys from a terminal, which is left as it was found, however the program ends."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Iterator
from typing import Any

from jaxstaghunt.runs.signals import Terminated

ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
KEY = re.compile(r"\x1b[\[O][\d;]*(.)|.", re.DOTALL)
ENTER_SCREEN, LEAVE_SCREEN, CLEAR = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l", "\x1b[H\x1b[J"


def keys() -> Iterator[str]:
    """Until the input ends. An arrow is its name, such as `up`."""
    while typed := os.read(sys.stdin.fileno(), 4096).decode(errors="ignore"):
        yield from (ARROWS.get(key[1], "") if key[1] else key[0].lower() for key in KEY.finditer(typed))


def show(screen: str) -> None:
    """On standard error, which leaves standard output to the result."""
    print(CLEAR * sys.stderr.isatty() + screen, file=sys.stderr, flush=True)


@contextlib.contextmanager
def whole_screen() -> Iterator[None]:
    """Keys arrive at once and without echo. Input from a pipe needs no preparing."""
    with contextlib.ExitStack() as stack:
        if sys.stdin.isatty():
            _take_keys(stack)
        if sys.stderr.isatty():
            stack.callback(print, LEAVE_SCREEN, end="", file=sys.stderr, flush=True)
            print(ENTER_SCREEN, end="", file=sys.stderr, flush=True)
        yield


def _take_keys(stack: contextlib.ExitStack) -> None:
    import termios  # Only POSIX systems have these two.
    import tty

    def stop(*_: Any) -> None:
        raise Terminated("stopped")

    # Left alone, these signals would end or suspend the process with the terminal as it is here.
    handlers = {
        signal.SIGTERM: stop,
        signal.SIGHUP: stop,
        signal.SIGQUIT: stop,
        signal.SIGTSTP: signal.SIG_IGN,
    }
    for number, handler in handlers.items():
        stack.callback(signal.signal, number, signal.signal(number, handler))  # type: ignore[arg-type]
    stack.enter_context(
        contextlib.suppress(termios.error)
    )  # After a hang-up there is no terminal to restore.
    stack.callback(termios.tcsetattr, sys.stdin, termios.TCSAFLUSH, termios.tcgetattr(sys.stdin))
    tty.setcbreak(sys.stdin, termios.TCSANOW)
