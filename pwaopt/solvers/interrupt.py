"""Ctrl-C during a call into compiled code."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Value = TypeVar("Value")


def run_interruptibly(work: Callable[[], Value], cancel: Callable[[], None]) -> tuple[Value, bool]:
    """Run `work` in a thread, because Python sees a signal only between its own steps.

    On Ctrl-C, `cancel` asks the work to stop. Returns its value, and whether that happened.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            return future.result(), False
        except KeyboardInterrupt:
            cancel()
            return future.result(), True
