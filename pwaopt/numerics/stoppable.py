"""Kernels that can run for seconds, and so must notice the time limit and Ctrl-C."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from typing import Any, TypeVar

import numpy as np

from pwaopt.numerics.deadline import until_deadline

Value = TypeVar("Value")

# Less work than this is over before anyone would notice.
_BRIEF = 0.02
_NEVER = np.zeros(1)


def call(function: Callable[..., Value], *arguments: Any, work: float) -> Value:
    """Call a kernel that may take `work`, watching the deadline from this thread.

    The kernel gets one more argument, an array, and must return soon after that holds a 1.
    """
    if work < _BRIEF:
        return function(*arguments, _NEVER)
    stop = np.zeros(1)
    with ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(function, *arguments, stop)
            for _ in until_deadline(count()):
                if wait([future], timeout=0.02).done:
                    break
        finally:
            stop[0] = 1
    return future.result()
