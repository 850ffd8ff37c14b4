"""A clock for time limits. It stands still while kernels compile, so a first run gets its time."""

import time


class Clock:
    def __init__(self) -> None:
        self._depth, self._paused_at, self._lost = 0, 0.0, 0.0

    def now(self) -> float:
        return (self._paused_at if self._depth else time.perf_counter()) - self._lost

    def pause(self) -> None:
        if not self._depth:
            self._paused_at = time.perf_counter()
        self._depth += 1

    def resume(self) -> None:
        if self._depth == 1:
            self._lost += time.perf_counter() - self._paused_at
        self._depth -= 1


CLOCK = Clock()
