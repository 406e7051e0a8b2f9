"""Ctrl-C and SIGTERM wait for the end of an update, so that the run can be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

SIGNALS = signal.SIGINT, signal.SIGTERM


class Terminated(SystemExit):
    """To SIGTERM what `KeyboardInterrupt` is to Ctrl-C."""


def exception(number: int, message: str) -> BaseException:
    return KeyboardInterrupt(message) if number == signal.SIGINT else Terminated(message)


@contextlib.contextmanager
def deferred(enabled: bool, has_work_to_save: Callable[[], bool], message: str) -> Iterator[list[int]]:
    """A list that collects the signals. With nothing to save, or at a second Ctrl-C, it stops at once."""
    caught: list[int] = []

    def catch(number: int, _: Any) -> None:
        if not has_work_to_save() or (number == signal.SIGINT and number in caught):
            raise exception(number, message)
        caught.append(number)

    with contextlib.ExitStack() as stack:
        if enabled and threading.current_thread() is threading.main_thread():  # No other may set a handler.
            for number in SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, catch) or signal.SIG_DFL)
        yield caught
