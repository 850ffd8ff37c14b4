"""Ctrl-C and progress during a call into compiled code."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

Value = TypeVar("Value")

# On Windows, Ctrl-C cannot end a wait for a lock, so no wait is longer than this.
_POLL_SECONDS = 0.05


def run_interruptibly(
    work: Callable[[], Value], cancel: Callable[[], None], poll: Callable[[], None] = lambda: None
) -> tuple[Value, bool]:
    """Run `work` in a thread, because Python sees a signal only between its own steps.

    On Ctrl-C, `cancel` asks the work to stop. Returns its value, and whether that happened.
    `poll` is called meanwhile in the caller's thread, so that what it raises reaches the caller.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            while True:
                is_done = wait([future], _POLL_SECONDS).done
                poll()
                if is_done:
                    break
        except BaseException as error:
            cancel()
            if not isinstance(error, KeyboardInterrupt):
                raise
            return future.result(), True
        return future.result(), False


@contextmanager
def noticing_ctrl_c() -> Iterator[threading.Event]:
    """An event that Ctrl-C sets, even if a solver's interface swallows the exception."""
    pressed, handler = threading.Event(), signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield pressed
        return

    def notice(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except KeyboardInterrupt:
            pressed.set()
            raise

    signal.signal(signal.SIGINT, notice)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, handler)
