"""Single keys from a terminal, which is left as it was found, however the program ends."""

import contextlib
import os
import re
import select
import signal
import sys
from collections.abc import Iterator
from types import FrameType

from jaxstaghunt.runs.hosts import Terminated

ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
KEY = re.compile(r"\x1b[\[O][\d;]*(.)|.", re.DOTALL)
ENTER_SCREEN, LEAVE_SCREEN, CLEAR = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l", "\x1b[H\x1b[J"


def show(screen: str) -> None:
    """Show a screen on standard error, which leaves standard output to the result."""
    print(CLEAR * sys.stderr.isatty() + screen, file=sys.stderr, flush=True)


@contextlib.contextmanager
def whole_screen() -> Iterator[Iterator[str]]:
    """Take over the terminal, and give the keys as they are pressed, without echo. A pipe gives them too."""
    with contextlib.ExitStack() as stack:
        signals = _signal_pipe(stack)
        if sys.stdin.isatty():
            _take_keys(stack)
        if sys.stderr.isatty():
            stack.callback(print, LEAVE_SCREEN, end="", file=sys.stderr, flush=True)
            print(ENTER_SCREEN, end="", file=sys.stderr, flush=True)
        yield _keys(signals)


def _keys(signals: int) -> Iterator[str]:
    """Yield keys until the input ends. An arrow is its name, such as `up`."""
    while typed := _read(signals).decode(errors="ignore"):
        yield from (ARROWS.get(key[1], "") if key[1] else key[0].lower() for key in KEY.finditer(typed))


def _read(signals: int) -> bytes:
    """Return the next input, unless a signal to stop has come.

    A plain read would sleep through a signal that came just before it, or that went to another thread.
    A handler's exception can be lost too, in a garbage collection, so the signal is raised here again.
    """
    while signals in select.select([signals, sys.stdin], [], [])[0]:
        number = os.read(signals, 1)[0]
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        if signal.getsignal(number) is _stop:
            _stop(number, None)
    return os.read(sys.stdin.fileno(), 4096)


def _signal_pipe(stack: contextlib.ExitStack) -> int:
    """Return a pipe to read from. Whichever thread catches a signal writes its number there."""
    reader, writer = os.pipe()
    stack.callback(os.close, reader)
    stack.callback(os.close, writer)
    os.set_blocking(writer, False)
    stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
    return reader


def _stop(number: int, frame: FrameType | None) -> None:
    raise Terminated("stopped")


def _take_keys(stack: contextlib.ExitStack) -> None:
    import termios  # Only POSIX systems have these two.
    import tty

    # Left alone, these signals would end or suspend the process with the terminal as it is here.
    handlers = {
        signal.SIGTERM: _stop,
        signal.SIGHUP: _stop,
        signal.SIGQUIT: _stop,
        signal.SIGTSTP: signal.SIG_IGN,
    }
    for number, handler in handlers.items():
        stack.callback(signal.signal, number, signal.signal(number, handler))  # type: ignore[arg-type]
    stack.enter_context(contextlib.suppress(termios.error))  # A hang-up leaves no terminal to restore.
    stack.callback(termios.tcsetattr, sys.stdin, termios.TCSAFLUSH, termios.tcgetattr(sys.stdin))
    tty.setcbreak(sys.stdin, termios.TCSANOW)
